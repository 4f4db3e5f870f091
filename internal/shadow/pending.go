package shadow

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const (
	// unansweredAfter is how long a pod that its scheduler has said nothing about waits before it counts as left pending.
	unansweredAfter = 10 * time.Second
	// confirmAfter is how long a pod must have had a place before that is reported. Its own scheduler may be about to retry it.
	confirmAfter = 5 * time.Second
	// reviewAfter is how often a pod is tried again, unless a recheck can tell when that is worthwhile.
	reviewAfter = 30 * time.Second
)

// pendingPod is the record of a pod without a node.
type pendingPod struct {
	pod       *corev1.Pod
	since     time.Time                               // when it was first seen without scheduling gates
	allocated map[types.UID]*resourcev1.ResourceClaim // see followAllocation
	reported  bool
	attempt
}

// attempt is what came of trying a pod that is left pending. The zero value calls for a try.
type attempt struct {
	verdict    pendingVerdict
	placeSince time.Time // since when every try has found it a place
	tryAgainAt time.Time
	applied    uint64 // Shadow.applied at the time
	class      string // its equivalence class, if it was refused by itself
	gang       string // the key of the gang that it is tried with
}

type pendingVerdict int

const (
	undecided pendingVerdict = iota
	placeable
	refusedToo
)

// followPod keeps the records of pending pods in step with a change to any object.
func (s *Shadow) followPod(before, after runtime.Object) {
	pod, _ := after.(*corev1.Pod)
	waits := pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !evaluator.Finished(pod)
	if was, isPod := before.(*corev1.Pod); isPod && (!waits || was.UID != pod.UID) {
		delete(s.pending, was.UID)
	}
	if !waits {
		return
	}
	p := s.pending[pod.UID]
	switch {
	case p == nil:
		p = &pendingPod{since: s.now()}
		s.pending[pod.UID] = p
	case len(p.pod.Spec.SchedulingGates) > 0:
		p.since = s.now()
	case !evaluator.SameSubject(p.pod, pod):
		p.attempt = attempt{verdict: p.verdict, placeSince: p.placeSince}
	}
	p.pod = pod
}

// leftPending reports whether a pod's own scheduler has refused it or not answered, and is not now placing it.
func (s *Shadow) leftPending(p *pendingPod, now time.Time) bool {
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

// noteVerdict records whether a pod that is left pending would get a node, and reports it once that has lasted.
func (s *Shadow) noteVerdict(p *pendingPod, decision evaluator.Decision) {
	now := s.now()
	p.applied = s.applied
	p.tryAgainAt = now.Add(reviewAfter)
	if decision.Node == "" && decision.Preemption == nil {
		p.verdict = refusedToo
		p.placeSince = time.Time{}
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
	if !p.reported && s.leftPending(p, now) {
		p.reported = true
		s.reportPlace(p.pod, decision)
	}
}

func (s *Shadow) reportPlace(pod *corev1.Pod, decision evaluator.Decision) {
	attrs := []any{"pod", nameOf(pod)}
	if decision.Preemption == nil {
		attrs = append(attrs, "node", decision.Node)
	} else {
		attrs = append(attrs, "node", decision.Preemption.Node, "victims", len(decision.Preemption.Victims))
	}
	attrs = append(attrs, "scheduler", pod.Spec.SchedulerName, "revision", s.policies.Revision())
	if refusal := refusalOf(pod); refusal != nil {
		attrs = append(attrs, "message", refusal.Message)
	}
	s.log.Info("Would have placed a pending pod", attrs...)
	s.metrics.WouldPlace()
}
