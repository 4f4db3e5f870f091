package move

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// round goes once through the survey's findings: first the pods, and then the nodes to vacate, the emptiest first.
type round struct {
	withPods, toVacate []*findings
	next               int // the index of the next pod of withPods[0]
	searches           int // for a pod's place, since the planner was made
	victims            int // likewise, the pods that were considered for making room
}

// BeginRound starts over with the survey's findings.
func (p *Planner) BeginRound() {
	r := &p.round
	r.withPods, r.toVacate, r.next = nil, nil, 0
	fullness := map[*findings]float64{}
	for _, f := range p.Survey.nodes {
		if !f.any() || !p.state.Exists(f.slot) {
			continue
		}
		if len(f.pods) > 0 {
			r.withPods = append(r.withPods, f)
		}
		if len(f.vacate) > 0 {
			r.toVacate, fullness[f] = append(r.toVacate, f), p.state.Fullness(f.slot)
		}
	}
	slices.SortFunc(r.withPods, func(a, b *findings) int { return cmp.Compare(a.name, b.name) })
	slices.SortFunc(r.toVacate, func(a, b *findings) int {
		return cmp.Or(cmp.Compare(fullness[a], fullness[b]), cmp.Compare(a.name, b.name))
	})
}

// victimsPerSearch is how many pods can be considered for making room in the time of one search.
const victimsPerSearch = 20

// Searches counts the times that a place was sought for a pod. Those are the costly part of planning.
func (p *Planner) Searches() int { return p.round.searches + p.round.victims/victimsPerSearch }

// Step is what came of one finding.
type Step struct {
	// At most one of Plan and Block is set.
	Plan  *Plan
	Block *Block
	// Stalled tells that the finding needs a search for a place, which was not allowed. It is still the next one.
	Stalled bool
	// Over tells that there was no finding left.
	Over bool
}

// Next considers the round's next finding.
func (p *Planner) Next(ctx context.Context, maySearch bool) (step Step) {
	r := &p.round
	switch {
	case len(r.withPods) > 0:
		pod := p.state.Placed(r.withPods[0].pods[r.next].pod.UID)
		if pod != nil && p.state.Exists(pod.Slot()) && !p.Progress.Planned(pod.UID) &&
			!p.Progress.Moving(p.state.Owners.Workload(pod)) {
			step = p.planPod(ctx, pod, p.causes(ctx, pod), maySearch)
		}
		if step.Stalled {
			break
		}
		if r.next++; r.next == len(r.withPods[0].pods) {
			r.withPods, r.next = r.withPods[1:], 0
		}
	case len(r.toVacate) > 0:
		if slot, exists := p.state.Slot(r.toVacate[0].name); exists {
			step = p.planNode(ctx, slot, p.vacateCauses(ctx, slot), maySearch)
		}
		if !step.Stalled {
			r.toVacate = r.toVacate[1:]
		}
	default:
		step.Over = true
	}
	return step
}

func (p *Planner) planPod(ctx context.Context, pod *cluster.Pod, causes []Cause, maySearch bool) Step {
	for _, cause := range causes {
		if cause.Audit {
			p.audit(pod.Object, cause.Policy, "ask to move the pod", cause.Message)
		}
	}
	cause, asked := enforced(causes)
	if !asked {
		return Step{}
	}
	step := p.plan(ctx, cause, pod.Slot(), []*cluster.Pod{pod}, maySearch)
	if step.Plan == nil {
		return step
	}
	switch block := p.secure(ctx, step.Plan, step.Plan.Moves[0], ""); {
	case block == nil:
		return step
	case block.Obstacle == Unasked:
		return Step{}
	default:
		return Step{Block: block}
	}
}

