package engine

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Gang is a group of pods in one namespace of which none is bound until Min can be.
type Gang struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Policy    string `json:"policy"`
	Min       int    `json:"min"`
	// Placed is how many members are on nodes already.
	Placed int `json:"placed"`

	rule *link.Policy
}

// Key is equal for the members of one gang.
func (g *Gang) Key() string { return g.Policy + "/" + g.Namespace + "/" + g.Name }

func (g *Gang) lacks(pending int) string {
	return fmt.Sprintf("waiting for gang %s: it has %d of the %d members that it needs.", g.Name, g.Placed+pending, g.Min)
}

// gang returns the gang that the first enforced policy with a view on it puts the pod in.
func (a *attempt) gang() *Gang {
	for _, r := range a.runs {
		if r.enforced() && r.broken == nil && r.gang.Defined {
			return &Gang{Namespace: a.subject.Pod().Namespace, Name: r.gang.Name, Policy: r.Name, Min: int(r.gang.Number), rule: r.Policy}
		}
	}
	return nil
}

// roster counts the placed members of one policy's gangs in one namespace.
// It catches up with the changed nodes when next used.
type roster struct {
	onNode  map[int32][]string
	members map[string]int
	synced  cluster.Stamp
	minute  int64 // it starts afresh each minute, in case an owner or an annotation has changed
}

func (r *roster) bytes() int { return 256 + 128*len(r.onNode) }

// placedMembers uses the engine's attempt.
func (e *Engine) placedMembers(ctx context.Context, gang *Gang) int {
	key, minute := []byte(gang.Namespace), cluster.Minute(e.opts.Now())
	for _, rule := range []*link.Rule{gang.rule.Rules[policy.Applies], gang.rule.Rules[policy.Gang]} {
		if rule != nil {
			key = append(key, rule.ID[:]...)
		}
	}
	r, known := e.rosters.Get(key)
	if !known || r.minute != minute {
		r = &roster{onNode: map[int32][]string{}, members: map[string]int{}, minute: minute}
		defer e.rosters.Put(key, r)
	}
	for _, slot := range e.state.ChangedNodes(nil, r.synced) {
		for _, name := range r.onNode[slot] {
			if r.members[name]--; r.members[name] == 0 {
				delete(r.members, name)
			}
		}
		delete(r.onNode, slot)
		if !e.state.Exists(slot) {
			continue
		}
		for _, pod := range e.state.PodsOn(slot) {
			if pod.Namespace != gang.Namespace || pod.Terminating || pod.Preempted {
				continue
			}
			if a, member := e.start(ctx, pod.Subject()), (&run{Policy: gang.rule}); a.applies(member) {
				if verdict := a.ask(member, policy.Gang); verdict.Defined {
					r.onNode[slot] = append(r.onNode[slot], verdict.Name)
					r.members[verdict.Name]++
				}
			}
		}
	}
	r.synced = e.state.Stamp()
	return r.members[gang.Name]
}

// GangDecision is the outcome for the pending members of one gang.
type GangDecision struct {
	// Stale tells that the pods no longer form one gang that is short of members. Decide on each anew.
	Stale bool
	// Short tells that too few members exist. No node was looked at.
	Short bool
	// Complete tells that enough members have a node. Reserve and bind those, in order.
	Complete bool
	// Preempts tells that enough would have one after the members' preemptions. Carry those
	// out, nominate each member that has a node to it, and bind none yet.
	Preempts bool
	// Deallocates tells that some members have a claim to free first. Bind none.
	Deallocates bool
	// Members is parallel to the pods if Complete, Preempts or Deallocates.
	Members []Decision
	// Message says what the gang waits for, unless it is Complete.
	Message  string
	TimedOut bool
	Errors   []PolicyError
}

