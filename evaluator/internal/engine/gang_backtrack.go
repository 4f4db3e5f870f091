package engine

import (
	"cmp"
	"slices"
	"strings"
)

// maxBacktracked is the largest gang for which backtracking has a chance within the budget.
const maxBacktracked = 16

// backtracking is a depth-first search through the arrangements of a gang in one domain.
type backtracking struct {
	domainSearch
	slots   []int32
	mayGoOn func() bool
	class   []string        // by member.index, its equivalence class
	leftOut []bool          // by member.index, whether this branch does without it
	seen    map[string]bool // the partial arrangements that have been looked at
}

// backtrack leaves the members on their nodes if it finds an arrangement.
// interdependent tells that a member was refused for a reason that another member could lift.
func (s domainSearch) backtrack(d *domain, interdependent bool, mayGoOn func() bool) bool {
	b := backtracking{
		domainSearch: s, slots: d.slots, mayGoOn: mayGoOn, seen: map[string]bool{},
		class: make([]string, len(s.members)), leftOut: make([]bool, len(s.members)),
	}
	for _, m := range s.members {
		a := s.beginMember(m, 0)
		b.class[m.index] = a.equivalenceClass()
		s.endMember(a)
	}
	alike := !slices.ContainsFunc(b.class, func(class string) bool { return class != b.class[0] })
	if alike && !interdependent {
		return false // they filled every node, and would in any order
	}
	if !b.extend(len(s.members) - s.goal) {
		return false
	}
	// The members beyond the goal take what room is left.
	rest := slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return s.decisions[m.index].Node != "" })
	s.run(pass{slots: d.slots, order: rest, pick: s.pick})
	return true
}

// extend tries each node for the first member that has any. spare is how many more members may go without.
func (b *backtracking) extend(spare int) bool {
	if b.placed >= b.goal {
		return true
	}
	key := b.key()
	if b.seen[key] || !b.mayGoOn() {
		return false
	}
	b.seen[key] = true

	m, nodes := b.next(spare)
	if m == nil {
		return false
	}
	start := b.checkpoint()
	for _, slot := range nodes {
		if !b.mayGoOn() {
			return false
		}
		placed, _ := b.place(m, pass{slots: []int32{slot}, pick: b.pick})
		if placed && b.extend(spare) {
			return true
		}
		b.rollBack(start)
	}
	if spare == 0 {
		return false
	}
	b.leftOut[m.index] = true
	found := b.extend(spare - 1)
	b.leftOut[m.index] = false
	return found
}

// next returns the member that has the fewest nodes, and those nodes. It returns nil if the goal is out of reach.
func (b *backtracking) next(spare int) (next *member, nodes []int32) {
	hopeless := map[string]bool{} // by class, for those that have been looked at
	for _, m := range b.members {
		if b.leftOut[m.index] || b.decisions[m.index].Node != "" {
			continue
		}
		class := b.class[m.index]
		if _, looked := hopeless[class]; !looked {
			a := b.beginMember(m, len(b.slots))
			feasible := a.filter(b.slots)
			hopeless[class] = len(feasible) == 0 && !slices.ContainsFunc(a.refused, refusal.liftable)
			if len(feasible) > 0 && (next == nil || len(feasible) < len(nodes)) {
				next = m
				nodes = slices.Clone(feasible)
			}
			b.endMember(a)
		}
		if hopeless[class] {
			spare--
		}
		if spare < 0 {
			return nil, nil
		}
	}
	return next, nodes
}

// key is equal for partial arrangements that differ only by swapping members of one class.
func (b *backtracking) key() string {
	var parts []string
	for index, decision := range b.decisions {
		if decision.Node != "" || b.leftOut[index] {
			parts = append(parts, b.class[index]+cmp.Or(decision.Node, "-"))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}
