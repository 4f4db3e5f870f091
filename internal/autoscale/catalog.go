package autoscale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const (
	nodePoolLabel     = "karpenter.sh/nodepool"
	capacityTypeLabel = "karpenter.sh/capacity-type"
)

// DefaultPoolLabels are those of Karpenter, EKS, eksctl, GKE, AKS, DigitalOcean and kOps.
var DefaultPoolLabels = []string{
	nodePoolLabel, "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool", "doks.digitalocean.com/node-pool", "kops.k8s.io/instancegroup",
}

// variantLabels tell the examples of one pool apart.
var variantLabels = []string{corev1.LabelInstanceTypeStable, capacityTypeLabel, corev1.LabelTopologyZone}

const (
	// startTime is how long a node may take to come, or to become ready. It is the default of both autoscalers.
	startTime = 15 * time.Minute
	// memory is how long an example outlasts its last node. That is enough for a monthly job.
	memory = 35 * 24 * time.Hour
	// maxRemembered bounds the examples that have no node.
	maxRemembered = 100
)

// Seen is an example that was taken from a real node.
type Seen struct {
	Node    *corev1.Node  `json:"node"`
	Daemons []*corev1.Pod `json:"daemons,omitempty"`
	// At is when the last such node was seen.
	At time.Time `json:"at"`

	attached []runtime.Object
	gone     bool // there is no such node now
}

// Catalog knows the nodes that could be bought.
type Catalog struct {
	poolLabels []string
	nodePools  func() []NodePool
	attached   map[string]map[string]runtime.Object // by node and name, CSINodes and ResourceSlices
	seen       map[string]*Seen                     // by the name of the example

	examples []*evaluator.ExampleNode // by name
	version  string                   // changes when seen is worth storing again
}

// NewCatalog returns one that knows only opts.Seen.
func NewCatalog(opts Options) *Catalog {
	c := &Catalog{
		poolLabels: opts.PoolLabels, nodePools: opts.NodePools,
		attached: map[string]map[string]runtime.Object{}, seen: map[string]*Seen{},
	}
	if len(c.poolLabels) == 0 {
		c.poolLabels = DefaultPoolLabels
	}
	for _, seen := range opts.Seen {
		if seen.Node != nil && c.nameOf(seen.Node) != "" {
			seen.Node = asNew(seen.Node)
			c.seen[c.nameOf(seen.Node)] = &seen
		}
	}
	return c
}

// Examples returns those of the latest Refresh, by name.
func (c *Catalog) Examples() []*evaluator.ExampleNode { return c.examples }

// Observe keeps the objects that belong to one node. Either object may be nil.
func (c *Catalog) Observe(before, after runtime.Object) {
	if node, name := attachment(before); node != "" {
		if delete(c.attached[node], name); len(c.attached[node]) == 0 {
			delete(c.attached, node)
		}
	}
	if node, name := attachment(after); node != "" {
		if c.attached[node] == nil {
			c.attached[node] = map[string]runtime.Object{}
		}
		c.attached[node][name] = after
	}
}

func attachment(object runtime.Object) (node, name string) {
	switch o := object.(type) {
	case *storagev1.CSINode:
		return o.Name, ""
	case *resourcev1.ResourceSlice:
		if o.Spec.NodeName != nil {
			return *o.Spec.NodeName, o.Name
		}
	}
	return "", ""
}

// NodeOf returns the node that an object is on or describes, or "". own tells that it comes and goes with the node.
func NodeOf(object runtime.Object) (node string, own bool) {
	if pod, isPod := object.(*corev1.Pod); isPod && pod.Spec.NodeName != "" && !evaluator.Finished(pod) {
		return pod.Spec.NodeName, ComesWithNode(pod)
	}
	node, _ = attachment(object)
	return node, node != ""
}

// ComesWithNode reports whether a pod is a DaemonSet's or a static one.
func ComesWithNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

// PoolOf returns the label that names a node's pool, and its value. Both are empty if it is in none.
func (c *Catalog) PoolOf(node *corev1.Node) (label, pool string) {
	for _, label := range c.poolLabels {
		if pool := node.Labels[label]; pool != "" {
			return label, pool
		}
	}
	return "", ""
}

// nameOf returns the name of a node's example, or "".
func (c *Catalog) nameOf(node *corev1.Node) string {
	_, name := c.PoolOf(node)
	for _, label := range variantLabels {
		if value := node.Labels[label]; name != "" && value != "" {
			name += "/" + value
		}
	}
	return name
}

