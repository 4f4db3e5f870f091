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

// gangQuiet is how long a gang waits before its members say so. Most are complete sooner.
const gangQuiet = 500 * time.Millisecond

// gangPatience is how long a gang that is short of members keeps the room that it was promised. After a
// restart, or a change to a member, the rest are only on their way through the queue.
const gangPatience = 3 * time.Second

// ReasonWaitingForMembers is the reason in the PodScheduled condition of a pod whose gang lacks members, where
// Unschedulable would have an autoscaler add nodes. It adds none for pods that fit, so those stay Unschedulable.
const ReasonWaitingForMembers = "WaitingForGangMembers"

// gangs decides on the pending members of each gang together.
//
// They wait as one group of the queue. A gang's turn is that of the least urgent member that it needs. Only in that
// turn does it take room or evict. A recheck keeps its promises current, and wakes that member if there is more to do.
type gangs struct {
	*core
	placer   *placer
	promiser *promiser
	evictor  *evictor
	mover    *mover
}

// gangGroup names the group in the queue where a gang's members wait.
func gangGroup(key string) string { return "gang " + key }

// waitingGang is the loop's record for the pending members of one gang. All their room
// is in the ledger, so a restart or a deleted member leaves nothing behind.
type waitingGang struct {
	recheckCost
	key        string
	needed     int        // how many pending members it needed when the latest joined
	hasSpares  bool       // whether one of its parts had more members than it needs at the latest try
	putOff     bool       // whether its turn goes on until the members that are next in the queue have joined
	tried      gangMoment // the zero value calls for another try
	message    string     // why the gang waits
	reason     string     // for the PodScheduled condition
	told       string     // the message that all members have
	tellAt     time.Time  // the earliest time to write to the members again
	shortSince time.Time  // when it was first found with promises and too few members

	// stuck is set if only freed room can help the gang, and says how things stood at its latest try.
	stuck *freedRoom

	// ahead is a decision of the latest recheck that waits for the gang's turn, with the pods that it is about.
	ahead     *evaluator.GangDecision
	aheadPods []*corev1.Pod
}

// gangMoment changes when a gang may fare differently.
type gangMoment struct {
	epoch, rules uint64
	members      int
	minute       int64
}

// freedRoom changes when room has been freed, or other gangs hold room.
type freedRoom struct {
	frees   uint64
	holders []evaluator.Standing
}

// stillStuck reports whether another try could change no more than a gang's message.
func (g *gangs) stillStuck(group *queue.Group, record *waitingGang) bool {
	return record.stuck != nil && record.stuck.frees == g.frees && record.tried.members == len(group.Members()) &&
		slices.Equal(record.stuck.holders, g.state.Ledger.Holders())
}

func (g *gangs) moment(group *queue.Group) gangMoment {
	return gangMoment{g.state.Epoch(), g.rules, len(group.Members()), evaluator.Minute(g.opts.Evaluator.Now())}
}

// gathering reports whether members that matter may be next in the queue: those that the gang lacks,
// those of another part, or those that it has put its evictions off for. A try for each member that joins
// would take quadratic time.
func (g *gangs) gathering(group *queue.Group, record *waitingGang) bool {
	return (len(group.Members()) < record.needed || record.hasSpares || record.putOff) &&
		g.queue.Count(queue.Active) > 0 && g.now().Before(record.tellAt)
}

// join makes a pod wait with the other pending members of its gang, and tries the gang if this is its turn.
func (g *gangs) join(ctx context.Context, item *queue.Item, gang *evaluator.Gang) {
	key := gangGroup(gang.Key())
	record := &waitingGang{key: gang.Key(), tellAt: g.now().Add(gangQuiet)}
	group := g.queue.Group(key)
	if group != nil {
		record = group.Record.(*waitingGang)
	}
	woken := group != nil && item.WokenFrom() == group
	if !woken {
		record.tried, record.told = gangMoment{}, ""
	}
	record.needed = gang.Min - gang.Placed
	g.queue.Wait(item, key, record)
	group = g.queue.Group(key)

	// The member that makes up the number gives the gang its first turn. Later ones
	// leave it to a recheck, so that a large gang is not tried once for each member.
	hasTurn := len(group.Members())+gang.Placed == gang.Min || record.putOff && !g.memberIsNext(ctx, record)
	if !woken && (!hasTurn || !group.Asleep()) {
		return
	}
	if last := group.InOrder()[len(group.Members())-1]; !woken && last.Priority() < item.Priority() {
		g.queue.WakeMember(group, last)
		return
	}
	watch := startStopwatch(g.workClock)
	g.try(ctx, group, true)
	if took := watch.stop(); !woken {
		record.spent(took, g.now())
	}
}

