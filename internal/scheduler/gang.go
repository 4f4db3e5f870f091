package scheduler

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

// gangSleep is the loop's record for the pending members of one gang. They hold no
// room while they wait, so a restart or a deleted member leaves nothing behind.
type gangSleep struct {
	tried   gangMoment
	message string
	told    string // what the members were last told
	tellAt  time.Time
	shortAt time.Time // since when it has had nominations and too few members
}

// gangMoment changes when a gang may fare differently. The state's stamp would not do:
// trying one gang moves it, so two gangs would keep waking each other.
type gangMoment struct {
	epoch   uint64
	members int
	minute  int64
}

func (s *Scheduler) joinGang(ctx context.Context, item *queue.Item, gang *evaluator.Gang) {
	twin := "gang " + gang.Key()
	record := &gangSleep{tellAt: s.now().Add(gangQuiet)}
	if known := s.queue.Group(twin); known != nil {
		record = known.Refusal.(*gangSleep)
	}
	record.tried, record.told = gangMoment{}, ""
	s.queue.Wait(item, twin, record)
	// The member that makes up the number has its gang tried in its own turn. Later ones leave it to a recheck, so that a large gang is not tried once for each.
	if group := s.queue.Group(twin); len(group.Members())+gang.Placed == gang.Min {
		s.tryGang(ctx, group, record)
	}
}

func (s *Scheduler) recheckGang(ctx context.Context, group *queue.Group, record *gangSleep, now time.Time) {
	if record.tried != s.gangMoment(group) {
		s.tryGang(ctx, group, record)
	}
	if !group.Asleep() || record.message == "" || record.message == record.told || now.Before(record.tellAt) {
		return
	}
	for _, item := range group.Members() {
		s.tell(item.Pod, corev1.PodReasonUnschedulable, record.message)
	}
	record.told, record.tellAt = record.message, now.Add(max(firstReword, time.Duration(len(group.Members()))*rewordPerPod))
}

func (s *Scheduler) gangMoment(group *queue.Group) gangMoment {
	return gangMoment{epoch: s.epoch + 1, members: len(group.Members()), minute: evaluator.Minute(s.now())}
}

func (s *Scheduler) tryGang(ctx context.Context, group *queue.Group, record *gangSleep) {
	items := group.InOrder()
	pods := make([]*corev1.Pod, len(items))
	for i, item := range items {
		pods[i] = item.Pod
	}
	s.began = s.now()
	d := s.evaluator.DecideGang(ctx, pods, nil)
	if ctx.Err() != nil {
		return
	}
	s.reportErrors(pods[0], d.Errors)
	if !d.Complete && !d.Short && !d.Stale {
		s.attemptEnded(pods[0], metrics.Unschedulable, s.began)
	}
	if d.Short && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return s.state.Nomination(pod.UID) != "" }) {
		if record.shortAt.IsZero() {
			record.shortAt = s.now()
		}
		if s.now().Sub(record.shortAt) < gangPatience {
			return
		}
	}
	record.shortAt = time.Time{}
	for i, item := range items {
		switch {
		case d.Complete && d.Members[i].Node != "":
			s.commit(item, d.Members[i])
			s.changed()
		case d.Complete || d.Stale:
			s.queue.Activate(item, "GangChanged")
		case d.Preempts && d.Members[i].Preemption != nil:
			s.preempt(item.Pod, d.Members[i].Preemption)
			record.told = ""
		case d.Deallocates && d.Members[i].Deallocate != nil:
			s.deallocate(item, d.Members[i].Deallocate)
		default:
			node := ""
			if d.Preempts {
				node = d.Members[i].Node
			}
			if s.state.Nomination(item.Pod.UID) != node {
				s.nominate(item.Pod, node)
				record.told = ""
			}
		}
	}
	if record.message, record.tried = d.Message, s.gangMoment(group); d.TimedOut {
		record.tried = gangMoment{}
	}
}
