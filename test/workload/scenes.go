package workload

import (
	"fmt"
	"hash/crc32"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// UserPolicies are the folders of examples/policies that the workload "users" runs under. Four are Rego.
var UserPolicies = []string{"max_replicas", "spot_ratio", "namespace_pools", "team_share", "limit_overcommit"}

// Apps is the number of apps in the workloads "mixed" and "users".
const Apps = 200

// Namespace is the pods' namespace, with a team and its pools.
func Namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: "default", Labels: map[string]string{"team": "search"}, Annotations: map[string]string{"example.com/node-pools": "shared,general"},
	}}
}

// Owners returns the controllers of one app of the workload "users".
func Owners(app int) (*appsv1.Deployment, *appsv1.ReplicaSet) {
	pod := Pod("mixed", app, 1)
	name, replicas := pod.Labels["app"], new(int32(15))
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)}
	}
	set := &appsv1.ReplicaSet{ObjectMeta: meta(name + "-1"), Spec: appsv1.ReplicaSetSpec{Replicas: replicas, Selector: sameApp(pod), Template: template}}
	set.OwnerReferences = clustertest.Controller("apps/v1", "Deployment", name)
	return &appsv1.Deployment{ObjectMeta: meta(name), Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: sameApp(pod), Template: template}}, set
}

// UrgentClass is the priority of the workload "urgent".
var UrgentClass = &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000}

// Fillers returns the pods that take all of a node's CPU, and go at once when deleted.
func Fillers(node *corev1.Node, count int) (pods []*corev1.Pod) {
	for k := range count {
		pod := sized(fmt.Sprintf("filler-%s-%d", node.Name, k), "filler", int(node.Status.Allocatable.Cpu().MilliValue())/count, 100+k)
		pod.Spec.NodeName, pod.Spec.TerminationGracePeriodSeconds = node.Name, new(int64(0))
		pod.Labels["team"] = team(int(crc32.ChecksumIEEE([]byte(pod.Name)) >> 1))
		pods = append(pods, pod)
	}
	return pods
}

// RealNode gives a node 30 labels, 50 images and the usual conditions.
func RealNode(i int) *corev1.Node {
	node := Node(i)
	for k := len(node.Labels); k < 30; k++ {
		node.Labels[fmt.Sprint("example.com/trait-", k)] = fmt.Sprint("value-", (i+k)%4)
	}
	for k := range 50 {
		image := realImage((i + 7*k) % 400)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%064x", image, (i+7*k)%400), image + ":1.0"}, SizeBytes: int64(20+(i+7*k)%400) << 20,
		})
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionFalse, Reason: "KubeletHasNo" + string(kind), Message: "kubelet has no " + string(kind),
		})
	}
	return node
}

func realImage(n int) string { return fmt.Sprint("example.com/platform/service-", n) }

// Real gives a pod the env, volumes, probes and annotations of a typical one. An API server adds managedFields.
func Real(pod *corev1.Pod, i int) *corev1.Pod {
	c := &pod.Spec.Containers[0]
	c.Image, c.Args, c.Resources.Limits = realImage(i%100)+":1.0", []string{"--port=8080", "--config=/etc/service/config.yaml"}, c.Resources.Requests
	c.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
	c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/bin/ready"}}}}
	for k := range 12 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SERVICE_SETTING_", k), Value: fmt.Sprint("a value of some length, number ", k)})
	}
	for k := range 3 {
		name := fmt.Sprintf("config-%d-%d", k, i)
		source := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/service/" + name})
	}
	pod.Labels["pod-template-hash"], pod.Labels["team"] = "5d8c7f9b64", "search"
	pod.Annotations = map[string]string{"prometheus.io/scrape": "true", "checksum/config": fmt.Sprintf("%064x", i%100)}
	return pod
}
