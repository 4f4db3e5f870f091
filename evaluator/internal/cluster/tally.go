package cluster

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
)

// Bounds on the tallies kept up to date, which grow with the cluster; see memo.Scale.
// Past either, the less recently asked half is dropped.
const (
	maxTallies      = 4096
	maxTallyEntries = 1 << 20
)

// perNode holds a number for the nodes where it is not zero, packed so that it is quick to add up.
type perNode struct {
	slots  []int32
	values []int64         // parallel to slots
	at     map[int32]int32 // each slot's index in them
}

func (p *perNode) get(slot int32) int64 {
	if i, ok := p.at[slot]; ok {
		return p.values[i]
	}
	return 0
}

func (p *perNode) set(slot int32, value int64) {
	i, known := p.at[slot]
	switch {
	case known && value != 0:
		p.values[i] = value
	case known:
		p.remove(i)
	case value != 0:
		if p.at == nil {
			p.at = map[int32]int32{}
		}
		p.at[slot] = int32(len(p.slots))
		p.slots = append(p.slots, slot)
		p.values = append(p.values, value)
	}
}

// remove fills the place of entry i with the last one.
func (p *perNode) remove(i int32) {
	slot := p.slots[i]
	last := len(p.slots) - 1
	p.slots[i] = p.slots[last]
	p.values[i] = p.values[last]
	p.at[p.slots[i]] = i
	p.slots = p.slots[:last]
	p.values = p.values[:last]
	delete(p.at, slot)
}

// tally counts, node by node, the pods that one question picks. Each pod event updates it.
type tally struct {
	perNode
	key         string
	matchers    []matcher      // a pod must match all
	anchors     []lookup.Label // what it is indexed under
	terminating bool           // whether terminating pods count
	sum         string         // the resource to add up; empty for a head count
	groups      *groups        // nil without group_by
	summed      domainSums
	uncounted   podSet // pods that came before the tally, and that it has yet to reach
	version     uint64 // unique to this tally and its content
	lastAsked   uint64 // on the clock of tallies
}

// share returns what pod adds to the tally.
func (t *tally) share(s *State, pod *Pod) int64 {
	if _, later := t.uncounted[pod]; later || (pod.Terminating || pod.Preempted) && !t.terminating || !t.picks(s, pod) {
		return 0
	}
	if t.sum == "" {
		return 1
	}
	return pod.needs.request(t.sum)
}

// picks reports whether the question selects a pod.
func (t *tally) picks(s *State, pod *Pod) bool {
	return len(t.matchers) > 0 && !slices.ContainsFunc(t.matchers, func(m matcher) bool { return !m.matches(s, pod) })
}

func (t *tally) recount(s *State, pods []*Pod) (total int64) {
	for _, pod := range pods {
		total = facts.Plus(total, t.share(s, pod))
	}
	return total
}

type tallies struct {
	byKey   map[string]*tally
	index   lookup.Selectors[*tally]
	clock   uint64 // ticks at each use or change of a tally
	entries int    // the nodes that all tallies together have a number for
	nodes   int    // the size of cluster that the bounds are scaled to
	pods    podIndex
}

func newTallies() tallies {
	return tallies{byKey: map[string]*tally{}, index: lookup.Selectors[*tally]{}, pods: podIndex{}}
}

// noPods answers questions that have no selector.
var noPods = &tally{}

func (ts *tallies) tick() uint64 {
	ts.clock++
	return ts.clock
}

