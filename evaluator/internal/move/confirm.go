package move

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

const unasked = "the policy asks for it no longer"

// Grace returns how long the moved pod may take to stop, up to a day.
func (m *Move) Grace() time.Duration {
	seconds := ptr.Deref(m.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(seconds, 24*60*60)) * time.Second
}

// Confirm judges a move of a plan afresh, just before its eviction. It changes m.To if only another node will do.
// The pod must be on its node, and room is the ledger's entry for its replacement.
func (p *Planner) Confirm(ctx context.Context, plan *Plan, m *Move, room types.UID) *Block {
	pod := p.state.Placed(m.Pod.UID)
	if !p.Wanted(ctx, plan, m) {
		return &Block{plan.Cause, pod.Object, Unasked, unasked}
	}
	if block := p.block(ctx, plan.Cause, pod, false); block != nil {
		return block
	}
	return p.secure(ctx, plan, m, room)
}

// secure sets m.To to a node that takes the pod both now and when it has stopped, or returns why there is none.
func (p *Planner) secure(ctx context.Context, plan *Plan, m *Move, room types.UID) *Block {
	const tries = 2
	pod, trial := p.state.Placed(m.Pod.UID), *m
	for range tries {
		pl := p.openPlacing(pod.Slot(), plan.Cause)
		pl.Release(room)
		node, whyNot := pl.place(ctx, pod, trial.To)
		if pl.Close(); whyNot != "" {
			return &Block{plan.Cause, pod.Object, NoPlace, whyNot}
		}
		trial.To = node
		later, block := p.besideOtherMoves(ctx, plan, &trial, room)
		if block != nil {
			return block
		}
		if later == node {
			m.Pod, m.To = pod.Object, node
			return nil
		}
		trial.To = later
	}
	return &Block{plan.Cause, pod.Object, NoPlace, "no node that takes it now will still do so when it has stopped"}
}

// Wanted reports whether the policy still asks for a move of a plan.
func (p *Planner) Wanted(ctx context.Context, plan *Plan, m *Move) bool {
	pod := p.state.Placed(m.Pod.UID)
	return pod != nil && p.state.Exists(pod.Slot()) && p.stillAsks(ctx, plan, m, pod)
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

// besideOtherMoves judges a move that has a place in the cluster as it is. It must leave the replacements of evicted
// pods their places. And it must still be wanted when its own pod has stopped: by then, the pods that are leaving have
// gone and those replacements have come. It returns the node that would take the pod then, which may be "".
func (p *Planner) besideOtherMoves(ctx context.Context, plan *Plan, m *Move, room types.UID) (later string, _ *Block) {
	pod := p.state.Placed(m.Pod.UID)
	pl := p.openPlacing(pod.Slot(), plan.Cause)
	defer pl.Close()
	pl.Release(room)
	for _, uid := range slices.Sorted(maps.Keys(p.state.Leaving)) {
		pl.Remove(uid)
	}
	var underWay []*cluster.Entry
	for e := range p.state.Ledger.Moves() {
		if _, exists := p.state.Slot(e.Node); exists && p.Progress.Evicted(e.Replaces) {
			underWay = append(underWay, e)
		}
	}
	for _, e := range underWay {
		pl.Remove(e.Replaces)
	}
	if pl.strands(ctx, pod, m.To, underWay) {
		return "", &Block{plan.Cause, pod.Object, Short, "the replacement of another moved pod depends on it"}
	}

	for _, e := range underWay {
		pl.Release(e.UID)
		pl.Add(e.Pod.Object, e.Node, nil)
	}
	if m.For == nil && !p.stillAsks(ctx, plan, m, pod) {
		return "", &Block{plan.Cause, pod.Object, Unasked, unasked}
	}
	now := p.cache.Options.Now
	p.cache.Options.Now = func() time.Time { return now().Add(m.Grace()) }
	defer func() { p.cache.Options.Now = now }()
	later, _ = pl.place(ctx, pod, m.To)
	return later, nil
}

// strands reports whether one of some replacements loses its place once a pod has left its node, or has come to
// another.
func (pl *placing) strands(ctx context.Context, pod *cluster.Pod, to string, replacements []*cluster.Entry) bool {
	lacksPlace := func(e *cluster.Entry) bool {
		a := pl.decider.Begin(ctx, e.Pod.Subject())
		defer a.End()
		slot, _ := pl.state.Slot(e.Node)
		return a.Filter.Judge(a.Session.View.Trial(slot, nil, volumes.DetachNone)).Refuses()
	}
	placed := slices.DeleteFunc(slices.Clone(replacements), lacksPlace)
	if len(placed) == 0 {
		return false
	}
	defer pl.RollBack(pl.Mark())
	if pl.Remove(pod.UID); slices.ContainsFunc(placed, lacksPlace) {
		return true
	}
	pl.Add(pl.replacement(pod), to, nil)
	return slices.ContainsFunc(placed, lacksPlace)
}
