package clustertest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// claimNames is how many claims of each kind there are, and half the number of volumes.
const claimNames = 3

func (r *Random) claimName() string  { return fmt.Sprint("c", r.IntN(claimNames)) }
func (r *Random) volumeName() string { return fmt.Sprint("v", r.IntN(2*claimNames)) }
func (r *Random) className() string  { return pick(r, "local", "cloud") }

// addStorage gives some pods volumes, devices or a gang.
func (r *Random) addStorage(pod *corev1.Pod) {
	if r.chance(10) {
		disk := &corev1.GCEPersistentDiskVolumeSource{PDName: pick(r, "d1", "d2"), ReadOnly: r.chance(50)}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "disk", VolumeSource: corev1.VolumeSource{GCEPersistentDisk: disk}})
	}
	if pod.Namespace != "default" {
		return
	}
	for r.chance(30) {
		WithClaim(r.claimName(), pod)
	}
	if r.chance(20) {
		WithDevice(r.claimName(), pod)
	}
	if r.chance(8) {
		InGang("g", 1+r.IntN(2), pod)
	}
}

// storageBase is enough for most pods with volumes or devices to have a chance.
func (r *Random) storageBase() []runtime.Object {
	objects := []runtime.Object{Class("local"), Class("cloud"), DeviceClass()}
	for i := range claimNames {
		name := fmt.Sprint("c", i)
		objects = append(objects, r.claim(name), r.volume(), r.volume(), r.csiNode(), DeviceClaim(name, ""), Slice(r.NodeName()))
	}
	return objects
}

// storage returns an object about volumes, devices or disruption.
func (r *Random) storage() runtime.Object {
	switch r.IntN(13) {
	case 0, 1, 2:
		return r.claim(r.claimName())
	case 3, 4:
		return r.volume()
	case 5:
		class := Class(r.className())
		if r.chance(40) {
			class.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: "zone", Values: []string{"a"}}}}}
		}
		return class
	case 6:
		return r.csiNode()
	case 7:
		return &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: r.claimName()}, Spec: storagev1.VolumeAttachmentSpec{
			Attacher: Driver, NodeName: r.NodeName(), Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(r.volumeName())},
		}}
	case 8:
		return &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: Driver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(r.chance(70))}}
	case 9:
		return &storagev1.CSIStorageCapacity{
			ObjectMeta: inDefault(r.claimName()), StorageClassName: "cloud", Capacity: new(Resources(pick(r, "storage=1Mi", "storage=9Gi"))["storage"]),
			NodeTopology: &metav1.LabelSelector{MatchLabels: Labels(pick(r, "", "zone=a", "disk=ssd"))},
		}
	case 10:
		return DeviceClaim(r.claimName(), pick(r, "", r.NodeName()))
	case 11:
		return Slice(r.NodeName())
	}
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: inDefault(r.claimName()), Spec: policyv1.PodDisruptionBudgetSpec{Selector: r.selector()},
		Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: r.Int32N(2)},
	}
}

func (r *Random) claim(name string) *corev1.PersistentVolumeClaim {
	claim := Claim(name, r.className())
	if r.chance(25) {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	}
	if r.chance(15) {
		claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": r.NodeName()}
	}
	if r.chance(30) {
		return BoundTo(r.volumeName(), claim)
	}
	return claim
}

func (r *Random) volume() *corev1.PersistentVolume {
	volume := Volume(r.volumeName(), r.className(), r.NodeName())
	if r.chance(40) {
		volume.Spec.NodeAffinity = nil
	}
	if r.chance(20) {
		volume.Labels = Labels(corev1.LabelTopologyZone + "=a")
	}
	if r.chance(20) {
		volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "default", Name: r.claimName()}
	}
	return volume
}

func (r *Random) csiNode() *storagev1.CSINode {
	return &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: r.NodeName()}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
		{Name: Driver, Allocatable: &storagev1.VolumeNodeResources{Count: new(r.Int32N(3))}},
	}}}
}
