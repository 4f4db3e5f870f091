package engine

import (
	"cmp"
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
	Succeeded int    `json:"succeeded,omitempty"`
	Within    string `json:"within,omitempty"`
	Domain    string `json:"domain,omitempty"`
	Hold      bool   `json:"hold,omitempty"`
	Together  bool   `json:"-"`
}

// Key is equal for the members of one gang.
func (g *Gang) Key() string { return g.Policy + "/" + g.Namespace + "/" + g.Name }

// needed returns how many more members must get a node.
func (g *Gang) needed() int { return g.Min - g.Placed }

// lacks is the message for a gang that has too few members, with this many pending.
func (g *Gang) lacks(pending int) string {
	return fmt.Sprintf("waiting for gang %s: it has %d of the %d members that it needs.",
		g.Name, g.Placed+pending, g.Min)
}

// gangSpec is a Gang with what only the engine needs of it.
type gangSpec struct {
	Gang
	definer      *link.Policy
	preferWithin []string

	// countPlaced sets these.
	running map[types.UID]int32 // by member, its node; valid until the roster is next used
	nodes   []int32             // where the placed members are, if the gang is confined
	pinned  bool                // whether they have settled Domain
}

// confined reports whether the gang must, or would rather, stay in one domain.
func (g *gangSpec) confined() bool { return g.Within != "" || len(g.preferWithin) > 0 }

// merge takes in another member's idea of the gang. The largest minimum holds, and the first label that is given.
func (g *gangSpec) merge(other *gangSpec) {
	g.Min = max(g.Min, other.Min)
	g.Within = cmp.Or(g.Within, other.Within)
	g.Hold = g.Hold || other.Hold
	if len(g.preferWithin) == 0 {
		g.preferWithin = other.preferWithin
	}
}

// gangRun returns the run of the first enforced policy that names a gang for the pod, or nil.
func (a *attempt) gangRun() *run {
	for _, r := range a.runs {
		if r.enforced() && r.broken == nil && r.gang.Defined {
			return r
		}
	}
	return nil
}

// gang returns the pod's gang, with no member counted yet, or nil.
func (a *attempt) gang() *gangSpec {
	r := a.gangRun()
	if r == nil {
		return nil
	}
	placement := r.gang.Placement
	return &gangSpec{
		Gang: Gang{
			Namespace: a.subject.Pod().Namespace, Name: r.gang.Name, Policy: r.Name, Min: int(r.gang.Number),
			Within: placement.Within, Hold: placement.Hold,
		},
		definer:      r.Policy,
		preferWithin: placement.PreferWithin,
	}
}

// followGang sets ownGang for a pod that is decided on by itself, and keeps it to its gang's domain.
func (a *attempt) followGang() {
	a.ownGang = nil
	if a.inGang != nil {
		return
	}
	a.ownGang = a.gang()
	if a.ownGang == nil {
		return
	}
	a.countPlaced(a.ctx, a.ownGang, a.subject.Pod())
	if a.ownGang.Within != "" {
		a.confine(a.allowedNodes(a.ownGang))
	}
}

// nearGang narrows the feasible nodes of a gang's later member to the narrowest preferred domain that has one.
func (a *attempt) nearGang(feasible []int32) []int32 {
	if a.ownGang == nil {
		return feasible
	}
	for _, label := range a.ownGang.preferWithin {
		value, found := a.commonestValue(a.ownGang.nodes, label)
		inside := func(slot int32) bool { return a.hasLabel(slot, label, value) }
		if found && slices.ContainsFunc(feasible, inside) {
			return slices.DeleteFunc(feasible, func(slot int32) bool { return !inside(slot) })
		}
	}
	return feasible
}

// BoundMembers returns a pod's gang, or nil, and the members that the API server shows on nodes.
func (e *Engine) BoundMembers(ctx context.Context, pod *corev1.Pod) (*Gang, []*corev1.Pod) {
	a := e.begin(ctx, cluster.NewSubject(pod))
	defer a.end()
	if a.ownGang == nil {
		return nil, nil
	}
	var bound []*corev1.Pod
	for uid, slot := range a.ownGang.running {
		for _, member := range e.state.PodsOn(slot) {
			if member.UID == uid && !e.state.Assumed(uid) {
				bound = append(bound, member.Object)
			}
		}
	}
	return &a.ownGang.Gang, bound
}

// GangDecision is the engine's side of evaluator.GangDecision, which documents the fields.
type GangDecision struct {
	Stale       bool
	Short       bool
	WouldFit    bool
	Complete    bool
	Preempts    bool
	Deallocates bool
	Holds       bool
	Needed      int
	Domain      string
	Members     []Decision
	Message     string
	TimedOut    bool
	Errors      []PolicyError
}

// DecideGang places the pending members of one gang together. Each holds its room while the
// later ones are decided, and all give it back before this returns.
// preferred, which may be nil, settles ties as Prefer does.
func (e *Engine) DecideGang(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) GangDecision {
	g := e.newGangTrial(ctx, pods, preferred)
	if g == nil {
		return GangDecision{Stale: true}
	}
	d := g.decide()
	d.Needed = g.gang.needed()
	d.TimedOut = g.timedOut && !d.Complete
	d.Errors = g.errors
	return d
}

// decide tries, in this order, free room, freeing a claim, evictions, and holding room.
func (g *gangTrial) decide() GangDecision {
	if len(g.members) < g.gang.needed() {
		return GangDecision{Short: true, WouldFit: g.allWouldFit(), Message: g.gang.lacks(len(g.members))}
	}
	if found := g.findFreeRoom(); found != nil {
		return GangDecision{Complete: true, Members: found.members, Domain: found.domain}
	}

	d := GangDecision{Message: g.lacksRoom()}
	if slices.ContainsFunc(g.closest.members, func(m Decision) bool { return m.Deallocate != nil }) {
		d.Deallocates = true
		d.Members = g.closest.members
		return d
	}
	found := g.findRoomByEvicting()
	if found != nil {
		d.Complete = !found.evicts // ties between nodes may have fallen so that no eviction is needed
		d.Preempts = found.evicts
	} else if g.gang.Hold {
		found = g.findRoomToHold()
		d.Holds = found != nil
	}
	if found != nil {
		d.Members = found.members
		d.Domain = found.domain
	}
	if d.Holds {
		d.Message += " Room is held for the gang as it frees."
	}
	return d
}

// lacksRoom is the message for a gang of which too few members fit. It describes the try that came closest.
func (g *gangTrial) lacksRoom() string {
	gang, closest := g.gang, g.closest
	if closest.refused == nil && gang.Within != "" {
		return fmt.Sprintf("waiting for gang %s: no node has the label %s.", gang.Name, gang.Within)
	}
	if closest.refused == nil {
		return fmt.Sprintf("waiting for gang %s: no nodes available to schedule pods", gang.Name)
	}
	where := ""
	if gang.Within != "" {
		where = " in " + closest.domain
	}
	if gang.Within != "" && !gang.pinned {
		where += ", the domain that comes closest"
	}
	return fmt.Sprintf("waiting for gang %s: only %d of the %d members that it needs have room%s. For pod %s, %s",
		gang.Name, gang.Placed+closest.placed, gang.Min, where,
		closest.refused.pod().Name, closest.members[closest.refused.index].Message)
}
