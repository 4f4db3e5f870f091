package link

import (
	"context"
	_ "embed"
	"sync"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// JudgesTaints reports whether the policy is an enforced filter that reads the pod's
// tolerations and, of a node, the taints and nothing else.
func (p *Policy) JudgesTaints() bool {
	rule := p.Rules[policy.Deny]
	if rule == nil || p.Mode != policy.Enforce || len(rule.Counts.Members)+len(rule.Pair.Members) > 0 {
		return false
	}
	reads := rule.Node
	for _, name := range []string{"node", "spec", "taints"} {
		if len(reads.Members) != 1 || reads.Members[0].Name != name || reads.Each != nil || reads.Computed != nil {
			return false
		}
		reads = reads.Member(name)
	}
	return rule.Pod.Reaches(facts.Path{{Name: "pod"}, {Name: "spec"}, {Name: "tolerations"}})
}

//go:embed own_tolerations.rego
var ownTolerations []byte

// OwnTolerations returns the filter that answers honor_taints when no policy in force judges taints.
// It is in no set, and refuses no pod.
var OwnTolerations = sync.OnceValue(func() *Policy {
	source := Source{Name: Builtin().Name, Files: []File{{Name: "own_tolerations.rego", Data: ownTolerations}}}
	bundle, err := Load(context.Background(), source, nil)
	if err != nil {
		panic(err) // the file is embedded, and a test loads it
	}
	set, err := Link([]*Bundle{bundle}, nil)
	if err != nil {
		panic(err)
	}
	return set.Profiles[0].Policies[0]
})
