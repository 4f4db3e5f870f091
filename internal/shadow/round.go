package shadow

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// roundInterval is the least rest between rounds. After a longer round the rest is as long as the round.
const roundInterval = time.Second

// round is one pass over the pods that are left pending. Each pod, or each gang, is tried by itself and takes no room.
type round struct {
	turns [][]*pendingPod // what is yet to be tried: each is one pod, or the members of a gang
	began time.Time
	next  time.Time
	// waits has the latest refusal of each equivalence class. It stands for all members until a recheck overturns it.
	waits map[string]*evaluator.Wait
}

// tryPending takes the next turn of the round, or starts a round if one is due. It returns when it next wants to run.
func (s *Shadow) tryPending(ctx context.Context) time.Duration {
	r := &s.round
	if len(r.turns) == 0 {
		if now := s.now(); now.Before(r.next) {
			return r.next.Sub(now)
		}
		s.startRound()
	} else {
		s.takeTurn(ctx, r.turns[0])
		r.turns[0] = nil
		r.turns = r.turns[1:]
	}
	now := s.now()
	r.next = now.Add(max(roundInterval, now.Sub(r.began)))
	return 0
}

// startRound lines up the pods that may fare differently than last time, and counts the verdicts so far.
func (s *Shadow) startRound() {
	now := s.now()
	r := round{began: now, waits: map[string]*evaluator.Wait{}}
	gangs := map[string][]*pendingPod{}
	var counts [refusedToo + 1]int
	for _, p := range s.pending {
		wait := s.round.waits[p.class]
		switch {
		case !s.leftPending(p, now):
			p.attempt = attempt{}
		case p.gang != "":
			gangs[p.gang] = append(gangs[p.gang], p)
		case wait != nil && r.waits[p.class] == nil:
			r.waits[p.class] = wait
			if behind, _ := s.evaluator.Behind(wait); behind {
				r.turns = append(r.turns, []*pendingPod{p})
			}
		case wait == nil && !now.Before(p.tryAgainAt):
			r.turns = append(r.turns, []*pendingPod{p})
		}
		counts[p.verdict]++
	}
	due := func(p *pendingPod) bool {
		return !now.Before(p.tryAgainAt) || p.verdict == refusedToo && p.applied != s.applied
	}
	for _, members := range gangs {
		if slices.ContainsFunc(members, due) {
			slices.SortFunc(members, byUrgency)
			r.turns = append(r.turns, members)
		}
	}
	slices.SortFunc(r.turns, func(a, b []*pendingPod) int { return byUrgency(a[0], b[0]) })
	s.round = r
	s.metrics.SetPending(counts[placeable], counts[refusedToo])
}

func byUrgency(a, b *pendingPod) int {
	return cmp.Or(
		cmp.Compare(schedulinghelpers.PodPriority(b.pod), schedulinghelpers.PodPriority(a.pod)),
		a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time),
		cmp.Compare(a.pod.Name, b.pod.Name),
	)
}

func (s *Shadow) takeTurn(ctx context.Context, pods []*pendingPod) {
	pods = slices.DeleteFunc(pods, func(p *pendingPod) bool { return s.pending[p.pod.UID] != p })
	switch {
	case len(pods) == 0:
	case pods[0].gang != "":
		s.tryGang(ctx, pods)
	default:
		s.tryPod(ctx, pods[0])
	}
}

func (s *Shadow) tryPod(ctx context.Context, p *pendingPod) {
	if ref, missing := s.state.Owners.MissingOwner(p.pod); missing {
		p.tryAgainAt = s.now().Add(confirmAfter)
		if !s.lookingUp[ref.UID] {
			s.lookingUp[ref.UID] = true
			s.readOwner(ctx, p.pod.Namespace, ref, func(error) { delete(s.lookingUp, ref.UID) })
		}
		return
	}
	if wait := s.round.waits[p.class]; wait != nil && !s.evaluator.Recheck(ctx, wait) {
		return
	}
	delete(s.round.waits, p.class)
	p.class = ""

	decision := s.evaluator.Decide(ctx, p.pod)
	if ctx.Err() != nil {
		return
	}
	s.loop.ReportErrors(p.pod, decision.Errors)
	if decision.Gang != nil {
		p.gang = decision.Gang.Key()
		return
	}
	s.noteVerdict(p, decision)
	if p.placeSince.IsZero() && decision.Wait != nil && decision.Deallocate == nil {
		p.class = decision.Wait.Class()
		p.tryAgainAt = time.Time{}
		s.round.waits[p.class] = decision.Wait
	}
}

func (s *Shadow) tryGang(ctx context.Context, members []*pendingPod) {
	pods := make([]*corev1.Pod, len(members))
	for i, p := range members {
		pods[i] = p.pod
	}
	gang := s.evaluator.DecideGang(ctx, pods, nil)
	if ctx.Err() != nil {
		return
	}
	s.loop.ReportErrors(pods[0], gang.Errors)
	for i, p := range members {
		switch {
		case gang.Outcome == evaluator.GangStale:
			p.gang = ""
			p.tryAgainAt = time.Time{}
		case gang.Outcome == evaluator.GangPreempts && gang.Members[i].Preemption == nil && gang.Promises[i] != nil:
			s.noteVerdict(p, evaluator.Decision{Node: gang.Promises[i].Node})
		case gang.Outcome == evaluator.GangStarts || gang.Outcome == evaluator.GangPreempts:
			s.noteVerdict(p, gang.Members[i])
		default:
			s.noteVerdict(p, evaluator.Decision{})
		}
	}
}
