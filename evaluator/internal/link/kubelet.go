package link

import (
	"fmt"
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
}

// uncheckedWarnings names the kubelet's tests that no enforced deny rule can be making.
// Reading the facts does not prove that a rule judges them well, so silence is no promise.
func uncheckedWarnings(profile *Profile) (warnings []string) {
	prefix := ""
	if profile.Name != "" {
		prefix = "profile " + profile.Name + ": "
	}
	for _, check := range kubeletChecks {
		if !slices.ContainsFunc(profile.Policies, check.madeBy) {
			warnings = append(warnings, fmt.Sprintf("%sno enforced policy checks %s; the kubelet does, and fails a misplaced pod with %s",
				prefix, check.what, check.outcome))
		}
	}
	return warnings
}

func (c kubeletCheck) madeBy(p *Policy) bool {
	rule := p.Rules[policy.Deny]
	if rule == nil || p.Mode != policy.Enforce {
		return false
	}
	reads := func(dotted string) bool {
		var path facts.Path
		for name := range strings.SplitSeq(dotted, ".") {
			path = append(path, facts.Step{Name: name})
		}
		return rule.Pod.Reaches(path) || rule.Node.Reaches(path)
	}
	return !slices.ContainsFunc(c.needs, func(paths []string) bool { return !slices.ContainsFunc(paths, reads) })
}
