package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// What a terminal shows without Options.All.
const (
	mostScoreGroups     = 6
	mostRemarksOfPolicy = 10
)

// Explanation prints why a pod goes where it goes. A node, if named, is the only one listed.
func Explanation(w io.Writer, opts Options, x *simulate.Explanation, node string) error {
	p := page{Title: "Pod " + x.Namespace + "/" + x.Name, Facts: explanationFacts(x)}
	if node != "" {
		x = narrow(x, node)
	}
	if opts.Format.IsData() {
		return Data(w, opts.Format, x)
	}
	all := opts.All || opts.Format == HTML || node != ""
	remarks := func(title, verb string, of func(evaluator.NodeVerdict) []evaluator.Remark) section {
		return remarkSection(title, verb, groupRemarks(x.Nodes, of), all, opts.All)
	}
	prints := remarks("Print output", "Output", func(n evaluator.NodeVerdict) []evaluator.Remark { return n.Prints })
	for _, remark := range slices.Backward(x.Prints) {
		prints.Rows = slices.Insert(prints.Rows, 0, textRow("<any>", remark.Policy, remark.Message))
	}
	if opts.Format == HTML {
		p.Sections = []section{
			errorSection(x), evictionSection(x.Evictions), sparedSection(x.Spared),
			recordedSection(x.Bound), heatMap("Nodes and policies", x), deviceScoreSection(x),
			poolSection(x.Pools), prints, usageSection("Utilisation before and after", x.Usage),
		}
		return p.writeHTML(w)
	}
	p.Facts = append([]fact{{"Pod", x.Namespace + "/" + x.Name}}, append(p.Facts, fact{"Policies", cmp.Or(strings.Join(x.Policies, ", "), "none applies")})...)
	p.Sections = []section{
		errorSection(x), evictionSection(x.Evictions), sparedSection(x.Spared),
		recordedSection(x.Bound), scoreSection(x, opts.All), deviceScoreSection(x),
		remarks("Denied", "Reason", func(n evaluator.NodeVerdict) []evaluator.Remark { return n.Denials }),
		remarks("Would be denied by policies in audit mode", "Reason", func(n evaluator.NodeVerdict) []evaluator.Remark { return n.Audits }),
		poolSection(x.Pools), prints,
	}
	_, err := io.WriteString(w, p.text())
	return err
}

func narrow(whole *simulate.Explanation, node string) *simulate.Explanation {
	x := *whole
	x.Nodes = slices.DeleteFunc(slices.Clone(x.Nodes), func(n evaluator.NodeVerdict) bool { return n.Name != node })
	x.Usage = slices.DeleteFunc(slices.Clone(x.Usage), func(u simulate.Usage) bool { return u.Node != node })
	return &x
}

func explanationFacts(x *simulate.Explanation) []fact {
	var facts []fact
	if x.Bound != nil {
		under := "with no revision recorded"
		if x.Bound.Revision != "" {
			under = "under revision " + x.Bound.Revision
		}
		facts = append(facts, fact{"Bound", fmt.Sprintf("to %s, %s; judged here as if it were placed now", x.Bound.Node, under)})
		facts = append(facts, recordedFacts(x.Bound)...)
	}
	facts = append(facts, moveFacts(x.Move)...)
	if x.Held != "" {
		facts = append(facts, fact{"Held", x.Held})
	}
	if x.Line != nil {
		facts = append(facts, fact{"In line", fmt.Sprintf("%d of %d; a gang takes one place", x.Line.Place, x.Line.Of)})
	}
	if x.Nominated != "" {
		facts = append(facts, fact{"Nominated", "to " + x.Nominated + ", which wins if it is feasible"})
	}
	if x.Gang != nil {
		facts = append(facts, gangFacts(x.Gang)...)
	}
	if x.Winner != "" && x.Message != "" {
		facts = append(facts, fact{"Message", x.Message})
	}
	winner, feasible := "none; "+x.Message, 0
	for _, node := range x.Nodes {
		if node.Feasible {
			feasible++
		}
		if node.Name == x.Winner {
			winner = fmt.Sprintf("%s, with a total of %d", node.Name, node.Total)
		}
	}
	if x.Tied > 1 {
		winner += fmt.Sprintf(" (tied with %s; the scheduler picks at random)", plural(x.Tied-1, "other node"))
	}
	facts = append(facts, fact{"Winner", winner}, fact{"Feasible", fmt.Sprintf("%d of %s", feasible, plural(len(x.Nodes), "node"))})
	if len(x.Devices) > 0 {
		facts = append(facts, deviceFact(x.Devices))
	}
	for _, m := range x.Room {
		facts = append(facts, fact{"Makes room",
			fmt.Sprintf("policy %s would move %s/%s from %s to %s", m.Policy, m.Namespace, m.Name, m.From, m.To)})
	}
	if len(x.Evictions) > 0 {
		room := "for the gang"
		if x.Gang == nil || !x.Gang.Waits {
			room = "on " + x.Evictions[0].Node
		}
		facts = append(facts, fact{"Preemption", fmt.Sprintf("evicting %s would make room %s", plural(len(x.Evictions), "pod"), room)})
	}
	for _, audit := range x.Audits {
		facts = append(facts, fact{"Audit", audit.Message})
	}
	return append(facts, fact{"Revision", x.Revision})
}

