package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// errorInterval is the least time between reports of one rule's errors.
const errorInterval = 10 * time.Second

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (s *Scheduler) attempt(ctx context.Context, item *queue.Item) {
	pod := item.Pod
	if ref, missing := s.state.MissingOwner(pod); missing {
		s.lookUpOwner(ctx, item, ref)
		return
	}
	s.waker.attempted(s.now())
	decision := s.decide(ctx, pod)
	if ctx.Err() != nil {
		return
	}
	s.reportErrors(pod, decision.Errors)
	switch {
	case decision.Node != "":
		s.commit(item, decision)
		s.changed()
	case decision.Gang != nil:
		s.joinGang(ctx, item, decision.Gang)
	default:
		s.refuse(item, decision)
	}
}

func (s *Scheduler) refuse(item *queue.Item, decision evaluator.Decision) {
	pod := item.Pod
	s.log.Debug("No node fits a pod", "pod", nameOf(pod), "revision", decision.Revision, "message", decision.Message)
	if decision.Preemption != nil {
		s.preempt(pod, decision.Preemption)
	} else if !decision.AwaitsVictims && !decision.TimedOut {
		s.nominate(pod, "")
	}
	s.tell(pod, reasonFor(decision.Failed), decision.Message)
	if decision.Failed || decision.TimedOut {
		s.attemptEnded(pod, metrics.Error, s.began)
	} else {
		s.attemptEnded(pod, metrics.Unschedulable, s.began)
	}
	switch {
	case decision.Deallocate != nil:
		s.deallocate(item, decision.Deallocate)
	case decision.TimedOut:
		// Its siblings would each hold up the loop just as long.
		s.queue.Demote(func(other *corev1.Pod) bool { return siblings(pod, other) })
		s.queue.Retry(item, true)
	default:
		s.queue.Wait(item, decision.Wait.Twin(), &sleep{
			wait: decision.Wait, refusers: slices.Clone(s.refusers), rewordAt: s.now().Add(firstReword), interval: firstReword,
		})
	}
}

// deallocate holds a pod back until one of its claims has given up its devices.
func (s *Scheduler) deallocate(item *queue.Item, claim *resourcev1.ResourceClaim) {
	pod := item.Pod
	s.queue.Take(item)
	s.queue.Settle(item)
	s.opts.Binder.Unreserve(pod, []*resourcev1.ResourceClaim{claim}, s.then(func(err error) {
		if err != nil {
			s.abandon(pod, err)
		} else if item := s.queue.Get(pod.UID); item != nil {
			s.queue.Retry(item, false)
		}
	}))
}

// tell writes why a pod waits, and where room is held for it.
func (s *Scheduler) tell(pod *corev1.Pod, reason, message string) {
	s.opts.Binder.Refuse(binder.Refusal{Pod: pod, Reason: reason, Message: message, NominatedNode: new(s.state.Nomination(pod.UID))})
}

func reasonFor(failed bool) string {
	if failed {
		return corev1.PodReasonSchedulerError
	}
	return corev1.PodReasonUnschedulable
}

func siblings(a, b *corev1.Pod) bool {
	if x, y := metav1.GetControllerOfNoCopy(a), metav1.GetControllerOfNoCopy(b); x != nil && y != nil {
		return x.UID == y.UID
	}
	return a.Namespace == b.Namespace && len(a.Labels) > 0 && maps.Equal(a.Labels, b.Labels)
}

// reportErrors tells a policy's author, without one line and one event for every pod.
func (s *Scheduler) reportErrors(pod *corev1.Pod, errs []evaluator.PolicyError) {
	for _, e := range errs {
		s.opts.Metrics.PolicyFailed(pod.Spec.SchedulerName, e.Policy)
		now := s.now()
		maps.DeleteFunc(s.reported, func(_ string, at time.Time) bool { return now.Sub(at) >= errorInterval })
		if key := e.Policy + "." + e.Rule; s.reported[key].IsZero() {
			s.reported[key] = now
			s.log.Warn("A policy failed", "policy", e.Policy, "rule", e.Rule, "pod", nameOf(pod), "node", e.Node, "revision", s.policies.Revision(), "error", e.Message)
			s.event(pod, corev1.EventTypeWarning, "PolicyError", fmt.Sprintf("Rule %s of policy %s failed: %s", e.Rule, e.Policy, e.Message))
		}
	}
}

func (s *Scheduler) event(pod *corev1.Pod, eventType, reason, note string) {
	s.opts.Binder.Event(pod, nil, pod.Spec.SchedulerName, eventType, reason, "Scheduling", note)
}

// rank is 0 until the loop is ready, which then ranks all pods again.
func (s *Scheduler) rank(ctx context.Context, pod *corev1.Pod) int64 {
	if !s.ready() {
		return 0
	}
	rank, errs := s.evaluator.Rank(ctx, pod)
	s.reportErrors(pod, errs)
	return rank
}
