// Package memcluster is a cluster in memory, with a clock and a scheduling loop. It applies the
// loop's writes, does what the controllers would do about them, and tells the loop of each change.
// Simulations run on it, and so do the loop's tests.
//
// Nothing happens by itself. Run, Settle and Play move everything along in a fixed order. A test can
// instead call Land, Reconcile, Deliver and Step in any order, as a real cluster would interleave them.
//
// For a history, give Options a Lifecycle, put arrivals and other events on the timeline
// with Arrive and At, and call Play. The hooks Changed and Rested show what happens.
package memcluster

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
	"github.com/policyscheduler/policy-scheduler/internal/disruption"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// Options configure a Cluster.
type Options struct {
	// Loop configures the loop, but for Now, which is the cluster's clock.
	Loop     loop.Options
	Policies *evaluator.PolicySet
	// Feeds is what the feeds of the policies hold besides the cluster's own objects.
	Feeds feed.Snapshot
	// Controllers are those that Run and Settle keep running.
	Controllers Controllers
	// InstantSteps stops the clock while the loop works. Otherwise the clock counts the CPU time
	// that evaluation takes, and then the order of attempts can depend on the speed of the machine.
	InstantSteps bool
	// Start is the clock's first time. The default is the Unix epoch.
	Start time.Time
	// Lifecycle, if set, has pods start, end, linger and be replaced as time passes.
	Lifecycle *Lifecycle
	// Market, if set, adds and removes nodes.
	Market *Market
	// DropEvents leaves Events empty, so that a long history takes no memory for them.
	DropEvents bool
}

// Cluster belongs to one goroutine. It never changes an object that it was given or has returned; nor may the caller.
type Cluster struct {
	// Stuck, if set, picks the writes that Run and Settle leave unanswered.
	Stuck func(*Write) bool
	// Lagging, if set, picks the kinds whose changes Run and Settle do not deliver.
	Lagging func(kind string) bool
	// Changed, if set, is told of each change to an object as it is stored. before is nil
	// for a new object, and after for a deleted one. It must not change the cluster.
	Changed func(before, after runtime.Object)
	// Rested, if set, is called by Play whenever the loop has no work left, before the clock jumps.
	Rested func()
	// Replace, if set, takes over each pod that the loop evicts to move it, in place of a graceful deletion.
	Replace func(*corev1.Pod)

	opts  Options
	loop  *loop.Loop
	feeds []evaluator.Feed // of the policies, but for those that are unread

	now  time.Time
	step *cputime.Stopwatch // nil unless the clock is counting a step

	objects    map[key]runtime.Object
	version    uint64             // the latest resource version
	changes    []change           // not yet delivered to the loop, oldest first
	writes     []*Write           // not yet answered, oldest first
	placed     map[types.UID]bool // the pods that the loop has bound
	unbound    int                // how many pods wait for a node
	timeline   timeline
	reconciler *reconciler
	pods       *podLives // nil without a Lifecycle
	market     *market   // nil without a Market
	budgets    disruption.Index
	evictions  []Eviction
	events     []Event
	moves      []byte // the loop's record of them
	moved      int
}

// New returns a cluster of these objects, which its loop has taken in. Pods of equal
// priority and rank queue in the order given, but for those created before the clock starts.
func New(opts Options, objects ...runtime.Object) *Cluster {
	c := &Cluster{
		opts:    opts,
		now:     cmp.Or(opts.Start, time.Unix(0, 0)),
		objects: make(map[key]runtime.Object, len(objects)),
		placed:  map[types.UID]bool{},
	}
	c.opts.Loop.Now = c.Now
	c.reconciler = newReconciler(c)
	c.connectAutoscaler()
	if opts.Lifecycle != nil {
		c.pods = newPodLives(c, *opts.Lifecycle)
	}
	stored := make([]runtime.Object, len(objects))
	for i, object := range objects {
		stored[i] = c.load(object)
	}
	c.start(stored)
	return c
}

// Restart replaces the loop, as if its process had been killed. Writes that have not landed are lost.
func (c *Cluster) Restart() { c.start(List[runtime.Object](c)) }

func (c *Cluster) start(objects []runtime.Object) {
	c.writes = nil
	c.changes = nil
	c.loop = loop.New(writer{c}, c.opts.Loop)
	c.usePolicies()
	for _, object := range objects {
		c.deliverToLoop(change{after: object})
		c.loop.CatchUp()
	}
	c.loop.Synced()
	c.loop.Lead()
	c.loop.CatchUp()
}

// SetPolicies puts another set in force.
func (c *Cluster) SetPolicies(set *evaluator.PolicySet) {
	c.opts.Policies = set
	podsAgain := c.usePolicies()
	if !podsAgain {
		return
	}
	for _, pod := range List[*corev1.Pod](c) {
		c.changes = append(c.changes, change{before: pod, after: pod})
	}
}

// State returns the cluster as its loop sees it. A caller that changes it must undo that before the loop goes on.
func (c *Cluster) State() *evaluator.Cluster { return c.loop.State() }

// Now returns the cluster's time.
func (c *Cluster) Now() time.Time {
	if c.step == nil {
		return c.now
	}
	return c.now.Add(c.step.Elapsed())
}

// Advance moves the clock on, and does nothing else.
func (c *Cluster) Advance(d time.Duration) { c.now = c.now.Add(d) }

// Step lets the loop take one step, and returns how long it then wants to sleep.
func (c *Cluster) Step(ctx context.Context) time.Duration {
	if !c.opts.InstantSteps {
		c.step = new(cputime.Start())
		defer func() { c.now, c.step = c.now.Add(c.step.Stop()), nil }()
	}
	return c.loop.Step(ctx)
}

// Sync lands the writes, fires the timeline's due events, runs the controllers and has the loop
// take in the changes, without letting it decide. It reports whether there was anything to do.
func (c *Cluster) Sync() bool {
	landed := c.landAll()
	c.timeline.fireDue(c.now)
	c.Reconcile(c.opts.Controllers)
	delivered := c.deliverAll()
	c.loop.CatchUp()
	return landed || delivered
}

// Run lets the cluster and its loop work until d has passed or ctx ends. The clock jumps over
// the loop's sleeps, so a wake-up that the loop forgets to ask for is missed here too.
func (c *Cluster) Run(ctx context.Context, d time.Duration) {
	end := c.now.Add(d)
	c.Sync()
	for c.now.Before(end) && ctx.Err() == nil {
		pause := c.Step(ctx)
		moved := c.Sync()
		if !moved {
			c.Advance(max(0, min(pause, earliest(end, c.timeline.next()).Sub(c.now))))
		}
		if c.timeline.fireDue(c.now) {
			c.Sync()
		}
	}
}

// Settle is like Run, but goes on until the loop is no longer busy and every
// waiting pod's message describes the cluster as it then is. The only error is ctx's.
func (c *Cluster) Settle(ctx context.Context) error {
	c.Sync()
	refreshed := false
	for ctx.Err() == nil {
		pause := c.Step(ctx)
		moved := c.Sync()
		if moved || pause <= 0 {
			continue
		}
		if !refreshed {
			// Most refusals of the first pass stand. Rewording them now saves a recheck of each before that.
			refreshed = true
			c.loop.RefreshMessages(ctx)
			continue
		}
		if c.loop.Busy() {
			c.Advance(pause)
			continue
		}
		c.loop.RefreshMessages(ctx)
		if !c.loop.Busy() {
			c.Sync()
			break
		}
	}
	return ctx.Err()
}
