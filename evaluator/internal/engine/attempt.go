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

// PolicyError is a rule that could not run, or gave an unusable result.
type PolicyError struct {
	Policy  string `json:"policy"`
	Rule    string `json:"rule"`
	Node    string `json:"node,omitempty"` // the first node where it happened
	Message string `json:"message"`
}

// attempt is the work on one pod. An engine has one, so that its buffers are reused.
type attempt struct {
	*Engine
	ctx     context.Context
	subject *cluster.Subject
	profile *link.Profile
	view    cluster.View

	runs     []*run // the policies that apply, by order
	asked    []*run // those, and the ones that do not
	errors   []PolicyError
	timedOut bool // a refusal came of a time-out, so a retry may fare better

	excluded []exclusion
	refused  []refusal
	scratch  scratch
}

type scratch struct {
	input, trial          facts.Input
	key, subKey           []byte
	rows, pending         []int32
	changed, sampled      []int32
	results               []result
	totals                []int64
	missing, identity     []int32
	rowOf, batch          []int32
	grouper, batchGrouper grouper
}

// run is one policy's part in an attempt.
type run struct {
	*link.Policy
	broken     *note    // a rule that sees only the pod has failed
	names      []string // if limited, the only nodes that can pass
	limited    bool
	gang       policy.Verdict
	counts     []count // by name
	feasible   []int32 // the nodes that passed the filters, once it is scoring them
	prints     []string
	spent      time.Duration
	trialTable *table
	stats      PolicyStats
}

func (r *run) enforced() bool { return r.Mode == policy.Enforce }

// start points the attempt at a pod, and runs no rule yet.
func (e *Engine) start(ctx context.Context, subject *cluster.Subject) *attempt {
	a := &e.attempt
	e.attempts++
	e.fitCaches()
	a.Engine, a.ctx, a.subject, a.profile = e, ctx, subject, e.set.Profile(subject.Object().Spec.SchedulerName)
	a.runs, a.asked, a.errors, a.timedOut = a.runs[:0], a.asked[:0], nil, false
	a.excluded, a.refused = a.excluded[:0], a.refused[:0]
	a.view.DeviceTimeout = a.profile.DeviceTimeout
	a.view.Reset(ctx, e.state, subject, e.opts.Now())
	return a
}

// begin runs the rules that see only the pod.
func (e *Engine) begin(ctx context.Context, subject *cluster.Subject) *attempt {
	a := e.start(ctx, subject)
	for _, p := range a.profile.Policies {
		if !takesPartInPlacing(p) {
			continue
		}
		r := &run{Policy: p}
		if a.asked = append(a.asked, r); a.prepare(r) {
			a.runs = append(a.runs, r)
		}
	}
	return a
}

// takesPartInPlacing reports whether a policy has a rule in force that bears on where a pod goes.
func takesPartInPlacing(p *link.Policy) bool {
	for _, rule := range p.Rules {
		if rule != nil && rule.Kind.Role() != policy.Supports && rule.Kind.Role() != policy.Ranks {
			return true
		}
	}
	return false
}

// prepare reports whether the policy has a say about this pod.
func (a *attempt) prepare(r *run) bool {
	if !a.applies(r) {
		return r.broken != nil
	}
	names := a.ask(r, policy.NodeNames)
	r.names, r.limited = names.Strings, names.Defined
	r.setQuestions(a.ask(r, policy.Counts).Questions)
	r.gang = a.ask(r, policy.Gang)
	return true
}

func (a *attempt) applies(r *run) bool {
	return r.Rules[policy.Applies] == nil || a.ask(r, policy.Applies).Defined
}

// podVerdict is the outcome of a rule that sees only the pod.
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
		started := time.Now()
		out := a.evaluateOne(rule, &input, started.Add(a.opts.Timeout-r.spent))
		a.charge(r, started, 1, out.timedOut)
		if verdict = (podVerdict{out.verdict, a.noteOf(out, false)}); !out.timedOut && !a.opts.Plain {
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

// podKey appends the rule's ID and all that it reads of the pod.
func (a *attempt) podKey(key []byte, rule *link.Rule) []byte {
	key = append(key, rule.ID[:]...)
	return facts.Shorten(rule.Pod.AppendKey(key, a.view.Input.Value()), len(key))
}

// report keeps the first error of each rule.
func (a *attempt) report(r *run, kind policy.Kind, node, message string) {
	if !slices.ContainsFunc(a.errors, func(e PolicyError) bool { return e.Policy == r.Name && e.Rule == kind.String() }) {
		r.stats.Errors++
		a.errors = append(a.errors, PolicyError{Policy: r.Name, Rule: kind.String(), Node: node, Message: message})
	}
}
