// Package engine turns a pod, a cluster and a set of policies into a decision.
//
// It considers every node but evaluates little. A rule's verdict is cached under
// the values that the rule reads, so it runs once for each distinct combination.
package engine

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/breaker"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// DefaultTimeout is a policy's CPU time for one decision.
const DefaultTimeout = 2 * time.Second

// The size of one generation of each cache, in bytes. They grow with the cluster; see memo.Scale.
const (
	podVerdictBytes = 2 << 20
	tableBytes      = 12 << 20
	groupBytes      = 4 << 20
	partitionBytes  = 16 << 20
	trialBytes      = 2 << 20
	keyedBytes      = 2 << 20
	rosterBytes     = 4 << 20
	noteBytes       = 256 << 10
)

// Options is the engine's side of evaluator.Options, which documents the fields.
type Options struct {
	Seed           uint64
	Plain          bool
	Timeout        time.Duration
	Now            func() time.Time
	Print          bool
	RecordChoice   bool
	Observe        func(PolicyStats)
	ObserveStage   func(profile, stage string, helped bool, took time.Duration)
	ObserveBreaker func(BreakerChange)
	ObserveTimeout func(what string)
}

// Engine decides for one cluster. It belongs to the goroutine that owns the cluster's state.
type Engine struct {
	state  *cluster.State
	set    *link.Set
	opts   Options
	random *rand.Rand
	linked map[[16]byte]*link.Rule // by LinkedID, the rules that read feeds, without their values
	// fedNodes tells, for each feed that has been read, which nodes' entries have changed.
	fedNodes map[string]*cluster.SideLog

	// Keys start with a rule's ID, so a reload keeps what is known of the rules that it did not touch.
	podVerdicts *memo.Cache[podVerdict]
	tables      *memo.Cache[*table]
	groups      *memo.Cache[result]
	partitions  *memo.Cache[*partition]
	notes       *memo.Cache[*note]
	keyed       *memo.Cache[*keyedReads]
	trials      *memo.Cache[podVerdict]
	rosters     *memo.Cache[*roster]
	pairs       *memo.Cache[uint64] // a stamp for each distinct value of the facts about volumes and devices
	stamps      uint64              // the last one given out
	kept        policy.Kept         // the columns that depend on the nodes alone

	fittedTo int // the number of nodes that the caches' limits were last scaled to

	breakers *breaker.Set

	attempts, evaluations uint64     // how many there have been
	idle                  []*attempt // ended attempts, whose buffers the next ones reuse
}

// noPolicies stands in until Use is called. It is no empty set, which would let every pod onto every node.
var noPolicies = &link.Set{Profiles: []*link.Profile{{}}, Data: &policy.Data{}}

// New returns an engine that refuses every pod until Use is called.
func New(state *cluster.State, opts Options) *Engine {
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.ObserveTimeout == nil {
		opts.ObserveTimeout = func(string) {}
	}
	return &Engine{
		state: state, set: noPolicies, opts: opts, random: rand.New(rand.NewPCG(opts.Seed, 0)),
		fedNodes:    map[string]*cluster.SideLog{},
		breakers:    breaker.NewSet(opts.Timeout, opts.Now, opts.ObserveBreaker),
		podVerdicts: memo.New(podVerdictBytes, podVerdict.bytes),
		tables:      memo.New(tableBytes, (*table).bytes),
		groups:      memo.New(groupBytes, func(r result) int { return r.note.bytes() }),
		partitions:  memo.New(partitionBytes, (*partition).bytes),
		notes:       memo.New(noteBytes, (*note).bytes),
		keyed:       memo.New(keyedBytes, (*keyedReads).bytes),
		trials:      memo.New(trialBytes, podVerdict.bytes),
		rosters:     memo.New(rosterBytes, (*roster).bytes),
		pairs:       memo.New(noteBytes, func(uint64) int { return 8 }),
	}
}

// fitCaches scales the caches' limits to the cluster.
func (e *Engine) fitCaches() {
	if e.fittedTo == e.state.Slots() {
		return
	}
	e.fittedTo = e.state.Slots()
	caches := []interface{ Fit(nodes int) }{
		e.podVerdicts, e.tables, e.groups, e.partitions, e.notes, e.keyed, e.trials, e.rosters, e.pairs,
	}
	for _, cache := range caches {
		cache.Fit(e.fittedTo)
	}
}

// Use puts a set of policies in force.
func (e *Engine) Use(set *link.Set) {
	e.set = e.withFeeds(cmp.Or(set, noPolicies))
	e.breakers.CloseEdited(breakersOf(e.set))
	e.prepareSet()
}

// prepareSet follows a change to the rules in force, or to their data.
func (e *Engine) prepareSet() {
	e.state.NameGangs(e.gangNamer())
	if e.opts.Plain {
		e.preparePlain()
	}
}

func (e *Engine) preparePlain() {
	for _, profile := range e.set.Profiles {
		for _, p := range profile.Policies {
			for _, rule := range p.Rules {
				if rule == nil {
					continue
				}
				if preparer, ok := rule.Program.(policy.PlainPreparer); ok {
					preparer.PreparePlain(e.set.PlainData(rule))
				}
			}
		}
	}
}

// Evaluations returns how many times a rule has been run, for tests and benchmarks.
func (e *Engine) Evaluations() uint64 { return e.evaluations }

// resize returns a slice of length n, with any content, reusing s if it can.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/4)
	}
	return s[:n]
}
