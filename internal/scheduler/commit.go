package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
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
//	reserve ─▶ write volumes and devices ─▶ wait for the volumes ─▶ bind ─▶ the watch shows the pod bound
//
// The first two steps after reserve are for pods with a Reservation. A failure at any step ends in undo.
type placement struct {
	pod *corev1.Pod
	evaluator.Decision
	deadline time.Time // for its volumes

	attempts                     int
	stage                        string // as metrics name it
	firstSeen, began, stageBegan time.Time
}

func (s *Scheduler) commit(item *queue.Item, decision evaluator.Decision) {
	p := &placement{pod: item.Pod, Decision: decision, attempts: item.Attempts, firstSeen: item.FirstSeen, began: s.began}
	s.state.Reserve(p.pod, p.Node, p.Reservation)
	s.queue.Take(item)
	s.queue.Settle(item)
	r := p.Reservation
	if r == nil {
		s.bind(p)
		return
	}
	p.stage, p.stageBegan = "PreBind", s.now()
	s.state.KeepDevices(r)
	timeout := s.opts.VolumeTimeouts[p.pod.Spec.SchedulerName]
	if timeout == 0 {
		timeout = defaultVolumeTimeout
	}
	writes := binder.Preparation{Pod: p.pod, Volumes: r.Volumes, Claims: r.Claims, Devices: r.Devices, Allocating: r.Allocating}
	s.opts.Binder.Prepare(writes, s.then(func(err error) {
		if err != nil {
			s.undo(p, err)
			return
		}
		if len(r.Allocating) > 0 {
			s.deviceHolds[r] = s.now().Add(writeHold)
		}
		p.deadline = s.now().Add(timeout)
		s.awaitingVolumes[p], s.volumesChecked = struct{}{}, time.Time{}
	}))
}

// expireHolds looks through the holds on devices once a second.
func (s *Scheduler) expireHolds() (again time.Duration) {
	if len(s.deviceHolds) == 0 {
		return time.Hour
	}
	if now := s.now(); now.Sub(s.holdsChecked) >= time.Second {
		s.holdsChecked = now
		for r, until := range s.deviceHolds {
			if now.Before(until) {
				continue
			}
			if delete(s.deviceHolds, r); s.state.ReleaseDevices(r) {
				s.changed()
			}
		}
	}
	return time.Second
}

// then returns a callback that hands its error to the loop.
func (s *Scheduler) then(next func(error)) func(error) {
	return func(err error) { s.inbox.post(func() { next(err) }) }
}

// checkVolumes binds the pods whose volumes are ready. Waiting costs them nothing but an entry
// in a map, which is looked through when storage changes, and each second.
func (s *Scheduler) checkVolumes() (again time.Duration) {
	if len(s.awaitingVolumes) == 0 {
		return time.Hour
	}
	now, world := s.now(), s.state.Stamp().World
	if world == s.volumesWorld && now.Sub(s.volumesChecked) < time.Second {
		return time.Second
	}
	s.volumesWorld, s.volumesChecked = world, now
	for p := range s.awaitingVolumes {
		bound, err := s.state.VolumesBound(p.Reservation, p.Node)
		switch {
		case s.queue.Get(p.pod.UID) == nil:
			err = errors.New("the pod is gone")
		case !bound && err == nil && now.After(p.deadline):
			err = context.DeadlineExceeded
		}
		if err != nil {
			s.undo(p, fmt.Errorf(`running PreBind plugin "VolumeBinding": binding volumes: %w`, err))
		} else if bound {
			s.bind(p)
		} else {
			continue
		}
		delete(s.awaitingVolumes, p)
	}
	return time.Second
}

func (s *Scheduler) bind(p *placement) {
	s.stageEnded(p, metrics.StageSuccess)
	p.stage = "Bind"
	binding := binder.Binding{Pod: p.pod, Node: p.Node, Annotations: map[string]string{RevisionAnnotation: p.Revision}}
	s.opts.Binder.Bind(binding, s.then(func(err error) {
		if err != nil {
			s.undo(p, fmt.Errorf(`running Bind plugin "DefaultBinder": %w`, err))
		} else {
			s.bound(p)
		}
	}))
}

func (s *Scheduler) bound(p *placement) {
	s.stageEnded(p, metrics.StageSuccess)
	s.attemptEnded(p.pod, metrics.Scheduled, p.began)
	s.opts.Metrics.Bound(p.attempts, s.now().Sub(p.firstSeen))
	if s.log.Enabled(context.Background(), slog.LevelDebug) {
		s.log.Debug("Bound a pod", "pod", nameOf(p.pod), "node", p.Node, "revision", p.Revision)
	}
	for _, audit := range p.Audits {
		s.opts.Metrics.Audited(p.pod.Spec.SchedulerName, audit.Policy)
		s.event(p.pod, corev1.EventTypeNormal, "PolicyAudit", audit.Message)
	}
}

// undo gives back all that a placement holds. The pod is retried only once its devices are, so that the two cannot cross.
func (s *Scheduler) undo(p *placement, cause error) {
	s.stageEnded(p, metrics.StageError)
	s.attemptEnded(p.pod, metrics.Error, p.began)
	if p.Reservation == nil || len(p.Reservation.Devices) == 0 {
		s.abandon(p.pod, cause)
		return
	}
	// However long the server takes to answer, the hold does not run out meanwhile.
	_, written := s.deviceHolds[p.Reservation]
	delete(s.deviceHolds, p.Reservation)
	s.opts.Binder.Unreserve(p.pod, p.Reservation.Devices, s.then(func(err error) {
		switch {
		case err == nil:
			s.state.ReleaseDevices(p.Reservation)
		case written:
			s.deviceHolds[p.Reservation] = s.now().Add(writeHold)
		default:
			s.deviceHolds[p.Reservation] = s.now().Add(failedWriteHold)
		}
		s.abandon(p.pod, errors.Join(cause, err))
	}))
}

// abandon gives a pod's room back after an error, and retries the pod unless it is bound or gone.
func (s *Scheduler) abandon(pod *corev1.Pod, err error) {
	s.state.Forget(pod.UID)
	s.changed()
	if item := s.queue.Get(pod.UID); item != nil && !errors.Is(err, binder.ErrStopped) {
		s.log.Warn("Cannot schedule a pod; will retry", "pod", nameOf(pod), "error", err)
		s.tell(item.Pod, corev1.PodReasonSchedulerError, err.Error())
		s.queue.Retry(item, false)
	}
}
