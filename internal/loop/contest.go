package loop

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
)

const (
	// firstBar is how long after its second round a pod spares the schedulers that it evicts from.
	firstBar = 10 * time.Second
	// barGrowth multiplies that with each further round. Where filling the nodes has failed, trying again seldom helps.
	barGrowth = 10
	// calledOffBar is how long it spares them after a round that was called off.
	calledOffBar = 30 * time.Second
	// longestRefusedBar bounds that as it doubles while nominees are refused. Each try may take hundreds of writes.
	longestRefusedBar = 5 * time.Minute
	// contestMemory is how long a contest outlasts its promises and its bar.
	contestMemory = time.Minute
)

// contests follows the pods and gangs that evict other schedulers' pods. One that has to do so again has lost its room,
// most likely to a victim's replacement. Its nominees then fill its nodes, and its evictions slow down.
type contests struct {
	*core
	byHolder map[string]*contest // by the pod's UID, or the gang's key
	lookAt   time.Time
}

// contest is the record of one pod or gang.
type contest struct {
	holder      string
	pods        []types.UID   // those that had promises in its latest round
	schedulers  []string      // those of its victims, in order
	rounds      int           // how often it has evicted their pods
	fill        nominee.Fill  // what its nominees ask for
	cleared     *clearing     // by its latest round, if that has evicted
	refusedBar  time.Duration // the latest bar for refused nominees, or 0
	barredUntil time.Time
	activeAt    time.Time // when it last had a promise or a bar
}

// round is one decision to evict pods of other schedulers.
type round struct {
	*contest
	earlier  int // how many rounds came before
	clearing *clearing
}

// begin returns the round in which some victims are evicted, or nil if all of them are ours.
func (cs *contests) begin(holder string, victims []victim) *round {
	theirs := slices.DeleteFunc(slices.Clone(victims), func(v victim) bool { return cs.serves(v.pod) })
	if len(theirs) == 0 {
		return nil
	}
	c := cs.byHolder[holder]
	if c == nil || cs.over(c) {
		c = &contest{holder: holder}
	}
	if c.cleared != nil && cs.lostFairly(c.cleared) {
		c.rounds--
	}
	cs.byHolder[holder], c.activeAt, c.cleared = c, cs.now(), nil
	for _, v := range theirs {
		if at, known := slices.BinarySearch(c.schedulers, v.pod.Spec.SchedulerName); !known {
			c.schedulers = slices.Insert(c.schedulers, at, v.pod.Spec.SchedulerName)
		}
		if c.rounds > 0 {
			c.fill = max(c.fill, nominee.FillAgainst(v.pod))
		}
	}
	return &round{c, c.rounds, cs.survey(c)}
}

// over reports whether all pods of a contest are bound or gone. The next gang of that name then starts afresh.
func (cs *contests) over(c *contest) bool {
	return !slices.ContainsFunc(c.pods, func(pod types.UID) bool { return cs.queue.Get(pod) != nil })
}

// evicted is called whenever a round has evicted a pod of another scheduler.
func (cs *contests) evicted(r *round) {
	if r.rounds > r.earlier {
		return
	}
	r.rounds, r.cleared = r.rounds+1, r.clearing
	if r.earlier > 0 {
		cs.bar(r.contest, firstBar*time.Duration(math.Pow(barGrowth, float64(r.earlier-1))))
	}
}

// callOff ends a round that evicts nobody, because its room could not be kept.
func (cs *contests) callOff(r *round, bar time.Duration) {
	r.fill = nominee.Requests
	cs.bar(r.contest, bar)
}

// refused calls off a round because the API server has refused a nominee.
func (cs *contests) refused(r *round) {
	r.refusedBar = min(max(2*r.refusedBar, calledOffBar), longestRefusedBar)
	cs.callOff(r, r.refusedBar)
}

func (cs *contests) bar(c *contest, length time.Duration) {
	c.barredUntil = cs.now().Add(length)
	cs.byHolder[c.holder] = c // it may have been forgotten while a write hung
	cs.state.Bars.Set(c.holder, c.schedulers)
	cs.changed = true
}

// of returns the contest that a promise belongs to, or nil.
func (cs *contests) of(pod *corev1.Pod, terms *evaluator.Promise) *contest {
	return cs.byHolder[cmp.Or(terms.Holder, string(pod.UID))]
}

// step lifts the bars that have run out and forgets the contests that are over. It returns when it next wants to run.
func (cs *contests) step() time.Duration {
	if len(cs.byHolder) == 0 {
		return idle
	}
	now := cs.now()
	if now.Before(cs.lookAt) {
		return cs.lookAt.Sub(now)
	}
	cs.lookAt = now.Add(time.Second)
	for e := range cs.state.Ledger.All() {
		if c := cs.of(e.Pod.Object, &e.Terms); c != nil && !e.Hold {
			c.activeAt = now
		}
	}
	for holder, c := range cs.byHolder {
		switch over := cs.over(c); {
		case now.Before(c.barredUntil) && !over:
		case len(cs.state.Bars.Of(holder)) > 0:
			c.activeAt = now
			cs.state.Bars.Set(holder, nil)
			cs.roomFreed()
		case over, now.Sub(c.activeAt) >= contestMemory:
			delete(cs.byHolder, holder)
		}
	}
	return time.Second
}
