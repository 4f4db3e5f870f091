package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

func isBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnBindCompleted)
}

func (s *Store) claimFacts(pod *Use) (claims []facts.Claim) {
	for _, use := range pod.claims {
		name := lookup.In(pod.namespace, use.name)
		c := facts.Claim{Name: use.name, Ephemeral: use.ephemeral, Object: s.claim(name), Users: int64(len(s.users[name]))}
		if c.Object != nil {
			c.Owned = lookup.ControllerOf(c.Object) == pod.uid
			c.StorageClass = s.classOf(c.Object)
			c.Binding = facts.Immediate
			if isBound(c.Object) {
				c.Binding = facts.Bound
				if v := s.volumes[c.Object.Spec.VolumeName]; v != nil {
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
func (s *Store) fitClaims(claims []facts.Claim, n *corev1.Node) ([]facts.ClaimFit, []*volume) {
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
			fit.Reachable = s.volumes[c.Volume.Name].reaches(n)
		}
		if c.Binding != facts.Delayed {
			continue
		}
		fit.Provisionable = provisions(c.StorageClass, n)
		fit.Class = c.StorageClass.Name
		fit.Request = storageBytes(c.Object.Spec.Resources.Requests.Storage())
		fit.Capacity, fit.HasCapacity = s.capacityFor(c, n)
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
		taken[i] = s.match(claims[i].Object, n, taken)
		if taken[i] != nil {
			fits[i].Matched = true
			fits[i].Capacity = new(storageBytes(taken[i].Spec.Capacity.Storage()))
		}
	}
	return fits, taken
}

// match returns the volume that is meant for the claim, or else the smallest free one that suits it.
// It returns nil if the node cannot reach the former, or there is neither.
func (s *Store) match(claim *corev1.PersistentVolumeClaim, n *corev1.Node, taken []*volume) *volume {
	if meant := s.meantFor(claim, n); meant != nil {
		if !meant.reaches(n) {
			return nil
		}
		return meant
	}
	var best *volume
	for v := range s.unclaimed.Candidates(n.Labels) {
		if best != nil && compareVolumes(v, best) >= 0 {
			continue
		}
		_, promised := s.promisedVolumes[v.Name]
		if !promised && !slices.Contains(taken, v) && suits(v.PersistentVolume, claim, n) && v.reaches(n) {
			best = v
		}
	}
	return best
}

// meantFor returns a suitable volume whose claimRef names the claim, or will once a reservation is written.
func (s *Store) meantFor(claim *corev1.PersistentVolumeClaim, n *corev1.Node) *volume {
	var meant *volume
	for v := range s.claimedBy[lookup.NameOf(claim)] {
		if (meant == nil || v.Name < meant.Name) && suits(v.PersistentVolume, claim, n) {
			meant = v
		}
	}
	if meant != nil {
		return meant
	}
	for name := range s.promisedVolumes {
		promised, _ := s.promisedVolumes.Get(name)
		v := s.volumes[name]
		if v != nil && v.Spec.ClaimRef == nil && claimOf(promised) == lookup.NameOf(claim) && suits(promised, claim, n) {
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
func (s *Store) capacityFor(claim facts.Claim, n *corev1.Node) (bytes *int64, enough bool) {
	size, sized := claim.Object.Spec.Resources.Requests[corev1.ResourceStorage]
	publishes := ptr.Deref(s.drivers[claim.StorageClass.Provisioner].StorageCapacity, false)
	if !sized || !publishes {
		return nil, true
	}
	for c := range s.capacityIndex.Candidates(n.Labels) {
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
	return facts.AmountOf(corev1.ResourceStorage, *quantity)
}
