package loop

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// Moves make room for a pending pod, or for a gang, only in its turn, and before anything is preempted for it.

// wakeIfRoomCanBeMade gives waiting pods another turn if moves could help them now. With dry it only reports those.
func (m *mover) wakeIfRoomCanBeMade(ctx context.Context, group *queue.Group, dry bool) {
	if !group.Asleep() || !m.planner.MayMakeRoom(group.First().Pod) || !dry && !m.flights.mayClear() {
		return
	}
	items := []*queue.Item{group.First()}
	_, isGang := group.Record.(*waitingGang)
	if isGang {
		items = group.InOrder()
	}
	var pods []*corev1.Pod
	for _, item := range items {
		if promised := m.state.Ledger.Of(item.Pod.UID); promised != nil && !promised.Hold {
			return // room is being cleared already
		}
		pods = append(pods, item.Pod)
	}
	switch plan, _ := m.planRoom(ctx, pods, isGang); { // it had the audits when it was refused
	case plan == nil:
	case dry:
		m.tellOf(plan)
	default:
		m.queue.WakeMember(group, items[len(items)-1])
	}
}

// planRoom also returns what policies in audit mode would have done for the first pod.
func (m *mover) planRoom(ctx context.Context, pods []*corev1.Pod, gang bool) (
	plan *evaluator.MovePlan, audits []evaluator.Audit,
) {
	if gang {
		plan = m.planner.MakeRoomForGang(ctx, pods)
	} else {
		plan = m.planner.MakeRoom(ctx, pods[0])
	}
	for _, audit := range m.planner.Audits {
		if audit.Pod.UID == pods[0].UID {
			audits = append(audits, evaluator.Audit{Policy: audit.Policy, Message: audit.Message})
		}
	}
	m.planner.Audits = nil
	m.flights.reportFailures()
	return plan, audits
}

// makeRoom begins moves for some pods if it can, and returns the audits of planRoom.
// Pods that could preempt instead do not wait for other moves, nor long for their own.
func (m *mover) makeRoom(ctx context.Context, pods []*corev1.Pod, gang, couldPreempt bool) []evaluator.Audit {
	if !m.active || m.awaited(pods) || !m.flights.mayClear() || !m.planner.MayMakeRoom(pods[0]) {
		return nil
	}
	plan, audits := m.planRoom(ctx, pods, gang)
	switch {
	case plan == nil, couldPreempt && m.flights.heldUp(plan):
	case couldPreempt:
		m.flights.add(plan, m.now().Add(planPatience))
	default:
		m.flights.add(plan, time.Time{})
	}
	return audits
}

func (m *mover) awaited(pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return m.flights.awaitedBy(pod.UID) })
}

// remedy follows a decision that found no node. If moves are to give the pod one, it has the pod wait for them.
func (m *mover) remedy(ctx context.Context, pod *corev1.Pod, decision *evaluator.Decision) {
	outcome := decision.Outcome()
	if outcome != evaluator.Refused && outcome != evaluator.Preempt || decision.AwaitsVictims {
		return
	}
	if !decision.Failed {
		decision.Audits = append(decision.Audits, m.makeRoom(ctx, []*corev1.Pod{pod}, false, outcome == evaluator.Preempt)...)
	}
	if m.flights.awaitedBy(pod.UID) {
		decision.Preemption, decision.AwaitsVictims = nil, true
	}
}

// remedyGang is remedy for the pending members of a gang.
func (m *mover) remedyGang(ctx context.Context, pods []*corev1.Pod, decision *evaluator.GangDecision, inTurn bool) {
	lacksRoom := []evaluator.GangOutcome{evaluator.GangLacksRoom, evaluator.GangPreempts, evaluator.GangHolds}
	if !slices.Contains(lacksRoom, decision.Outcome) {
		return
	}
	awaitsVictims := decision.Outcome == evaluator.GangPreempts && !takesAction(decision)
	if inTurn && !awaitsVictims && !decision.TimedOut {
		m.report.reportAudits(pods[0], m.makeRoom(ctx, pods, true, decision.Outcome == evaluator.GangPreempts))
	}
	if !m.awaited(pods) {
		return
	}
	decision.Outcome, decision.NeedsFreedRoom = evaluator.GangLacksRoom, false
	decision.Message += " Running pods are being moved."
	for i, pod := range pods {
		decision.Members[i], decision.Promises[i] = evaluator.Decision{}, m.state.Ledger.Of(pod.UID)
	}
}