// find returns the tally for a question asked on behalf of a pod in namespace. A new one has to visit the existing
// pods. If that takes more visits than the allowance, find returns nil, and the next call goes on from there.
func (ts *tallies) find(s *State, q *facts.Question, namespace string, allowance int) *tally {
	matches := make([]facts.PodMatch, 0, 2)
	if q.Selector != nil {
		matches = append(matches, inNamespace(q.PodMatch, namespace))
	}
	for _, match := range q.AllOf {
		matches = append(matches, inNamespace(match, namespace))
	}
	if len(matches) == 0 {
		return noPods
	}
	key := facts.AppendText(facts.AppendBool(make([]byte, 0, 128), q.IncludeTerminating), q.Sum)
	key = facts.AppendText(key, q.GroupBy)
	for i := range matches {
		key = facts.AppendWhole(key, facts.Of(&matches[i]))
	}
	t := ts.byKey[string(key)]
	if t == nil {
		t = &tally{key: string(key), terminating: q.IncludeTerminating, sum: q.Sum, version: ts.tick()}
		t.groups = newGroups(q.GroupBy)
		for _, match := range matches {
			t.matchers = append(t.matchers, newMatcher(match))
		}
		if !ts.start(s, t, &allowance) {
			return nil
		}
	}
	t.lastAsked = ts.tick()
	if t.uncounted != nil && !drain(&t.uncounted, &allowance, func(pod *Pod) { ts.count(s, t, pod, +1) }) {
		return nil
	}
	return t
}

// start keeps a new tally up to date from now on. It counts the existing pods, or as many as the allowance lets it.
func (ts *tallies) start(s *State, t *tally, allowance *int) (started bool) {
	t.anchors = lookup.Anchors(t.matchers[0].labels)
	sets, indexed := ts.pods.candidates(s, t.matchers[0], t.anchors, allowance)
	if !indexed {
		return false
	}
	later := podSet{}
	for _, pods := range sets {
		if len(pods) > *allowance {
			maps.Copy(later, pods)
			continue
		}
		*allowance -= len(pods)
		for pod := range pods {
			ts.count(s, t, pod, +1)
		}
	}
	t.uncounted = later
	ts.byKey[t.key] = t
	ts.index.Add(t, t.anchors)
	return true
}

// account updates the tallies after pod came (+1) or went (-1).
func (ts *tallies) account(s *State, pod *Pod, sign int) {
	if sign > 0 {
		ts.pods.add(pod)
	} else {
		ts.pods.remove(pod)
	}
	for t := range ts.index.Candidates(pod.Labels) {
		ts.count(s, t, pod, sign)
		delete(t.uncounted, pod)
	}
}

func (ts *tallies) count(s *State, t *tally, pod *Pod, sign int) {
	share := t.share(s, pod)
	if share == 0 {
		return
	}
	value := t.get(pod.node.slot)
	switch {
	case sign > 0:
		value = facts.Plus(value, share)
	case value == math.MaxInt64: // a sum that has saturated cannot be subtracted from
		value = t.recount(s, pod.node.pods)
	default:
		value -= share
	}
	ts.entries -= len(t.slots)
	t.set(pod.node.slot, value)
	ts.entries += len(t.slots)
	t.regroup(s, pod, int64(sign)*share)
	t.version = ts.tick()
}

// trim keeps the tallies within bounds. A dropped one stays right until the state
// next changes, which is as long as a View that uses it is valid.
func (ts *tallies) trim() {
	if len(ts.byKey) <= memo.Scale(maxTallies, ts.nodes) && ts.entries <= memo.Scale(maxTallyEntries, ts.nodes) {
		return
	}
	byAge := slices.Collect(maps.Values(ts.byKey))
	slices.SortFunc(byAge, func(a, b *tally) int { return cmp.Compare(a.lastAsked, b.lastAsked) })
	for _, t := range byAge[:len(byAge)/2] {
		ts.drop(t)
	}
	inUse := map[string]bool{}
	for anchor := range ts.index {
		inUse[anchor.Key] = true
	}
	ts.pods.keepKeys(inUse)
}

func (ts *tallies) dropThoseSelectingNamespaces() {
	selectsNamespaces := func(m matcher) bool { return m.namespaceLabels != nil && !m.namespaceLabels.Empty() }
	for _, t := range ts.byKey {
		if slices.ContainsFunc(t.matchers, selectsNamespaces) {
			ts.drop(t)
		}
	}
}

func (ts *tallies) drop(t *tally) {
	t.version = ts.tick() // for those who watch it
	delete(ts.byKey, t.key)
	ts.index.Remove(t, t.anchors)
	ts.entries -= len(t.slots)
}
