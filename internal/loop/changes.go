package loop

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
)

// Slim clears the fields of an object that the loop has no use for. Policies see all of a pod
// only while it waits for a node, unless a gang rule or a move needs more. Slim writes to no map or slice
// that the object refers to, so a shallow copy spares the original. Any goroutine may call it.
func (l *Loop) Slim(object runtime.Object) {
	pod, isPod := object.(*corev1.Pod)
	keepWhole := isPod && (waitsForNode(pod) || nominee.Is(pod) || l.wholePods.Load())
	if isPod && !keepWhole && l.specsKept.Load() && l.serves(pod) {
		evaluator.SlimRunning(pod)
		return
	}
	evaluator.Slim(object, keepWhole)
}

// Observe tells the loop of a change to an object, which has been through Slim and must not change
// afterwards. before is nil for a new object, and after for a deleted one. Any goroutine may call it.
func (l *Loop) Observe(before, after runtime.Object) {
	l.inbox.post(func() { l.apply(before, after) })
}

func (l *Loop) apply(before, after runtime.Object) {
	epoch := l.state.Epoch()
	// After a gap in a watch, an object made again under its name arrives as an update.
	if before != nil && !sameUID(before, after) {
		l.remove(before)
	}
	if after != nil {
		l.set(after)
	}
	if pod, isPod := after.(*corev1.Pod); isPod {
		l.mover.flights.observe(pod, before == nil || !sameUID(before, after), false)
	}
	if l.state.Epoch() != epoch && mayMakeRoom(after) {
		l.roomFreed()
		l.placer.yielder.roomAppeared(nodeOf(cmp.Or(after, before)))
	}
	if l.autoscaler != nil {
		l.autoscaler.Observe(before, after)
	}
}

// nodeOf names the node that an object is, or is on. It is "" for other objects.
func nodeOf(object runtime.Object) string {
	switch o := object.(type) {
	case *corev1.Node:
		return o.Name
	case *corev1.Pod:
		return o.Spec.NodeName
	}
	return ""
}

// mayMakeRoom is false for the commonest change, that to a pod which goes on running. after is nil for a deletion.
func mayMakeRoom(after runtime.Object) bool {
	pod, isPod := after.(*corev1.Pod)
	return !isPod || evaluator.Finished(pod)
}

func sameUID(before, after runtime.Object) bool {
	return after != nil && before.(metav1.Object).GetUID() == after.(metav1.Object).GetUID()
}

func waitsForNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !evaluator.Finished(pod) &&
		!autoscale.IsPlaceholder(pod) && !nominee.Is(pod)
}

// toPlace reports whether a pod is waiting for this loop to give it a node.
func (l *Loop) toPlace(pod *corev1.Pod) bool {
	return waitsForNode(pod) && l.serves(pod)
}

func (c *core) serves(pod *corev1.Pod) bool {
	return c.opts.AllPods || len(c.opts.Names) == 0 || slices.Contains(c.opts.Names, pod.Spec.SchedulerName)
}

func (l *Loop) remove(object runtime.Object) {
	l.state.Delete(object)
	if pod, ok := object.(*corev1.Pod); ok {
		l.dequeue(pod)
		l.placer.yielder.podChanged(pod, false)
		l.nominator.observe(pod, true)
		l.mover.flights.observe(pod, false, true)
		l.podLeft(pod)
	}
}

func (l *Loop) set(object runtime.Object) {
	l.state.Set(object)
	if namespace, isNamespace := object.(*corev1.Namespace); isNamespace {
		l.namespaceArrived(namespace.Name)
	}
	pod, isPod := object.(*corev1.Pod)
	switch {
	case isPod && l.toPlace(pod):
		l.enqueue(pod)
	case isPod:
		l.dequeue(pod)
		l.evictor.podChanged(pod)
		l.placer.yielder.podChanged(pod, waitsForNode(pod))
		l.nominator.observe(pod, false)
	}
	if isPod && evaluator.Finished(pod) {
		l.podLeft(pod)
	}
}

// podLeft is called when a pod has finished or is gone.
func (l *Loop) podLeft(pod *corev1.Pod) {
	l.placer.yielder.podLeft(pod)
	l.promiser.podLeft(pod.Spec.NodeName)
}

// enqueue takes in a new pending pod, or a newer copy of a known one.
func (l *Loop) enqueue(pod *corev1.Pod) {
	item := l.queue.Get(pod.UID)
	edited := item != nil && !evaluator.SameSubject(item.Pod, pod)
	promised := l.state.Ledger.Of(pod.UID)
	// A leader's own memory of the nominations that it made is ahead of the watch.
	trustStatus := item == nil || !l.leading
	switch {
	case trustStatus && promised.Nominated() != pod.Status.NominatedNodeName:
		l.state.Nominate(pod, pod.Status.NominatedNodeName)
	case edited && promised != nil:
		l.state.Promise(pod, promised) // the room held is for the pod as it is now
	}
	if edited {
		l.queue.Edit(pod)
	} else {
		l.queue.Add(pod)
	}
}

// dequeue forgets a pod that is no longer this loop's to place.
func (l *Loop) dequeue(pod *corev1.Pod) {
	if l.queue.Get(pod.UID) == nil {
		return
	}
	l.queue.Remove(pod.UID)
	l.promiser.promise(pod, nil)
	l.writer.Forget(pod.UID)
}
