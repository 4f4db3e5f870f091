package engine

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// Gang is the engine's side of evaluator.Gang, which documents the fields.
type Gang struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Policy    string `json:"policy"`
	Min       int    `json:"min"`
	Placed    int    `json:"placed"`
}

// Key is equal for the members of one gang.
func (g *Gang) Key() string { return g.Policy + "/" + g.Namespace + "/" + g.Name }

// lacks is the message for a gang that has too few members, with this many pending.
func (g *Gang) lacks(pending int) string {
	return fmt.Sprintf("waiting for gang %s: it has %d of the %d members that it needs.",
		g.Name, g.Placed+pending, g.Min)
}

// gang returns the pod's gang and the policy that defines it, the first enforced one that names a gang.
// Both are nil if there is none.
func (a *attempt) gang() (*Gang, *link.Policy) {
	for _, r := range a.runs {
		if r.enforced() && r.broken == nil && r.gang.Defined {
			gang := &Gang{Namespace: a.subject.Pod().Namespace, Name: r.gang.Name, Policy: r.Name, Min: int(r.gang.Number)}
			return gang, r.Policy
		}
	}
	return nil, nil
}

// GangDecision is the engine's side of evaluator.GangDecision, which documents the fields.
type GangDecision struct {
	Stale       bool
	Short       bool
	Complete    bool
	Preempts    bool
	Deallocates bool
	Members     []Decision
	Message     string
	TimedOut    bool
	Errors      []PolicyError
}

// DecideGang places the pending members of one gang together, in the order given. Each
// holds its room while the later ones are decided, and all give it back before this
// returns. So a gang never holds room that it cannot use, and two gangs cannot deadlock.
// preferred, which may be nil, settles ties as Prefer does.
func (e *Engine) DecideGang(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) GangDecision {
	var gang *Gang
	var definer *link.Policy
	subjects := make([]*cluster.Subject, len(pods))
	for i, pod := range pods {
		subjects[i] = cluster.NewSubject(pod)
		own, p := e.gangOf(ctx, subjects[i])
		if own == nil || gang != nil && own.Key() != gang.Key() {
			return GangDecision{Stale: true}
		}
		if gang == nil || own.Min > gang.Min {
			gang = own
			definer = p
		}
	}
	if gang == nil {
		return GangDecision{Stale: true}
	}
	gang.Placed = e.placedMembers(ctx, gang, definer)
	if len(pods) < gang.needed() {
		return GangDecision{Short: true, Message: gang.lacks(len(pods))}
	}
	trial := gangTrial{Engine: e, gang: gang, subjects: subjects, preferred: preferred}
	return trial.decide(ctx)
}

// needed returns how many more members must get a node.
func (g *Gang) needed() int { return g.Min - g.Placed }

func (e *Engine) gangOf(ctx context.Context, subject *cluster.Subject) (*Gang, *link.Policy) {
	a := e.begin(ctx, subject)
	defer a.end()
	return a.gang()
}

// gangTrial is the search for room for a gang that has enough pending members.
// It changes the cluster as it goes, and undoes that before it returns.
type gangTrial struct {
	*Engine
	gang      *Gang
	subjects  []*cluster.Subject
	preferred map[types.UID]string

	undo    []func() // restores the cluster, if called last to first
	evicted bool     // the latest try took a pod off its node
}

// gangRoom says what room a gang's members may take.
type gangRoom int

const (
	freeRoom gangRoom = iota
	// roomAfterEvictions is also the room of the members' victims, and of victims that are terminating already.
	roomAfterEvictions
)

func hasNode(m Decision) bool       { return m.Node != "" }
func hasPreemption(m Decision) bool { return m.Preemption != nil }

// decide tries the room that is free, and then, if that could help, the room that evictions would make.
func (g *gangTrial) decide(ctx context.Context) GangDecision {
	var d GangDecision
	members := g.try(ctx, freeRoom)
	for _, m := range members {
		d.TimedOut = d.TimedOut || m.TimedOut
		d.Errors = append(d.Errors, m.Errors...)
	}
	if countFunc(members, hasNode) >= g.gang.needed() {
		d.Complete = true
		d.Members = members
		return d
	}

	d.Message = g.lacksRoom(members)
	if slices.ContainsFunc(members, func(m Decision) bool { return m.Deallocate != nil }) {
		d.Deallocates = true
		d.Members = members
		return d
	}
	if !g.anyNominated() && !slices.ContainsFunc(members, hasPreemption) {
		return d
	}

	members = g.try(ctx, roomAfterEvictions)
	if countFunc(members, hasNode)+countFunc(members, hasPreemption) >= g.gang.needed() {
		d.Complete = !g.evicted // ties between nodes may have fallen so that no eviction is needed
		d.Preempts = g.evicted
		d.Members = members
	}
	return d
}

