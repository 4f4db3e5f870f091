package loop

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// slowRules is the CPU time past which one pod's rules count as holding up the loop.
const slowRules = 200 * time.Millisecond

// attempt decides on one pod and carries the decision out.
func (l *Loop) attempt(ctx context.Context, item *queue.Item) {
	l.queue.Begin(item)
	pod := item.Pod
	if ref, missing := l.state.MissingOwner(pod); missing {
		l.lookUpOwner(ctx, item, ref)
		return
	}
	l.waker.attempted(l.now())
	watch := startStopwatch(l.workClock)
	decision := l.decide(ctx, pod)
	took := watch.stop()
	if ctx.Err() != nil {
		return
	}
	l.ReportErrors(pod, decision.Errors)
	l.demoteIfSlow(pod, took, decision.Errors)

	outcome := outcomeOf(decision)
	l.announce(item, outcome, decision)
	switch outcome {
	case Bind:
		l.commit(item, decision)
	case JoinGang:
		l.joinGang(ctx, item, decision.Gang)
	case Preempt:
		l.preempt(pod, decision.Preemption)
		l.refuse(item, decision)
		l.park(item, decision)
	case Deallocate:
		l.endNomination(pod, decision)
		l.refuse(item, decision)
		l.deallocate(item, decision.Deallocate)
	case Wait, Retry:
		l.endNomination(pod, decision)
		l.refuse(item, decision)
		l.park(item, decision)
	}
}

// announce shows a plan to Options.Planned.
func (l *Loop) announce(item *queue.Item, outcome Outcome, decision evaluator.Decision) {
	if l.opts.Planned != nil {
		l.opts.Planned(Plan{Pod: item.Pod, Outcome: outcome, Decision: decision, RankErrors: item.RankErrors})
	}
}

// endNomination gives up the room held for a refused pod, unless that room may yet serve it.
func (l *Loop) endNomination(pod *corev1.Pod, decision evaluator.Decision) {
	if !decision.AwaitsVictims && !decision.TimedOut {
		l.nominate(pod, "")
	}
}

// refuse reports that no node fits a pod: in the log, in its status and in the metrics.
func (l *Loop) refuse(item *queue.Item, decision evaluator.Decision) {
	pod := item.Pod
	l.log.Debug("No node fits a pod", "pod", nameOf(pod), "revision", decision.Revision, "message", decision.Message)
	reason, result := corev1.PodReasonUnschedulable, metrics.Unschedulable
	if decision.Failed {
		reason = corev1.PodReasonSchedulerError
	}
	if decision.Failed || decision.TimedOut {
		result = metrics.Error
	}
	l.tell(item, reason, decision.Message)
	l.reportAudits(pod, decision.Audits)
	l.attemptEnded(pod, result, l.attemptBegan)
}

// park puts a refused pod back in the queue. After a time-out it is retried, and otherwise it waits for a change.
func (l *Loop) park(item *queue.Item, decision evaluator.Decision) {
	if !decision.TimedOut {
		l.sleep(item, decision.Wait)
		return
	}
	l.demoteSiblings(item.Pod)
	l.queue.RetryLast(item)
}

// deallocate holds a pod back until one of its claims has given up its devices.
func (l *Loop) deallocate(item *queue.Item, claim *resourcev1.ResourceClaim) {
	pod := item.Pod
	l.queue.Take(item)
	l.queue.Settle(item)
	l.writer.Unreserve(pod, []*resourcev1.ResourceClaim{claim}, l.then(func(err error) {
		if err != nil {
			l.abandon(pod, err)
			return
		}
		if item := l.queue.Get(pod.UID); item != nil {
			l.queue.Retry(item)
		}
	}))
}

// demoteIfSlow puts a pod's siblings last if its rules were slow, since each would hold up the loop as
// long. One slow run with no error may be a cold cache, so that takes two.
func (l *Loop) demoteIfSlow(pod *corev1.Pod, took time.Duration, errs []evaluator.PolicyError) {
	if took < slowRules {
		return
	}
	repeated := l.lastSlow != nil && siblings(l.lastSlow, pod)
	l.lastSlow = pod
	if repeated || len(errs) > 0 {
		l.demoteSiblings(pod)
	}
}

func (l *Loop) demoteSiblings(pod *corev1.Pod) {
	l.queue.Demote(func(other *corev1.Pod) bool { return siblings(pod, other) })
}

// siblings reports whether two pods have one controller or, failing that, the same namespace and labels.
func siblings(a, b *corev1.Pod) bool {
	ownerA := metav1.GetControllerOfNoCopy(a)
	ownerB := metav1.GetControllerOfNoCopy(b)
	if ownerA != nil && ownerB != nil {
		return ownerA.UID == ownerB.UID
	}
	return a.Namespace == b.Namespace && len(a.Labels) > 0 && maps.Equal(a.Labels, b.Labels)
}
