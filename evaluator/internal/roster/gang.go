package roster

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Gang is a gang as it stands: what its members ask for, and what it has on nodes. It is valid until the cluster changes.
type Gang struct {
	Membership
	Group
	// Parts is by name. It has those of which some member is known.
	Parts map[string]*Group
	// Running lists, by name, the members that are on nodes and are not leaving.
	Running   []*Entry
	Succeeded int
	// SomeGoSingly tells that a running member does not itself ask for the gang to be evicted whole.
	SomeGoSingly bool
	// Unknown, if not nil, is a running pod that may be a member too.
	Unknown *Failure
}

// Group is all members of a gang, or those of one part.
type Group struct {
	Least  int // how many must have a node
	Placed int // how many have one, or have succeeded
	Confinement
	// Nodes has the slot of each running member or, if none runs, of each that has succeeded.
	Nodes []int32
}

// Lacks returns how many more of the group must get a node.
func (g *Group) Lacks() int { return max(g.Least-g.Placed, 0) }

// Count puts together the gang that some pods are members of. pod is one of them. What they or the running members
// ask for holds.
//
// Succeeded members count too. But once no member runs, those of another workload are
// from an earlier run under the same name, as when a CronJob's Jobs all have one label.
func (x *Index) Count(pod *cluster.Pod, members ...*Membership) *Gang {
	g := &Gang{Membership: *members[0]}
	for _, m := range members {
		g.merge(m)
		g.partOf(m)
	}
	n := x.complete(g.Namespace)
	g.Unknown = x.failureIn(g.Namespace)
	g.Running = slices.Collect(x.Members(g.Namespace, g.Key))
	slices.SortFunc(g.Running, func(a, b *Entry) int { return cmp.Compare(a.Pod.Name, b.Pod.Name) })
	for _, e := range g.Running {
		g.merge(e.Gang)
		g.SomeGoSingly = g.SomeGoSingly || !e.Gang.EvictWhole
		g.count(e.Gang, e.slot, true)
	}
	workload := x.state.Owners.Workload(pod)
	for member := range n.succeededOf[g.Key] {
		if len(g.Running) > 0 || member.workload == workload {
			slot, exists := x.state.Slot(member.node)
			g.count(member.gang, slot, exists && len(g.Running) == 0)
			g.Succeeded++
			g.EvictWhole = g.EvictWhole || member.gang.EvictWhole
		}
	}

	g.Least, g.Labels = g.Min, g.Within
	g.pin(x.state, g.Nodes)
	for _, part := range g.Parts {
		part.pin(x.state, part.Nodes)
	}
	return g
}

// Members yields, in no order, those of a gang that are on nodes and are not leaving.
func (x *Index) Members(namespace, key string) iter.Seq[*Entry] {
	x.complete(namespace)
	return func(yield func(*Entry) bool) {
		for e := range x.gangs[key] {
			if !leaving(e.Pod) && x.state.Exists(e.slot) && !yield(e) {
				return
			}
		}
	}
}

// GangOf returns the gang of a placed pod, or nil if it is in none. The result is shared and read-only.
func (x *Index) GangOf(pod *cluster.Pod) *Gang {
	m := x.Of(pod).Gang
	if m == nil {
		return nil
	}
	x.complete(m.Namespace)
	g := x.counted[m.Key]
	if g == nil || x.cache.Options.Plain {
		g = x.Count(pod, m)
		lookup.Put(x.counted, m.Key, g, len(g.Running) > 0)
	}
	return g
}

// partOf returns a member's part, with what the member asks for it, or nil if it is in none.
func (g *Gang) partOf(m *Membership) *Group {
	if m.Part.Name == "" {
		return nil
	}
	if g.Parts == nil {
		g.Parts = map[string]*Group{}
	}
	part := cmp.Or(g.Parts[m.Part.Name], &Group{Confinement: Confinement{ofPart: true}})
	g.Parts[m.Part.Name] = part
	part.Least = max(part.Least, m.Part.Min)
	part.Labels = union(part.Labels, m.Part.Within)
	return part
}

