package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Use is the volumes that one pod names. It is read-only. A pod that has none has a nil Use.
type Use struct {
	uid       types.UID
	namespace string
	claims    []claimUse
	disks     []facts.Disk
	inline    []handle
}

// UseOf returns what a pod names, or nil.
func UseOf(uid types.UID, pod *corev1.Pod) *Use {
	claims, disks, inline := claimUsesOf(pod), disksOf(pod), inlineHandlesOf(pod)
	if len(claims)+len(disks)+len(inline) == 0 {
		return nil
	}
	return &Use{uid: uid, namespace: pod.Namespace, claims: claims, disks: disks, inline: inline}
}

// Disks returns the pod's inline disks. u may be nil.
func (u *Use) Disks() []facts.Disk {
	if u == nil {
		return nil
	}
	return u.disks
}

// HasClaim reports whether the pod names a claim. u may be nil.
func (u *Use) HasClaim(claim lookup.Name) bool {
	named := func(use claimUse) bool { return use.name == claim.Name }
	return u != nil && u.namespace == claim.Namespace && slices.ContainsFunc(u.claims, named)
}

// Arrive counts a pod's volumes, which may be nil, on a node.
func (s *Store) Arrive(u *Use, node string) {
	if u == nil {
		return
	}
	for _, use := range u.claims {
		name := lookup.In(u.namespace, use.name)
		if s.users[name] == nil {
			s.users[name] = map[*Use]string{}
		}
		s.users[name][u] = node
	}
	lookup.Add(s.usedOn, node, u)
	delete(s.attached, node)
}

// Leave undoes Arrive.
func (s *Store) Leave(u *Use, node string) {
	if u == nil {
		return
	}
	for _, use := range u.claims {
		name := lookup.In(u.namespace, use.name)
		delete(s.users[name], u)
		lookup.Put(s.users, name, s.users[name], len(s.users[name]) > 0)
	}
	lookup.Remove(s.usedOn, node, u)
	delete(s.attached, node)
}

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
