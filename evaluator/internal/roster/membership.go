// Package roster knows what the policies say of the pods that are on nodes: which gang each is in, and when it ends.
// It belongs to one evaluator, since another set of policies may say something else of the same cluster.
package roster

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Membership is what the gang rules say of one pod.
type Membership struct {
	// Policy is the first that gave the pod a gang. It names the gang.
	Policy, Namespace, Name string
	Key                     string
	Min                     int
	Within                  []string // the node labels of which all members share one value, sorted
	PreferWithin            []string
	Hold, EvictWhole        bool
	Part                    policy.GangPart

	kept string // a kept policy that gave the pod a gang, if any
}

// Join adds what one more policy's gang rule gave for a pod. m is nil until one has given a gang.
func (m *Membership) Join(policyName, namespace string, v policy.Verdict) *Membership {
	if !v.Defined {
		return m
	}
	given := v.Placement
	other := &Membership{
		Policy: policyName, Namespace: namespace, Name: v.Name, Key: result.GangKey(policyName, namespace, v.Name),
		Min: int(v.Number), PreferWithin: given.PreferWithin, Hold: given.Hold, EvictWhole: given.EvictWhole,
		Part: given.Part,
	}
	if given.Within != "" {
		other.Within = []string{given.Within}
	}
	if m == nil {
		return other
	}
	m.merge(other)
	m.Part = cmp.Or(m.Part, other.Part)
	return m
}

// merge takes in another policy's idea of the gang, or another member's. What either asks for holds.
func (m *Membership) merge(other *Membership) {
	m.Min = max(m.Min, other.Min)
	m.Hold = m.Hold || other.Hold
	m.EvictWhole = m.EvictWhole || other.EvictWhole
	m.Within = union(m.Within, other.Within...)
	if len(m.PreferWithin) == 0 {
		m.PreferWithin = other.PreferWithin
	}
}

// union changes neither list.
func union(sorted []string, more ...string) []string {
	for _, label := range more {
		if at, found := slices.BinarySearch(sorted, label); !found && label != "" {
			sorted = slices.Insert(slices.Clip(sorted), at, label)
		}
	}
	return sorted
}

// Failure is a gang rule that could not say whether a pod is in a gang.
type Failure struct {
	Run *verdict.Run
	Pod *cluster.Pod
}

// For words the failure for a pod of some namespace, whose owner must learn nothing of another's pods.
func (f *Failure) For(namespace string) *verdict.Note {
	const format = "the gang of the running pod %s is unknown: %s"
	broken := f.Run.Broken
	note := &verdict.Note{
		Err:      fmt.Sprintf(format, f.Pod.Namespace+"/"+f.Pod.Name, broken.Err),
		Redacted: "the gang of a running pod is unknown: the scheduler's log has the error",
		TimedOut: broken.TimedOut,
	}
	if f.Pod.Namespace == namespace {
		note.Err, note.Redacted = fmt.Sprintf(format, f.Pod.Name, broken.Err), fmt.Sprintf(format, f.Pod.Name, broken.PublicErr())
	}
	return note
}

// Report adds the failure to the errors of a session for which it matters.
func (f *Failure) Report(s *verdict.Session) *verdict.Note {
	note := f.For(s.Subject.Pod().Namespace)
	s.Report(f.Run, policy.Gang, "", note)
	return note
}

// MembershipOf asks the enforced gang rules about a session's pod. It returns nil if none gives it a gang.
// failed is the run of one that could not say.
func MembershipOf(s *verdict.Session) (m *Membership, failed *verdict.Run) {
	for _, p := range s.Profile.Policies {
		if !gives(p, policy.Gang) {
			continue
		}
		r := &verdict.Run{Policy: p}
		if s.Applies(r) {
			gang := s.Ask(r, policy.Gang)
			if m = m.Join(p.Name, s.Subject.Pod().Namespace, gang); gang.Defined && p.Kept {
				m.kept = p.Name
			}
		}
		if r.Broken != nil && failed == nil {
			failed = r
		}
	}
	return m, failed
}

func gives(p *link.Policy, kind policy.Kind) bool {
	return p.Mode == policy.Enforce && p.Rules[kind] != nil
}

// RunTimeOf returns the most seconds that a session's pod will run: the least that an enforced run_time gives.
// It is 0 if none gives a positive number. A rule that fails gives none.
func RunTimeOf(s *verdict.Session) (seconds int64) {
	for _, p := range s.Profile.Policies {
		if !gives(p, policy.RunTime) {
			continue
		}
		if r := (&verdict.Run{Policy: p}); s.Applies(r) {
			if given := int64(math.Ceil(s.Ask(r, policy.RunTime).Number)); given > 0 {
				seconds = min(given, cmp.Or(seconds, given))
			}
		}
	}
	return seconds
}
