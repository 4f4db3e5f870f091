package engine

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// findRepellingNodes tells the view which nodes a question with honor_taints leaves out: those that the
// filters on taints refuse. So the nodes that a spread counts are the ones that the pod can really use.
func (a *attempt) findRepellingNodes() {
	if !slices.ContainsFunc(a.runs, (*run).honorsTaints) {
		return
	}
	judges := slices.DeleteFunc(slices.Clone(a.runs), func(r *run) bool { return r.broken != nil || !r.JudgesTaints() })
	if len(judges) == 0 {
		judges = []*run{{Policy: link.OwnTolerations()}}
	}
	slots := a.state.Live()
	var repelling []int32
	for _, r := range judges {
		for row, verdict := range a.judgeNodes(nil, r, r.Rules[policy.Deny], slots) {
			if verdict.note.refuses() {
				repelling = append(repelling, slots[row])
			}
		}
	}
	a.view.Repelling = repelling
}

func (r *run) honorsTaints() bool {
	return slices.ContainsFunc(r.counts, func(c count) bool { return c.question.HonorTaints })
}
