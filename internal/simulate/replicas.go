package simulate

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Replicas asks how many copies of a pod fit. The copies stand in for the pod
// and its siblings that have no node; those that have one stay.
type Replicas struct {
	Of    *corev1.Pod
	Count int
}

// Capacity is the answer to Replicas.
type Capacity struct {
	Pod       string `json:"pod"`
	Requested int    `json:"requested"`
	// Fit counts the copies that evict nobody, and ByEvicting the further ones that preemption makes room for.
	Fit        int `json:"fit"`
	ByEvicting int `json:"byEvicting,omitempty"`
	// Message says what stops the next copy.
	Message string `json:"message"`
}

// apply divides objects into the pods that the copies stand in for and the others, and makes the copies with their claims.
func (r Replicas) apply(objects []runtime.Object) (others, copied, copies []runtime.Object) {
	own := ownClaimsOf(r.Of, objects)
	for _, object := range objects {
		if pod, ok := object.(*corev1.Pod); ok && needsNode(pod) && family(pod) == family(r.Of) {
			copied = append(copied, pod)
		} else {
			others = append(others, object)
		}
	}
	for i := range r.Count {
		pod := *unplaced(r.Of)
		suffix := copyInfix + strconv.Itoa(i+1)
		pod.GenerateName = pod.Name + copyInfix
		pod.Status.NominatedNodeName = ""
		pod.Name += suffix
		pod.UID = evaluator.PodID(r.Of) + types.UID(suffix)
		pod.DeletionTimestamp = nil
		copies = append(append(copies, own.copyFor(&pod, i == 0 && needsNode(r.Of))...), &pod)
	}
	return others, copied, copies
}

// capacity reads the answer off the last outcomes, which are the copies'.
func (r Replicas) capacity(outcomes []Outcome) *Capacity {
	c := &Capacity{Pod: nameOf(r.Of), Requested: r.Count}
	for _, o := range outcomes[len(outcomes)-r.Count:] {
		switch {
		case o.Node != "" && o.displaces:
			c.ByEvicting++
		case o.Node != "":
			c.Fit++
		case c.Message == "":
			c.Message = o.Message
		}
	}
	return c
}

// ownClaims are those made for one pod from a template, of which each copy needs its own.
type ownClaims struct {
	volumes map[int]ownVolume                 // by index in the pod's volumes
	devices map[int]*resourcev1.ResourceClaim // by index in its claim statuses
}

type ownVolume struct {
	claim *corev1.PersistentVolumeClaim
	// provisioned is the claim's volume, if its class makes one at once for every claim.
	provisioned *corev1.PersistentVolume
}

func named[T metav1.Object](objects []runtime.Object, namespace, name string) (none T) {
	for _, object := range objects {
		if o, ok := object.(T); ok && o.GetName() == name && o.GetNamespace() == namespace {
			return o
		}
	}
	return none
}

func ownClaimsOf(pod *corev1.Pod, objects []runtime.Object) ownClaims {
	own := ownClaims{map[int]ownVolume{}, map[int]*resourcev1.ResourceClaim{}}
	for i := range pod.Spec.Volumes {
		claim := named[*corev1.PersistentVolumeClaim](objects, pod.Namespace, ownClaimName(pod, &pod.Spec.Volumes[i]))
		if claim == nil {
			continue
		}
		volume := named[*corev1.PersistentVolume](objects, "", claim.Spec.VolumeName)
		class := named[*storagev1.StorageClass](objects, "", volumehelpers.GetPersistentVolumeClaimClass(claim))
		delayed := class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
		if delayed || volume != nil && volume.Annotations[volumehelpers.AnnDynamicallyProvisioned] == "" {
			volume = nil
		}
		own.volumes[i] = ownVolume{claim, volume}
	}
	for i, status := range pod.Status.ResourceClaimStatuses {
		if status.ResourceClaimName == nil {
			continue
		}
		if claim := named[*resourcev1.ResourceClaim](objects, pod.Namespace, *status.ResourceClaimName); claim != nil {
			own.devices[i] = claim
		}
	}
	return own
}

// ownClaimName is empty unless the volume is ephemeral, or comes from a StatefulSet's template.
func ownClaimName(pod *corev1.Pod, v *corev1.Volume) string {
	owner, fromSet := metav1.GetControllerOfNoCopy(pod), v.Name+"-"+pod.Name
	switch {
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, v)
	case v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == fromSet && owner != nil && owner.Kind == "StatefulSet":
		return fromSet
	}
	return ""
}

// copyFor points a copy at claims of its own, and returns them. The first copy of a
// pending pod takes its place, and so keeps the claims that would outlive that.
func (own ownClaims) copyFor(pod *corev1.Pod, replacesOriginal bool) (made []runtime.Object) {
	if len(own.volumes)+len(own.devices) == 0 {
		return nil
	}
	pod.Spec.Volumes = slices.Clone(pod.Spec.Volumes)
	pod.Status.ResourceClaimStatuses = slices.Clone(pod.Status.ResourceClaimStatuses)
	for i := range pod.Spec.Volumes {
		v, original := &pod.Spec.Volumes[i], own.volumes[i]
		if original.claim == nil || replacesOriginal && v.Ephemeral == nil {
			continue
		}
		name := ephemeral.VolumeClaimName(pod, v)
		if v.Ephemeral == nil {
			v.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name, ReadOnly: v.PersistentVolumeClaim.ReadOnly}
		}
		made = append(made, original.copyAs(claimMeta(pod, original.claim, name))...)
	}
	for i := range pod.Status.ResourceClaimStatuses {
		if status, original := &pod.Status.ResourceClaimStatuses[i], own.devices[i]; original != nil {
			status.ResourceClaimName = new(pod.Name + "-" + status.Name)
			made = append(made, &resourcev1.ResourceClaim{ObjectMeta: claimMeta(pod, original, *status.ResourceClaimName), Spec: original.Spec})
		}
	}
	return made
}

func claimMeta(pod *corev1.Pod, original metav1.Object, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: name, UID: pod.UID + types.UID("/"+name), Labels: original.GetLabels(),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
	}
}

func (o ownVolume) copyAs(meta metav1.ObjectMeta) []runtime.Object {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: o.claim.Spec}
	claim.Spec.StorageClassName = new(volumehelpers.GetPersistentVolumeClaimClass(o.claim))
	claim.Spec.VolumeName = ""
	claim.Status.Phase = corev1.ClaimPending
	if o.provisioned == nil {
		return []runtime.Object{claim}
	}
	volume := o.provisioned.DeepCopy()
	volume.Name += "-" + claim.Name
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	if volume.Spec.CSI != nil {
		volume.Spec.CSI.VolumeHandle = volume.Name
	}
	claim.Spec.VolumeName = volume.Name
	claim.Status.Phase = corev1.ClaimBound
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
	return []runtime.Object{claim, volume}
}
