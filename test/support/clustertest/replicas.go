package clustertest

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Replicas returns a ReplicaSet, and then one Ready pod of it on each node: NAME-0, NAME-1 and so on.
func Replicas(name, requests string, nodes ...string) []runtime.Object {
	objects := []runtime.Object{&appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(len(nodes))), Selector: &metav1.LabelSelector{MatchLabels: Labels("app=" + name)},
		},
	}}
	for i, node := range nodes {
		pod := On(node, Pod(fmt.Sprint(name, "-", i), "app="+name, requests))
		pod.OwnerReferences = Controller("apps/v1", "ReplicaSet", name)
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		objects = append(objects, pod)
	}
	return objects
}

// OwnerOf returns the ReplicaSet that a pod names as its controller.
func OwnerOf(pod *corev1.Pod, replicas int32) *appsv1.ReplicaSet {
	owner := metav1.GetControllerOf(pod)
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID},
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
	}
}
