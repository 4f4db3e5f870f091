package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// claimUse is a claim that a pod names.
type claimUse struct {
	name      string
	ephemeral bool
}

func claimUsesOf(pod *corev1.Pod) (uses []claimUse) {
	for i := range pod.Spec.Volumes {
		var use claimUse
		v := &pod.Spec.Volumes[i]
		switch {
		case v.PersistentVolumeClaim != nil:
			use = claimUse{name: v.PersistentVolumeClaim.ClaimName}
		case v.Ephemeral != nil:
			use = claimUse{ephemeral.VolumeClaimName(pod, v), true}
		default:
			continue
		}
		if !slices.ContainsFunc(uses, func(known claimUse) bool { return known.name == use.name }) {
			uses = append(uses, use)
		}
	}
	return uses
}

func disksOf(pod *corev1.Pod) (disks []facts.Disk) {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		switch {
		case v.AWSElasticBlockStore != nil:
			ebs := v.AWSElasticBlockStore
			disks = append(disks, facts.Disk{Kind: "awsElasticBlockStore", ID: ebs.VolumeID, ReadOnly: ebs.ReadOnly})
		case v.GCEPersistentDisk != nil:
			pd := v.GCEPersistentDisk
			disks = append(disks, facts.Disk{Kind: "gcePersistentDisk", ID: pd.PDName, ReadOnly: pd.ReadOnly})
		case v.ISCSI != nil:
			disks = append(disks, facts.Disk{Kind: "iscsi", ID: v.ISCSI.IQN, ReadOnly: v.ISCSI.ReadOnly})
		case v.RBD != nil:
			id := cmp.Or(v.RBD.RBDPool, "rbd") + "/" + v.RBD.RBDImage
			disks = append(disks, facts.Disk{Kind: "rbd", ID: id, ReadOnly: v.RBD.ReadOnly, Monitors: v.RBD.CephMonitors})
		}
	}
	return disks
}

func (st *storage) account(pod *Pod, sign int) {
	for _, use := range pod.claims {
		name := objectName{pod.Namespace, use.name}
		if sign > 0 {
			addTo(st.users, name, pod)
		} else {
			removeFrom(st.users, name, pod)
		}
	}
}

func isBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnBindCompleted)
}

func (st *storage) claimFacts(pod *Pod) (claims []facts.Claim) {
	for _, use := range pod.claims {
		name := objectName{pod.Namespace, use.name}
		c := facts.Claim{Name: use.name, Ephemeral: use.ephemeral, Object: st.claim(name), Users: int64(len(st.users[name]))}
		if c.Object != nil {
			c.Owned = controllerOf(c.Object).uid == pod.UID
			c.StorageClass = st.classOf(c.Object)
			c.Binding = facts.Immediate
			if isBound(c.Object) {
				c.Binding = facts.Bound
				if v := st.volumes[c.Object.Spec.VolumeName]; v != nil {
					c.Volume = v.PersistentVolume
				}
			} else if c.Object.Spec.VolumeName == "" && waitsForConsumer(c.StorageClass) {
				c.Binding = facts.Delayed
			}
		}
		claims = append(claims, c)
	}
	return claims
}

func waitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil &&
		*class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// fitClaims returns each claim's fit on a node, and the volume that it would take, if any.
func (st *storage) fitClaims(claims []facts.Claim, n *corev1.Node) ([]facts.ClaimFit, []*volume) {
	if len(claims) == 0 {
		return nil, nil
	}
	fits := make([]facts.ClaimFit, len(claims))
	taken := make([]*volume, len(claims))
	var choosers []int // the delayed claims that may take an existing volume, smallest first
	for i, c := range claims {
		fit := &fits[i]
		*fit = facts.ClaimFit{Binding: c.Binding, Reachable: true, HasCapacity: true}
		if c.Volume != nil {
			fit.Reachable = st.volumes[c.Volume.Name].reaches(n)
		}
		if c.Binding != facts.Delayed {
			continue
		}
		fit.Provisionable = provisions(c.StorageClass, n)
		fit.Class = c.StorageClass.Name
		fit.Request = storageBytes(c.Object.Spec.Resources.Requests.Storage())
		fit.Capacity, fit.HasCapacity = st.capacityFor(c, n)
		if selected, ok := c.Object.Annotations[volumehelpers.AnnSelectedNode]; ok {
			fit.Reachable = selected == n.Name
		} else {
			choosers = append(choosers, i)
		}
	}
	slices.SortStableFunc(choosers, func(a, b int) int {
		return claims[a].Object.Spec.Resources.Requests.Storage().Cmp(*claims[b].Object.Spec.Resources.Requests.Storage())
	})
	for _, i := range choosers {
		taken[i] = st.match(claims[i].Object, n, taken)
		if taken[i] != nil {
			fits[i].Matched = true
			fits[i].Capacity = new(storageBytes(taken[i].Spec.Capacity.Storage()))
		}
	}
	return fits, taken
}

