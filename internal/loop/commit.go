package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/decision"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

const (
	defaultVolumeTimeout = 10 * time.Minute
	// Devices stay held until the watch shows the write that allocates them. It never will if
	// the write failed after all, or if the watch had a gap, so the hold also runs out.
	failedWriteHold = 10 * time.Second
	writeHold       = 5 * time.Minute
)

// placer carries placements through to their binds.
type placer struct {
	*core
	backlog backlog
	yielder yielder

	awaitingVolumes []*placement
	volumesChecked  time.Time
	volumesWorld    uint64                               // the state's World stamp at that check
	deviceHolds     map[*evaluator.Reservation]time.Time // when each hold runs out
	holdsChecked    time.Time

	// These are by the gang's key.
	starts  map[string]*gangStart
	refused map[string]*refusedBind
}

func newPlacer(c *core) *placer {
	return &placer{
		core: c, yielder: yielder{core: c}, backlog: backlog{namespaces: map[string]*namespaceBacklog{}},
		deviceHolds: map[*evaluator.Reservation]time.Time{},
		starts:      map[string]*gangStart{}, refused: map[string]*refusedBind{},
	}
}

// step moves on the placements that wait, and returns when it next wants to run.
func (pl *placer) step(ctx context.Context) time.Duration {
	return min(pl.expireHolds(), pl.checkVolumes(), pl.yielder.step(ctx), pl.reportPartialGangs(ctx))
}

// placement is a decision on its way to the API server.
//
//	reserve ─▶ write volumes and devices ─▶ wait for them ─▶ wait for the gang ─▶ bind ─▶ the watch shows the pod bound
//
// The first two steps after reserve are for pods with a Reservation. A failure at any step ends in undo.
// Before it writes or binds, it yields to other schedulers if they may be giving away its room.
type placement struct {
	pod *corev1.Pod
	evaluator.Decision
	deadline time.Time  // when it stops waiting for its volumes
	start    *gangStart // set if it waits for other members of its gang

	// For the yielder.
	yieldedAt  time.Time // when it last began to wait for other schedulers, if it has
	prepared   bool      // its volumes and devices have been sent
	rivalBinds uint64    // the yielder's count at the decision

	// For the metrics.
	attempts     int
	firstSeen    time.Time
	attemptBegan time.Time
	stage        string
	stageBegan   time.Time
}

// commit reserves the node, volumes and devices of a decision, and starts its writes.
func (pl *placer) commit(item *queue.Item, decision evaluator.Decision) {
	p := &placement{
		pod: item.Pod, Decision: decision,
		attempts: item.Attempts, firstSeen: item.FirstSeen, attemptBegan: pl.report.attemptBegan,
	}
	if !pl.joinStart(p) {
		pl.queue.Retry(item)
		return
	}
	p.rivalBinds = pl.yielder.rivalBinds
	pl.nominator.place(p.pod, p.Node)
	pl.state.Reserve(p.pod, p.Node, p.Reservation)
	pl.queue.Take(item)
	pl.queue.Settle(item)
	if p.Reservation == nil {
		pl.bindWithGang(p)
	} else {
		pl.goSecond(p, pl.prepare)
	}
}

// takesDevices reports whether a placement has devices that no other scheduler can know of yet.
func (p *placement) takesDevices() bool {
	return p.Reservation != nil && len(p.Reservation.Allocating) > 0 && !p.prepared
}

// goSecond takes a placement's next step once no other scheduler may be giving away its room, or undoes it if one has.
func (pl *placer) goSecond(p *placement, step func(*placement)) {
	switch {
	case pl.yielder.contested(p):
		pl.yielder.yield([]*placement{p}, func(ctx context.Context) {
			if err := cmp.Or(p.startFailure(), pl.lostAfterYielding(ctx, p)); err != nil {
				pl.undo(p, err)
			} else {
				step(p)
			}
		})
	case pl.yielder.overtaken(p):
		pl.undo(p, errRoomTaken)
	default:
		step(p)
	}
}

