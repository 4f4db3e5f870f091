package clustertest

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Sink is told of each change, as a watch would tell it.
type Sink interface {
	Set(runtime.Object)
	Delete(runtime.Object)
}

// History changes a cluster at random, and remembers what is in it.
type History struct {
	*Random
	sink    Sink
	objects map[string]runtime.Object
}

// NewHistory starts with a few nodes and pods.
func NewHistory(r *Random, sink Sink) *History {
	h := &History{Random: r, sink: sink, objects: map[string]runtime.Object{}}
	for _, object := range r.storageBase() {
		h.Set(object)
	}
	for range r.Nodes {
		h.Set(r.Node())
		h.Step()
	}
	return h
}

func keyOf(object runtime.Object) string {
	return fmt.Sprintf("%T %s", object, object.(metav1.Object).GetName())
}

// Set adds or replaces an object.
func (h *History) Set(object runtime.Object) {
	h.objects[keyOf(object)] = object
	h.sink.Set(object)
}

// Delete removes an object.
func (h *History) Delete(object runtime.Object) {
	delete(h.objects, keyOf(object))
	h.sink.Delete(object)
}

// Objects returns what exists, in a fixed order.
func (h *History) Objects() []runtime.Object {
	var objects []runtime.Object
	for _, key := range slices.Sorted(maps.Keys(h.objects)) {
		objects = append(objects, h.objects[key])
	}
	return objects
}

// All returns the objects of one type, in a fixed order.
func All[T runtime.Object](h *History) (objects []T) {
	for _, object := range h.Objects() {
		if typed, ok := object.(T); ok {
			objects = append(objects, typed)
		}
	}
	return objects
}

// Step makes one change. A pod may be put on a node that lacks room for it, or does not exist.
func (h *History) Step() {
	switch pods, roll := All[*corev1.Pod](h), h.IntN(120); {
	case roll >= 100:
		h.Set(h.storage())
	case roll < 20:
		h.Set(h.Node())
	case roll < 30:
		h.Set(h.other())
	case roll < 55 || len(pods) == 0:
		h.Set(On(h.NodeName(), h.Pod()))
	case roll < 70:
		h.Set(h.changed(pick(h.Random, pods...)))
	case roll < 88:
		h.Delete(pick(h.Random, pods...))
	default:
		h.Delete(pick(h.Random, h.Objects()...))
	}
}

func (h *History) changed(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	switch moment := metav1.NewTime(time.Unix(1000+h.Int64N(100), 0)); h.IntN(5) {
	case 0:
		pod.Labels = h.Pod().Labels
	case 1:
		pod.DeletionTimestamp = &moment
	case 2:
		pod.Status.Phase = corev1.PodSucceeded
	case 3:
		pod.Spec.Containers[0].Resources = h.Pod().Spec.Containers[0].Resources
	default:
		pod.Status.StartTime, pod.Status.Conditions = &moment, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pod
}
