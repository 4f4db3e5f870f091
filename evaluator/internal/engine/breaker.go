package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// A breaker keeps a slow rule from holding up the pods behind the ones that it is slow for.
//
//	closed ── the rule times out, or an optional one is slow again and again ──▶ open
//	closed ◀── breakerPause has passed, or the rule, its params or data are edited ── open
//
// An open breaker only shortens the rule's time for each pod. A pod for which the rule is quick still gets
// its verdict. For the others it fails as on any time-out: a score, a rank or an audit is left out, and
// an enforced filter refuses the pod. So a breaker never lets a pod past a filter.
const (
	// breakerPause is how long a breaker stays open.
	breakerPause = 30 * time.Second
	// retryWindow is how long a filter's time-out at its full budget counts against the next two limits.
	retryWindow = 5 * time.Second
	// While its breaker is open, a filter still gets its full budget until it has timed out this often in the window.
	fullTimeoutsPerNamespace = 2
	fullTimeoutsInAll        = 3
	// failFastAfter is the number of time-outs after which pods that look alike to the rule get no more time.
	failFastAfter = 2
)

// Parts of Options.Timeout, as divisors. The durations are those at the default.
const (
	optionalShare = 2   // 1 s: an optional rule's budget for one pod, and the slow time that opens its breaker
	slowShare     = 8   // 250 ms: from here on, an optional rule's time for one pod counts as slow
	shortShare    = 200 // 10 ms: a rule's budget while its breaker is open, and what counts as slow within a gang
)

// BreakerChange is the engine's side of evaluator.BreakerChange, which documents the fields.
type BreakerChange struct {
	Policy         string
	Rule           string
	Open           bool
	Refuses        bool
	Namespace, Pod string
	Message        string
}

// breakerID changes with any edit that could make the rule quick again.
type breakerID struct {
	policy   string
	rule     [16]byte
	required bool // a failure of the rule refuses the pod; other rules are called optional
}

type breaker struct {
	kind policy.Kind
	open bool
	// expires is when an open breaker closes, or a closed one forgets slowTime.
	expires time.Time
	// slowTime adds up an optional rule's slow runs.
	slowTime time.Duration
	// timeouts counts time-outs by workload; see attempt.workload.
	timeouts map[string]int
	// fullTimeouts lists a required rule's time-outs at its full budget, oldest first.
	fullTimeouts []fullTimeout
}

type fullTimeout struct {
	namespace string
	at        time.Time
}

// grant is the time given to one run of a rule, on any number of nodes.
type grant struct {
	rule        *link.Rule
	short       bool          // an open breaker cut the budget
	spentBefore time.Duration // what the policy had really spent
	withheld    time.Duration // the part of the policy's budget that this rule may not use
}

func breakerOf(r *run, rule *link.Rule) breakerID {
	role := rule.Kind.Role()
	required := r.enforced() && role != policy.Scores && role != policy.Ranks && role != policy.Prices
	return breakerID{policy: r.Name, rule: rule.LinkedID, required: required}
}

// grant limits the policy's remaining budget to what one rule may use. Run the rule, and then call settle.
func (a *attempt) grant(r *run, rule *link.Rule) grant {
	g := grant{rule: rule, spentBefore: r.spent}
	if a.diagnostic {
		return g
	}
	id := breakerOf(r, rule)
	budget := a.opts.Timeout
	if !id.required {
		budget /= optionalShare
	}
	b := a.breakers[id]
	if b != nil && b.open {
		budget = a.budgetWhileOpen(b, id, rule)
		g.short = budget < a.opts.Timeout
	}
	g.withheld = max(0, a.opts.Timeout-r.spent-budget)
	r.spent += g.withheld
	return g
}

func (a *attempt) budgetWhileOpen(b *breaker, id breakerID, rule *link.Rule) time.Duration {
	timeouts := b.timeouts[a.workload(rule)]
	switch {
	case timeouts >= failFastAfter:
		return 0
	case id.required && timeouts == 0 && b.allowsFullBudget(a.subject.Pod().Namespace, a.opts.Now()):
		// Too little time would refuse a pod that has given no trouble.
		return a.opts.Timeout
	}
	return a.opts.Timeout / shortShare
}

func (b *breaker) allowsFullBudget(namespace string, now time.Time) bool {
	b.fullTimeouts = slices.DeleteFunc(b.fullTimeouts, func(t fullTimeout) bool { return now.Sub(t.at) >= retryWindow })
	inNamespace := countFunc(b.fullTimeouts, func(t fullTimeout) bool { return t.namespace == namespace })
	return inNamespace < fullTimeoutsPerNamespace && len(b.fullTimeouts) < fullTimeoutsInAll
}

// workload is equal for pods that should take the rule equally long: the members
// of the gang that is being placed, or else pods that look alike to the rule.
func (a *attempt) workload(rule *link.Rule) string {
	if a.inGang != nil {
		return a.inGang.Key()
	}
	return string(a.podKey(nil, rule)[len(rule.ID):]) // the ID changes with the feeds that the rule reads
}

