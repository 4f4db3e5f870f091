package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func podsOf(objects []runtime.Object) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, object := range objects {
		if pod, ok := object.(*corev1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	return pods
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// copyInfix comes between a pod's name and the number of its copy.
const copyInfix = "-copy-"

func isCopy(pod *corev1.Pod) bool { return strings.HasSuffix(pod.GenerateName, copyInfix) }

// interchangeable reports whether it makes no difference which of the pod's siblings goes where.
func interchangeable(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return isCopy(pod) || owner != nil && (owner.Kind == "ReplicaSet" || owner.Kind == "ReplicationController")
}

// family identifies a pod together with its siblings.
func family(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	if isCopy(pod) {
		return types.UID(pod.Namespace + "/" + pod.GenerateName)
	}
	return evaluator.PodID(pod)
}

// unplaced returns the pod as it was before it had a node. The two share their maps and slices.
func unplaced(pod *corev1.Pod) *corev1.Pod {
	if needsNode(pod) {
		return pod
	}
	fresh := *pod
	fresh.Spec.NodeName = ""
	fresh.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: pod.Status.QOSClass}
	fresh.Status.ResourceClaimStatuses = pod.Status.ResourceClaimStatuses
	return &fresh
}

// OnlyPending returns a pod that has no node, provided that all the others are its siblings.
func OnlyPending(objects []runtime.Object) (*corev1.Pod, error) {
	var first *corev1.Pod
	var names []string
	seen := map[types.UID]bool{}
	for _, pod := range podsOf(objects) {
		if needsNode(pod) && !seen[family(pod)] {
			seen[family(pod)] = true
			first = cmp.Or(first, pod)
			names = append(names, nameOf(pod))
		}
	}
	switch len(names) {
	case 0:
		return nil, errors.New("no pod is waiting for a node")
	case 1:
		return first, nil
	}
	return nil, fmt.Errorf("different pods are waiting for a node: %s", some(names))
}

func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