// try decides on all pending members together, and carries out as much as it may.
func (g *gangs) try(ctx context.Context, group *queue.Group, inTurn bool) {
	record := group.Record.(*waitingGang)
	items := group.InOrder()
	pods := make([]*corev1.Pod, len(items))
	for i, item := range items {
		pods[i] = item.Pod
	}
	g.report.attemptBegan = g.now()
	decision, wasAhead := record.ahead, record.ahead != nil
	if decision == nil || record.tried != g.moment(group) || !slices.Equal(pods, record.aheadPods) {
		decision = new(g.evaluator.DecideGang(ctx, pods, g.opts.Preferred))
	}
	record.ahead, record.aheadPods, record.stuck = nil, nil, nil
	if ctx.Err() != nil {
		return
	}
	if record.hasSpares = decision.PartHasSpares && record.told == ""; record.hasSpares && g.gathering(group, record) {
		return
	}
	// With another member the gang might do with fewer victims. A decision that has waited for its turn stands.
	evicts := inTurn && !wasAhead && decision.Outcome == evaluator.GangPreempts && takesAction(decision)
	if record.putOff = evicts && g.memberIsNext(ctx, record); record.putOff {
		record.tried = gangMoment{}
		return
	}
	g.mover.remedyGang(ctx, pods, decision, inTurn)
	if !inTurn && takesAction(decision) {
		record.ahead, record.aheadPods, record.tried = decision, pods, g.moment(group)
		g.queue.WakeMember(group, items[min(max(decision.Needed, 1), len(items))-1])
		return
	}

	g.report.errors(pods[0], decision.Errors)
	if decision.Outcome == evaluator.GangLacksMembers && g.keepsPromises(record, pods) {
		return
	}
	record.shortSince = time.Time{}
	g.carryOut(ctx, record, items, decision)
	record.explain(decision)
	record.tried = g.moment(group)
	if decision.TimedOut {
		record.tried = gangMoment{}
	}
	if decision.NeedsFreedRoom {
		record.stuck = &freedRoom{g.frees, g.state.Ledger.Holders()}
	}
}

// memberIsNext reports whether the next pod in the queue is about to join a gang.
func (g *gangs) memberIsNext(ctx context.Context, record *waitingGang) bool {
	next, _ := g.queue.Next()
	if next == nil || next.Attempts > 0 {
		return false
	}
	gang, _ := g.evaluator.GangOf(ctx, next.Pod)
	return gang != nil && gang.Key() == record.key
}

// takesAction reports whether a decision binds, evicts or frees a claim.
func takesAction(gang *evaluator.GangDecision) bool {
	return slices.ContainsFunc(gang.Members, func(member evaluator.Decision) bool { return member.Outcome() != evaluator.Refused })
}

func (g *gangs) carryOut(ctx context.Context, record *waitingGang, items []*queue.Item, gang *evaluator.GangDecision) {
	switch gang.Outcome {
	case evaluator.GangStarts:
		g.placer.openStart(record.key, gang.Needed)
	case evaluator.GangStale, evaluator.GangLacksMembers:
	default:
		g.report.attemptEnded(items[0].Pod, metrics.Unschedulable, g.report.attemptBegan)
	}
	var preemptions []*preemption
	for i, item := range items {
		if gang.Outcome == evaluator.GangStale || gang.Outcome == evaluator.GangStarts && gang.Members[i].Node == "" {
			g.queue.Activate(item, "GangChanged") // it is decided on by itself from now
			continue
		}
		decision := gang.Members[i]
		outcome := decision.Outcome()
		if outcome == evaluator.Refused {
			decision = evaluator.Decision{Message: gang.Message, Errors: gang.Errors}
		}
		g.report.announce(item, outcome, decision)
		if outcome == evaluator.Bind {
			if g.state.Ledger.Of(item.Pod.UID) != nil { // it may start elsewhere than it was promised
				g.roomFreed()
			}
			g.placer.commit(item, decision)
			continue
		}

		nominated := g.state.Nomination(item.Pod.UID)
		if gang.Promises[i] != nil || !gang.TimedOut {
			g.promiser.promise(item.Pod, gang.Promises[i])
		}
		if nominated != g.state.Nomination(item.Pod.UID) {
			record.told = ""
		}
		switch outcome {
		case evaluator.Preempt:
			preemptions = append(preemptions, &preemption{pod: item.Pod, Preemption: decision.Preemption})
		case evaluator.Deallocate:
			g.placer.deallocate(item, decision.Deallocate)
		}
	}
	if len(preemptions) > 0 {
		g.evictor.evict(ctx, record.key, preemptions...)
	}
}

// explain keeps what the members are to be told.
func (record *waitingGang) explain(decision *evaluator.GangDecision) {
	reason := corev1.PodReasonUnschedulable
	if decision.Outcome == evaluator.GangLacksMembers && !decision.WouldFit {
		reason = ReasonWaitingForMembers
	}
	if reason != record.reason {
		record.told = ""
	}
	record.reason = reason
	record.message = decision.Message
}

// keepsPromises reports whether a gang that is short of members has room in the ledger, and is within gangPatience.
func (g *gangs) keepsPromises(record *waitingGang, pods []*corev1.Pod) bool {
	if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return g.state.Ledger.Of(pod.UID) != nil }) {
		return false
	}
	if record.shortSince.IsZero() {
		record.shortSince = g.now()
	}
	return g.now().Sub(record.shortSince) < gangPatience
}

// tell writes to every member why the gang waits, if that is news.
func (g *gangs) tell(group *queue.Group, record *waitingGang) {
	if !group.Asleep() || record.message == "" || record.message == record.told {
		return
	}
	for _, item := range group.Members() {
		g.report.tell(item, record.reason, record.message)
	}
	record.told = record.message
	writing := time.Duration(len(group.Members())) * rewordPerPod
	record.tellAt = g.now().Add(max(firstReword, writing))
}
