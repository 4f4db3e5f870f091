package loop

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// DefaultMaxMoves is the usual MoveOptions.Max.
const DefaultMaxMoves = 5

const (
	// moveSlice is the CPU time after which the work on running pods gives way to pending ones.
	moveSlice = 10 * time.Millisecond
	// movePatience is how long that work waits for a queue that does not empty. It then gets one slice.
	movePatience = 20 * moveSlice
	// The pause between rounds grows with the work that led to no move, which thus takes about 1% of a core.
	minRoundPause   = 250 * time.Millisecond
	pausePerFinding = 10 * time.Millisecond
	pausePerSearch  = 20 * time.Millisecond
	pausePerNode    = 30 * time.Microsecond // for each search
	// newsHaste shortens that pause once there are other findings, or a move or a rest has ended.
	newsHaste = 10
	// maxRoundEvents keeps one edit from crowding out the events of pending pods.
	maxRoundEvents = 100
)

// MoveOptions let a loop move running pods.
type MoveOptions struct {
	// Max is how many moves may be under way. With 0 the loop only reports what it would move.
	Max int
	// Evicting, if set, is told of a pod just before its eviction is asked for, on the loop's goroutine.
	Evicting func(*corev1.Pod)
	// Landed, if set, is told when a moved pod's replacement has a node, on the loop's goroutine.
	Landed func(Moved)
}

// Moved is a pod whose replacement has a node.
type Moved struct {
	Pod      *corev1.Pod
	From, To string
	evaluator.MoveCause
}

// mover judges the running pods, and plans moves in rounds. Pending pods go first, for up to movePatience.
type mover struct {
	*core
	planner *evaluator.MovePlanner
	flights *flights

	active   bool   // the policies can ask for a move
	revision string // of those policies
	// turnAt is when it works even if pods are waiting to be tried. It is zero unless it has given way to one.
	turnAt time.Time

	round   *moveRound // nil between rounds
	planned moveMoment // when the latest round began
	started moveMoment // when the flights were last told to start
	checked uint64     // the survey's version when the waiting moves were last checked against it
	last    moveRound  // the latest that has ended
}

// moveMoment changes when a move may fare differently.
type moveMoment struct {
	epoch, budgets, findings, rules, flights uint64
	minute                                   int64
}

// moveRound is one pass over the pending pods that moves may make room for, and over the survey's findings.
type moveRound struct {
	waiting []*queue.Group
	blocked map[types.UID]*evaluator.MoveBlock
	told    map[notice]bool
	events  int
	pause   time.Duration // that it has earned
	ended   time.Time
	// needsSearch tells that nothing but a search for a place is left to do for its next finding.
	needsSearch bool
}

// notice is something that a pod is told once, for as long as it stays true.
type notice struct {
	pod          types.UID
	reason, note string
}

func newMover(c *core, p *promiser, w *waker) *mover {
	m := &mover{core: c, planner: c.evaluator.Moves()}
	m.flights = newFlights(c, p, w, m.planner)
	m.planner.Progress, m.planner.AllPods = m.flights, c.opts.AllPods
	return m
}

// use follows a change of policies. An edit ends every plan, but for the pods that are evicted already.
func (m *mover) use(set *evaluator.PolicySet) {
	if m.opts.Moves == nil || set.Revision() == m.revision {
		return
	}
	m.active, m.revision = set.AsksForMoves(), set.Revision()
	m.round, m.last.ended = nil, time.Time{}
	m.opts.Metrics.UseMovers(set.Movers())
	m.flights.edited()
	if !m.active {
		m.last = moveRound{}
		m.planner.Survey.Reset()
		clear(m.state.Vacating)
	}
}

func (m *mover) moment() moveMoment {
	now := moveMoment{
		epoch: m.state.Epoch(), budgets: m.state.Budgets.Version(), findings: m.planner.Survey.Version(),
		rules: m.rules, flights: m.flights.version,
	}
	if m.planner.Survey.FollowsClock() {
		now.minute = evaluator.Minute(m.opts.Evaluator.Now())
	}
	return now
}

