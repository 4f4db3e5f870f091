package evaluator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/gang"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/hotspot"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/move"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ranking"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// Evaluator decides for one cluster, and caches verdicts from one decision to the next.
// It and its cluster belong to one goroutine. Several may share a cluster.
type Evaluator struct {
	cache   *verdict.Cache
	decider *attempt.Decider
	planner *move.Planner
}

// New returns an Evaluator. It refuses every pod until Use is called.
func New(state *Cluster, opts Options) *Evaluator {
	cache := verdict.NewCache(state, verdict.Options(opts))
	decider := attempt.NewDecider(cache)
	return &Evaluator{cache: cache, decider: decider, planner: move.NewPlanner(decider)}
}

// Use puts a set in force. Rules that the previous set had too keep their cached verdicts.
// With nil, every pod is refused.
func (e *Evaluator) Use(set *PolicySet) {
	if set == nil {
		set = &PolicySet{}
	}
	e.cache.Use(set.set)
	e.decider.Placed.Follow()
}

// Decide places a pod as the profile named by its schedulerName would, or else the
// first profile. It changes neither the pod nor the cluster.
func (e *Evaluator) Decide(ctx context.Context, pod *corev1.Pod) Decision {
	return e.Prefer(ctx, pod, "")
}

// Prefer is like Decide, but settles a tie in favour of the named node.
func (e *Evaluator) Prefer(ctx context.Context, pod *corev1.Pod, node string) Decision {
	return e.decider.Decide(ctx, pod, node)
}

// DecideGang places together the pending pods for which Decide named one gang. It leaves the cluster as it was.
// preferred, which may be nil, settles ties as Prefer does.
func (e *Evaluator) DecideGang(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) GangDecision {
	return gang.Decide(ctx, e.decider, pods, preferred)
}

// SetTerse says whether the Message of a GangDecision may lack its reasons, which saves much of a refusal's work.
func (e *Evaluator) SetTerse(terse bool) { e.decider.Terse = terse }

// GangOf returns a pending pod's gang, or nil, and those of its members that are bound and not just assumed.
func (e *Evaluator) GangOf(ctx context.Context, pod *corev1.Pod) (own *Gang, bound []*corev1.Pod) {
	a := e.decider.Begin(ctx, cluster.NewSubject(pod))
	defer a.End()
	if a.Gang == nil {
		return nil, nil
	}
	for _, member := range a.Gang.Running {
		if !e.cache.State.Assumed(member.Pod.UID) {
			bound = append(bound, member.Pod.Object)
		}
	}
	return a.Gang.Result(), bound
}

// BrokenGangOf returns the running members of a placed pod's gang, if that lacks members, and otherwise nil.
func (e *Evaluator) BrokenGangOf(uid types.UID) (running []*corev1.Pod) {
	pod := e.cache.State.Placed(uid)
	if pod == nil {
		return nil
	}
	if gang := e.decider.Placed.GangOf(pod); gang != nil && gang.Broken(nil) {
		for _, member := range gang.Running {
			running = append(running, member.Pod.Object)
		}
	}
	return running
}

// Ranking returns a pod's place in the queue. A queue_rank that fails adds nothing. It holds until the next Use.
func (e *Evaluator) Ranking(ctx context.Context, pod *corev1.Pod) (*Ranking, []PolicyError) {
	return ranking.Of(ctx, e.cache, e.decider.Placed, pod)
}

// Rerank works a ranking out again if it reads counts, and those or the Minute have changed. It reports whether it did.
func (e *Evaluator) Rerank(ctx context.Context, r *Ranking, minute int64) bool {
	return ranking.Update(ctx, e.cache, r, minute)
}

// RanksFollowHolds reports whether a ranking can change when a gang begins or ceases to hold room.
func (e *Evaluator) RanksFollowHolds() bool { return ranking.FollowsHolds(e.cache.Set) }

// Explain makes the decision that Decide would for a pod by itself, and asks every policy about every node.
func (e *Evaluator) Explain(ctx context.Context, pod *corev1.Pod) Explanation {
	return e.ExplainPreferring(ctx, pod, "")
}

// ExplainPreferring is like Explain, but settles a tie in favour of the named node.
func (e *Evaluator) ExplainPreferring(ctx context.Context, pod *corev1.Pod, node string) Explanation {
	return e.decider.Explain(ctx, pod, node)
}

// Review runs every filter on one node, those in audit mode too, and no score. It is for a placement that was chosen
// elsewhere, so the ledger keeps no room from the pod. exists is false if there is no such node.
func (e *Evaluator) Review(ctx context.Context, pod *corev1.Pod, node string) (review Review, exists bool) {
	return e.decider.Review(ctx, pod, node)
}

// Rehearse runs rules for a pod so that they can be measured, and returns their errors. A pending pod is ranked and
// decided on, and node is where it would go. For a running pod, the named policy's rules about moves run.
func (e *Evaluator) Rehearse(ctx context.Context, policy string, pod *corev1.Pod) (node string, errs []PolicyError) {
	if running := e.cache.State.Placed(pod.UID); running != nil {
		return "", e.planner.Rehearse(ctx, policy, running)
	}
	_, errs = e.Ranking(ctx, pod)
	decision := e.Decide(ctx, pod)
	if decision.Outcome() == JoinGang { // the rules that see nodes run only now
		errs = append(errs, e.DecideGang(ctx, []*corev1.Pod{pod}, nil).Errors...)
	}
	return decision.Node, append(errs, decision.Errors...)
}

// Hotspot rehearses a few of the pods, and returns the expression in which a rule spends the most time.
// It returns nil if none of the pods reaches the rule.
func (e *Evaluator) Hotspot(ctx context.Context, policy, rule string, pods []*corev1.Pod) *FileError {
	sampler := hotspot.NewSampler(policy, rule)
	e.cache.Sampler = sampler
	defer func() { e.cache.Sampler = nil }()
	for _, pod := range pods {
		e.Rehearse(ctx, policy, pod)
		if !sampler.NextPod() {
			break
		}
	}
	return sampler.Hottest()
}

// Behind reports whether anything has changed since w's last Recheck, and since its last Reword.
func (e *Evaluator) Behind(w *Wait) (check, wording bool) { return e.decider.Behind(w) }

// Recheck reports whether a refused pod deserves another attempt: some node now
// passes, preemption or freeing a claim could now make room, or the policies have changed.
func (e *Evaluator) Recheck(ctx context.Context, w *Wait) bool { return e.decider.Recheck(ctx, w) }

// Reword is like Recheck, but looks at every node and brings w's message up to date.
func (e *Evaluator) Reword(ctx context.Context, w *Wait) bool { return e.decider.Reword(ctx, w) }

// Input returns, as JSON, the document that a policy sees for a pod and a node.
// With no policy, params and counts are empty.
func (e *Evaluator) Input(ctx context.Context, pod *corev1.Pod, node, policy string) ([]byte, error) {
	return e.decider.Input(ctx, pod, node, policy)
}
