// Package attempt is the work on one pod: its filters, the room that the ledger keeps from it, its scores,
// and the remedy if no node passes.
package attempt

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// Decider starts attempts. It belongs to the goroutine that owns the cluster's state.
type Decider struct {
	Cache  *verdict.Cache
	Placed *roster.Index
	// Terse lets the decision on a gang that waits go without its reasons.
	Terse bool

	lasting  bool                  // see OnlyLasting
	prepared *memo.Cache[prepared] // by UID
	random   *rand.Rand
	idle     []*Attempt // ended attempts, whose buffers the next ones reuse
}

// NewDecider returns one for a cache's cluster and policies.
func NewDecider(cache *verdict.Cache) *Decider {
	return &Decider{
		Cache: cache, Placed: roster.New(cache), random: rand.New(rand.NewPCG(cache.Options.Seed, 0)),
		prepared: memo.New(preparedBytes, func(prepared) int { return bytesOfSubject }),
	}
}

// Attempt is the work on one pod. Call End when done with it. Attempts may nest,
// as long as the cluster does not change meanwhile.
type Attempt struct {
	Session *verdict.Session
	Filter  Filter
	// Gang is the pod's gang, if it has one and is decided on by itself.
	Gang *roster.Gang

	decider   *Decider
	scorer    scorer
	preemptor preempt.Preemptor
	nominated string // the node that is tried first
	together  bool   // it is being placed with its gang
	runs      []*run // the policies that apply, by order
	asked     []run  // the policies that were asked whether they apply; runs points into it
}

// run is one policy's part in an attempt.
type run struct {
	verdict.Run
	names   []string // if limited, the only nodes that can pass
	limited bool     // whether node_names is defined
	gives   bool     // whether its gang rule gave a gang
}

// Member says how a pod is placed together with the other members of its gang.
type Member struct {
	Claimant
	Domain    roster.Domain
	Nominated string // the node where it had room when the search began, if any
}

// Begin starts an attempt for a pod that is decided on by itself, and runs the rules that see only the pod.
func (d *Decider) Begin(ctx context.Context, subject *cluster.Subject) *Attempt {
	return d.begin(ctx, subject, false)
}

// BeginDiagnosis is Begin for an attempt that places nothing. Every rule gets its whole time.
func (d *Decider) BeginDiagnosis(ctx context.Context, subject *cluster.Subject) *Attempt {
	return d.begin(ctx, subject, true)
}

func (d *Decider) begin(ctx context.Context, subject *cluster.Subject, diagnostic bool) *Attempt {
	a := d.start(ctx, subject)
	a.Session.Diagnostic = a.Session.Diagnostic || diagnostic
	membership := a.prepare()
	pod, state := subject.Pod(), d.Cache.State
	claimant := Claimant{Rank: ledger.Rank{Priority: pod.Priority}}
	if own := state.Ledger.Of(pod.UID); own != nil {
		a.nominated = own.Node
		if !own.Hold {
			claimant.Cleared = map[string]bool{own.Node: true}
		}
	}
	if membership != nil {
		a.Gang = d.Placed.Count(pod, membership)
		claimant.Gang, claimant.Rank = a.Gang.Key, a.Gang.Rank(pod.Priority, pod.Age())
		claimant.Awaited = a.Gang.Awaited(state, claimant.Rank)
		a.followGang(membership)
	}
	a.claim(claimant)
	return a
}

// BeginMember is Begin for a pod that is placed with its gang.
func (d *Decider) BeginMember(ctx context.Context, subject *cluster.Subject, m Member) *Attempt {
	a := d.start(ctx, subject)
	a.Session.Gang = m.Gang
	a.Session.View.InGang = true
	a.together, a.nominated = true, m.Nominated
	a.prepare()
	a.Filter.domain = m.Domain
	a.claim(m.Claimant)
	return a
}

func (d *Decider) start(ctx context.Context, subject *cluster.Subject) *Attempt {
	d.Placed.FollowNeighbors()
	var a *Attempt
	if last := len(d.idle) - 1; last >= 0 {
		a, d.idle = d.idle[last], d.idle[:last]
	} else {
		a = &Attempt{decider: d}
	}
	a.Session = d.Cache.Start(ctx, subject)
	a.Gang, a.nominated, a.together = nil, "", false
	return a
}