func (pl *placer) lostAfterYielding(ctx context.Context, p *placement) error {
	if pl.lostMeanwhile(p) != nil || pl.yielder.refusedNow(ctx, p) {
		return errRoomTaken
	}
	return nil
}

// prepare writes a placement's volumes and devices, and then has it wait for them.
func (pl *placer) prepare(p *placement) {
	p.prepared = true
	p.stage = "PreBind"
	p.stageBegan = pl.now()
	r := p.Reservation
	pl.state.Devices.Keep(&r.Grant)
	writes := binder.Preparation{
		Pod: p.pod, Volumes: r.Volumes, Claims: r.Claims, Devices: r.Devices, Allocating: r.Allocating,
		Extended: r.Extended,
	}
	if r.Waits() {
		writes.NominatedNode = p.Node
	}
	pl.writer.Prepare(writes, pl.counted(p.pod.Namespace, func(err error) {
		if err != nil {
			pl.undo(p, err)
			return
		}
		if len(r.Allocating) > 0 {
			pl.deviceHolds[r] = pl.now().Add(writeHold)
		}
		timeout := cmp.Or(pl.opts.VolumeTimeouts[p.pod.Spec.SchedulerName], defaultVolumeTimeout)
		p.deadline = pl.now().Add(timeout)
		if pl.advance(p) {
			return
		}
		pl.awaitingVolumes = append(pl.awaitingVolumes, p)
		if r.AwaitsDevices() {
			note := "Waiting for the binding conditions of devices on node " + p.Node
			pl.report.event(p.pod, corev1.EventTypeNormal, "BindingConditionsPending", note)
		}
	}))
}

// expireHolds looks through the holds on devices once a second.
func (pl *placer) expireHolds() (again time.Duration) {
	if len(pl.deviceHolds) == 0 {
		return idle
	}
	now := pl.now()
	if now.Sub(pl.holdsChecked) < time.Second {
		return time.Second
	}
	pl.holdsChecked = now
	for r, until := range pl.deviceHolds {
		if now.Before(until) {
			continue
		}
		delete(pl.deviceHolds, r)
		held := pl.state.Devices.Release(&r.Grant)
		if held {
			pl.roomFreed()
		}
	}
	return time.Second
}

// checkVolumes binds the pods whose volumes and devices are ready. Waiting costs them nothing but an entry
// in a list, which is looked through when those change, and each second.
func (pl *placer) checkVolumes() (again time.Duration) {
	if len(pl.awaitingVolumes) == 0 {
		return idle
	}
	now := pl.now()
	world := pl.state.Stamp().World
	if world == pl.volumesWorld && now.Sub(pl.volumesChecked) < time.Second {
		return time.Second
	}
	pl.volumesWorld = world
	pl.volumesChecked = now
	pl.awaitingVolumes = slices.DeleteFunc(pl.awaitingVolumes, pl.advance)
	return time.Second
}

// advance binds a placement whose volumes and devices are ready, or undoes one whose never will be.
// It reports whether it did either.
func (pl *placer) advance(p *placement) bool {
	bound, err := pl.volumesBound(p)
	switch {
	case pl.queue.Get(p.pod.UID) == nil:
		err = errors.New("the pod is gone")
	case !bound && err == nil && pl.now().After(p.deadline):
		err = context.DeadlineExceeded
	}
	ready, deviceErr := pl.state.Devices.Ready(&p.Reservation.Grant, pl.now())
	switch {
	case err != nil:
		pl.undo(p, fmt.Errorf(`running PreBind plugin "VolumeBinding": binding volumes: %w`, err))
	case deviceErr != nil:
		pl.undo(p, fmt.Errorf(`running PreBind plugin "DynamicResources": %w`, deviceErr))
	case p.startFailure() != nil:
		pl.undo(p, p.startFailure())
	case bound && ready:
		pl.bindWithGang(p)
	default:
		return false
	}
	return true
}

func (pl *placer) volumesBound(p *placement) (bool, error) {
	slot, exists := pl.state.Slot(p.Node)
	if !exists {
		return false, fmt.Errorf("node %s is gone", p.Node)
	}
	return pl.state.Volumes.Bound(&p.Reservation.Writes, pl.state.Object(slot))
}

