package evaluator

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// keptBySlim are the fields of a pod's spec that Slim leaves whole.
var keptBySlim = []string{"activeDeadlineSeconds", "nodeName", "priority", "schedulerName", "schedulingGroup"}

// slimmedAway are the other parts of the input that differ for a pod that has been through Slim.
var slimmedAway = []facts.Path{
	{{Name: "pod"}, {Name: "status"}},
	{{Name: "pod"}, {Name: "metadata"}, {Name: "finalizers"}},
	{{Name: "images"}},
	{{Name: "device_claims"}},
}

// NeedsWholePods reports whether a policy finds a pod's gang or its run time in a field that Slim clears. Those rules
// are also asked about the pods that are on nodes, so with such a set no pod may be slimmed.
func (s *PolicySet) NeedsWholePods() bool {
	for rule, p := range verdict.RulesOf(s.set) {
		describes := rule.Kind == policy.Gang || rule.Kind == policy.RunTime
		if describes && p.Mode == policy.Enforce && (readsSlimmed(rule) || readsSlimmed(p.Rules[policy.Applies])) {
			return true
		}
	}
	return false
}

func readsSlimmed(rule *link.Rule) bool {
	if rule == nil {
		return false
	}
	pod := rule.Pod.Member("pod")
	spec := pod.Member("spec")
	anyField := func(r *facts.Reads) bool { return r != nil && (r.Whole || r.Each != nil || r.Computed != nil) }
	cleared := func(field facts.Branch) bool { return !slices.Contains(keptBySlim, field.Name) }
	return anyField(pod) || anyField(spec) || spec != nil && slices.ContainsFunc(spec.Members, cleared) ||
		slices.ContainsFunc(slimmedAway, rule.Pod.Reaches)
}
