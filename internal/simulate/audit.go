package simulate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// AuditScope narrows an audit. The zero value is every pod and every policy.
type AuditScope struct {
	// Namespace, if set, is the only one whose pods are judged. The others' still take up room.
	Namespace string
	// Only, unless empty, names the policies to report. Except names policies not to report.
	Only, Except []string
}

// unmetRequirement is the name under which every pod is refused while a required policy or data key is missing.
const unmetRequirement = "--require"

func (s AuditScope) covers(policy string) bool {
	if policy == unmetRequirement {
		return true
	}
	return (len(s.Only) == 0 || slices.Contains(s.Only, policy)) && !slices.Contains(s.Except, policy)
}

// Violation is one reason for which a policy refuses a running pod on its node. A policy that fails refuses too.
type Violation struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Policy    string `json:"policy"`
	Message   string `json:"message"`
}

// Audit is what the policies say of the running pods. Its lists are sorted by namespace and name.
type Audit struct {
	Violations []Violation `json:"violations"`
	// AuditMode is what the policies in audit mode would refuse.
	AuditMode []Violation          `json:"auditMode,omitempty"`
	LeftOut   []inventory.Omission `json:"leftOut,omitempty"`
	Revision  string               `json:"-"`
	// Judged counts the pods, and Refused those of them that have a violation.
	Judged  int `json:"-"`
	Refused int `json:"-"`
}

// Audit judges each running pod on its own node, as if it were the last to arrive. The only error is ctx's.
func (w World) Audit(ctx context.Context, scope AuditScope) (*Audit, error) {
	audit := &Audit{Violations: []Violation{}, LeftOut: w.omissions(), Revision: w.Policies.Revision()}
	r := w.newRun(nil)
	judge := r.newEvaluator(w.Policies)
	pods := slices.DeleteFunc(podsOf(w.Objects), func(pod *corev1.Pod) bool {
		return scope.Namespace != "" && pod.Namespace != scope.Namespace
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	running := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !isRunning(pod) || isStatic(pod) })
	audit.LeftOut = append(audit.LeftOut, w.missingReads(w.Policies, running, scope.covers)...)
	err := r.eachRunning(ctx, pods, func(fresh *corev1.Pod, node string) {
		verdict, _ := judge.Review(ctx, fresh, node)
		found := scope.violations(fresh, node, verdict.Denials)
		audit.Judged++
		if len(found) > 0 {
			audit.Refused++
		}
		audit.Violations = append(audit.Violations, found...)
		audit.AuditMode = append(audit.AuditMode, scope.violations(fresh, node, verdict.Audits)...)
	})
	if err != nil {
		return nil, fmt.Errorf("audit stopped: %w", err)
	}
	return audit, nil
}

// Incomplete reports whether something that could change the answer was left out. Pods that are yet to be made cannot.
func (a *Audit) Incomplete() bool { return LacksFacts(a.LeftOut) }

func (s AuditScope) violations(pod *corev1.Pod, node string, refusals []evaluator.Remark) []Violation {
	var found []Violation
	for _, refusal := range refusals {
		if s.covers(refusal.Policy) {
			found = append(found, Violation{pod.Namespace, pod.Name, node, refusal.Policy, refusal.Message})
		}
	}
	return found
}
