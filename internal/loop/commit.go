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

// placement is a decision on its way to the API server.
//
//	reserve ─▶ write volumes and devices ─▶ wait for them ─▶ wait for the gang ─▶ bind ─▶ the watch shows the pod bound
//
// The first two steps after reserve are for pods with a Reservation. A failure at any step ends in undo.
type placement struct {
	pod *corev1.Pod
	evaluator.Decision
	deadline time.Time  // when it stops waiting for its volumes
	start    *gangStart // set if it waits for other members of its gang

	// For the metrics.
	attempts     int
	firstSeen    time.Time
	attemptBegan time.Time
	stage        string
	stageBegan   time.Time
}

// commit reserves the node, volumes and devices of a decision, and starts its writes.
func (l *Loop) commit(item *queue.Item, decision evaluator.Decision) {
	p := &placement{
		pod: item.Pod, Decision: decision,
		attempts: item.Attempts, firstSeen: item.FirstSeen, attemptBegan: l.attemptBegan,
	}
	if !l.joinStart(p) {
		l.queue.Retry(item)
		return
	}
	l.state.Reserve(p.pod, p.Node, p.Reservation)
	l.changed()
	l.queue.Take(item)
	l.queue.Settle(item)
	if p.Reservation == nil {
		l.bindWithGang(p)
	} else {
		l.prepare(p)
	}
}

// prepare writes a placement's volumes and devices, and then has it wait for them.
func (l *Loop) prepare(p *placement) {
	p.stage = "PreBind"
	p.stageBegan = l.now()
	r := p.Reservation
	l.state.KeepDevices(r)
	writes := binder.Preparation{
		Pod: p.pod, Volumes: r.Volumes, Claims: r.Claims, Devices: r.Devices, Allocating: r.Allocating,
		Extended: r.Extended,
	}
	if r.Waits() {
		writes.NominatedNode = p.Node
	}
	l.writer.Prepare(writes, l.counted(p.pod.Namespace, func(err error) {
		if err != nil {
			l.undo(p, err)
			return
		}
		if len(r.Allocating) > 0 {
			l.deviceHolds[r] = l.now().Add(writeHold)
		}
		timeout := cmp.Or(l.opts.VolumeTimeouts[p.pod.Spec.SchedulerName], defaultVolumeTimeout)
		p.deadline = l.now().Add(timeout)
		if l.advance(p) {
			return
		}
		l.awaitingVolumes = append(l.awaitingVolumes, p)
		if r.AwaitsDevices() {
			note := "Waiting for the binding conditions of devices on node " + p.Node
			l.event(p.pod, corev1.EventTypeNormal, "BindingConditionsPending", note)
		}
	}))
}

// expireHolds looks through the holds on devices once a second.
func (l *Loop) expireHolds() (again time.Duration) {
	if len(l.deviceHolds) == 0 {
		return idle
	}
	now := l.now()
	if now.Sub(l.holdsChecked) < time.Second {
		return time.Second
	}
	l.holdsChecked = now
	for r, until := range l.deviceHolds {
		if now.Before(until) {
			continue
		}
		delete(l.deviceHolds, r)
		held := l.state.ReleaseDevices(r)
		if held {
			l.changed()
		}
	}
	return time.Second
}

// checkVolumes binds the pods whose volumes and devices are ready. Waiting costs them nothing but an entry
// in a list, which is looked through when those change, and each second.
func (l *Loop) checkVolumes() (again time.Duration) {
	if len(l.awaitingVolumes) == 0 {
		return idle
	}
	now := l.now()
	world := l.state.Stamp().World
	if world == l.volumesWorld && now.Sub(l.volumesChecked) < time.Second {
		return time.Second
	}
	l.volumesWorld = world
	l.volumesChecked = now
	l.awaitingVolumes = slices.DeleteFunc(l.awaitingVolumes, l.advance)
	return time.Second
}

