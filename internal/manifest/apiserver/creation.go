package apiserver

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// prepareForCreation sets what the server records of a pod that it stores. now may be zero.
func prepareForCreation(pod *corev1.Pod, now time.Time) {
	pod.Generation = cmp.Or(pod.Generation, 1)
	if pod.CreationTimestamp.IsZero() {
		pod.CreationTimestamp = metav1.NewTime(now.Truncate(time.Second))
	}
	if pod.Status.QOSClass == "" {
		pod.Status.QOSClass = QOSClass(&pod.Spec)
	}
	if len(pod.Spec.SchedulingGates) > 0 && len(pod.Status.Conditions) == 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonSchedulingGated,
			Message: "Scheduling is blocked due to non-empty scheduling gates", LastTransitionTime: pod.CreationTimestamp,
		}}
	}
}

// QOSClass goes by the pod's own CPU and memory if it names any resource, and otherwise by its containers'.
func QOSClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	asksForAny, guaranteed := false, true
	judge := func(own *corev1.ResourceRequirements) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := own.Requests[name], own.Limits[name]
			asksForAny = asksForAny || !request.IsZero() || !limit.IsZero()
			guaranteed = guaranteed && !limit.IsZero() && request.Equal(limit)
		}
	}
	if own := spec.Resources; own != nil && len(own.Requests)+len(own.Limits) > 0 {
		judge(own)
	} else {
		for c := range Containers(spec) {
			judge(&c.Resources)
		}
	}
	switch {
	case !asksForAny:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}

const tokenPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// tokenVolume is shared by all pods. A server gives its name a random suffix.
var tokenVolume = corev1.Volume{Name: "kube-api-access-xxxxx", VolumeSource: corev1.VolumeSource{
	Projected: &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
			}}},
		},
	},
}}

// applyServiceAccount mounts the token unless the pod opts out. The account itself is not read, and could opt out too.
func applyServiceAccount(spec *corev1.PodSpec) {
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, "default")
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	if spec.AutomountServiceAccountToken != nil && !*spec.AutomountServiceAccountToken {
		return
	}
	mounted := false
	for c := range Containers(spec) {
		if !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenPath }) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: tokenVolume.Name, ReadOnly: true,
				MountPath: tokenPath})
			mounted = true
		}
	}
	if mounted {
		spec.Volumes = append(spec.Volumes, tokenVolume)
	}
}
