package engine

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// The search is bounded by work and not by time, so that its result does not depend on the machine.
// The unit is one node judged for one member.
const (
	searchBudget = 2_000_000 // for each of free room, evictions and holding
	decisionCost = 1000      // of one member's decision, besides its nodes
	suspendCost  = 100       // of taking a pod off its node and putting it back
)

// maxSurveyedRoles bounds the passes over all nodes that come before the search.
const maxSurveyedRoles = 32

// gangTrial is the search for room for a gang's pending members.
// It changes the cluster as it goes, and undoes that before it returns.
type gangTrial struct {
	*Engine
	ctx       context.Context
	gang      *gangSpec
	members   []*member // hardest first, once survey has run
	roles     []*role
	demand    facts.Amounts // the sum of the members' requests
	usable    []bool        // by slot, whether some member may pass there; nil if that is not known
	preferred map[types.UID]string

	// The arrangement that is being built.
	decisions []Decision // by member.index
	placed    int
	enough    int      // no more members than this are placed
	undo      []func() // restores the cluster, if called last to first

	budget   int
	closest  shortfall
	timedOut bool
	errors   []PolicyError
}

// member is a pending pod of the gang.
type member struct {
	index     int // in the caller's list
	subject   *cluster.Subject
	role      *role
	nominated string // the node that it was nominated to when the search began
}

func (m *member) pod() *cluster.Pod { return m.subject.Pod() }

// role is the members that have the same requests and constraints in their spec, such as the workers.
// A policy may still tell them apart, so roles only guide the search.
type role struct {
	first    *member
	requests facts.Amounts
	nodes    int     // how many nodes pass before any member is placed
	size     float64 // the largest share of the gang's demand for any resource
}

// arrangement is a place for enough members.
type arrangement struct {
	members []Decision
	domain  string
	evicts  bool
}

// shortfall is a try that placed too few members.
type shortfall struct {
	members []Decision // has the full decision on each refused member that was looked into
	refused *member    // the first of those
	placed  int
	domain  string
}

// newGangTrial returns nil unless the pods form one gang.
func (e *Engine) newGangTrial(ctx context.Context, pods []*corev1.Pod, preferred map[types.UID]string) *gangTrial {
	g := &gangTrial{
		Engine: e, ctx: ctx, preferred: preferred, demand: facts.Amounts{},
		decisions: make([]Decision, len(pods)), enough: len(pods),
	}
	roles := map[string]*role{}
	for i, pod := range pods {
		m := &member{index: i, subject: cluster.NewSubject(pod), nominated: e.state.Nomination(cluster.PodID(pod))}
		own, requests := e.gangOf(ctx, m.subject)
		if own == nil || g.gang != nil && own.Key() != g.gang.Key() {
			return nil
		}
		g.gang = cmp.Or(g.gang, own)
		g.gang.merge(own)

		key := roleKey(pod, requests)
		if roles[key] == nil {
			roles[key] = &role{first: m, requests: requests}
			g.roles = append(g.roles, roles[key])
		}
		m.role = roles[key]
		g.members = append(g.members, m)
		for name, amount := range requests {
			g.demand[name] = max(g.demand[name], g.demand[name]+amount) // an overflow leaves it large
		}
	}
	if g.gang == nil {
		return nil
	}
	e.countPlaced(ctx, g.gang, g.members[0].pod())
	return g
}

// gangOf returns a pod's gang, or nil, and its requests. It runs only the rules that it takes to find the gang.
func (e *Engine) gangOf(ctx context.Context, subject *cluster.Subject) (*gangSpec, facts.Amounts) {
	a := e.start(ctx, subject)
	defer a.end()
	for _, p := range a.profile.Policies {
		if p.Rules[policy.Gang] == nil {
			continue
		}
		r := &run{Policy: p}
		if a.prepare(r) {
			a.runs = append(a.runs, r)
		}
	}
	return a.gang(), a.view.Input.Requests
}

func roleKey(pod *corev1.Pod, requests facts.Amounts) string {
	spec := &pod.Spec
	constraints := corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, ResourceClaims: spec.ResourceClaims,
	}
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			constraints.Volumes = append(constraints.Volumes, volume)
		}
	}
	key, _ := constraints.Marshal() // these types cannot fail
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		key = facts.AppendText(key, name)
		key = binary.AppendVarint(key, requests[name])
	}
	return string(key)
}