func (pl *placer) bind(p *placement) {
	pl.stageEnded(p, metrics.StageSuccess)
	p.stage = "Bind"
	annotations := map[string]string{RevisionAnnotation: p.Revision}
	if p.Choice != nil {
		annotations[evaluator.DecisionAnnotation] = decision.Encode(p.Node, p.Choice)
	}
	binding := binder.Binding{Pod: p.pod, Node: p.Node, Annotations: annotations}
	pl.writer.Bind(binding, pl.counted(p.pod.Namespace, func(err error) {
		if err != nil {
			pl.noteRefusedBind(p, err)
			pl.undo(p, fmt.Errorf(`running Bind plugin "DefaultBinder": %w`, err))
		} else {
			pl.bound(p)
		}
	}))
}

func (pl *placer) bound(p *placement) {
	pl.stageEnded(p, metrics.StageSuccess)
	pl.report.attemptEnded(p.pod, metrics.Scheduled, p.attemptBegan)
	pl.opts.Metrics.Bound(p.attempts, pl.now().Sub(p.firstSeen))
	if pl.log.Enabled(context.Background(), slog.LevelDebug) {
		pl.log.Debug("Bound a pod", "pod", nameOf(p.pod), "node", p.Node, "revision", p.Revision)
	}
	pl.report.reportAudits(p.pod, p.Audits)
}

// undo gives back all that a placement holds. The pod is retried only after its
// devices have been given back, so that the release cannot undo the next attempt.
func (pl *placer) undo(p *placement, cause error) {
	pl.stageEnded(p, metrics.StageError)
	result := metrics.Error
	if errors.Is(cause, errRoomTaken) {
		result = metrics.Unschedulable
	}
	pl.report.attemptEnded(p.pod, result, p.attemptBegan)
	pl.withdraw(p, cause)
	if !p.prepared || len(p.Reservation.Devices) == 0 {
		pl.abandon(p.pod, cause)
		pl.leaveStart(p)
		return
	}
	// However long the server takes to answer, the hold does not run out meanwhile.
	_, written := pl.deviceHolds[p.Reservation]
	delete(pl.deviceHolds, p.Reservation)
	pl.writer.Unreserve(p.pod, p.Reservation.Devices, pl.then(func(err error) {
		switch {
		case err == nil:
			pl.state.Devices.Release(&p.Reservation.Grant)
		case written:
			pl.deviceHolds[p.Reservation] = pl.now().Add(writeHold)
		default:
			pl.deviceHolds[p.Reservation] = pl.now().Add(failedWriteHold)
		}
		pl.abandon(p.pod, errors.Join(cause, err))
		pl.leaveStart(p)
	}))
}

// stageEnded records a placement's current stage, and starts the clock for its next.
func (pl *placer) stageEnded(p *placement, status string) {
	now := pl.now()
	if p.stage != "" {
		pl.opts.Metrics.Stage(p.pod.Spec.SchedulerName, p.stage, status, now.Sub(p.stageBegan))
	}
	p.stageBegan = now
}

// counted is like then, for a write that back-pressure counts until it is answered.
func (pl *placer) counted(namespace string, next func(error)) func(error) {
	w := pl.backlog.begin(namespace, pl.now())
	return pl.then(func(err error) {
		pl.backlog.end(w, pl.now(), err)
		next(err)
	})
}

// deallocate holds a pod back until one of its claims has given up its devices.
func (pl *placer) deallocate(item *queue.Item, claim *resourcev1.ResourceClaim) {
	pod := item.Pod
	pl.queue.Take(item)
	pl.queue.Settle(item)
	pl.writer.Unreserve(pod, []*resourcev1.ResourceClaim{claim}, pl.then(func(err error) {
		if err != nil {
			pl.abandon(pod, err)
			return
		}
		if item := pl.queue.Get(pod.UID); item != nil {
			pl.queue.Retry(item)
		}
	}))
}
