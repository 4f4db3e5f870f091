package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

const pending = "<pending>"

// placement is where a pod went or, if Node is empty, why it is pending.
type placement struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Message   string `json:"message"`
	// EvictedFrom is the node that the pod was placed on, and then lost.
	EvictedFrom string                      `json:"evictedFrom,omitempty"`
	Devices     []evaluator.AllocatedDevice `json:"devices,omitempty"`
}

// Simulation prints the answer of a simulation.
func Simulation(w io.Writer, opts Options, r *simulate.Result) error {
	switch opts.Format {
	case JSON, YAML:
		pods := make([]placement, len(r.Outcomes))
		for i, o := range r.Outcomes {
			pods[i] = placement{o.Pod.Namespace, o.Pod.Name, o.Node, o.Message, o.EvictedFrom, o.Devices}
		}
		revision := ""
		if r.Comparison != nil {
			revision = r.Revision
		}
		return Data(w, opts.Format, struct {
			Pods      []placement          `json:"pods"`
			Evictions []simulate.Eviction  `json:"evictions,omitempty"`
			Revision  string               `json:"revision,omitempty"`
			Replicas  *simulate.Capacity   `json:"replicas,omitempty"`
			Compare   *simulate.Comparison `json:"compare,omitempty"`
		}{pods, simulate.Evictions(r.Outcomes), revision, r.Capacity, r.Comparison})
	case HTML:
		return simulationPage(opts, r).writeHTML(w)
	}
	var text string
	switch p := findings(opts, r); {
	case len(p.Facts) > 0:
		text = p.text()
	case len(r.Outcomes) == 0:
		text = "No pod in the input is waiting for a node.\n"
	default:
		text = podSection(r.Outcomes).text() + "\n"
		if devices := deviceSection(r.Outcomes); len(devices.Rows) > 0 {
			text += page{Sections: []section{devices}}.text() + "\n"
		}
		if evictions := simulate.Evictions(r.Outcomes); len(evictions) > 0 {
			text += page{Sections: []section{evictionSection(evictions)}}.text() + "\n"
		}
		text += tally(r.Outcomes) + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

func simulationPage(opts Options, r *simulate.Result) page {
	p := findings(opts, r)
	p.Title = "Simulation"
	if r.Comparison == nil {
		p.Facts = append(p.Facts, fact{"Pods", tally(r.Outcomes)}, fact{"Revision", r.Revision})
	}
	waitingFirst := slices.Clone(r.Outcomes)
	slices.SortStableFunc(waitingFirst, func(a, b simulate.Outcome) int { return trueFirst(a.Node == "", b.Node == "") })
	pods := podSection(waitingFirst)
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
	for _, o := range outcomes {
		node := cmp.Or(o.Node, pending)
		if o.EvictedFrom != "" {
			node = "<evicted>"
		}
		s.Rows = append(s.Rows, textRow(o.Pod.Namespace, o.Pod.Name, node, o.Message))
	}
	return s
}

func tally(outcomes []simulate.Outcome) string {
	placed, waiting := 0, 0
	for _, o := range outcomes {
		if o.Node != "" {
			placed++
		} else if o.EvictedFrom == "" {
			waiting++
		}
	}
	text := fmt.Sprintf("%d placed, %d pending", placed, waiting)
	if evicted := len(simulate.Evictions(outcomes)); evicted > 0 {
		text += fmt.Sprintf(", %d evicted", evicted)
	}
	return text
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

// findings answers the questions that were asked besides where pods go.
func findings(opts Options, r *simulate.Result) (p page) {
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
			p.Facts = append(p.Facts, fact{"Other pods", tally(r.Outcomes[:others])})
		}
		p.Sections = append(p.Sections, copySection(r.Outcomes[others:]), evictionSection(simulate.Evictions(r.Outcomes)))
	}
	if c := r.Comparison; c != nil {
		verdict := "none"
		if c.Differs() {
			verdict = fmt.Sprintf("%s placed differently, %s refused", plural(len(c.Changed), "pod"), plural(len(c.Refused), "running pod"))
		}
		if len(c.Evictions) > 0 {
			verdict += ", " + plural(len(c.Evictions), "pod") + " evicted under one set only"
		}
		p.Facts = append(p.Facts,
			fact{"Present", fmt.Sprintf("revision %s: %s", r.Revision, tally(r.Outcomes))},
			fact{"Candidate", fmt.Sprintf("revision %s: %s", c.Revision, tally(c.Outcomes))},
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
