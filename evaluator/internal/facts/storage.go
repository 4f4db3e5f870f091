package facts

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// The values of Claim.Binding.
const (
	Bound     = "bound"
	Delayed   = "delayed"
	Immediate = "immediate"
)

// Claim is a PersistentVolumeClaim that the pod uses.
type Claim struct {
	Name         string                        `json:"name" doc:"The claim's name, in the pod's namespace."`
	Ephemeral    bool                          `json:"ephemeral" doc:"Whether it stands for a generic ephemeral volume."`
	Object       *corev1.PersistentVolumeClaim `json:"object,omitempty" doc:"The claim, if it exists."`
	Owned        bool                          `json:"owned" doc:"Whether the pod is its controller."`
	Binding      string                        `json:"binding" doc:"bound; delayed, if it waits for its first consumer; immediate, if it waits for anything else; empty if it does not exist."`
	Volume       *corev1.PersistentVolume      `json:"volume,omitempty" doc:"The volume that it is bound to, if that exists."`
	StorageClass *storagev1.StorageClass       `json:"storage_class,omitempty" doc:"Its class, if that exists."`
	Users        int64                         `json:"users" doc:"How many pods on nodes use it."`
}

// ClaimFit says what one claim could get on one node.
type ClaimFit struct {
	Binding       string `json:"binding" doc:"As in claims."`
	Reachable     bool   `json:"reachable" doc:"False if a bound claim's volume has a node affinity that the node fails, or if a delayed claim is being provisioned for another node."`
	Matched       bool   `json:"matched" doc:"Whether an existing volume here suits a delayed claim. Smaller claims choose first, and no two get the same."`
	Provisionable bool   `json:"provisionable" doc:"Whether a delayed claim's class has a provisioner, and allows the node's topology."`
	HasCapacity   bool   `json:"has_capacity" doc:"False if the class's driver publishes its capacity and has too little here for a delayed claim."`
	Class         string `json:"class" doc:"The name of a delayed claim's class."`
	Request       int64  `json:"request" doc:"The bytes that a delayed claim asks for."`
	Capacity      *int64 `json:"capacity,omitempty" doc:"The size of the matched volume, or else the capacity that the driver publishes for the class here, if the claim fits."`
}

// Disk is an inline volume of a kind that two pods on a node may be unable to share.
type Disk struct {
	Kind     string   `json:"kind" doc:"awsElasticBlockStore, gcePersistentDisk, iscsi or rbd."`
	ID       string   `json:"id" doc:"The volume ID, disk name or IQN; for rbd, pool/image."`
	ReadOnly bool     `json:"read_only" doc:"Whether it is mounted read-only."`
	Monitors []string `json:"monitors" doc:"The Ceph monitors of an rbd disk."`
}

// Attachments counts one CSI driver's distinct volumes on a node.
type Attachments struct {
	InUse int64  `json:"in_use" doc:"Those that the node's pods use, or that are still attached."`
	New   int64  `json:"new" doc:"Those that the pod would add."`
	Limit *int64 `json:"limit,omitempty" doc:"The most that the node's CSINode allows, if it says."`

	Installed bool `json:"installed" doc:"Whether the node's CSINode lists the driver."`
	Required  bool `json:"required" doc:"Whether the CSIDriver sets preventPodSchedulingIfMissing."`
}
