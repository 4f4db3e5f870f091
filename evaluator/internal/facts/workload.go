package facts

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Buckets is the number of buckets over which workloads are spread.
const Buckets = 100

// WorkloadBucket returns a hash of a pod's namespace and workload, below Buckets.
// The chart's routing.yaml computes the same in CEL, which has no hash function, so the two must change together.
func WorkloadBucket(pod *corev1.Pod) int64 {
	const prime = 1<<31 - 1
	var sum, position int64
	for _, part := range [...]string{pod.Namespace, "/", workloadOf(pod)} {
		for _, letter := range part {
			n := (position*64 + letterNumber(letter) + 2) * 1103515245 % prime
			for range 3 {
				n = (n*n + 12345) % prime
			}
			sum += n
			position++
		}
	}
	return sum % prime % Buckets
}

func letterNumber(letter rune) int64 {
	if 'A' <= letter && letter <= 'Z' {
		letter += 'a' - 'A'
	}
	return int64(strings.IndexRune("abcdefghijklmnopqrstuvwxyz0123456789-._/", letter))
}

// workloadOf returns a name that a workload's pods share, also across rollouts and a CronJob's runs.
func workloadOf(pod *corev1.Pod) string {
	if gang := gangOf(pod); gang != "" {
		return gang
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return cmp.Or(pod.GenerateName, pod.Name)
	}
	dash := strings.LastIndexByte(owner.Name, '-')
	if dash < 0 {
		return owner.Name
	}
	ending := owner.Name[dash+1:]
	isHash := owner.Kind == "ReplicaSet" &&
		(ending == pod.Labels["pod-template-hash"] || ending == pod.Labels["rollouts-pod-template-hash"])
	isTime := owner.Kind == "Job" && len(ending) == 8 && strings.Trim(ending, "0123456789") == ""
	if isHash || isTime {
		return owner.Name[:dash]
	}
	return owner.Name
}

// gangOf returns the first of the well-known names of a pod's group that is present.
func gangOf(pod *corev1.Pod) string {
	for _, label := range [...]string{"policy-scheduler/gang", "scheduling.x-k8s.io/pod-group"} {
		if name, present := pod.Labels[label]; present {
			return name
		}
	}
	if name, present := pod.Annotations["scheduling.k8s.io/group-name"]; present {
		return name
	}
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return *group.PodGroupName
	}
	return ""
}
