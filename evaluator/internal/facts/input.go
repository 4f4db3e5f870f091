// Package facts defines the document that policies read. The structs here are
// the one definition behind the Rego schema, the CEL types and the reference page.
package facts

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Input is what a rule sees of one pod and one node. Everything it points to is
// shared and read-only. The scope tag says what a field depends on; see Scope.
type Input struct {
	Pod               *corev1.Pod           `json:"pod" scope:"pod" doc:"The pod being placed, spelled as in kubectl get -o json."`
	PodNamespace      *corev1.Namespace     `json:"pod_namespace" scope:"pod" doc:"The pod's Namespace object."`
	Owners            []Owner               `json:"owners" scope:"pod" doc:"The pod's controllers, nearest first: a Job, then its CronJob."`
	Requests          Amounts               `json:"requests" scope:"pod" doc:"The pod's effective requests. cpu, memory and pods are always present. Devices from claims are under deviceclass.resource.kubernetes.io/CLASS."`
	Limits            Amounts               `json:"limits" scope:"pod" doc:"The pod's effective limits. cpu and memory are always present."`
	ScoringRequests   Amounts               `json:"scoring_requests" scope:"pod" doc:"As requests, but a container that names no cpu counts as 100m and one that names no memory as 200Mi."`
	HostPorts         []Port                `json:"host_ports" scope:"pod" doc:"The host ports of the pod's containers and sidecars."`
	Images            []Image               `json:"images" scope:"pod" doc:"One entry for each init container and container."`
	SpreadSelector    *metav1.LabelSelector `json:"spread_selector,omitempty" scope:"pod" doc:"The selectors of the Services that select the pod and of its ReplicaSet, StatefulSet or ReplicationController, in one; absent if there are none."`
	Claims            []Claim               `json:"claims" scope:"pod" doc:"The pod's PersistentVolumeClaims, those of ephemeral volumes included."`
	Disks             []Disk                `json:"disks" scope:"pod" doc:"The pod's inline disks."`
	DeviceClaims      []DeviceClaim         `json:"device_claims" scope:"pod" doc:"The pod's ResourceClaims."`
	DeviceResources   []string              `json:"device_resources" scope:"pod" doc:"The keys of requests that name a DeviceClass, or an extended resource that one backs. On a node that does not list one, it comes from devices."`
	PodGroup          *PodGroup             `json:"pod_group,omitempty" scope:"pod" doc:"The PodGroup that spec.schedulingGroup names; absent if it names none."`
	KubernetesVersion KubernetesVersion     `json:"kubernetes_version" scope:"pod" doc:"The server's release. For files it is --kubernetes-version, or else the newest kubelet's, or else 1.34."`
	ClusterNodes      int64                 `json:"cluster_nodes" scope:"pod" doc:"The number of nodes in the cluster."`
	Pools             []Pool                `json:"pools" scope:"pod" doc:"With --autoscaler, the kinds of node that can be added, those of pools at size zero too. Otherwise it is empty."`
	Now               int64                 `json:"now" scope:"pod" doc:"Unix seconds, rounded down to the minute."`
	HoldsAhead        int64                 `json:"holds_ahead" scope:"pod" doc:"How many waiting gangs hold room and are ahead of the pod: of higher priority, or of the same and older."`
	WorkloadBucket    int64                 `json:"workload_bucket" scope:"pod" doc:"A hash of the pod's namespace and workload, from 0 to 99. Routing and the setting percent choose the pods for which it is below the percentage."`
	Params            map[string]any        `json:"params" scope:"pod" doc:"This policy's params."`

	Node             *corev1.Node `json:"node" scope:"node" doc:"The node being judged, spelled as in kubectl get -o json."`
	Allocatable      Amounts      `json:"allocatable" scope:"node" doc:"What the node offers. cpu, memory and pods are always present."`
	Requested        Amounts      `json:"requested" scope:"node" doc:"The sum of requests on the node. It has every key of allocatable."`
	RequestedLimits  Amounts      `json:"requested_limits" scope:"node" doc:"The sum of limits on the node. It has every key of allocatable."`
	ScoringRequested Amounts      `json:"scoring_requested" scope:"node" doc:"The sum of scoring_requests on the node. It has every key of allocatable."`
	UsedPorts        []Port       `json:"used_ports" scope:"node" doc:"The host ports that the node's pods hold."`
	UsedDisks        []Disk       `json:"used_disks" scope:"node" doc:"The inline disks of the node's pods."`
	NodeImages       Amounts      `json:"node_images" scope:"node" doc:"The size in bytes of each image on the node, under each of its names."`
	Neighbors        []Neighbor   `json:"neighbors" scope:"node" doc:"The node's pods, by namespace and name."`
	RecentStarts     []Start      `json:"recent_starts" scope:"node" doc:"The node's newest pods, summed by the minute in which they started: those that have yet to, and those within 15 minutes of the latest start. A measured load may not show them yet."`
	Devices          []Device     `json:"devices" scope:"node" doc:"The devices that the node can use, tainted ones too, by driver, pool and ResourceSlice."`

	Counts      map[string]Answer      `json:"counts" scope:"pair" doc:"The answers to this policy's counts, by name."`
	SelectedBy  SelectedBy             `json:"selected_by" scope:"pair" doc:"Other pods' affinity terms that select the pod, and whose domain the node is in."`
	ClaimFits   []ClaimFit             `json:"claim_fits" scope:"pair" doc:"What each of claims could get on the node, in the same order."`
	Attachments map[string]Attachments `json:"attachments" scope:"pair" doc:"The node's volumes, for each CSI driver that the pod uses."`
	DeviceFit   DeviceFit              `json:"device_fit" scope:"pair" doc:"What device_claims could get on the node."`

	Device *Device   `json:"device,omitempty" scope:"extra" doc:"For device_score: the entry of devices that is being scored."`
	Victim *Neighbor `json:"victim,omitempty" scope:"extra" doc:"For deny_eviction, allow_eviction, eviction_cost and allow_move: the pod on the node that might be evicted. For deny_move: the pod itself."`

	GangRequests Amounts `json:"gang_requests,omitempty" scope:"extra" doc:"For deny_eviction, allow_eviction and eviction_cost: the sum of the requests of those in the pod's gang that have a node, or have just been found one. Absent if none has."`
}

