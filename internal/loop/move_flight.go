package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

const (
	// moveTimeout is how long after the moved pod's grace period its replacement must be Ready.
	moveTimeout = 10 * time.Minute
	// evictionDoubt is how long an eviction whose answer was lost may still take effect.
	evictionDoubt = 20 * time.Second
	// planPatience is how long a plan keeps its room while a budget or an unready replica holds it up.
	planPatience = 2 * time.Minute
	// outrankedPause is how soon an eviction that waits for a more important pending pod is looked at again.
	outrankedPause = 50 * time.Millisecond
)

// phase is how far a move has come. Its room is held in all of them.
type phase int

const (
	planned   phase = iota // it waits for its turn
	recording              // it is being stored, for the next leader
	recorded
	evicting // the answer is not known
	evicted
)

// flight is one move, from its plan until its replacement is Ready.
type flight struct {
	*evaluator.Move
	plan       *evaluator.MovePlan
	standIn    evaluator.StandIn
	controller types.UID
	phase      phase
	begunAt    time.Time
	deadline   time.Time // for the whole move, once it has begun
	giveUpAt   time.Time // if set, it is dropped then unless it has got further
	cause      error     // why its eviction is in doubt

	leaving, gone bool // the moved pod
	replacement   types.UID
	landed        string // the replacement's node
}

// flights carries moves out. It implements the planner's Progress.
type flights struct {
	*core
	promiser *promiser
	waker    *waker
	planner  *evaluator.MovePlanner
	book     moveBook
	rests    rests

	all     []*flight
	version uint64 // grows when a move or a rest ends
}

func newFlights(c *core, p *promiser, w *waker, planner *evaluator.MovePlanner) *flights {
	fs := &flights{core: c, promiser: p, waker: w, planner: planner, rests: rests{byKey: map[string]*rest{}}}
	fs.book.flights = fs
	return fs
}

func (fs *flights) Planned(pod types.UID) bool {
	return slices.ContainsFunc(fs.all, func(f *flight) bool { return f.Pod.UID == pod })
}

func (fs *flights) Evicted(pod types.UID) bool {
	return slices.ContainsFunc(fs.all, func(f *flight) bool { return f.Pod.UID == pod && f.phase >= evicting })
}

func (fs *flights) Moving(workload string) bool {
	return slices.ContainsFunc(fs.all, func(f *flight) bool { return f.Workload == workload && f.phase != planned })
}

func (fs *flights) Resting(pod types.UID, workload string) string {
	return fs.rests.why(fs.now(), everyWorkload, workload, string(pod))
}

func (fs *flights) begun() (count int) {
	for _, f := range fs.all {
		if f.phase != planned {
			count++
		}
	}
	return count
}

// waitingPlans counts the plans with a move that has not begun: those that make room for a pod, or the others.
func (fs *flights) waitingPlans(forPod bool) int {
	plans := map[*evaluator.MovePlan]bool{}
	for _, f := range fs.all {
		if f.phase == planned && (f.For != nil) == forPod {
			plans[f.plan] = true
		}
	}
	return len(plans)
}

// full reports whether a round must wait before it plans more.
func (fs *flights) full() bool {
	return len(fs.all) > 0 && max(fs.begun(), fs.waitingPlans(false)) >= fs.opts.Moves.Max
}

// mayClear reports whether one more pending pod may have room made for it.
func (fs *flights) mayClear() bool { return fs.waitingPlans(true) < fs.opts.Moves.Max }

// heldUp reports whether a plan that makes room would have to wait for moves that do nothing for its pods.
func (fs *flights) heldUp(plan *evaluator.MovePlan) bool {
	others := 0
	for _, f := range fs.all {
		if f.phase == planned || f.For != nil && slices.ContainsFunc(plan.For, func(pod *corev1.Pod) bool { return pod.UID == f.For.UID }) {
			continue
		}
		if others++; slices.ContainsFunc(plan.Moves, func(m *evaluator.Move) bool { return m.Workload == f.Workload }) {
			return true
		}
	}
	return others >= fs.opts.Moves.Max
}

func (fs *flights) waitingToStart() bool {
	begun := fs.begun()
	return begun < len(fs.all) && begun < fs.opts.Moves.Max
}

