package evaluator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/engine"
)

// Evaluator decides for one cluster, and caches verdicts from one decision to the next.
// It and its cluster belong to one goroutine.
type Evaluator struct{ engine *engine.Engine }

// New returns an Evaluator. It refuses every pod until Use is called.
func New(state *Cluster, opts Options) *Evaluator {
	return &Evaluator{engine.New(state, opts.forEngine())}
}

// Use puts a set in force. Rules that the previous set had too keep their cached verdicts.
// With nil, every pod is refused.
func (e *Evaluator) Use(set *PolicySet) {
	if set == nil {
		set = &PolicySet{}
	}
	e.engine.Use(set.set)
}

// Decide places a pod as the profile named by its schedulerName would, or else the
// first profile. It changes neither the pod nor the cluster.
func (e *Evaluator) Decide(ctx context.Context, pod *corev1.Pod) Decision {
	return decisionOf(e.engine.Decide(ctx, pod))
}

// DecideGang places together the pending pods for which Decide named one gang. It leaves the cluster as it was.
// preferred, which may be nil, settles ties as Prefer does.
func (e *Evaluator) DecideGang(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) GangDecision {
	return gangDecisionOf(e.engine.DecideGang(ctx, pods, preferred))
}

// BoundMembers returns a pod's gang, or nil, and those of its members that are bound and not just assumed.
func (e *Evaluator) BoundMembers(ctx context.Context, pod *corev1.Pod) (*Gang, []*corev1.Pod) {
	gang, members := e.engine.BoundMembers(ctx, pod)
	return (*Gang)(gang), members
}

// Rank sums the enforced queue_rank rules. Of pods of equal priority, the highest goes first.
// A rule that fails adds nothing.
func (e *Evaluator) Rank(ctx context.Context, pod *corev1.Pod) (float64, []PolicyError) {
	ranking, errs := e.Ranking(ctx, pod)
	return ranking.Rank(), errs
}

// Ranking is like Rank, for a caller that follows the rank as counts change. It holds until the next Use.
func (e *Evaluator) Ranking(ctx context.Context, pod *corev1.Pod) (*Ranking, []PolicyError) {
	ranking, errs := e.engine.Rank(ctx, pod)
	return ranking, errorsOf(errs)
}

// Rerank works a ranking out again if it reads counts, and those or the Minute have changed. It reports whether it did.
func (e *Evaluator) Rerank(ctx context.Context, ranking *Ranking, minute int64) bool {
	return e.engine.Rerank(ctx, ranking, minute)
}

// RanksFollowCounts reports whether some queue_rank in force reads counts.
func (e *Evaluator) RanksFollowCounts() bool { return e.engine.RanksFollowCounts() }

// Explain is like Decide, but asks every policy about every node.
func (e *Evaluator) Explain(ctx context.Context, pod *corev1.Pod) Explanation {
	return explanationOf(e.engine.Explain(ctx, pod))
}

// Prefer is like Decide, but settles a tie in favour of the named node.
func (e *Evaluator) Prefer(ctx context.Context, pod *corev1.Pod, node string) Decision {
	return decisionOf(e.engine.Prefer(ctx, pod, node))
}

// Denials returns every enforced policy's reasons against one node, or nil if there is no such node.
func (e *Evaluator) Denials(ctx context.Context, pod *corev1.Pod, node string) []Remark {
	verdict, _, _ := e.Judge(ctx, pod, node)
	return verdict.Denials
}

// Judge runs every filter on one node, those in audit mode too, and no score. Nominations hold no room against the pod.
// A filter that fails refuses the node, and is also among the errors. If the node does not exist, nothing is run.
func (e *Evaluator) Judge(ctx context.Context, pod *corev1.Pod, node string) (verdict NodeVerdict, errs []PolicyError, exists bool) {
	judged, failures, exists := e.engine.Judge(ctx, pod, node)
	return nodeVerdictOf(judged), errorsOf(failures), exists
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
