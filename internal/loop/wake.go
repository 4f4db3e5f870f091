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

// Once room has been freed, the waiting pods are rechecked before a pod that they may outrank is tried.
// That has a credit of its own, so that the rounds cannot use it up.
const (
	aheadShare     = 0.25
	maxAheadCredit = 250 * time.Millisecond
)

// waker rechecks the pods that wait, and wakes those that deserve another attempt.
type waker struct {
	*core
	gangs *gangs

	credit    credit
	round     []*queue.Group // the groups that have yet to have their turn in the current round
	costly    *queue.Group   // the only costly group that is rechecked in it
	deferred  bool           // other costly groups are due for a recheck too
	nextRound time.Time
	busyUntil time.Time
	rewordAt  time.Time // the earliest time to reword the message of any group

	aheadCredit credit
	ahead       []*queue.Group // the groups that have not been rechecked since room was freed, by priority
}

func newWaker(c *core, g *gangs) *waker {
	return &waker{
		core: c, gangs: g,
		credit:      credit{most: maxCredit, mostDebt: maxDebt, earnedAt: c.now()},
		aheadCredit: credit{most: maxAheadCredit, mostDebt: 4 * maxAheadCredit},
	}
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

// share is the part of the loop's time that rounds get at present.
func (w *waker) share(now time.Time) float64 {
	if now.Before(w.busyUntil) {
		return busyShare
	}
	return idleShare
}

// timeToEarn returns how long it takes to earn an amount of credit.
func (w *waker) timeToEarn(amount time.Duration, now time.Time) time.Duration {
	return time.Duration(float64(amount) / w.share(now))
}

// wake goes on with the rounds for as long as its credit lasts, and returns when it next wants to run.
func (w *waker) wake(ctx context.Context) time.Duration {
	if w.queue.Count(queue.Unschedulable) == 0 {
		w.round, w.ahead, w.freed = nil, nil, false
		return idle
	}
	now := w.now()
	w.credit.earn(w.share(now), now)
	watch := startStopwatch(w.workClock)
	defer watch.stop()
	var charged time.Duration
	for ctx.Err() == nil && w.credit.left > 0 {
		var least time.Duration
		switch {
		case len(w.round) > 0:
			group := w.round[0]
			w.round = w.round[1:]
			if w.takeTurn(ctx, group, now) {
				least = leastCharge
			}
		case w.changed || !now.Before(w.nextRound):
			w.startRound(now)
		default:
			return w.nextRound.Sub(now)
		}
		took := watch.elapsed() - charged
		charged += took
		now = w.now()
		w.credit.spend(max(took, least), now)
	}
	return min(busySpell, time.Millisecond+w.timeToEarn(-w.credit.left, now))
}

// recheckAhead rechecks the groups that may outrank the next pod, if room has been freed since their last recheck.
// It reports whether it rechecked any, in which case another pod may now be next.
func (w *waker) recheckAhead(ctx context.Context, next *queue.Item) (rechecked bool) {
	if !w.freed && len(w.ahead) == 0 || w.preempts(next) {
		return false
	}
	if w.aheadCredit.earn(aheadShare, w.now()); w.aheadCredit.left <= 0 {
		return false
	}
	watch := startStopwatch(w.workClock)
	defer watch.stop()
	if w.freed {
		w.freed, w.ahead = false, w.queue.Sleeping()
	}
	var least time.Duration
	for ; len(w.ahead) > 0 && max(watch.elapsed(), least) < w.aheadCredit.left; w.ahead = w.ahead[1:] {
		group := w.ahead[0]
		if !group.Asleep() || w.preempts(group.First()) {
			continue
		}
		if group.First().Priority() < next.Priority() {
			break
		}
		// A group that takes longer than the whole credit holds up only pods of a lower priority.
		tooCostly := costOf(group).took > maxAheadCredit && group.First().Priority() == next.Priority()
		if !tooCostly && w.outdated(group) {
			w.recheckGroup(ctx, group)
			rechecked = true
			least += leastCharge
		}
	}
	w.aheadCredit.spend(max(watch.elapsed(), least), w.now())
	return rechecked
}

// owesTurn reports whether a pod above some priority is next to be tried, or has not been checked against the cluster
// since some time, though that has changed.
func (w *waker) owesTurn(above int32, since time.Time) bool {
	if next, _ := w.queue.Next(); next != nil && next.Priority() > above {
		return true
	}
	for group := range w.queue.Groups() {
		if group.Asleep() && group.First().Priority() > above && costOf(group).endedAt.Before(since) &&
			w.outdated(group) {
			return true
		}
	}
	return false
}

// preempts reports whether room has been cleared for a pod. It then competes with nobody.
func (w *waker) preempts(item *queue.Item) bool {
	own := w.state.Ledger.Of(item.Pod.UID)
	return own != nil && !own.Hold
}

// startRound lines up all waiting groups, most urgent first. Of the costly ones, such as large
// gangs, it lets one be rechecked: that which has waited longest since it earned its last recheck.
func (w *waker) startRound(now time.Time) {
	w.round = w.queue.Sleeping()
	w.changed = false
	w.costly = nil
	untilNextMinute := now.Truncate(time.Minute).Add(time.Minute).Sub(now)
	w.nextRound = now.Add(min(roundInterval, untilNextMinute))

	outdated := 0
	var soonest time.Time
	for _, group := range w.round {
		cost := costOf(group)
		if cost.took < costlyRecheck || !w.outdated(group) {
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
func (w *waker) outdated(group *queue.Group) bool {
	if gang, ok := group.Record.(*waitingGang); ok {
		gathering := w.gangs.gathering(group, gang)
		rewordDue := !w.opts.Quiet && !w.now().Before(gang.tellAt)
		return !gathering && gang.tried != w.gangs.moment(group) && (rewordDue || !w.gangs.stillStuck(group, gang))
	}
	record := group.Record.(*waitingPods)
	verdictOld, _ := w.evaluator.Behind(record.wait)
	return verdictOld || w.rewordDue(record)
}

// takeTurn gives one group its turn in a round, and reports whether that took a recheck.
func (w *waker) takeTurn(ctx context.Context, group *queue.Group, now time.Time) (rechecked bool) {
	if !group.Asleep() {
		return false
	}
	allowed := costOf(group).took < costlyRecheck || group == w.costly
	if rechecked = allowed && w.outdated(group); rechecked {
		w.recheckGroup(ctx, group)
	}
	if gang, isGang := group.Record.(*waitingGang); isGang && !w.opts.Quiet && !now.Before(gang.tellAt) {
		w.gangs.tell(group, gang)
	}
	return rechecked
}

func (w *waker) recheckGroup(ctx context.Context, group *queue.Group) {
	watch := startStopwatch(w.workClock)
	if _, isGang := group.Record.(*waitingGang); isGang {
		w.gangs.try(ctx, group, false)
	} else {
		w.recheck(ctx, group)
	}
	costOf(group).spent(watch.stop(), w.now())
}

// due reports whether a waiting pod has yet to be checked against the cluster as it is.
func (w *waker) due() bool {
	if w.queue.Count(queue.Unschedulable) == 0 {
		return false
	}
	if w.changed || w.deferred || len(w.round) > 0 {
		return true
	}
	for group := range w.queue.Groups() {
		if gang, ok := group.Record.(*waitingGang); ok && !gang.shortSince.IsZero() {
			return true
		}
	}
	return false
}
