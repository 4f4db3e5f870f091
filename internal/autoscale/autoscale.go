// Package autoscale makes Cluster Autoscaler and Karpenter buy and keep the nodes that the policies need.
//
// Both judge a pod by kube-scheduler's default rules. So a pod that other rules concern is hidden from them by the
// reason in its status, and placeholder pods ask for the right nodes in its place. An annotation keeps a node
// whose pods have no other place.
package autoscale

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Kind names an autoscaler.
type Kind string

// The autoscalers.
const (
	ClusterAutoscaler Kind = "cluster-autoscaler"
	Karpenter         Kind = "karpenter"
)

// The reasons in a pod's PodScheduled condition. Autoscalers act on neither.
const (
	ReasonWaitingForNode  = "WaitingForNode"
	ReasonRefusedByPolicy = "RefusedByPolicy"
)

// DefaultLimit is the most placeholders at once, unless Options say.
const DefaultLimit = 200

// idle is the pause when there is nothing to wait for.
const idle = time.Hour

// Options configure a Controller.
type Options struct {
	Kind Kind
	// PoolLabels are the labels that may name a node's pool. The first that it has counts.
	PoolLabels []string
	// Limit is the most placeholders at once.
	Limit int
	// Name tells this scheduler's placeholders and marks from another's, and Namespace holds the placeholders.
	Name, Namespace string
	// Owner, if set, owns the placeholders, so that they go when it does.
	Owner *metav1.OwnerReference
	// Seen are the examples that an earlier process gave to Writer.Remember.
	Seen []Seen
	// NodePools, if set, returns Karpenter's. It must be quick.
	NodePools func() []NodePool
	// Drifted, if set, reports whether Karpenter wants to replace a node by an up-to-date one. It must be quick.
	Drifted func(node string) bool
	// Market, if set, takes the place of the autoscaler in a simulation. No placeholder or mark is then written.
	Market Market
	Writer Writer
}

// Market adds nodes to a simulated cluster.
type Market interface {
	// Buy is given, after each plan, the nodes that all waiting pods need. Some may have been ordered already.
	Buy([]*evaluator.NodeRequest)
	// Ordered counts, by the name of their example, the nodes that are yet to come.
	Ordered() map[string]int
}

// Writer carries out a Controller's writes. Every method returns at once, and calls done once, from any goroutine.
type Writer interface {
	// CreatePlaceholder stores a pod and its status.
	CreatePlaceholder(pod *corev1.Pod, done func(error))
	// DeletePlaceholder succeeds if the pod is gone already.
	DeletePlaceholder(pod *corev1.Pod, done func(error))
	// PatchNode fails if the node has changed since this copy of it.
	PatchNode(node *corev1.Node, patch NodePatch, done func(error))
	// Remember stores the examples for the next process.
	Remember(seen []Seen, done func(error))
}

// NodePatch changes a node's metadata. A nil value removes its key.
type NodePatch struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// Host is the scheduling loop, as a Controller sees it.
type Host interface {
	State() *evaluator.Cluster
	Evaluator() *evaluator.Evaluator
	// Policies returns those in force, and a number that grows when they or their feeds change.
	Policies() (*evaluator.PolicySet, uint64)
	// Waiting lists the pods that lack room, in the order of the queue. Trying tells that others await their turn.
	Waiting() []evaluator.WaitingPods
	Trying() bool
	// Retell writes a waiting pod's status again, through Word.
	Retell(pod types.UID)
	// Serves reports whether a pod is this scheduler's.
	Serves(pod *corev1.Pod) bool
	// Now times pauses and deadlines. PolicyTime is what the policies see, which a simulation holds still.
	Now() time.Time
	PolicyTime() time.Time
	// Timed does some work and returns its CPU time. The work may ask how much it has had so far.
	Timed(work func(elapsed func() time.Duration)) time.Duration
	// Then returns a callback for the Writer that runs next on the loop's goroutine.
	Then(next func(error)) func(error)
}

// env is what the parts of a Controller share.
type env struct {
	Options
	host  Host
	state *evaluator.Cluster
	log   *slog.Logger
}

// moment changes whenever a decision may.
type moment struct {
	epoch, rules uint64
	minute       int64
}

func (e *env) moment() moment {
	_, rules := e.host.Policies()
	return moment{e.state.Epoch(), rules, evaluator.Minute(e.host.Now())}
}

// Controller belongs to the loop's goroutine. It keeps nothing that it cannot read back from the cluster,
// but for which pools are paused or overdue.
type Controller struct {
	*env
	catalog *Catalog
	planner *planner
	marker  *marker

	followed       *evaluator.PolicySet // the set that the catalog was last brought up to date with
	followAt       time.Time
	nodesChanged   bool
	remembered     string // what was last given to Remember
	nextRememberAt time.Time
}

