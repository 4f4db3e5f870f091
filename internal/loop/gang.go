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

// gangPatience is how long a gang that is short of members keeps its nominations. After a
// restart, or a change to a member, the rest are only on their way through the queue.
const gangPatience = 3 * time.Second

// ReasonWaitingForMembers is the reason in the PodScheduled condition of a pod whose gang lacks members, where
// Unschedulable would have an autoscaler add nodes. It adds none for pods that fit, so those stay Unschedulable.
const ReasonWaitingForMembers = "WaitingForGangMembers"

// gangRecords is what the loop knows of the gangs that are past their decision, by key.
type gangRecords struct {
	starts  map[string]*gangStart
	refused map[string]*refusedBind
}

func newGangRecords() gangRecords {
	return gangRecords{starts: map[string]*gangStart{}, refused: map[string]*refusedBind{}}
}

// gangGroup names the group in the queue where a gang's members wait.
func gangGroup(key string) string { return "gang " + key }

// waitingGang is the loop's record for the pending members of one gang. Their only hold
// on room is their nominations, so a restart or a deleted member leaves nothing behind.
type waitingGang struct {
	recheckCost
	key        string
	tried      gangMoment // the zero value calls for another try
	message    string     // why the gang waits
	reason     string     // for the PodScheduled condition
	told       string     // the message that all members have
	tellAt     time.Time  // the earliest time to write to the members again
	shortSince time.Time  // when it was first found with nominations and too few members
}

// gangMoment changes when a gang may fare differently. The state's stamp would not do:
// trying one gang moves it, so two gangs would keep waking each other.
type gangMoment struct {
	epoch   uint64
	members int
	minute  int64
}

func (l *Loop) gangMoment(group *queue.Group) gangMoment {
	minute := evaluator.Minute(l.opts.Evaluator.Now())
	return gangMoment{epoch: l.epoch, members: len(group.Members()), minute: minute}
}

// joinGang makes a pod wait with the other pending members of its gang.
func (l *Loop) joinGang(ctx context.Context, item *queue.Item, gang *evaluator.Gang) {
	key := gangGroup(gang.Key())
	record := &waitingGang{key: gang.Key(), tellAt: l.now().Add(gangQuiet)}
	if known := l.queue.Group(key); known != nil {
		record = known.Record.(*waitingGang)
	}
	record.tried = gangMoment{}
	record.told = ""
	l.queue.Wait(item, key, record)

	// The member that makes up the number has its gang tried in its own turn. Later ones
	// leave it to a recheck, so that a large gang is not tried once for each member.
	group := l.queue.Group(key)
	if len(group.Members())+gang.Placed == gang.Min {
		watch := startStopwatch(l.workClock)
		l.tryGang(ctx, group, record)
		record.spent(watch.stop(), l.now())
	}
}

// tryGang decides on all pending members together, and carries the decision out.
func (l *Loop) tryGang(ctx context.Context, group *queue.Group, record *waitingGang) {
	items := group.InOrder()
	pods := make([]*corev1.Pod, len(items))
	for i, item := range items {
		pods[i] = item.Pod
	}
	l.attemptBegan = l.now()
	decision := l.evaluator.DecideGang(ctx, pods, l.opts.Preferred)
	if ctx.Err() != nil {
		return
	}
	l.ReportErrors(pods[0], decision.Errors)
	if !decision.Complete && !decision.Short && !decision.Stale {
		l.attemptEnded(pods[0], metrics.Unschedulable, l.attemptBegan)
	}
	if decision.Short && l.keepsNominations(record, pods) {
		return
	}
	record.shortSince = time.Time{}
	if decision.Complete {
		l.openStart(record.key, decision.Needed)
	}
	for i, item := range items {
		l.carryOutForMember(item, record, decision, i)
	}
	record.explain(decision)
	record.tried = l.gangMoment(group)
	if decision.TimedOut {
		record.tried = gangMoment{}
	}
}

// explain keeps what the members are to be told.
func (record *waitingGang) explain(decision evaluator.GangDecision) {
	reason := corev1.PodReasonUnschedulable
	if decision.Short && !decision.WouldFit {
		reason = ReasonWaitingForMembers
	}
	if reason != record.reason {
		record.told = ""
	}
	record.reason = reason
	record.message = decision.Message
}

// keepsNominations reports whether a gang that is short of members has nominations, and is within gangPatience.
func (l *Loop) keepsNominations(record *waitingGang, pods []*corev1.Pod) bool {
	nominated := func(pod *corev1.Pod) bool { return l.state.Nomination(pod.UID) != "" }
	if !slices.ContainsFunc(pods, nominated) {
		return false
	}
	if record.shortSince.IsZero() {
		record.shortSince = l.now()
	}
	return l.now().Sub(record.shortSince) < gangPatience
}

// carryOutForMember does what the decision on a gang means for item, its ith member.
func (l *Loop) carryOutForMember(item *queue.Item, record *waitingGang, gang evaluator.GangDecision, i int) {
	outcome := memberOutcome(gang, i)
	if outcome == Wait && (gang.Complete || gang.Stale) {
		l.queue.Activate(item, "GangChanged") // it is decided on by itself from now
		return
	}
	decision := evaluator.Decision{Message: gang.Message, Errors: gang.Errors}
	if outcome != Wait {
		decision = gang.Members[i]
	}
	l.announce(item, outcome, decision)
	switch outcome {
	case Bind:
		l.commit(item, decision)
	case Preempt:
		l.preempt(item.Pod, decision.Preemption)
		record.told = ""
	case Deallocate:
		l.deallocate(item, decision.Deallocate)
	default:
		// While other members preempt, one that has room already is nominated to it. So is each that holds room.
		node := ""
		if gang.Preempts || gang.Holds {
			node = gang.Members[i].Node
		}
		if l.state.Nomination(item.Pod.UID) != node {
			l.nominate(item.Pod, node)
			record.told = ""
		}
	}
}

// tellGang writes to every member why the gang waits, if that is news.
func (l *Loop) tellGang(group *queue.Group, record *waitingGang) {
	if !group.Asleep() || record.message == "" || record.message == record.told {
		return
	}
	for _, item := range group.Members() {
		l.tell(item, record.reason, record.message)
	}
	record.told = record.message
	writing := time.Duration(len(group.Members())) * rewordPerPod
	record.tellAt = l.now().Add(max(firstReword, writing))
}
