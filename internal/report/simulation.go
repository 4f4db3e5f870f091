package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

const pending = "<pending>"

// placement is where a pod went or, if Node is empty, why it is pending.
type placement struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Message   string `json:"message"`
	// From is the node that a drain or a repack took the pod off.
	From string `json:"from,omitempty"`
	// EvictedFrom is the node that the pod was placed on, and then lost.
	EvictedFrom string                      `json:"evictedFrom,omitempty"`
	Devices     []evaluator.AllocatedDevice `json:"devices,omitempty"`
}

// simulation is the answer for programs.
type simulation struct {
	Summary   simulate.Summary      `json:"summary"`
	LeftOut   []inventory.Omission  `json:"leftOut,omitempty"`
	Drain     *simulate.Drain       `json:"drain,omitempty"`
	Repack    *simulate.Repack      `json:"repack,omitempty"`
	Rollouts  []simulate.Rollout    `json:"rollouts,omitempty"`
	Moves     []simulate.Move       `json:"moves,omitzero"`
	Blocked   []simulate.Move       `json:"blockedMoves,omitzero"`
	Pods      []placement           `json:"pods"`
	Evictions []simulate.Eviction   `json:"evictions,omitempty"`
	Bought    []memcluster.Purchase `json:"bought,omitempty"`
	Revision  string                `json:"revision,omitempty"`
	Replicas  *simulate.Capacity    `json:"replicas,omitempty"`
	Compare   *simulate.Comparison  `json:"compare,omitempty"`
}

// Simulation prints the answer of a simulation.
func Simulation(w io.Writer, opts Options, r *simulate.Result) error {
	switch {
	case opts.Format.IsData():
		return Data(w, opts.Format, simulationData(r))
	case opts.Format == HTML:
		return simulationPage(opts, r).writeHTML(w)
	}
	_, err := io.WriteString(w, simulationText(opts, r))
	return err
}

func simulationData(r *simulate.Result) simulation {
	data := simulation{
		Summary: r.Summary, LeftOut: r.LeftOut, Drain: r.Drain, Repack: r.Repack, Pods: make([]placement, len(r.Outcomes)),
		Evictions: simulate.Evictions(r.Outcomes), Replicas: r.Capacity, Compare: r.Comparison, Rollouts: r.Rollouts,
		Bought: r.Bought,
	}
	for i, o := range r.Outcomes {
		data.Pods[i] = placement{o.Pod.Namespace, o.Pod.Name, o.Node, o.Message, o.From, o.EvictedFrom, o.Devices}
	}
	if r.Asked != nil {
		data.Moves, data.Blocked = r.Asked.Moves, r.Asked.Blocked
	}
	if r.Comparison != nil {
		data.Revision = r.Revision
	}
	return data
}

func simulationText(opts Options, r *simulate.Result) string {
	p := findings(opts, r)
	if r.Capacity != nil || r.Comparison != nil {
		p.Sections = append(p.Sections, strandedSection(r))
		return p.text()
	}
	evictions := evictionSection(simulate.Evictions(r.Outcomes))
	if movesPods(r) {
		p.Sections = append(p.Sections, evictions, podSection(waitingFirst(r.Outcomes)), deviceSection(r.Outcomes))
		return p.text()
	}
	if len(r.Outcomes) == 0 && len(r.LeftOut) == 0 {
		return "No pod in the input is waiting for a node.\n"
	}
	var blocks []string
	if len(r.Outcomes) > 0 {
		blocks = append(blocks, podSection(r.Outcomes).text())
	}
	more := page{Sections: []section{boughtSection(r), deviceSection(r.Outcomes), evictions,
		leftOutSection(r.LeftOut)}}.text()
	if more != "" {
		blocks = append(blocks, more)
	}
	return strings.Join(append(blocks, tally(r.Summary)+"\n"), "\n")
}

func waitingFirst(outcomes []simulate.Outcome) []simulate.Outcome {
	sorted := slices.Clone(outcomes)
	slices.SortStableFunc(sorted, func(a, b simulate.Outcome) int { return trueFirst(a.Node == "", b.Node == "") })
	return sorted
}

