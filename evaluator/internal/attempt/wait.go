package attempt

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// wait remembers that every node refused a pod, so that Recheck need look only at what has changed since.
// It implements result.Refusal.
type wait struct {
	subject    *cluster.Subject
	class      string
	message    string
	failed     bool
	onlyCustom bool
	// awaiting tells that the pod is nominated and its victims are still there. Once they are not, it must be tried.
	awaiting  bool
	nominated string // the node that the pod was nominated to when it was refused

	checked   moment            // when the refusal was last known to hold
	stamp     cluster.Stamp     // the cluster's, at that moment
	signature [sha256.Size]byte // what the filters read at that moment
	worded    moment            // when the message was last known to be right
}

func (w *wait) Class() string    { return w.class }
func (w *wait) Message() string  { return w.message }
func (w *wait) Failed() bool     { return w.failed }
func (w *wait) OnlyCustom() bool { return w.onlyCustom }

// moment is all that a decision depends on, besides the pod.
type moment struct {
	epoch  uint64
	set    *link.Set
	minute int64
}

func (d *Decider) now() moment {
	return moment{d.Cache.State.Epoch(), d.Cache.Set, cluster.Minute(d.Cache.Options.Now())}
}

func (a *Attempt) remember(d *result.Decision) *wait {
	uid := a.Session.Subject.Pod().UID
	w := &wait{
		subject: a.Session.Subject, class: a.Class(), message: d.Message, failed: d.Failed,
		awaiting: d.AwaitsVictims || d.Preemption != nil, nominated: a.nominated,
	}
	if w.awaiting { // room is held for this pod alone
		w.class = string(uid)
	}
	w.confirm(a, a.signature())
	w.worded, w.onlyCustom = w.checked, a.Filter.onlyCustom()
	return w
}

// confirm notes that the refusal holds for the cluster as an attempt has seen it.
func (w *wait) confirm(a *Attempt, signature [sha256.Size]byte) {
	s := a.Session
	w.checked, w.stamp, w.signature = moment{s.State.Epoch(), s.Set, s.View.Input.Now}, s.State.Stamp(), signature
}

// Class digests all that the filters can learn of the pod. It covers the policies
// that do not apply to it too, since a change elsewhere can make them apply.
func (a *Attempt) Class() string {
	s := a.Session
	key := facts.AppendText(slices.Clone(s.Set.Structure[:]), s.Profile.Name)
	key = a.preemptor.AppendBars(facts.AppendBool(key, a.preemptor.Eligible()))
	key = s.View.Devices.AppendIdentity(s.Subject.AppendIdentity(key))
	for _, p := range s.Profile.Policies {
		for _, rule := range p.Rules {
			if rule == nil || p.Mode != policy.Enforce || rule.Kind.Role() == policy.Scores ||
				rule.Kind == policy.DenyMove {
				continue
			}
			if reads := rule.Pod.Member("pod"); reads != nil {
				key = reads.AppendKey(key, facts.Of(s.Subject.Object()))
			}
			if rule.Pod.Member("workload_bucket") != nil {
				key = binary.AppendVarint(key, s.View.Input.WorkloadBucket)
			}
			if rule.Pod.Member("holds_ahead") != nil && rule.Kind != policy.Gang { // it goes by the pod's own age
				key = facts.AppendText(key, string(s.Subject.Pod().UID))
			}
		}
	}
	sum := sha256.Sum256(key)
	return string(sum[:])
}

