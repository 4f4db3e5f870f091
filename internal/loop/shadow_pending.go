package loop

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

const (
	// unansweredAfter is how long a pod that its scheduler has said nothing about waits before it counts as left pending.
	unansweredAfter = 10 * time.Second
	// confirmAfter is how long a pod must have had a place before that is reported. Its own scheduler may be about to retry it.
	confirmAfter = 5 * time.Second
	// reviewPlaceAfter is how often a reported pod is tried again, to see whether it still has a place.
	reviewPlaceAfter = 30 * time.Second
	scanInterval     = time.Second
)

// pendingPod is a shadow's record of a pod without a node. The pod is in the queue only while it counts as left pending.
type pendingPod struct {
	pod       *corev1.Pod
	since     time.Time                               // when it was first seen without scheduling gates
	allocated map[types.UID]*resourcev1.ResourceClaim // see followAllocation

	verdict    pendingVerdict
	placeSince time.Time // since when every plan has had a place for it
	tryAgainAt time.Time // zero if the queue decides that
	reported   bool
}

type pendingVerdict int

const (
	undecided pendingVerdict = iota
	placeable
	refusedToo
)

// followPending takes in a new pod without a node, or a newer copy of a known one.
func (l *Loop) followPending(pod *corev1.Pod) {
	p := l.shadow.pending[pod.UID]
	if p == nil {
		p = &pendingPod{}
		l.shadow.pending[pod.UID] = p
	}
	if p.pod == nil || len(p.pod.Spec.SchedulingGates) > 0 {
		p.since = l.now()
	}
	p.pod = pod
	if l.queue.Get(pod.UID) != nil {
		l.enqueue(pod)
	}
	if l.state.Nomination(pod.UID) != pod.Status.NominatedNodeName {
		l.state.Nominate(pod, pod.Status.NominatedNodeName)
	}
}

// forgetPending is for a pod that is bound, ending or gone.
func (l *Loop) forgetPending(pod *corev1.Pod) {
	delete(l.shadow.pending, pod.UID)
	if l.state.Nomination(pod.UID) != "" {
		l.state.Nominate(pod, "")
	}
}

// leftPending reports whether a pod's own scheduler has refused it or not answered, and is not now placing it.
func (s *shadow) leftPending(p *pendingPod, now time.Time) bool {
	pod := p.pod
	beingPlaced := s.binds[pod.UID] != nil || pod.Status.NominatedNodeName != "" || s.selectedNode(pod) != ""
	if beingPlaced || len(pod.Spec.SchedulingGates) > 0 {
		return false
	}
	return refusalOf(pod) != nil || now.Sub(p.since) >= unansweredAfter
}

// refusalOf returns the condition in which a pod's own scheduler says why it has no node, or nil.
func refusalOf(pod *corev1.Pod) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason != corev1.PodReasonSchedulingGated {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// scanPending keeps the pods that are left pending in the queue, and counts them. It returns when it next wants to run.
func (l *Loop) scanPending() time.Duration {
	s := l.shadow
	now := l.now()
	if now.Before(s.nextScan) {
		return s.nextScan.Sub(now)
	}
	s.nextScan = now.Add(scanInterval)
	var counts [refusedToo + 1]int
	for uid, p := range s.pending {
		item := l.queue.Get(uid)
		switch {
		case !s.leftPending(p, now):
			l.queue.Remove(uid)
			p.verdict = undecided
			p.placeSince = time.Time{}
			p.tryAgainAt = time.Time{}
		case item == nil:
			l.queue.Add(p.pod)
		case !p.tryAgainAt.IsZero() && !now.Before(p.tryAgainAt):
			p.tryAgainAt = time.Time{}
			l.tryAgain(item)
		}
		counts[p.verdict]++
	}
	s.metrics.SetPending(counts[placeable], counts[refusedToo])
	return scanInterval
}

func (l *Loop) tryAgain(item *queue.Item) {
	if group := item.Group(); group != nil {
		if gang, inGang := group.Record.(*waitingGang); inGang {
			gang.tried = gangMoment{}
			l.waker.changed = true
			return
		}
	}
	l.queue.Activate(item, "ShadowRetry")
}

// notePlan stands in for carrying out the plan for a pod that was tried by itself.
func (l *Loop) notePlan(item *queue.Item, outcome Outcome, decision evaluator.Decision) {
	l.noteVerdict(item.Pod, outcome, decision)
	if outcome == Wait || outcome == Retry {
		l.park(item, decision)
		return
	}
	l.queue.Take(item)
	l.queue.Settle(item)
}

// noteGangPlan stands in for carrying out the decision on a gang. Its members go on waiting together.
func (l *Loop) noteGangPlan(items []*queue.Item, gang evaluator.GangDecision) {
	for i, item := range items {
		switch {
		case gang.Stale:
			l.queue.Activate(item, "GangChanged")
		case gang.Preempts && gang.Members[i].Node != "":
			l.noteVerdict(item.Pod, Bind, gang.Members[i]) // once other members have made room
		case memberOutcome(gang, i) == Wait:
			l.noteVerdict(item.Pod, Wait, evaluator.Decision{})
		default:
			l.noteVerdict(item.Pod, memberOutcome(gang, i), gang.Members[i])
		}
	}
}

// noteVerdict records whether a pod that is left pending would get a node, and reports it once that has lasted.
func (l *Loop) noteVerdict(pod *corev1.Pod, outcome Outcome, decision evaluator.Decision) {
	p := l.shadow.pending[pod.UID]
	now := l.now()
	if outcome != Bind && outcome != Preempt {
		p.verdict = refusedToo
		p.placeSince = time.Time{}
		p.tryAgainAt = time.Time{}
		if outcome == Deallocate { // the queue will not wake it
			p.tryAgainAt = now.Add(reviewPlaceAfter)
		}
		return
	}
	if p.placeSince.IsZero() {
		p.placeSince = now
	}
	if now.Sub(p.placeSince) < confirmAfter {
		p.tryAgainAt = p.placeSince.Add(confirmAfter)
		return
	}
	p.verdict = placeable
	p.tryAgainAt = now.Add(reviewPlaceAfter)
	if !p.reported && l.shadow.leftPending(p, now) {
		p.reported = true
		l.reportPlace(pod, decision)
	}
}

func (l *Loop) reportPlace(pod *corev1.Pod, decision evaluator.Decision) {
	attrs := []any{"pod", nameOf(pod)}
	if decision.Preemption == nil {
		attrs = append(attrs, "node", decision.Node)
	} else {
		attrs = append(attrs, "node", decision.Preemption.Node, "victims", len(decision.Preemption.Victims))
	}
	attrs = append(attrs, "scheduler", pod.Spec.SchedulerName, "revision", l.policies.Revision())
	if refusal := refusalOf(pod); refusal != nil {
		attrs = append(attrs, "message", refusal.Message)
	}
	l.log.Info("Would have placed a pending pod", attrs...)
	l.shadow.metrics.WouldPlace()
}
