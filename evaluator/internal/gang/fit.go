package gang

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/preempt"
)

// maxLookedInto is how many refused members of one try are asked why, and whether they have a remedy.
const maxLookedInto = 8

// fitting looks for an arrangement of at least goal members, in room that is free in the what-if.
type fitting struct {
	*search
	goal     int
	pick     picker
	explains bool // whether to record the try that comes closest
}

// in tries ever costlier ways to fit the gang in one layout. The first always runs, and the others while
// the budget is above floor. It leaves the what-if as it was.
func (f fitting) in(l layout, floor int) *arrangement {
	start := f.whatIf.Mark()
	defer f.whatIf.RollBack(start)
	mayGoOn := func() bool { return f.budget > floor && !f.interrupted() }

	if found, settled := f.byCounting(l); settled {
		return found
	}

	// 1) Put each member on its best node.
	try := pass{layout: l, order: f.members, goal: f.goal, pick: f.pick}
	first := f.run(try)
	if f.reached(f.goal) {
		return f.arrangementIn(l)
	}
	if f.explains && (f.closest.refused == nil || f.placed > f.closest.placed) {
		f.recordShortfall(l, first.refused)
	}
	if f.placed == 0 || !first.liftable && !f.hasClaims() && f.allAlike() {
		return nil // no member was in another's way, or they would fill the nodes in any order
	}
	used := map[int32]bool{}
	markUsed := func() {
		for _, slot := range f.nodesUsed() {
			used[slot] = true
		}
	}
	markUsed()

	// 2) If the members differ, pack them tightly, and then again with those that were refused first.
	packed := try
	packed.pick = f.byFit
	for i := 0; len(f.roles) > 1 && i <= len(f.roles) && mayGoOn(); i++ {
		f.whatIf.RollBack(start)
		refused := f.run(packed).refused
		if f.reached(f.goal) {
			return f.arrangementIn(l)
		}
		packed.order = rolesFirst(packed.order, refused)
	}

	// 3) Start on a node that no try has used, since the first member may tie the others to its zone or its volume.
	try.notFirst = used
	for mayGoOn() {
		f.whatIf.RollBack(start)
		f.run(try)
		if f.reached(f.goal) {
			return f.arrangementIn(l)
		}
		if f.placed == 0 {
			break
		}
		markUsed()
	}

	// 4) For a small gang, go through all arrangements.
	f.whatIf.RollBack(start)
	if len(f.members) <= maxBacktracked && mayGoOn() && f.backtrack(l, mayGoOn) {
		return f.arrangementIn(l)
	}
	return nil
}

// allAlike reports whether the filters cannot tell the members apart. A large gang goes by its roles alone.
func (f fitting) allAlike() bool {
	if len(f.roles) > 1 || len(f.members) > maxBacktracked {
		return len(f.roles) == 1
	}
	return !slices.ContainsFunc(f.members, func(m *member) bool { return m.class != f.members[0].class })
}

// rolesFirst returns order with the members ahead that have the role of one of some.
func rolesFirst(order, some []*member) []*member {
	ahead := map[*role]bool{}
	for _, m := range some {
		ahead[m.role] = true
	}
	return slices.SortedStableFunc(slices.Values(order), func(a, b *member) int { return trueFirst(ahead[a.role], ahead[b.role]) })
}

// trueFirst compares two conditions for a sort.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// recordShortfall keeps the present try as the closest, with the reasons and remedies of its refused members.
func (f fitting) recordShortfall(l layout, refused []*member) {
	if len(refused) == 0 {
		return
	}
	f.closest = shortfall{members: slices.Clone(f.decisions), refused: refused[0], placed: f.placed, domain: l.Name}
	f.closest.lacking = max(f.gang.Needed()-f.placed, f.partsShort())
	for _, m := range refused[:min(len(refused), maxLookedInto)] {
		a := f.begin(m, l.of(m), len(l.Slots))
		a.Filter.Pass(f.state.Live())
		a.Remedy(&f.closest.members[m.index], preempt.AnyNode)
		f.end(a)
		if f.interrupted() {
			return
		}
	}
}