// signature covers all that the filters read, other than each node's own facts.
// While it stays the same, a node that has not changed still refuses.
func (a *Attempt) signature() [sha256.Size]byte {
	s := a.Session
	key := a.Filter.promises.appendVersion(make([]byte, 0, 1024))
	if a.preemptor.Eligible() || s.State.Ledger.Len() > 0 {
		key = a.preemptor.AppendVersion(key)
	}
	key = facts.AppendText(key, a.Filter.domain.Outside)
	key = binary.AppendUvarint(key, uint64(s.State.Owners.UnreadOwnerFeeds()))
	for _, r := range a.runs {
		if !r.Enforced() {
			continue
		}
		key = facts.AppendText(key, r.Name)
		key = facts.AppendBool(key, r.Broken != nil)
		key = facts.AppendBool(key, r.limited)
		for _, name := range r.names {
			key = facts.AppendText(key, name)
		}

		rule := r.Rules[policy.Deny]
		if rule == nil || r.Broken != nil {
			continue
		}
		key = s.PodKey(key, rule)
		key = s.AppendCounts(key, &r.Run, rule.Counts)
		key = s.View.AppendVersion(key, rule.Wants)
		if counts := r.Rules[policy.Counts]; counts != nil {
			key = s.PodKey(key, counts)
		}
		if r.ReadsAnswer(rule, "here_allocatable") {
			key = binary.AppendUvarint(key, s.State.Stamp().Objects)
		}
		if rule.CountsPods {
			s.EachCount(&r.Run, rule, func(c *cluster.Count) { key = c.AppendVersion(key) })
		}
	}
	return sha256.Sum256(key)
}

// Behind reports whether anything has changed since a refusal was last rechecked, and since it was last reworded.
func (d *Decider) Behind(refused *result.Wait) (check, wording bool) {
	w, now := refused.Refusal.(*wait), d.now()
	return w.checked != now, w.worded != now
}

// Recheck reports whether the pod deserves another attempt. Where it can, it looks only at the nodes that have changed.
func (d *Decider) Recheck(ctx context.Context, refused *result.Wait) bool {
	w := refused.Refusal.(*wait)
	return d.now() != w.checked && d.recheck(ctx, w, false)
}

// Reword is like Recheck, but looks at every node and brings the message up to date.
func (d *Decider) Reword(ctx context.Context, refused *result.Wait) bool {
	return d.recheck(ctx, refused.Refusal.(*wait), true)
}

func (d *Decider) recheck(ctx context.Context, w *wait, reword bool) bool {
	if d.outdated(w) {
		return true
	}
	a := d.Begin(ctx, w.subject)
	defer a.End()
	s := a.Session
	if a.Gang != nil && a.Gang.Together() { // its gang has lost members
		return true
	}

	signature := a.signature()
	slots := s.State.Live()
	if !reword && signature == w.signature && !s.Options.Plain {
		slots = a.changedSince(w.stamp)
	}
	if len(a.Filter.Pass(slots)) > 0 || w.awaiting && a.awaited() == "" {
		return true
	}
	var again result.Decision
	if reword || a.MayEvict() || len(s.View.Input.DeviceClaims) > 0 { // or there is no remedy
		a.Remedy(&again, preempt.AnyNode)
	}
	if a.TimedOut() || again.Outcome() != result.Refused {
		return true
	}
	w.confirm(a, signature)
	if reword {
		w.worded, w.message, w.failed = w.checked, again.Message, again.Failed
		w.onlyCustom = a.Filter.onlyCustom()
	}
	return false
}

// changedSince returns the existing nodes of which some filter may see something else.
func (a *Attempt) changedSince(stamp cluster.Stamp) []int32 {
	s := a.Session
	slots := s.State.ChangedNodes(nil, stamp)
	hasChanged := func(sharer *cluster.Pod) bool { return slices.Contains(slots, sharer.Slot()) }
	if slices.ContainsFunc(s.View.Sharers(), hasChanged) { // it may now be a victim for any node
		return s.State.Live()
	}
	for _, r := range a.runs {
		if rule := r.Rules[policy.Deny]; rule != nil {
			slots = s.AppendFedChanges(slots, rule.ByNode, stamp)
		}
	}
	return slices.DeleteFunc(slots, func(slot int32) bool { return !s.State.Exists(slot) })
}

// outdated reports whether w no longer says anything about its pods: the policies have changed, or the
// pod that stands for its equivalence class has since been nominated, and no longer fares as the others do.
func (d *Decider) outdated(w *wait) bool {
	if d.Cache.Set.Structure != w.checked.set.Structure {
		return true
	}
	node := d.Cache.State.Nomination(w.subject.Pod().UID)
	return !w.awaiting && node != "" && node != w.nominated
}
