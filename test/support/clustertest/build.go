// Package clustertest builds objects and random histories of clusters for tests.
package clustertest

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Labels parses "a=b c=d".
func Labels(text string) map[string]string {
	labels := map[string]string{}
	for _, pair := range strings.Fields(text) {
		key, value, _ := strings.Cut(pair, "=")
		labels[key] = value
	}
	return labels
}

// Resources parses "cpu=1 memory=2Gi".
func Resources(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range Labels(text) {
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

// Node has 4 CPUs, 8Gi, 110 pods, its hostname label and the given labels.
func Node(name, labels string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: Labels(corev1.LabelHostname + "=" + name + " " + labels)},
		Status:     corev1.NodeStatus{Allocatable: Resources("cpu=4 memory=8Gi pods=110")},
	}
}

// Pod is an unbound pod of the default namespace with one container.
func Pod(name, labels, requests string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default", UID: types.UID(name), Labels: Labels(labels)},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "main", Image: "pause", Resources: corev1.ResourceRequirements{Requests: Resources(requests)}},
		}},
	}
}

// On returns a copy of pod that is bound to node.
func On(node string, pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.NodeName = node
	return pod
}

// Controller returns the owner references of an object that one controller manages.
func Controller(apiVersion, kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
}
