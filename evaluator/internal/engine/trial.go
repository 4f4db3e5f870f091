package engine

import (
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// evictable reports whether the run's verdict on a node can depend on the pods that are there.
func (r *run) evictable() bool {
	return r.broken == nil && r.Rules[policy.Deny] != nil && r.Rules[policy.Deny].Evictable
}

// try runs, on a node with other pods, the enforced filters that those pods can sway.
// It returns the first refusal, or a nil note.
func (a *attempt) try(trial *cluster.Trial) (*run, *note) {
	for _, r := range a.runs {
		if r.enforced() && r.evictable() {
			if n := a.judgeTrial(r, r.Rules[policy.Deny], trial); n.refuses() {
				a.timedOut = a.timedOut || n.timedOut
				return r, n
			}
		}
	}
	return nil, nil
}

// judgeTrial caches a verdict under the very values that the rule reads, since a trial has no class.
func (a *attempt) judgeTrial(r *run, rule *link.Rule, trial *cluster.Trial) *note {
	defer r.meter(1)()
	s := &a.scratch
	if r.trialTable == nil {
		s.key = a.podKey(s.key[:0], rule)
		r.trialTable = a.table(rule, s.key)
	}
	wants, counts := a.wantsOf(rule)
	s.trial = a.view.Input
	input := &s.trial
	input.Params = r.Params
	trial.Fill(input, wants)
	input.Counts = a.answers(r, counts, trial.Answer)
	key := func() []byte {
		s.subKey = append(append(s.subKey[:0], 't'), rule.ID[:]...)
		s.subKey = append(s.subKey, r.trialTable.node.digest[:]...)
		from := len(s.subKey)
		for _, reads := range [...]*facts.Reads{rule.Pod, r.trialTable.node.Reads, rule.Counts, rule.Pair} {
			s.subKey = reads.AppendKey(s.subKey, input.Value())
		}
		s.subKey = facts.Shorten(s.subKey, from)
		return s.subKey
	}
	if cached, known := a.trials.Get(key()); known {
		return cached
	}
	started := time.Now()
	out := a.evaluateOne(rule, input, started.Add(a.opts.Timeout-r.spent))
	a.charge(r, started, 1, out.timedOut)
	n := a.noteOf(out, true)
	if !out.timedOut && !a.opts.Plain {
		a.learn(r.trialTable, rule, out.keys)
		a.trials.Put(key(), n)
	}
	return n
}

// addNominees puts on a trial's node the pods that room is held for, and reports whether there are any.
func (a *attempt) addNominees(trial *cluster.Trial, slot int32, change func(*cluster.Trial, *cluster.Pod)) (found bool) {
	own := a.subject.Pod()
	for _, pod := range a.state.Nominees(a.state.Name(slot)) {
		if pod.Priority >= own.Priority && pod.UID != own.UID {
			change(trial, pod)
			found = true
		}
	}
	return found
}

// tryWithNominees is try with the node's nominees on it. If there are none, nothing refuses.
func (a *attempt) tryWithNominees(trial *cluster.Trial, slot int32) (*run, *note) {
	if !a.addNominees(trial, slot, (*cluster.Trial).Add) {
		return nil, nil
	}
	defer a.addNominees(trial, slot, (*cluster.Trial).Remove)
	return a.try(trial)
}

// tryBothWays passes a node only if it would also pass should its nominees never arrive.
func (a *attempt) tryBothWays(trial *cluster.Trial, slot int32) (*run, *note) {
	if r, n := a.tryWithNominees(trial, slot); n != nil {
		return r, n
	}
	return a.try(trial)
}

func keepAll(*cluster.Pod) bool { return true }

// holdRoom removes from rows, in place, the nodes that refuse the pod once their nominees are on them.
func (a *attempt) holdRoom(rows []int32, refuse func(refusal)) []int32 {
	nominated := a.state.NominatedSlots()
	if len(nominated) == 0 {
		return rows
	}
	return slices.DeleteFunc(rows, func(slot int32) bool {
		if _, found := slices.BinarySearch(nominated, slot); !found {
			return false
		}
		r, n := a.tryWithNominees(a.view.Trial(slot, keepAll), slot)
		if n != nil {
			refuse(refusal{slot, r, n})
		}
		return n != nil
	})
}