// awaitedBy reports whether a pending pod has its room once some moved pod has stopped.
func (fs *flights) awaitedBy(pod types.UID) bool {
	return slices.ContainsFunc(fs.all, func(f *flight) bool {
		return !f.gone && (f.replacement == pod || f.For != nil && f.For.UID == pod)
	})
}

// add holds the room for all moves of a plan. Those that make room for a pod go before the others.
// Those that have not begun by giveUpAt are dropped, unless that is zero.
func (fs *flights) add(plan *evaluator.MovePlan, giveUpAt time.Time) {
	at := len(fs.all)
	for i, pod := range plan.For {
		at = 0
		fs.promiser.promise(pod, plan.Promises[i])
	}
	if plan.Vacates() {
		fs.state.Vacating[plan.Vacated] = true
	}
	for i, move := range plan.Moves {
		f := &flight{
			Move: move, plan: plan, standIn: evaluator.NewStandIn(fs.state, move.Pod),
			controller: metav1.GetControllerOfNoCopy(move.Pod).UID, giveUpAt: giveUpAt,
		}
		fs.hold(f)
		fs.all = slices.Insert(fs.all, at+i, f)
	}
}

// start begins the planned moves whose turn has come.
func (fs *flights) start(ctx context.Context) {
	for _, f := range slices.Clone(fs.all) {
		if fs.begun() >= fs.opts.Moves.Max {
			break
		}
		if f.phase != planned || fs.Moving(f.Workload) || !slices.Contains(fs.all, f) || !fs.confirm(ctx, f) {
			continue
		}
		f.phase, f.begunAt, f.giveUpAt = recording, fs.now(), time.Time{}
		f.deadline = fs.now().Add(moveTimeout + f.Grace())
		fs.book.outdated = true
	}
	fs.book.save()
}

// confirm judges a move afresh. If it cannot be made, it waits or its plan ends.
func (fs *flights) confirm(ctx context.Context, f *flight) bool {
	if f.leaving {
		fs.drop(f)
		return false
	}
	if pod := f.For; pod != nil && fs.state.Nomination(pod.UID) != f.From { // it is placed, or gone
		fs.abandonPlan(f)
		return false
	}
	before := f.To
	block := fs.planner.Confirm(ctx, f.plan, f.Move, f.standIn.Pod.UID)
	fs.planner.Audits = nil
	switch {
	case block == nil && f.To == before:
		return true
	case block == nil: // the record must name the new node before the pod is evicted
		fs.hold(f)
		fs.roomFreed()
		if f.phase == planned {
			return true
		}
		f.phase, fs.book.outdated = recording, true
	case block.Passing() && len(f.plan.Moves) > 1, block.Obstacle == evaluator.MoveLacksPlace && fs.follows(f):
		fs.book.outdated = fs.book.outdated || f.phase != planned
		if f.phase = planned; f.giveUpAt.IsZero() {
			f.giveUpAt = fs.now().Add(planPatience)
		}
	default:
		if block.Obstacle == evaluator.MoveLacksPlace {
			fs.rests.begin(fs.now(), f.Workload, afterRefusal, block.Why)
		}
		fs.abandonPlan(f)
	}
	return false
}

// follows reports whether an earlier move of the same plan has yet to land. The move may need that, as for an affinity.
func (fs *flights) follows(f *flight) bool {
	earlier := fs.all[:slices.Index(fs.all, f)]
	return slices.ContainsFunc(earlier, func(other *flight) bool { return other.plan == f.plan && other.landed == "" })
}

// dropUnwanted ends the plans whose moves wait for their turn, if their policies ask for them no longer.
func (fs *flights) dropUnwanted(ctx context.Context) {
	for _, f := range slices.Clone(fs.all) {
		if f.phase == planned && f.For == nil && !f.leaving && slices.Contains(fs.all, f) && !fs.planner.Wanted(ctx, f.plan, f.Move) {
			fs.abandonPlan(f)
		}
	}
}

// observe follows a change to a pod. pod is as it last was if deleted.
func (fs *flights) observe(pod *corev1.Pod, created, deleted bool) {
	deleted = deleted || evaluator.Finished(pod)
	for _, f := range fs.all {
		switch {
		case f.Pod.UID == pod.UID && !f.gone:
			f.leaving, f.gone = deleted || pod.DeletionTimestamp != nil, deleted
			if deleted {
				fs.wake(f.replacement)
			}
		case f.replacement == pod.UID && (deleted || pod.DeletionTimestamp != nil) && f.landed == "":
			f.replacement = ""
			fs.hold(f) // for the controller's next pod
		case created && !deleted && f.adopt(pod):
			return
		}
	}
}

