package simulate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/scheduler"
)

// Explanation is every policy's verdict on every node, for one pod.
type Explanation struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Bound     *Bound `json:"bound,omitempty"`
	// Held says what keeps the pod from any node, whatever the policies say.
	Held string `json:"held,omitempty"`
	// Message sums up the reasons if no node is feasible.
	Message string `json:"message,omitempty"`
	// Tied counts the nodes with the highest total.
	Tied   int               `json:"tied"`
	Audits []evaluator.Audit `json:"audits,omitempty"`
	evaluator.Explanation
	Usage []Usage `json:"-"`
}

// Bound is where a pod already is.
type Bound struct {
	Node string `json:"node"`
	// Revision is empty unless this scheduler bound the pod.
	Revision string `json:"revision,omitempty"`
}

// Explain judges a pod as if it were the next to be placed. A bound pod first
// gives back its room, and keeps its node in a tie.
func (w World) Explain(ctx context.Context, pod *corev1.Pod) *Explanation {
	state := evaluator.NewCluster(w.Objects...)
	usage := usageBefore(state)
	state.Delete(pod)
	w.Options.Print = true
	x := explain(ctx, w.evaluator(state, w.Policies), unplaced(pod), pod.Spec.NodeName)
	if pod.Spec.NodeName != "" {
		x.Bound = &Bound{Node: pod.Spec.NodeName, Revision: pod.Annotations[scheduler.RevisionAnnotation]}
	}
	if x.Winner != "" {
		state.Assume(unplaced(pod), x.Winner)
	} else {
		state.Set(pod)
	}
	usageAfter(state, usage)
	x.Usage = usage
	return x
}

// Input returns the document that a policy sees for one node when Explain asks it.
func (w World) Input(ctx context.Context, pod *corev1.Pod, node, policy string) ([]byte, error) {
	state := evaluator.NewCluster(w.Objects...)
	state.Delete(pod)
	return w.evaluator(state, w.Policies).Input(ctx, unplaced(pod), node, policy)
}

func explain(ctx context.Context, e *evaluator.Evaluator, pod *corev1.Pod, prefer string) *Explanation {
	decision := e.Prefer(ctx, pod, prefer)
	x := &Explanation{Namespace: pod.Namespace, Name: pod.Name, Held: heldBack(pod), Explanation: e.Explain(ctx, pod)}
	if x.Winner == "" {
		x.Message = decision.Message
		return x
	}
	best := x.Nodes[slices.IndexFunc(x.Nodes, func(n evaluator.NodeVerdict) bool { return n.Name == x.Winner })].Total
	for _, node := range x.Nodes {
		if !node.Feasible || node.Total != best {
			continue
		}
		x.Tied++
		// Only a time-out in one of the two passes can keep the decision's node out of the tie.
		if node.Name == decision.Node {
			x.Winner, x.Audits = decision.Node, decision.Audits
		}
	}
	return x
}
