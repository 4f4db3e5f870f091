package engine

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// evictable reports whether pods may be evicted to lift the run's refusal of a node.
func (r *run) evictable() bool { return r.swayedByPods() && r.Preempts() }

// swayedByPods reports whether the run's verdict on a node can depend on the pods that are there.
func (r *run) swayedByPods() bool {
	return r.broken == nil && r.Rules[policy.Deny] != nil && r.Rules[policy.Deny].Evictable
}

// filterTrial runs, on a node with other pods, the enforced filters that those pods can sway.
// It returns the first refusal, or a nil note.
func (a *attempt) filterTrial(trial *cluster.Trial) (*run, *note) {
	return a.filterTrialBy(trial, (*run).swayedByPods)
}

// filterTrialBy is filterTrial with only the policies that pick accepts.
func (a *attempt) filterTrialBy(trial *cluster.Trial, pick func(*run) bool) (*run, *note) {
	for _, r := range a.runs {
		if !r.enforced() || !pick(r) {
			continue
		}
		rule := r.Rules[policy.Deny]
		n := a.judgeInput(r, rule, a.trialInput(r, rule, trial)).note
		if n.refuses() {
			a.timedOut = a.timedOut || n.timedOut
			return r, n
		}
	}
	return nil, nil
}

// trialInput returns what a rule sees of a trial's node. It is valid until the next call.
func (a *attempt) trialInput(r *run, rule *link.Rule, trial *cluster.Trial) *facts.Input {
	wants, counts := a.wantsOf(rule)
	input := &a.scratch.trial
	*input = a.view.Input
	input.Params = r.Params
	trial.Fill(input, wants)
	input.Counts = a.answers(r, counts, trial.Answer)
	return input
}

// judgeInput runs a rule of any kind on an input that the caller has filled in: a node with other
// pods than it has, or a node and an extra thing such as a device. Such an input belongs to no
// equivalence class of nodes, so the verdict is cached under the very values that the rule reads.
func (a *attempt) judgeInput(r *run, rule *link.Rule, input *facts.Input) podVerdict {
	defer r.meter(1)()
	if r.inputTables[rule.Kind] == nil {
		a.scratch.key = a.podKey(a.scratch.key[:0], rule)
		r.inputTables[rule.Kind] = a.table(rule, a.scratch.key)
	}
	t := r.inputTables[rule.Kind]
	if cached, known := a.trials.Get(a.inputKey(rule, t, input)); known {
		return cached
	}
	verdict, keys := a.evaluateInput(r, rule, input)
	if a.cacheable(verdict) {
		a.learn(t, rule, keys) // this may change the key
		a.trials.Put(a.inputKey(rule, t, input), verdict)
	}
	return verdict
}

// inputKey encodes all that a rule reads of an input. It is valid until the next call.
func (a *attempt) inputKey(rule *link.Rule, t *table, input *facts.Input) []byte {
	key := append(a.scratch.subKey[:0], rule.ID[:]...)
	key = append(key, t.node.digest[:]...)
	from := len(key)
	for _, reads := range [...]*facts.Reads{rule.Pod, t.node.Reads, rule.Counts, rule.Pair} {
		key = reads.AppendKey(key, input.Value())
	}
	if len(rule.ByNode) > 0 && input.Node != nil {
		key = a.appendFedEntries(key, rule.ByNode, input.Node.Name)
	}
	a.scratch.subKey = facts.Shorten(key, from)
	return a.scratch.subKey
}

// nomineesAhead returns the other pods for which a node's room is held against this one.
func (a *attempt) nomineesAhead(slot int32) []*cluster.Pod {
	own := a.subject.Pod()
	var ahead []*cluster.Pod
	for _, pod := range a.state.Nominees(a.state.Name(slot)) {
		if pod.Priority >= own.Priority && pod.UID != own.UID {
			ahead = append(ahead, pod)
		}
	}
	return ahead
}

// filterWithNominees is filterTrial with the node's nominees on it. If there are none, nothing refuses.
func (a *attempt) filterWithNominees(trial *cluster.Trial, slot int32) (*run, *note) {
	nominees := a.nomineesAhead(slot)
	if len(nominees) == 0 {
		return nil, nil
	}
	for _, pod := range nominees {
		trial.Add(pod)
	}
	r, n := a.filterTrial(trial)
	for _, pod := range nominees {
		trial.Remove(pod)
	}
	return r, n
}

// filterBothWays passes a node only if it would pass both with its nominees and without, since they may never arrive.
func (a *attempt) filterBothWays(trial *cluster.Trial, slot int32) (*run, *note) {
	r, n := a.filterWithNominees(trial, slot)
	if n != nil {
		return r, n
	}
	return a.filterTrial(trial)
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
		r, n := a.filterWithNominees(a.view.Trial(slot, keepAll), slot)
		if n != nil {
			refuse(refusal{slot, r, n})
		}
		return n != nil
	})
}
