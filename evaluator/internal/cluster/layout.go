package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
)

// layouts caches how Node objects fall into domains and which of them a question
// admits. Each entry catches up with the changed nodes when it is next used.
type layouts struct {
	topologies *memo.Cache[*topology]
	scopes     *memo.Cache[*scope]
	amounts    *memo.Cache[*amountColumn]
	changed    []int32 // scratch space
	key        []byte  // scratch space
}

func newLayouts() layouts {
	return layouts{
		topologies: memo.New(16<<20, func(t *topology) int { return t.Bytes() }),
		amounts:    memo.New(8<<20, func(c *amountColumn) int { return 8 * len(c.values) }),
		scopes:     memo.New(4<<20, func(c *scope) int { return len(c.admits) + 512 }),
	}
}

// topology numbers the values of one node label. Class is a node's domain.
type topology struct {
	intern.Column
	synced Stamp
}

// topology returns the domains of a node label. With an empty key, all nodes are in one domain.
func (s *Nodes) topology(key string) *topology {
	t, known := s.layouts.topologies.Get([]byte(key))
	if !known {
		t = &topology{}
	}
	t.Grow(len(s.slots))
	s.layouts.changed = s.ChangedObjects(s.layouts.changed[:0], t.synced)
	for _, slot := range s.layouts.changed {
		value, has := "", s.Exists(slot)
		if has && key != "" {
			value, has = s.slots[slot].object.Labels[key]
		}
		if has {
			t.Set(slot, []byte(value))
		} else {
			t.Clear(slot)
		}
	}
	t.synced = Stamp{Objects: s.objectLog.now}
	if !known {
		s.layouts.topologies.Put([]byte(key), t)
	}
	return t
}

// SplitByLabel groups some nodes by their value of a label, and leaves out those that lack it.
// Each group keeps the order of slots.
func (s *Nodes) SplitByLabel(slots []int32, key string) (groups [][]int32) {
	domains := s.topology(key).Class
	groupOf := map[int32]int{}
	for _, slot := range slots {
		if domains[slot] == intern.None {
			continue
		}
		group, known := groupOf[domains[slot]]
		if !known {
			group = len(groups)
			groupOf[domains[slot]] = group
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], slot)
	}
	return groups
}

// scope is the set of existing nodes within a question's limits.
type scope struct {
	admits []bool // by slot
	test   func(*corev1.Node) bool
	synced Stamp
	totals map[totalsKey]nodeTotals // cleared when a node changes
	// narrower is what without last returned, and leftOut its argument. A change to a node drops it.
	narrower *scope
	leftOut  []int32
}

// maxTotals bounds the entries of scope.totals.
const maxTotals = 16

// totalsKey holds the topology itself, since one that is built again may number its domains differently.
type totalsKey struct {
	topology *topology
	resource string
}

// nodeTotals is the part of an answer that does not depend on pods.
type nodeTotals struct {
	domains, nodes, allocatable int64
	byDomain                    []int64 // allocatable
}

func (s *Nodes) scope(q *facts.Question, pod *corev1.Pod) *scope {
	key := appendScopeKey(make([]byte, 0, 64), q, pod)
	c, known := s.layouts.scopes.Get(key)
	if !known {
		c = &scope{test: nodeTest(q, pod), totals: map[totalsKey]nodeTotals{}}
	}
	c.admits = append(c.admits, make([]bool, len(s.slots)-len(c.admits))...)
	s.layouts.changed = s.ChangedObjects(s.layouts.changed[:0], c.synced)
	for _, slot := range s.layouts.changed {
		c.admits[slot] = s.Exists(slot) && c.test(s.slots[slot].object)
	}
	if len(s.layouts.changed) > 0 || len(c.totals) > maxTotals {
		clear(c.totals)
		c.narrower = nil
	}
	c.synced = Stamp{Objects: s.objectLog.now}
	if !known {
		s.layouts.scopes.Put(key, c)
	}
	return c
}

// without returns a copy that leaves out some nodes. It is good until the state changes.
func (c *scope) without(slots []int32) *scope {
	if c.narrower != nil && len(c.narrower.totals) <= maxTotals && slices.Equal(c.leftOut, slots) {
		return c.narrower
	}
	c.narrower, c.leftOut = &scope{admits: slices.Clone(c.admits), totals: map[totalsKey]nodeTotals{}}, slots
	for _, slot := range slots {
		c.narrower.admits[slot] = false
	}
	return c.narrower
}

func appendScopeKey(key []byte, q *facts.Question, pod *corev1.Pod) []byte {
	key = facts.AppendWhole(key, facts.Of(q.NodeSelector))
	key = facts.AppendBool(key, q.HonorNodeAffinity)
	if q.HonorNodeAffinity {
		key = appendNodeAffinity(key, pod)
	}
	return facts.Shorten(key, 0)
}

func appendNodeAffinity(key []byte, pod *corev1.Pod) []byte {
	key = facts.AppendWhole(key, facts.Of(&metav1.LabelSelector{MatchLabels: pod.Spec.NodeSelector}))
	required := requiredNodeAffinity(pod)
	return facts.AppendWhole(facts.AppendBool(key, required != nil), facts.Of(required))
}

func appendTolerations(key []byte, pod *corev1.Pod) []byte {
	for i := range pod.Spec.Tolerations {
		key = facts.AppendWhole(key, facts.Of(&pod.Spec.Tolerations[i]))
	}
	return append(key, 0)
}

func requiredNodeAffinity(pod *corev1.Pod) *corev1.NodeSelector {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// nodeTest keeps no reference to the pod, since it is cached.
func nodeTest(q *facts.Question, pod *corev1.Pod) func(*corev1.Node) bool {
	selector := labels.Everything()
	if q.NodeSelector != nil {
		selector = lookup.Compile(q.NodeSelector)
	}
	var affinity nodeaffinity.RequiredNodeAffinity
	var only []string
	if q.HonorNodeAffinity {
		affinity = nodeaffinity.GetRequiredNodeAffinity(pod)
		only = pinnedTo(requiredNodeAffinity(pod))
	}
	return func(n *corev1.Node) bool {
		if only != nil && !slices.Contains(only, n.Name) || !selector.Matches(labels.Set(n.Labels)) {
			return false
		}
		allowed, _ := affinity.Match(n) // a malformed term matches nothing
		return allowed
	}
}

// pinnedTo returns the only names that a DaemonSet pod's affinity can match, and
// nil for other selectors. It saves the full match on every other node.
func pinnedTo(selector *corev1.NodeSelector) []string {
	if selector == nil || len(selector.NodeSelectorTerms) != 1 {
		return nil
	}
	for _, field := range selector.NodeSelectorTerms[0].MatchFields {
		if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn {
			return field.Values
		}
	}
	return nil
}

func (s *State) totalsOf(c *scope, t *topology, q *facts.Question) nodeTotals {
	key := totalsKey{t, cmp.Or(q.Sum, podSlot)}
	result, known := c.totals[key]
	if known {
		return result
	}
	seen := make([]bool, t.Classes())
	result.byDomain = make([]int64, t.Classes())
	for slot, admitted := range c.admits {
		if !admitted || t.Class[slot] == intern.None {
			continue
		}
		result.nodes++
		offered, _ := s.Room(int32(slot), key.resource)
		result.allocatable = facts.Plus(result.allocatable, offered)
		domain := t.Class[slot]
		result.byDomain[domain] = facts.Plus(result.byDomain[domain], offered)
		if !seen[domain] {
			seen[domain] = true
			result.domains++
		}
	}
	c.totals[key] = result
	return result
}
