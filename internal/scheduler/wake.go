package scheduler

import (
	"context"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// Rechecking refused pods gets a share of the loop's time. A few are rechecked
// before every attempt; thousands take turns, and changes pile up into batches meanwhile.
const (
	busyShare = 0.05 // while pods are being scheduled
	idleShare = 0.5
	maxCredit = 50 * time.Millisecond
	busySpell = 250 * time.Millisecond // how long after an attempt the loop counts as busy
	// roundInterval starts a round though nothing arrived, since the clock moves too.
	roundInterval = time.Second
)

// A message that has gone out of date is rewritten, at a falling rate, since each costs two API writes.
const (
	firstReword  = time.Second
	maxReword    = time.Minute
	rewordPerPod = 50 * time.Millisecond
)

// sleep is the loop's record for a group of refused pods.
type sleep struct {
	wait     *evaluator.Wait
	refusers []metrics.PolicyKey // as of the last attempt
	rewordAt time.Time
	interval time.Duration
}

type waker struct {
	changed   bool           // since the present round began
	round     []*queue.Group // those still to be rechecked
	nextRound time.Time
	credit    time.Duration
	credited  time.Time
	busyUntil time.Time
	rewordAt  time.Time
}

func (w *waker) attempted(now time.Time) { w.changed, w.busyUntil = true, now.Add(busySpell) }

// wake rechecks refused pods for as long as its credit lasts, and returns when it next wants to run.
func (s *Scheduler) wake(ctx context.Context) time.Duration {
	w := &s.waker
	if s.queue.Count(queue.Unschedulable) == 0 {
		w.round = nil
		return time.Hour
	}
	now, share := s.now(), idleShare
	if now.Before(w.busyUntil) {
		share = busyShare
	}
	w.credit, w.credited = min(maxCredit, w.credit+time.Duration(share*float64(min(now.Sub(w.credited), time.Minute)))), now
	for w.credit > 0 && ctx.Err() == nil {
		if len(w.round) > 0 {
			s.recheck(ctx, w.round[0], now)
			w.round = w.round[1:]
		} else if w.changed || !now.Before(w.nextRound) {
			w.round, w.changed, w.nextRound = s.queue.Sleeping(), false, now.Add(roundInterval)
		} else {
			return w.nextRound.Sub(now)
		}
		before := now
		now = s.now()
		w.credit, w.credited = w.credit-now.Sub(before), now
	}
	return min(busySpell, time.Millisecond+time.Duration(float64(-w.credit)/share))
}

func (s *Scheduler) recheck(ctx context.Context, group *queue.Group, now time.Time) {
	if !group.Asleep() {
		return
	}
	record, ordinary := group.Refusal.(*sleep)
	if !ordinary {
		s.recheckGang(ctx, group, group.Refusal.(*gangSleep), now)
		return
	}
	check, wording := s.evaluator.Behind(record.wait)
	lifted := false
	if wording && !now.Before(record.rewordAt) && !now.Before(s.waker.rewordAt) {
		lifted = s.reword(ctx, group, record, now)
	} else if check {
		lifted = s.evaluator.Recheck(ctx, record.wait)
	}
	if lifted {
		s.queue.Wake(group)
	}
}

func (s *Scheduler) reword(ctx context.Context, group *queue.Group, record *sleep, now time.Time) (lifted bool) {
	before := record.wait.Message()
	if s.evaluator.Reword(ctx, record.wait) {
		return true
	}
	cost := time.Duration(0)
	if message := record.wait.Message(); message != before {
		for _, item := range group.Members() {
			s.tell(item.Pod, reasonFor(record.wait.Failed()), message)
		}
		cost, record.interval = time.Duration(len(group.Members()))*rewordPerPod, min(2*record.interval, maxReword)
	}
	record.rewordAt = now.Add(max(record.interval, cost))
	// A round passes in an instant, so a second's worth of turns may be used at once.
	if earliest := now.Add(-roundInterval); s.waker.rewordAt.Before(earliest) {
		s.waker.rewordAt = earliest
	}
	s.waker.rewordAt = s.waker.rewordAt.Add(rewordPerPod)
	return false
}
