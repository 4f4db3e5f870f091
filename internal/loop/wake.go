package loop

import (
	"context"
	"time"

	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// Rechecking refused pods gets a share of the loop's time, which is kept as credit. Groups of
// waiting pods take turns in rounds, and the changes that come meanwhile pile up into batches.
const (
	busyShare = 0.05 // while pods are being scheduled
	idleShare = 0.5
	// busySpell is how long after an attempt the loop counts as busy.
	busySpell = 250 * time.Millisecond
	maxCredit = 50 * time.Millisecond
	// maxDebt bounds what one slow recheck costs the other groups: a pause of maxDebt / busyShare.
	maxDebt = 10 * time.Millisecond
	// costlyRecheck is the time past which a group pays for its recheck itself, by sitting out rounds.
	costlyRecheck = 25 * time.Millisecond
	// leastCharge is for a recheck that the clock does not show, so that credit always runs out.
	leastCharge = 5 * time.Microsecond
	// roundInterval starts a round though nothing arrived, since policies may read the time.
	roundInterval = time.Second
)

// waker decides when waiting pods are rechecked.
type waker struct {
	changed   bool           // something has happened since the current round began
	round     []*queue.Group // the groups that have yet to have their turn in it
	costly    *queue.Group   // the only costly group that is rechecked in this round
	deferred  bool           // other costly groups are due for a recheck too
	nextRound time.Time

	credit     time.Duration
	creditedAt time.Time
	busyUntil  time.Time
	rewordAt   time.Time // the earliest time to reword the message of any group
}

// recheckCost is what a group's latest recheck took.
type recheckCost struct {
	took    time.Duration
	endedAt time.Time
}

func (c *recheckCost) spent(took time.Duration, ended time.Time) {
	c.took = took
	c.endedAt = ended
}

func costOf(group *queue.Group) *recheckCost {
	if gang, ok := group.Record.(*waitingGang); ok {
		return &gang.recheckCost
	}
	return &group.Record.(*waitingPods).recheckCost
}

func (w *waker) attempted(now time.Time) {
	w.changed = true
	w.busyUntil = now.Add(busySpell)
}

// share is the part of the loop's time that rechecks get at present.
func (w *waker) share(now time.Time) float64 {
	if now.Before(w.busyUntil) {
		return busyShare
	}
	return idleShare
}

// earn adds the credit for the time that has passed.
func (w *waker) earn(now time.Time) {
	elapsed := min(now.Sub(w.creditedAt), time.Minute)
	earned := time.Duration(w.share(now) * float64(elapsed))
	w.credit = min(w.credit+earned, maxCredit)
	w.creditedAt = now
}

// charge takes time spent on rechecks out of the credit.
func (w *waker) charge(took time.Duration) {
	w.credit = max(w.credit-took, -maxDebt)
}

// timeToEarn returns how long it takes to earn an amount of credit.
func (w *waker) timeToEarn(credit time.Duration, now time.Time) time.Duration {
	return time.Duration(float64(credit) / w.share(now))
}

// wake rechecks waiting pods for as long as its credit lasts, and returns when it next wants to run.
func (l *Loop) wake(ctx context.Context) time.Duration {
	w := &l.waker
	if l.queue.Count(queue.Unschedulable) == 0 {
		w.round = nil
		return idle
	}
	now := l.now()
	w.earn(now)
	asleep := l.queue.Count(queue.Unschedulable)
	overtime := overtimeTurns
	watch := startStopwatch(l.workClock)
	defer watch.stop()
	var charged time.Duration
	for ctx.Err() == nil {
		if w.credit <= 0 {
			contested := l.queue.TakingTurns() && l.queue.Count(queue.Unschedulable) < asleep
			if !contested || overtime == 0 {
				break
			}
			overtime--
		}
		switch {
		case len(w.round) > 0:
			l.takeTurn(ctx, w.round[0], now)
			w.round = w.round[1:]
		case w.changed || !now.Before(w.nextRound):
			l.startRound(now)
		default:
			return w.nextRound.Sub(now)
		}
		took := watch.elapsed() - charged
		w.charge(took)
		charged += took
		now = l.now()
		w.creditedAt = now
	}
	return min(busySpell, time.Millisecond+w.timeToEarn(-w.credit, now))
}

// startRound lines up all waiting groups, most urgent first. Of the costly ones, such as large
// gangs, it lets one be rechecked: that which has waited longest since it earned its last recheck.
func (l *Loop) startRound(now time.Time) {
	w := &l.waker
	w.round = l.queue.Sleeping()
	w.changed = false
	w.costly = nil
	w.nextRound = now.Add(roundInterval)

	outdated := 0
	var soonest time.Time
	for _, group := range w.round {
		cost := costOf(group)
		if cost.took < costlyRecheck || !l.outdated(group) {
			continue
		}
		outdated++
		due := cost.endedAt.Add(w.timeToEarn(cost.took, now))
		if w.costly == nil || due.Before(soonest) {
			w.costly = group
			soonest = due
		}
	}
	if soonest.After(now) {
		w.costly = nil
	} else if w.costly != nil {
		outdated--
	}
	w.deferred = outdated > 0
	if w.deferred {
		w.nextRound = now.Add(costlyRecheck)
	}
}

// outdated reports whether anything has changed since a group was last rechecked.
func (l *Loop) outdated(group *queue.Group) bool {
	if gang, ok := group.Record.(*waitingGang); ok {
		return gang.tried != l.gangMoment(group)
	}
	record := group.Record.(*waitingPods)
	verdictOld, _ := l.evaluator.Behind(record.wait)
	return verdictOld || l.rewordDue(record)
}

// takeTurn gives one group its turn in a round.
func (l *Loop) takeTurn(ctx context.Context, group *queue.Group, now time.Time) {
	if !group.Asleep() {
		return
	}
	cost := costOf(group)
	gang, isGang := group.Record.(*waitingGang)
	allowed := cost.took < costlyRecheck || group == l.waker.costly
	if allowed && l.outdated(group) {
		watch := startStopwatch(l.workClock)
		if isGang {
			l.tryGang(ctx, group, gang)
		} else {
			l.recheck(ctx, group)
		}
		cost.spent(watch.stop(), l.now())
		l.waker.charge(max(leastCharge-cost.took, 0))
	}
	if isGang && !now.Before(gang.tellAt) {
		l.tellGang(group, gang)
	}
}

// rechecksDue reports whether a waiting pod has yet to be checked against the cluster as it is.
func (l *Loop) rechecksDue() bool {
	if l.queue.Count(queue.Unschedulable) == 0 {
		return false
	}
	if l.waker.changed || l.waker.deferred || len(l.waker.round) > 0 {
		return true
	}
	for group := range l.queue.Groups() {
		if gang, ok := group.Record.(*waitingGang); ok && !gang.shortSince.IsZero() {
			return true
		}
	}
	return false
}
