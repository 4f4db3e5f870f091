package memcluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
)

// bindVolume completes the binding between a volume and the claim that it names.
func (r *reconciler) bindVolume(volume *corev1.PersistentVolume) {
	ref := volume.Spec.ClaimRef
	claim := Get[*corev1.PersistentVolumeClaim](r.Cluster, ref.Namespace, ref.Name)
	if claim == nil || claim.Spec.VolumeName != "" || !volumehelpers.IsVolumeBoundToClaim(volume, claim) {
		return
	}
	volume = shallowCopy(volume)
	volume.Status.Phase = corev1.VolumeBound
	claim = claim.DeepCopy()
	claim.Spec.VolumeName = volume.Name
	claim.Status.Phase = corev1.ClaimBound
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
	r.Set(volume, claim)
}

// provision makes a volume for a claim that has a selected node.
func (r *reconciler) provision(claim *corev1.PersistentVolumeClaim) {
	class := Get[*storagev1.StorageClass](r.Cluster, "", volumehelpers.GetPersistentVolumeClaimClass(claim))
	if class == nil || class.Provisioner == "" || class.Provisioner == volumehelpers.NotSupportedProvisioner {
		return
	}
	name := "pvc-" + cmp.Or(string(claim.UID), claim.Namespace+"-"+claim.Name)
	if known := Get[*corev1.PersistentVolume](r.Cluster, "", name); known != nil {
		return
	}
	driver, err := csitranslation.New().GetCSINameFromInTreeName(class.Provisioner)
	if err != nil {
		driver = class.Provisioner
	}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Annotations: map[string]string{volumehelpers.AnnDynamicallyProvisioned: class.Provisioner},
		},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class.Name,
			Capacity:         claim.Spec.Resources.Requests,
			AccessModes:      claim.Spec.AccessModes,
			VolumeMode:       claim.Spec.VolumeMode,
			ClaimRef:         &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			NodeAffinity:     reach(claim, class),
		},
	}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}
	r.Set(volume)
}

// reach says which nodes reach a new volume; nil is all. Only the driver knows, so this assumes that a volume
// for many nodes reaches all the topologies of its class, and any other only the selected node.
func reach(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.VolumeNodeAffinity {
	modes := claim.Spec.AccessModes
	if !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
		return affinity(corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{selectedNode(claim)}},
		}})
	}
	terms := make([]corev1.NodeSelectorTerm, len(class.AllowedTopologies))
	for i, topology := range class.AllowedTopologies {
		for _, label := range topology.MatchLabelExpressions {
			in := corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOpIn, Values: label.Values}
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, in)
		}
	}
	return affinity(terms...)
}

func affinity(terms ...corev1.NodeSelectorTerm) *corev1.VolumeNodeAffinity {
	if len(terms) == 0 {
		return nil
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
}
