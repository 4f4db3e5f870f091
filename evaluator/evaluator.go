// Package evaluator compiles Rego and CEL policies, and turns a pod and a view of
// a cluster into a decision. It does no I/O.
package evaluator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/engine"
)

type (
	// Cluster is the state that decisions are made on. Of its methods, Set, Delete,
	// Assume, Reserve, Nominate and Forget are part of this package's API; the rest may change.
	Cluster = cluster.State
	// Options tune an Evaluator. The zero value is usable.
	Options = engine.Options
	// Decision says where a pod goes, or why it cannot go anywhere.
	Decision = engine.Decision
	// PolicyError is a rule that could not run, or gave an unusable result.
	PolicyError = engine.PolicyError
	// PolicyStats is one policy's part in one decision.
	PolicyStats = engine.PolicyStats
	// BreakerChange tells that a slow rule's breaker has opened or closed. See Options.ObserveBreaker.
	BreakerChange = engine.BreakerChange
	// Audit is a change that a policy in audit mode would have made to a decision.
	Audit = engine.Audit
	// Wait remembers a refusal, so that Recheck need look only at what has changed since.
	Wait = engine.Wait
	// Reservation is the volumes and devices that a pod gets on its node.
	Reservation = cluster.Reservation
	// Preemption makes room for a pod on a node.
	Preemption = engine.Preemption
	// Gang is a group of pods of which none is bound until enough can be.
	Gang = engine.Gang
	// GangDecision is the outcome for the pending members of one gang.
	GangDecision = engine.GangDecision
	// Explanation is every policy's verdict on every node.
	Explanation = engine.Explanation
	// NodeVerdict is one node's row in an Explanation.
	NodeVerdict = engine.NodeVerdict
	// Remark is a line of text from a policy.
	Remark = engine.Remark
	// Score is one policy's score for one node.
	Score = engine.Score
)

// NewCluster returns a cluster of these objects, which are pointers to client-go's
// types. It keeps them; nobody may change them afterwards.
func NewCluster(objects ...runtime.Object) *Cluster {
	state := cluster.New()
	for _, object := range objects {
		state.Set(object)
	}
	return state
}

// Evaluator decides for one cluster, and caches verdicts from one decision to the next.
// It and its cluster belong to one goroutine.
type Evaluator struct{ engine *engine.Engine }

// New returns an Evaluator, which needs Use before anything else.
func New(state *Cluster, opts Options) *Evaluator { return &Evaluator{engine.New(state, opts)} }

// Use puts a set in force. Rules that the previous set had too keep their cached verdicts.
func (e *Evaluator) Use(set *PolicySet) { e.engine.Use(set.set) }

// Decide places a pod as the profile named by its schedulerName would, or else the
// first profile. It changes neither the pod nor the cluster.
func (e *Evaluator) Decide(ctx context.Context, pod *corev1.Pod) Decision {
	return e.engine.Decide(ctx, pod)
}

// DecideGang places together the pending pods for which Decide named one gang. It leaves the cluster as it was.
// preferred, which may be nil, settles ties as Prefer does.
func (e *Evaluator) DecideGang(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) GangDecision {
	return e.engine.DecideGang(ctx, pods, preferred)
}

// Rank orders pods of equal priority, highest first.
func (e *Evaluator) Rank(ctx context.Context, pod *corev1.Pod) (int64, []PolicyError) {
	return e.engine.Rank(ctx, pod)
}

// Explain is like Decide, but asks every policy about every node.
func (e *Evaluator) Explain(ctx context.Context, pod *corev1.Pod) Explanation {
	return e.engine.Explain(ctx, pod)
}

// Prefer is like Decide, but settles a tie in favour of the named node.
func (e *Evaluator) Prefer(ctx context.Context, pod *corev1.Pod, node string) Decision {
	return e.engine.Prefer(ctx, pod, node)
}

// Denials returns every enforced policy's reasons against one node, or nil if there is no such node.
func (e *Evaluator) Denials(ctx context.Context, pod *corev1.Pod, node string) []Remark {
	return e.engine.Denials(ctx, pod, node)
}

// Behind reports whether anything has changed since w's last Recheck, and since its last Reword.
func (e *Evaluator) Behind(w *Wait) (check, wording bool) { return e.engine.Behind(w) }

// Recheck reports whether a refused pod deserves another attempt: some node now
// passes, preemption or freeing a claim could now make room, or the policies have changed.
func (e *Evaluator) Recheck(ctx context.Context, w *Wait) bool { return e.engine.Recheck(ctx, w) }

// Reword is like Recheck, but looks at every node and brings w's message up to date.
func (e *Evaluator) Reword(ctx context.Context, w *Wait) bool { return e.engine.Reword(ctx, w) }

// Input returns, as JSON, the document that a policy sees for a pod and a node.
// With no policy, params and counts are empty.
func (e *Evaluator) Input(ctx context.Context, pod *corev1.Pod, node, policy string) ([]byte, error) {
	return e.engine.Input(ctx, pod, node, policy)
}
