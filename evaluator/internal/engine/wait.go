package engine

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Wait remembers that every node refused a pod, so that Recheck need look only at what has changed since.
type Wait struct {
	subject *cluster.Subject
	twin    string
	message string
	failed  bool
	// awaiting tells that the pod is nominated and its victims are still there. Once they are not, it must be tried.
	awaiting  bool
	nominated string

	checked   moment // the refusal is known to hold
	worded    moment // the message is known to hold
	signature [sha256.Size]byte
}

// moment is all that a decision depends on, besides the pod.
type moment struct {
	cluster.Stamp
	set    *link.Set
	minute int64
}

func (e *Engine) moment() moment {
	return moment{e.state.Stamp(), e.set, cluster.Minute(e.opts.Now())}
}

// Twin is equal for pods that the filters cannot tell apart, so that one Wait serves them all.
func (w *Wait) Twin() string { return w.twin }

// Message gives the reasons, as of the decision or the latest Reword.
func (w *Wait) Message() string { return w.message }

// Failed tells, as of the same moment, that every refusal is a policy's error.
func (w *Wait) Failed() bool { return w.failed }

func (a *attempt) newWait(d *Decision) *Wait {
	now := moment{a.state.Stamp(), a.set, a.view.Input.Now}
	w := &Wait{
		subject: a.subject, twin: a.twin(), message: d.Message, failed: d.Failed, awaiting: d.AwaitsVictims || d.Preemption != nil,
		checked: now, worded: now, signature: a.signature(), nominated: a.state.Nomination(a.subject.Pod().UID),
	}
	if w.awaiting {
		w.twin = string(a.subject.Pod().UID)
	}
	return w
}

// twin covers the policies that do not apply too, since a change elsewhere can make them.
func (a *attempt) twin() string {
	key := facts.AppendText(slices.Clone(a.set.Structure[:]), a.profile.Name)
	key = a.subject.AppendIdentity(facts.AppendBool(key, a.mayPreempt()))
	for _, p := range a.profile.Policies {
		for kind, rule := range p.Rules {
			if rule == nil || p.Mode != policy.Enforce || policy.Kind(kind).Role() == policy.Scores {
				continue
			}
			if reads := rule.Pod.Member("pod"); reads != nil {
				key = reads.AppendKey(key, facts.Of(a.subject.Object()))
			}
		}
	}
	sum := sha256.Sum256(key)
	return string(sum[:])
}

// signature covers all that the filters read, other than each node's own facts.
// While it stays the same, a node that has not changed still refuses.
func (a *attempt) signature() [sha256.Size]byte {
	key := a.scratch.subKey[:0]
	for _, r := range a.runs {
		if !r.enforced() {
			continue
		}
		key = facts.AppendBool(facts.AppendBool(facts.AppendText(key, r.Name), r.broken != nil), r.limited)
		for _, name := range r.names {
			key = facts.AppendText(key, name)
		}
		if rule := r.Rules[policy.Deny]; rule != nil && r.broken == nil {
			key = a.view.AppendVersion(a.appendCounts(a.podKey(key, rule), r, rule.Counts), rule.Wants)
			if counts := r.Rules[policy.Counts]; counts != nil {
				key = a.podKey(key, counts)
			}
			if rule.CountsPods {
				a.eachCount(r, rule.Counts, func(c *count) { key = c.AppendVersion(key) })
			}
		}
	}
	a.scratch.subKey = key
	return sha256.Sum256(key)
}

// Behind reports whether anything has changed since w was last rechecked, and since it was last reworded.
func (e *Engine) Behind(w *Wait) (check, wording bool) {
	now := e.moment()
	return w.checked != now, w.worded != now
}

// Recheck reports whether the pod deserves another attempt.
func (e *Engine) Recheck(ctx context.Context, w *Wait) bool { return e.recheck(ctx, w, false) }

// Reword is like Recheck, but looks at every node and brings the message up to date.
func (e *Engine) Reword(ctx context.Context, w *Wait) bool { return e.recheck(ctx, w, true) }

func (e *Engine) recheck(ctx context.Context, w *Wait, reword bool) bool {
	now := e.moment()
	if now.set.Structure != w.checked.set.Structure {
		return true
	}
	if now == w.checked && !reword {
		return false
	}
	// The pod that stands for its twins has gone on to be nominated, and no longer fares as they do.
	if node := e.state.Nomination(w.subject.Pod().UID); !w.awaiting && node != "" && node != w.nominated {
		return true
	}
	a := e.begin(ctx, w.subject)
	now.minute = a.view.Input.Now
	slots, signature := e.state.Live(), a.signature()
	if signature == w.signature && !reword && !e.opts.Plain {
		slots = slices.DeleteFunc(e.state.ChangedNodes(nil, w.checked.Stamp), func(slot int32) bool { return !e.state.Exists(slot) })
	}
	if len(a.filter(slots)) > 0 || w.awaiting && !a.awaitsVictims() {
		return true
	}
	var d Decision
	if reword || a.state.AnyBelow(w.subject.Pod().Priority) || len(a.view.Input.DeviceClaims) > 0 {
		a.explainRefusal(&d, true)
	}
	if a.timedOut || a.view.TimedOut() || d.Preemption != nil || d.Deallocate != nil {
		return true
	}
	w.checked, w.signature = now, signature
	if reword {
		w.message, w.failed, w.worded = d.Message, d.Failed, now
	}
	return false
}
