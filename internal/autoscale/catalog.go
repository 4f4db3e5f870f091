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

const nodePoolLabel = "karpenter.sh/nodepool"

// DefaultPoolLabels are those of Karpenter, EKS, eksctl, GKE, AKS, DigitalOcean and kOps.
var DefaultPoolLabels = []string{
	nodePoolLabel, "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool", "doks.digitalocean.com/node-pool", "kops.k8s.io/instancegroup",
}

// variantLabels tell the examples of one pool apart.
var variantLabels = []string{corev1.LabelInstanceTypeStable, evaluator.CapacityTypeLabel, corev1.LabelTopologyZone}

const (
	// startTime is how long a node may take to come, or to become ready. It is the default of both autoscalers.
	startTime = 15 * time.Minute
	// memory is how long an example outlasts its last node. That is enough for a monthly job.
	memory = 35 * 24 * time.Hour
	// maxRemembered bounds the examples that have no node.
	maxRemembered = 100
	// minInstanceID is the length from which the end of a provider ID is taken to name an instance, and not to count them.
	minInstanceID = 8
)

// Seen is an example that was taken from a real node.
type Seen struct {
	Node    *corev1.Node  `json:"node"`
	Daemons []*corev1.Pod `json:"daemons,omitempty"`
	// Drivers and Slices are the node's CSINode and its ResourceSlices.
	Drivers *storagev1.CSINode          `json:"drivers,omitempty"`
	Slices  []*resourcev1.ResourceSlice `json:"slices,omitempty"`
	// At is when the last such node was seen.
	At time.Time `json:"at"`

	gone bool // there is no such node now
}

func (s *Seen) attached() (objects []runtime.Object) {
	if s.Drivers != nil {
		objects = append(objects, s.Drivers)
	}
	for _, slice := range s.Slices {
		objects = append(objects, slice)
	}
	return objects
}

// Catalog knows the nodes that could be bought.
type Catalog struct {
	poolLabels []string
	nodePools  func() []NodePool
	policyTime func() time.Time                     // nil if policies see the time that Refresh is given
	attached   map[string]map[string]runtime.Object // by node and name, CSINodes and ResourceSlices
	seen       map[string]*Seen                     // by the name of the example

	// These are as of the latest Refresh.
	karpenter []NodePool               // nil if they are not known
	given     []*evaluator.ExampleNode // from data.example_nodes
	examples  []*evaluator.ExampleNode // by name
	version   string                   // changes when seen is worth storing again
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
	if c.nodePools != nil {
		c.karpenter = c.nodePools()
	}
	c.given = nil
	for _, node := range set.ExampleNodes() {
		c.given = append(c.given, c.example(asNew(node)))
	}
	zones := c.see(state, now)
	byName := map[string]*evaluator.ExampleNode{}
	var version strings.Builder
	version.WriteString(now.UTC().Format(time.DateOnly))
	for _, name := range slices.Sorted(maps.Keys(c.seen)) {
		seen := c.seen[name]
		if c.karpenter != nil && seen.Node.Labels[nodePoolLabel] != "" && c.nodePoolOf(seen.Node) == nil {
			delete(c.seen, name) // its NodePool was deleted
			continue
		}
		if pool := c.nodePoolOf(seen.Node); pool == nil || pool.hasRoomFor(seen.Node.Status.Allocatable) {
			byName[name] = c.seenExample(seen)
		}
		fmt.Fprint(&version, name, len(seen.Daemons), len(seen.attached()), offers(seen.Node), seen.gone,
			seen.Node.Labels, len(seen.Node.Annotations))
	}
	c.version = version.String()
	for _, e := range c.given {
		if seen := c.seen[e.Name]; seen == nil || seen.gone {
			byName[e.Name] = e
		}
	}
	for _, pool := range c.karpenter {
		for _, e := range pool.examples(zones) {
			byName[e.Name] = e
		}
	}
	c.examples = slices.SortedFunc(maps.Values(byName), func(a, b *evaluator.ExampleNode) int {
		return cmp.Compare(a.Name, b.Name)
	})

	created := now
	if c.policyTime != nil {
		created = c.policyTime()
	}
	pools := make([]evaluator.Pool, len(c.examples))
	for i, e := range c.examples {
		node := *e.Node
		node.CreationTimestamp = metav1.NewTime(created.Truncate(time.Minute)) // as input.now is
		e.Node = &node
		pools[i] = evaluator.Pool{Name: e.Pool, Labels: e.Node.Labels}
	}
	state.SetPools(pools)
}

func (c *Catalog) nodePoolOf(node *corev1.Node) *NodePool {
	for i := range c.karpenter {
		if c.karpenter[i].Name == node.Labels[nodePoolLabel] {
			return &c.karpenter[i]
		}
	}
	return nil
}

