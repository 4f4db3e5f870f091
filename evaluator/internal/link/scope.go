package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// The settings namespace_selector and percent become a guard around a policy's applies rule, so the engine needs to
// know nothing of them. A policy that is enforced for a share of the workloads is linked twice under its name: enforced
// for that share, and in audit mode for the rest. At most one of the two applies to a pod.

// limitScopes guards the profile's policies that have a scope.
func (l *linker) limitScopes(profile *Profile) {
	var limited []*Policy
	for _, p := range profile.Policies {
		limited = append(limited, p)
		if !p.Scoped() {
			continue
		}
		own := guard{namespaces: policy.Namespaces(p.NamespaceSelector), to: facts.Buckets}
		if p.shared() {
			own.to = *p.Percent
			rest := *p
			rest.Mode, rest.remainder = policy.Audit, true
			l.guard(&rest, guard{namespaces: own.namespaces, from: own.to, to: facts.Buckets})
			limited = append(limited, &rest)
		}
		l.guard(p, own)
	}
	profile.Policies = limited
}

// Scoped reports whether a policy that is in force passes over some pods, or only audits them.
func (p *Policy) Scoped() bool {
	return p.shared() || p.Mode != policy.Disabled && !policy.Namespaces(p.NamespaceSelector).Empty()
}

// shared reports whether a policy is enforced for only some workloads.
func (p *Policy) shared() bool {
	return p.Mode == policy.Enforce && p.Percent != nil && *p.Percent < facts.Buckets
}

// written returns the compiled policy as if its author had put its scope in its applies rule.
func (p *Policy) written() *policy.Policy {
	if p.guarded == nil {
		return p.Compiled
	}
	written := *p.Compiled
	written.Rules[policy.Applies] = p.guarded
	return &written
}

func (l *linker) guard(p *Policy, g guard) {
	p.guarded = g.around(*cmp.Or(p.Compiled.Rules[policy.Applies], &policy.Rule{Pos: p.Compiled.Pos}))
	p.Rules[policy.Applies] = newRule(policy.Applies, p.guarded, p.Params, &l.data)
}

// guard is an applies rule that holds only in some namespaces, and for a range of workload buckets.
type guard struct {
	namespaces labels.Selector
	from, to   int64
	rule       policy.Program // the policy's own, or nil
}

// around returns a rule that runs only if the guard holds.
func (g guard) around(rule policy.Rule) *policy.Rule {
	g.rule = rule.Program
	rule.Program = g
	rule.Identity += fmt.Sprintf(" for %q from %d to %d", g.namespaces, g.from, g.to)
	rule.Reads = slices.Concat(rule.Reads, g.reads(rule.Pos))
	return &rule
}

func (g guard) reads(pos policy.Pos) (reads []policy.Read) {
	requirements, _ := g.namespaces.Requirements()
	for _, requirement := range requirements {
		path := facts.Path{{Name: "pod_namespace"}, {Name: "metadata"}, {Name: "labels"}, {Name: requirement.Key()}}
		reads = append(reads, policy.Read{Path: path, Whole: true, Pos: pos})
	}
	if g.to-g.from < facts.Buckets {
		reads = append(reads, policy.Read{Path: facts.Path{{Name: "workload_bucket"}}, Whole: true, Pos: pos})
	}
	return reads
}

func (g guard) Eval(ctx context.Context, call *policy.Call) (any, error) {
	in := call.Input
	inShare := g.from <= in.WorkloadBucket && in.WorkloadBucket < g.to
	switch {
	case !inShare, !g.namespaces.Empty() && !g.namespaces.Matches(labels.Set(in.PodNamespace.Labels)):
		return nil, nil
	case g.rule == nil:
		return true, nil
	}
	return g.rule.Eval(ctx, call)
}

func (g guard) Bind(params map[string]any, data *policy.Data) policy.Program {
	if binder, ok := g.rule.(policy.Binder); ok {
		g.rule = binder.Bind(params, data)
	}
	return g
}

func (g guard) PreparePlain(data *policy.Data) {
	if preparer, ok := g.rule.(policy.PlainPreparer); ok {
		preparer.PreparePlain(data)
	}
}

// inPlaceOf returns what runs in place of a rule's program. If that has a guard, the guard stays.
func inPlaceOf(program, other policy.Program) policy.Program {
	if g, guarded := program.(guard); guarded {
		g.rule = other
		return g
	}
	return other
}
