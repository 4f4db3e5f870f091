package gang

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// team is the pending members of a gang.
type team struct {
	gang    *roster.Gang
	members []*member // hardest first, once survey has run
	roles   []*role
	parts   []*part       // by name
	demand  facts.Amounts // the sum of the members' requests

	// alike tells that no rule but a score can tell the members apart, and that they have no parts and no claims.
	alike bool

	age      ledger.Age // that of the oldest member
	priority int32      // that of the last member that the gang needs
}

// member is a pending pod of the gang.
type member struct {
	index   int // in the caller's list
	subject *cluster.Subject
	role    *role
	part    *part         // nil if it is in none
	class   string        // its equivalence class, and its part
	had     *ledger.Terms // its entry in the ledger when the search began, or nil
}

func (m *member) pod() *cluster.Pod { return m.subject.Pod() }

// promised returns the node where the member had room when the search began, or "".
func (m *member) promised() string {
	if m.had == nil {
		return ""
	}
	return m.had.Node
}

// role is the members that have the same requests and constraints in their spec, such as the workers.
// A policy may still tell them apart, so roles only guide the search.
type role struct {
	first    *member
	requests facts.Amounts

	// survey sets these.
	nodes   int     // how many nodes pass before any member is placed
	follows bool    // none does, but one may once another member is placed
	size    float64 // the largest share of the gang's demand for any resource
}

// part is the members of one part of the gang.
type part struct {
	*roster.Group
	name    string
	pending int
	demand  facts.Amounts
	placed  int // in the arrangement that is being built
}

func (p *part) short() int { return max(p.Lacks()-p.placed, 0) }

// newTeam returns nil unless the pods form one gang that can be decided on.
func newTeam(ctx context.Context, decider *attempt.Decider, pods []*corev1.Pod) *team {
	t := &team{demand: facts.Amounts{}}
	roles := map[string]*role{}
	memberships := make([]*roster.Membership, len(pods))
	all := make([]member, len(pods))
	oldest := 0
	t.alike = !decider.Cache.Options.Plain
	for i, pod := range pods {
		m := &all[i]
		m.index, m.had = i, decider.Cache.State.Ledger.Of(cluster.PodID(pod))
		m.subject, m.class = decider.Prepare(ctx, pod)
		t.alike = t.alike && m.class == all[0].class && len(pod.Spec.ResourceClaims) == 0
		if m.pod().Age().Compare(all[oldest].pod().Age()) < 0 {
			oldest = i
		}
	}
	for i, pod := range pods {
		m := &all[i]
		if t.alike && i > 0 && i != oldest { // the oldest has the fewest holds ahead of it
			memberships[i], m.role = memberships[0], all[0].role
			t.add(m)
			continue
		}
		session := decider.Cache.Start(ctx, m.subject)
		own, _ := roster.MembershipOf(session)
		requests := session.View.Input.Requests
		session.End()
		if memberships[i] = own; own == nil || own.Key != memberships[0].Key {
			return nil
		}

		key := roleKey(pod, requests, own.Part.Name)
		if roles[key] == nil {
			roles[key] = &role{first: m, requests: requests}
			t.roles = append(t.roles, roles[key])
		}
		m.role = roles[key]
		t.add(m)
	}
	if len(pods) == 0 {
		return nil
	}
	if t.gang = decider.Placed.Count(t.members[0].pod(), memberships...); t.gang.Adrift() {
		return nil
	}
	t.formParts(memberships)
	t.rank()
	t.alike = t.alike && len(t.parts) == 0 && len(t.roles) == 1
	return t
}

func (t *team) add(m *member) {
	if age := m.pod().Age(); len(t.members) == 0 || age.Compare(t.age) < 0 {
		t.age = age
	}
	t.members = append(t.members, m)
	addTo(t.demand, m.role.requests)
}

// rank sets the team's priority.
func (t *team) rank() {
	byPriority := slices.SortedFunc(slices.Values(t.members), func(a, b *member) int {
		return cmp.Compare(b.pod().Priority, a.pod().Priority)
	})
	t.priority = byPriority[0].pod().Priority
	taken := map[*part]int{}
	for i, m := range byPriority {
		if taken[m.part]++; i < t.gang.Needed() || m.part != nil && taken[m.part] <= m.part.Lacks() {
			t.priority = m.pod().Priority
		}
	}
}

func addTo(sum, more facts.Amounts) {
	for name, amount := range more {
		sum[name] = facts.Plus(sum[name], amount)
	}
}

// formParts takes memberships, which is parallel to the members.
func (t *team) formParts(memberships []*roster.Membership) {
	for _, name := range slices.Sorted(maps.Keys(t.gang.Parts)) {
		p := &part{Group: t.gang.Parts[name], name: name, demand: facts.Amounts{}}
		t.parts = append(t.parts, p)
		for i, m := range t.members {
			if memberships[i].Part.Name == name {
				m.part, m.class = p, m.class+name
				p.pending++
				addTo(p.demand, m.role.requests)
			}
		}
	}
}

func roleKey(pod *corev1.Pod, requests facts.Amounts, part string) string {
	spec := &pod.Spec
	constraints := corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, ResourceClaims: spec.ResourceClaims,
		Priority: spec.Priority,
	}
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			constraints.Volumes = append(constraints.Volumes, volume)
		}
	}
	key, _ := constraints.Marshal() // these types cannot fail
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		key = binary.AppendVarint(facts.AppendText(key, name), requests[name])
	}
	return string(facts.AppendText(key, part))
}

// lacksMembers returns the message for a gang that has too few members, or "".
func (t *team) lacksMembers() string {
	for _, p := range t.parts {
		if p.pending < p.Lacks() {
			return fmt.Sprintf("waiting for gang %s: its part %s has %d of the %d members that it needs.",
				t.gang.Name, p.name, p.Placed+p.pending, p.Least)
		}
	}
	if len(t.members) < t.gang.Needed() {
		return t.gang.Short(len(t.members))
	}
	return ""
}

// labels lists the node labels that confine the gang or its parts.
func (t *team) labels() []string {
	labels := slices.Clone(t.gang.Labels)
	for _, p := range t.parts {
		labels = append(labels, p.Labels...)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

// hasClaims reports whether some member has a volume or a device, which may tie the others to its node or zone.
func (t *team) hasClaims() bool {
	return slices.ContainsFunc(t.roles, func(r *role) bool {
		spec := &r.first.pod().Object.Spec
		isClaim := func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }
		return len(spec.ResourceClaims) > 0 || slices.ContainsFunc(spec.Volumes, isClaim)
	})
}
