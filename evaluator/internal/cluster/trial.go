package cluster

import (
	"maps"
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

// Trial is one node as it would be with other pods on it. It is the cheap form of a what-if, for a search that asks
// about each node many times. It changes nothing in the state, and is valid as long as its View.
type Trial struct {
	view   *View
	real   *node
	node   node
	detach volumes.Detach

	termChange termWeights // how selected_by differs from the real node's
	users      []int64     // how the users of each of the pod's claims differ from the real ones
	left, came []*Pod      // how the pods differ from the real ones; some may have left other nodes
	expected   []*Entry    // the pods that come to other nodes, which shows only in devices

	overlay      *devices.Overlay
	overlayKnown bool
}

// Trial starts from the node in slot, without the pods that are gone. gone may be nil. detach says which volumes are
// taken to have left it. With any but DetachNone, so have the devices of the pods that left earlier.
func (v *View) Trial(slot int32, gone func(*Pod) bool, detach volumes.Detach) *Trial {
	n := v.state.slots[slot]
	t := &Trial{view: v, real: n, detach: detach, users: make([]int64, len(v.Input.Claims))}
	t.node = node{
		name: n.name, slot: slot, object: n.object, allocatable: n.allocatable, images: n.images,
		pods: make([]*Pod, 0, len(n.pods)+1), trial: t,
	}
	for _, pod := range n.pods {
		if gone != nil && gone(pod) {
			t.left = append(t.left, pod)
			t.account(pod, -1)
		} else {
			t.node.pods = append(t.node.pods, pod)
		}
	}
	exact := len(t.left) < len(t.node.pods) // otherwise it is quicker to add up the rest
	if exact {
		t.node.sums = n.sums.clone()
	}
	for _, pod := range t.left {
		exact = exact && t.node.sums.subtract(pod.needs, n.allocatable)
	}
	if !exact {
		t.node.sums = sumOf(n.allocatable, t.node.pods)
	}
	t.node.listHeld()
	return t
}

// Slot returns that of the trial's node.
func (t *Trial) Slot() int32 { return t.node.slot }

// Pods returns those on the trial's node. The list is read-only, and valid until the trial changes.
func (t *Trial) Pods() []*Pod { return t.node.pods }

// Add puts a pending pod on the node, or undoes Remove.
func (t *Trial) Add(pod *Pod) {
	if !t.isElsewhere(pod) {
		t.node.add(pod)
	}
	t.came, t.left = noteChange(pod, t.came, t.left)
	t.account(pod, +1)
}

// Admit keeps a promise on any existing node: the pods that it waits for leave, and its pod comes. It returns those
// that left. Of other nodes it follows only the pods that have or want devices. Remove and Add undo it.
func (t *Trial) Admit(e *Entry) (left []*Pod) {
	s := t.view.state
	for _, uid := range e.Awaited {
		if pod := s.pods[uid]; pod != nil && !slices.Contains(t.left, pod) && (!t.isElsewhere(pod) || s.Devices.HasClaims(uid)) {
			t.Remove(pod)
			left = append(left, pod)
		}
	}
	if e.Node == t.node.name {
		t.Add(e.Pod)
	} else {
		t.expected, t.overlayKnown = append(t.expected, e), false
	}
	return left
}

// Remove takes a pod off the trial's node, or off the other node that it is on, which shows in counts and claims.
func (t *Trial) Remove(pod *Pod) {
	if i := slices.IndexFunc(t.expected, func(e *Entry) bool { return e.Pod == pod }); i >= 0 {
		t.expected, t.overlayKnown = slices.Delete(t.expected, i, i+1), false
		return
	}
	if !t.isElsewhere(pod) {
		t.node.remove(pod)
	}
	t.left, t.came = noteChange(pod, t.left, t.came)
	t.account(pod, -1)
}

// noteChange adds a pod to a list of changes, unless it cancels out with an entry in the opposite list.
func noteChange(pod *Pod, same, opposite []*Pod) (_, _ []*Pod) {
	if i := slices.Index(opposite, pod); i >= 0 {
		return same, slices.Delete(opposite, i, i+1)
	}
	return append(same, pod), opposite
}

func (t *Trial) isElsewhere(pod *Pod) bool { return pod.node != nil && pod.node != t.real }

func (t *Trial) account(pod *Pod, sign int64) {
	t.overlayKnown = false
	for kind, weight := range t.view.weightOf(pod, t.real) {
		t.termChange[kind] += sign * weight
	}
	for i := range t.users {
		if pod.volumes.HasClaim(lookup.In(t.view.pod.Namespace, t.view.Input.Claims[i].Name)) {
			t.users[i] += sign
		}
	}
}

// deviceOverlay returns how the node's devices differ in the trial, which may be nil.
func (t *Trial) deviceOverlay() *devices.Overlay {
	if t == nil {
		return nil
	}
	if !t.overlayKnown {
		t.overlay, t.overlayKnown = t.view.Devices.Overlay(t.node.slot, t.deviceChange()), true
	}
	return t.overlay
}

func (t *Trial) deviceChange() (change devices.Change) {
	s, sharers := t.view.state, t.view.sharing()
	if change.Leaving = append(s.Devices.Departed(t.node.name), sharers.departed...); t.detach != volumes.DetachNone {
		change.Gone, change.Leaving = change.Leaving, nil
	}
	change.Leaving = append(change.Leaving, sharers.preempted...)
	for _, pod := range t.left {
		if s.Devices.HasClaims(pod.UID) {
			change.Gone = append(change.Gone, pod.UID)
		}
	}
	for _, pod := range t.node.pods {
		switch {
		case pod.node == nil:
			change.Coming = append(change.Coming, devices.Arrival{Pod: s.asking(pod), Slot: t.node.slot})
		case pod.Preempted && s.Devices.HasClaims(pod.UID):
			change.Leaving = append(change.Leaving, pod.UID)
		}
	}
	for _, e := range t.expected {
		n := s.existing(e.Node)
		change.Coming = append(change.Coming, devices.Arrival{Pod: s.asking(e.Pod), Slot: n.slot})
		change.Leaving = append(change.Leaving, s.Devices.Departed(n.name)...)
		for _, pod := range n.pods {
			if pod.Preempted {
				change.Leaving = append(change.Leaving, pod.UID)
			}
		}
	}
	return change
}

func fillAttachments(in *facts.Input, v *View, n *node) {
	if n.trial == nil {
		in.Attachments = v.volumes.Attachments(n.name)
		return
	}
	uses := func(yield func(*volumes.Use) bool) {
		for _, pod := range n.pods {
			if pod.volumes != nil && !yield(pod.volumes) {
				return
			}
		}
	}
	in.Attachments = v.volumes.AttachmentsBeside(n.name, uses, n.trial.detach)
}

// Fill is like View.Fill. It also sets the pod-scope facts that depend on the node's pods.
func (t *Trial) Fill(in *facts.Input, wants Wants) {
	t.view.fillFrom(in, &t.node, wants)
	in.Claims = slices.Clone(t.view.Input.Claims)
	for i, change := range t.users {
		in.Claims[i].Users += change
	}
}

// Answer is what Count.At would give for the node in the trial.
func (t *Trial) Answer(c *Count) facts.Answer {
	s, slot := t.view.state, t.node.slot
	answer := c.At(slot)
	here := answer.Here
	cloned := false
	apply := func(pod *Pod, at int32, sign int64) {
		change := sign * c.tally.share(s, pod)
		if at == slot {
			answer.OnNode = adjusted(answer.OnNode, change)
		}
		if change == 0 || !c.eligible(at) {
			return
		}
		if c.topology.Class[at] == c.topology.Class[slot] {
			answer.Here = adjusted(answer.Here, change)
		}
		if pod.replaces { // total and groups have it already
			return
		}
		answer.Total = adjusted(answer.Total, change)
		if name, grouped := c.tally.groups.of(pod); grouped {
			if !cloned {
				answer.Groups, cloned = maps.Clone(answer.Groups), true
			}
			sum := adjusted(answer.Groups[name], change)
			lookup.Put(answer.Groups, name, sum, sum > 0)
		}
	}
	for _, pod := range t.left {
		apply(pod, pod.node.slot, -1)
	}
	for _, pod := range t.came {
		apply(pod, slot, +1)
	}
	if answer.OnNode == math.MaxInt64 {
		answer.OnNode = c.tally.recount(s, t.node.pods)
	}
	if answer.Here > here {
		answer.Min = min(answer.Here, c.minBesides(c.topology.Class[slot]))
	} else if answer.Here < here {
		answer.Min = min(answer.Here, answer.Min)
	}
	return answer
}

// adjusted changes a sum. One that has saturated cannot be subtracted from.
func adjusted(sum, change int64) int64 {
	if sum == math.MaxInt64 || change > 0 {
		return facts.Plus(sum, max(change, 0))
	}
	return sum + change
}

// minBesides returns the smallest count of any other domain.
func (c *Count) minBesides(domain int32) int64 {
	if c.lowest == nil {
		c.lowest = &lowest{domain: intern.None, first: math.MaxInt64, second: math.MaxInt64}
		for slot, admitted := range c.scope.admits {
			other := c.topology.Class[slot]
			if admitted && other != intern.None && other != c.lowest.domain {
				c.lowest.offer(other, c.in(other))
			}
		}
	}
	if domain == c.lowest.domain {
		return c.lowest.second
	}
	return c.lowest.first
}

// lowest keeps the two smallest counts, and the domain of the smallest.
type lowest struct {
	domain        int32
	first, second int64
}

func (l *lowest) offer(domain int32, count int64) {
	if count < l.first {
		l.second = l.first
		l.first = count
		l.domain = domain
	} else {
		l.second = min(l.second, count)
	}
}
