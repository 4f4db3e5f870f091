package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// maxListedReasons keeps a pod's message readable when reasons name their nodes.
const maxListedReasons = 20

// refusal is the first policy's no to a node.
type refusal struct {
	slot int32
	run  *run
	note *note
}

// exclusion counts the nodes that a policy's node_names left out.
type exclusion struct {
	run   *run
	nodes int
}

func (r *run) outsideReason() string {
	return cmp.Or(r.outside, "node(s) didn't satisfy policy "+r.Name)
}

// admits reports whether the policy's node_names, if it has any, include this one.
func (r *run) admits(name string) bool {
	_, found := slices.BinarySearch(r.names, name)
	return found || !r.limited
}

// filter returns those of slots that pass every enforced policy, and records why the
// others did not. The result is valid until the next call.
func (a *attempt) filter(slots []int32) []int32 {
	rows := a.scratch.rows[:0]
	copied := false
	for _, r := range a.runs {
		if r.enforced() && r.limited {
			rows = a.narrow(r, rows[:0], slots)
			copied = true
			a.excluded = append(a.excluded, exclusion{r, len(slots) - len(rows)})
			slots = rows
		}
	}
	if !copied {
		rows = append(rows, slots...)
	}
	a.scratch.rows = rows
	for _, r := range a.runs {
		if r.enforced() && len(rows) > 0 {
			rows = a.deny(r, rows, func(slot int32, n *note) { a.refuse(refusal{slot, r, n}) })
		}
	}
	return a.holdRoom(rows, a.refuse)
}

func (a *attempt) refuse(r refusal) {
	a.refused = append(a.refused, r)
	a.timedOut = a.timedOut || r.note.timedOut
}

// narrow appends to rows, which may share slots' memory, those of slots that r names.
func (a *attempt) narrow(r *run, rows, slots []int32) []int32 {
	if len(slots) < len(a.state.Live()) {
		for _, slot := range slots {
			if r.admits(a.state.Name(slot)) {
				rows = append(rows, slot)
			}
		}
		return rows
	}
	for _, name := range r.names {
		if slot, ok := a.state.Slot(name); ok {
			rows = append(rows, slot)
		}
	}
	slices.Sort(rows)
	return rows
}

// deny removes from rows, in place, the nodes that one policy refuses.
func (a *attempt) deny(r *run, rows []int32, refuse func(slot int32, n *note)) []int32 {
	rule := r.Rules[policy.Deny]
	if r.broken != nil {
		for _, slot := range rows {
			refuse(slot, r.broken)
		}
		return rows[:0]
	}
	if rule == nil || len(rows) == 0 {
		return rows
	}
	results := a.judgeNodes(func(same result) bool { return same.note == nil }, r, rule, rows)
	if results == nil { // every node passes
		return rows
	}
	kept := 0
	for i := range results {
		result := &results[i]
		if result.note == nil || !result.note.refuses() {
			rows[kept] = rows[i]
			kept++
			continue
		}
		if result.note.err != "" {
			a.report(r, policy.Deny, a.state.Name(rows[i]), result.note.err)
		}
		refuse(rows[i], result.note)
	}
	return rows[:kept]
}

func failure(r *run, n *note) string { return fmt.Sprintf("policy %s failed: %s", r.Name, n.err) }

// summary words the refusals as kube-scheduler does. onlyErrors tells that no policy gave a real no.
func (a *attempt) summary() (message string, onlyErrors bool) {
	nodes := len(a.state.Live())
	if nodes == 0 {
		return "no nodes available to schedule pods", false
	}
	byReason := map[string]int{}
	byNote := map[*note]int{}     // many nodes share a note, so its reasons are added up once
	failures := map[*run]string{} // each policy's first error stands for all of them
	for _, e := range a.excluded {
		if e.nodes > 0 {
			byReason[e.run.outsideReason()] += e.nodes
		}
	}
	onlyErrors = len(byReason) == 0
	for _, r := range a.refused {
		if r.note.err == "" {
			byNote[r.note]++
			continue
		}
		if failures[r.run] == "" {
			failures[r.run] = failure(r.run, r.note)
		}
		byReason[failures[r.run]]++
	}
	for n, times := range byNote {
		for _, reason := range n.reasons {
			byReason[reason] += times
		}
	}
	return unavailable(nodes, byReason), onlyErrors && len(byNote) == 0
}

// unavailable lists the most frequent reasons, each with the number of nodes that it holds for.
func unavailable(nodes int, byReason map[string]int) string {
	maps.DeleteFunc(byReason, func(_ string, times int) bool { return times == 0 })
	reasons := slices.SortedFunc(maps.Keys(byReason), func(a, b string) int {
		return cmp.Or(cmp.Compare(byReason[b], byReason[a]), cmp.Compare(a, b))
	})
	var items []string
	for _, reason := range reasons[:min(len(reasons), maxListedReasons)] {
		items = append(items, fmt.Sprint(byReason[reason], " ", reason))
	}
	slices.Sort(items)
	more := len(reasons) - len(items)
	if more > 0 {
		items = append(items, fmt.Sprintf("and %d more reasons", more))
	}
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, strings.Join(items, ", "))
}
