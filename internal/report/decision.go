package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

var unscoredReasons = map[string]string{
	evaluator.OnlyNode:   "the only feasible node",
	evaluator.Nomination: "where room was held for the pod",
	evaluator.GangFit:    "where the pod's gang fitted",
}

// recordedFacts sums up a bound pod's annotation, if it has one.
func recordedFacts(bound *simulate.Bound) []fact {
	const name = "Recorded"
	record := bound.Decision
	switch {
	case bound.DecisionError != "":
		return []fact{{name, "the annotation " + evaluator.DecisionAnnotation + " cannot be read: " + bound.DecisionError}}
	case record == nil:
		return nil
	}
	node := cmp.Or(record.Node, bound.Node)
	if record.Unscored != "" {
		return []fact{{name, fmt.Sprintf("%s, %s; no score was run", node, cmp.Or(unscoredReasons[record.Unscored], record.Unscored))}}
	}
	text := fmt.Sprintf("%s, with a total of %d, of %s", node, record.Total, plural(record.Feasible, "feasible node"))
	if second := record.RunnerUp; second != nil {
		text += fmt.Sprintf("; the runner-up was %s, with %d", second.Node, second.Total)
	}
	return []fact{{name, text}}
}

// recordedSection lists the scores in a bound pod's annotation. bound may be nil.
func recordedSection(bound *simulate.Bound) section {
	if bound == nil || bound.Decision == nil {
		return section{}
	}
	record := bound.Decision
	s := section{Title: "Weighted scores recorded at the bind", Head: []string{"Policy", "Winner", "Runner-up"}}
	for _, policy := range slices.Sorted(maps.Keys(record.Scores)) {
		second := ""
		if record.RunnerUp != nil {
			second = fmt.Sprint(record.RunnerUp.Scores[policy])
		}
		s.Rows = append(s.Rows, textRow(policy, fmt.Sprint(record.Scores[policy]), second))
	}
	if record.Omitted > 0 {
		s.Note = fmt.Sprintf("... and %d more, for which the annotation had no room.", record.Omitted)
	}
	return s
}