func (c *Catalog) seenExample(seen *Seen) *evaluator.ExampleNode {
	e := c.example(seen.Node)
	e.Daemons, e.Attached = seen.Daemons, seen.attached()
	return e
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

// see takes an example from each kind of node, and returns the zones that have one.
func (c *Catalog) see(state *evaluator.Cluster, now time.Time) (zones []string) {
	kinds := map[string][]int32{}
	for _, slot := range state.Live() {
		node := state.Object(slot)
		if name := c.nameOf(node); name != "" {
			kinds[name] = append(kinds[name], slot)
		}
		if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" && !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	for name, slots := range kinds {
		known := c.seen[name]
		// A node that is starting or leaving may lack some of what it has in between.
		slots = slices.DeleteFunc(slots, func(slot int32) bool {
			return c.isStarting(state.Object(slot), now) || known != nil && isLeaving(state.Object(slot))
		})
		if len(slots) > 0 {
			c.seen[name] = c.describe(state, slots, now)
		} else if known != nil {
			known.At = now
		}
	}
	var gone []string
	for name, seen := range c.seen {
		_, exists := kinds[name]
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
	slices.Sort(zones)
	return zones
}

// typical picks, of the nodes of one kind, one that has nothing of its own: it has the fewest taints, the most
// resources, and as many labels as most. Of equals, it is the newest.
func typical(state *evaluator.Cluster, slots []int32) int32 {
	alike := map[int]int{} // by the number of labels
	for _, slot := range slots {
		alike[len(state.Object(slot).Labels)]++
	}
	return slices.MaxFunc(slots, func(x, y int32) int {
		a, b := state.Object(x), state.Object(y)
		return cmp.Or(
			cmp.Compare(len(b.Spec.Taints), len(a.Spec.Taints)), cmp.Compare(offers(a), offers(b)),
			cmp.Compare(alike[len(a.Labels)], alike[len(b.Labels)]),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// describe returns what the next node will be like, given those of its kind.
func (c *Catalog) describe(state *evaluator.Cluster, slots []int32, now time.Time) *Seen {
	slot := typical(state, slots)
	node := state.Object(slot)
	seen := &Seen{Node: asNew(node), At: now}
	labels, annotations := make([]map[string]string, len(slots)), make([]map[string]string, len(slots))
	for i, other := range slots {
		labels[i], annotations[i] = state.Object(other).Labels, state.Object(other).Annotations
	}
	keepCommon(seen.Node.Labels, labels)
	keepCommon(seen.Node.Annotations, annotations)
	for label, value := range seen.Node.Labels {
		namesKind := slices.Contains(c.poolLabels, label) || slices.Contains(variantLabels, label)
		if !namesKind && isNameOf(node, value) {
			seen.Node.Labels[label] = evaluator.OwnNodeName
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.attached[node.Name])) {
		switch o := c.attached[node.Name][key].(type) {
		case *storagev1.CSINode:
			seen.Drivers = &storagev1.CSINode{Spec: o.Spec}
		case *resourcev1.ResourceSlice:
			seen.Slices = append(seen.Slices, &resourcev1.ResourceSlice{Spec: o.Spec})
		}
	}
	for _, pod := range state.PodsOn(slot) {
		if pod.StaysWithNode() && !pod.Terminating {
			seen.Daemons = append(seen.Daemons, asDaemon(pod.Object))
		}
	}
	return seen
}

// keepCommon drops from one node's labels or annotations the keys that no more than half of all have.
// It takes the value that more than half have, if there is one.
func keepCommon(own map[string]string, all []map[string]string) {
	for key := range own {
		have, byValue := 0, map[string]int{}
		for _, other := range all {
			if value, has := other[key]; has {
				have++
				if byValue[value]++; 2*byValue[value] > len(all) {
					own[key] = value
					break
				}
			}
		}
		if 2*have <= len(all) {
			delete(own, key)
		}
	}
}

// isNameOf reports whether a label's value identifies a node, as that of a driver of local volumes does.
func isNameOf(node *corev1.Node, value string) bool {
	return value != "" && (value == node.Name || value == node.Labels[corev1.LabelHostname] ||
		strings.HasSuffix(node.Spec.ProviderID, "/"+value) && len(value) >= minInstanceID)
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

// asNew returns what a node has in common with the next of its pool.
func asNew(node *corev1.Node) *corev1.Node {
	fresh := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(node.Labels), Annotations: maps.Clone(node.Annotations)},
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
	for _, key := range []string{
		marks[ClusterAutoscaler], marks[Karpenter], KeptByAnnotation, keptWithAnnotation,
		corev1.LastAppliedConfigAnnotation,
	} {
		delete(fresh.Annotations, key)
	}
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