func simulationPage(opts Options, r *simulate.Result) page {
	p := findings(opts, r)
	p.Title = "Simulation"
	if r.Comparison == nil {
		if !showsTotals(r) {
			p.Facts = append(p.Facts, fact{"Pods", tally(r.Summary)}, nodesFact(r.Summary))
		}
		p.Facts = append(p.Facts, fact{"Revision", r.Revision})
	}
	pods := podSection(waitingFirst(r.Outcomes))
	pods.Collapsed = r.Capacity != nil || r.Comparison != nil
	if r.Capacity == nil {
		p.Sections = append(p.Sections, evictionSection(simulate.Evictions(r.Outcomes)))
	}
	p.Sections = append(p.Sections, pods, deviceSection(r.Outcomes))
	for i, x := range r.Samples {
		p.Sections = append(p.Sections, sampleSection(x, i > 0))
	}
	p.Sections = append(p.Sections, usageSection("Utilisation before and after", r.Usage))
	if r.Comparison != nil {
		p.Sections = append(p.Sections, usageSection("Utilisation under the candidate", r.Comparison.Usage))
	}
	return p
}

func sampleSection(x *simulate.Explanation, collapsed bool) section {
	title := fmt.Sprintf("Why %s/%s went to %s", x.Namespace, x.Name, x.Winner)
	if x.Winner == "" || x.Held != "" {
		title = fmt.Sprintf("Why %s/%s is pending", x.Namespace, x.Name)
	}
	s := heatMap(title, x)
	if s.Collapsed = collapsed; x.Held != "" {
		s.Note = "Whatever the policies say: " + x.Held + ". " + s.Note
	}
	return s
}

func podSection(outcomes []simulate.Outcome) section {
	s := section{Title: "Pods", Head: []string{"Namespace", "Pod", "Node", "Message"}}
	const fromColumn = 2
	anyMoved := slices.ContainsFunc(outcomes, func(o simulate.Outcome) bool { return o.From != "" })
	if anyMoved {
		s.Head = slices.Insert(s.Head, fromColumn, "From")
	}
	for _, o := range outcomes {
		node := cmp.Or(o.Node, pending)
		if o.EvictedFrom != "" {
			node = "<evicted>"
		}
		cells := []string{o.Pod.Namespace, o.Pod.Name, node, o.Message}
		if anyMoved {
			cells = slices.Insert(cells, fromColumn, cmp.Or(o.From, pending))
		}
		s.Rows = append(s.Rows, textRow(cells...))
	}
	return s
}

func evictionSection(evictions []simulate.Eviction) section {
	s := section{Title: "Would be evicted", Head: []string{"Namespace", "Pod", "Node", "For", "Disruption budget"}}
	if slices.ContainsFunc(evictions, func(e simulate.Eviction) bool { return e.Cause != "" }) {
		s.Head = append(s.Head, "Cause")
	}
	for _, e := range evictions {
		cells := []string{e.Namespace, e.Name, e.Node, e.For, budgetVerdict(e), e.Cause}
		s.Rows = append(s.Rows, textRow(cells[:len(s.Head)]...))
	}
	return s
}

func sparedSection(spared []evaluator.Spared) section {
	s := section{Title: "Spared from eviction", Head: []string{"Namespace", "Pod", "Node", "Policy", "Reason"}}
	for _, pod := range spared {
		s.Rows = append(s.Rows, textRow(pod.Namespace, pod.Name, pod.Node, pod.Policy, pod.Message))
	}
	return s
}

func budgetVerdict(e simulate.Eviction) string {
	switch {
	case len(e.ExceededBudgets) > 0:
		return "exceeds " + strings.Join(e.ExceededBudgets, ", ")
	case e.Simulated:
		return "none exceeded; placed in this run"
	}
	return "none exceeded"
}

// showsTotals reports whether the findings state the totals of one set of policies: after moves, or if something was left out.
func showsTotals(r *simulate.Result) bool {
	return r.Comparison == nil && (movesPods(r) || len(r.LeftOut) > 0)
}

