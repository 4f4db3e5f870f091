package stream

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/support/standin"
)

const (
	// PoolLabel names the pool of a Cloud's node. Each rack is one.
	PoolLabel = "pool"
	// CloudRule keeps all pods off the pool that the autoscaler likes best, and that always has a node with room.
	CloudRule = `spot: {deny: [{when: "node.metadata.labels.pool == 'spot'", message: spot}]}`

	scanInterval = 10 * time.Second
	idleTime     = 30 * time.Second
	// A node takes up to bootTime to register, and as long again for each of the steps after that.
	bootTime = 40 * time.Second
	// longestWait allows for nodes to be bought twice, since a more urgent job may take the first.
	longestWait = 2 * (scanInterval + 4*bootTime)
)

// CloudWorld is a World whose objects can also be read and edited.
type CloudWorld interface {
	World
	Nodes() []*corev1.Node
	Pods() []*corev1.Pod
	Update(node *corev1.Node)
}

// Cloud adds nodes to a stream's racks and removes empty ones, as an autoscaler decides. A node comes as real ones do:
// first without its labels and not ready, and its GPUs and devices last.
type Cloud struct {
	*Checker
	// Limit is the most placeholders that may exist at once.
	Limit int

	world      CloudWorld
	autoscaler standin.Autoscaler
	random     *rand.Rand
	bought     int
	coming     map[string]int       // by node, the index of its pool
	idleSince  map[string]time.Time // by node
}

// SpotNode returns the node that must be in a Cloud's world from the start, besides the stream's objects.
func SpotNode() *corev1.Node { return node("spot", PoolLabel+"=spot") }

// NewCloud starts one, which scans until it is told that the jobs are done.
func NewCloud(p *Player, world CloudWorld, karpenter bool, random *rand.Rand) *Cloud {
	c := &Cloud{
		Checker: p.Checker, world: world, random: random, coming: map[string]int{}, idleSince: map[string]time.Time{},
		autoscaler: standin.Autoscaler{Karpenter: karpenter, Pools: []*corev1.Node{SpotNode()}},
	}
	for rack := range p.stream.Racks {
		c.autoscaler.Pools = append(c.autoscaler.Pools, rackNode("example", rack))
	}
	var scan func()
	scan = func() {
		c.scan()
		if len(p.Unfinished()) > 0 || len(c.coming)+len(c.idleSince) > 0 {
			world.After(scanInterval, scan)
		}
	}
	world.After(scanInterval, scan)
	return c
}

func (c *Cloud) scan() {
	seen := standin.Cluster{Pods: c.world.Pods(), Coming: slices.Sorted(maps.Values(c.coming))}
	for _, node := range c.world.Nodes() {
		if _, starting := c.coming[node.Name]; !starting {
			seen.Nodes = append(seen.Nodes, node)
		}
	}
	if asking := len(placeholders(seen.Pods)); asking > c.Limit {
		c.fault("there are %d placeholders", asking)
	}
	for _, pool := range c.autoscaler.ScaleUp(seen) {
		if c.Checked["purchase"]++; pool == 0 {
			c.fault("a node is bought that the rules refuse")
		} else {
			c.buy(pool)
		}
	}
	idle := map[string]time.Time{}
	for _, name := range c.autoscaler.Unneeded(seen) {
		since, known := c.idleSince[name]
		switch {
		case name == SpotNode().Name:
		case !known:
			idle[name] = c.now()
		case c.now().Sub(since) < idleTime:
			idle[name] = since
		default:
			c.remove(name)
		}
	}
	c.idleSince = idle
}

func placeholders(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Labels[jobLabel] != "" })
}

func (c *Cloud) buy(pool int) {
	c.bought++
	name, rack := fmt.Sprint("new", c.bought), pool-1
	c.coming[name] = pool
	ready := rackNode(name, rack)
	edit := func(change func(*corev1.Node)) {
		nodes := c.world.Nodes()
		node := nodes[slices.IndexFunc(nodes, func(n *corev1.Node) bool { return n.Name == name })].DeepCopy()
		change(node)
		c.world.Update(node)
	}
	steps := []func(){
		func() {
			bare := node(name, PoolLabel+"="+ready.Labels[PoolLabel])
			bare.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
			delete(bare.Status.Allocatable, gpu)
			c.world.Create(bare)
		},
		func() {
			c.stream.Racks[rack] = append(c.stream.Racks[rack], name)
			edit(func(n *corev1.Node) {
				maps.Copy(n.Labels, ready.Labels)
				n.Spec.Taints = nil
			})
		},
		func() {
			edit(func(n *corev1.Node) { n.Status = ready.Status })
			c.world.Create(slice(name))
			delete(c.coming, name)
		},
	}
	var after time.Duration
	for _, step := range steps {
		after += time.Second + time.Duration(c.random.Int64N(int64(bootTime)))
		c.world.After(after, step)
	}
}

func (c *Cloud) remove(name string) {
	c.Checked["removal"]++
	rack := c.rackOf(name)
	c.stream.Racks[rack] = slices.DeleteFunc(c.stream.Racks[rack], func(other string) bool { return other == name })
	for _, object := range []runtime.Object{ct.Node(name, ""), slice(name)} {
		c.world.Delete(object)
	}
}

// AtRest checks a cluster in which the scheduler has seen every change and has nothing left to do.
func (c *Cloud) AtRest() {
	waiting := c.podsWhere((*pod).waits)
	if asking := len(placeholders(c.world.Pods())); asking > len(waiting) {
		c.fault("%d placeholders ask for %d pods", asking, len(waiting))
	}
	for _, p := range waiting {
		c.Checked["wait"]++
		// Every member fits on a node, and pools have no limit.
		if waited := c.now().Sub(p.object.CreationTimestamp.Time); waited > longestWait && c.Limit >= len(waiting) {
			c.fault("%s has waited for %s: %v", p.object.Name, waited, p.object.Status.Conditions)
		}
	}
}

// Leftovers describes what the scheduler has left in a cluster whose jobs are done.
func (c *Cloud) Leftovers() (left []string) {
	for _, pod := range placeholders(c.world.Pods()) {
		left = append(left, "placeholder "+pod.Name)
	}
	for _, node := range c.world.Nodes() {
		if node.Name != SpotNode().Name || hasOwnKeys(node.ObjectMeta) {
			left = append(left, fmt.Sprint("node ", node.Name, node.Labels, node.Annotations))
		}
	}
	return left
}

func hasOwnKeys(meta metav1.ObjectMeta) bool {
	return strings.Contains(fmt.Sprint(meta.Labels, meta.Annotations), "policy-scheduler/")
}
