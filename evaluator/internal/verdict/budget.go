package verdict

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

// grant is the time given to one run of a rule, on any number of nodes.
type grant struct {
	session     *Session
	run         *Run
	rule        *link.Rule
	full, given time.Duration // the rule's time while its breaker is closed, and its time for this pod
	spentBefore time.Duration // what the policy had really spent
	withheld    time.Duration // the part of the policy's budget that this rule may not use
}

// newGrant limits the policy's remaining budget to what one rule may use. Run the rule, and then call settle.
func newGrant(s *Session, r *Run, rule *link.Rule) grant {
	g := grant{session: s, run: r, rule: rule, spentBefore: r.spent}
	g.full = s.breakers.FullTime(s.Diagnostic || isRequired(r.Policy, rule))
	g.given = g.full
	if !s.Diagnostic && !s.breakers.AllClosed() {
		g.given = s.breakers.Time(breakerOf(r.Policy, rule), g.pod())
	}
	g.withheld = max(0, s.Options.Timeout-r.spent-g.given)
	r.spent += g.withheld
	return g
}

// pod describes the pod to a breaker. Its workload is the gang that is being placed,
// or else the pods that look alike to the rule.
func (g *grant) pod() breaker.Pod {
	s := g.session
	pod := breaker.Pod{Namespace: s.Subject.Pod().Namespace, Name: s.Subject.Pod().Name}
	if s.Gang != "" {
		pod.Workload = s.Gang
	} else {
		pod.Workload = string(s.PodKey(nil, g.rule)[len(g.rule.ID):]) // the ID changes with the feeds that the rule reads
	}
	return pod
}

// settle gives back what was withheld, and tells the breaker how the run went.
// It returns the run's note, reworded if it is a time-out at less than the policy's whole budget.
func (g *grant) settle(n *Note) *Note {
	s, r := g.session, g.run
	if !n.isTimeout() {
		r.spent -= g.withheld
		if took := r.spent - g.spentBefore; s.breakers.IsSlow(took, s.Gang != "") && !s.Diagnostic && !s.Options.Plain {
			s.breakers.WasSlow(breakerOf(r.Policy, g.rule), g.pod(), took)
		}
		return n
	}
	// The rule is not to blame if the caller gave up, or if an earlier run had used up the policy's budget.
	if s.ctx.Err() != nil {
		return n
	}
	s.Options.ObserveTimeout(fmt.Sprintf("rule %s of policy %s", g.rule.Kind, r.Name))
	if s.Diagnostic || g.spentBefore >= s.Options.Timeout {
		return n
	}
	s.breakers.TimedOut(breakerOf(r.Policy, g.rule), g.pod(), g.given)
	switch {
	case g.given < g.full:
		return &Note{TimedOut: true, Err: "timed out (the rule has been too slow, so its breaker gives it little time for now)"}
	case g.withheld > 0:
		return &Note{TimedOut: true, Prints: n.Prints, Err: timeoutMessage(s.Options.Timeout, g.given)}
	}
	return n
}

// settleResults is settle for a rule that was run on many nodes.
func (g *grant) settleResults(results []Result) {
	var first *Note
	if g.run.spent >= g.session.Options.Timeout { // a time-out uses up the budget, so there can be none otherwise
		if i := slices.IndexFunc(results, func(one Result) bool { return one.Note.isTimeout() }); i >= 0 {
			first = results[i].Note
		}
	}
	reworded := g.settle(first)
	if reworded == first {
		return
	}
	for i := range results {
		if results[i].Note.isTimeout() {
			results[i].Note = reworded
		}
	}
}

func (n *Note) isTimeout() bool { return n != nil && n.TimedOut }

func timeoutMessage(timeout, forOnePod time.Duration) string {
	return fmt.Sprintf("timed out (the limit is %v for one evaluation and %v for one pod)", timeout/evaluationShare, forOnePod)
}

// isRequired reports whether a failure of the rule refuses the pod.
func isRequired(p *link.Policy, rule *link.Rule) bool {
	role := rule.Kind.Role()
	optional := []policy.Role{policy.Scores, policy.Ranks, policy.Prices, policy.Times, policy.Moves}
	return p.Mode == policy.Enforce && !slices.Contains(optional, role)
}

func breakerOf(p *link.Policy, rule *link.Rule) breaker.Rule {
	return breaker.Rule{Policy: p.Name, Kind: rule.Kind.String(), Version: rule.LinkedID, Required: isRequired(p, rule)}
}

// breakersOf lists the breakers of all rules of a set.
func breakersOf(set *link.Set) (all []breaker.Rule) {
	for rule, p := range RulesOf(set) {
		all = append(all, breakerOf(p, rule))
	}
	return all
}