// New returns a Controller that has seen no object yet.
func New(host Host, opts Options, log *slog.Logger) *Controller {
	opts.Limit = cmp.Or(opts.Limit, DefaultLimit)
	e := &env{Options: opts, host: host, state: host.State(), log: log}
	c := &Controller{env: e, catalog: NewCatalog(opts)}
	c.catalog.policyTime = host.PolicyTime
	c.marker = newMarker(e, c.catalog)
	c.planner = newPlanner(e, c.catalog, c.marker)
	return c
}

// Observe takes in a change that the cluster's state already shows. Either object may be nil.
func (c *Controller) Observe(before, after runtime.Object) {
	c.catalog.Observe(before, after)
	switch o := cmp.Or(after, before).(type) {
	case *corev1.Node:
		c.nodesChanged = true
		c.marker.nodeChanged(o.Name)
		// The cloud's controller, or Karpenter, labels a node some time after its kubelet has made it.
		was, _ := before.(*corev1.Node)
		labelled := was != nil && isYoung(o, c.host.Now()) && c.catalog.nameOf(was) != c.catalog.nameOf(o)
		if (was == nil || labelled) && c.followed != nil {
			c.planner.nodeCame(o)
		}
	case *corev1.Pod:
		was, _ := before.(*corev1.Pod)
		if IsPlaceholder(o) {
			c.planner.placeholders.observe(o, after == nil)
		} else if o.Spec.NodeName != "" && (was == nil || was.Spec.NodeName == "" || after == nil) {
			c.marker.podsChanged(o.Spec.NodeName)
		}
		if IsPlaceholder(o) || was != nil && was.Spec.NodeName == "" && c.host.Serves(was) {
			c.planner.outdated = true
		}
	}
}

// Follow keeps the examples current. A standby calls it too, so that it knows the pools that have gone to zero.
// It reports whether policies now see other pools.
func (c *Controller) Follow() bool {
	set, _ := c.host.Policies()
	now := c.host.Now()
	const often, rarely = time.Second, 10 * time.Second
	if age := now.Sub(c.followAt); set == c.followed && (age < often || age < rarely && !c.nodesChanged) {
		return false
	}
	c.followed, c.followAt, c.nodesChanged = set, now, false
	epoch := c.state.Epoch()
	c.catalog.Refresh(c.state, set, now)
	return c.state.Epoch() != epoch
}

// Step does the work that is due, and returns how long there is none. Only the leader calls it.
func (c *Controller) Step(ctx context.Context) time.Duration {
	pause := c.planner.step(ctx)
	if c.Market != nil {
		return pause
	}
	c.remember()
	if c.nodesChanged {
		pause = min(pause, time.Second)
	}
	return min(pause, c.marker.step(ctx))
}

// remember has the examples stored when one has come, gone or changed its labels, and once a day.
func (c *Controller) remember() {
	now := c.host.Now()
	if c.catalog.version == c.remembered || now.Before(c.nextRememberAt) {
		return
	}
	c.remembered, c.nextRememberAt = c.catalog.version, now.Add(5*time.Second)
	c.Writer.Remember(c.catalog.Seen(), c.host.Then(func(err error) {
		if err != nil {
			c.log.Warn("Cannot store the pools that were seen; will retry", "error", err)
			c.remembered, c.nextRememberAt = "", now.Add(time.Minute)
		}
	}))
}

// Busy reports whether the waiting pods have yet to be planned for as they are.
func (c *Controller) Busy() bool { return c.planner.due() }

// Word returns the reason and the message for a pod that would be Unschedulable. If it is not known yet whether
// an autoscaler may see the pod, known is false, and Host.Retell is called once it is.
func (c *Controller) Word(pod types.UID, message string) (reason, full string, known bool) {
	v, known := c.planner.verdicts[pod]
	c.planner.outdated = c.planner.outdated || !known
	if v.note != "" {
		message += " autoscaler: " + v.note
	}
	return v.reason, message, known
}

// Census counts the waiting pods by reason, the placeholders and the marked nodes.
func (c *Controller) Census() (pods map[string]int, placeholders, kept int) {
	pods = map[string]int{ReasonWaitingForNode: 0, ReasonRefusedByPolicy: 0}
	for _, v := range c.planner.verdicts {
		if v.note != "" {
			pods[v.reason]++
		}
	}
	for _, slot := range c.state.Live() {
		if c.state.Object(slot).Annotations[KeptByAnnotation] == c.Name {
			kept++
		}
	}
	return pods, c.planner.placeholders.count(), kept
}
