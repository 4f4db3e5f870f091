package loop

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// errorInterval is the least time between reports of one rule's errors.
const errorInterval = 10 * time.Second

// tell writes to a pod's status why it waits, and where room is held for it.
func (l *Loop) tell(item *queue.Item, reason, message string) {
	item.Told = message
	nominated := l.state.Nomination(item.Pod.UID)
	l.writer.Refuse(binder.Refusal{Pod: item.Pod, Reason: reason, Message: message, NominatedNode: &nominated})
}

// ReportErrors tells a policy's author of its errors, without one log line and one event for every pod.
func (l *Loop) ReportErrors(pod *corev1.Pod, errs []evaluator.PolicyError) {
	for _, e := range errs {
		l.opts.Metrics.PolicyFailed(l.ProfileOf(pod), e.Policy)
		if l.opts.PolicyFailed != nil {
			l.opts.PolicyFailed(l.policies, pod, e)
		}
		now := l.now()
		maps.DeleteFunc(l.reported, func(_ string, at time.Time) bool { return now.Sub(at) >= errorInterval })
		rule := e.Policy + "." + e.Rule
		if _, recent := l.reported[rule]; recent {
			continue
		}
		l.reported[rule] = now
		l.log.Warn("A policy failed", "policy", e.Policy, "rule", e.Rule, "pod", nameOf(pod), "node", e.Node,
			"revision", l.policies.Revision(), "error", e.Message)
		note := fmt.Sprintf("Rule %s of policy %s failed: %s", e.Rule, e.Policy, e.Message)
		l.event(pod, corev1.EventTypeWarning, "PolicyError", note)
	}
}

// ProfileOf names the profile that judges a pod: the one with its schedulerName, or else the first.
func (l *Loop) ProfileOf(pod *corev1.Pod) string {
	if len(l.opts.Names) == 0 || slices.Contains(l.opts.Names, pod.Spec.SchedulerName) {
		return pod.Spec.SchedulerName
	}
	return l.opts.Names[0]
}

// reportAudits tells what policies in audit mode would have changed about a decision.
func (l *Loop) reportAudits(pod *corev1.Pod, audits []evaluator.Audit) {
	for _, audit := range audits {
		l.opts.Metrics.Audited(pod.Spec.SchedulerName, audit.Policy)
		l.event(pod, corev1.EventTypeNormal, "PolicyAudit", audit.Message)
	}
}

// reportBreaker tells of a slow rule's breaker. The event goes to the pod that opened it.
func (l *Loop) reportBreaker(change evaluator.BreakerChange) {
	l.opts.Metrics.BreakerChanged(change)
	if !change.Open {
		l.log.Info("A rule's breaker closed", "policy", change.Policy, "rule", change.Rule)
		return
	}
	l.log.Warn("A slow rule's breaker opened", "policy", change.Policy, "rule", change.Rule,
		"pod", change.Namespace+"/"+change.Pod, "message", change.Message)
	if item := l.queue.Find(change.Namespace, change.Pod); item != nil {
		l.event(item.Pod, corev1.EventTypeWarning, "PolicyBreaker", change.Message)
	}
}

func (l *Loop) event(pod *corev1.Pod, eventType, reason, note string) {
	l.writer.Event(pod, nil, pod.Spec.SchedulerName, eventType, reason, "Scheduling", note)
}
