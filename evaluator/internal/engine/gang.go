package engine

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cluster"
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
	// Complete tells that enough members have a node. Reserve and bind those, in order.
	Complete bool
	// Preempts tells that enough would have one after the members' preemptions. Carry those
	// out, nominate each member that has a node to it, and bind none yet.
	Preempts bool
	// Members is parallel to the pods if Complete or Preempts.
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
func (e *Engine) DecideGang(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) (d GangDecision) {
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
		return GangDecision{Message: gang.lacks(len(pods))}
	}

	members := e.tryMembers(ctx, subjects, needed, preferred, false)
	fitting := countFunc(members, func(m Decision) bool { return m.Node != "" })
	for _, m := range members {
		d.TimedOut, d.Errors = d.TimedOut || m.TimedOut, append(d.Errors, m.Errors...)
	}
	if fitting >= needed {
		d.Complete, d.Members = true, members
		return d
	}
	refused := slices.IndexFunc(members, func(m Decision) bool { return m.Node == "" })
	d.Message = fmt.Sprintf("waiting for gang %s: only %d of the %d members that it needs have room. For pod %s, %s",
		gang.Name, gang.Placed+fitting, gang.Min, pods[refused].Name, members[refused].Message)
	if slices.ContainsFunc(members, func(m Decision) bool { return m.Preemption != nil || m.AwaitsVictims }) {
		members = e.tryMembers(ctx, subjects, needed, preferred, true)
		if countFunc(members, hasPlace) >= needed {
			d.Preempts, d.Members = true, members
		}
	}
	return d
}

func hasPlace(m Decision) bool { return m.Node != "" || m.Preemption != nil || m.AwaitsVictims }

func countFunc[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

// tryMembers decides on each member with the earlier ones in place, and then restores the cluster. It stops
// once too few are left to make up needed. With evicting, it pretends that preemptions have run their
// course, and evicts for no more members than are needed.
func (e *Engine) tryMembers(ctx context.Context, subjects []*cluster.Subject, needed int, preferred map[types.UID]string, evicting bool) []Decision {
	members := make([]Decision, len(subjects))
	var undo []func()
	defer func() {
		for _, step := range slices.Backward(undo) {
			step()
		}
	}()
	for i, subject := range subjects {
		if len(subjects)-i < needed || evicting && needed <= 0 {
			break
		}
		m, pod := e.begin(ctx, subject).decide(preferred[subject.Pod().UID]), subject.Pod()
		members[i] = m
		node, nominated := m.Node, e.state.Nomination(pod.UID)
		if evicting && m.Preemption != nil {
			node = m.Preemption.Node
			for _, victim := range m.Preemption.Victims {
				undo = append(undo, e.state.Suspend(cluster.PodID(victim)))
			}
		} else if evicting && m.AwaitsVictims {
			needed-- // its nomination holds its room
		}
		if node == "" {
			continue
		}
		needed--
		e.state.Reserve(pod.Object, node, m.Reservation)
		undo = append(undo, func() {
			e.state.Forget(pod.UID)
			e.state.Nominate(pod.Object, nominated)
		})
	}
	return members
}
