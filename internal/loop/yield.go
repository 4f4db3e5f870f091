package loop

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/rivals"
)

const (
	// yieldInterval is the least time between two looks at the placements that yield.
	yieldInterval = 5 * time.Millisecond
	// maxYielding is how many of them stop the loop, so that decisions do not run far ahead of their writes.
	maxYielding = 256
	// maxBindWait is how long a placement that has yielded keeps the next one back, if it is not bound sooner.
	maxBindWait = 250 * time.Millisecond
)

// errRoomTaken undoes a placement that went second and lost. That is no failure: its pod is tried again at once.
var errRoomTaken = errors.New("the node changed while another scheduler went first")

// yielder holds placements back while another scheduler may be giving away their room.
// They keep that room from our other pods meanwhile, so the queue's order holds.
type yielder struct {
	*core
	rivals     rivals.Tracker
	rivalBinds uint64
	waiting    []yielding
	lookAt     time.Time
	released   types.UID // the pod that last stopped waiting
	releasedAt time.Time
}

// yielding is a placement, or the members of a gang, that wait for the turns of rivals to end.
type yielding struct {
	placements []*placement
	since      time.Time
	next       func(context.Context)
}

// podChanged follows a pod. isRival tells that it waits for another scheduler.
func (y *yielder) podChanged(pod *corev1.Pod, isRival bool) {
	if isRival {
		y.rivals.Set(pod, y.now())
	} else if y.rivals.Forget(pod, y.now()) {
		y.rivalBinds++
	}
}

// podLeft is called when a pod has finished or is gone. A nominee does not keep an evicted pod's replacement from its port.
func (y *yielder) podLeft(pod *corev1.Pod) {
	evicted := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
	if evicted && !y.serves(pod) && metav1.GetControllerOfNoCopy(pod) != nil {
		y.rivals.ExpectReplacement(pod.Spec.NodeName, y.now())
	}
}

func (y *yielder) roomAppeared(node string) {
	if node != "" {
		y.rivals.RoomAppeared(node, y.now())
	}
}

// contested reports whether another scheduler may be giving away a placement's room.
func (y *yielder) contested(p *placement) bool {
	if !y.rivals.Any(y.now()) {
		return false
	}
	claim, holds := y.claimOf(p)
	return holds && y.rivals.Contest(claim, y.now())
}

// yield calls next once none of the placements is contested, or after rivals.LongestWait.
func (y *yielder) yield(placements []*placement, next func(context.Context)) {
	for _, p := range placements {
		p.yieldedAt = y.now()
	}
	y.waiting = append(y.waiting, yielding{placements, y.now(), next})
}

func (y *yielder) full() bool { return len(y.waiting) >= maxYielding }

// step lets go of the placements that have waited long enough, and returns when it next wants to run.
// They go one by one: binds that are sent together are slow, and cannot be called back if a rival appears meanwhile.
func (y *yielder) step(ctx context.Context) time.Duration {
	if len(y.waiting) == 0 {
		return idle
	}
	now := y.now()
	if now.Before(y.lookAt) {
		return y.lookAt.Sub(now)
	}
	var over []yielding
	busy := now.Sub(y.releasedAt) < maxBindWait && y.state.Assumed(y.released)
	y.waiting = slices.DeleteFunc(y.waiting, func(w yielding) bool {
		// One that has lost its room sends no bind, so it need not wait for that of another.
		lost := slices.ContainsFunc(w.placements, y.overtaken)
		if now.Sub(w.since) < rivals.LongestWait && (busy && !lost || slices.ContainsFunc(w.placements, y.contested)) {
			return false
		}
		if !lost {
			busy, y.released, y.releasedAt = true, w.placements[0].pod.UID, now
		}
		over = append(over, w)
		return true
	})
	// With many rivals a look is slow, so looking gets at most a fifth of the loop's time.
	pause := max(yieldInterval, 5*y.now().Sub(now))
	y.lookAt = now.Add(pause)

	// Where rivals have left too little for all, the placement that was decided last gives way first.
	for _, w := range slices.Backward(over) {
		y.opts.Metrics.Stage(w.placements[0].pod.Spec.SchedulerName, "Permit", metrics.StageSuccess, now.Sub(w.since))
		w.next(ctx)
	}
	return pause
}

// claimOf describes a placement's room. holds is false if its pod or its node is gone.
func (y *yielder) claimOf(p *placement) (claim rivals.Claim, holds bool) {
	slot, exists := y.state.Slot(p.Node)
	if !exists || !y.state.Assumed(p.pod.UID) {
		return claim, false
	}
	claim = rivals.Claim{Pod: p.pod, Node: y.state.Object(slot), Devices: p.takesDevices()}
	if !p.yieldedAt.IsZero() {
		claim.Waited = y.now().Sub(p.yieldedAt)
	}
	claim.Free = func(resource corev1.ResourceName) int64 {
		offered, requested := y.state.Room(slot, string(resource))
		return offered - requested
	}
	for _, pod := range y.state.PodsOn(slot) {
		if y.state.Assumed(pod.UID) {
			claim.Unbound = append(claim.Unbound, pod.Object)
		}
	}
	return claim, true
}

// overtaken reports whether a rival has been bound since a placement was decided, and its room is now gone.
func (y *yielder) overtaken(p *placement) bool {
	if p.rivalBinds == y.rivalBinds {
		return false
	}
	claim, holds := y.claimOf(p)
	return holds && (claim.Devices || claim.Overfilled())
}

// refusedNow reports whether the filters refuse a placement that has yielded. It leaves
// out those with volumes or devices, which the filters cannot judge while they are reserved.
func (y *yielder) refusedNow(ctx context.Context, p *placement) bool {
	return !p.yieldedAt.IsZero() && p.Reservation == nil && y.refuses(ctx, p.pod, p.Node)
}
