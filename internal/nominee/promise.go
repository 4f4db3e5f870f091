package nominee

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podresource "k8s.io/component-helpers/resource"
)

// Room names a promise.
type Room struct {
	Holder types.UID
	Node   string
}

// slotsPrefix begins the holder of the nominees for Slots.
const slotsPrefix = "class/"

func (r Room) ofSlots() bool { return strings.HasPrefix(string(r.Holder), slotsPrefix) }

// Fill says how much of a node a promise's nominees ask for. Each adds to the one before.
type Fill int

const (
	// Requests are those of our pod.
	Requests Fill = iota
	// Whole is all the node's CPU and memory. That also keeps out a pod that would
	// fit beside ours, but takes its devices or its port, or repels it.
	Whole
	// Slots is a nominee for each pod that the node can run. Nothing else keeps out a pod that requests no CPU and no memory.
	Slots
)

// MaxSlots is the most nominees for Slots that one scheduler is to get at once.
const MaxSlots = 4096

// FillAgainst returns what keeps a pod off a node for certain.
func FillAgainst(pod *corev1.Pod) Fill {
	if requests := requestsOf(pod); requests.Cpu().IsZero() && requests.Memory().IsZero() {
		return Slots
	}
	return Whole
}

func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	return podresource.PodRequests(pod, podresource.PodResourcesOptions{})
}

// Promise is room that other schedulers are to leave alone.
type Promise struct {
	Room
	Pod  *corev1.Pod
	Fill Fill
	// Allocatable is the node's. Requests needs none.
	Allocatable corev1.ResourceList
}

// nominees returns how many a promise has for one scheduler, by their room. Those
// for Slots have a room of their own, which a node's promises of one PriorityClass share.
func (p Promise) nominees() map[Room]int64 {
	counts := map[Room]int64{p.Room: 1}
	if p.Fill == Slots {
		counts[Room{Holder: types.UID(slotsPrefix + p.Pod.Spec.PriorityClassName), Node: p.Node}] = p.Allocatable.Pods().Value()
	}
	return counts
}

// SlotsFor counts the nominees for Slots that some promises take, for one scheduler.
func SlotsFor(promises []Promise) (slots int64) {
	for room, count := range roomsOf(promises) {
		if room.ofSlots() {
			slots += count
		}
	}
	return slots
}

// roomsOf is nominees for several promises.
func roomsOf(promises []Promise) map[Room]int64 {
	counts := map[Room]int64{}
	for _, p := range promises {
		maps.Copy(counts, p.nominees())
	}
	return counts
}
