// Package supply works out, in what-ifs, which new nodes the waiting pods need, and which nodes must stay.
//
// Autoscalers judge a pod by the stock filters alone. So a pod is looked at only if the other filters concern it.
// Transient policies are left out of every what-if.
package supply

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

// OwnName stands for a node's name in the values of an example's labels.
const OwnName = "new-node.policy-scheduler"

// Example is a node that could be bought, as it would be when new. It is read-only.
type Example struct {
	// Name tells it from the other examples of its Pool, and of all others.
	Name, Pool string
	Node       *corev1.Node
	// Selector has the labels by which to ask for such a node.
	Selector map[string]string
	// Requires is asked for besides Selector.
	Requires Term
	// Tailor, if set, returns what the example becomes if the autoscaler is asked for a node that meets a term.
	Tailor func(Term) []*Example
	// Limits has the most that a node of any size can have of some resources.
	Limits corev1.ResourceList
	// Daemons are the pods that come with it, and Attached its CSINode and ResourceSlices. They may name another node.
	Daemons  []*corev1.Pod
	Attached []runtime.Object
	// AnySize tells that the autoscaler picks a size. The node grows to fit its first pod, or all that must share it.
	// Bounded adds that the pool may have only smaller ones than Node.
	AnySize, Bounded bool
}

// Room returns what the daemons leave of a new node.
func (e *Example) Room() corev1.ResourceList {
	room := e.Node.Status.Allocatable.DeepCopy()
	for name, amount := range Requests(e.Daemons...) {
		if left, offered := room[name]; offered {
			left.Sub(amount)
			room[name] = left
		}
	}
	return room
}

// Objects returns a node of this name with all that comes with it, the node first. One of any size fits pods.
func (e *Example) Objects(name string, pods ...*corev1.Pod) []runtime.Object {
	node := *e.Node
	node.Name, node.UID = name, types.UID("node/"+name)
	node.Labels = maps.Clone(node.Labels)
	for label, value := range node.Labels {
		if value == OwnName {
			node.Labels[label] = name
		}
	}
	node.Labels[corev1.LabelHostname] = name
	if e.AnySize && len(pods) > 0 {
		node.Status.Allocatable = node.Status.Allocatable.DeepCopy()
		for resource, amount := range Requests(pods...) {
			if most, limited := e.Limits[resource]; limited && amount.Cmp(most) > 0 {
				amount = most
			}
			if amount.Cmp(node.Status.Allocatable[resource]) > 0 {
				node.Status.Allocatable[resource] = amount
			}
		}
	}
	objects := []runtime.Object{&node}
	for i, object := range e.Attached {
		switch o := object.(type) {
		case *storagev1.CSINode:
			drivers := *o
			drivers.Name, drivers.UID = name, types.UID("csinode/"+name)
			objects = append(objects, &drivers)
		case *resourcev1.ResourceSlice:
			slice := *o
			slice.Name = fmt.Sprint(name, "-", i)
			slice.UID = types.UID("resourceslice/" + slice.Name)
			slice.Spec.NodeName, slice.Spec.Pool.Name = &name, name+"/"+slice.Spec.Pool.Name
			objects = append(objects, &slice)
		}
	}
	for i, daemon := range e.Daemons {
		pod := *daemon
		pod.Name = fmt.Sprint("daemon-", i, "-", name)
		pod.UID = types.UID(pod.Namespace + "/" + pod.Name)
		pod.Spec.NodeName, pod.Spec.Volumes, pod.Spec.ResourceClaims = name, nil, nil
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning}
		objects = append(objects, &pod)
	}
	return objects
}

// supposedName matches the names that add gives.
var supposedName = regexp.MustCompile(`example-\d+\.policy-scheduler`)

// unnamed returns a message without the names of nodes that exist only in a what-if.
func unnamed(message string) string {
	return supposedName.ReplaceAllLiteralString(message, "<new node>")
}

// add puts a node like the example in a what-if. number must be unique there.
func (e *Example) add(w *whatif.WhatIf, state *cluster.State, number int, pods ...*corev1.Pod) int32 {
	name := fmt.Sprintf("example-%d.policy-scheduler", number)
	suppose(w, state, e.Objects(name, pods...))
	slot, _ := state.Slot(name)
	return slot
}

// suppose puts objects in a what-if. Only a node may take the place of one that exists.
func suppose(w *whatif.WhatIf, state *cluster.State, objects []runtime.Object) {
	for _, object := range objects {
		switch o := object.(type) {
		case *corev1.Node:
			w.SetNode(o)
		case *corev1.Pod:
			w.Add(o, o.Spec.NodeName, nil)
		default:
			state.Set(o)
			w.OnRollBack(func() { state.Delete(o) })
		}
	}
}

// exceeds reports whether a has a node that b lacks. Both are ascending.
func exceeds(a, b []int32) bool {
	return len(a) > len(b) || !slices.Equal(a, b) && slices.ContainsFunc(a, func(slot int32) bool {
		_, found := slices.BinarySearch(b, slot)
		return !found
	})
}
