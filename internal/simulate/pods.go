package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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

// Find returns the pod called [NAMESPACE/]NAME or else, since generated names are
// hard to guess, a pod of the workload of that name, a pending one if there is any.
// A bare name is looked for in the default namespace, then in all.
func Find(objects []runtime.Object, ref string) (*corev1.Pod, error) {
	namespace, name, qualified := strings.Cut(ref, "/")
	if !qualified {
		namespace = metav1.NamespaceDefault
		name = ref
	}
	owned := ownedBy(objects, name)
	named := slices.DeleteFunc(podsOf(objects), func(pod *corev1.Pod) bool { return pod.Name != name })
	matches := slices.Concat(named, owned)
	var namespaces []string
	for _, pod := range matches {
		if pod.Namespace == namespace {
			return pod, nil
		}
		namespaces = append(namespaces, pod.Namespace)
	}
	slices.Sort(namespaces)
	namespaces = slices.Compact(namespaces)
	switch {
	case len(matches) == 0:
		return nil, fmt.Errorf("there is no pod %q, nor a workload of that name with pods", ref)
	case qualified || len(namespaces) > 1:
		return nil, fmt.Errorf("there is no pod %s/%s; the name is found in these namespaces: %s", namespace, name, some(namespaces))
	}
	return matches[0], nil
}

// ownedBy returns the pods whose controller, or its controller, has this name. Pending ones come first.
func ownedBy(objects []runtime.Object, name string) []*corev1.Pod {
	children := map[types.UID]bool{}
	for _, object := range objects {
		if meta, ok := object.(metav1.Object); ok {
			if owner := metav1.GetControllerOfNoCopy(meta); owner != nil && owner.Name == name {
				children[meta.GetUID()] = true
			}
		}
	}
	var pending, others []*corev1.Pod
	for _, pod := range podsOf(objects) {
		switch owner := metav1.GetControllerOfNoCopy(pod); {
		case owner == nil || owner.Name != name && !children[owner.UID]:
		case needsNode(pod):
			pending = append(pending, pod)
		default:
			others = append(others, pod)
		}
	}
	return append(pending, others...)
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
