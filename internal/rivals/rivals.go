// Package rivals follows the pending pods of other schedulers, and says when they may take room that we want.
//
// Two schedulers that give away the same room both succeed at the API server, and the kubelet then fails a pod.
// The other scheduler will not wait for us, so we wait for it. A rival has a turn on every node when it appears,
// and on one node when room appears there. The turn ends when the rival is bound or refused afresh, or after Patience.
//
// We cannot wait for a pod that is created while our bind is on its way. Controllers create pods in batches, each
// soon after the last has been placed, so we also wait a moment for more pods like the rivals that were just bound.
// Some replace a pod only once it has gone, so we likewise wait on a node that an evicted pod of theirs has just left.
//
// This package only guesses what another scheduler may do. It never decides where a pod may go.
package rivals

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// Patience is the longest that a turn lasts.
	Patience = 2 * time.Second
	// headStart is how much sooner the first of two schedulers that both go second stops waiting for the other.
	headStart = 500 * time.Millisecond
	// LongestWait is how long one of our pods waits at most, while one turn follows another.
	LongestWait = 3 * Patience
	// refusalLag is how long after room appears a refusal may still come of an attempt that did not see the room.
	refusalLag = 500 * time.Millisecond
	// lull is how long after a rival's bind another like it is expected, and maxExpected how many are at once.
	lull        = 500 * time.Millisecond
	maxExpected = 4
)

// Tracker holds the rivals. The zero value has none. One goroutine owns it.
type Tracker struct {
	rivals  map[types.UID]*rival
	roomAt  map[string]time.Time // by node, when room last appeared while there were rivals
	sweptAt time.Time
	refused map[string]int       // by scheduler, how many of the rivals it has refused
	bound   []boundRival         // the latest, oldest first
	leftAt  map[string]time.Time // by node, when a pod that is to be replaced last left it
	anyLeft time.Time            // the latest of those
}

type boundRival struct {
	demand
	at time.Time
}

type rival struct {
	demand
	appeared  time.Time
	refusal   string    // the message of its scheduler
	refusedAt time.Time // zero if it has not been refused
}

// Any reports whether there is a rival, or one is expected.
func (t *Tracker) Any(now time.Time) bool {
	return len(t.rivals) > 0 || now.Sub(t.anyLeft) < lull || len(t.bound) > 0 && now.Sub(t.bound[len(t.bound)-1].at) < lull
}

// AnyRefused reports whether a rival has been refused.
func (t *Tracker) AnyRefused() bool { return len(t.refused) > 0 }

// Refusers names the schedulers that have refused a rival, in no order. A name that nobody serves is never among them.
func (t *Tracker) Refusers() []string { return slices.Collect(maps.Keys(t.refused)) }

// Set takes in a pod that waits for another scheduler, or a newer copy of one.
func (t *Tracker) Set(pod *corev1.Pod, now time.Time) {
	if len(pod.Spec.SchedulingGates) > 0 {
		return // no scheduler looks at it yet
	}
	if t.rivals == nil {
		t.rivals, t.roomAt, t.refused = map[types.UID]*rival{}, map[string]time.Time{}, map[string]int{}
	}
	r := t.rivals[pod.UID]
	if r == nil {
		r = &rival{appeared: now}
		t.rivals[pod.UID] = r
	}
	r.demand = demandOf(pod)
	if message, refused := refusalOf(pod); refused && (r.refusedAt.IsZero() || message != r.refusal) {
		if r.refusedAt.IsZero() {
			t.refused[pod.Spec.SchedulerName]++
		}
		r.refusal, r.refusedAt = message, now
	}
}

func refusalOf(pod *corev1.Pod) (message string, refused bool) {
	for _, c := range pod.Status.Conditions {
		// After an error, a scheduler tries again by itself.
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return c.Message, true
		}
	}
	return "", false
}

