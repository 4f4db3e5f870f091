package simulate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// deviceClaims knows which ResourceClaims the pods on nodes use.
type deviceClaims struct {
	byPod map[types.UID][]*resourcev1.ResourceClaim
	users map[*resourcev1.ResourceClaim][]types.UID
}

// newDeviceClaims goes by both the pods' references and the claims' reservations, since files written by hand may have only one.
func newDeviceClaims(objects []runtime.Object) deviceClaims {
	d := deviceClaims{byPod: map[types.UID][]*resourcev1.ResourceClaim{}, users: map[*resourcev1.ResourceClaim][]types.UID{}}
	for _, claim := range objectsOf[*resourcev1.ResourceClaim](objects) {
		for _, consumer := range claim.Status.ReservedFor {
			d.add(claim, consumer.UID)
		}
	}
	claims := byName[*resourcev1.ResourceClaim](objects)
	for _, pod := range podsOf(objects) {
		if pod.Spec.NodeName == "" || evaluator.Finished(pod) {
			continue
		}
		for _, name := range deviceClaimNames(pod) {
			if claim := claims[types.NamespacedName{Namespace: pod.Namespace, Name: name}]; claim != nil {
				d.add(claim, evaluator.PodID(pod))
			}
		}
	}
	return d
}

func deviceClaimNames(pod *corev1.Pod) []string {
	var names []string
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err == nil && name != nil {
			names = append(names, *name)
		}
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		names = append(names, extended.ResourceClaimName)
	}
	return names
}

func (d deviceClaims) add(claim *resourcev1.ResourceClaim, user types.UID) {
	if !slices.Contains(d.byPod[user], claim) {
		d.byPod[user] = append(d.byPod[user], claim)
		d.users[claim] = append(d.users[claim], user)
	}
}

func (d deviceClaims) of(pod *corev1.Pod) []*resourcev1.ResourceClaim {
	return d.byPod[evaluator.PodID(pod)]
}

// release returns a claim as it is once some pods have left their nodes. It keeps its devices only if
// another user stays. The result is nil if the claim was made for a pod's extended resources, and so goes with the pod.
func (d deviceClaims) release(claim *resourcev1.ResourceClaim, leaves func(types.UID) bool) *resourcev1.ResourceClaim {
	users := d.users[claim]
	if !slices.ContainsFunc(users, leaves) {
		return claim
	}
	released := *claim
	if slices.ContainsFunc(users, func(user types.UID) bool { return !leaves(user) }) {
		leaving := func(consumer resourcev1.ResourceClaimConsumerReference) bool { return leaves(consumer.UID) }
		released.Status.ReservedFor = slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), leaving)
		return &released
	}
	if metav1.HasAnnotation(claim.ObjectMeta, resourcev1.ExtendedResourceClaimAnnotation) {
		return nil
	}
	released.Status = resourcev1.ResourceClaimStatus{}
	return &released
}

// reserveDevices completes the reservations of claims written by hand, so that the cluster frees them when their pods go.
func reserveDevices(cluster *memcluster.Cluster, objects []runtime.Object) {
	devices := newDeviceClaims(objects)
	for _, pod := range podsOf(objects) {
		id := evaluator.PodID(pod)
		for _, claim := range devices.of(pod) {
			claim = memcluster.Get[*resourcev1.ResourceClaim](cluster, claim.Namespace, claim.Name)
			isPod := func(consumer resourcev1.ResourceClaimConsumerReference) bool { return consumer.UID == id }
			if claim.Status.Allocation == nil || slices.ContainsFunc(claim.Status.ReservedFor, isPod) {
				continue
			}
			reserved := *claim
			consumer := resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: id}
			reserved.Status.ReservedFor = append(slices.Clone(claim.Status.ReservedFor), consumer)
			cluster.Set(&reserved)
		}
	}
}

// volumes finds the storage of pods.
type volumes struct{ cluster *memcluster.Cluster }

