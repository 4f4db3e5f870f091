package controllers

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// attachSetClaims gives a StatefulSet's pod one volume for each claim
// template. A claim that is in the input is reused, as after a restart.
func (c *controllers) attachSetClaims(e *inventory.Entry, set *appsv1.StatefulSet, pod *corev1.Pod) {
	var volumes []corev1.Volume
	for i := range set.Spec.VolumeClaimTemplates {
		template := set.Spec.VolumeClaimTemplates[i].DeepCopy()
		name := template.Name + "-" + pod.Name
		volumes = append(volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == template.Name })
		if inventory.Lookup[*corev1.PersistentVolumeClaim](c.inventory, pod.Namespace, name) != nil {
			continue
		}
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations},
			Spec:       template.Spec,
		}
		if set.Spec.Selector != nil {
			for label, text := range set.Spec.Selector.MatchLabels {
				metav1.SetMetaDataLabel(&claim.ObjectMeta, label, text)
			}
		}
		c.inventory.Create(e, claim)
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
}

// createPodClaims creates the claims that a new pod describes by template.
func (c *controllers) createPodClaims(e *inventory.Entry, pod *corev1.Pod) error {
	if e.Exported || pod.Spec.NodeName != "" {
		return nil
	}
	c.createEphemeralVolumes(e, pod)
	return c.createDeviceClaims(e, pod)
}

func (c *controllers) createEphemeralVolumes(e *inventory.Entry, pod *corev1.Pod) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		template := volume.Ephemeral.VolumeClaimTemplate.DeepCopy()
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: ownedBy(pod, template.ObjectMeta), Spec: template.Spec}
		claim.Name = pod.Name + "-" + volume.Name
		// The claim of a pod that a rollout replaces under the same name goes with that pod.
		if e.Held || inventory.Lookup[*corev1.PersistentVolumeClaim](c.inventory, pod.Namespace, claim.Name) == nil {
			c.inventory.Create(e, claim)
		}
	}
}

func (c *controllers) createDeviceClaims(e *inventory.Entry, pod *corev1.Pod) error {
	for _, wanted := range pod.Spec.ResourceClaims {
		created := slices.ContainsFunc(pod.Status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == wanted.Name })
		if created || wanted.ResourceClaimTemplateName == nil {
			continue
		}
		template := inventory.Lookup[*resourcev1.ResourceClaimTemplate](c.inventory, pod.Namespace, *wanted.ResourceClaimTemplateName)
		if template == nil {
			c.warnings.About(e, "ResourceClaimTemplate %q is not in the input", *wanted.ResourceClaimTemplateName)
			continue
		}
		if err := c.reserve(e, 0, template.Size()); err != nil {
			return err
		}
		spec := template.Spec.DeepCopy()
		claim := &resourcev1.ResourceClaim{ObjectMeta: ownedBy(pod, spec.ObjectMeta), Spec: spec.Spec}
		claim.GenerateName = pod.Name + "-" + wanted.Name + "-"
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "resource.kubernetes.io/pod-claim-name", wanted.Name)
		c.inventory.Create(e, claim)
		pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses,
			corev1.PodResourceClaimStatus{Name: wanted.Name, ResourceClaimName: new(claim.Name)})
	}
	return nil
}
