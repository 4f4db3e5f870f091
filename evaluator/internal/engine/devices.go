package engine

import (
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// reservation returns the volumes and devices that the pod gets on its chosen node, or nil if it needs none.
func (a *attempt) reservation(slot int32) *cluster.Reservation {
	return a.view.RankedReservation(slot, a.deviceScores(slot))
}

// deviceScores sums the device_score of the enforced policies, for each device of a node.
// It returns nil if no policy has that rule, or if no device is to be allocated.
func (a *attempt) deviceScores(slot int32) []int64 {
	var totals []int64
	for _, r := range a.runs {
		rule := r.Rules[policy.DeviceScore]
		if rule == nil || !r.enforced() || r.broken != nil || !a.view.NeedsDevices(slot) {
			continue
		}
		scores := a.scoreDevices(r, rule, slot)
		if totals == nil {
			totals = make([]int64, len(scores))
		}
		for i, score := range scores {
			totals[i] = min(max(totals[i]+score, -policy.MaxNumber), policy.MaxNumber)
		}
	}
	return totals
}

// scoreDevices runs one policy's device_score on each device of a node. An undefined score is 0. If the rule fails
// on any device, the policy has no say, since a 0 in its place could outrank every real score.
func (a *attempt) scoreDevices(r *run, rule *link.Rule, slot int32) []int64 {
	devices := a.state.DevicesOn(slot)
	defer r.meter(len(devices))()
	if r.feasible == nil {
		r.feasible = []int32{slot}
	}
	wants, counts := a.wantsOf(rule)
	input := a.view.Input
	a.fill(&input, r, slot, wants, counts)

	scores := make([]int64, len(devices))
	known := map[string]int64{} // devices that look alike to the rule score alike
	for i := range devices {
		input.Device = &devices[i]
		key := string(rule.Pair.AppendKey(nil, input.Value()))
		if score, alike := known[key]; alike && !a.opts.Plain {
			scores[i] = score
			continue
		}
		started := time.Now()
		out := a.evaluateOne(rule, &input, started.Add(a.opts.Timeout-r.spent))
		a.charge(r, started, 1, out.timedOut)
		r.prints = append(r.prints, out.prints...)
		if out.err != nil || out.timedOut {
			a.report(r, policy.DeviceScore, a.state.Name(slot), a.noteOf(out, false).err)
			clear(scores)
			break
		}
		scores[i] = out.verdict.Number
		known[key] = scores[i]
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