// adopt takes a new pod for the replacement, if it is the one that the move waits for.
func (f *flight) adopt(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if f.phase < evicting || f.replacement != "" || owner == nil || owner.UID != f.controller ||
		owner.Kind == "StatefulSet" && pod.Name != f.Pod.Name {
		return false
	}
	f.replacement = pod.UID
	return true
}

// handOver passes the stand-in's room to the replacement, once that can use it.
func (fs *flights) handOver(ctx context.Context, f *flight) {
	if f.replacement == "" || fs.state.Ledger.Of(f.standIn.Pod.UID) == nil {
		return
	}
	switch item := fs.queue.Get(f.replacement); {
	case item == nil, fs.state.Placed(f.replacement) != nil:
		fs.release(f)
	case fs.planner.ClaimsReady(ctx, item.Pod):
		fs.release(f)
		fs.promiser.promise(item.Pod, evaluator.ReplacementsPromise(item.Pod, f.To, f.Pod.UID))
		fs.wake(f.replacement)
	}
}

// wake has a refused pod tried again.
func (fs *flights) wake(pod types.UID) {
	if item := fs.queue.Get(pod); item != nil && item.State() == queue.Unschedulable {
		fs.queue.Activate(item, "PodMoved")
	}
}

func (fs *flights) hold(f *flight) { f.standIn.Hold(fs.state, f.To, f.Pod.UID) }

func (fs *flights) release(f *flight) {
	if f.standIn.Release(fs.state) {
		fs.roomFreed()
	}
}

// follow takes each move as far as it can go, and returns when it next wants to run.
func (fs *flights) follow(ctx context.Context) time.Duration {
	if len(fs.all) == 0 && !fs.book.outdated {
		return idle
	}
	now, pause := fs.now(), idle
	for _, f := range slices.Clone(fs.all) {
		switch fs.handOver(ctx, f); {
		case !slices.Contains(fs.all, f):
		case f.leaving && f.phase >= evicting:
			fs.followReplacement(f, now)
		case f.leaving:
			fs.drop(f)
		case !f.giveUpAt.IsZero() && !now.Before(f.giveUpAt), f.phase != planned && !now.Before(f.deadline):
			fs.fail(f, f.cause)
		case f.phase != recorded:
		case fs.waker.owesTurn(schedulinghelpers.PodPriority(f.Pod), f.begunAt):
			pause = outrankedPause // that pod may take the room, which must then be found again
		case !fs.nominator.settled():
			pause = min(pause, nominateInterval)
		case fs.confirm(ctx, f):
			fs.evict(f)
		}
	}
	fs.book.save()
	for _, f := range fs.all {
		for _, at := range []time.Time{f.giveUpAt, f.deadline} {
			if at.After(now) {
				pause = min(pause, at.Sub(now))
			}
		}
	}
	return pause
}

func (fs *flights) evict(f *flight) {
	if f.phase = evicting; fs.opts.Moves.Evicting != nil {
		fs.opts.Moves.Evicting(f.Pod)
	}
	fs.writer.EvictPolitely(f.Pod, fs.then(func(err error) {
		switch {
		case !slices.Contains(fs.all, f):
		case err == nil:
			fs.announce(f)
		case binder.Uncertain(err):
			f.cause, f.giveUpAt = err, fs.now().Add(evictionDoubt)
		case f.phase == evicting:
			fs.fail(f, err)
		}
	}))
}

// announce tells of an eviction, once its answer or the watch has shown it.
func (fs *flights) announce(f *flight) {
	if f.phase == evicted {
		return
	}
	f.phase, f.giveUpAt = evicted, time.Time{}
	fs.log.Info("Moving a pod", "pod", nameOf(f.Pod), "from", f.From, "to", f.To, "policy", f.plan.Policy,
		"message", f.plan.Message)
	fs.opts.Metrics.Moved(f.plan.Policy, metrics.MoveBegun)
	note := fmt.Sprintf("Evicted from %s by policy %s, with room held on %s: %s", f.From, f.plan.Policy, f.To,
		f.plan.Message)
	fs.report.event(f.Pod, corev1.EventTypeNormal, "Moved", note)
}

