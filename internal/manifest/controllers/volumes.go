package controllers

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// assumedDriver provisions for a class that is not in the input.
const assumedDriver = "assumed.policy-scheduler.invalid"

// volumeBinder stands in for the PersistentVolume controller and the provisioners.
type volumeBinder struct {
	inventory *inventory.Inventory
	warnings  *inventory.Warnings
	byClass   map[string][]*corev1.PersistentVolume // those with no claimRef at the start
	meantFor  map[inventory.Key][]*corev1.PersistentVolume
	usedOn    map[inventory.Key]*corev1.Node // by claim, for pods that have a node
	// Files that say nothing of classes, or of volumes, are taken to rely on a cluster that has them.
	knowsClasses, knowsVolumes bool
}

// BindClaims binds the claims written by hand that would not wait for the scheduler.
func BindClaims(inv *inventory.Inventory, warn *inventory.Warnings) {
	b := volumeBinder{
		inventory: inv, warnings: warn, byClass: map[string][]*corev1.PersistentVolume{},
		meantFor: map[inventory.Key][]*corev1.PersistentVolume{}, usedOn: map[inventory.Key]*corev1.Node{},
	}
	var naming, others []*inventory.Entry
	for _, e := range inv.All() {
		b.note(e)
		claim, ok := e.Object.(*corev1.PersistentVolumeClaim)
		switch {
		case !ok || e.Exported || e.Unbound || claim.DeletionTimestamp != nil:
		case claim.Spec.VolumeName != "":
			naming = append(naming, e)
		default:
			others = append(others, e)
		}
	}
	for _, e := range naming {
		b.bindNamed(e, e.Object.(*corev1.PersistentVolumeClaim))
	}
	for _, e := range others {
		b.bindAny(e, e.Object.(*corev1.PersistentVolumeClaim))
	}
}

func (b *volumeBinder) note(e *inventory.Entry) {
	b.knowsClasses, b.knowsVolumes = b.knowsClasses || e.Live, b.knowsVolumes || e.Live
	switch o := e.Object.(type) {
	case *storagev1.StorageClass:
		b.knowsClasses = true
	case *corev1.PersistentVolume:
		b.knowsVolumes = true
		if ref := o.Spec.ClaimRef; ref != nil {
			claim := claimKey(ref.Namespace, ref.Name)
			b.meantFor[claim] = append(b.meantFor[claim], o)
		} else {
			class := volumehelpers.GetPersistentVolumeClass(o)
			b.byClass[class] = append(b.byClass[class], o)
		}
	case *corev1.Pod:
		for _, v := range o.Spec.Volumes {
			if v.PersistentVolumeClaim != nil && o.Spec.NodeName != "" {
				b.usedOn[claimKey(o.Namespace, v.PersistentVolumeClaim.ClaimName)] = inventory.Lookup[*corev1.Node](b.inventory, "", o.Spec.NodeName)
			}
		}
	}
}

func claimKey(namespace, name string) inventory.Key {
	return inventory.Key{Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name}
}

func (b *volumeBinder) bindNamed(e *inventory.Entry, claim *corev1.PersistentVolumeClaim) {
	volume := inventory.Lookup[*corev1.PersistentVolume](b.inventory, "", claim.Spec.VolumeName)
	completed := metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnBindCompleted)
	switch {
	case volume == nil && completed:
	case volume == nil && !b.knowsVolumes:
		b.warnings.About(e, "the input has no PersistentVolumes, so every node is taken to reach this claim's")
		b.provision(e, claim, &storagev1.StorageClass{Provisioner: assumedDriver})
	case volume == nil:
		b.warnings.About(e, "PersistentVolume %q is not in the input, so the claim stays unbound", claim.Spec.VolumeName)
	case volumehelpers.IsVolumeBoundToClaim(volume, claim),
		volume.Spec.ClaimRef == nil && (completed || claim.Status.Phase == corev1.ClaimBound || bestVolume(claim, nil, volume) != nil):
		bind(claim, volume)
	case !completed:
		b.warnings.About(e, "PersistentVolume %q is taken, or differs in class, size or modes, so the claim stays unbound", volume.Name)
	}
}

func (b *volumeBinder) bindAny(e *inventory.Entry, claim *corev1.PersistentVolumeClaim) {
	name := volumehelpers.GetPersistentVolumeClaimClass(claim)
	class, node := inventory.Lookup[*storagev1.StorageClass](b.inventory, "", name), b.usedOn[e.Key()]
	delayed := class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	volume := bestVolume(claim, nil, b.meantFor[e.Key()]...)
	if volume == nil && (!delayed || node != nil) {
		volume = bestVolume(claim, node, b.byClass[name]...)
	}
	wantsNoClass := name == "" && claim.Spec.StorageClassName != nil
	switch {
	case volume != nil:
		bind(claim, volume)
	case delayed && node != nil:
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnSelectedNode, node.Name)
	case delayed:
	case class != nil && class.Provisioner != "" && class.Provisioner != volumehelpers.NotSupportedProvisioner:
		b.provision(e, claim, class)
	case !b.knowsClasses && !wantsNoClass && len(b.byClass[name]) == 0:
		b.warnings.About(e, "the input has no StorageClasses, so the claim is taken to get a volume that every node reaches")
		b.provision(e, claim, &storagev1.StorageClass{Provisioner: assumedDriver})
	case class == nil && name != "":
		b.warnings.About(e, "StorageClass %q is not in the input and no volume suits the claim, so it stays unbound", name)
	default:
		b.warnings.About(e, "no volume suits the claim and no class provisions one, so it stays unbound")
	}
}

// bestVolume returns the one that is meant for the claim, or else the smallest that suits it. node may be nil.
func bestVolume(claim *corev1.PersistentVolumeClaim, node *corev1.Node, volumes ...*corev1.PersistentVolume) *corev1.PersistentVolume {
	volumes = slices.DeleteFunc(slices.Clone(volumes), func(v *corev1.PersistentVolume) bool { return !volumehelpers.CheckAccessModes(claim, v) })
	best, _ := volumehelpers.FindMatchingVolume(claim, volumes, node, nil, false, true) // a malformed selector matches nothing
	return best
}

func bind(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) {
	volume.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: claim.Kind, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	volume.Status.Phase = corev1.VolumeBound
	claim.Spec.VolumeName, claim.Status.Phase = volume.Name, corev1.ClaimBound
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
}

// provision makes a volume that all the class's topologies reach, since nobody can know which the provisioner would pick.
func (b *volumeBinder) provision(e *inventory.Entry, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) {
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        cmp.Or(claim.Spec.VolumeName, "pvc-"+string(claim.UID)),
			Annotations: map[string]string{volumehelpers.AnnDynamicallyProvisioned: class.Provisioner},
		},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: volumehelpers.GetPersistentVolumeClaimClass(claim), Capacity: claim.Spec.Resources.Requests.DeepCopy(),
			AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode,
		},
	}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: class.Provisioner, VolumeHandle: volume.Name}
	var terms []corev1.NodeSelectorTerm
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, r := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOpIn, Values: r.Values})
		}
		terms = append(terms, term)
	}
	if terms != nil {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	}
	b.inventory.Create(e, volume)
	bind(claim, volume)
}
