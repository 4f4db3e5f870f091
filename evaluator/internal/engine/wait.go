package engine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Wait remembers that every node refused a pod, so that Recheck need look only at what has changed since.
type Wait struct {
	subject *cluster.Subject
	class   string // the pod's equivalence class; see Twin
	message string
	failed  bool
	// awaiting tells that the pod is nominated and its victims are still there. Once they are not, it must be tried.
	awaiting  bool
	nominated string // the node that the pod was nominated to when it was refused

	checked   moment            // when the refusal was last known to hold
	worded    moment            // when the message was last known to be right
	signature [sha256.Size]byte // what the filters read at the moment checked; see attempt.signature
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

// Twin names the pod's equivalence class. It is equal for pods that the filters cannot tell
// apart, such as a Deployment's replicas, so that one Wait serves them all.
func (w *Wait) Twin() string { return w.class }

// Message gives the reasons, as of the decision or the latest Reword.
func (w *Wait) Message() string { return w.message }

// Failed tells that every refusal is a policy's error, as of the decision or the latest Reword.
func (w *Wait) Failed() bool { return w.failed }

func (a *attempt) newWait(d *Decision) *Wait {
	now := moment{a.state.Stamp(), a.set, a.view.Input.Now}
	uid := a.subject.Pod().UID
	w := &Wait{
		subject:   a.subject,
		class:     a.equivalenceClass(),
		message:   d.Message,
		failed:    d.Failed,
		awaiting:  d.AwaitsVictims || d.Preemption != nil,
		nominated: a.state.Nomination(uid),
		checked:   now,
		worded:    now,
		signature: a.signature(),
	}
	if w.awaiting { // room is held for this pod alone
		w.class = string(uid)
	}
	return w
}

// equivalenceClass digests all that the filters can learn of the pod. It covers the policies
// that do not apply to it too, since a change elsewhere can make them apply.
func (a *attempt) equivalenceClass() string {
	key := facts.AppendText(slices.Clone(a.set.Structure[:]), a.profile.Name)
	key = facts.AppendBool(key, a.mayPreempt())
	key = a.subject.AppendIdentity(key)
	key = a.view.AppendDeviceIdentity(key)
	for _, p := range a.profile.Policies {
		for _, rule := range p.Rules {
			if rule == nil || p.Mode != policy.Enforce || rule.Kind.Role() == policy.Scores {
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
	key := a.appendEvictionVersion(nil) // first, since it may run rules, which use the scratch keys
	key = append(a.scratch.subKey[:0], key...)
	for _, r := range a.runs {
		if !r.enforced() {
			continue
		}
		key = facts.AppendText(key, r.Name)
		key = facts.AppendBool(key, r.broken != nil)
		key = facts.AppendBool(key, r.limited)
		for _, name := range r.names {
			key = facts.AppendText(key, name)
		}
		rule := r.Rules[policy.Deny]
		if rule == nil || r.broken != nil {
			continue
		}
		key = a.podKey(key, rule)
		key = a.appendCounts(key, r, rule.Counts)
		key = a.view.AppendVersion(key, rule.Wants)
		if counts := r.Rules[policy.Counts]; counts != nil {
			key = a.podKey(key, counts)
		}
		if readsAnswerField(r, rule, "here_allocatable") {
			key = binary.AppendUvarint(key, a.state.Stamp().Objects)
		}
		if rule.CountsPods {
			a.eachCount(r, rule.Counts, func(c *count) { key = c.AppendVersion(key) })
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

// Recheck reports whether the pod deserves another attempt. Where it can, it looks only at the nodes that have changed.
func (e *Engine) Recheck(ctx context.Context, w *Wait) bool {
	now := e.moment()
	if now == w.checked {
		return false
	}
	if e.outdated(w) {
		return true
	}
	a := e.begin(ctx, w.subject)
	defer a.end()
	now.minute = a.view.Input.Now
	signature := a.signature()
	slots := e.state.Live()
	if signature == w.signature && !e.opts.Plain {
		slots = e.state.ChangedNodes(nil, w.checked.Stamp)
		for _, r := range a.runs {
			if rule := r.Rules[policy.Deny]; rule != nil {
				slots = e.appendFedChanges(slots, rule.ByNode, w.checked.Stamp)
			}
		}
		slots = slices.DeleteFunc(slots, func(slot int32) bool { return !e.state.Exists(slot) })
	}
	if a.canGoAhead(w, slots) {
		return true
	}
	var d Decision
	mayEvict := e.state.AnyBelow(w.subject.Pod().Priority) || a.mayReclaim()
	if mayEvict || len(a.view.Input.DeviceClaims) > 0 { // or there is no remedy
		a.explainRefusal(&d, anyCandidate)
	}
	if a.worthRetrying(&d) {
		return true
	}
	w.checked = now
	w.signature = signature
	return false
}

// Reword is like Recheck, but looks at every node and brings the message up to date.
func (e *Engine) Reword(ctx context.Context, w *Wait) bool {
	if e.outdated(w) {
		return true
	}
	a := e.begin(ctx, w.subject)
	defer a.end()
	signature := a.signature()
	if a.canGoAhead(w, e.state.Live()) {
		return true
	}
	var d Decision
	a.explainRefusal(&d, anyCandidate)
	if a.worthRetrying(&d) {
		return true
	}
	w.checked = moment{e.state.Stamp(), e.set, a.view.Input.Now}
	w.worded = w.checked
	w.signature = signature
	w.message = d.Message
	w.failed = d.Failed
	return false
}

// outdated reports whether w no longer says anything about its pods: the policies have changed, or the
// pod that stands for its equivalence class has since been nominated, and no longer fares as the others do.
func (e *Engine) outdated(w *Wait) bool {
	if e.set.Structure != w.checked.set.Structure {
		return true
	}
	node := e.state.Nomination(w.subject.Pod().UID)
	return !w.awaiting && node != "" && node != w.nominated
}

// canGoAhead reports whether one of slots now passes the filters, or the victims that the pod waited for are gone.
func (a *attempt) canGoAhead(w *Wait, slots []int32) bool {
	passed := a.filter(slots)
	return len(passed) > 0 || w.awaiting && !a.awaitsVictims()
}

// worthRetrying reports whether a refusal has a remedy, or is in doubt because of a time-out.
func (a *attempt) worthRetrying(d *Decision) bool {
	return a.timedOut || a.view.TimedOut() || d.Preemption != nil || d.Deallocate != nil
}