// lacksRoom is the message for a gang of which too few members fit. It gives the reasons of the first that does not.
func (g *gangTrial) lacksRoom(members []Decision) string {
	fitting := g.gang.Placed + countFunc(members, hasNode)
	refused := slices.IndexFunc(members, func(m Decision) bool { return !hasNode(m) })
	return fmt.Sprintf("waiting for gang %s: only %d of the %d members that it needs have room. For pod %s, %s",
		g.gang.Name, fitting, g.gang.Min, g.subjects[refused].Pod().Name, members[refused].Message)
}

func (g *gangTrial) anyNominated() bool {
	return slices.ContainsFunc(g.subjects, func(s *cluster.Subject) bool { return g.state.Nomination(s.Pod().UID) != "" })
}

func countFunc[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

// try decides on each member with the earlier ones in place, and then restores the cluster.
// It stops once too few members are left, and evicts for no more members than are needed.
func (g *gangTrial) try(ctx context.Context, room gangRoom) []Decision {
	g.evicted = false
	defer g.restore()
	if room == roomAfterEvictions {
		g.suspendEarlierVictims()
	}
	needed := g.gang.needed()
	members := make([]Decision, len(g.subjects))
	for i, subject := range g.subjects {
		left := len(g.subjects) - i
		if left < needed || room == roomAfterEvictions && needed <= 0 {
			break
		}
		m, reservation := g.decideMember(ctx, subject)
		members[i] = m
		node := m.Node
		if room == roomAfterEvictions && m.Preemption != nil {
			node = m.Preemption.Node
			for _, victim := range m.Preemption.Victims {
				g.suspend(cluster.PodID(victim))
			}
		}
		if node != "" {
			g.reserve(subject.Pod(), node, reservation)
			needed--
		}
	}
	return members
}

// decideMember also returns the volumes and devices that the member gets on its node, or where it would preempt.
func (g *gangTrial) decideMember(ctx context.Context, subject *cluster.Subject) (Decision, *cluster.Reservation) {
	a := g.start(ctx, subject)
	defer a.end()
	a.inGang = g.gang
	a.preparePolicies()
	d := a.decide(g.preferred[subject.Pod().UID])
	if d.Preemption == nil {
		return d, d.Reservation
	}
	slot, _ := g.state.Slot(d.Preemption.Node)
	return d, a.reservation(slot)
}

// reserve puts a member on a node until restore is called.
func (g *gangTrial) reserve(pod *cluster.Pod, node string, reservation *cluster.Reservation) {
	nominated := g.state.Nomination(pod.UID)
	g.state.Reserve(pod.Object, node, reservation)
	g.undo = append(g.undo, func() {
		g.state.Forget(pod.UID)
		g.state.Nominate(pod.Object, nominated)
	})
}

func (g *gangTrial) restore() {
	for _, step := range slices.Backward(g.undo) {
		step()
	}
	g.undo = nil
}

// suspendEarlierVictims takes off the terminating victims on the members' nominated nodes. It does so before
// any member is decided, since one member's victim may be what keeps another off a different node.
func (g *gangTrial) suspendEarlierVictims() {
	for _, subject := range g.subjects {
		slot, nominated := g.state.Slot(g.state.Nomination(subject.Pod().UID))
		if !nominated {
			continue
		}
		for _, pod := range slices.Clone(g.state.PodsOn(slot)) {
			if pod.Preempted && pod.Priority < subject.Pod().Priority {
				g.suspend(pod.UID)
			}
		}
	}
}

// suspend takes a pod off its node until restore is called.
func (g *gangTrial) suspend(uid types.UID) {
	g.undo = append(g.undo, g.state.Suspend(uid))
	g.evicted = true
}
