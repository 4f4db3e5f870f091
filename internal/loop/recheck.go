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
func (l *Loop) sleep(item *queue.Item, wait *evaluator.Wait) {
	record := &waitingPods{
		wait:     wait,
		refusers: slices.Clone(l.refusers),
		rewordAt: l.now().Add(firstReword),
		interval: firstReword,
	}
	class := wait.Twin()
	if group := l.queue.Group(class); group != nil && len(group.Members()) > 0 {
		earlier := group.Record.(*waitingPods)
		record.mixed = earlier.mixed || earlier.wait.Message() != wait.Message()
	}
	l.queue.Wait(item, class, record)
}

// recheck wakes the first pod of a class if it now deserves another attempt.
func (l *Loop) recheck(ctx context.Context, group *queue.Group) {
	record := group.Record.(*waitingPods)
	if l.rewordDue(record) {
		l.reword(ctx, group, record)
	} else if l.evaluator.Recheck(ctx, record.wait) {
		l.queue.Wake(group)
	}
}

// messageOld reports whether some member's message may no longer be true.
func (l *Loop) messageOld(record *waitingPods) bool {
	_, wordingOld := l.evaluator.Behind(record.wait)
	return wordingOld || record.mixed
}

func (l *Loop) rewordDue(record *waitingPods) bool {
	now := l.now()
	return !now.Before(record.rewordAt) && !now.Before(l.waker.rewordAt) && l.messageOld(record)
}

// reword is a recheck that looks at every node, and so can bring the members' messages up to date.
func (l *Loop) reword(ctx context.Context, group *queue.Group, record *waitingPods) {
	if l.evaluator.Reword(ctx, record.wait) {
		l.queue.Wake(group)
		return
	}
	reason := corev1.PodReasonUnschedulable
	if record.wait.Failed() {
		reason = corev1.PodReasonSchedulerError
	}
	var writing time.Duration
	for _, item := range group.Members() {
		if item.Told != record.wait.Message() {
			l.tell(item, reason, record.wait.Message())
			writing += rewordPerPod
		}
	}
	record.mixed = false
	if writing > 0 {
		record.interval = min(2*record.interval, maxReword)
	}
	now := l.now()
	record.rewordAt = now.Add(max(record.interval, writing))

	// All classes together get one rewording each rewordPerPod. A round may come only
	// once each roundInterval, so the unused turns of that long are saved up for it.
	earliest := now.Add(-roundInterval)
	if l.waker.rewordAt.Before(earliest) {
		l.waker.rewordAt = earliest
	}
	l.waker.rewordAt = l.waker.rewordAt.Add(rewordPerPod)
}

// RefreshMessages tells every waiting pod why it waits as of now, without the usual limit on the rate.
func (l *Loop) RefreshMessages(ctx context.Context) {
	for _, group := range l.queue.Sleeping() {
		switch record := group.Record.(type) {
		case *waitingGang:
			l.tellGang(group, record)
		case *waitingPods:
			if ctx.Err() == nil && l.messageOld(record) {
				l.reword(ctx, group, record)
			}
		}
	}
}
