package policytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// These stand in perNode for the pods that found no node, and those that lost theirs.
const (
	pendingKey = "pending"
	evictedKey = "evicted"
)

// expectation has pod or selector, and at least one of the rest.
type expectation struct {
	at       place
	pod      string // name or namespace/name
	selector labels.Selector

	nodes   []string
	pending []string // parts of the message; nil if not expected
	perNode map[string]int
	evicts  []string // names; nil if not expected
}

func (c *Case) addExpectation(item fragment) error {
	e := expectation{at: c.at.of(item)}
	fields, err := e.at.fields(item, "pod", "pods", "node", "pending", "perNode", "evicts")
	if err != nil {
		return err
	}
	for _, field := range fields {
		if err := e.parseField(field); err != nil {
			return err
		}
	}
	switch {
	case (e.pod == "") == (e.selector == nil):
		return e.at.errorf("give either pod, a name, or pods, a label selector")
	case len(e.nodes) == 0 && e.pending == nil && e.perNode == nil && e.evicts == nil:
		return e.at.errorf("say what to expect: node, pending, perNode or evicts")
	case e.nodes != nil && e.pending != nil && e.perNode == nil:
		return e.at.errorf("a pod is either on a node or pending; give one of the two")
	}
	c.expect = append(c.expect, e)
	return nil
}

func (e *expectation) parseField(field fragment) (err error) {
	switch field.Key() {
	case "pod":
		e.pod, err = e.at.text(field)
	case "pods":
		if e.selector, err = parseSelector(field); err != nil {
			return e.at.of(field).errorf("pods: %v", err)
		}
	case "node":
		e.nodes, err = e.at.texts(field)
	case "pending":
		e.pending, err = e.at.texts(field)
	case "evicts":
		e.evicts, err = e.at.texts(field)
	case "perNode":
		var members []fragment
		members, err = e.at.fields(field)
		e.perNode = map[string]int{}
		for _, member := range members {
			text, _ := member.Text()
			if e.perNode[member.Key()], err = strconv.Atoi(text); err != nil {
				return e.at.of(member).errorf("expected a number of pods, found %s", member)
			}
		}
	}
	return err
}

// parseSelector takes kubectl's form, a map of labels, or a LabelSelector.
func parseSelector(field fragment) (labels.Selector, error) {
	if text, ok := field.Text(); ok {
		return labels.Parse(text)
	}
	if _, ok := field.Members(); !ok {
		return nil, fmt.Errorf("expected a label selector such as app=web, found %s", field)
	}
	text, err := json.Marshal(field.Plain())
	if err != nil {
		return nil, err
	}
	var selector metav1.LabelSelector
	if json.Unmarshal(text, &selector.MatchLabels) != nil {
		selector = metav1.LabelSelector{}
		decoder := json.NewDecoder(strings.NewReader(string(text)))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&selector); err != nil {
			return nil, fmt.Errorf("expected a label selector such as app=web: %w", err)
		}
	}
	return metav1.LabelSelectorAsSelector(&selector)
}

func (e expectation) picks(o simulate.Outcome) bool {
	if e.selector != nil {
		return e.selector.Matches(labels.Set(o.Pod.Labels))
	}
	return e.pod == o.Pod.Name || e.pod == o.Pod.Namespace+"/"+o.Pod.Name
}

// check returns the first way in which the pods differ from what is expected.
func (e expectation) check(all []simulate.Outcome) error {
	pods := slices.DeleteFunc(slices.Clone(all), func(o simulate.Outcome) bool { return !e.picks(o) })
	switch {
	case len(pods) == 0 && e.selector != nil:
		return e.at.errorf("no pod has the labels %s", e.selector)
	case len(pods) == 0:
		return e.at.errorf("there is no pod %s; the pods are %s", e.pod, someNames(all))
	case len(pods) > 1 && e.selector == nil:
		return e.at.errorf("several namespaces have a pod %s; write NAMESPACE/%[1]s", e.pod)
	}
	if err := cmp.Or(e.checkEvictions(pods), e.checkCounts(pods)); err != nil {
		return err
	}
	for _, o := range pods {
		if err := e.checkPod(o); err != nil {
			return err
		}
	}
	return nil
}

// checkPod lets perNode, if it is given, decide how many pods are pending.
func (e expectation) checkPod(o simulate.Outcome) error {
	wanted := strings.Join(e.nodes, " or ")
	switch {
	case o.Node != "" && e.nodes != nil && !slices.Contains(e.nodes, o.Node):
		return e.at.errorf("pod %s is on %s, expected %s", o.Pod.Name, o.Node, wanted)
	case o.Node != "" && e.pending != nil && e.perNode == nil:
		return e.at.errorf("pod %s is on %s, expected it to stay pending", o.Pod.Name, o.Node)
	case o.Node != "":
		return nil
	case o.EvictedFrom != "" && e.perNode == nil && (e.nodes != nil || e.pending != nil):
		return e.at.errorf("pod %s was %s", o.Pod.Name, o.Message)
	case o.EvictedFrom != "":
		return nil
	case e.nodes != nil && e.perNode == nil:
		return e.at.errorf("pod %s is pending, expected it on %s: %s", o.Pod.Name, wanted, o.Message)
	}
	for _, part := range e.pending {
		if !strings.Contains(o.Message, part) {
			return e.at.errorf("pod %s is pending, but its message lacks %q: %s", o.Pod.Name, part, o.Message)
		}
	}
	return nil
}

func (e expectation) checkEvictions(pods []simulate.Outcome) error {
	if e.evicts == nil {
		return nil
	}
	var got []string
	for _, victim := range simulate.Evictions(pods) {
		name := victim.Namespace + "/" + victim.Name
		if !slices.Contains(e.evicts, name) {
			name = victim.Name
		}
		got = append(got, name)
	}
	slices.Sort(got)
	if want := slices.Sorted(slices.Values(e.evicts)); !slices.Equal(got, want) {
		return e.at.errorf("the pods evicted for %s are %v, expected %v", someNames(pods), got, want)
	}
	return nil
}

func (e expectation) checkCounts(pods []simulate.Outcome) error {
	if e.perNode == nil {
		return nil
	}
	got, want, why := map[string]int{}, maps.Clone(e.perNode), ""
	maps.DeleteFunc(want, func(_ string, n int) bool { return n == 0 })
	for _, o := range pods {
		if o.EvictedFrom != "" {
			o.Node = evictedKey
		} else if o.Node == "" {
			o.Node, why = pendingKey, ": "+o.Message
		}
		got[o.Node]++
	}
	if maps.Equal(got, want) {
		return nil
	}
	return e.at.errorf("the pods are spread as %s, expected %s%s", showCounts(got), showCounts(want), why)
}

func showCounts(counts map[string]int) string {
	var parts []string
	for _, node := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s: %d", node, counts[node]))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func someNames(pods []simulate.Outcome) string {
	const most = 8
	var names []string
	for _, o := range pods[:min(len(pods), most)] {
		names = append(names, o.Pod.Name)
	}
	if len(pods) > most {
		names = append(names, "...")
	}
	return "[" + strings.Join(names, " ") + "]"
}