func (a *Attempt) claim(claimant Claimant) {
	priority := a.Session.Subject.Pod().Priority
	if a.together { // or a victim could come back, and break the gang by evicting a lesser member
		priority = min(priority, claimant.Rank.Priority)
	}
	a.preemptor = preempt.New(a.Session, a.decider.Placed, claimant.Gang, priority)
	a.Filter.promises = promises{Claimant: claimant, filter: &a.Filter, preemptor: &a.preemptor}
}

// End lets a later attempt reuse this one's memory.
func (a *Attempt) End() {
	a.Session.End()
	a.decider.idle = append(a.decider.idle, a)
}

// TimedOut reports whether a refusal came of a time-out, so that a retry may fare better.
func (a *Attempt) TimedOut() bool { return a.Session.TimedOut || a.Session.View.Devices.TimedOut() }

// prepare runs the rules that see only the pod, and returns the gang that they give it, or nil.
func (a *Attempt) prepare() (membership *roster.Membership) {
	s := a.Session
	a.runs = a.runs[:0]
	if !s.InForce() {
		standIn := &link.Policy{Name: "set", Mode: policy.Enforce}
		broken := &verdict.Note{Err: "no policies are in force; call Use"}
		a.runs = append(a.runs, &run{Run: verdict.Run{Policy: standIn, Broken: broken}})
	}
	a.asked = verdict.Resize(a.asked, len(s.Profile.Policies))[:0]
	for _, p := range s.Profile.Policies {
		if !takesPartInPlacing(p) || p.Transient && a.decider.lasting {
			continue
		}
		a.asked = append(a.asked, run{Run: verdict.Run{Policy: p}})
		r := &a.asked[len(a.asked)-1]
		if !s.Applies(&r.Run) && r.Broken == nil {
			continue
		}
		a.runs = append(a.runs, r)
		names := s.Ask(&r.Run, policy.NodeNames)
		r.names, r.limited = names.Strings, names.Defined
		s.AskCounts(&r.Run)
		if gang := s.Ask(&r.Run, policy.Gang); gang.Defined && r.Enforced() {
			r.gives = true
			membership = membership.Join(p.Name, s.Subject.Pod().Namespace, gang)
		}
	}
	a.Filter.reset(s, a.runs)
	a.scorer.reset(s, a.runs)
	a.findRepellingNodes()
	return membership
}

// takesPartInPlacing reports whether a policy has a rule in force that bears on where a pod goes.
func takesPartInPlacing(p *link.Policy) bool {
	for _, rule := range p.Rules {
		if rule != nil && slices.Contains([]policy.Role{policy.Filters, policy.Scores, policy.Groups}, rule.Kind.Role()) {
			return true
		}
	}
	return false
}

// followGang keeps a pod that is decided on by itself to the domain of its gang, and of its part.
func (a *Attempt) followGang(own *roster.Membership) {
	state := a.Session.State
	if a.Gang.Unknown != nil {
		failure := a.Gang.Unknown.Report(a.Session)
		if a.Gang.Adrift() {
			a.Filter.gangRun().Broken = failure
		}
	}
	domain := a.Gang.Narrow(state, roster.Domain{Slots: state.Live()})
	if part := a.Gang.Parts[own.Part.Name]; part != nil {
		domain = part.Narrow(state, domain)
	}
	a.Filter.domain = domain
}

// findRepellingNodes tells the view which nodes a question with honor_taints leaves out: those that the
// filters on taints refuse. So the nodes that a spread counts are the ones that the pod can really use.
func (a *Attempt) findRepellingNodes() {
	if !slices.ContainsFunc(a.runs, (*run).HonorsTaints) {
		return
	}
	runs := make([]*verdict.Run, len(a.runs))
	for i, r := range a.runs {
		runs[i] = &r.Run
	}
	a.Session.View.Repelling = a.Session.RepellingNodes(verdict.TaintJudges(runs))
}