// findings answers the questions that were asked besides where pods go.
func findings(opts Options, r *simulate.Result) (p page) {
	p.Sections = append(p.Sections, leftOutSection(r.LeftOut))
	p.addMoves(r)
	p.Sections = append(p.Sections, boughtSection(r))
	if showsTotals(r) {
		p.Facts = append(p.Facts, fact{"Pods", tally(r.Summary)}, nodesFact(r.Summary))
	}
	if c := r.Capacity; c != nil {
		p.Facts = append(p.Facts, fact{"Replicas", fmt.Sprintf("%d of %d copies of %s fit", c.Fit, c.Requested, c.Pod)})
		if c.ByEvicting > 0 {
			evicted := len(simulate.Evictions(r.Outcomes[len(r.Outcomes)-c.Requested:]))
			p.Facts = append(p.Facts, fact{"Preempting", fmt.Sprintf("%d more would fit by evicting %s", c.ByEvicting, plural(evicted, "pod"))})
		}
		if c.Message != "" {
			p.Facts = append(p.Facts, fact{"The next", c.Message})
		}
		others := len(r.Outcomes) - c.Requested
		if others > 0 {
			p.Facts = append(p.Facts, fact{"Other pods", tally(simulate.Tally(r.Outcomes[:others]))})
		}
		p.Sections = append(p.Sections, copySection(r.Outcomes[others:]), evictionSection(simulate.Evictions(r.Outcomes)))
	}
	if c := r.Comparison; c != nil {
		p.Totals = totalsSection(r.Summary, c)
		verdict := "none"
		if c.Differs() {
			verdict = fmt.Sprintf("%s placed differently, %s refused", plural(len(c.Changed), "pod"), plural(len(c.Refused), "running pod"))
		}
		if len(c.Evictions) > 0 {
			verdict += ", " + plural(len(c.Evictions), "pod") + " evicted under one set only"
		}
		p.Facts = append(p.Facts,
			fact{"Present", fmt.Sprintf("revision %s: %s", r.Revision, tally(r.Summary))},
			fact{"Candidate", fmt.Sprintf("revision %s: %s", c.Revision, tally(c.Summary))},
			fact{"Made of", opts.Candidate}, fact{"Differences", verdict})
		if c.AlreadyRefused > 0 {
			p.Facts = append(p.Facts, fact{"Not counted", plural(c.AlreadyRefused, "running pod") + " that both sets refuse"})
		}
		p.Sections = append(p.Sections, comparisonSections(c)...)
	}
	return p
}

func copySection(copies []simulate.Outcome) section {
	onNode, nodesWith := map[string]int{}, map[int][]string{}
	for _, o := range copies {
		onNode[o.Node]++
	}
	delete(onNode, "")
	for _, node := range slices.Sorted(maps.Keys(onNode)) {
		nodesWith[onNode[node]] = append(nodesWith[onNode[node]], node)
	}
	s := section{Title: "Where the copies go", Head: []string{"Nodes", "Copies on each"}}
	for _, count := range slices.Backward(slices.Sorted(maps.Keys(nodesWith))) {
		s.Rows = append(s.Rows, row{Nodes: nodesWith[count], Cells: []cell{{Text: fmt.Sprint(count)}}})
	}
	return s
}

func comparisonSections(c *simulate.Comparison) []section {
	changed := section{Title: "Placed differently", Head: []string{"Namespace", "Pod", "Present", "Candidate", "Why"}}
	for _, d := range c.Changed {
		changed.Rows = append(changed.Rows, textRow(d.Namespace, d.Name, cmp.Or(d.Present, pending), cmp.Or(d.Candidate, pending), d.Message))
	}
	refused := section{Title: "Running pods that the candidate would refuse", Head: []string{"Namespace", "Pod", "Node", "Why"}}
	for _, d := range c.Refused {
		var reasons []string
		for _, denial := range d.Denials {
			reasons = append(reasons, denial.Policy+": "+denial.Message)
		}
		refused.Rows = append(refused.Rows, textRow(d.Namespace, d.Name, d.Node, strings.Join(reasons, "; ")))
	}
	evicted := section{Title: "Evicted under one set only", Head: []string{"Namespace", "Pod", "Node", "Under", "For", "Disruption budget"}}
	for _, e := range c.Evictions {
		evicted.Rows = append(evicted.Rows, textRow(e.Namespace, e.Name, e.Node, e.Under, e.For, budgetVerdict(e.Eviction)))
	}
	return []section{changed, evicted, refused}
}