// SelectedBy sums up the affinity terms of other pods.
type SelectedBy struct {
	RequiredAffinity      int64 `json:"required_affinity" doc:"The number of required affinity terms."`
	RequiredAntiAffinity  int64 `json:"required_anti_affinity" doc:"The number of required anti-affinity terms."`
	PreferredAffinity     int64 `json:"preferred_affinity" doc:"The sum of the weights of preferred affinity terms."`
	PreferredAntiAffinity int64 `json:"preferred_anti_affinity" doc:"The sum of the weights of preferred anti-affinity terms."`
}

// Amounts maps a resource name to millicores of CPU or base units of anything
// else. Values saturate at the largest int64; they never wrap around.
type Amounts = map[string]int64

// Owner is one controller above a pod.
type Owner struct {
	APIVersion  string                `json:"api_version" doc:"Such as batch/v1. Another API group may have a kind of the same name."`
	Kind        string                `json:"kind" doc:"Such as ReplicaSet, Deployment, Job or CronJob."`
	Name        string                `json:"name" doc:"Its name, in the pod's namespace."`
	UID         string                `json:"uid" doc:"Its UID."`
	Labels      map[string]string     `json:"labels" doc:"Its labels."`
	Annotations map[string]string     `json:"annotations" doc:"Its annotations."`
	Selector    *metav1.LabelSelector `json:"selector,omitempty" doc:"The label selector of its pods, if it has one."`
	Replicas    *int64                `json:"replicas,omitempty" doc:"Its wanted replicas, or a Job's parallelism, if it has any."`
	Spec        map[string]any        `json:"spec" doc:"Its spec, spelled as in kubectl get -o json, without the pod template and volumeClaimTemplates."`
	Resolved    bool                  `json:"resolved" doc:"False if it is deleted, or is no built-in workload and in no feed. Then only api_version, kind, name and uid are known."`
}

// Port is a host port.
type Port struct {
	IP       string `json:"ip" doc:"The host IP; 0.0.0.0 stands for all."`
	Protocol string `json:"protocol" doc:"TCP, UDP or SCTP."`
	Port     int64  `json:"port" doc:"The port number."`
}

// Image is the image of one container.
type Image struct {
	Name  string `json:"name" doc:"The image, with :latest added if it has no tag."`
	Nodes int64  `json:"nodes" doc:"How many nodes hold it."`
}

// Start is the pods that started on a node in one minute.
type Start struct {
	Time     int64   `json:"time" doc:"The latest start_time among them; 0 for the pods that have yet to start."`
	Requests Amounts `json:"requests" doc:"The sum of their scoring_requests. cpu and memory are always present."`
}

// Neighbor is a pod on the node, bound or assumed.
type Neighbor struct {
	Name        string            `json:"name" doc:"Its name."`
	Namespace   string            `json:"namespace" doc:"Its namespace."`
	Labels      map[string]string `json:"labels" doc:"Its labels."`
	Annotations map[string]string `json:"annotations" doc:"Its annotations, but for kubectl's last-applied-configuration and the scheduler's decision."`
	Owners      []Owner           `json:"owners" doc:"Its controllers, nearest first."`
	OwnerKinds  []string          `json:"owner_kinds" doc:"The kinds of its controllers, nearest first."`
	Gang        string            `json:"gang,omitempty" doc:"The name of its gang, if it is in one."`
	Surplus     bool              `json:"surplus,omitempty" doc:"Only for the victim of a preemption: true if its gang keeps its minimums without it and the earlier victims, or lacks members already."`
	Priority    int64             `json:"priority" doc:"Its priority."`
	Requests    Amounts           `json:"requests" doc:"Its effective requests."`
	Held        Amounts           `json:"held,omitempty" doc:"Only for a victim that is not running, but has room held: the sum of the requests of the others in that hold, which counts leave out."`
	Ready       bool              `json:"ready" doc:"Whether its Ready condition is true."`
	StartTime   int64             `json:"start_time" doc:"When the kubelet took it up, in Unix seconds; 0 before that."`
	EndsBy      int64             `json:"ends_by,omitempty" doc:"When it will have ended, in Unix seconds: its start plus its run_time. Absent if no policy gives one."`
}