func (g *Gang) count(m *Membership, slot int32, located bool) {
	for _, group := range []*Group{&g.Group, g.partOf(m)} {
		if group == nil {
			continue
		}
		group.Placed++
		if located {
			group.Nodes = append(group.Nodes, slot)
		}
	}
}

// Needed returns how many more members must get a node, for the gang and each of its parts to have its minimum.
func (g *Gang) Needed() int {
	forParts := 0
	for _, part := range g.Parts {
		forParts += part.Lacks()
	}
	return max(g.Lacks(), forParts)
}

// Spares reports whether the gang, and a running member's part, keep their minimums without it once others have gone.
func (g *Gang) Spares(m *Membership, gone []*Membership) bool {
	part := g.Parts[m.Part.Name]
	return g.Placed-len(gone) > g.Least && (part == nil || part.Placed-inPart(m.Part.Name, gone) > part.Least)
}

// Broken reports whether the gang or one of its parts lacks members once some have gone.
func (g *Gang) Broken(gone []*Membership) bool {
	for name, part := range g.Parts {
		if part.Placed-inPart(name, gone) < part.Least {
			return true
		}
	}
	return g.Placed-len(gone) < g.Least
}

func inPart(name string, members []*Membership) (count int) {
	for _, m := range members {
		if m.Part.Name == name {
			count++
		}
	}
	return count
}

// Confined reports whether the gang or a part of it must keep to one domain.
func (g *Gang) Confined() bool {
	for _, part := range g.Parts {
		if len(part.Labels) > 0 {
			return true
		}
	}
	return len(g.Labels) > 0
}

// Adrift reports whether the gang must keep to a domain, and a failed rule hides which that is.
func (g *Gang) Adrift() bool { return g.Unknown != nil && g.Confined() }

// Together reports whether its pending members must be decided on together. The last one that it needs can go
// by itself, unless there is a domain to choose or room to hold.
func (g *Gang) Together() bool {
	chooses := len(g.Labels)+len(g.PreferWithin)+len(g.Parts) > 0 || g.Hold
	return !g.Adrift() && (g.Needed() > 1 || g.Needed() == 1 && chooses)
}

// Rank returns that of a pending member, where nobody was evicted for it. age is that of the oldest such member.
// g may be nil.
func (g *Gang) Rank(priority int32, age ledger.Age) ledger.Rank {
	switch {
	case g == nil || g.Needed() == 0:
	case len(g.Running) > 0:
		return ledger.Rank{Priority: priority, Standing: ledger.Resuming, Age: age}
	case g.Hold:
		return ledger.Rank{Priority: priority, Standing: ledger.Holding, Age: age}
	}
	return ledger.Rank{Priority: priority}
}

// Awaited reports whether the gang has started, lacks members, and a hold that outranks it waits for it to end.
// A lower hold cannot be in its way. If that counted, the two could make each other change nodes for ever.
func (g *Gang) Awaited(state *cluster.State, rank ledger.Rank) bool {
	if g.Needed() == 0 || len(g.Running) == 0 {
		return false
	}
	running := map[types.UID]bool{}
	for _, member := range g.Running {
		running[member.Pod.UID] = true
	}
	for e := range state.Ledger.All() {
		if e.Binds(rank, g.Key) && slices.ContainsFunc(e.Awaited, func(pod types.UID) bool { return running[pod] }) {
			return true
		}
	}
	return false
}

// Short is the message for a gang that has too few members, with this many pending.
func (g *Gang) Short(pending int) string {
	return fmt.Sprintf("waiting for gang %s: it has %d of the %d members that it needs.",
		g.Name, g.Placed+pending, g.Placed+g.Needed())
}

// Result describes the gang to callers. g may be nil.
func (g *Gang) Result() *result.Gang {
	if g == nil {
		return nil
	}
	least := g.Min
	if g.Needed() > 0 { // its parts may need more
		least = g.Placed + g.Needed()
	}
	return &result.Gang{
		Namespace: g.Namespace, Name: g.Name, Policy: g.Policy, Min: least,
		Placed: g.Placed, Succeeded: g.Succeeded, Within: strings.Join(g.Labels, ","), Domain: g.Value, Hold: g.Hold,
		Together: g.Together(),
	}
}
