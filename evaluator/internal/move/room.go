package move

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

// The search for a node to clear ends at maxClearings that would do, or after asking about maxVictims pods.
const (
	maxClearings = 20
	maxVictims   = 1000
)

// clearing is a node that takes a pending pod once some others have left.
type clearing struct {
	slot    int32
	victims []*cluster.Pod
	policy  string // that offers the first
}

// MayMakeRoom reports whether a pod's profile has an allow_move rule.
func (p *Planner) MayMakeRoom(pod *corev1.Pod) bool {
	return slices.ContainsFunc(p.cache.Set.Profile(pod.Spec.SchedulerName).Policies, has(policy.AllowMove))
}

// MakeRoom plans the fewest moves after which a node takes a pod that now fits nowhere. It returns nil if there are
// none.
func (p *Planner) MakeRoom(ctx context.Context, pod *corev1.Pod) *Plan {
	if plan := p.makeRoom(ctx, pod, false); plan != nil {
		return plan
	}
	if plan := p.makeRoom(ctx, pod, true); plan != nil {
		p.audit(pod, plan.Policy, "move pods off node "+plan.From, "that makes room for this one")
	}
	return nil
}

func (p *Planner) makeRoom(ctx context.Context, pod *corev1.Pod, audit bool) *Plan {
	for _, c := range p.clearings(ctx, pod, audit) {
		// The victims' namespaces must not learn the names of another's pods.
		cause := Cause{c.policy, policy.AllowMove.String(), "to make room for pod " + string(pod.UID), audit}
		plan := &Plan{Cause: cause, From: p.state.Name(c.slot), For: pod}
		if p.clear(ctx, plan, c) {
			return plan
		}
	}
	return nil
}

// clear reports whether the victims have a place, and the pod then passes. A quota, for one, is no looser for a move.
func (p *Planner) clear(ctx context.Context, plan *Plan, c clearing) bool {
	pl := p.openPlacing(c.slot, plan.Cause)
	defer pl.Close()
	if pl.placeAll(ctx, plan, c.victims) != nil {
		return false
	}
	pl.Settle(plan.From)
	a := p.decider.Begin(ctx, cluster.NewSubject(plan.For))
	defer a.End()
	a.Yield()
	return len(a.Filter.Pass([]int32{c.slot})) > 0
}

// offerers returns the allow_move policies that apply to a session's pod: those in audit mode, or the others.
func offerers(s *verdict.Session, audit bool) []*verdict.Run {
	return slices.DeleteFunc(runsOf(s, has(policy.AllowMove)), func(r *verdict.Run) bool {
		return r.Broken != nil || r.Enforced() == audit
	})
}

// offerer returns the name of the first of some policies that lets a victim be moved, or "".
func (p *Planner) offerer(s *verdict.Session, runs []*verdict.Run, victim *cluster.Pod) string {
	described := p.describe(victim)
	for _, r := range runs {
		rule := r.Rules[policy.AllowMove]
		input := s.NodeInput(r, rule, victim.Slot())
		if input.Victim = described; judge(s, r, rule, input, victim.Slot()).Defined {
			return r.Name
		}
	}
	return ""
}

func (p *Planner) stillOffered(ctx context.Context, pod *corev1.Pod, victim *cluster.Pod) bool {
	s := p.cache.Start(ctx, cluster.NewSubject(pod))
	defer p.end(s, pod)
	return p.offerer(s, offerers(s, false), victim) != ""
}

// clearings looks at the emptiest nodes, and returns those that would do, with the fewest victims first.
func (p *Planner) clearings(ctx context.Context, pod *corev1.Pod, audit bool) (found []clearing) {
	subject := cluster.NewSubject(pod)
	s := p.cache.Start(ctx, subject)
	defer p.end(s, pod)
	runs := offerers(s, audit)
	if len(runs) == 0 {
		return nil
	}
	a := p.decider.Begin(ctx, subject)
	defer a.End()
	if a.Yield(); a.Gang != nil && a.Gang.Together() || a.NarrowedByKept() {
		return nil
	}
	slots := a.Filter.Suitable(p.state.Live())
	fullness := make([]float64, p.state.Slots())
	for _, slot := range slots {
		fullness[slot] = p.state.Fullness(slot)
	}
	slices.SortStableFunc(slots, func(a, b int32) int { return cmp.Compare(fullness[a], fullness[b]) })
	offerer := func(victim *cluster.Pod) string { return p.offerer(s, runs, victim) }
	for asked := 0; len(slots) > 0 && asked < maxVictims && len(found) < maxClearings; slots = slots[1:] {
		asked += len(p.state.PodsOn(slots[0]))
		p.round.searches++
		if c := p.clearingOf(ctx, a, slots[0], offerer); len(c.victims) > 0 {
			found = append(found, c)
		}
	}
	slices.SortStableFunc(found, func(a, b clearing) int { return cmp.Compare(len(a.victims), len(b.victims)) })
	return found
}

// clearingOf takes all pods that may move off a node, and puts back those that can stay, the most important first.
func (p *Planner) clearingOf(ctx context.Context, a *attempt.Attempt, slot int32,
	offerer func(*cluster.Pod) string) clearing {
	c := clearing{slot: slot}
	offered := map[*cluster.Pod]string{}
	var movable []*cluster.Pod
	for _, pod := range p.state.PodsOn(slot) {
		if pod.Terminating || pod.Preempted || pod.StaysWithNode() || p.Progress.Planned(pod.UID) {
			continue
		}
		if name := offerer(pod); name != "" {
			if _, why := p.obstacle(ctx, pod, true); why == "" {
				offered[pod], movable = name, append(movable, pod)
			}
		}
	}
	if len(movable) == 0 || p.state.Vacating[p.state.Name(slot)] {
		return c
	}
	trial := a.Session.View.Trial(slot, func(pod *cluster.Pod) bool { return offered[pod] != "" },
		volumes.DetachVictims)
	if a.Filter.Judge(trial).Refuses() {
		return c
	}
	slices.SortStableFunc(movable, func(a, b *cluster.Pod) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, pod := range movable {
		if trial.Add(pod); a.Filter.Judge(trial).Refuses() {
			trial.Remove(pod)
			c.victims, c.policy = append(c.victims, pod), cmp.Or(c.policy, offered[pod])
		}
	}
	return c
}
