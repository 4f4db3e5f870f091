package attempt

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// OnlyLasting has attempts leave out the transient policies, until restore is called.
func (d *Decider) OnlyLasting() (restore func()) {
	before := d.lasting
	d.lasting = true
	return func() { d.lasting = before }
}

// PassStock returns those of slots on which an autoscaler thinks that the pod fits.
func (f *Filter) PassStock(slots []int32) []int32 {
	return f.stock(slots, func(*verdict.Run) bool { return true })
}

// SuitableStock is to PassStock as Suitable is to Pass.
func (f *Filter) SuitableStock(slots []int32) []int32 {
	return f.stock(slots, func(r *verdict.Run) bool { return !swayedByPods(r) })
}

// stock runs the stock filters that pick accepts. An autoscaler knows only the tolerations in the pod's spec.
func (f *Filter) stock(slots []int32, pick func(*verdict.Run) bool) []int32 {
	slots = slices.Clone(slots)
	ignore := func(refusal) {}
	for _, r := range f.runs {
		if !r.Enforced() || !r.Stock || r.JudgesTaints() {
			continue
		}
		if r.limited {
			slots = slices.DeleteFunc(slots, func(slot int32) bool { return f.outside(r, slot) != "" })
		}
		if pick(&r.Run) {
			slots = f.deny(r, slots, ignore)
		}
	}
	tainted := func(slot int32) bool { return len(f.session.State.Object(slot).Spec.Taints) > 0 }
	if slices.ContainsFunc(slots, tainted) {
		slots = f.deny(&run{Run: verdict.Run{Policy: link.OwnTolerations()}}, slots, ignore)
	}
	return slots
}

// CustomReadsPods reports whether a filter that autoscalers lack goes by other pods, as a quota does.
func (f *Filter) CustomReadsPods() bool {
	return slices.ContainsFunc(f.runs, func(r *run) bool {
		rule := r.Rules[policy.Deny]
		return r.Enforced() && !r.Stock && rule != nil && (rule.Evictable || rule.CountsPods)
	})
}

// CustomReadsNode reports whether a filter or a score that autoscalers lack can read some fact of a node.
// members lead to it from the root of the input.
func (f *Filter) CustomReadsNode(members ...string) bool {
	path := make(facts.Path, len(members))
	for i, name := range members {
		path[i].Name = name
	}
	reads := func(rule *link.Rule) bool { return rule != nil && rule.Node.Reaches(path) }
	return slices.ContainsFunc(f.runs, func(r *run) bool {
		return r.Enforced() && !r.Stock && (reads(r.Rules[policy.Deny]) || reads(r.Rules[policy.Score]))
	})
}

// onlyCustom follows a Pass over all nodes that left none. It reports whether an autoscaler thinks that the pod fits.
func (f *Filter) onlyCustom() bool {
	if slices.ContainsFunc(f.excluded, func(e exclusion) bool { return e.nodes > 0 && !e.run.Stock && !e.run.Transient }) {
		return len(f.PassStock(f.session.State.Live())) > 0
	}
	var slots []int32
	for _, r := range f.refused {
		if !r.Run.Stock && !r.Run.Transient && r.Note.Err == "" {
			slots = append(slots, r.slot)
		}
	}
	return len(slots) > 0 && len(f.PassStock(slots)) > 0
}

// Reasons lists why the latest Pass refused nodes, each reason once.
func (f *Filter) Reasons() (reasons []string) {
	for _, e := range f.excluded {
		if e.nodes > 0 {
			reasons = append(reasons, e.reason)
		}
	}
	for _, r := range f.refused {
		reasons = append(reasons, r.Messages()...)
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}

// TotalsForNewNodes returns the sum of the weighted scores for each of some nodes. It is valid until the next call.
// It leaves out the stock scores of how full a node is, by which the largest node would always be bought.
func (a *Attempt) TotalsForNewNodes(slots []int32) []int64 {
	a.scorer.runs = slices.DeleteFunc(slices.Clone(a.runs), func(r *run) bool {
		return r.Stock && r.Rules[policy.Score] != nil && r.Rules[policy.Score].ReadsAmounts
	})
	defer func() { a.scorer.runs = a.runs }()
	return a.scorer.sum(slots, nil, nil)
}

// Reservation returns the volumes and devices that the pod would get on a node that has passed.
func (a *Attempt) Reservation(slot int32) *cluster.Reservation {
	return a.reservation([]int32{slot}, slot)
}
