package simulate

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// kubeletPolicies are the shipped policies whose checks a kubelet repeats before it starts a pod.
var kubeletPolicies = []string{"resources", "node_affinity", "host_ports"}

// kubeletRefusal says why the node that a new pod names would not run it. It is empty if the node would.
func kubeletRefusal(ctx context.Context, cluster *memcluster.Cluster, judge *evaluator.Evaluator, pod *corev1.Pod) string {
	node := memcluster.Get[*corev1.Node](cluster, "", pod.Spec.NodeName)
	if node == nil {
		return fmt.Sprintf("node %s does not exist", pod.Spec.NodeName)
	}
	// Of the taints, only these concern a pod that no scheduler places.
	for _, taint := range node.Spec.Taints {
		tolerates := func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) }
		if taint.Effect == corev1.TaintEffectNoExecute && !slices.ContainsFunc(pod.Spec.Tolerations, tolerates) {
			return fmt.Sprintf("the kubelet of %s refuses it: untolerated taint %s", node.Name, taint.ToString())
		}
	}
	review, _ := judge.Review(ctx, unplaced(pod), node.Name)
	for _, denial := range review.Denials {
		if slices.Contains(kubeletPolicies, denial.Policy) {
			return fmt.Sprintf("the kubelet of %s refuses it: %s", node.Name, denial.Message)
		}
	}
	return ""
}
