package simulate

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// A pod that was moved rests for a while. A simulation waits for that only a few times, since rules may never agree.
const (
	restWait = time.Minute
	maxWaits = 4
)

// Move is a running pod that a policy has had moved, or wants moved.
type Move struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	From      string `json:"from"`
	To        string `json:"to,omitempty"`
	Policy    string `json:"policy"`
	Message   string `json:"message"`
	// Blocked says why the pod stays, if it does.
	Blocked string `json:"blocked,omitempty"`
}

// Asked is what became of the moves that the policies ask for.
type Asked struct {
	Moves   []Move // in the order in which they were made
	Blocked []Move
}

// WithMoves returns the world in which Place also makes the moves that the policies ask for.
func (w World) WithMoves() World {
	w.script = script{Moves: Moves{Asked: true}}
	return w
}

func (r *run) moveOptions() *loop.MoveOptions {
	if !r.script.Asked {
		return nil
	}
	r.played.Asked = &Asked{Moves: []Move{}, Blocked: []Move{}}
	return &loop.MoveOptions{Max: loop.DefaultMaxMoves, Landed: func(m loop.Moved) {
		move := Move{Namespace: m.Pod.Namespace, Name: m.Pod.Name, From: m.From, To: m.To, Policy: m.Policy,
			Message: m.Message}
		r.played.Asked.Moves = append(r.played.Asked.Moves, move)
	}}
}

// allowMoves has the stage replace the pods that the loop evicts. The step that it returns reports whether there were
// any.
func (r *run) allowMoves() (step func() bool) {
	r.cluster.Replace = r.stage.relocate
	for _, pod := range podsOf(r.Objects) {
		if isRunning(pod) && !saysIfReady(pod) {
			r.stage.starting = append(r.stage.starting, pod)
		}
	}
	seen, waits := 0, 0
	return func() bool {
		before := seen
		if seen = r.cluster.Moved(); seen > before {
			return true
		}
		resting := func(b *evaluator.MoveBlock) bool { return b.Obstacle == evaluator.MoveRests }
		if len(r.stage.starting) > 0 || waits == maxWaits || !slices.ContainsFunc(r.cluster.BlockedMoves(), resting) {
			return false
		}
		waits++
		r.cluster.Advance(restWait)
		return true
	}
}

func saysIfReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions,
		func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
}

func (r *run) readBlockedMoves() {
	for _, b := range r.cluster.BlockedMoves() {
		r.played.Asked.Blocked = append(r.played.Asked.Blocked, Move{
			Namespace: b.Pod.Namespace, Name: b.Pod.Name, From: b.Pod.Spec.NodeName, Policy: b.Policy,
			Message: b.Message, Blocked: b.Why,
		})
	}
}

// explainMove says whether the policies would have a bound pod moved. It returns nil if none asks for that.
func (w World) explainMove(ctx context.Context, pod *corev1.Pod) *evaluator.MoveOutlook {
	if !isRunning(pod) || !w.Policies.AsksForMoves() {
		return nil
	}
	return w.runningRun().newEvaluator(w.Policies).Moves().Explain(ctx, evaluator.PodID(pod))
}

// explainRoom returns the moves that would make room for a pod that fits nowhere, or for its gang, which may be nil.
func (w World) explainRoom(ctx context.Context, pod *corev1.Pod, gang *Gang) (moves []Move) {
	if !needsNode(pod) || heldBack(pod) != "" || !w.Policies.AsksForMoves() {
		return nil
	}
	r := w.runningRun()
	e := r.newEvaluator(w.Policies)
	var plan *evaluator.MovePlan
	if gang != nil && gang.Together {
		plan = e.Moves().MakeRoomForGang(ctx, r.pendingMembers(ctx, e, pod, gang.Key()))
	} else {
		plan = e.Moves().MakeRoom(ctx, pod)
	}
	if plan == nil {
		return nil
	}
	for _, m := range plan.Moves {
		moves = append(moves, Move{Namespace: m.Pod.Namespace, Name: m.Pod.Name, From: m.From, To: m.To,
			Policy: plan.Policy, Message: plan.Message})
	}
	return moves
}

// runningRun returns a run in which the running pods are Ready unless they say otherwise, and nothing has moved yet.
func (w World) runningRun() *run {
	r := w.WithMoves().newRun(nil)
	r.stage = newStage(r)
	r.allowMoves()
	r.stage.startPods()
	r.stage.budgets.update()
	r.cluster.Sync()
	return r
}
