package gang

import (
	"cmp"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
)

// maxBacktracked is the largest gang for which backtracking has a chance within the budget.
const maxBacktracked = 16

// backtracking is a depth-first search through the arrangements of a gang in one layout.
type backtracking struct {
	fitting fitting
	layout  layout
	mayGoOn func() bool
	leftOut []bool          // by member.index, whether this branch does without it
	seen    map[string]bool // the partial arrangements that have been looked at
}

// backtrack leaves the members on their nodes if it finds an arrangement.
func (f fitting) backtrack(l layout, mayGoOn func() bool) bool {
	b := backtracking{fitting: f, layout: l, mayGoOn: mayGoOn, seen: map[string]bool{}, leftOut: make([]bool, len(f.members))}
	if !b.extend(len(f.members) - f.goal) {
		return false
	}
	// The members beyond the goal take what room is left.
	rest := slices.DeleteFunc(slices.Clone(f.members), func(m *member) bool { return f.decisions[m.index].Node != "" })
	f.run(pass{layout: l, order: rest, pick: f.pick})
	return true
}

// extend tries each node for the first member that has any. spare is how many more members may go without.
func (b *backtracking) extend(spare int) bool {
	f := b.fitting
	if f.reached(f.goal) {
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
	start := f.whatIf.Mark()
	for _, slot := range nodes {
		if !b.mayGoOn() {
			return false
		}
		placed, _ := f.place(m, pass{layout: layout{Domain: roster.Domain{Slots: []int32{slot}}}, pick: f.pick})
		if placed && b.extend(spare) {
			return true
		}
		f.whatIf.RollBack(start)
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
	f := b.fitting
	hopeless := map[string]bool{} // by class, for those that have been looked at
	for _, m := range f.members {
		if b.leftOut[m.index] || f.decisions[m.index].Node != "" || !f.wants(m) {
			continue
		}
		class := m.class
		if _, looked := hopeless[class]; !looked {
			slots := b.layout.of(m).Slots
			a := f.begin(m, roster.Domain{}, len(slots))
			feasible := a.Filter.Pass(slots)
			hopeless[class] = len(feasible) == 0 && !a.Filter.AnyLiftable()
			if len(feasible) > 0 && (next == nil || len(feasible) < len(nodes)) {
				next, nodes = m, slices.Clone(feasible)
			}
			f.end(a)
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
	for _, m := range b.fitting.members {
		if node := b.fitting.decisions[m.index].Node; node != "" || b.leftOut[m.index] {
			parts = append(parts, m.class+cmp.Or(node, "-"))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}
