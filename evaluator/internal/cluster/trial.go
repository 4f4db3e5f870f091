package cluster

import (
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
)

// Trial is one node as it would be with other pods on it. It changes nothing in
// the state, and is valid as long as its View.
type Trial struct {
	// Detach may be set before the first Fill.
	Detach Detach

	view  *View
	real  *node
	node  node
	users []int64 // how the users of each of the pod's claims differ from the real ones
}

// Trial starts from the node in slot with only the pods that keep accepts.
func (v *View) Trial(slot int32, keep func(*Pod) bool) *Trial {
	n := v.state.slots[slot]
	t := &Trial{view: v, real: n, users: make([]int64, len(v.pod.claims))}
	t.node = node{
		name: n.name, slot: slot, object: n.object, allocatable: n.allocatable, images: n.images,
		pods: make([]*Pod, 0, len(n.pods)+1),
	}
	for _, pod := range n.pods {
		if keep(pod) {
			t.node.pods = append(t.node.pods, pod)
		} else {
			t.account(pod, -1)
		}
	}
	t.node.sums = sumOf(n.allocatable, t.node.pods)
	t.node.listHeld()
	return t
}

// Add puts a pod on the node.
func (t *Trial) Add(pod *Pod) {
	t.node.add(pod)
	t.account(pod, +1)
}

// Remove takes off a pod that is on the trial's node.
func (t *Trial) Remove(pod *Pod) {
	t.node.remove(pod)
	t.account(pod, -1)
}

func (t *Trial) account(pod *Pod, sign int64) {
	for kind, weight := range t.view.weightOf(pod, t.real) {
		t.node.termChange[kind] += sign * weight
	}
	for i, own := range t.view.pod.claims {
		sameClaim := func(use claimUse) bool { return use.name == own.name }
		if pod.Namespace == t.view.pod.Namespace && slices.ContainsFunc(pod.claims, sameClaim) {
			t.users[i] += sign
		}
	}
}

// Fill is like View.Fill. It also sets the pod-scope facts that depend on the node's pods.
func (t *Trial) Fill(in *facts.Input, wants Wants) {
	t.listAttached()
	t.view.fillFrom(in, &t.node, wants)
	in.Claims = slices.Clone(t.view.Input.Claims)
	for i, change := range t.users {
		in.Claims[i].Users += change
	}
}

// Answer is what Count.At would give for the node with the trial's pods on it.
func (t *Trial) Answer(c *Count) facts.Answer {
	slot := t.node.slot
	answer := c.At(slot)
	before := answer.OnNode
	answer.OnNode = c.tally.recount(t.view.state, t.node.pods)
	if !c.eligible(slot) {
		return answer
	}
	answer.Groups = c.groupsWith(t.real.pods, t.node.pods)
	if answer.OnNode == before {
		return answer
	}
	adjust := func(sum int64) int64 {
		if sum == math.MaxInt64 { // a sum that has saturated cannot be subtracted from
			return sum
		}
		return plus(sum-before, answer.OnNode)
	}
	answer.Here = adjust(answer.Here)
	answer.Total = adjust(answer.Total)
	answer.Min = min(answer.Here, c.minBesides(c.topology.Class[slot]))
	return answer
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
