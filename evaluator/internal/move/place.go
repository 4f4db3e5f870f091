package move

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

// maxTries is how many nodes are asked whether a pod's arrival would have them vacated.
const maxTries = 16

// placing is a what-if in which pods leave their nodes, one after another.
type placing struct {
	*Planner
	*whatif.WhatIf
	from []int32 // the nodes that pods leave, whose room is not free yet
	// emptying lets the pods go to a node that asks to be vacated, if that has more than fullness.
	emptying bool
	fullness float64
	// liftable tells that the last search failed for a reason that moving another pod first could end.
	liftable bool
}

func (p *Planner) openPlacing(from int32, cause Cause) *placing {
	return &placing{
		Planner: p, WhatIf: whatif.Open(p.state), from: []int32{from}, emptying: cause.Vacates(), fullness: p.state.Fullness(from),
	}
}

// replacement is the pod that a controller would make in place of another. It keeps the UID, and so the claims.
func (p *Planner) replacement(pod *cluster.Pod) *corev1.Pod {
	fresh := *pod.Object
	asPending(&fresh)
	fresh.CreationTimestamp = metav1.NewTime(p.cache.Options.Now())
	return &fresh
}

// place moves a pod to the best node that will have it, or to the preferred one if that will. Otherwise it says why
// not.
func (pl *placing) place(ctx context.Context, pod *cluster.Pod, preferred string) (node, whyNot string) {
	pl.round.searches++
	fresh := pl.replacement(pod)
	pl.Remove(pod.UID)
	a := pl.decider.Begin(ctx, cluster.NewSubject(fresh))
	a.Yield()
	slot, found := pl.state.Slot(preferred)
	if found {
		slot, whyNot = pl.choose(ctx, a, []int32{slot})
	}
	if !found || whyNot != "" {
		slot, whyNot = pl.choose(ctx, a, pl.state.Live())
	}
	if whyNot != "" {
		pl.liftable = a.Filter.AnyLiftable()
		a.End()
		return "", whyNot
	}
	node, reservation := pl.state.Name(slot), a.Reservation(slot)
	a.End()
	pl.Add(fresh, node, reservation)
	return node, ""
}

// choose picks one of slots that every filter passes, and that the pod would not be moved off again.
func (pl *placing) choose(ctx context.Context, a *attempt.Attempt, slots []int32) (chosen int32, whyNot string) {
	left := func(slot int32) bool { return slices.Contains(pl.from, slot) }
	feasible := slices.DeleteFunc(slices.Clone(a.Filter.Pass(slots)), left)
	if len(feasible) == 0 {
		if len(slots) == 1 {
			return 0, "there is no other node"
		}
		_, refusals, _ := strings.Cut(a.Filter.Summary(), ": ")
		return 0, "no other node will take it: " + strings.TrimSuffix(refusals, ".")
	}
	pod, vacaters := a.Session.Subject.Pod(), vacatersOf(a.Session)
	calm, asking := pl.splitByVacate(ctx, vacaters, pl.lasting(a.Session, feasible))
	for tries := 0; len(calm) > 0 && tries < maxTries; tries++ {
		best := a.Best(calm, "")
		if !pl.vacatedWith(ctx, vacaters, best, pod) {
			return best, ""
		}
		calm = slices.DeleteFunc(calm, func(slot int32) bool { return slot == best })
	}
	for _, slot := range asking[:min(len(asking), maxTries)] {
		if pl.emptying && !pl.isVacating(slot) && pl.state.Fullness(slot) >= pl.fullness || !pl.vacatedWith(ctx, vacaters, slot, pod) {
			return slot, ""
		}
	}
	return 0, "it would be moved off every other node that will take it"
}

// lasting removes from slots the nodes where an enforced move rule gives a reason, or fails.
func (p *Planner) lasting(s *verdict.Session, slots []int32) []int32 {
	runs := runsOf(s, has(policy.Move))
	p.honorTaints(s, runs...)
	for _, r := range runs {
		switch {
		case !r.Enforced() || len(slots) == 0:
		case r.Broken != nil:
			return nil
		default:
			results, kept := s.Judge(r, r.Rules[policy.Move], slots, nil), 0
			for row, slot := range slots {
				if !results[row].Note.Refuses() {
					slots[kept] = slot
					kept++
				}
			}
			slots = slots[:kept]
		}
	}
	return slots
}