// followReplacement ends a move once its controller lacks no Ready pod.
func (fs *flights) followReplacement(f *flight, now time.Time) {
	fs.announce(f)
	if pod := fs.state.Placed(f.replacement); pod != nil && f.landed == "" && !fs.state.Assumed(pod.UID) {
		f.landed = pod.Object.Spec.NodeName
		note := fmt.Sprintf("Replaces pod %s, which policy %s moved off %s: %s", f.Pod.Name, f.plan.Policy, f.From,
			f.plan.Message)
		fs.report.event(pod.Object, corev1.EventTypeNormal, "Moved", note)
		if fs.opts.Moves.Landed != nil {
			fs.opts.Moves.Landed(Moved{f.Pod, f.From, f.landed, f.plan.Cause})
		}
	}
	lacksNode, lacksReadiness := fs.planner.Awaits(f.controller)
	if !lacksNode {
		fs.release(f)
	}
	astray := ""
	switch done := !lacksReadiness && (f.gone || f.For == nil); {
	case !done && now.Before(f.deadline):
		return
	case lacksReadiness:
		astray = "the replacement of pod " + f.Pod.Name + " was not Ready in time"
	case f.landed != "" && f.landed != f.To:
		astray = fmt.Sprintf("the replacement of pod %s went to %s, and not to %s", f.Pod.Name, f.landed, f.To)
	}
	if astray == "" {
		fs.opts.Metrics.Moved(f.plan.Policy, metrics.MoveFinished)
		fs.rests.succeed(now, f.Workload, f.Pod.UID, f.replacement)
		fs.drop(f)
		return
	}
	fs.log.Warn("A move went astray", "pod", nameOf(f.Pod), "policy", f.plan.Policy, "cause", astray)
	fs.opts.Metrics.Moved(f.plan.Policy, metrics.MoveAstray)
	fs.rests.begin(now, f.Workload, afterAstray, astray)
	if lacksReadiness {
		fs.abandonPlan(f)
	} else {
		fs.drop(f)
	}
}

// fail ends a move whose pod was not evicted, and its plan. err is nil if it only waited too long.
func (fs *flights) fail(f *flight, err error) {
	defer fs.abandonPlan(f)
	if err == nil {
		fs.rests.begin(fs.now(), f.Workload, afterRefusal, "an earlier move could not begin in time")
		return
	}
	fs.opts.Metrics.Moved(f.plan.Policy, metrics.MoveRefused)
	if !errors.Is(err, binder.ErrMayNotEvict) {
		fs.rests.begin(fs.now(), f.Workload, afterRefusal, err.Error())
		return
	}
	why := err.Error() + "; set the chart's value moves.enabled to true, or grant create on pods/eviction"
	fs.rests.begin(fs.now(), everyWorkload, withoutRight, why)
	failure := evaluator.PolicyError{Policy: f.plan.Policy, Rule: f.plan.Rule, Node: f.From, Message: why}
	fs.report.errors(f.Pod, []evaluator.PolicyError{failure})
}

// abandonPlan drops a move, and those of its plan that have not begun.
func (fs *flights) abandonPlan(f *flight) {
	for _, other := range slices.Clone(fs.all) {
		if other == f || other.plan == f.plan && other.phase < evicting {
			fs.drop(other)
		}
	}
}

// edited drops the moves that have yet to evict.
func (fs *flights) edited() {
	for _, f := range slices.Clone(fs.all) {
		if f.phase < evicting {
			fs.drop(f)
		}
	}
	fs.rests.forgetSuccesses()
}

// drop forgets a move, and gives its room back. The pods that waited for it are tried again.
func (fs *flights) drop(f *flight) {
	fs.release(f)
	fs.all = slices.DeleteFunc(fs.all, func(other *flight) bool { return other == f })
	fs.version++
	fs.book.outdated = fs.book.outdated || f.phase != planned
	fs.wake(f.replacement)
	if f.For != nil {
		fs.wake(f.For.UID)
	}
}

func (fs *flights) reportFailures() {
	for _, failure := range fs.planner.Failures {
		fs.report.errors(failure.Pod, []evaluator.PolicyError{failure.Error})
	}
	fs.planner.Failures = nil
}
