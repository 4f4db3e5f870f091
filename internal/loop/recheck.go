package loop

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// A message that has gone out of date is rewritten, at a falling rate, since each costs two API writes.
const (
	firstReword  = time.Second
	maxReword    = time.Minute
	rewordPerPod = 50 * time.Millisecond
)

// waitingPods is the loop's record for an equivalence class: refused pods that the filters cannot tell apart.
type waitingPods struct {
	recheckCost
	wait     *evaluator.Wait
	refusers []metrics.PolicyKey // the policies that refused a node in the latest attempt
	mixed    bool                // earlier members were told another message than wait's
	rewordAt time.Time           // the earliest time to rewrite the message
	interval time.Duration       // between rewrites
}

// sleep makes a refused pod wait with its equivalence class.
func (w *waker) sleep(item *queue.Item, wait *evaluator.Wait) {
	record := &waitingPods{
		wait:     wait,
		refusers: slices.Clone(w.report.refusers),
		rewordAt: w.now().Add(firstReword),
		interval: firstReword,
	}
	class := wait.Class()
	if group := w.queue.Group(class); group != nil && len(group.Members()) > 0 {
		earlier := group.Record.(*waitingPods)
		record.mixed = earlier.mixed || earlier.wait.Message() != wait.Message()
	}
	w.queue.Wait(item, class, record)
}

// recheck wakes the first pod of a class if it now deserves another attempt.
func (w *waker) recheck(ctx context.Context, group *queue.Group) {
	record := group.Record.(*waitingPods)
	if w.rewordDue(record) {
		w.reword(ctx, group, record)
	} else if w.evaluator.Recheck(ctx, record.wait) {
		w.queue.Wake(group)
	}
}

// messageOld reports whether some member's message may no longer be true.
func (w *waker) messageOld(record *waitingPods) bool {
	_, wordingOld := w.evaluator.Behind(record.wait)
	return wordingOld || record.mixed
}

func (w *waker) rewordDue(record *waitingPods) bool {
	now := w.now()
	return !w.opts.Quiet && !now.Before(record.rewordAt) && !now.Before(w.rewordAt) && w.messageOld(record)
}

// reword is a recheck that looks at every node, and so can bring the members' messages up to date.
func (w *waker) reword(ctx context.Context, group *queue.Group, record *waitingPods) {
	if w.evaluator.Reword(ctx, record.wait) {
		w.queue.Wake(group)
		return
	}
	reason := corev1.PodReasonUnschedulable
	if record.wait.Failed() {
		reason = corev1.PodReasonSchedulerError
	}
	var writing time.Duration
	for _, item := range group.Members() {
		if item.Told != record.wait.Message() {
			w.report.noteHidden(item, record.wait)
			w.report.tell(item, reason, record.wait.Message())
			writing += rewordPerPod
		}
	}
	record.mixed = false
	if writing > 0 {
		record.interval = min(2*record.interval, maxReword)
	}
	now := w.now()
	record.rewordAt = now.Add(max(record.interval, writing))

	// All classes together get one rewording each rewordPerPod. A round may come only
	// once each roundInterval, so the unused turns of that long are saved up for it.
	earliest := now.Add(-roundInterval)
	if w.rewordAt.Before(earliest) {
		w.rewordAt = earliest
	}
	w.rewordAt = w.rewordAt.Add(rewordPerPod)
}

// RefreshMessages tells every waiting pod why it waits as of now, without the usual limit on the rate.
func (l *Loop) RefreshMessages(ctx context.Context) {
	l.evaluator.SetTerse(false)
	defer l.evaluator.SetTerse(l.opts.Quiet)
	for _, group := range l.queue.Sleeping() {
		switch record := group.Record.(type) {
		case *waitingGang:
			if l.opts.Quiet || record.stuck != nil && record.tried != l.gangs.moment(group) {
				record.ahead = nil
				l.gangs.try(ctx, group, false)
			}
			l.gangs.tell(group, record)
		case *waitingPods:
			if ctx.Err() == nil && l.waker.messageOld(record) {
				l.waker.reword(ctx, group, record)
			}
		}
	}
}