// DecideGang places the pending members of one gang together, in the order given. Each
// holds its room while the later ones are decided, and all give it back before this
// returns. So a gang never holds room that it cannot use, and two gangs cannot deadlock.
// preferred, which may be nil, settles ties as Prefer does.
func (e *Engine) DecideGang(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) GangDecision {
	var gang *Gang
	subjects := make([]*cluster.Subject, len(pods))
	for i, pod := range pods {
		subjects[i] = cluster.NewSubject(pod)
		own := e.begin(ctx, subjects[i]).gang()
		if own == nil || gang != nil && own.Key() != gang.Key() {
			return GangDecision{Stale: true}
		}
		if gang == nil || own.Min > gang.Min {
			gang = own
		}
	}
	if gang == nil {
		return GangDecision{Stale: true}
	}
	gang.Placed = e.placedMembers(ctx, gang)
	needed := gang.Min - gang.Placed
	if len(pods) < needed {
		return GangDecision{Short: true, Message: gang.lacks(len(pods))}
	}
	return (&gangTrial{Engine: e, gang: gang, subjects: subjects, preferred: preferred}).decide(ctx)
}

// gangTrial is the search for room for a gang that has enough pending members.
type gangTrial struct {
	*Engine
	gang      *Gang
	subjects  []*cluster.Subject
	preferred map[types.UID]string

	undo    []func()
	evicted bool // the latest try took a pod off its node
}

func (g *gangTrial) decide(ctx context.Context) (d GangDecision) {
	needed, members := g.gang.Min-g.gang.Placed, g.try(ctx, false)
	for _, m := range members {
		d.TimedOut, d.Errors = d.TimedOut || m.TimedOut, append(d.Errors, m.Errors...)
	}
	fitting := countFunc(members, func(m Decision) bool { return m.Node != "" })
	if fitting >= needed {
		d.Complete, d.Members = true, members
		return d
	}
	refused := slices.IndexFunc(members, func(m Decision) bool { return m.Node == "" })
	d.Message = fmt.Sprintf("waiting for gang %s: only %d of the %d members that it needs have room. For pod %s, %s",
		g.gang.Name, g.gang.Placed+fitting, g.gang.Min, g.subjects[refused].Pod().Name, members[refused].Message)
	if slices.ContainsFunc(members, func(m Decision) bool { return m.Deallocate != nil }) {
		d.Deallocates, d.Members = true, members
		return d
	}
	nominated := slices.ContainsFunc(g.subjects, func(s *cluster.Subject) bool { return g.state.Nomination(s.Pod().UID) != "" })
	if nominated || slices.ContainsFunc(members, func(m Decision) bool { return m.Preemption != nil }) {
		members = g.try(ctx, true)
		if countFunc(members, func(m Decision) bool { return m.Node != "" || m.Preemption != nil }) >= needed {
			// Ties may have fallen more luckily this time.
			d.Complete, d.Preempts, d.Members = !g.evicted, g.evicted, members
		}
	}
	return d
}

func countFunc[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

// try decides on each member with the earlier ones in place, and then restores the cluster. It stops
// once too few are left. With evicting, it pretends that preemptions, those under way
// too, have run their course, and evicts for no more members than are needed.
func (g *gangTrial) try(ctx context.Context, evicting bool) []Decision {
	g.undo, g.evicted = nil, false
	defer func() {
		for _, step := range slices.Backward(g.undo) {
			step()
		}
	}()
	if evicting {
		g.suspendEarlierVictims()
	}
	needed, members := g.gang.Min-g.gang.Placed, make([]Decision, len(g.subjects))
	for i, subject := range g.subjects {
		if len(g.subjects)-i < needed || evicting && needed <= 0 {
			break
		}
		m, pod := g.begin(ctx, subject).decide(g.preferred[subject.Pod().UID]), subject.Pod()
		members[i] = m
		node, nominated := m.Node, g.state.Nomination(pod.UID)
		if evicting && m.Preemption != nil {
			node = m.Preemption.Node
			for _, victim := range m.Preemption.Victims {
				g.suspend(cluster.PodID(victim))
			}
		}
		if node == "" {
			continue
		}
		needed--
		g.state.Reserve(pod.Object, node, m.Reservation)
		g.undo = append(g.undo, func() {
			g.state.Forget(pod.UID)
			g.state.Nominate(pod.Object, nominated)
		})
	}
	return members
}

// suspendEarlierVictims goes before any member is decided, since one member's victim may be what keeps another off a different node.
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

func (g *gangTrial) suspend(uid types.UID) {
	g.undo, g.evicted = append(g.undo, g.state.Suspend(uid)), true
}
