package loop

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
	"github.com/policyscheduler/policy-scheduler/internal/rulecost"
)

// errorInterval is the least time between reports of one rule's errors.
const errorInterval = 10 * time.Second

// reporter tells pods, the log and the metrics what the loop has decided.
type reporter struct {
	*core
	reported map[string]time.Time // by rule, when its error was last reported

	// These describe the current attempt.
	attemptBegan time.Time
	deciding     bool                // the evaluator is deciding on one pod
	refusers     []metrics.PolicyKey // the policies that refused a node
}

// tell writes to a pod's status why it waits, and where room is held for it.
func (r *reporter) tell(item *queue.Item, reason, message string) {
	item.Told, item.ToldReason = message, reason
	nominated := r.state.Nomination(item.Pod.UID)
	if r.autoscaler != nil && reason == corev1.PodReasonUnschedulable && nominated == "" {
		var known bool
		if reason, message, known = r.autoscaler.Word(item.Pod.UID, message); !known {
			return // an autoscaler must not see the pod before then
		}
	}
	r.writer.Refuse(binder.Refusal{Pod: item.Pod, Reason: reason, Message: message, NominatedNode: &nominated})
}

// errors tells a policy's author of its errors, without one log line and one event for every pod.
func (r *reporter) errors(pod *corev1.Pod, errs []evaluator.PolicyError) {
	for _, e := range errs {
		r.opts.Metrics.PolicyFailed(r.profileOf(pod), e.Policy)
		if r.opts.PolicyFailed != nil {
			r.opts.PolicyFailed(r.policies, pod, e)
		}
		now := r.now()
		maps.DeleteFunc(r.reported, func(_ string, at time.Time) bool { return now.Sub(at) >= errorInterval })
		rule := e.Policy + "." + e.Rule
		if _, recent := r.reported[rule]; recent {
			continue
		}
		r.reported[rule] = now
		r.log.Warn("A policy failed", "policy", e.Policy, "rule", e.Rule, "pod", nameOf(pod), "node", e.Node,
			"revision", r.policies.Revision(), "error", e.Message)
		note := fmt.Sprintf("Rule %s of policy %s failed: %s", e.Rule, e.Policy, cmp.Or(e.Redacted, e.Message))
		r.event(pod, corev1.EventTypeWarning, "PolicyError", note)
	}
}

// profileOf names the profile that judges a pod: the one with its schedulerName, or else the first.
func (r *reporter) profileOf(pod *corev1.Pod) string {
	if len(r.opts.Names) == 0 || slices.Contains(r.opts.Names, pod.Spec.SchedulerName) {
		return pod.Spec.SchedulerName
	}
	return r.opts.Names[0]
}

// reportAudits tells what policies in audit mode would have changed about a decision.
func (r *reporter) reportAudits(pod *corev1.Pod, audits []evaluator.Audit) {
	for _, audit := range audits {
		r.opts.Metrics.Audited(pod.Spec.SchedulerName, audit.Policy)
		r.event(pod, corev1.EventTypeNormal, "PolicyAudit", audit.Message)
	}
}

// reportBreaker tells of a slow rule's breaker. The event goes to the pod that opened it.
func (r *reporter) reportBreaker(change evaluator.BreakerChange) {
	r.opts.Metrics.BreakerChanged(change)
	if !change.Open {
		r.log.Info("A rule's breaker closed", "policy", change.Policy, "rule", change.Rule)
		return
	}
	r.log.Warn("A slow rule's breaker opened", "policy", change.Policy, "rule", change.Rule,
		"pod", change.Namespace+"/"+change.Pod, "message", change.Message)
	if item := r.queue.Find(change.Namespace, change.Pod); item != nil {
		r.event(item.Pod, corev1.EventTypeWarning, "PolicyBreaker", change.Message)
	}
}

func (r *reporter) event(pod *corev1.Pod, eventType, reason, note string) {
	r.writer.Event(pod, nil, pod.Spec.SchedulerName, eventType, reason, "Scheduling", note)
}

// announce shows a plan to Options.Planned.
func (r *reporter) announce(item *queue.Item, outcome evaluator.Outcome, decision evaluator.Decision) {
	if r.opts.Planned != nil {
		r.opts.Planned(Plan{Pod: item.Pod, Outcome: outcome, Decision: decision, RankErrors: item.RankErrors})
	}
}

// refuse reports that no node fits a pod: in the log, in its status and in the metrics.
func (r *reporter) refuse(item *queue.Item, decision evaluator.Decision) {
	pod := item.Pod
	r.log.Debug("No node fits a pod", "pod", nameOf(pod), "revision", decision.Revision, "message", decision.Message)
	reason, result := corev1.PodReasonUnschedulable, metrics.Unschedulable
	if decision.Failed || decision.TimedOut && r.autoscaler != nil { // nobody knows whether a node would help
		reason = corev1.PodReasonSchedulerError
	}
	if decision.Failed || decision.TimedOut {
		result = metrics.Error
	}
	r.noteHidden(item, decision.Wait)
	r.tell(item, reason, decision.Message)
	r.reportAudits(pod, decision.Audits)
	r.attemptEnded(pod, result, r.attemptBegan)
}

// meteredOptions returns the evaluator's options, with the hooks that reports and metrics need.
func (r *reporter) meteredOptions() evaluator.Options {
	opts := r.opts.Evaluator
	opts.ObserveBreaker = r.reportBreaker
	if r.opts.RuleCostly != nil {
		watch := &rulecost.Watch{Costly: r.opts.RuleCostly}
		opts.ObserveCPU = func(times []evaluator.RuleTime) { watch.Add(r.policies, times) }
		opts.CPUSamplePause = rulecost.SamplePause
	}
	if r.opts.Metrics == nil {
		return opts
	}
	opts.Observe = func(stats evaluator.PolicyStats) {
		r.opts.Metrics.PolicyRan(stats)
		if stats.Refusals > 0 && r.deciding {
			r.refusers = append(r.refusers, metrics.PolicyKey{Profile: stats.Profile, Policy: stats.Policy})
		}
	}
	opts.ObserveStage = func(profile, stage string, helped bool, took time.Duration) {
		status := metrics.StageUnschedulable
		if helped {
			status = metrics.StageSuccess
		}
		r.opts.Metrics.Stage(profile, stage, status, took)
	}
	return opts
}

// attemptEnded records the attempt that began at began.
func (r *reporter) attemptEnded(pod *corev1.Pod, result metrics.Result, began time.Time) {
	r.opts.Metrics.Attempted(pod.Spec.SchedulerName, result, r.now().Sub(began))
}