// match returns the volume that is meant for the claim, or else the smallest free one that suits it.
// It returns nil if the node cannot reach the former, or there is neither.
func (st *storage) match(claim *corev1.PersistentVolumeClaim, n *corev1.Node, taken []*volume) *volume {
	if meant := st.meantFor(claim, n); meant != nil {
		if !meant.reaches(n) {
			return nil
		}
		return meant
	}
	var best *volume
	for v := range st.unclaimed.candidates(n.Labels) {
		if best != nil && compareVolumes(v, best) >= 0 {
			continue
		}
		_, promised := st.promisedVolumes[v.Name]
		if !promised && !slices.Contains(taken, v) && suits(v.PersistentVolume, claim, n) && v.reaches(n) {
			best = v
		}
	}
	return best
}

// meantFor returns a suitable volume whose claimRef names the claim, or will once a reservation is written.
func (st *storage) meantFor(claim *corev1.PersistentVolumeClaim, n *corev1.Node) *volume {
	var meant *volume
	for v := range st.claimedBy[nameOf(claim)] {
		if (meant == nil || v.Name < meant.Name) && suits(v.PersistentVolume, claim, n) {
			meant = v
		}
	}
	if meant != nil {
		return meant
	}
	for name := range st.promisedVolumes {
		promised, _ := st.promisedVolumes.get(name)
		v := st.volumes[name]
		if v != nil && v.Spec.ClaimRef == nil && claimOf(promised) == nameOf(claim) && suits(promised, claim, n) {
			return v
		}
	}
	return nil
}

// suits reports whether a volume could serve a claim. It leaves node affinity to volume.reaches, which has it compiled.
func suits(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim, n *corev1.Node) bool {
	if volumehelpers.GetPersistentVolumeClass(pv) != volumehelpers.GetPersistentVolumeClaimClass(claim) {
		return false
	}
	anywhere := *pv
	anywhere.Spec.NodeAffinity = nil
	const delayBinding, heedAttributesClass = true, true
	volumes := []*corev1.PersistentVolume{&anywhere}
	found, _ := volumehelpers.FindMatchingVolume(claim, volumes, n, nil, delayBinding, heedAttributesClass)
	return found != nil
}

// compareVolumes puts the smaller first, and orders equals by name.
func compareVolumes(a, b *volume) int {
	return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
}

// provisions reports whether a class can make a volume for a node.
func provisions(class *storagev1.StorageClass, n *corev1.Node) bool {
	if class.Provisioner == "" || class.Provisioner == volumehelpers.NotSupportedProvisioner {
		return false
	}
	allowsNode := func(term corev1.TopologySelectorTerm) bool { return inTopology(term, n) }
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, allowsNode)
}

func inTopology(term corev1.TopologySelectorTerm, n *corev1.Node) bool {
	for _, requirement := range term.MatchLabelExpressions {
		value, has := n.Labels[requirement.Key]
		if !has || !slices.Contains(requirement.Values, value) {
			return false
		}
	}
	return len(term.MatchLabelExpressions) > 0 // an empty term matches nothing
}

// capacityFor reports whether a claim can be provisioned for a node, as far as its driver publishes its capacity.
// It also returns the largest published capacity that the claim fits in, if there is one.
func (st *storage) capacityFor(claim facts.Claim, n *corev1.Node) (bytes *int64, enough bool) {
	size, sized := claim.Object.Spec.Resources.Requests[corev1.ResourceStorage]
	publishes := ptr.Deref(st.drivers[claim.StorageClass.Provisioner].StorageCapacity, false)
	if !sized || !publishes {
		return nil, true
	}
	for c := range st.capacityIndex.candidates(n.Labels) {
		most := cmp.Or(c.MaximumVolumeSize, c.Capacity)
		fits := most != nil && most.Cmp(size) >= 0
		if c.StorageClassName != claim.StorageClass.Name || !fits || !c.nodes.Matches(labels.Set(n.Labels)) {
			continue
		}
		enough = true
		if c.Capacity != nil {
			bytes = new(max(ptr.Deref(bytes, 0), storageBytes(c.Capacity)))
		}
	}
	return bytes, enough
}

func storageBytes(quantity *resource.Quantity) int64 {
	return amountOf(corev1.ResourceStorage, *quantity)
}
