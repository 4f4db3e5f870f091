package attempt

import (
	"iter"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// Filter runs one pod's filters.
type Filter struct {
	session  *verdict.Session
	runs     []*run
	domain   roster.Domain // that of the pod's gang; it keeps the pod from other nodes if it has a reason for those
	promises promises

	// These describe the latest call of Pass.
	excluded []exclusion
	refused  []refusal
	rows     []int32
}

// refusal is the first policy's no to a node.
type refusal struct {
	slot int32
	verdict.Refusal
}

// exclusion counts the nodes that a policy's node_names, or the gang's domain, left out.
type exclusion struct {
	run    *run
	reason string
	nodes  int
}

func (f *Filter) reset(session *verdict.Session, runs []*run) {
	f.session, f.runs, f.domain = session, runs, roster.Domain{}
	f.excluded, f.refused = f.excluded[:0], f.refused[:0]
}

// gangRun returns the run of the policy that names the pod's gang, or nil.
func (f *Filter) gangRun() *run {
	for _, r := range f.runs {
		if r.gives {
			return r
		}
	}
	return nil
}

func (r *run) unnamed() string { return "node(s) didn't satisfy policy " + r.Name }

// outside returns why a node is not among those that a policy names, or that its gang leaves, or "".
func (f *Filter) outside(r *run, slot int32) string {
	if _, named := slices.BinarySearch(r.names, f.session.State.Name(slot)); r.limited && !named {
		return r.unnamed()
	}
	if f.domain.Outside != "" && r == f.gangRun() && !f.domain.Has(slot) {
		return f.domain.Outside
	}
	return ""
}

// Pass returns those of slots that pass every enforced policy and have no room that is kept from the pod.
// It records why the others did not. The result is valid until the next call.
func (f *Filter) Pass(slots []int32) []int32 {
	f.excluded, f.refused = f.excluded[:0], f.refused[:0]
	rows := append(f.rows[:0], slots...)
	f.rows = rows
	for _, r := range f.runs {
		if before := len(rows); r.Enforced() && r.limited {
			rows = f.named(r, rows)
			f.excluded = append(f.excluded, exclusion{r, r.unnamed(), before - len(rows)})
		}
	}
	if before := len(rows); f.domain.Outside != "" && f.gangRun() != nil {
		rows = slices.DeleteFunc(rows, func(slot int32) bool { return !f.domain.Has(slot) })
		f.excluded = append(f.excluded, exclusion{f.gangRun(), f.domain.Outside, before - len(rows)})
	}
	for _, r := range f.runs {
		if r.Enforced() && len(rows) > 0 {
			rows = f.deny(r, rows, f.refuse)
		}
	}
	return f.promises.passInDomains(f.promises.bindingInDomains(), f.promises.pass(rows, f.refuse), f.refuse)
}

func (f *Filter) refuse(r refusal) {
	f.refused = append(f.refused, r)
	f.session.TimedOut = f.session.TimedOut || r.Note.TimedOut
}

// named removes from rows, in place, the nodes that are not among a policy's node_names.
func (f *Filter) named(r *run, rows []int32) []int32 {
	state := f.session.State
	if len(rows) < len(state.Live()) {
		return slices.DeleteFunc(rows, func(slot int32) bool {
			_, found := slices.BinarySearch(r.names, state.Name(slot))
			return !found
		})
	}
	rows = rows[:0]
	for _, name := range r.names {
		if slot, ok := state.Slot(name); ok {
			rows = append(rows, slot)
		}
	}
	slices.Sort(rows)
	return rows
}

// deny removes from rows, in place, the nodes that one policy refuses.
func (f *Filter) deny(r *run, rows []int32, refuse func(refusal)) []int32 {
	rule := r.Rules[policy.Deny]
	if r.Broken != nil {
		for _, slot := range rows {
			refuse(refusal{slot, verdict.Refusal{Run: &r.Run, Note: r.Broken}})
		}
		return rows[:0]
	}
	if rule == nil || len(rows) == 0 {
		return rows
	}
	results := f.session.Judge(&r.Run, rule, rows, func(same verdict.Result) bool { return same.Note == nil })
	if results == nil { // every node passes
		return rows
	}
	kept := 0
	for i := range results {
		note := results[i].Note
		if note == nil || !note.Refuses() {
			rows[kept] = rows[i]
			kept++
			continue
		}
		if note.Err != "" {
			f.session.Report(&r.Run, policy.Deny, f.session.State.Name(rows[i]), note)
		}
		refuse(refusal{rows[i], verdict.Refusal{Run: &r.Run, Note: note}})
	}
	return rows[:kept]
}

// swayedByPods reports whether a policy's verdict on a node can depend on the pods that are there.
func swayedByPods(r *verdict.Run) bool {
	return r.Broken == nil && r.Rules[policy.Deny] != nil && r.Rules[policy.Deny].Evictable
}

// evictable reports whether pods may be evicted to lift a policy's refusal of a node.
func evictable(r *verdict.Run) bool { return swayedByPods(r) && r.Preempts() }

// passOnly removes from slots, in place, the nodes that an enforced policy refuses, of those that pick accepts.
func (f *Filter) passOnly(slots []int32, pick func(*verdict.Run) bool, refuse func(refusal)) []int32 {
	for _, r := range f.runs {
		if r.Enforced() && (r.limited || r.gives) {
			slots = slices.DeleteFunc(slots, func(slot int32) bool { return f.outside(r, slot) != "" })
		}
		if r.Enforced() && pick(&r.Run) {
			slots = f.deny(r, slots, refuse)
		}
	}
	return slots
}

// Suitable returns those of slots that could take the pod if other pods were on them.
func (f *Filter) Suitable(slots []int32) []int32 {
	return f.passOnly(slices.Clone(slots), func(r *verdict.Run) bool { return !swayedByPods(r) }, func(r refusal) {
		f.session.TimedOut = f.session.TimedOut || r.Note.TimedOut
	})
}

// judgeOnly runs on a trial the enforced filters that pick accepts, and returns the first refusal.
func (f *Filter) judgeOnly(trial *cluster.Trial, pick func(*verdict.Run) bool) verdict.Refusal {
	s := f.session
	for _, r := range f.runs {
		if !r.Enforced() || !pick(&r.Run) {
			continue
		}
		rule := r.Rules[policy.Deny]
		if note := s.JudgeInput(&r.Run, rule, s.TrialInput(&r.Run, rule, trial)).Note; note.Refuses() {
			s.TimedOut = s.TimedOut || note.TimedOut
			return verdict.Refusal{Run: &r.Run, Note: note}
		}
	}
	return verdict.Refusal{}
}

// Judge returns the first refusal of a node with other pods on it, by a filter that those can sway.
// The node must pass both with the pods that are promised room there and without, since they may never come.
func (f *Filter) Judge(trial *cluster.Trial) verdict.Refusal { return f.judgeAs(trial, false) }

func (f *Filter) judgeAs(trial *cluster.Trial, preemptor bool) verdict.Refusal {
	if r := f.promises.judge(trial, preemptor, swayedByPods); r.Refuses() {
		return r
	}
	return f.judgeOnly(trial, swayedByPods)
}

// Liftable yields the nodes that Pass refused for a reason that placing another pod could end,
// as a leader does for pod affinity.
func (f *Filter) Liftable() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for _, r := range f.refused {
			if r.Note.Err != "" || r.Note == roomIsHeld || r.Note == placeIsHeld {
				continue
			}
			rule := r.Run.Rules[policy.Deny]
			if (r.Run.CountsPods(rule) || rule.Wants.Has("neighbors")) && !yield(r.slot) {
				return
			}
		}
	}
}

// AnyLiftable reports whether Liftable yields anything.
func (f *Filter) AnyLiftable() bool {
	for range f.Liftable() {
		return true
	}
	return false
}
