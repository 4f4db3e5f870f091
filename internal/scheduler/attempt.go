package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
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
	decision := s.evaluator.Decide(ctx, pod)
	if ctx.Err() != nil {
		return
	}
	s.reportErrors(pod, decision)
	if decision.Node == "" {
		s.refuse(item, decision)
		return
	}
	s.state.Assume(pod, decision.Node)
	s.queue.Settle(item)
	s.bind(pod, decision)
}

func (s *Scheduler) bind(pod *corev1.Pod, decision evaluator.Decision) {
	binding := binder.Binding{Pod: pod, Node: decision.Node, Annotations: map[string]string{RevisionAnnotation: decision.Revision}}
	s.opts.Binder.Bind(binding, func(err error) {
		s.inbox.post(func() {
			if err != nil {
				s.abandon(pod, fmt.Errorf(`running Bind plugin "DefaultBinder": %w`, err))
			} else {
				s.bound(pod, decision)
			}
		})
	})
}

func (s *Scheduler) bound(pod *corev1.Pod, decision evaluator.Decision) {
	if s.log.Enabled(context.Background(), slog.LevelDebug) {
		s.log.Debug("Bound a pod", "pod", nameOf(pod), "node", decision.Node, "revision", decision.Revision)
	}
	for _, audit := range decision.Audits {
		s.audits[audit.Policy]++
		s.event(pod, corev1.EventTypeNormal, "PolicyAudit", fmt.Sprintf("%s (finding %d of this policy)", audit.Message, s.audits[audit.Policy]))
	}
}

// abandon gives a pod's reservation back after an error, and retries the pod unless it is bound or gone.
func (s *Scheduler) abandon(pod *corev1.Pod, err error) {
	s.state.Forget(pod.UID)
	if item := s.queue.Get(pod.UID); item != nil && !errors.Is(err, binder.ErrStopped) {
		s.log.Warn("Cannot schedule a pod; will retry", "pod", nameOf(pod), "error", err)
		s.opts.Binder.Refuse(binder.Refusal{Pod: item.Pod, Reason: corev1.PodReasonSchedulerError, Message: err.Error()})
		s.queue.Retry(item, false)
	}
}

func (s *Scheduler) refuse(item *queue.Item, decision evaluator.Decision) {
	pod := item.Pod
	s.log.Debug("No node fits a pod", "pod", nameOf(pod), "revision", decision.Revision, "message", decision.Message)
	s.opts.Binder.Refuse(binder.Refusal{Pod: pod, Reason: reasonFor(decision.Failed), Message: decision.Message})
	if decision.TimedOut {
		// Its siblings would each hold up the loop just as long.
		s.queue.Demote(func(other *corev1.Pod) bool { return siblings(pod, other) })
		s.queue.Retry(item, true)
		return
	}
	s.queue.Wait(item, decision.Wait.Twin(), &sleep{wait: decision.Wait, rewordAt: s.now().Add(firstReword), interval: firstReword})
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
func (s *Scheduler) reportErrors(pod *corev1.Pod, decision evaluator.Decision) {
	for _, e := range decision.Errors {
		now := s.now()
		maps.DeleteFunc(s.reported, func(_ string, at time.Time) bool { return now.Sub(at) >= errorInterval })
		if key := e.Policy + "." + e.Rule; s.reported[key].IsZero() {
			s.reported[key] = now
			s.log.Warn("A policy failed", "policy", e.Policy, "rule", e.Rule, "pod", nameOf(pod), "node", e.Node, "revision", decision.Revision, "error", e.Message)
			s.event(pod, corev1.EventTypeWarning, "PolicyError", fmt.Sprintf("Rule %s of policy %s failed: %s", e.Rule, e.Policy, e.Message))
		}
	}
}

func (s *Scheduler) event(pod *corev1.Pod, eventType, reason, note string) {
	s.opts.Binder.Event(pod, nil, pod.Spec.SchedulerName, eventType, reason, "Scheduling", note)
}
