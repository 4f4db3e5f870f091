package gang

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// partialHoldWait is how long a hold lasts once it has room for too few members, even if all that it waits for ends.
const partialHoldWait = 10 * time.Minute

// holding looks for the room that the needed members would get first, as other pods end.
// Room that is held for older gangs counts as taken.
type holding struct {
	search   *search
	now      time.Time
	own      map[types.UID]bool // the gang's running members
	suitable []bool             // by slot, whether some member could use the node were it empty
	sharers  map[*cluster.Pod]bool
	mayEvict bool // whether the gang may evict pods of lower priority
	sawEnds  bool // whether some pod has said when it ends
}

// hold is an arrangement in room that is yet to free.
type hold struct {
	*arrangement
	awaited map[string][]types.UID // by node
	freed   int64                  // when they will all have ended; 0 if that is not known
	start   int64                  // the earliest that the gang could start; 0 if that is not known
}

// findRoomToHold takes the layout where the gang could start first. If no pod says when it ends, that is the first
// that would do. It reports whether there is room to hold, and then fills in the decision.
func (s *search) findRoomToHold(d *result.GangDecision) bool {
	if s.interrupted() {
		return false
	}
	h := &holding{search: s, now: s.decider.Cache.Options.Now(), own: map[types.UID]bool{}, mayEvict: s.anyInReach()}
	for _, member := range s.gang.Running {
		h.own[member.Pod.UID] = true
	}
	layouts := s.layoutsToWaitFor()
	s.enough, s.claimant.Later, s.claimant.Cleared = max(s.gang.Needed(), 1), true, nil
	s.usable = nil // it describes the nodes with their pods on them
	h.findSuitable()
	h.sharers = s.findSharers()

	var best *hold
	for l := range layouts {
		found := h.in(l.only(func(slot int32) bool { return h.suitable[slot] }))
		if found != nil && (best == nil || found.freed > 0 && (best.freed == 0 || found.freed < best.freed)) {
			best = found
		}
		if best != nil && !h.sawEnds {
			break
		}
	}
	var end int64
	if best == nil {
		best, end = h.whatIsLeft()
	}
	if best == nil {
		return false
	}

	d.Domain = best.domain
	for i, member := range best.members {
		if member.Node != "" {
			d.Promises[i] = &ledger.Terms{
				Node: member.Node, Rank: s.claimant.Rank, Holder: s.gang.Key, Hold: true,
				Awaited: best.awaited[member.Node], Start: best.start, End: end,
			}
		}
	}
	return true
}

func (h *holding) findSuitable() {
	s := h.search
	h.suitable = make([]bool, s.state.Slots())
	for i, r := range s.roles {
		slots := s.state.Live()
		if i < maxSurveyedRoles {
			a := s.begin(r.first, roster.Domain{}, len(slots))
			slots = a.Filter.Suitable(slots)
			s.end(a)
		}
		for _, slot := range slots {
			h.suitable[slot] = true
		}
	}
}

// waitsFor reports whether a hold may count on a pod to end. One of a higher priority must say when it does.
func (h *holding) waitsFor(pod *cluster.Pod) bool {
	return pod.Terminating || !h.own[pod.UID] && !pod.StaysWithNode() && (pod.Priority <= h.search.priority || h.endOf(pod) > 0)
}

// endOf returns when a pod will be gone, in Unix seconds, or 0 if that is not known.
func (h *holding) endOf(pod *cluster.Pod) int64 {
	if pod.Terminating {
		return pod.Object.DeletionTimestamp.Unix()
	}
	end := h.search.decider.Placed.EndsBy(pod)
	h.sawEnds = h.sawEnds || end > 0
	return end
}