func (p *Planner) isVacating(slot int32) bool { return p.state.Vacating[p.state.Name(slot)] }

// vacatersOf names the policies that could have a session's pod moved for the sake of its node.
func vacatersOf(s *verdict.Session) (names []string) {
	for _, r := range runsOf(s, has(policy.Vacate)) {
		if r.Enforced() {
			names = append(names, r.Name)
		}
	}
	return names
}

// splitByVacate tells the nodes that one of vacaters asks to vacate, fullest first, from the others. Those that pods
// are still leaving are in neither list.
func (pl *placing) splitByVacate(ctx context.Context, vacaters []string, slots []int32) (calm, asking []int32) {
	calm = slices.DeleteFunc(slots, func(slot int32) bool { return pl.isVacating(slot) && len(pl.toMove(slot)) > 0 })
	fullness := map[int32]float64{}
	pl.eachVacate(ctx, nil, func(s *verdict.Session, r *verdict.Run, rule *link.Rule) {
		if !r.Enforced() || !slices.Contains(vacaters, r.Name) || len(calm) == 0 {
			return
		}
		results, kept := s.Judge(r, rule, calm, nil), 0
		for row, slot := range calm {
			if note := results[row].Note; !note.Refuses() {
				calm[kept] = slot
				kept++
			} else if note.Err == "" {
				asking, fullness[slot] = append(asking, slot), pl.state.Fullness(slot)
			}
		}
		calm = calm[:kept]
	})
	slices.SortStableFunc(asking, func(a, b int32) int { return cmp.Compare(fullness[b], fullness[a]) })
	return calm, asking
}

// vacatedWith reports whether one of vacaters would give a reason, or fail, once a pod is on a node.
func (pl *placing) vacatedWith(ctx context.Context, vacaters []string, slot int32, pod *cluster.Pod) (asks bool) {
	pl.eachVacate(ctx, nil, func(s *verdict.Session, r *verdict.Run, rule *link.Rule) {
		if r.Enforced() && slices.Contains(vacaters, r.Name) && !asks {
			trial := s.View.Trial(slot, nil, volumes.DetachNone)
			trial.Add(pod)
			asks = s.JudgeInput(r, rule, s.TrialInput(r, rule, trial)).Note.Refuses()
		}
	})
	return asks
}

// placeAll finds a place for each pod, the largest first, and adds the moves to a plan. A pod that must follow
// another, as by affinity, gets a second turn. It leaves pods in the order of the moves.
func (pl *placing) placeAll(ctx context.Context, plan *Plan, pods []*cluster.Pod) *Block {
	sizes := map[*cluster.Pod]float64{}
	for _, pod := range pods {
		allocatable, _ := pl.state.Usage(pod.Object.Spec.NodeName)
		for resource, offered := range allocatable {
			sizes[pod] = max(sizes[pod], float64(pod.Request(resource))/float64(max(offered, 1)))
		}
	}
	slices.SortStableFunc(pods, func(a, b *cluster.Pod) int { return cmp.Compare(sizes[b], sizes[a]) })
	deferred := map[*cluster.Pod]bool{}
	for len(pods) > 0 {
		pod, start := pods[0], pl.Mark()
		node, whyNot := pl.place(ctx, pod, "")
		if whyNot != "" && (!pl.liftable || deferred[pod] || len(pods) == 1) {
			return &Block{plan.Cause, pod.Object, NoPlace, whyNot}
		}
		if whyNot != "" {
			pl.RollBack(start)
			copy(pods, pods[1:])
			pods[len(pods)-1], deferred[pod] = pod, true
			continue
		}
		pods = pods[1:]
		move := &Move{Pod: pod.Object, From: pod.Object.Spec.NodeName, To: node, Workload: pl.state.Owners.Workload(pod)}
		plan.Moves = append(plan.Moves, move)
	}
	return nil
}
