// Package verdict runs rules, on a pod alone or on many nodes at once, and caches what they give.
//
// It considers every node but evaluates little. A rule's verdict is cached under
// the values that the rule reads, so it runs once for each distinct combination.
package verdict

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/breaker"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/hotspot"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// DefaultTimeout is a policy's CPU time for one decision.
const DefaultTimeout = 2 * time.Second

// The size of one generation of each cache, in bytes. They grow with the cluster; see memo.Scale.
const (
	podVerdictBytes = 2 << 20
	tableBytes      = 12 << 20
	partitionBytes  = 16 << 20
	trialBytes      = 2 << 20
	keyedBytes      = 2 << 20
	noteBytes       = 256 << 10
)

// Options has the fields of evaluator.Options, which documents them.
type Options struct {
	Seed           uint64
	Plain          bool
	ScoreAll       bool
	Timeout        time.Duration
	Now            func() time.Time
	NoBreakers     bool
	Print          bool
	RecordChoice   bool
	Observe        func(result.PolicyStats)
	ObserveStage   func(profile, stage string, helped bool, took time.Duration)
	ObserveBreaker func(breaker.Change)
	ObserveTimeout func(what string)
	ObserveCPU     func([]result.RuleTime)
	CPUSamplePause time.Duration
}

// Placed knows what the policies say of the pods that are on nodes.
type Placed interface {
	// Describe adds a pod's gang and its end to its facts.
	Describe(pod *cluster.Pod, facts *facts.Neighbor)
	// FailureOn returns the error of a gang rule for some described pod on a node, or nil.
	FailureOn(slot int32) *Note
}

// Cache has the policies in force for one cluster, and what is known of their verdicts.
// It belongs to the goroutine that owns the cluster's state.
type Cache struct {
	// Callers only read these.
	State   *cluster.State
	Set     *link.Set
	Options Options
	// DescribesNeighbors tells that some rule reads the gang or the end of a neighbor.
	DescribesNeighbors bool

	// Placed must be set before any rule runs.
	Placed Placed
	// Sampler, if not nil, is shown some inputs of one rule.
	Sampler *hotspot.Sampler

	linked map[[16]byte]*link.Rule // by LinkedID, the rules that read feeds, without their values
	// fedNodes tells, for each feed that has been read, which nodes' entries have changed.
	fedNodes  map[string]*cluster.SideLog
	defaulted map[string]bool // by key, whether a feed holds its default

	// Keys start with a rule's ID, so a reload keeps what is known of the rules that it did not touch.
	podVerdicts *memo.Cache[Verdict]
	tables      *memo.Cache[*table]
	partitions  *memo.Cache[*partition]
	notes       *memo.Cache[*Note]
	keyed       *memo.Cache[*keyedReads]
	trials      *memo.Cache[Verdict]
	pairs       *memo.Cache[uint64] // a stamp for each distinct value of the facts about volumes and devices
	stamps      uint64              // the last one given out
	kept        policy.Kept         // the columns that depend on the nodes alone
	fittedTo    int                 // the number of nodes that the caches' limits were last scaled to

	timeRead atomic.Int64 // the latest minute of noteTime

	lastMetered time.Time // when the last session began that Options.ObserveCPU is told of

	breakers              *breaker.Set
	attempts, evaluations uint64     // how many there have been
	idle                  []*Session // ended sessions, whose buffers the next ones reuse
}

// noPolicies stands in until Use is called. It is no empty set, which would let every pod onto every node.
var noPolicies = &link.Set{Profiles: []*link.Profile{{}}, Data: &policy.Data{}}

// NewCache returns a cache with no policies in force.
func NewCache(state *cluster.State, opts Options) *Cache {
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.ObserveTimeout == nil {
		opts.ObserveTimeout = func(string) {}
	}
	return &Cache{
		State: state, Set: noPolicies, Options: opts,
		fedNodes:    map[string]*cluster.SideLog{},
		defaulted:   map[string]bool{},
		breakers:    breaker.NewSet(opts.Timeout, opts.Now, opts.ObserveBreaker),
		podVerdicts: memo.New(podVerdictBytes, Verdict.bytes),
		tables:      memo.New(tableBytes, (*table).bytes),
		partitions:  memo.New(partitionBytes, (*partition).bytes),
		notes:       memo.New(noteBytes, (*Note).bytes),
		keyed:       memo.New(keyedBytes, (*keyedReads).bytes),
		trials:      memo.New(trialBytes, Verdict.bytes),
		pairs:       memo.New(noteBytes, func(uint64) int { return 8 }),
	}
}

// fitCaches scales the caches' limits to the cluster.
func (c *Cache) fitCaches() {
	if c.fittedTo == c.State.Slots() {
		return
	}
	c.fittedTo = c.State.Slots()
	caches := []interface{ Fit(nodes int) }{
		c.podVerdicts, c.tables, c.partitions, c.notes, c.keyed, c.trials, c.pairs,
	}
	for _, cache := range caches {
		cache.Fit(c.fittedTo)
	}
}

// Use puts a set of policies in force.
func (c *Cache) Use(set *link.Set) {
	c.Set = c.withFeeds(cmp.Or(set, noPolicies))
	c.breakers.CloseEdited(breakersOf(c.Set))
	c.prepareSet()
}

// InForce reports whether Use has been given a set.
func (c *Cache) InForce() bool { return c.Set != noPolicies }

// prepareSet follows a change to the rules in force, or to their data.
func (c *Cache) prepareSet() {
	c.DescribesNeighbors = false
	for rule := range RulesOf(c.Set) {
		c.DescribesNeighbors = c.DescribesNeighbors || readsOfNeighbors(rule, "gang") || readsOfNeighbors(rule, "ends_by")
		if preparer, ok := rule.Program.(policy.PlainPreparer); ok && c.Options.Plain {
			preparer.PreparePlain(c.Set.PlainData(rule))
		}
	}
}

// RulesOf yields each rule of each profile, with its policy.
func RulesOf(set *link.Set) iter.Seq2[*link.Rule, *link.Policy] {
	return func(yield func(*link.Rule, *link.Policy) bool) {
		for _, profile := range set.Profiles {
			for _, p := range profile.Policies {
				for _, rule := range p.Rules {
					if rule != nil && !yield(rule, p) {
						return
					}
				}
			}
		}
	}
}

func readsOfNeighbors(rule *link.Rule, field string) bool {
	neighbors := rule.Node.Member("neighbors")
	return neighbors != nil && (neighbors.Whole || neighbors.Each.Reaches(facts.Path{{Name: field}}))
}

// describeNeighbors adds what the policies say of some pods to the neighbors that were filled in from them.
func (c *Cache) describeNeighbors(in *facts.Input, pods []*cluster.Pod) {
	in.Neighbors = slices.Clone(in.Neighbors)
	for i, pod := range pods {
		c.Placed.Describe(pod, &in.Neighbors[i])
	}
}

// fillNode sets the wanted node-scope facts.
func (c *Cache) fillNode(in *facts.Input, slot int32, wants cluster.Wants) {
	c.State.FillNode(in, slot, wants)
	if c.DescribesNeighbors && wants.Has("neighbors") {
		c.describeNeighbors(in, c.State.PodsOn(slot))
	}
}

// Evaluations returns how many times a rule has been run, for tests and benchmarks.
func (c *Cache) Evaluations() uint64 { return c.evaluations }

// Resize returns a slice of length n, with any content, reusing s if it can.
func Resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/4)
	}
	return s[:n]
}