// settleResults is settle for a rule that was run on many nodes.
func (a *attempt) settleResults(r *run, g grant, results []result) {
	var first *note
	if r.spent >= a.opts.Timeout { // a time-out uses up the budget, so there can be none otherwise
		if i := slices.IndexFunc(results, func(one result) bool { return one.note.isTimeout() }); i >= 0 {
			first = results[i].note
		}
	}
	reworded := a.settle(r, g, first)
	if reworded == first {
		return
	}
	for i := range results {
		if results[i].note.isTimeout() {
			results[i].note = reworded
		}
	}
}

func (n *note) isTimeout() bool { return n != nil && n.timedOut }

// settle gives back what grant withheld, and tells the breaker how the run went.
// It returns the run's note, reworded if it is a time-out at less than the policy's whole budget.
func (a *attempt) settle(r *run, g grant, n *note) *note {
	if a.diagnostic {
		return n
	}
	if !n.isTimeout() {
		r.spent -= g.withheld
		a.recordTime(r, g.rule, r.spent-g.spentBefore)
		return n
	}
	// The rule is not to blame if the caller gave up, or if an earlier run had used up the policy's budget.
	if a.ctx.Err() != nil || g.spentBefore >= a.opts.Timeout {
		return n
	}
	a.recordTimeout(r, g)
	switch {
	case g.short:
		return &note{timedOut: true, err: "timed out (the rule has been too slow, so its breaker gives it little time for now)"}
	case g.withheld > 0:
		limits := fmt.Sprintf("%v for one evaluation and %v for one pod", a.opts.Timeout/4, a.opts.Timeout/optionalShare)
		return &note{timedOut: true, prints: n.prints, err: "timed out (the limit is " + limits + ")"}
	}
	return n
}

// recordTime opens the breaker of an optional rule that keeps being slow without timing out.
func (a *attempt) recordTime(r *run, rule *link.Rule, took time.Duration) {
	slow := a.opts.Timeout / slowShare
	if a.inGang != nil { // nothing else is placed until all members are
		slow = a.opts.Timeout / shortShare
	}
	if took < slow || a.opts.Plain {
		return
	}
	id := breakerOf(r, rule)
	if id.required {
		return
	}
	b := a.breaker(id, rule)
	b.slowTime += took
	if b.slowTime >= a.opts.Timeout/optionalShare {
		a.openBreaker(b, id, "has been slow for several pods, the last being")
	}
}

func (a *attempt) recordTimeout(r *run, g grant) {
	id := breakerOf(r, g.rule)
	b := a.breaker(id, g.rule)
	workload := a.workload(g.rule)
	// A required rule that has only ever had a short budget for this workload may yet deserve its full one.
	if !id.required || !g.short || b.timeouts[workload] > 0 {
		b.timeouts[workload]++
	}
	if id.required && !g.short {
		b.fullTimeouts = append(b.fullTimeouts, fullTimeout{a.subject.Pod().Namespace, a.opts.Now()})
	}
	a.openBreaker(b, id, "timed out for")
}

// breaker returns a rule's breaker. Only rules that have been slow of late have one.
func (e *Engine) breaker(id breakerID, rule *link.Rule) *breaker {
	b := e.breakers[id]
	if b == nil {
		b = &breaker{kind: rule.Kind, expires: e.opts.Now().Add(breakerPause), timeouts: map[string]int{}}
		e.breakers[id] = b
	}
	return b
}

func (a *attempt) openBreaker(b *breaker, id breakerID, cause string) {
	if b.open {
		return
	}
	b.open = true
	b.expires = a.opts.Now().Add(breakerPause)
	effect := "are placed without it"
	if id.required {
		effect = "stay pending"
	}
	pod := a.subject.Pod()
	a.reportBreaker(BreakerChange{
		Policy: id.policy, Rule: b.kind.String(), Open: true, Refuses: id.required, Namespace: pod.Namespace, Pod: pod.Name,
		Message: fmt.Sprintf("Rule %s of policy %s %s pod %s/%s. For the next %v, pods for which it is slow %s.",
			b.kind, id.policy, cause, pod.Namespace, pod.Name, breakerPause, effect),
	})
}

// closeExpiredBreakers closes those whose pause is over.
func (e *Engine) closeExpiredBreakers(now time.Time) {
	for id, b := range e.breakers {
		if !now.Before(b.expires) {
			e.closeBreaker(id, "its pause is over")
		}
	}
}

// closeEditedBreakers closes those whose rule is no longer in force as it was.
func (e *Engine) closeEditedBreakers() {
	if len(e.breakers) == 0 {
		return
	}
	inForce := map[breakerID]bool{}
	for _, profile := range e.set.Profiles {
		for _, p := range profile.Policies {
			for _, rule := range p.Rules {
				if rule != nil {
					inForce[breakerOf(&run{Policy: p}, rule)] = true
				}
			}
		}
	}
	for id := range e.breakers {
		if !inForce[id] {
			e.closeBreaker(id, "it was edited")
		}
	}
}

func (e *Engine) closeBreaker(id breakerID, cause string) {
	b := e.breakers[id]
	delete(e.breakers, id)
	if b.open {
		e.reportBreaker(BreakerChange{
			Policy: id.policy, Rule: b.kind.String(), Refuses: id.required,
			Message: fmt.Sprintf("Rule %s of policy %s has its full time again, since %s.", b.kind, id.policy, cause),
		})
	}
}

func (e *Engine) reportBreaker(change BreakerChange) {
	if e.opts.ObserveBreaker != nil {
		e.opts.ObserveBreaker(change)
	}
}

func countFunc[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
