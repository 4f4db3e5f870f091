package cluster

import (
	"encoding/binary"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// termKind is one of the four lists of a pod's affinity to other pods.
type termKind uint8

const (
	requiredAffinity termKind = iota
	requiredAntiAffinity
	preferredAffinity
	preferredAntiAffinity
	termKinds
)

// termFields names each kind's field in facts.SelectedBy.
var termFields = [termKinds]string{
	requiredAffinity:      "required_affinity",
	requiredAntiAffinity:  "required_anti_affinity",
	preferredAffinity:     "preferred_affinity",
	preferredAntiAffinity: "preferred_anti_affinity",
}

// podTerm is one affinity term of one pod.
type podTerm struct {
	kind        termKind
	weight      int64 // 1 for a required term
	topologyKey string
	match       facts.PodMatch
}

func termsOf(pod *corev1.Pod) (terms []podTerm) {
	add := func(kind termKind, weight int32, t *corev1.PodAffinityTerm) {
		if t.LabelSelector != nil && t.TopologyKey != "" && weight > 0 {
			match := facts.PodMatch{Selector: t.LabelSelector, Namespaces: t.Namespaces, NamespaceSelector: t.NamespaceSelector}
			terms = append(terms, podTerm{kind, int64(weight), t.TopologyKey, inNamespace(match, pod.Namespace)})
		}
	}
	addAll := func(hard, soft termKind, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			add(hard, 1, &required[i])
		}
		for i := range preferred {
			add(soft, preferred[i].Weight, &preferred[i].PodAffinityTerm)
		}
	}
	if pod.Spec.Affinity == nil {
		return nil
	}
	if a := pod.Spec.Affinity.PodAffinity; a != nil {
		addAll(requiredAffinity, preferredAffinity,
			a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := pod.Spec.Affinity.PodAntiAffinity; a != nil {
		addAll(requiredAntiAffinity, preferredAntiAffinity,
			a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

func (t *podTerm) key() []byte {
	key := facts.AppendText(append(make([]byte, 0, 128), byte(t.kind)), t.topologyKey)
	return facts.AppendWhole(key, facts.Of(&t.match))
}

// term is one distinct affinity term, with its weight on each node. Replicas share it.
type term struct {
	perNode
	matcher
	kind        termKind
	topologyKey string
	anchors     []lookup.Label
	version     uint64 // unique to this term and its content
}

type terms struct {
	byKey map[string]*term
	index lookup.Selectors[*term]
	clock uint64
}

// account updates the terms after pod came (+1) or went (-1).
func (ts *terms) account(pod *Pod, sign int) {
	for i := range pod.terms {
		own := &pod.terms[i]
		key := own.key()
		t := ts.byKey[string(key)]
		if t == nil {
			t = &term{matcher: newMatcher(own.match), kind: own.kind, topologyKey: own.topologyKey}
			t.anchors = lookup.Anchors(t.labels)
			ts.byKey[string(key)] = t
			ts.index.Add(t, t.anchors)
		}
		ts.clock++
		t.version = ts.clock
		t.set(pod.node.slot, t.get(pod.node.slot)+int64(sign)*own.weight)
		if len(t.slots) == 0 {
			delete(ts.byKey, string(key))
			ts.index.Remove(t, t.anchors)
		}
	}
}

// termSum is the weight, in each domain of one topology, of one kind of term that selects the view's pod.
type termSum struct {
	kind     termKind
	key      string
	topology *topology
	byDomain []int64
}

// selecting finds the other pods' terms that select the view's pod, once.
func (v *View) selecting() []termSum {
	if v.selected {
		return v.selections
	}
	v.selected = true
	v.selections = v.selections[:0]
	v.termVersions = v.termVersions[:0]
	for t := range v.state.terms.index.Candidates(v.pod.Labels) {
		if !t.matches(v.state, v.pod) {
			continue
		}
		s := v.selection(t.kind, t.topologyKey)
		for i, slot := range t.slots {
			if domain := s.topology.Class[slot]; domain != intern.None {
				s.byDomain[domain] += t.values[i]
			}
		}
		v.termVersions = append(v.termVersions, t.version)
	}
	v.selectExpected()
	return v.selections
}

// selection returns the sum for a kind of term and a topology, and starts one if there is none.
func (v *View) selection(kind termKind, key string) termSum {
	at := slices.IndexFunc(v.selections, func(s termSum) bool { return s.kind == kind && s.key == key })
	if at < 0 {
		topology := v.state.topology(key)
		at = len(v.selections)
		v.selections = append(v.selections, termSum{kind, key, topology, v.Zeros(topology.Classes())})
	}
	return v.selections[at]
}

type termWeights [termKinds]int64

func (w termWeights) facts() facts.SelectedBy {
	return facts.SelectedBy{
		RequiredAffinity: w[requiredAffinity], RequiredAntiAffinity: w[requiredAntiAffinity],
		PreferredAffinity: w[preferredAffinity], PreferredAntiAffinity: w[preferredAntiAffinity],
	}
}

// selectedByOn sums the terms that select the view's pod in the domains of n.
func (v *View) selectedByOn(n *node) facts.SelectedBy {
	var weights termWeights
	if n.trial != nil {
		weights = n.trial.termChange
	}
	for _, s := range v.selecting() {
		if domain := s.topology.Class[n.slot]; domain != intern.None {
			weights[s.kind] += s.byDomain[domain]
		}
	}
	return weights.facts()
}

// EachSelectedBy visits a column, parallel to slots, for each field of selected_by
// that reads covers. A nil column is all zeros.
func (v *View) EachSelectedBy(reads *facts.Reads, slots []int32, visit func(facts.Path, []int64)) {
	for kind, field := range termFields {
		if !reads.Reaches(facts.Path{{Name: "selected_by"}, {Name: field}}) {
			continue
		}
		var column []int64
		for _, s := range v.selecting() {
			if s.kind != termKind(kind) {
				continue
			}
			if column == nil {
				column = v.Zeros(len(slots))
			}
			for i, slot := range slots {
				if domain := s.topology.Class[slot]; domain != intern.None {
					column[i] += s.byDomain[domain]
				}
			}
		}
		visit(facts.Path{{Name: "selected_by"}, {Name: field}}, column)
	}
}

// appendTermVersions appends a value that changes when a term that selects the pod does, or a node changes its domain.
func (v *View) appendTermVersions(key []byte) []byte {
	if len(v.selecting()) == 0 {
		return append(key, 0)
	}
	slices.Sort(v.termVersions)
	for _, version := range v.termVersions {
		key = binary.AppendUvarint(key, version)
	}
	return binary.AppendUvarint(append(key, 0), v.state.objectLog.now)
}

// weightOf returns what one pod adds to selected_by on n. A pod that has no node is taken to be on n.
func (v *View) weightOf(pod *Pod, n *node) (weights termWeights) {
	for i := range pod.terms {
		own := &pod.terms[i]
		domain, has := n.object.Labels[own.topologyKey]
		if pod.node != nil && pod.node != n {
			has = has && pod.node.object != nil && pod.node.object.Labels[own.topologyKey] == domain
		}
		if !has {
			continue
		}
		shared := v.state.terms.byKey[string(own.key())]
		if shared == nil { // the pod is only nominated, so its terms are not indexed
			shared = &term{matcher: newMatcher(own.match)}
		}
		if shared.matches(v.state, v.pod) {
			weights[own.kind] += own.weight
		}
	}
	return weights
}
