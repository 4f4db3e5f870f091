// Package preempt finds the pods whose eviction would make room for another, under the rules about victims.
package preempt

import (
	"cmp"
	"encoding/binary"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// evictionKinds are the rules that are asked about a victim.
var evictionKinds = []policy.Kind{policy.DenyEviction, policy.AllowEviction, policy.EvictionCost}

// saidOfVictims are the fields of a victim that do not come from the pod itself.
var saidOfVictims = []string{"gang", "ends_by", "surplus", "held"}

// Preemptor is a pending pod, with the policies that judge its victims. It is valid as long as its session.
type Preemptor struct {
	session  *verdict.Session
	placed   *roster.Index
	gang     string // the key of its gang, if it has one
	priority int32  // by which it evicts

	asked  []*verdict.Run // the policies that were asked whether they apply
	judges []*verdict.Run // those that do; nil until then

	// These are summed when a rule first reads them.
	ofGang facts.Amounts
	held   map[string]facts.Amounts // by the holder's key
}

// New runs no rule yet. gang is the key of the pod's gang, or "".
func New(session *verdict.Session, placed *roster.Index, gang string, priority int32) Preemptor {
	return Preemptor{session: session, placed: placed, gang: gang, priority: priority}
}

// Asked returns the policies that have been asked anything so far.
func (p *Preemptor) Asked() []*verdict.Run { return p.asked }

// faces reports whether a policy has a rule of some kind for the pod's victims. Only an offer needs the pod in scope.
func (p *Preemptor) faces(own *link.Policy, kind policy.Kind) bool {
	return own.Rules[kind] != nil && (kind != policy.AllowEviction || p.session.InScope(own.OfferScope()))
}

// runs returns the policies that judge victims and apply to the pod. Most attempts evict nobody,
// so a policy that does nothing else is not even asked whether it applies before this is called.
func (p *Preemptor) runs() []*verdict.Run {
	if p.judges != nil {
		return p.judges
	}
	p.judges = []*verdict.Run{}
	for _, own := range p.session.Profile.Policies {
		if !slices.ContainsFunc(evictionKinds, func(kind policy.Kind) bool { return p.faces(own, kind) }) {
			continue
		}
		// The run is its own even for a policy that also filters, since its counts differ.
		r := &verdict.Run{Policy: own, CountsPreemptors: true}
		p.asked = append(p.asked, r)
		if p.session.AppliesAsWritten(r) || r.Broken != nil {
			p.session.AskCounts(r)
			p.judges = append(p.judges, r)
		}
	}
	return p.judges
}

// Eligible reports whether the profile and the pod allow preemption at all.
func (p *Preemptor) Eligible() bool {
	wish := p.session.Subject.Object().Spec.PreemptionPolicy
	return !p.session.Profile.Preemption.Disabled && (wish == nil || *wish != corev1.PreemptNever)
}

// barredFrom returns the schedulers whose pods neither the pod nor its gang may evict for now.
func (p *Preemptor) barredFrom() []string {
	bars := &p.session.State.Bars
	return slices.Concat(bars.Of(string(p.session.Subject.Pod().UID)), bars.Of(p.gang))
}

// AppendBars appends what tells the pod from one that may evict the pods of every scheduler.
func (p *Preemptor) AppendBars(key []byte) []byte {
	for _, scheduler := range p.barredFrom() {
		key = facts.AppendText(facts.AppendText(key, cmp.Or(p.gang, string(p.session.Subject.Pod().UID))), scheduler)
	}
	return append(key, 0)
}

// MayReclaim reports whether an enforced allow_eviction applies to the pod.
func (p *Preemptor) MayReclaim() bool {
	allows := func(own *link.Policy) bool {
		return own.Mode == policy.Enforce && p.faces(own, policy.AllowEviction)
	}
	return slices.ContainsFunc(p.session.Profile.Policies, allows) &&
		slices.ContainsFunc(p.runs(), func(r *verdict.Run) bool { return allows(r.Policy) })
}

// AnyInReach reports whether some pod's priority lets the enforced rules consider its eviction.
func (p *Preemptor) AnyInReach() bool {
	return p.session.State.AnyBelow(p.priority) || p.MayReclaim()
}

// HasVictimsOn reports whether pods that may have been evicted for this one are still on a node.
func (p *Preemptor) HasVictimsOn(slot int32) bool {
	return slices.ContainsFunc(p.session.State.PodsOn(slot), func(pod *cluster.Pod) bool {
		return pod.Preempted && (pod.Priority < p.priority || pod.Priority == p.priority && p.MayReclaim())
	})
}

// WouldEvict reports whether the rules would let the pod evict a pending one of its own priority,
// were that running on a node.
func (p *Preemptor) WouldEvict(slot int32, pod *cluster.Pod) bool {
	if pod.Priority != p.priority || !p.MayReclaim() {
		return false
	}
	h := hearing{rules: p.rules(nil), slot: slot, guest: pod}
	return h.allower(pod, false) != nil && !p.Spares(slot, pod)
}

// Spares reports whether a deny_eviction would protect a pod that is not on a node, if it ran there.
func (p *Preemptor) Spares(slot int32, pod *cluster.Pod) bool {
	h := hearing{rules: p.rules(nil), slot: slot, guest: pod}
	return h.protector(pod, false).Refuses()
}

// StillOffered reports whether an allow_eviction holds for a victim that has not gone yet. If the pod itself
// has been put on a node, it does not count.
func (p *Preemptor) StillOffered(v Victim) bool {
	state := p.session.State
	return slices.ContainsFunc(v.Pods, func(pod *cluster.Pod) bool {
		if pod.Priority != p.priority || state.Placed(pod.UID) == nil {
			return false
		}
		h := hearing{rules: p.rules(nil), slot: pod.Slot()}
		if own := state.Placed(p.session.Subject.Pod().UID); own != nil {
			h.gone = []*cluster.Pod{own}
		}
		return h.allower(pod, v.surplus) != nil
	})
}

// rule is one policy's deny_eviction, allow_eviction or eviction_cost, for one pod.
type rule struct {
	*link.Rule
	run     *verdict.Run
	victims *link.Scope // those that it is asked about
	// These tell what it reads of its victim: its gang, its end, its hold, and anything else.
	readsGang, readsEnds, readsHeld, readsPod bool
	readsGangRequests                         bool
	// known holds the verdicts of a rule that cannot tell nodes apart. It is nil for other rules.
	// Most victims look alike to such a rule, and a verdict from here needs no trial of the node.
	known map[string]verdict.Verdict
}

// rules are those that have a say in one search for victims.
type rules struct {
	*Preemptor
	deny, allow, cost []*rule

	barred        map[string]bool   // the workloads that the pod may not reclaim from; nil until needed
	keptProtector *verdict.Run      // a kept policy that has spared a pod, if any
	wholes        map[string]Victim // by the gang's key; see wholeOf

	victim facts.Neighbor // scratch space
	key    []byte         // scratch space
}

// rules returns the enforced rules, and those of audited if that is not nil.
func (p *Preemptor) rules(audited *verdict.Run) *rules {
	all := &rules{Preemptor: p}
	for _, r := range p.runs() {
		if r.Enforced() || r == audited {
			all.deny = p.appendRule(all.deny, r, policy.DenyEviction)
			all.allow = p.appendRule(all.allow, r, policy.AllowEviction)
			all.cost = p.appendRule(all.cost, r, policy.EvictionCost)
		}
	}
	return all
}

func (p *Preemptor) appendRule(list []*rule, r *verdict.Run, kind policy.Kind) []*rule {
	if !p.faces(r.Policy, kind) {
		return list
	}
	e := &rule{Rule: r.Rules[kind], run: r, victims: r.Scope}
	if kind == policy.AllowEviction {
		e.victims = r.OfferScope()
	}
	plain := p.session.Options.Plain
	e.readsGang = plain || e.Pair.Reaches(facts.Path{{Name: "victim"}, {Name: "gang"}})
	e.readsEnds = plain || e.Pair.Reaches(facts.Path{{Name: "victim"}, {Name: "ends_by"}})
	e.readsHeld = plain || e.Pair.Reaches(facts.Path{{Name: "victim"}, {Name: "held"}})
	e.readsGangRequests = p.gang != "" && (plain || e.Pair.Reaches(facts.Path{{Name: "gang_requests"}}))
	victim := e.Pair.Member("victim")
	isOfPod := func(field facts.Branch) bool { return !slices.Contains(saidOfVictims, field.Name) }
	e.readsPod = plain || victim == nil || victim.Whole || victim.Each != nil || victim.Computed != nil ||
		slices.ContainsFunc(victim.Members, isOfPod)
	if !plain && !e.tellsNodesApart() {
		e.known = map[string]verdict.Verdict{}
	}
	return append(list, e)
}

// tellsNodesApart reports whether the rule reads anything of a node but its victim.
func (e *rule) tellsNodesApart() bool {
	isNotVictim := func(fact facts.Branch) bool { return fact.Name != "victim" && fact.Name != "gang_requests" }
	return len(e.Node.Members) > 0 ||
		slices.ContainsFunc(e.Pair.Members, isNotVictim) ||
		e.Pod.Member("claims") != nil || // their users leave with the victims
		e.run.ReadsAnswer(e.Rule, "min") ||
		e.run.ReadsAnswer(e.Rule, cluster.NodeFields...)
}

// reaches reports whether a pod's priority lets the rules consider its eviction. One whose owner is in a feed that has
// not been read is out of reach, since a rule might protect it for that owner's sake.
func (r *rules) reaches(pod *cluster.Pod) bool {
	if pod.Priority > r.priority || pod.Priority == r.priority && len(r.allow) == 0 {
		return false
	}
	_, unread := r.session.State.Owners.UnreadOwner(pod)
	return !unread
}

// AppendVersion appends all that decides who may be evicted, other than each node's own facts.
func (p *Preemptor) AppendVersion(key []byte) []byte {
	if !p.AnyInReach() {
		return key
	}
	s := p.session
	all := p.rules(nil)
	key = facts.AppendText(p.AppendBars(key), p.placed.Version())
	for _, e := range slices.Concat(all.deny, all.allow) {
		key = facts.AppendBool(s.PodKey(key, e.Rule), e.run.Broken != nil)
		key = s.View.AppendVersion(key, e.Wants)
		key = binary.AppendUvarint(key, s.State.Stamp().World)                                      // owners, namespaces and the ledger
		if e.readsGangRequests || e.Pair.Reaches(facts.Path{{Name: "victim"}, {Name: "surplus"}}) { // any node's pods count
			key = binary.AppendUvarint(key, s.State.Stamp().Nodes)
		}
		if len(e.Counts.Members) == 0 || e.run.Rules[policy.Counts] == nil {
			continue
		}
		key = s.PodKey(key, e.run.Rules[policy.Counts])
		key = binary.AppendUvarint(key, s.State.Stamp().Objects)
		s.EachCount(e.run, e.Rule, func(c *cluster.Count) { key = c.AppendVersion(key) })
	}
	if len(all.allow) > 0 && s.State.Reclaims.Recent(s.View.Input.Now) {
		key = binary.AppendVarint(key, s.View.Input.Now)
	}
	return key
}
