package cluster

import (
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
	elsewhere  []*Pod      // the pods that are gone from other nodes, which shows in counts and claims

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
			t.account(pod, -1)
		} else {
			t.node.pods = append(t.node.pods, pod)
		}
	}
	if len(t.node.pods) == len(n.pods) {
		t.node.sums = n.sums.clone()
	} else {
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
	if pod.node != nil && pod.node != t.real {
		t.elsewhere = slices.DeleteFunc(t.elsewhere, func(other *Pod) bool { return other == pod })
	} else {
		t.node.add(pod)
	}
	t.account(pod, +1)
}

// Remove takes a pod off the trial's node, or off the other node that it is on.
func (t *Trial) Remove(pod *Pod) {
	if pod.node != nil && pod.node != t.real {
		t.elsewhere = append(t.elsewhere, pod)
	} else {
		t.node.remove(pod)
	}
	t.account(pod, -1)
}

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
	s := t.view.state
	if change.Leaving = s.Devices.Departed(t.node.name); t.detach != volumes.DetachNone {
		change.Gone, change.Leaving = change.Leaving, nil
	}
	for _, pod := range slices.Concat(t.real.pods, t.elsewhere) {
		switch {
		case !s.Devices.HasClaims(pod.UID):
		case !slices.Contains(t.node.pods, pod):
			change.Gone = append(change.Gone, pod.UID)
		case pod.Preempted:
			change.Leaving = append(change.Leaving, pod.UID)
		}
	}
	for _, pod := range t.node.pods {
		if pod.node == nil {
			change.Coming = append(change.Coming, s.asking(pod))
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
	before := answer.OnNode
	answer.OnNode = c.tally.recount(s, t.node.pods)

	var left, came []*Pod
	var change, changeHere int64
	if c.eligible(slot) {
		left, came = t.real.pods, t.node.pods
		change, changeHere = answer.OnNode-before, answer.OnNode-before
		if replaces := func(pod *Pod) bool { return pod.replaces }; slices.ContainsFunc(came, replaces) {
			came = slices.DeleteFunc(slices.Clone(came), replaces) // total and groups have them already
			change = c.tally.recount(s, came) - before
		}
	}
	for _, pod := range t.elsewhere {
		if c.eligible(pod.node.slot) {
			left = append(slices.Clip(left), pod)
			change -= c.tally.share(s, pod)
			if c.topology.Class[pod.node.slot] == c.topology.Class[slot] {
				changeHere -= c.tally.share(s, pod)
			}
		}
	}
	if len(left)+len(came) > 0 {
		answer.Groups = c.groupsWith(left, came)
	}
	answer.Total = adjusted(answer.Total, change)
	if changeHere != 0 {
		answer.Here = adjusted(answer.Here, changeHere)
		answer.Min = min(answer.Here, c.minBesides(c.topology.Class[slot]))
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