// Forget drops a pod that is bound or gone, and reports whether it was a rival that is now bound.
func (t *Tracker) Forget(pod *corev1.Pod, now time.Time) (bound bool) {
	r := t.rivals[pod.UID]
	delete(t.rivals, pod.UID)
	if r != nil && !r.refusedAt.IsZero() {
		scheduler := r.pod.Spec.SchedulerName
		if t.refused[scheduler]--; t.refused[scheduler] == 0 {
			delete(t.refused, scheduler)
		}
	}
	if r == nil || pod.Spec.NodeName == "" {
		return false
	}
	t.bound = append(t.bound[max(len(t.bound)+1-maxExpected, 0):], boundRival{r.demand, now})
	return true
}

// ExpectReplacement tells that a pod has left a node, and that its controller may now make another.
func (t *Tracker) ExpectReplacement(node string, now time.Time) {
	if now.Sub(t.anyLeft) >= lull {
		t.leftAt = map[string]time.Time{}
	}
	t.leftAt[node], t.anyLeft = now, now
}

// RoomAppeared gives every rival a turn on a node.
func (t *Tracker) RoomAppeared(node string, now time.Time) {
	if len(t.rivals) == 0 {
		return
	}
	if now.Sub(t.sweptAt) > Patience {
		t.sweptAt = now
		maps.DeleteFunc(t.roomAt, func(_ string, at time.Time) bool { return now.Sub(at) >= Patience })
	}
	t.roomAt[node] = now
}

func (r *rival) hasTurn(ours *corev1.Pod, roomAt, now time.Time) bool {
	turn := Patience
	if goesBefore(ours.Spec.SchedulerName, r.pod.Spec.SchedulerName) {
		turn -= headStart
	}
	isNew := r.refusedAt.IsZero() && now.Sub(r.appeared) < turn
	return isNew || now.Sub(roomAt) < turn && r.refusedAt.Before(roomAt.Add(refusalLag))
}

// goesBefore orders schedulers: the default one, and then by name. The other may be
// a second installation of this one, and after equal waits both would bind at once.
func goesBefore(a, b string) bool {
	return b != corev1.DefaultSchedulerName && (a == corev1.DefaultSchedulerName || a < b)
}

// Claim is room that one of our pods is about to take.
type Claim struct {
	Pod  *corev1.Pod
	Node *corev1.Node
	// Free returns what the node has left of a resource, with all our pods on it. CPU is in millicores.
	Free func(resource corev1.ResourceName) int64
	// Unbound lists our pods on the node that other schedulers cannot see yet, Pod among them.
	Unbound []*corev1.Pod
	// Devices tells that the pod gets devices which are free so far.
	Devices bool
	// Waited is how long the pod has waited for this room. The second half of LongestWait is only for rivals that exist.
	Waited time.Duration
}

// Overfilled reports whether the node's pods request more than it lists, of a resource that the claim's pod requests.
func (c Claim) Overfilled() bool {
	return slices.ContainsFunc(amountsOf(c.Pod), func(a amount) bool { return c.lists(a.resource) && c.Free(a.resource) < 0 })
}

func (c Claim) lists(resource corev1.ResourceName) bool {
	listed := c.Node.Status.Allocatable[resource]
	return !listed.IsZero()
}

// Contest reports whether the rivals that have a turn on the node, and fit there, may need the claimed room.
func (t *Tracker) Contest(claim Claim, now time.Time) bool {
	roomAt := t.roomAt[claim.Node.Name]
	var c *contest
	clashes := func(rival *demand) bool {
		if c == nil {
			c = newContest(claim)
		}
		return c.enter(rival)
	}
	for _, r := range t.rivals {
		if r.hasTurn(claim.Pod, roomAt, now) && clashes(&r.demand) {
			return true
		}
	}
	return claim.Waited < LongestWait/2 && (now.Sub(t.leftAt[claim.Node.Name]) < lull ||
		slices.ContainsFunc(t.bound, func(r boundRival) bool { return now.Sub(r.at) < lull && clashes(&r.demand) }))
}
