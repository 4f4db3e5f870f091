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

// Next considers the round's next finding. It gives a plan, a block or neither. more is false if the round was over.
func (p *Planner) Next(ctx context.Context) (plan *Plan, block *Block, more bool) {
	r := &p.round
	switch {
	case len(r.withPods) > 0:
		found := r.withPods[0].pods[r.next]
		if r.next++; r.next == len(r.withPods[0].pods) {
			r.withPods, r.next = r.withPods[1:], 0
		}
		pod := p.state.Placed(found.pod.UID)
		if pod != nil && p.state.Exists(pod.Slot()) && !p.Progress.Planned(pod.UID) &&
			!p.Progress.Moving(p.state.Owners.Workload(pod)) {
			plan, block = p.planPod(ctx, pod, p.causes(ctx, pod))
		}
	case len(r.toVacate) > 0:
		slot, exists := p.state.Slot(r.toVacate[0].name)
		if r.toVacate = r.toVacate[1:]; exists {
			plan, block = p.planNode(ctx, slot, p.vacateCauses(ctx, slot))
		}
	default:
		return nil, nil, false
	}
	return plan, block, true
}

func (p *Planner) planPod(ctx context.Context, pod *cluster.Pod, causes []Cause) (*Plan, *Block) {
	for _, cause := range causes {
		if cause.Audit {
			p.audit(pod.Object, cause.Policy, "ask to move the pod", cause.Message)
		}
	}
	cause, asked := enforced(causes)
	if !asked {
		return nil, nil
	}
	return p.plan(ctx, cause, pod.Slot(), []*cluster.Pod{pod})
}

// planNode plans to empty a node. It leaves one alone that pods are on their way to, or off.
func (p *Planner) planNode(ctx context.Context, slot int32, causes []Cause) (*Plan, *Block) {
	name := p.state.Name(slot)
	pods := slices.DeleteFunc(slices.Clone(p.state.PodsOn(slot)), func(pod *cluster.Pod) bool {
		return pod.Terminating || pod.Preempted || pod.StaysWithNode()
	})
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
		return nil, nil
	}
	return p.plan(ctx, cause, slot, pods)
}

// plan moves all of some pods off their node, or none.
func (p *Planner) plan(ctx context.Context, cause Cause, from int32, pods []*cluster.Pod) (*Plan, *Block) {
	for _, pod := range pods {
		if block := p.block(ctx, cause, pod, true); block != nil {
			return nil, block
		}
	}
	plan := &Plan{Cause: cause}
	if cause.Vacates() {
		plan.Vacated = p.state.Name(from)
	}
	pl := p.openPlacing(from, cause)
	defer pl.Close()
	if block := pl.placeAll(ctx, plan, pods); block != nil {
		return nil, block
	}
	return plan, nil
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

// Confirm judges a move of a plan afresh, just before its eviction. It changes m.To if only another node will do.
// The pod must be on its node, and room is the ledger's entry for its replacement.
func (p *Planner) Confirm(ctx context.Context, plan *Plan, m *Move, room types.UID) *Block {
	pod := p.state.Placed(m.Pod.UID)
	if !p.state.Exists(pod.Slot()) || !p.stillAsks(ctx, plan, m, pod) {
		return &Block{plan.Cause, pod.Object, Unasked, "the policy asks for it no longer"}
	}
	if block := p.block(ctx, plan.Cause, pod, false); block != nil {
		return block
	}
	pl := p.openPlacing(pod.Slot(), plan.Cause)
	defer pl.Close()
	pl.Release(room)
	start := pl.Mark()
	node, whyNot := pl.place(ctx, pod, m.To)
	if pl.RollBack(start); whyNot == "" && pl.finishMoves() {
		if later, _ := pl.place(ctx, pod, node); later != node {
			whyNot = "it could not stay on " + node + " once other moves have ended"
		}
	}
	if whyNot != "" {
		return &Block{plan.Cause, pod.Object, NoPlace, whyNot}
	}
	m.Pod, m.To = pod.Object, node
	return nil
}

func (p *Planner) stillAsks(ctx context.Context, plan *Plan, m *Move, pod *cluster.Pod) bool {
	same := func(cause Cause) bool { return cause.Policy == plan.Policy && !cause.Audit }
	switch {
	case m.For != nil:
		return p.offererFor(ctx, m.For, pod, false) != ""
	case plan.Vacates():
		return slices.ContainsFunc(p.vacateCauses(ctx, pod.Slot()), same)
	}
	return slices.ContainsFunc(p.causes(ctx, pod), same)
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
	plan, block := p.planPod(ctx, pod, own)
	if _, asked := enforced(ofNode); asked && plan == nil {
		plan, block = p.planNode(ctx, pod.Slot(), ofNode)
	}
	switch {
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
