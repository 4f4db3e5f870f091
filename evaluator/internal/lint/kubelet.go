package lint

import (
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// A kubeletCheck is a test that the kubelet repeats before it starts a pod. To make the same
// test, one deny rule must read, for each need, one of its paths.
type kubeletCheck struct {
	what, outcome string
	needs         [][]string
}

var kubeletChecks = []kubeletCheck{
	{"that a pod's resources fit", "OutOfcpu or OutOfmemory", [][]string{
		{"requests.cpu", "scoring_requests.cpu", "pod.spec.containers"},
		{"allocatable.cpu", "node.status.allocatable.cpu"},
		{"allocatable.memory", "node.status.allocatable.memory"},
		{"requested.cpu", "scoring_requested.cpu", "neighbors"},
	}},
	{"node selectors and node affinity", "NodeAffinity", [][]string{
		{"pod.spec.nodeSelector"}, {"pod.spec.affinity.nodeAffinity"}, {"node.metadata.labels"},
	}},
	{"host ports", "NodePorts", [][]string{{"host_ports", "pod.spec.containers"}, {"used_ports"}}},
	{"NoExecute taints", "TaintToleration", [][]string{{"node.spec.taints"}, {"pod.spec.tolerations"}}},
}

// unchecked names the kubelet's tests that no enforced deny rule can be making.
// Reading the facts does not prove that a rule judges them well, so silence is no promise.
func (p *Profile) unchecked() (warnings []Warning) {
	prefix := ""
	if p.Name != "" {
		prefix = "profile " + p.Name + ": "
	}
	for _, check := range kubeletChecks {
		enforces := func(one Policy) bool {
			return one.Mode == policy.Enforce && !one.Scoped && one.Runs[policy.Deny] && check.madeBy(one.Policy)
		}
		if slices.ContainsFunc(p.Policies, enforces) {
			continue
		}
		source, pos := p.whoDropped(check)
		warnings = append(warnings, Warnf(source, pos,
			"%sno enforced policy checks %s; the kubelet does, and fails a misplaced pod with %s",
			prefix, check.what, check.outcome))
	}
	return warnings
}

// whoDropped finds the policy or the setting that took a check away. The results are empty if no source did.
func (p *Profile) whoDropped(check kubeletCheck) (source string, pos policy.Pos) {
	for _, s := range slices.Backward(p.Sources) {
		i := slices.IndexFunc(s.Policies, check.madeBy)
		if i < 0 {
			continue
		}
		maker := s.Policies[i]
		inForce := p.Policies[slices.IndexFunc(p.Policies, func(one Policy) bool { return one.Name == maker.Name })]
		if inForce.Policy != maker || turnsFilterOff(maker.Settings) {
			return inForce.Source.Name, inForce.Pos
		}
		for _, setter := range slices.Backward(p.Sources) {
			for _, o := range slices.Backward(setter.Overrides) {
				if o.Policy == maker.Name && turnsFilterOff(o.Settings) {
					return setter.Name, o.Pos
				}
			}
		}
	}
	return "", policy.Pos{}
}

func turnsFilterOff(s policy.Settings) bool {
	scoped := s.Percent != nil || s.NamespaceSelector != nil
	return scoped || s.Mode == policy.Audit || s.Mode == policy.Disabled || s.Filter != nil && !*s.Filter || s.Profiles != nil
}

func (c kubeletCheck) madeBy(p *policy.Policy) bool {
	rule := p.Rules[policy.Deny]
	if rule == nil {
		return false
	}
	input := rule.InputReads()
	reads := func(dotted string) bool {
		var path facts.Path
		for name := range strings.SplitSeq(dotted, ".") {
			path = append(path, facts.Step{Name: name})
		}
		return input.Reaches(path)
	}
	return !slices.ContainsFunc(c.needs, func(paths []string) bool { return !slices.ContainsFunc(paths, reads) })
}