// survey finds the nodes that each role could use, and puts the members in order: hardest first, but those
// that can only follow another member last. A nominated member goes ahead, so that none takes its room.
func (g *gangTrial) survey(slots []int32) {
	if len(g.roles) == 1 && !g.gang.confined() {
		slices.SortStableFunc(g.members, nominatedFirst)
		return
	}
	g.usable = make([]bool, g.state.Slots())
	for i, r := range g.roles {
		for name, amount := range r.requests {
			r.size = max(r.size, float64(amount)/float64(max(g.demand[name], 1)))
		}
		r.nodes = len(slots)
		if i < maxSurveyedRoles && !g.timedOut {
			g.surveyRole(r, slots)
		} else {
			g.usable = nil
		}
	}
	slices.SortStableFunc(g.members, func(a, b *member) int {
		return cmp.Or(nominatedFirst(a, b), cmp.Compare(a.role.nodes, b.role.nodes), cmp.Compare(b.role.size, a.role.size))
	})
}

func nominatedFirst(a, b *member) int {
	return cmp.Compare(min(len(b.nominated), 1), min(len(a.nominated), 1))
}

func (g *gangTrial) surveyRole(r *role, slots []int32) {
	a := g.beginMember(r.first, len(slots))
	defer g.endMember(a)
	feasible := a.filter(slots)
	r.nodes = len(feasible)
	for _, slot := range feasible {
		g.usable[slot] = true
	}
	for _, refused := range a.refused {
		if !refused.liftable() {
			continue
		}
		g.usable[refused.slot] = true
		if len(feasible) == 0 {
			r.nodes = len(slots) + 1
		}
	}
}

// liftable reports whether placing another member could end the refusal, as a leader does for pod affinity.
func (r refusal) liftable() bool {
	if r.note.err != "" {
		return false
	}
	rule := r.run.Rules[policy.Deny]
	return rule.CountsPods && len(r.run.counts) > 0 || rule.Wants.Has("neighbors")
}

// beginMember starts an attempt for a member that will judge this many nodes. End it with endMember.
func (g *gangTrial) beginMember(m *member, nodes int) *attempt {
	g.budget -= decisionCost + nodes
	a := g.start(g.ctx, m.subject)
	a.inGang = &g.gang.Gang
	a.view.InGang = true
	a.preparePolicies()
	return a
}

// endMember keeps the attempt's time-outs, and the first error of each rule.
func (g *gangTrial) endMember(a *attempt) {
	g.timedOut = g.timedOut || a.timedOut || a.view.TimedOut()
	for _, e := range a.errors {
		sameRule := func(known PolicyError) bool { return known.Policy == e.Policy && known.Rule == e.Rule }
		if !slices.ContainsFunc(g.errors, sameRule) {
			g.errors = append(g.errors, e)
		}
	}
	a.end()
}

// interrupted reports whether further tries would be of no use.
func (g *gangTrial) interrupted() bool { return g.timedOut || g.ctx.Err() != nil }

// reserve puts a member on a node until the trial is rolled back.
func (g *gangTrial) reserve(m *member, node string, decision Decision, reservation *cluster.Reservation) {
	pod := m.pod()
	nominated := g.state.Nomination(pod.UID)
	g.state.Reserve(pod.Object, node, reservation)
	decision.GangKey = g.gang.Key()
	g.decisions[m.index] = decision
	g.placed++
	g.undo = append(g.undo, func() {
		g.state.Forget(pod.UID)
		g.state.Nominate(pod.Object, nominated)
		g.decisions[m.index] = Decision{}
		g.placed--
	})
}

// suspend takes a pod off its node until the trial is rolled back.
func (g *gangTrial) suspend(uid types.UID) {
	g.budget -= suspendCost
	g.undo = append(g.undo, g.state.Suspend(uid))
}

// suspendNominations keeps the members' nominations from holding room against each other.
func (g *gangTrial) suspendNominations() {
	for _, m := range g.members {
		if m.nominated != "" {
			g.state.Nominate(m.pod().Object, "")
			g.undo = append(g.undo, func() { g.state.Nominate(m.pod().Object, m.nominated) })
		}
	}
}

// checkpoint marks the present state of the trial, for rollBack.
func (g *gangTrial) checkpoint() int { return len(g.undo) }

func (g *gangTrial) rollBack(checkpoint int) {
	for _, step := range slices.Backward(g.undo[checkpoint:]) {
		step()
	}
	g.undo = g.undo[:checkpoint]
}

func (g *gangTrial) arrangementIn(d *domain) *arrangement {
	return &arrangement{members: slices.Clone(g.decisions), domain: d.name}
}
