package attempt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// maxListedReasons keeps a pod's message readable when reasons name their nodes.
const maxListedReasons = 20

// summary words the refusals as kube-scheduler does. onlyErrors tells that no policy gave a real no.
func (f *Filter) summary() (message string, onlyErrors bool) {
	nodes := len(f.session.State.Live())
	if nodes == 0 {
		return "no nodes available to schedule pods", false
	}

	byReason := map[string]int{}
	byNote := map[*verdict.Note]int{}     // many nodes share a note, so its reasons are added up once
	failures := map[*verdict.Run]string{} // each policy's first error stands for all of them
	for _, e := range f.excluded {
		if e.nodes > 0 {
			byReason[e.reason] += e.nodes
		}
	}
	onlyErrors = len(byReason) == 0
	for _, r := range f.refused {
		if r.Note.Err == "" {
			byNote[r.Note]++
			continue
		}
		if failures[r.Run] == "" {
			failures[r.Run] = r.Messages()[0]
		}
		byReason[failures[r.Run]]++
	}
	for n, times := range byNote {
		for _, reason := range n.Reasons {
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
