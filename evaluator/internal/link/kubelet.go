package link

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

// warnUnchecked names the kubelet's tests that no enforced deny rule can be making.
// Reading the facts does not prove that a rule judges them well, so silence is no promise.
func (l *linker) warnUnchecked(profile *Profile) {
	prefix := ""
	if profile.Name != "" {
		prefix = "profile " + profile.Name + ": "
	}
	for _, check := range kubeletChecks {
		enforces := func(p *Policy) bool {
			return p.Mode == policy.Enforce && p.Rules[policy.Deny] != nil && check.madeBy(p.Compiled)
		}
		if slices.ContainsFunc(profile.Policies, enforces) {
			continue
		}
		layer, pos := l.whoDropped(check)
		l.warn(layer, pos, "%sno enforced policy checks %s; the kubelet does, and fails a misplaced pod with %s",
			prefix, check.what, check.outcome)
	}
}

// whoDropped finds the policy or the setting that took a check away. The layer is -1 if no source did.
func (l *linker) whoDropped(check kubeletCheck) (layer int, pos policy.Pos) {
	for _, b := range slices.Backward(l.bundles) {
		i := slices.IndexFunc(b.policies, check.madeBy)
		if i < 0 {
			continue
		}
		inForce := l.definitions[b.policies[i].Name]
		if inForce.Policy != b.policies[i] || turnsFilterOff(inForce.Settings) {
			return inForce.layer, inForce.Pos
		}
		layer, pos = l.whoSet(inForce, turnsFilterOff)
		if pos != inForce.Pos {
			return layer, pos
		}
	}
	return -1, policy.Pos{}
}

func turnsFilterOff(s policy.Settings) bool {
	return s.Mode == policy.Audit || s.Mode == policy.Disabled || s.Filter != nil && !*s.Filter || s.Profiles != nil
}

func (c kubeletCheck) madeBy(p *policy.Policy) bool {
	rule := p.Rules[policy.Deny]
	if rule == nil {
		return false
	}
	input := inputReads(rule)
	reads := func(dotted string) bool {
		var path facts.Path
		for name := range strings.SplitSeq(dotted, ".") {
			path = append(path, facts.Step{Name: name})
		}
		return input.Reaches(path)
	}
	return !slices.ContainsFunc(c.needs, func(paths []string) bool { return !slices.ContainsFunc(paths, reads) })
}

func inputReads(rule *policy.Rule) *facts.Reads {
	input := &facts.Reads{}
	for _, read := range rule.Reads {
		if !read.Data {
			input.Add(read.Path, read.Whole)
		}
	}
	return input
}
