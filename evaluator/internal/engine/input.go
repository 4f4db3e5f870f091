package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Input returns, as JSON, the document that a policy's score would see for a pod and a node.
// With no policy, params and counts are empty.
func (e *Engine) Input(ctx context.Context, pod *corev1.Pod, node, policyName string) ([]byte, error) {
	slot, exists := e.state.Slot(node)
	if !exists {
		return nil, fmt.Errorf("there is no node %q", node)
	}
	a := e.beginDiagnosis(ctx, cluster.NewSubject(pod))
	defer a.end()
	r := &run{Policy: &link.Policy{}}
	if policyName != "" {
		var names []string
		for _, p := range a.profile.Policies {
			names = append(names, p.Name)
		}
		at := slices.Index(names, policyName)
		if at < 0 {
			return nil, fmt.Errorf("there is no policy %q%s", policyName, policy.Suggest(policyName, names))
		}
		r.Policy = a.profile.Policies[at]
		a.prepare(r)
	}
	r.feasible = a.filter(e.state.Live())
	input := a.view.Input
	a.fill(&input, r, slot, cluster.WantsOf(everything), everything)
	return json.MarshalIndent(input.Value().Plain(), "", "  ")
}
