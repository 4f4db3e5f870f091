package engine

import (
	"context"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// PolicyError is the engine's side of evaluator.PolicyError, which documents the fields.
type PolicyError struct {
	Policy  string `json:"policy"`
	Rule    string `json:"rule"`
	Node    string `json:"node,omitempty"`
	Message string `json:"message"`
}

// attempt is the work on one pod. Get one from start or begin, and call end when done with it.
// Attempts may nest, as long as the cluster does not change meanwhile.
type attempt struct {
	*Engine
	ctx     context.Context
	subject *cluster.Subject
	profile *link.Profile
	view    cluster.View

	diagnostic bool      // it only explains, so breakers neither limit it nor learn from it
	inGang     *Gang     // the gang that the pod is being placed with, if any
	ownGang    *gangSpec // the pod's gang, if it has one and is decided on by itself

	runs         []*run // the policies that apply, by order
	asked        []*run // the policies that were asked whether they apply
	runMemory    []run  // what those point to, parallel to the profile's policies
	victimJudges []*run // see evictionRuns; nil until then
	errors       []PolicyError
	timedOut     bool // a refusal came of a time-out, so a retry may fare better

	excluded []exclusion // what the latest filter left out by node_names
	refused  []refusal   // what the latest filter refused otherwise
	scratch  scratch
}

// scratch is memory that one step of an attempt uses, and the next step overwrites.
type scratch struct {
	reopened              []int32 // the rows that have changed since a last run
	input, trial          facts.Input
	key, subKey           []byte
	victim                facts.Neighbor
	victimKey             []byte
	rows, pending         []int32
	changed, sampled      []int32
	results               []result
	totals                []int64
	ties                  []int32 // the rows that share the highest total
	missing, identity     []int32
	resolvable            []int32
	rowOf, batch          []int32
	grouper, batchGrouper grouper

	// These hold the parts of the latest total; see keepScores.
	scored                     bool
	kept                       []keptScores
	takenResults, spareResults [][]result
}

// run is one policy's part in an attempt.
type run struct {
	*link.Policy
	broken      *note                // the error, if a rule that sees only the pod has failed
	names       []string             // if limited, the only nodes that can pass
	limited     bool                 // whether node_names is defined
	outside     string               // why the other nodes are refused, if the names are a gang's domain
	gang        policy.Verdict       // what the gang rule gave
	counts      []count              // by name
	feasible    []int32              // the nodes that passed the filters, once it is scoring them
	sameScore   float64              // the raw score of all those nodes, if rawScores left the policy out
	prints      []string             // the output of rules that see only the pod
	spent       time.Duration        // how much of Options.Timeout is used up
	inputTables [policy.Kinds]*table // the computed keys that each rule has used; see judgeInput
	stats       PolicyStats
}

func (r *run) enforced() bool { return r.Mode == policy.Enforce }

// start returns an attempt for a pod, and runs no rule yet.
func (e *Engine) start(ctx context.Context, subject *cluster.Subject) *attempt {
	now := e.opts.Now()
	e.attempts++
	e.fitCaches()
	e.breakers.CloseExpired(now)

	a := e.idleAttempt()
	a.ctx = ctx
	a.subject = subject
	a.profile = e.set.Profile(subject.Object().Spec.SchedulerName)
	a.diagnostic = false
	a.inGang = nil
	a.runs = a.runs[:0]
	a.asked = a.asked[:0]
	a.victimJudges = nil
	a.errors = nil
	a.timedOut = false
	a.forgetRefusals()
	a.forgetScores()
	a.view.DeviceTimeout = a.profile.DeviceTimeout
	a.view.Reset(ctx, e.state, subject, now)
	return a
}

func (e *Engine) idleAttempt() *attempt {
	last := len(e.idle) - 1
	if last < 0 {
		return &attempt{Engine: e}
	}
	a := e.idle[last]
	e.idle = e.idle[:last]
	return a
}

// end lets a later attempt reuse this one's memory.
func (a *attempt) end() {
	if a.view.TimedOut() && a.ctx.Err() == nil {
		a.opts.ObserveTimeout("the search for devices")
	}
	a.idle = append(a.idle, a)
}

func (a *attempt) forgetRefusals() {
	a.excluded = a.excluded[:0]
	a.refused = a.refused[:0]
}

// begin returns an attempt that has run the rules that see only the pod.
func (e *Engine) begin(ctx context.Context, subject *cluster.Subject) *attempt {
	a := e.start(ctx, subject)
	a.preparePolicies()
	return a
}

// beginDiagnosis is begin for an attempt that places nothing. Every rule gets its whole budget.
func (e *Engine) beginDiagnosis(ctx context.Context, subject *cluster.Subject) *attempt {
	a := e.start(ctx, subject)
	a.diagnostic = true
	a.preparePolicies()
	return a
}

func (a *attempt) preparePolicies() {
	if a.set == noPolicies {
		standIn := &link.Policy{Name: "set", Mode: policy.Enforce}
		a.runs = append(a.runs, &run{Policy: standIn, broken: &note{err: "no policies are in force; call Use"}})
	}
	a.runMemory = resize(a.runMemory, len(a.profile.Policies))
	for i, p := range a.profile.Policies {
		if !takesPartInPlacing(p) {
			continue
		}
		r := &a.runMemory[i]
		*r = run{Policy: p}
		a.asked = append(a.asked, r)
		if a.prepare(r) {
			a.runs = append(a.runs, r)
		}
	}
	a.findRepellingNodes()
	a.followGang()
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

// prepare runs a policy's rules that see only the pod, and reports whether it has a say about this pod.
func (a *attempt) prepare(r *run) bool {
	if a.failsForUnreadOwner(r) || !a.applies(r) {
		return r.broken != nil
	}
	names := a.ask(r, policy.NodeNames)
	r.names = names.Strings
	r.limited = names.Defined
	r.setQuestions(a.ask(r, policy.Counts).Questions)
	r.gang = a.ask(r, policy.Gang)
	return true
}

func (a *attempt) applies(r *run) bool {
	return r.Rules[policy.Applies] == nil || a.ask(r, policy.Applies).Defined
}

// podVerdict is the outcome of one evaluation, in the form in which it is cached.
type podVerdict struct {
	policy.Verdict
	note *note
}

func (v podVerdict) bytes() int {
	return 128 + 64*len(v.Strings) + 512*len(v.Questions) + v.note.bytes()
}

// ask runs a rule that sees only the pod. If it fails, the run is broken and the verdict undefined.
func (a *attempt) ask(r *run, kind policy.Kind) policy.Verdict {
	rule := r.Rules[kind]
	if rule == nil || r.broken != nil {
		return policy.Verdict{}
	}
	defer r.meter(1)()
	key := a.podKey(a.scratch.key[:0], rule)
	a.scratch.key = key
	verdict, known := a.podVerdicts.Get(key)
	if !known {
		input := a.view.Input
		input.Params = r.Params
		verdict, _ = a.evaluateInput(r, rule, &input)
		if a.cacheable(verdict) {
			a.podVerdicts.Put(key, verdict)
		}
	}
	if verdict.note != nil {
		r.prints = append(r.prints, verdict.note.prints...)
		if verdict.note.err != "" {
			r.broken = verdict.note
			a.report(r, kind, "", verdict.note.err)
		}
	}
	return verdict.Verdict
}

// evaluateInput runs a rule once, within the policy's budget. It also returns the computed keys that the rule used.
func (a *attempt) evaluateInput(r *run, rule *link.Rule, input *facts.Input) (podVerdict, []string) {
	granted := newGrant(a, r, rule)
	out := a.evaluateOne(rule, input, a.opts.Timeout-r.spent)
	a.charge(r, out.took, 1, out.timedOut)
	n := a.noteOf(out, rule.Kind.Form() == policy.Reasons)
	return podVerdict{out.verdict, granted.settle(n)}, out.keys
}

// cacheable is false for a time-out, which says nothing of the rule's result.
func (a *attempt) cacheable(v podVerdict) bool { return !v.note.isTimeout() && !a.opts.Plain }

// judgeNodes is judgeUnless, under the rule's breaker.
func (a *attempt) judgeNodes(uniform func(result) bool, r *run, rule *link.Rule, slots []int32) []result {
	granted := newGrant(a, r, rule)
	results := a.judgeUnless(uniform, r, rule, slots)
	granted.settleResults(results)
	return results
}

// podKey appends the rule's ID and all that it reads of the pod.
func (a *attempt) podKey(key []byte, rule *link.Rule) []byte {
	key = append(key, rule.ID[:]...)
	return facts.Shorten(rule.Pod.AppendKey(key, a.view.Input.Value()), len(key))
}

// report keeps the first error of each rule.
func (a *attempt) report(r *run, kind policy.Kind, node, message string) {
	sameRule := func(e PolicyError) bool { return e.Policy == r.Name && e.Rule == kind.String() }
	if slices.ContainsFunc(a.errors, sameRule) {
		return
	}
	r.stats.Errors++
	a.errors = append(a.errors, PolicyError{Policy: r.Name, Rule: kind.String(), Node: node, Message: message})
}