// giveWay is called in place of work while pods are waiting to be tried.
func (m *mover) giveWay(ctx context.Context) {
	switch {
	case !m.active:
	case m.turnAt.IsZero():
		m.turnAt = m.now().Add(movePatience)
	case !m.now().Before(m.turnAt):
		m.work(ctx, false)
	}
}

// work does one slice, and returns how long there is nothing to do. With dry it moves nothing.
func (m *mover) work(ctx context.Context, dry bool) time.Duration {
	if m.turnAt = (time.Time{}); !m.active {
		return idle
	}
	defer m.flights.reportFailures()
	dry = dry || m.opts.Moves.Max == 0
	now := m.now()
	pause := m.flights.rests.expire(now, &m.flights.version)
	if sweepAt := m.planner.Survey.Look(now); !sweepAt.IsZero() {
		pause = min(pause, sweepAt.Sub(now))
	}
	if m.planner.Survey.FollowsClock() {
		pause = min(pause, now.Truncate(time.Minute).Add(time.Minute).Sub(now))
	}
	if findings := m.planner.Survey.Version(); findings != m.checked && !m.planner.Survey.Pending() {
		m.checked = findings
		m.flights.dropUnwanted(ctx)
	}
	if !m.planner.Survey.Pending() && !m.canPlan(now) && !m.canStart() {
		if m.round == nil && m.planned != m.moment() {
			pause = min(pause, m.nextRound().Sub(now))
		}
		return pause
	}
	watch := startStopwatch(m.workClock)
	defer watch.stop()
	for ctx.Err() == nil && watch.elapsed() < moveSlice {
		switch {
		case m.canStart():
			m.flights.start(ctx)
			m.started = m.moment()
		case m.planner.Survey.Step(ctx):
		case m.canPlan(now):
			m.plan(ctx, dry)
		default:
			return 0
		}
	}
	return 0
}

func (m *mover) canStart() bool { return m.flights.waitingToStart() && m.started != m.moment() }

func (m *mover) canPlan(now time.Time) bool {
	if m.round != nil {
		return !m.stalled()
	}
	return m.planned != m.moment() && !now.Before(m.nextRound())
}

func (m *mover) nextRound() time.Time {
	pause := m.last.pause
	if m.planned.findings != m.planner.Survey.Version() || m.planned.flights != m.flights.version {
		pause /= newsHaste
	}
	return m.last.ended.Add(max(pause, minRoundPause))
}

// pauseSince returns the pause that is earned by the searches since the planner had made so many.
func (m *mover) pauseSince(searches int) time.Duration {
	each := pausePerSearch + time.Duration(len(m.state.Live()))*pausePerNode
	return time.Duration(m.planner.Searches()-searches) * each
}

// due reports whether the mover has work left even if neither the cluster nor the minute changes.
func (m *mover) due() bool {
	if !m.active {
		return false
	}
	now := m.moment()
	now.minute = m.planned.minute
	return m.planner.Survey.Behind() || m.canStart() || m.round == nil && now != m.planned || m.round != nil &&
		!m.stalled()
}

// stalled reports whether the round waits for a move to end before it looks for another pod's place.
func (m *mover) stalled() bool { return m.round.needsSearch && m.flights.full() }

// plan takes a round one step further.
func (m *mover) plan(ctx context.Context, dry bool) {
	r := m.round
	if r == nil {
		m.round = &moveRound{blocked: map[types.UID]*evaluator.MoveBlock{}, told: map[notice]bool{}}
		m.planned, m.round.waiting = m.moment(), m.queue.Sleeping()
		m.planner.BeginRound()
		return
	}
	searches := m.planner.Searches()
	if len(r.waiting) > 0 {
		m.wakeIfRoomCanBeMade(ctx, r.waiting[0], dry)
		r.waiting = r.waiting[1:]
		r.pause += m.pauseSince(searches)
		return
	}
	step := m.planner.Next(ctx, !m.flights.full())
	for _, audit := range m.planner.Audits {
		if m.tell(audit.Pod, corev1.EventTypeNormal, "PolicyAudit", audit.Message) {
			m.opts.Metrics.Audited(m.report.profileOf(audit.Pod), audit.Policy)
		}
	}
	m.planner.Audits = nil
	switch r.needsSearch = step.Stalled; {
	case step.Stalled:
		return
	case step.Over:
		r.ended = m.now()
		m.last, m.round = *r, nil
	case step.Block != nil:
		m.block(step.Block)
	case step.Plan != nil && !dry:
		m.flights.add(step.Plan, time.Time{})
		return
	case step.Plan != nil:
		m.tellOf(step.Plan)
	}
	r.pause += pausePerFinding + m.pauseSince(searches)
}