// in finds the shortest wait after which the gang fits in a layout. It leaves the what-if as it was.
func (h *holding) in(l layout) *hold {
	t := h.timelineOf(l.Slots)
	var found *arrangement
	step := firstTrue(t.likeliest(h.search.enough), len(t.steps)-1, func(step int) bool {
		fits := h.tryAt(t, step, l)
		found = cmp.Or(fits, found)
		return fits != nil
	})
	if found == nil {
		return nil
	}
	return h.holdOf(found, t, step)
}

// firstTrue returns the least number from low to high that passes a test, or high+1. All later ones are taken to pass.
// It tries low first, and then takes ever longer strides. The last test that passed is that of the result.
func firstTrue(low, high int, test func(int) bool) int {
	at := low
	for stride := 1; !test(at); stride *= 2 {
		if at == high {
			return high + 1
		}
		low, at = at+1, min(at+stride, high)
	}
	return low + sort.Search(at-low, func(i int) bool { return test(low + i) })
}

// tryAt looks for an arrangement at one step of a timeline. It leaves the what-if as it was.
func (h *holding) tryAt(t *timeline, step int, l layout) *arrangement {
	s := h.search
	if s.interrupted() {
		return nil
	}
	defer s.whatIf.RollBack(s.whatIf.Mark())
	gone, last := t.goneBy(step), step == len(t.steps)-1
	l = l.only(func(slot int32) bool { return last || t.takes(slot, gone[slot]) > 0 })
	for _, slot := range l.Slots {
		h.empty(slot, gone[slot])
	}
	h.removeSharers(h.sharersBy(t, step))

	floor := math.MaxInt // one pass, until there is no pod left to wait for
	if last {
		floor = max(s.budget*3/4, 0)
	}
	frees := make([]int64, s.state.Slots())
	for slot, pods := range gone {
		frees[slot] = pods[len(pods)-1].end
	}
	pick := func(_ *attempt.Attempt, m *member, feasible []int32) int32 {
		return h.pick(t, step, frees, m, feasible)
	}
	return fitting{search: s, goal: s.enough, pick: pick}.in(l, floor)
}

func (h *holding) empty(slot int32, pods []ending) {
	for _, e := range pods {
		h.search.remove(e.pod)
	}
	h.search.whatIf.Settle(h.search.state.Name(slot))
}

// pick chooses a member's node. If the start is known, it takes the one that frees last, which leaves the free ones
// to others. Otherwise it takes the least busy. A member keeps its node where that makes no difference.
func (h *holding) pick(t *timeline, step int, frees []int64, m *member, feasible []int32) int32 {
	s := h.search
	own, promised := s.state.Slot(m.promised())
	promised = promised && slices.Contains(feasible, own)
	compare := t.lessBusy
	if t.known(step) {
		compare = func(a, b int32) int { return cmp.Or(cmp.Compare(frees[b], frees[a]), t.lessBusy(a, b)) }
	}
	if promised {
		better := 0
		for _, slot := range feasible {
			if compare(slot, own) < 0 {
				better++
			}
		}
		if better == 0 || !t.known(step) && better < s.enough-s.placed {
			return own
		}
	}
	return slices.MinFunc(feasible, compare)
}

// holdOf works out which of the pods that were taken away an arrangement really waits for.
func (h *holding) holdOf(found *arrangement, t *timeline, step int) *hold {
	s := h.search
	onNode := map[int32][]*member{}
	for _, m := range s.members {
		if slot, held := s.state.Slot(found.members[m.index].Node); held {
			onNode[slot] = append(onNode[slot], m)
		}
	}
	var forAll *attempt.Attempt
	if s.alike && s.counted {
		forAll = s.begin(s.members[0], roster.Domain{}, len(onNode))
	}
	gone, sharers, awaited := t.goneBy(step), h.sharersBy(t, step), map[int32][]ending{}
	for slot, members := range onNode {
		awaited[slot] = h.inTheWay(forAll, slot, members, gone[slot], sharers)
	}
	if forAll != nil {
		s.end(forAll)
	}
	sharers = h.sharersInTheWay(found, awaited, sharers)

	held := &hold{arrangement: found, awaited: map[string][]types.UID{}}
	var lower, others []int64 // the ends of the pods that the gang might evict, and of the rest
	for slot, pods := range awaited {
		node := s.state.Name(slot)
		for _, e := range slices.Concat(pods, sharers) {
			if slices.Contains(held.awaited[node], e.pod.UID) {
				continue
			}
			held.awaited[node] = append(held.awaited[node], e.pod.UID)
			if h.mayEvict && e.pod.Priority < s.priority && !e.pod.Terminating {
				lower = append(lower, e.end)
			} else {
				others = append(others, e.end)
			}
		}
	}
	held.freed, held.start = lastEnd(slices.Concat(lower, others)), lastEnd(others)
	if len(others) == 0 && len(lower) > 0 {
		// The gang has not evicted them, so a rule spares some. That may be only the first to end.
		held.start = slices.Min(lower)
	}
	return held
}