// Refresh takes the examples from the cluster's nodes, then from data.example_nodes, the nodes that were seen
// before, and NodePools. It shows them to policies.
func (c *Catalog) Refresh(state *evaluator.Cluster, set *evaluator.PolicySet, now time.Time) {
	c.see(state, now)
	var nodePools []NodePool
	if c.nodePools != nil {
		nodePools = c.nodePools()
	}
	byName := map[string]*evaluator.ExampleNode{}
	c.version = now.UTC().Format(time.DateOnly)
	for _, name := range slices.Sorted(maps.Keys(c.seen)) {
		seen := c.seen[name]
		pool := seen.Node.Labels[nodePoolLabel]
		if nodePools != nil && pool != "" &&
			!slices.ContainsFunc(nodePools, func(p NodePool) bool { return p.Name == pool }) {
			delete(c.seen, name) // its NodePool was deleted
			continue
		}
		byName[name] = c.example(seen.Node)
		byName[name].Daemons, byName[name].Attached = seen.Daemons, seen.attached
		c.version += fmt.Sprint(name, len(seen.Daemons), seen.gone, seen.Node.Labels)
	}
	for _, node := range set.ExampleNodes() {
		e := c.example(asNew(node))
		if seen := c.seen[e.Name]; seen == nil || seen.gone {
			byName[e.Name] = e
		}
	}
	for _, pool := range nodePools {
		for _, e := range pool.examples() {
			byName[e.Name] = e
		}
	}
	c.examples = slices.SortedFunc(maps.Values(byName), func(a, b *evaluator.ExampleNode) int {
		return cmp.Compare(a.Name, b.Name)
	})

	pools := make([]evaluator.Pool, len(c.examples))
	for i, e := range c.examples {
		pools[i] = evaluator.Pool{Name: e.Pool, Labels: e.Node.Labels}
	}
	state.SetPools(pools)
}

// example describes a node. One that has no pool label is asked for by all its labels.
func (c *Catalog) example(node *corev1.Node) *evaluator.ExampleNode {
	label, pool := c.PoolOf(node)
	if pool == "" {
		name := metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: node.Labels})
		return &evaluator.ExampleNode{Name: name, Pool: name, Node: node, Selector: node.Labels}
	}
	e := &evaluator.ExampleNode{Name: c.nameOf(node), Pool: pool, Node: node, Selector: map[string]string{label: pool}}
	for _, label := range variantLabels {
		if value := node.Labels[label]; value != "" {
			e.Selector[label] = value
		}
	}
	return e
}

// see takes an example from the most complete node of each kind; of equals, the newest.
func (c *Catalog) see(state *evaluator.Cluster, now time.Time) {
	models := map[string]int32{}
	for _, slot := range state.Live() {
		node := state.Object(slot)
		name := c.nameOf(node)
		if known, has := models[name]; name != "" && (!has || betterModel(node, state.Object(known))) {
			models[name] = slot
		}
	}
	for name, slot := range models {
		node := state.Object(slot)
		seen := &Seen{Node: asNew(node), At: now}
		for _, key := range slices.Sorted(maps.Keys(c.attached[node.Name])) {
			seen.attached = append(seen.attached, c.attached[node.Name][key])
		}
		for _, pod := range state.PodsOn(slot) {
			if pod.StaysWithNode() && !pod.Terminating {
				seen.Daemons = append(seen.Daemons, asDaemon(pod.Object))
			}
		}
		// A node that is starting or leaving may lack some of what it has in between.
		if known := c.seen[name]; known != nil && (isStarting(node, known.Node, now) || isLeaving(node)) {
			known.At = now
			continue
		}
		c.seen[name] = seen
	}
	var gone []string
	for name, seen := range c.seen {
		_, exists := models[name]
		if seen.gone = !exists; seen.gone {
			gone = append(gone, name)
		}
	}
	slices.SortFunc(gone, func(a, b string) int {
		return cmp.Or(c.seen[b].At.Compare(c.seen[a].At), cmp.Compare(a, b))
	})
	for i, name := range gone {
		if i >= maxRemembered || now.Sub(c.seen[name].At) > memory {
			delete(c.seen, name)
		}
	}
}

