package loop

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// slowRules is the CPU time past which one pod's rules count as holding up the loop.
const slowRules = 200 * time.Millisecond

// attempt decides on one pod and carries the decision out.
func (l *Loop) attempt(ctx context.Context, item *queue.Item) {
	l.queue.Begin(item)
	pod := item.Pod
	if l.opts.AwaitNamespaces && !l.state.HasNamespace(pod.Namespace) {
		l.awaitNamespace(item)
		return
	}
	if ref, missing := l.state.Owners.MissingOwner(pod); missing {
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
	l.report.errors(pod, decision.Errors)
	l.demoteIfSlow(pod, took, decision.Errors)

	l.mover.remedy(ctx, pod, &decision)
	outcome := decision.Outcome()
	l.report.announce(item, outcome, decision)
	switch outcome {
	case evaluator.Bind:
		l.placer.commit(item, decision)
		return
	case evaluator.JoinGang:
		l.gangs.join(ctx, item, decision.Gang)
		return
	case evaluator.Preempt:
		l.promiser.promise(pod, evaluator.PreemptorsPromise(pod, decision.Preemption.Node))
		l.evictor.evict(ctx, string(pod.UID), &preemption{pod: pod, Preemption: decision.Preemption})
	case evaluator.Deallocate, evaluator.Refused:
		if !decision.AwaitsVictims { // or the room that was cleared for it may yet serve it
			l.promiser.promise(pod, nil)
		}
	}
	l.report.refuse(item, decision)
	if outcome == evaluator.Deallocate {
		l.placer.deallocate(item, decision.Deallocate)
	} else {
		l.park(item, decision)
	}
}

// park puts a refused pod back in the queue. After a time-out it is retried, and otherwise it waits for a change.
func (l *Loop) park(item *queue.Item, decision evaluator.Decision) {
	if !decision.TimedOut {
		l.waker.sleep(item, decision.Wait)
		return
	}
	l.demoteSiblings(item.Pod)
	l.queue.RetryLast(item)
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

// decide also notes when the attempt began, and which policies refused nodes.
func (l *Loop) decide(ctx context.Context, pod *corev1.Pod) evaluator.Decision {
	l.report.attemptBegan = l.now()
	l.report.refusers = l.report.refusers[:0]
	l.report.deciding = true
	decision := l.evaluator.Prefer(ctx, pod, l.opts.Preferred[pod.UID])
	l.report.deciding = false
	if decision.Gang == nil {
		l.opts.Metrics.Decided(l.now().Sub(l.report.attemptBegan))
	}
	return decision
}
