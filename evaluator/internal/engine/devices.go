package engine

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// reservation returns the volumes and devices that the pod gets on its chosen node, or nil if it needs none.
func (a *attempt) reservation(slot int32) *cluster.Reservation {
	r := a.view.RankedReservation(slot, a.deviceScores(slot))
	if r != nil {
		r.BindingTimeout = a.profile.BindingTimeout
	}
	return r
}

// DeviceScore is the sum of the enforced policies' device_score for one device.
type DeviceScore struct {
	Driver string  `json:"driver"`
	Pool   string  `json:"pool"`
	Device string  `json:"device"`
	Score  float64 `json:"score"`
}

// ExplainDevices completes an explanation of the pod with the devices that it gets on the winning node, their scores,
// and what device_score printed or failed with. A caller may first replace the winner by another feasible node.
func (e *Engine) ExplainDevices(ctx context.Context, pod *corev1.Pod, x *Explanation) {
	slot, exists := e.state.Slot(x.Winner)
	if !exists {
		return
	}
	a := e.beginDiagnosis(ctx, cluster.NewSubject(pod))
	defer a.end()
	if len(a.view.Input.DeviceClaims) == 0 {
		return
	}
	feasible := a.filter(e.state.Live())
	a.errors = nil // the explanation has these already, and the prints
	for _, r := range a.runs {
		r.prints = nil
		r.feasible = feasible
	}
	scores := a.deviceScores(slot)
	x.Errors = append(x.Errors, a.errors...)
	x.Devices = a.view.RankedReservation(slot, scores).AllocatedDevices()
	for i, score := range scores {
		device := a.state.DevicesOn(slot)[i]
		x.DeviceScores = append(x.DeviceScores, DeviceScore{device.Driver, device.Pool, device.Name, score})
	}
	winner := &x.Nodes[slices.IndexFunc(x.Nodes, func(node NodeVerdict) bool { return node.Name == x.Winner })]
	for _, r := range a.runs {
		winner.Prints = appendRemarks(winner.Prints, r, r.prints)
	}
}

// deviceScores sums the device_score of the enforced policies, for each device of a node.
// It returns nil if no policy has that rule, or if no device is to be allocated.
func (a *attempt) deviceScores(slot int32) []float64 {
	var totals []float64
	for _, r := range a.runs {
		rule := r.Rules[policy.DeviceScore]
		if rule == nil || !r.enforced() || r.broken != nil || !a.view.NeedsDevices(slot) {
			continue
		}
		scores := a.scoreDevices(r, rule, slot)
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
func (a *attempt) scoreDevices(r *run, rule *link.Rule, slot int32) []float64 {
	devices := a.state.DevicesOn(slot)
	defer r.meter(len(devices))()
	if r.feasible == nil {
		r.feasible = []int32{slot}
	}
	wants, counts := a.wantsOf(rule)
	input := a.view.Input
	a.fill(&input, r, slot, wants, counts)

	scores := make([]float64, len(devices))
	common := a.podKey(nil, rule)
	common = rule.Node.AppendKey(common, input.Value())
	common = rule.Counts.AppendKey(common, input.Value())
	for i := range devices {
		input.Device = &devices[i]
		key := facts.Shorten(rule.Pair.AppendKey(slices.Clip(common), input.Value()), 0)
		verdict, known := a.podVerdicts.Get(key)
		if !known {
			verdict, _ = a.evaluateInput(r, rule, &input)
			if a.cacheable(verdict) {
				a.podVerdicts.Put(key, verdict)
			}
		}
		scores[i] = verdict.Number
		if verdict.note == nil {
			continue
		}
		r.prints = append(r.prints, verdict.note.prints...)
		if verdict.note.err != "" {
			a.report(r, policy.DeviceScore, a.state.Name(slot), verdict.note.err)
			clear(scores)
			break
		}
	}
	return scores
}

// readsOnlyDeviceFit reports whether device_fit is the one pair-scope fact, other than counts, that a rule reads.
func readsOnlyDeviceFit(rule *link.Rule) bool {
	return !rule.Pair.Whole && len(rule.Pair.Members) == 1 && rule.Pair.Member("device_fit") != nil
}

// deviceFitStamps is pairStamps for such a rule. It reads each distinct fit once, however many nodes have it.
func (a *attempt) deviceFitStamps(rule *link.Rule, slots []int32) []int64 {
	const maxRemembered = 16 // errors differ from node to node
	var fits []*facts.DeviceFit
	var stamps []int64
	column := make([]int64, len(slots))
	for i, slot := range slots {
		fit := a.view.DeviceFit(slot)
		if at := slices.Index(fits, fit); at >= 0 {
			column[i] = stamps[at]
			continue
		}
		column[i] = a.pairStamps(rule, slots[i:i+1])[0]
		if len(fits) < maxRemembered {
			fits = append(fits, fit)
			stamps = append(stamps, column[i])
		}
	}
	return column
}
