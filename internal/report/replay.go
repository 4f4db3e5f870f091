package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/policyscheduler/policy-scheduler/internal/replay"
)

// The most pods that a list of a replay has: on a terminal, and in a page. JSON has them all.
const (
	replayTextRows = 10
	replayPageRows = 500
)

// Replay prints what came of a history. candidate is nil unless there is a comparison.
func Replay(w io.Writer, opts Options, present, candidate *replay.Run) error {
	switch {
	case opts.Format.IsData():
		return Data(w, opts.Format, replayData(present, candidate))
	case opts.Format == HTML:
		p := replayPage(opts, present, candidate, replayPageRows)
		p.Plots = replayPlots(present, candidate)
		return p.writeHTML(w)
	}
	_, err := io.WriteString(w, replayPage(opts, present, candidate, replayTextRows).text())
	return err
}

type replayComparison struct {
	*replay.Run
	// Differences counts the pods whose node, start or evictions differ.
	Differences int `json:"differences"`
}

func replayData(present, candidate *replay.Run) any {
	data := struct {
		*replay.Run
		Compare *replayComparison `json:"compare,omitempty"`
	}{Run: present}
	if candidate != nil {
		data.Compare = &replayComparison{Run: candidate, Differences: len(replay.Differences(present, candidate))}
	}
	return data
}

func replayPage(opts Options, present, candidate *replay.Run, most int) page {
	p := page{Title: "Replay", Totals: replayTotals(present, candidate)}
	start := time.Unix(present.Start, 0).UTC()
	p.Facts = []fact{{"Start", start.Format(time.RFC3339)}, {"Revision", present.Revision}}
	if candidate == nil {
		p.Sections = []section{
			groupSection(present, nil), stillPendingSection("Still pending", present, most),
			longestWaitSection(present, most),
		}
		return p
	}
	differences := replay.Differences(present, candidate)
	p.Title = "Replay of two sets of policies"
	p.Facts = append(p.Facts, fact{"Candidate", fmt.Sprintf("%s (revision %s)", opts.Candidate, candidate.Revision)},
		fact{"Differences", plural(len(differences), "pod")})
	p.Sections = []section{
		groupSection(present, candidate), differenceSection(differences, most),
		stillPendingSection("Still pending", present, most),
		stillPendingSection("Still pending under the candidate", candidate, most),
	}
	return p
}

// measure is one figure of a summary.
type measure struct {
	name  string
	of    func(replay.Summary) float64
	words func(float64) string
}

func measuresOf(runs ...*replay.Run) []measure {
	all := []measure{
		{"Pods started", func(s replay.Summary) float64 { return float64(s.Started) }, plainNumber},
		{"Still pending", func(s replay.Summary) float64 { return float64(s.Pending) }, plainNumber},
		{"Mean wait", func(s replay.Summary) float64 { return s.WaitSeconds.Mean }, span},
		{"Median wait", func(s replay.Summary) float64 { return s.WaitSeconds.P50 }, span},
		{"99% wait", func(s replay.Summary) float64 { return s.WaitSeconds.P99 }, span},
		{"Longest wait", func(s replay.Summary) float64 { return s.WaitSeconds.Max }, span},
		{"Evictions", func(s replay.Summary) float64 { return float64(s.Evictions) }, plainNumber},
	}
	if slices.ContainsFunc(runs, func(run *replay.Run) bool { return run != nil && run.Summary.Moves > 0 }) {
		all = append(all, measure{"Moves", func(s replay.Summary) float64 { return float64(s.Moves) }, plainNumber})
	}
	for _, resource := range resourcesOf(runs...) {
		all = append(all,
			measure{resource + " used", func(s replay.Summary) float64 { return s.Utilization[resource] }, share})
	}
	return all
}

