package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Scope is the pods that the settings namespace_selector and percent leave a policy: those of some namespaces, in a
// range of workload buckets. A nil Scope has every pod.
//
// A rule that protects or prices a victim is for the victims in the scope, whichever pod wants their room.
// One that offers a victim needs both pods in it. Any other rule goes by the pod that it is asked about.
type Scope struct {
	namespaces labels.Selector
	from, to   int64
}

// Has reports whether a pod is in the scope.
func (s *Scope) Has(namespace *corev1.Namespace, bucket int64) bool {
	return s == nil || s.from <= bucket && bucket < s.to && s.namespaces.Matches(labels.Set(namespace.Labels))
}

// limitScopes gives the profile's policies their scopes. One that is enforced for a share of the workloads is linked
// twice under its name: enforced for that share, and in audit mode for the rest.
func (l *linker) limitScopes(profile *Profile) {
	var limited []*Policy
	for _, p := range profile.Policies {
		limited = append(limited, p)
		if !p.Scoped() {
			continue
		}
		own := Scope{namespaces: policy.Namespaces(p.NamespaceSelector), to: facts.Buckets}
		if p.shared() {
			own.to = *p.Percent
			rest := *p
			rest.Mode, rest.remainder = policy.Audit, true
			l.limit(&rest, Scope{namespaces: own.namespaces, from: own.to, to: facts.Buckets})
			limited = append(limited, &rest)
		}
		l.limit(p, own)
	}
	profile.Policies = limited
}

// OfferScope is the scope of allow_eviction and allow_move. A pair with only one pod in the share is audited.
func (p *Policy) OfferScope() *Scope {
	if p.remainder {
		return &Scope{namespaces: p.Scope.namespaces, to: facts.Buckets}
	}
	return p.Scope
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
	if p.scopedApplies == nil {
		return p.Compiled
	}
	written := *p.Compiled
	written.Rules[policy.Applies] = p.scopedApplies
	return &written
}

// limit sets a policy's scope. Its applies rule gains the scope's identity and reads, so that whatever is cached or
// waits by that rule also goes by the scope.
func (l *linker) limit(p *Policy, s Scope) {
	rule := *cmp.Or(p.Compiled.Rules[policy.Applies], &policy.Rule{Pos: p.Compiled.Pos, Program: always{}})
	rule.Identity += fmt.Sprintf(" for %q from %d to %d", s.namespaces, s.from, s.to)
	rule.Reads = slices.Concat(rule.Reads, s.reads(rule.Pos))
	p.Scope, p.scopedApplies = &s, &rule
	p.Rules[policy.Applies] = newRule(policy.Applies, &rule, p.Params, &l.data)
}

func (s *Scope) reads(pos policy.Pos) (reads []policy.Read) {
	requirements, _ := s.namespaces.Requirements()
	for _, requirement := range requirements {
		path := facts.Path{{Name: "pod_namespace"}, {Name: "metadata"}, {Name: "labels"}, {Name: requirement.Key()}}
		reads = append(reads, policy.Read{Path: path, Whole: true, Pos: pos})
	}
	if s.to-s.from < facts.Buckets {
		reads = append(reads, policy.Read{Path: facts.Path{{Name: "workload_bucket"}}, Whole: true, Pos: pos})
	}
	return reads
}

// always is the applies rule of a policy that has none of its own.
type always struct{}

func (always) Eval(context.Context, *policy.Call) (any, error) { return true, nil }
