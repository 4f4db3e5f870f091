// Package breaker keeps a slow rule from holding up the pods behind the ones that it is slow for.
//
//	closed ── the rule times out, or an optional one is slow again and again ──▶ open
//	closed ◀── Pause has passed, or the rule, its params or data are edited ──── open
//
// An open breaker only shortens the rule's time for each pod. A pod for which the rule is quick still gets
// its verdict. For the others it fails as on any time-out, so a breaker never lets a pod past a filter.
package breaker

import (
	"fmt"
	"slices"
	"time"
)

// Pause is how long a breaker stays open.
const Pause = 30 * time.Second

// Parts of a policy's time for one pod, as divisors. The durations are those at the default of 2 s.
const (
	optionalShare = 2   // 1 s: an optional rule's time for one pod, and the slow time that opens its breaker
	slowShare     = 8   // 250 ms: from here on, an optional rule's time for one pod counts as slow
	shortShare    = 200 // 10 ms: a rule's time while its breaker is open, and what counts as slow within a gang
)

// Too little time makes a required rule refuse pods that gave no trouble. So it keeps its full time while its breaker
// is open, within a ration of time-outs. No one namespace can use up the ration.
const (
	ration       = 3
	rationPeriod = 5 * time.Second
)

// Rule identifies a breaker.
type Rule struct {
	Policy, Kind string
	// Version changes with any edit that could make the rule quick again.
	Version [16]byte
	// Required tells that a failure of the rule refuses the pod. Other rules are called optional.
	Required bool
}

// Pod is the pod that a rule runs for.
type Pod struct {
	Namespace, Name string
	// Workload is equal for pods that should take the rule equally long.
	Workload string
}

// Change is this package's side of evaluator.BreakerChange, which documents the fields.
type Change struct {
	Policy         string
	Rule           string
	Open           bool
	Refuses        bool
	Namespace, Pod string
	Message        string
}

// Set holds the breakers of all rules. It belongs to one goroutine.
type Set struct {
	timeout  time.Duration
	now      func() time.Time
	observe  func(Change)
	breakers map[Rule]*breaker // only rules that have been slow of late have one
}

type breaker struct {
	open     bool
	expires  time.Time       // when an open breaker closes, or a closed one forgets slowTime
	slowTime time.Duration   // the sum of an optional rule's slow runs
	tooSlow  map[string]bool // the workloads that get no more time
	rationed []timeout       // a required rule's recent time-outs at its full time
}

type timeout struct {
	namespace string
	at        time.Time
}

// NewSet returns closed breakers. timeout is a policy's time for one pod. observe may be nil.
func NewSet(timeout time.Duration, now func() time.Time, observe func(Change)) *Set {
	if observe == nil {
		observe = func(Change) {}
	}
	return &Set{timeout: timeout, now: now, observe: observe, breakers: map[Rule]*breaker{}}
}

// AllClosed reports whether every rule has its full time.
func (s *Set) AllClosed() bool {
	for _, b := range s.breakers {
		if b.open {
			return false
		}
	}
	return true
}

// FullTime returns a rule's time for one pod while its breaker is closed.
func (s *Set) FullTime(required bool) time.Duration {
	if required {
		return s.timeout
	}
	return s.timeout / optionalShare
}

// Time returns a rule's time for a pod.
func (s *Set) Time(rule Rule, pod Pod) time.Duration {
	b := s.breakers[rule]
	switch {
	case b == nil || !b.open:
		return s.FullTime(rule.Required)
	case b.tooSlow[pod.Workload]:
		return 0
	case rule.Required && b.hasRation(pod.Namespace, s.now()):
		return s.FullTime(rule.Required)
	}
	return s.timeout / shortShare
}

func (b *breaker) hasRation(namespace string, now time.Time) bool {
	b.rationed = slices.DeleteFunc(b.rationed, func(t timeout) bool { return now.Sub(t.at) >= rationPeriod })
	own := 0
	for _, t := range b.rationed {
		if t.namespace == namespace {
			own++
		}
	}
	return len(b.rationed) < ration && own < ration-1
}

// IsSlow reports whether a rule's time for one pod counts as slow. The bar is lower
// for a gang's member, since nothing else is placed until all members are.
func (s *Set) IsSlow(took time.Duration, inGang bool) bool {
	return took >= s.timeout/slowShare || inGang && took >= s.timeout/shortShare
}

// WasSlow records a run that ended in time, but of which IsSlow is true.
func (s *Set) WasSlow(rule Rule, pod Pod, took time.Duration) {
	if rule.Required {
		return
	}
	b := s.breaker(rule)
	if b.slowTime += took; b.slowTime >= s.FullTime(rule.Required) {
		s.open(rule, pod, "has been slow for several pods, the last being")
	}
}

// TimedOut records that a rule used up given, which is what Time returned.
func (s *Set) TimedOut(rule Rule, pod Pod, given time.Duration) {
	b := s.breaker(rule)
	switch {
	case !rule.Required:
		b.tooSlow[pod.Workload] = true
	case given == s.FullTime(rule.Required): // with less, the workload may yet deserve a try at the full time
		b.tooSlow[pod.Workload] = true
		b.rationed = append(b.rationed, timeout{pod.Namespace, s.now()})
	}
	s.open(rule, pod, "timed out for")
}

func (s *Set) breaker(rule Rule) *breaker {
	b := s.breakers[rule]
	if b == nil {
		b = &breaker{expires: s.now().Add(Pause), tooSlow: map[string]bool{}}
		s.breakers[rule] = b
	}
	return b
}

func (s *Set) open(rule Rule, pod Pod, cause string) {
	b := s.breakers[rule]
	if b.open {
		return
	}
	b.open = true
	b.expires = s.now().Add(Pause)
	effect := "are placed without it"
	if rule.Required {
		effect = "stay pending"
	}
	s.observe(Change{
		Policy: rule.Policy, Rule: rule.Kind, Open: true, Refuses: rule.Required, Namespace: pod.Namespace, Pod: pod.Name,
		Message: fmt.Sprintf("Rule %s of policy %s %s pod %s/%s. For the next %v, pods for which it is slow %s.",
			rule.Kind, rule.Policy, cause, pod.Namespace, pod.Name, Pause, effect),
	})
}

// CloseExpired closes the breakers whose pause is over.
func (s *Set) CloseExpired(now time.Time) {
	for rule, b := range s.breakers {
		if !now.Before(b.expires) {
			s.close(rule, "its pause is over")
		}
	}
}

// CloseEdited closes the breakers of all rules but those in force.
func (s *Set) CloseEdited(inForce []Rule) {
	for rule := range s.breakers {
		if !slices.Contains(inForce, rule) {
			s.close(rule, "it was edited")
		}
	}
}

func (s *Set) close(rule Rule, cause string) {
	b := s.breakers[rule]
	delete(s.breakers, rule)
	if b.open {
		s.observe(Change{
			Policy: rule.Policy, Rule: rule.Kind, Refuses: rule.Required,
			Message: fmt.Sprintf("Rule %s of policy %s has its full time again, since %s.", rule.Kind, rule.Policy, cause),
		})
	}
}
