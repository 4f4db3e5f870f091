package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"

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
		switch v := &pod.Spec.Volumes[i]; {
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
		switch v := &pod.Spec.Volumes[i]; {
		case v.AWSElasticBlockStore != nil:
			disks = append(disks, facts.Disk{Kind: "awsElasticBlockStore", ID: v.AWSElasticBlockStore.VolumeID, ReadOnly: v.AWSElasticBlockStore.ReadOnly})
		case v.GCEPersistentDisk != nil:
			disks = append(disks, facts.Disk{Kind: "gcePersistentDisk", ID: v.GCEPersistentDisk.PDName, ReadOnly: v.GCEPersistentDisk.ReadOnly})
		case v.ISCSI != nil:
			disks = append(disks, facts.Disk{Kind: "iscsi", ID: v.ISCSI.IQN, ReadOnly: v.ISCSI.ReadOnly})
		case v.RBD != nil:
			disks = append(disks, facts.Disk{Kind: "rbd", ID: cmp.Or(v.RBD.RBDPool, "rbd") + "/" + v.RBD.RBDImage, ReadOnly: v.RBD.ReadOnly, Monitors: v.RBD.CephMonitors})
		}
	}
	return disks
}

func (st *storage) account(pod *Pod, sign int) {
	for _, use := range pod.claims {
		if name := (objectName{pod.Namespace, use.name}); sign > 0 {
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
			c.Owned, c.StorageClass, c.Binding = controllerOf(c.Object).uid == pod.UID, st.classOf(c.Object), facts.Immediate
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
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// fitClaims returns each claim's fit on a node, and the volume that it would take, if any.
func (st *storage) fitClaims(claims []facts.Claim, n *corev1.Node) ([]facts.ClaimFit, []*volume) {
	if len(claims) == 0 {
		return nil, nil
	}
	fits, taken := make([]facts.ClaimFit, len(claims)), make([]*volume, len(claims))
	var choosers []int
	for i, c := range claims {
		fit := &fits[i]
		*fit = facts.ClaimFit{Binding: c.Binding, Reachable: true, HasCapacity: true}
		if c.Volume != nil {
			fit.Reachable = st.volumes[c.Volume.Name].reaches(n)
		}
		if c.Binding != facts.Delayed {
			continue
		}
		fit.Provisionable, fit.HasCapacity = provisions(c.StorageClass, n), st.hasCapacity(c, n)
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
		fits[i].Matched = taken[i] != nil
	}
	return fits, taken
}

// match returns the volume that is meant for the claim, or else the smallest free one that suits it.
func (st *storage) match(claim *corev1.PersistentVolumeClaim, n *corev1.Node, taken []*volume) *volume {
	class := volumehelpers.GetPersistentVolumeClaimClass(claim)
	suits := func(pv *corev1.PersistentVolume) bool {
		if volumehelpers.GetPersistentVolumeClass(pv) != class {
			return false
		}
		anywhere := *pv // its affinity is compiled already
		anywhere.Spec.NodeAffinity = nil
		found, _ := volumehelpers.FindMatchingVolume(claim, []*corev1.PersistentVolume{&anywhere}, n, nil, true, true)
		return found != nil
	}
	var meant *volume
	for v := range st.claimedBy[nameOf(claim)] {
		if (meant == nil || v.Name < meant.Name) && suits(v.PersistentVolume) {
			meant = v
		}
	}
	for name := range st.promisedVolumes {
		promised, _ := st.promisedVolumes.get(name)
		if v := st.volumes[name]; meant == nil && v != nil && v.Spec.ClaimRef == nil && claimOf(promised) == nameOf(claim) && suits(promised) {
			meant = v
		}
	}
	if meant != nil && meant.reaches(n) {
		return meant
	} else if meant != nil {
		return nil
	}
	var best *volume
	for v := range st.unclaimed.candidates(n.Labels) {
		if best != nil && cmp.Or(v.Spec.Capacity.Storage().Cmp(*best.Spec.Capacity.Storage()), cmp.Compare(v.Name, best.Name)) >= 0 {
			continue
		}
		if _, promised := st.promisedVolumes[v.Name]; !promised && !slices.Contains(taken, v) && suits(v.PersistentVolume) && v.reaches(n) {
			best = v
		}
	}
	return best
}

func provisions(class *storagev1.StorageClass, n *corev1.Node) bool {
	if class.Provisioner == "" || class.Provisioner == volumehelpers.NotSupportedProvisioner {
		return false
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			value, has := n.Labels[r.Key]
			return !has || !slices.Contains(r.Values, value)
		})
	})
}

func (st *storage) hasCapacity(claim facts.Claim, n *corev1.Node) bool {
	size, sized := claim.Object.Spec.Resources.Requests[corev1.ResourceStorage]
	if !sized || !st.publishing[claim.StorageClass.Provisioner] {
		return true
	}
	for c := range st.capacityIndex.candidates(n.Labels) {
		most := cmp.Or(c.MaximumVolumeSize, c.Capacity)
		if c.StorageClassName == claim.StorageClass.Name && most != nil && most.Cmp(size) >= 0 && c.nodes.Matches(labels.Set(n.Labels)) {
			return true
		}
	}
	return false
}