// forget drops an example if it is known only from nodes that have gone.
func (c *Catalog) forget(name string) {
	if seen := c.seen[name]; seen != nil && seen.gone {
		delete(c.seen, name)
	}
}

// Seen lists the examples that were taken from real nodes.
func (c *Catalog) Seen() (all []Seen) {
	for _, name := range slices.Sorted(maps.Keys(c.seen)) {
		all = append(all, *c.seen[name])
	}
	return all
}

// starting returns the nodes that are not ready yet, as they will be.
func (c *Catalog) starting(state *evaluator.Cluster, now time.Time) (nodes []*corev1.Node) {
	for _, slot := range state.Live() {
		node := state.Object(slot)
		if !isYoung(node, now) {
			continue
		}
		name := c.nameOf(node)
		i := slices.IndexFunc(c.examples, func(e *evaluator.ExampleNode) bool { return e.Name == name })
		if i < 0 || !isStarting(node, c.examples[i].Node, now) {
			continue
		}
		ready := *node
		ready.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), isPassing)
		ready.Status.Conditions, ready.Status.Allocatable = c.examples[i].Node.Status.Conditions,
			c.examples[i].Node.Status.Allocatable
		nodes = append(nodes, &ready)
	}
	return nodes
}

func betterModel(a, b *corev1.Node) bool {
	return cmp.Or(
		cmp.Compare(len(b.Spec.Taints), len(a.Spec.Taints)), cmp.Compare(offers(a), offers(b)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name)) > 0
}

// offers counts the resources of which a node has some.
func offers(node *corev1.Node) (resources int) {
	for _, amount := range node.Status.Allocatable {
		if !amount.IsZero() {
			resources++
		}
	}
	return resources
}

func isYoung(node *corev1.Node, now time.Time) bool {
	return now.Sub(node.CreationTimestamp.Time).Abs() < startTime
}

// isStarting reports whether a new node still has a taint of its start, or lacks a device plugin's resource.
func isStarting(node, model *corev1.Node, now time.Time) bool {
	return isYoung(node, now) && !isLeaving(node) &&
		(slices.ContainsFunc(node.Spec.Taints, isOfStart) || offers(node) < offers(model))
}

func isLeaving(node *corev1.Node) bool {
	return node.Spec.Unschedulable || node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, isOfRemoval)
}

func isOfStart(taint corev1.Taint) bool {
	prefixes := []string{
		corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized",
		"karpenter.sh/unregistered", "readiness.k8s.io/",
		"startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/",
	}
	return strings.HasSuffix(taint.Key, "/agent-not-ready") ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

func isOfRemoval(taint corev1.Taint) bool {
	return taint.Key == "ToBeDeletedByClusterAutoscaler" || taint.Key == "karpenter.sh/disrupted"
}

// isPassing reports whether a taint tells of one node's state, and so says nothing of its pool.
func isPassing(taint corev1.Taint) bool {
	prefixes := []string{
		"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "status-taint.cluster-autoscaler.kubernetes.io/",
		"DeletionCandidateOfClusterAutoscaler",
	}
	return isOfStart(taint) || isOfRemoval(taint) ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

// asNew returns what a node has in common with the next of its pool.
func asNew(node *corev1.Node) *corev1.Node {
	fresh := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(node.Labels)},
		Spec:       corev1.NodeSpec{Taints: slices.DeleteFunc(slices.Clone(node.Spec.Taints), isPassing)},
		Status: corev1.NodeStatus{
			Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable.DeepCopy(),
			DeclaredFeatures: node.Status.DeclaredFeatures, NodeInfo: node.Status.NodeInfo,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	info := &fresh.Status.NodeInfo
	info.MachineID, info.SystemUUID, info.BootID = "", "", ""
	delete(fresh.Labels, corev1.LabelHostname)
	delete(fresh.Labels, ExistingLabel)
	if _, given := fresh.Status.Allocatable[corev1.ResourcePods]; !given && fresh.Status.Allocatable != nil {
		fresh.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	}
	return fresh
}

// asDaemon returns what counts of a pod that comes with a node. It holds no secret, since it is stored.
func asDaemon(pod *corev1.Pod) *corev1.Pod {
	slim := *pod
	evaluator.Slim(&slim, false)
	slim.Spec.Hostname, slim.Spec.NodeName, slim.Spec.Volumes = "", "", nil
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels,
			OwnerReferences: pod.OwnerReferences},
		Spec: slim.Spec,
	}
}
