package verdict

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// HonorsTaints reports whether one of the run's questions has honor_taints.
func (r *Run) HonorsTaints() bool {
	return r.Asks(func(q facts.Question) bool { return q.HonorTaints })
}

// TaintJudges keeps those of some runs that filter on taints. If there is none, the pod's own tolerations judge.
func TaintJudges(runs []*Run) []*Run {
	judges := slices.DeleteFunc(runs, func(r *Run) bool { return r.Broken != nil || !r.JudgesTaints() })
	if len(judges) == 0 {
		return []*Run{{Policy: link.OwnTolerations()}}
	}
	return judges
}

// RepellingNodes returns the nodes that some of TaintJudges refuse.
func (s *Session) RepellingNodes(judges []*Run) (repelling []int32) {
	slots := s.State.Live()
	for _, r := range judges {
		for row, judged := range s.Judge(r, r.Rules[policy.Deny], slots, nil) {
			if judged.Note.Refuses() {
				repelling = append(repelling, slots[row])
			}
		}
	}
	return repelling
}
