package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/breaker"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// A policy has Options.Timeout of CPU time for one pod, summed over all goroutines that run its rules.
// One evaluation may take that divided by evaluationShare.
const evaluationShare = 4

// BreakerChange is the engine's side of evaluator.BreakerChange, which documents the fields.
type BreakerChange = breaker.Change

// grant is the time given to one run of a rule, on any number of nodes.
type grant struct {
	attempt     *attempt
	run         *run
	rule        *link.Rule
	full, given time.Duration // the rule's time while its breaker is closed, and its time for this pod
	spentBefore time.Duration // what the policy had really spent
	withheld    time.Duration // the part of the policy's budget that this rule may not use
}

// newGrant limits the policy's remaining budget to what one rule may use. Run the rule, and then call settle.
func newGrant(a *attempt, r *run, rule *link.Rule) grant {
	g := grant{attempt: a, run: r, rule: rule, spentBefore: r.spent}
	g.full = a.breakers.FullTime(a.diagnostic || isRequired(r.Policy, rule))
	g.given = g.full
	if !a.diagnostic && !a.breakers.AllClosed() {
		g.given = a.breakers.Time(breakerOf(r.Policy, rule), g.pod())
	}
	g.withheld = max(0, a.opts.Timeout-r.spent-g.given)
	r.spent += g.withheld
	return g
}

// pod describes the pod to a breaker. Its workload is the gang that is being placed,
// or else the pods that look alike to the rule.
func (g *grant) pod() breaker.Pod {
	a := g.attempt
	pod := breaker.Pod{Namespace: a.subject.Pod().Namespace, Name: a.subject.Pod().Name}
	if a.inGang != nil {
		pod.Workload = a.inGang.Key()
	} else {
		pod.Workload = string(a.podKey(nil, g.rule)[len(g.rule.ID):]) // the ID changes with the feeds that the rule reads
	}
	return pod
}

// settle gives back what was withheld, and tells the breaker how the run went.
// It returns the run's note, reworded if it is a time-out at less than the policy's whole budget.
func (g *grant) settle(n *note) *note {
	a, r := g.attempt, g.run
	if !n.isTimeout() {
		r.spent -= g.withheld
		if took := r.spent - g.spentBefore; a.breakers.IsSlow(took, a.inGang != nil) && !a.diagnostic && !a.opts.Plain {
			a.breakers.WasSlow(breakerOf(r.Policy, g.rule), g.pod(), took)
		}
		return n
	}
	// The rule is not to blame if the caller gave up, or if an earlier run had used up the policy's budget.
	if a.ctx.Err() != nil {
		return n
	}
	a.opts.ObserveTimeout(fmt.Sprintf("rule %s of policy %s", g.rule.Kind, r.Name))
	if a.diagnostic || g.spentBefore >= a.opts.Timeout {
		return n
	}
	a.breakers.TimedOut(breakerOf(r.Policy, g.rule), g.pod(), g.given)
	switch {
	case g.given < g.full:
		return &note{timedOut: true, err: "timed out (the rule has been too slow, so its breaker gives it little time for now)"}
	case g.withheld > 0:
		return &note{timedOut: true, prints: n.prints, err: timeoutMessage(a.opts.Timeout, g.given)}
	}
	return n
}

// settleResults is settle for a rule that was run on many nodes.
func (g *grant) settleResults(results []result) {
	var first *note
	if g.run.spent >= g.attempt.opts.Timeout { // a time-out uses up the budget, so there can be none otherwise
		if i := slices.IndexFunc(results, func(one result) bool { return one.note.isTimeout() }); i >= 0 {
			first = results[i].note
		}
	}
	reworded := g.settle(first)
	if reworded == first {
		return
	}
	for i := range results {
		if results[i].note.isTimeout() {
			results[i].note = reworded
		}
	}
}

func (n *note) isTimeout() bool { return n != nil && n.timedOut }

func timeoutMessage(timeout, forOnePod time.Duration) string {
	return fmt.Sprintf("timed out (the limit is %v for one evaluation and %v for one pod)", timeout/evaluationShare, forOnePod)
}

// isRequired reports whether a failure of the rule refuses the pod.
func isRequired(p *link.Policy, rule *link.Rule) bool {
	role := rule.Kind.Role()
	return p.Mode == policy.Enforce && role != policy.Scores && role != policy.Ranks && role != policy.Prices
}

func breakerOf(p *link.Policy, rule *link.Rule) breaker.Rule {
	return breaker.Rule{Policy: p.Name, Kind: rule.Kind.String(), Version: rule.LinkedID, Required: isRequired(p, rule)}
}

// breakersOf lists the breakers of all rules of a set.
func breakersOf(set *link.Set) (all []breaker.Rule) {
	for _, profile := range set.Profiles {
		for _, p := range profile.Policies {
			for _, rule := range p.Rules {
				if rule != nil {
					all = append(all, breakerOf(p, rule))
				}
			}
		}
	}
	return all
}