// resourcesOf returns, sorted, those that are measured in some run. A run may be nil.
func resourcesOf(runs ...*replay.Run) []string {
	var names []string
	for _, run := range runs {
		if run != nil {
			names = slices.AppendSeq(names, maps.Keys(run.Summary.Utilization))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// span words seconds in their two largest units.
func span(seconds float64) string {
	const day = 24 * 3600
	switch whole := int64(seconds + 0.5); {
	case seconds < 59.95:
		return plainNumber(float64(int64(seconds*10+0.5))/10) + "s"
	case whole < 3600:
		return fmt.Sprintf("%dm%02ds", whole/60, whole%60)
	case whole < day:
		return fmt.Sprintf("%dh%02dm", whole/3600, whole%3600/60)
	default:
		return fmt.Sprintf("%dd%02dh", whole/day, whole%day/3600)
	}
}

func share(fraction float64) string { return strconv.FormatFloat(100*fraction, 'f', 1, 64) + "%" }

func changeCell(from, to float64, words func(float64) string) cell {
	switch {
	case words(from) == words(to):
		return cell{Text: "0"}
	case to > from:
		return cell{Text: "+" + words(to-from), Class: "changed"}
	}
	return cell{Text: "-" + words(from-to), Class: "changed"}
}

func replayTotals(present, candidate *replay.Run) section {
	s := section{Head: []string{"Totals", "Present"}}
	if candidate != nil {
		s.Head = append(s.Head, "Candidate", "Change")
	}
	add := func(name string, of func(*replay.Run) float64, words func(float64) string) {
		r := textRow(name, words(of(present)))
		if candidate != nil {
			r.Cells = append(r.Cells, cell{Text: words(of(candidate))}, changeCell(of(present), of(candidate), words))
		}
		s.Rows = append(s.Rows, r)
	}
	for _, m := range measuresOf(present, candidate) {
		add(m.name, func(run *replay.Run) float64 { return m.of(run.Summary) }, m.words)
	}
	if present.Nodes != nil {
		hours := func(x float64) string { return strconv.FormatFloat(x, 'f', 2, 64) }
		add("Nodes bought", func(run *replay.Run) float64 { return float64(run.Nodes.Bought) }, plainNumber)
		add("Node-hours", func(run *replay.Run) float64 { return run.Nodes.Hours }, hours)
		pools := maps.Clone(present.Nodes.PoolHours)
		maps.Copy(pools, cmp.Or(candidate, present).Nodes.PoolHours)
		for _, pool := range slices.Sorted(maps.Keys(pools)) {
			add("Node-hours of "+pool, func(run *replay.Run) float64 { return run.Nodes.PoolHours[pool] }, hours)
		}
	}
	add("Length", func(run *replay.Run) float64 { return float64(run.End - run.Start) }, span)
	return s
}

// groupSection has no rows if all pods share a namespace and no label was asked for.
func groupSection(present, candidate *replay.Run) section {
	by := cmp.Or(present.By, "namespace")
	s := section{Title: "By " + by, Head: []string{by}}
	if present.By == "" && len(present.Groups) < 2 {
		return s
	}
	measures := measuresOf(present, candidate)
	for _, m := range measures {
		s.Head = append(s.Head, m.name)
	}
	sides := map[string]*[2]replay.Summary{}
	for i, run := range []*replay.Run{present, cmp.Or(candidate, present)} {
		for _, group := range run.Groups {
			sides[group.Name] = cmp.Or(sides[group.Name], &[2]replay.Summary{})
			sides[group.Name][i] = group.Summary
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sides)) {
		r := textRow(cmp.Or(name, "<none>"))
		for _, m := range measures {
			r.Cells = append(r.Cells, eitherCell(m.words(m.of(sides[name][0])), m.words(m.of(sides[name][1]))))
		}
		s.Rows = append(s.Rows, r)
	}
	return s
}

func eitherCell(present, candidate string) cell {
	if present == candidate {
		return cell{Text: present}
	}
	return cell{Text: present + " -> " + candidate, Class: "changed"}
}

// firstOf returns up to most items, and a note if there are more.
func firstOf[T any](items []T, most int) ([]T, string) {
	if len(items) <= most {
		return items, ""
	}
	return items[:most], fmt.Sprintf("These are %d of %d. -o json has every pod.", most, len(items))
}

func replayedName(p *replay.Pod) string { return p.Namespace + "/" + p.Name }

func stillPendingSection(title string, run *replay.Run, most int) section {
	s := section{Title: title, Head: []string{"Pod", "Created", "Why"}}
	pods := slices.DeleteFunc(slices.Clone(run.Pods),
		func(p *replay.Pod) bool { return p.Started != nil || p.Ended != nil })
	pods, s.Note = firstOf(pods, most)
	for _, p := range pods {
		s.Rows = append(s.Rows, textRow(replayedName(p), time.Unix(p.Created, 0).UTC().Format(time.RFC3339), p.Message))
	}
	return s
}

func longestWaitSection(run *replay.Run, most int) section {
	s := section{Title: "Longest waits", Head: []string{"Pod", "Created", "Wait", "Node", "Evictions"}}
	pods := slices.DeleteFunc(slices.Clone(run.Pods), func(p *replay.Pod) bool { return p.Wait() < time.Second })
	slices.SortStableFunc(pods, func(a, b *replay.Pod) int { return cmp.Compare(b.Wait(), a.Wait()) })
	pods, s.Note = firstOf(pods, most)
	for _, p := range pods {
		created := time.Unix(p.Created, 0).UTC().Format(time.RFC3339)
		s.Rows = append(s.Rows,
			textRow(replayedName(p), created, span(p.Wait().Seconds()), p.Node, strconv.Itoa(p.Evictions)))
	}
	return s
}

func differenceSection(differences []replay.Difference, most int) section {
	s := section{Title: "Pods that fare differently", Head: []string{"Pod", "Wait", "Node", "Evictions"}}
	differences, s.Note = firstOf(differences, most)
	words := func(p *replay.Pod) [3]string {
		switch {
		case p == nil:
			return [3]string{"-", "<stays>", "0"}
		case p.Started == nil:
			return [3]string{"never starts", pending, strconv.Itoa(p.Evictions)}
		}
		return [3]string{span(p.Wait().Seconds()), p.Node, strconv.Itoa(p.Evictions)}
	}
	for _, d := range differences {
		r := textRow(replayedName(cmp.Or(d.Present, d.Candidate)))
		for i, present := range words(d.Present) {
			r.Cells = append(r.Cells, eitherCell(present, words(d.Candidate)[i]))
		}
		s.Rows = append(s.Rows, r)
	}
	return s
}

func replayPlots(present, candidate *replay.Run) []plot {
	start := time.Unix(present.Start, 0)
	both := func(of func(replay.Timeline) []float64) []series {
		all := []series{{"Present", "present", present.Timeline.StepSeconds, of(present.Timeline)}}
		if candidate != nil {
			all = append(all, series{"Candidate", "candidate", candidate.Timeline.StepSeconds, of(candidate.Timeline)})
		}
		return all
	}
	plots := []plot{newPlot("Pods waiting", start, 1, plainNumber,
		both(func(t replay.Timeline) []float64 { return t.Waiting }))}
	percent := func(fraction float64) string { return plainNumber(100*fraction) + "%" }
	for _, resource := range resourcesOf(present, candidate) {
		shares := both(func(t replay.Timeline) []float64 { return t.Utilization[resource] })
		plots = append(plots, newPlot("Utilisation of "+resource, start, 1, percent, shares))
	}
	return plots
}
