package move

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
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
	movable []*cluster.Pod // those that may leave
	victims []*cluster.Pod // those of them that must
}

// MayMakeRoom reports whether a pod's profile has an allow_move rule.
func (p *Planner) MayMakeRoom(pod *corev1.Pod) bool {
	return slices.ContainsFunc(p.cache.Set.Profile(pod.Spec.SchedulerName).Policies, has(policy.AllowMove))
}

// MakeRoom plans the fewest moves after which a node takes a pod that now fits nowhere. It returns nil if there are
// none.
func (p *Planner) MakeRoom(ctx context.Context, pod *corev1.Pod) *Plan {
	return p.planOrAudit(pod, func(audit bool) *Plan {
		for _, c := range p.clearings(ctx, pod, audit, maxClearings) {
			if plan := p.clear(ctx, pod, c, audit); plan != nil {
				return plan
			}
		}
		return nil
	})
}

// planOrAudit plans by the enforced policies. If they give no plan, it tells a pod of one by those in audit mode.
func (p *Planner) planOrAudit(pod *corev1.Pod, plan func(audit bool) *Plan) *Plan {
	if found := plan(false); found != nil {
		return found
	}
	if found := plan(true); found != nil {
		p.audit(pod, found.Policy, "move pods off node "+found.Moves[0].From, "that makes room for this one")
	}
	return nil
}

// roomFor is the cause of moves for a pending pod. The victims' namespaces must not learn the names of another's pods.
func roomFor(pod *corev1.Pod, victims []*cluster.Pod, offerer string, audit bool) Cause {
	name := pod.Name
	if slices.ContainsFunc(victims, func(victim *cluster.Pod) bool { return victim.Namespace != pod.Namespace }) {
		name = string(pod.UID)
	}
	return Cause{offerer, policy.AllowMove.String(), "to make room for pod " + name, audit}
}

// clear returns a plan if the victims have a place, and the pod then passes. A quota, for one, is no looser for a move.
func (p *Planner) clear(ctx context.Context, pod *corev1.Pod, c clearing, audit bool) *Plan {
	if len(c.victims) == 0 {
		return nil
	}
	node := p.state.Name(c.slot)
	plan := &Plan{
		Cause: roomFor(pod, c.victims, p.offererFor(ctx, pod, c.victims[0], audit), audit),
		For:   []*corev1.Pod{pod}, Promises: []*ledger.Terms{cluster.Nomination(pod, node, "")},
	}
	pl := p.openPlacing(c.slot, plan.Cause)
	defer pl.Close()
	if pl.placeAll(ctx, plan, c.victims) != nil {
		return nil
	}
	for _, move := range plan.Moves {
		move.For = pod
	}
	pl.Settle(node)
	a := p.decider.Begin(ctx, cluster.NewSubject(pod))
	defer a.End()
	if a.Yield(); a.Gang != nil && a.Gang.Together() || len(a.Filter.Pass([]int32{c.slot})) == 0 {
		return nil
	}
	return plan
}

// offerers returns the allow_move policies that apply to a session's pod: those in audit mode, or the others.
func offerers(s *verdict.Session, audit bool) (runs []*verdict.Run) {
	for _, p := range s.Profile.Policies {
		r := &verdict.Run{Policy: p}
		offers := has(policy.AllowMove)(p) && r.Enforced() != audit && !s.ReadsDefault(p)
		if offers && s.InScope(p.OfferScope()) && s.AppliesAsWritten(r) {
			if s.AskCounts(r); r.Broken == nil {
				runs = append(runs, r)
			}
		}
	}
	return runs
}

// offerer returns the name of the first of some policies that lets a victim be moved, or "".
func (p *Planner) offerer(s *verdict.Session, runs []*verdict.Run, victim *cluster.Pod) string {
	described := p.describe(victim)
	for _, r := range runs {
		if !s.VictimInScope(r.OfferScope(), victim) {
			continue
		}
		rule := r.Rules[policy.AllowMove]
		input := s.NodeInput(r, rule, victim.Slot())
		if input.Victim = described; judge(s, r, rule, input, victim.Slot()).Defined {
			return r.Name
		}
	}
	return ""
}

// offererFor is offerer in a session of its own.
func (p *Planner) offererFor(ctx context.Context, pod *corev1.Pod, victim *cluster.Pod, audit bool) string {
	s := p.cache.Start(ctx, cluster.NewSubject(pod))
	defer p.end(s, pod)
	return p.offerer(s, offerers(s, audit), victim)
}

// clearings looks at the emptiest nodes, and returns up to most that would do, with the fewest victims first.
func (p *Planner) clearings(ctx context.Context, pod *corev1.Pod, audit bool, most int) (found []clearing) {
	subject := cluster.NewSubject(pod)
	s := p.cache.Start(ctx, subject)
	defer p.end(s, pod)
	runs := offerers(s, audit)
	if len(runs) == 0 {
		return nil
	}
	a := p.decider.Begin(ctx, subject)
	defer a.End()
	if a.Yield(); a.NarrowedByKept() {
		return nil
	}
	slots := slices.DeleteFunc(a.Filter.Suitable(p.state.Live()), p.isVacating)
	p.round.searches++
	fullness := make([]float64, p.state.Slots())
	for _, slot := range slots {
		fullness[slot] = p.state.Fullness(slot)
	}
	slices.SortStableFunc(slots, func(a, b int32) int { return cmp.Compare(fullness[a], fullness[b]) })
	stays := func(victim *cluster.Pod) bool {
		if needsNoMove(victim) || p.Progress.Planned(victim.UID) || p.state.Assumed(victim.UID) || p.offerer(s, runs, victim) == "" {
			return true
		}
		_, why := p.obstacle(ctx, victim, true)
		return why != ""
	}
	for asked := 0; len(slots) > 0 && asked < maxVictims && len(found) < most; slots = slots[1:] {
		pods := p.state.PodsOn(slots[0])
		asked += len(pods)
		p.round.victims += len(pods)
		c := clearing{slot: slots[0], movable: slices.DeleteFunc(slices.Clone(pods), stays)}
		if len(c.movable) > 0 && c.chooseVictims(a) {
			found = append(found, c)
		}
	}
	slices.SortStableFunc(found, fewestVictims)
	return found
}

func fewestVictims(a, b clearing) int { return cmp.Compare(len(a.victims), len(b.victims)) }

// chooseVictims takes the movable pods off the node, and puts back those that can stay, the most important first.
// It reports whether the node would take an attempt's pod.
func (c *clearing) chooseVictims(a *attempt.Attempt) bool {
	trial := a.Session.View.Trial(c.slot, func(pod *cluster.Pod) bool { return slices.Contains(c.movable, pod) },
		volumes.DetachVictims)
	if a.Filter.Judge(trial).Refuses() {
		return false
	}
	slices.SortStableFunc(c.movable, func(a, b *cluster.Pod) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, pod := range c.movable {
		if trial.Add(pod); a.Filter.Judge(trial).Refuses() {
			trial.Remove(pod)
			c.victims = append(c.victims, pod)
		}
	}
	return true
}