// advance binds a placement whose volumes and devices are ready, or undoes one whose never will be.
// It reports whether it did either.
func (l *Loop) advance(p *placement) bool {
	bound, err := l.state.VolumesBound(p.Reservation, p.Node)
	switch {
	case l.queue.Get(p.pod.UID) == nil:
		err = errors.New("the pod is gone")
	case !bound && err == nil && l.now().After(p.deadline):
		err = context.DeadlineExceeded
	}
	ready, deviceErr := l.state.DevicesReady(p.Reservation, l.now())
	switch {
	case err != nil:
		l.undo(p, fmt.Errorf(`running PreBind plugin "VolumeBinding": binding volumes: %w`, err))
	case deviceErr != nil:
		l.undo(p, fmt.Errorf(`running PreBind plugin "DynamicResources": %w`, deviceErr))
	case p.startFailure() != nil:
		l.undo(p, p.startFailure())
	case bound && ready:
		l.bindWithGang(p)
	default:
		return false
	}
	return true
}

func (l *Loop) bind(p *placement) {
	l.stageEnded(p, metrics.StageSuccess)
	p.stage = "Bind"
	annotations := map[string]string{RevisionAnnotation: p.Revision}
	if p.Choice != nil {
		annotations[evaluator.DecisionAnnotation] = decision.Encode(p.Node, p.Choice)
	}
	binding := binder.Binding{Pod: p.pod, Node: p.Node, Annotations: annotations}
	l.writer.Bind(binding, l.counted(p.pod.Namespace, func(err error) {
		if err != nil {
			l.noteRefusedBind(p, err)
			l.undo(p, fmt.Errorf(`running Bind plugin "DefaultBinder": %w`, err))
		} else {
			l.bound(p)
		}
	}))
}

func (l *Loop) bound(p *placement) {
	l.stageEnded(p, metrics.StageSuccess)
	l.attemptEnded(p.pod, metrics.Scheduled, p.attemptBegan)
	l.opts.Metrics.Bound(p.attempts, l.now().Sub(p.firstSeen))
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug("Bound a pod", "pod", nameOf(p.pod), "node", p.Node, "revision", p.Revision)
	}
	l.reportAudits(p.pod, p.Audits)
}

// undo gives back all that a placement holds. The pod is retried only after its
// devices have been given back, so that the release cannot undo the next attempt.
func (l *Loop) undo(p *placement, cause error) {
	l.stageEnded(p, metrics.StageError)
	l.attemptEnded(p.pod, metrics.Error, p.attemptBegan)
	l.withdraw(p, cause)
	if p.Reservation == nil || len(p.Reservation.Devices) == 0 {
		l.abandon(p.pod, cause)
		l.leaveStart(p)
		return
	}
	// However long the server takes to answer, the hold does not run out meanwhile.
	_, written := l.deviceHolds[p.Reservation]
	delete(l.deviceHolds, p.Reservation)
	l.writer.Unreserve(p.pod, p.Reservation.Devices, l.then(func(err error) {
		switch {
		case err == nil:
			l.state.ReleaseDevices(p.Reservation)
		case written:
			l.deviceHolds[p.Reservation] = l.now().Add(writeHold)
		default:
			l.deviceHolds[p.Reservation] = l.now().Add(failedWriteHold)
		}
		l.abandon(p.pod, errors.Join(cause, err))
		l.leaveStart(p)
	}))
}

// abandon gives a pod's room back after an error, and retries the pod unless it is bound or gone.
func (l *Loop) abandon(pod *corev1.Pod, err error) {
	l.state.Forget(pod.UID)
	l.changed()
	if item := l.queue.Get(pod.UID); item != nil && !errors.Is(err, binder.ErrStopped) {
		l.log.Warn("Cannot schedule a pod; will retry", "pod", nameOf(pod), "error", err)
		l.tell(item, corev1.PodReasonSchedulerError, err.Error())
		l.queue.Retry(item)
	}
}