// tellOf reports a plan that is not to be carried out.
func (m *mover) tellOf(plan *evaluator.MovePlan) {
	for _, move := range plan.Moves {
		note := fmt.Sprintf("Policy %s would move the pod from %s to %s: %s", plan.Policy, move.From, move.To,
			plan.Message)
		m.tell(move.Pod, corev1.EventTypeNormal, "PolicyAudit", note)
	}
}

func (m *mover) block(b *evaluator.MoveBlock) {
	m.round.blocked[b.Pod.UID] = b
	want := "move the pod"
	if b.Vacates() {
		want = "vacate node " + b.Pod.Spec.NodeName
		if !b.Passing() {
			delete(m.state.Vacating, b.Pod.Spec.NodeName)
		}
	}
	note := fmt.Sprintf("Policy %s asks to %s (%s), but the pod stays: %s", b.Policy, want, b.Message, b.Why)
	m.tell(b.Pod, corev1.EventTypeWarning, "MoveBlocked", note)
}

// tell records an event and logs it, unless the pod had it in the last round. It reports whether it did.
func (m *mover) tell(pod *corev1.Pod, eventType, reason, note string) bool {
	n, r := notice{pod.UID, reason, note}, m.round
	if m.last.told[n] || r.told[n] {
		r.told[n] = true
		return false
	}
	if r.events++; r.events > maxRoundEvents {
		return false
	}
	r.told[n] = true
	m.log.Info(note, "pod", nameOf(pod), "reason", reason)
	m.report.event(pod, eventType, reason, note)
	return true
}

func (m *mover) census(c *metrics.Census) {
	c.Moving = m.flights.begun()
	if !m.active || m.planned == (moveMoment{}) { // a standby judges nothing
		return
	}
	c.Violations, c.BlockedMoves = m.planner.Survey.Violations(), map[metrics.BlockedMove]int{}
	blocked := maps.Clone(m.last.blocked)
	if m.round != nil { // it may be stalled for minutes
		blocked = maps.Clone(m.round.blocked)
		maps.Copy(blocked, m.last.blocked)
	}
	for _, b := range blocked {
		c.BlockedMoves[metrics.BlockedMove{Policy: b.Policy, Reason: string(b.Obstacle)}]++
	}
}

// ReportMoves is for a loop that never leads. It does a slice of the work of finding what a leader
// would move, and logs that. It returns how long there is nothing to do.
func (l *Loop) ReportMoves(ctx context.Context) time.Duration { return l.mover.work(ctx, true) }

// BlockedMoves returns the moves that the latest round could not make, by namespace and name.
func (l *Loop) BlockedMoves() []*evaluator.MoveBlock {
	return slices.SortedFunc(maps.Values(l.mover.last.blocked), func(a, b *evaluator.MoveBlock) int {
		return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
}

// MovesResume returns when a pause ends that may be holding a move back, or the zero time.
func (l *Loop) MovesResume() time.Time {
	for _, b := range l.mover.last.blocked {
		if b.Obstacle == evaluator.MoveRests {
			return l.mover.flights.rests.next
		}
	}
	return time.Time{}
}

// MovesFollowClock reports whether the passing of time alone can lead to a move.
func (l *Loop) MovesFollowClock() bool {
	return l.mover.active && l.mover.planner.Survey.FollowsClock()
}