// claimsOf returns those of a pod's claims that exist. The ephemeral ones are deleted with the pod.
func (v volumes) claimsOf(pod *corev1.Pod) (lasting, ephemerals []*corev1.PersistentVolumeClaim) {
	add := func(claims []*corev1.PersistentVolumeClaim, name string) []*corev1.PersistentVolumeClaim {
		if claim := memcluster.Get[*corev1.PersistentVolumeClaim](v.cluster, pod.Namespace, name); claim != nil {
			return append(claims, claim)
		}
		return claims
	}
	for i := range pod.Spec.Volumes {
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			lasting = add(lasting, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			ephemerals = add(ephemerals, ephemeral.VolumeClaimName(pod, volume))
		}
	}
	return lasting, ephemerals
}

// volumeOf is nil for a claim that has none.
func (v volumes) volumeOf(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	return memcluster.Get[*corev1.PersistentVolume](v.cluster, "", claim.Spec.VolumeName)
}

func (v volumes) waitsForConsumer(claim *corev1.PersistentVolumeClaim) bool {
	class := memcluster.Get[*storagev1.StorageClass](v.cluster, "", volumehelpers.GetPersistentVolumeClaimClass(claim))
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// tieToNode reports whether the pod has a lasting volume that none of the other nodes reaches, such as a local disk.
func (v volumes) tieToNode(pod *corev1.Pod, nodes []*corev1.Node) bool {
	lasting, _ := v.claimsOf(pod)
	for _, claim := range lasting {
		volume := v.volumeOf(claim)
		if volume == nil && claim.Annotations[volumehelpers.AnnSelectedNode] == pod.Spec.NodeName && !servesManyNodes(claim.Spec.AccessModes) {
			return true // the cluster in memory makes such a volume for the selected node alone
		}
		if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
			continue
		}
		if !selectsAnother(volume.Spec.NodeAffinity.Required, nodes, pod.Spec.NodeName) {
			return true
		}
	}
	return false
}

// selectsAnother reports whether a selector matches any node but the named one.
func selectsAnother(selector *corev1.NodeSelector, nodes []*corev1.Node, name string) bool {
	compiled := nodeaffinity.NewLazyErrorNodeSelector(selector)
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		matches, _ := compiled.Match(node) // a term that does not parse matches nothing
		return matches && node.Name != name
	})
}

// attachesToOneNode reports whether a claim's volume must be detached from one node before another can mount it.
func (v volumes) attachesToOneNode(claim *corev1.PersistentVolumeClaim) bool {
	volume := v.volumeOf(claim)
	if volume == nil || volume.Spec.CSI == nil || len(volume.Spec.AccessModes) == 0 || servesManyNodes(volume.Spec.AccessModes) {
		return false
	}
	driver := memcluster.Get[*storagev1.CSIDriver](v.cluster, "", volume.Spec.CSI.Driver)
	return driver == nil || driver.Spec.AttachRequired == nil || *driver.Spec.AttachRequired
}

// renew makes an ephemeral claim look like the one that a replacement of its pod would get.
func (v volumes) renew(claim *corev1.PersistentVolumeClaim) {
	volume := v.volumeOf(claim)
	delayed := v.waitsForConsumer(claim)
	if delayed {
		v.cluster.Set(unbound(claim))
	}
	if volume == nil {
		return
	}
	provisioned := metav1.HasAnnotation(volume.ObjectMeta, volumehelpers.AnnDynamicallyProvisioned)
	switch {
	case delayed && provisioned, delayed && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain:
		v.cluster.Delete(volume)
	case delayed:
		v.cluster.Set(unclaimed(volume))
	case provisioned:
		// The new volume is made before the pod is placed, and nobody can know where.
		anywhere := *volume
		anywhere.Spec.NodeAffinity = nil
		v.cluster.Set(&anywhere)
	}
}

// unbound returns a claim as it was before it had a volume or a selected node.
func unbound(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	fresh := *claim
	fresh.Annotations = maps.Clone(claim.Annotations)
	for _, key := range []string{volumehelpers.AnnSelectedNode, volumehelpers.AnnBindCompleted, volumehelpers.AnnBoundByController} {
		delete(fresh.Annotations, key)
	}
	fresh.Spec.VolumeName = ""
	fresh.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
	return &fresh
}

// unclaimed returns a volume as it was before a claim took it.
func unclaimed(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	fresh := *volume
	fresh.Spec.ClaimRef = nil
	fresh.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable}
	return &fresh
}

func servesManyNodes(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}