// planNode plans to empty a node. It leaves one alone that pods are on their way to, or off.
func (p *Planner) planNode(ctx context.Context, slot int32, causes []Cause, maySearch bool) Step {
	name, pods := p.state.Name(slot), p.toMove(slot)
	for _, cause := range causes {
		for _, pod := range pods {
			if cause.Audit {
				p.audit(pod.Object, cause.Policy, "ask to vacate node "+name, cause.Message)
			}
		}
	}
	cause, asked := enforced(causes)
	underWay := func(pod *cluster.Pod) bool { return p.Progress.Planned(pod.UID) || p.state.Assumed(pod.UID) }
	if !asked || len(p.state.Ledger.On(name)) > 0 || slices.ContainsFunc(pods, underWay) {
		return Step{}
	}
	covered := func(pod *cluster.Pod) bool { return p.covers(ctx, cause.Policy, pod) }
	if p.scoped(cause.Policy) && !slices.ContainsFunc(pods, covered) { // the node is none of the policy's concern
		return Step{}
	}
	return p.plan(ctx, cause, slot, pods, maySearch)
}

// toMove returns the pods that must be moved for a node to be empty.
func (p *Planner) toMove(slot int32) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(p.state.PodsOn(slot)), needsNoMove)
}

// needsNoMove reports whether a pod is leaving already, or belongs to its node.
func needsNoMove(pod *cluster.Pod) bool {
	return pod.Terminating || pod.Preempted || pod.StaysWithNode()
}

// plan moves all of some pods off their node, or none.
func (p *Planner) plan(ctx context.Context, cause Cause, from int32, pods []*cluster.Pod, maySearch bool) Step {
	for _, pod := range pods {
		if block := p.block(ctx, cause, pod, true); block != nil {
			return Step{Block: block}
		}
	}
	if !maySearch && len(pods) > 0 {
		return Step{Stalled: true}
	}
	plan := &Plan{Cause: cause}
	if cause.Vacates() {
		plan.Vacated = p.state.Name(from)
	}
	pl := p.openPlacing(from, cause)
	defer pl.Close()
	if block := pl.placeAll(ctx, plan, pods); block != nil {
		return Step{Block: block}
	}
	return Step{Plan: plan}
}

// block returns what keeps a cause from moving a pod anywhere, or nil. See obstacle for patient.
func (p *Planner) block(ctx context.Context, cause Cause, pod *cluster.Pod, patient bool) *Block {
	if obstacle, why := p.obstacle(ctx, pod, patient); why != "" {
		return &Block{cause, pod.Object, obstacle, why}
	}
	if cause.Vacates() && !p.covers(ctx, cause.Policy, pod) {
		return &Block{cause, pod.Object, Protected, "the policy is not enforced for it"}
	}
	return nil
}

// Outlook is what the policies want of a running pod.
type Outlook struct {
	Causes []Cause `json:"causes"`
	// To is where the pod would go. It is empty if the pod is blocked, or if all causes are in audit mode.
	To      string `json:"to,omitempty"`
	Blocked string `json:"blocked,omitempty"`
}

// Explain says whether a running pod would be moved now. It returns nil if no policy asks for that.
func (p *Planner) Explain(ctx context.Context, uid types.UID) *Outlook {
	pod := p.state.Placed(uid)
	if pod == nil || pod.Terminating || pod.StaysWithNode() || !p.state.Exists(pod.Slot()) {
		return nil
	}
	own, ofNode := p.causes(ctx, pod), p.vacateCauses(ctx, pod.Slot())
	if len(own)+len(ofNode) == 0 {
		return nil
	}
	outlook := &Outlook{Causes: slices.Concat(own, ofNode)}
	step := p.planPod(ctx, pod, own, true)
	if _, asked := enforced(ofNode); asked && step.Plan == nil {
		step = p.planNode(ctx, pod.Slot(), ofNode, true)
	}
	switch plan, block := step.Plan, step.Block; {
	case plan != nil:
		for _, m := range plan.Moves {
			if m.Pod.UID == uid {
				outlook.To = m.To
			}
		}
	case block != nil && block.Pod.UID != uid:
		outlook.Blocked = "another pod on the node must stay: " + block.Pod.Namespace + "/" + block.Pod.Name + ": " +
			block.Why
	case block != nil:
		outlook.Blocked = block.Why
	}
	return outlook
}
