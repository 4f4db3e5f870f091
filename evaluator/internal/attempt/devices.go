package attempt

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// reservation returns the volumes and devices that the pod gets on its chosen node, or nil if it needs none.
func (a *Attempt) reservation(feasible []int32, slot int32) *cluster.Reservation {
	s := a.Session
	var kept *cluster.Trial
	if len(s.View.Input.DeviceClaims) > 0 {
		kept = a.Filter.promises.kept(slot)
	}
	r := s.View.Reservation(slot, a.scorer.deviceScores(feasible, slot), kept)
	if r != nil {
		r.BindingTimeout = s.Profile.BindingTimeout
	}
	return r
}

// deviceScores sums the device_score of the enforced policies, for each device of one of the feasible nodes.
// It returns nil if no policy has that rule, or if no device is to be allocated.
func (s *scorer) deviceScores(feasible []int32, slot int32) []float64 {
	var totals []float64
	for _, r := range s.runs {
		if r.Rules[policy.DeviceScore] == nil || !r.Enforced() || r.Broken != nil || !s.session.View.Devices.Allocates(slot) {
			continue
		}
		if r.Feasible == nil {
			r.SetFeasible(feasible)
		}
		scores := s.scoreDevices(r, slot)
		if totals == nil {
			totals = make([]float64, len(scores))
		}
		for i, score := range scores {
			totals[i] = min(max(totals[i]+score, -policy.MaxNumber), policy.MaxNumber)
		}
	}
	return totals
}

// scoreDevices runs one policy's device_score on each device of a node. An undefined score is 0. If the rule fails
// on any device, the policy has no say, since a 0 in its place could outrank every real score.
func (s *scorer) scoreDevices(r *run, slot int32) []float64 {
	rule := r.Rules[policy.DeviceScore]
	offered := s.session.State.Devices.On(slot, nil)
	input := s.session.NodeInput(&r.Run, rule, slot)
	scores := make([]float64, len(offered))
	for i := range offered {
		input.Device = &offered[i]
		judged := s.session.JudgeInput(&r.Run, rule, input)
		scores[i] = judged.Number
		if judged.Note == nil {
			continue
		}
		r.Prints = append(r.Prints, judged.Note.Prints...)
		if judged.Note.Err != "" {
			s.session.Report(&r.Run, policy.DeviceScore, s.session.State.Name(slot), judged.Note)
			clear(scores)
			break
		}
	}
	return scores
}
