package simulate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func objectsOf[T runtime.Object](objects []runtime.Object) []T {
	var found []T
	for _, object := range objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// byName indexes the objects of one kind.
func byName[T interface {
	runtime.Object
	metav1.Object
}](objects []runtime.Object) map[types.NamespacedName]T {
	index := map[types.NamespacedName]T{}
	for _, object := range objectsOf[T](objects) {
		index[keyOf(object)] = object
	}
	return index
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// isRunning reports whether a pod has a node, and has neither finished nor begun to terminate.
func isRunning(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && !evaluator.Finished(pod) && pod.DeletionTimestamp == nil
}

func controlledBy(kind string, pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == kind
}

// isStatic reports whether a kubelet runs the pod from a file. No scheduler places such a pod.
func isStatic(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || controlledBy("Node", pod)
}

// belongsToNode reports whether the pod exists only because its node does.
func belongsToNode(pod *corev1.Pod) bool { return isStatic(pod) || controlledBy("DaemonSet", pod) }

// eachRunning calls judge for each of pods that a scheduler could have placed on one of the cluster's nodes, and that
// is still running. Meanwhile the cluster is as if that pod had not arrived yet. The only error is ctx's.
func (r *run) eachRunning(ctx context.Context, pods []*corev1.Pod, judge func(fresh *corev1.Pod, node string)) error {
	state := r.cluster.State()
	devices := newDeviceClaims(r.Objects)
	running := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		_, nodeExists := state.Slot(pod.Spec.NodeName)
		return !nodeExists || !isRunning(pod) || isStatic(pod)
	})
	for i, pod := range running {
		r.progress("Checking running pods", i+1, len(running))
		restore := suspend(state, devices, pod)
		judge(unplaced(pod), pod.Spec.NodeName)
		restore()
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// suspend takes a pod off its node, and frees the devices that only it uses, until restore is called.
func suspend(state *evaluator.Cluster, devices deviceClaims, pod *corev1.Pod) (restore func()) {
	id := evaluator.PodID(pod)
	restorePod := state.Suspend(id)
	for _, claim := range devices.of(pod) {
		released := devices.release(claim, func(user types.UID) bool { return user == id })
		if released == nil {
			state.Delete(claim)
		} else {
			state.Set(released)
		}
	}
	return func() {
		for _, claim := range devices.of(pod) {
			state.Set(claim)
		}
		restorePod()
	}
}
