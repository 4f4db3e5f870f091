package simulate

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
)

// PoolVerdict says whether a new node of one kind would take a pod.
type PoolVerdict struct {
	Pool string `json:"pool"`
	// Example adds to the pool's name the instance type, capacity type and zone, as far as they are known.
	Example  string             `json:"example"`
	Feasible bool               `json:"feasible"`
	Denials  []evaluator.Remark `json:"denials,omitempty"`
}

// reviewPools tries a pod on a new node of each kind. gang is nil if the pod has none.
func (r *run) reviewPools(
	ctx context.Context, e *evaluator.Evaluator, pod *corev1.Pod, gang *Gang,
) (verdicts []PoolVerdict) {
	state := r.cluster.State()
	catalog := autoscale.NewCatalog(r.Autoscaler)
	for _, object := range r.Objects {
		catalog.Observe(nil, object)
	}
	catalog.Refresh(state, r.Policies, r.Options.Now())
	if r.Autoscaler.Kind == "" {
		state.SetPools(nil) // policies see them only with an autoscaler
	}
	members, waits := []*corev1.Pod{pod}, gang != nil && gang.Waits
	if waits {
		members = r.pendingMembers(ctx, e, pod, gang.Key())
	}
	var declined string
	for _, member := range members {
		declined = cmp.Or(declined, r.Autoscaler.Kind.Declines(member))
	}
	examples := catalog.Examples()
	for _, example := range examples {
		denials := e.ReviewExample(ctx, pod, example)
		if waits && len(denials) == 0 {
			if why := e.ReviewExampleForGang(ctx, members, example, examples); why != "" {
				denials = append(denials, evaluator.Remark{Policy: gang.Policy, Message: why})
			}
		}
		if declined != "" {
			denials = append(denials, evaluator.Remark{Policy: string(r.Autoscaler.Kind), Message: declined})
		}
		verdicts = append(verdicts, PoolVerdict{example.Pool, example.Name, len(denials) == 0, denials})
	}
	return verdicts
}