func errorSection(x *simulate.Explanation) section {
	s := section{Title: "Policy errors", Head: []string{"Policy", "Rule", "First node", "Error"}}
	for _, e := range x.Errors {
		s.Rows = append(s.Rows, textRow(e.Policy, e.Rule, cmp.Or(e.Node, "<any>"), e.Message))
	}
	return s
}

func rawScore(score evaluator.Score) string {
	if score.Raw == nil {
		return "none"
	}
	return strconv.FormatFloat(*score.Raw, 'f', -1, 64)
}

func scoreSection(x *simulate.Explanation, all bool) section {
	s := section{Title: "Feasible", Head: []string{"Nodes", "Total", "Policy", "Raw", "Normalized", "Weighted"}}
	var hidden []*group
	for i, g := range groupNodes(x, all) {
		if !g.Feasible {
			break
		}
		if !all && i >= mostScoreGroups && (x.Bound == nil || g.Name != x.Bound.Node) {
			hidden = append(hidden, g)
			continue
		}
		names, total := brief(g.names), fmt.Sprint(g.Total)
		scores := slices.Concat(g.Scores, g.AuditScores)
		if len(scores) == 0 {
			s.Rows = append(s.Rows, textRow(names, total, "", "", "", ""))
		}
		for j, score := range scores {
			if j >= len(g.Scores) {
				score.Policy += " (audit)"
			}
			s.Rows = append(s.Rows, textRow(names, total, score.Policy, rawScore(score), fmt.Sprint(score.Normalized), fmt.Sprint(score.Weighted)))
			names, total = "", ""
		}
	}
	if len(hidden) > 0 {
		s.Note = fmt.Sprintf("... and %s with totals from %d to %d; see --all or --node.",
			plural(countNodes(hidden), "more node"), hidden[0].Total, hidden[len(hidden)-1].Total)
	}
	return s
}

// remarkSection limits each policy apart, so that one that words every node differently cannot hide the others.
func remarkSection(title, verb string, groups []*remarkGroup, unlimited, apart bool) section {
	s := section{Title: title, Head: []string{"Nodes", "Policy", verb}}
	shown, hidden := map[string]int{}, 0
	for _, g := range groups {
		if shown[g.Policy]++; !unlimited && shown[g.Policy] > mostRemarksOfPolicy {
			hidden++
			continue
		}
		size := len(g.names)
		if apart {
			size = 1
		}
		for names := range slices.Chunk(g.names, size) {
			s.Rows = append(s.Rows, row{Nodes: names, Cells: []cell{{Text: g.Policy}, {Text: g.Message}}})
		}
	}
	if hidden > 0 {
		s.Note = fmt.Sprintf("... and %s; see --all or --node.", plural(hidden, "more line"))
	}
	return s
}