// lastEnd returns the latest of some ends, or 0 if there is none or one is not known.
func lastEnd(ends []int64) int64 {
	if len(ends) == 0 || slices.Contains(ends, 0) {
		return 0
	}
	return slices.Max(ends)
}

// inTheWay returns those of a node's pods that must end before some members fit there. It lets the last to end stay.
// forAll, if not nil, is an attempt that speaks for every member. The sharers on other nodes are taken to be gone.
func (h *holding) inTheWay(forAll *attempt.Attempt, slot int32, members []*member, pods, sharers []ending) []ending {
	if len(pods) == 0 {
		return nil
	}
	s := h.search
	needed := make([]bool, len(pods))
	asked := map[*role]bool{}
	for _, m := range members {
		if asked[m.role] {
			continue
		}
		asked[m.role] = true
		a := forAll
		if a == nil {
			a = s.begin(m, roster.Domain{}, len(pods))
		}
		trial := a.Session.View.Trial(slot, func(pod *cluster.Pod) bool {
			return slices.ContainsFunc(pods, func(e ending) bool { return e.pod == pod })
		}, volumes.DetachUnused)
		for _, e := range sharers {
			if e.pod.Slot() != slot {
				trial.Remove(e.pod)
			}
		}
		for _, other := range members {
			if other != m {
				trial.Add(other.pod())
			}
		}
		for i, e := range slices.Backward(pods) {
			if trial.Add(e.pod); needed[i] || a.Filter.Judge(trial).Refuses() {
				trial.Remove(e.pod)
				needed[i] = true
			}
		}
		if a != forAll {
			s.end(a)
		}
	}
	var awaited []ending
	for i, e := range pods {
		if needed[i] {
			awaited = append(awaited, e)
		}
	}
	return awaited
}

// whatIsLeft keeps the part of an earlier hold that would still serve, or returns nil. It also says when that ends.
func (h *holding) whatIsLeft() (left *hold, end int64) {
	s := h.search
	var holders []*member
	var slots []int32
	for _, m := range s.members {
		if slot, exists := s.state.Slot(m.promised()); exists && m.had.Hold {
			holders, slots, end = append(holders, m), append(slots, slot), max(end, m.had.End)
		}
	}
	if end = cmp.Or(end, h.now.Add(partialHoldWait).Unix()); end <= h.now.Unix() {
		return nil, 0
	}

	t := h.timelineOf(slices.Compact(slices.Sorted(slices.Values(slots))))
	gone, start := t.goneBy(len(t.steps)-1), s.whatIf.Mark()
	for slot, pods := range gone {
		h.empty(slot, pods)
	}
	for i, m := range holders {
		s.place(m, pass{layout: layout{Domain: roster.Domain{Slots: slots[i : i+1]}}, pick: s.byFit})
	}
	found, placed := s.arrangementIn(layout{}), s.placed
	s.whatIf.RollBack(start)
	if placed == 0 {
		return nil, 0
	}
	left = h.holdOf(found, t, len(t.steps)-1)
	left.start = 0
	return left, end
}
