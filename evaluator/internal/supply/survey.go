package supply

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

// CapacityTypeLabel says whether a node of Karpenter's is a spot node.
const CapacityTypeLabel = "karpenter.sh/capacity-type"

// class is what is known of pods that the filters cannot tell apart.
type class struct {
	sample *cluster.Subject
	// concerned tells that an autoscaler would misjudge the pods.
	concerned bool
	// terms are what the pods require of a node's labels, and examples are the demand's, tailored to those.
	terms    []Term
	examples []*Example
	// candidates are the examples that could take one, by name.
	candidates []candidate
	// totals has, for each example that took one, a sum of scores that is above zero.
	totals map[*Example]int64
	// indifferent lists the labels that nothing of the pods, and no custom rule, looks at.
	indifferent []string
	// size is what one pod asks for. alone tells that it may not be able to share a node with the next.
	size  amounts
	alone bool
	// within lists the labels, other than the host's, on which the nodes of the pods' gang or of their part agree.
	within       []string
	partConfined bool
	// host is the same for the classes of a gang that must share a node, and empty for others. hostMates are their pods.
	host      string
	hostMates []*corev1.Pod
	// reasons say why examples refused.
	reasons []string
	// passed has the nodes that took the latest pod, which are tried first for the next.
	passed []int32
}

// candidate is an example that could take a pod of some class.
type candidate struct {
	*Example
	total int64
	trust trust
}

// trust orders examples that score alike. It says how well one foretells the node that would come.
type trust int

const (
	// proven leaves the size to the autoscaler. A real node of its kind passed, and no rule cares about the size.
	proven trust = iota
	// exact has a size of its own.
	exact
	// untried leaves the size to the autoscaler, which may have no node for the pod.
	untried
	// vague does so too, and lacks something that a rule looks at.
	vague
)

// lookAtNodes finds whether an autoscaler sees room for the class where there is none.
func (p *packer) lookAtNodes(c *class) {
	a := p.decider.Begin(p.ctx, c.sample)
	defer a.End()
	c.terms = termsOf(c.sample.Object(), a.Session.View.Input.Claims)
	if c.concerned = c.concerned || a.Gang != nil || a.Filter.CustomReadsPods(); !c.concerned {
		stock := a.Filter.PassStock(p.state.Live())
		c.concerned = len(stock) > 0 && len(a.Filter.Pass(stock)) < len(stock)
	}
}

// lookAtExamples ranks the examples for each class. They are all in the cluster at once, so that scores compare them.
func (p *packer) lookAtExamples(classes []*class) {
	p.tailorExamples(classes)
	w := whatif.Open(p.state)
	defer w.Close()
	bySlot := map[int32]*Example{}
	for i, e := range p.Examples {
		bySlot[e.add(w, p.state, i)] = e
	}
	slotOf := map[*Example]int32{}
	for slot, e := range bySlot {
		slotOf[e] = slot
	}
	ranges := rangesOf(p.Examples)
	for _, c := range classes {
		slots := make([]int32, len(c.examples))
		for i, e := range c.examples {
			slots[i] = slotOf[e]
		}
		slices.Sort(slots)
		a := p.decider.Begin(p.ctx, c.sample)
		suitable, stock := a.Filter.Suitable(slots), a.Filter.SuitableStock(slots)
		if c.concerned = c.concerned || !slices.Equal(suitable, stock); c.concerned {
			passed := slices.Clone(a.Filter.Pass(slots))
			c.reasons, c.totals = a.Filter.Reasons(), map[*Example]int64{}
			for i, total := range a.TotalsForNewNodes(passed) {
				c.totals[bySlot[passed[i]]] = 1 + total
			}
			for _, slot := range suitable { // one that did not pass beside the other examples may pass alone
				e := bySlot[slot]
				c.candidates = append(c.candidates, candidate{e, c.totals[e], c.trustIn(ranges[e], &a.Filter)})
			}
			slices.SortFunc(c.candidates, func(x, y candidate) int { return cmp.Compare(x.Name, y.Name) })
			c.lookAtPod(a)
		}
		a.End()
	}
}

// nodeRange is the nodes that may come for an example of any size.
type nodeRange struct {
	// real are the examples among them that have a size. unknown are the labels that some have, and the example lacks.
	real    []*Example
	unknown map[string]bool
	bounded bool
}

// rangesOf has one for each example of any size.
func rangesOf(examples []*Example) map[*Example]*nodeRange {
	ranges := map[*Example]*nodeRange{}
	for _, e := range examples {
		if !e.AnySize {
			continue
		}
		r := &nodeRange{unknown: map[string]bool{}, bounded: e.Bounded}
		for _, other := range examples {
			if !other.matches(e.Selector) {
				continue
			}
			if !other.AnySize {
				r.real = append(r.real, other)
			}
			for label := range other.Node.Labels {
				if _, known := e.Node.Labels[label]; !known {
					r.unknown[label] = true
				}
			}
		}
		ranges[e] = r
	}
	return ranges
}

// trustIn is given nil for an example that has a size.
func (c *class) trustIn(r *nodeRange, f *attempt.Filter) trust {
	if r == nil {
		return exact
	}
	for label := range r.unknown {
		if readsLabel(f, label) {
			return vague
		}
	}
	affinity := c.sample.Object().Spec.Affinity
	if f.CustomReadsNode("allocatable") || f.CustomReadsNode("node", "status") ||
		affinity != nil && affinity.NodeAffinity != nil {
		return vague
	}
	if !r.bounded && slices.ContainsFunc(r.real, func(e *Example) bool { return c.totals[e] > 0 }) {
		return proven
	}
	return untried
}

func readsLabel(f *attempt.Filter, label string) bool {
	return f.CustomReadsNode("node", "metadata", "labels", label)
}

// lookAtPod notes what decides on a new node's size, and on the labels by which it is asked for.
func (c *class) lookAtPod(a *attempt.Attempt) {
	pod, input := c.sample.Object(), &a.Session.View.Input
	spreadsBy := func(label string) bool {
		return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(s corev1.TopologySpreadConstraint) bool {
			return s.TopologyKey == label
		})
	}
	byPods, affinity := a.Filter.CustomReadsPods(), pod.Spec.Affinity
	c.size = amountsOf(Requests(pod))
	c.alone = byPods || affinity != nil && affinity.PodAntiAffinity != nil || spreadsBy(corev1.LabelHostname) ||
		len(input.HostPorts) > 0 || len(pod.Spec.ResourceClaims) > 0
	if a.Gang != nil {
		c.lookAtGang(a.Gang)
	}
	if a.Gang != nil || byPods || affinity != nil {
		return
	}
	for _, label := range []string{corev1.LabelTopologyZone, CapacityTypeLabel} {
		tiedByVolume := label == corev1.LabelTopologyZone && len(input.Claims) > 0
		if !tiedByVolume && !spreadsBy(label) && pod.Spec.NodeSelector[label] == "" && !readsLabel(&a.Filter, label) {
			c.indifferent = append(c.indifferent, label)
		}
	}
}

func (c *class) lookAtGang(g *roster.Gang) {
	c.within = slices.Clone(g.Labels)
	if part := g.Parts[g.Part.Name]; part != nil {
		c.within, c.partConfined = append(c.within, part.Labels...), len(part.Labels) > 0
	}
	switch {
	case slices.Contains(g.Labels, corev1.LabelHostname):
		c.host = "gang"
	case slices.Contains(c.within, corev1.LabelHostname):
		c.host = "part " + g.Part.Name
	}
	c.within = slices.DeleteFunc(c.within, func(label string) bool { return label == corev1.LabelHostname })
}

// selector returns an example's, without the labels that make no difference to the class. The autoscaler then
// chooses the zone, and between spot and on-demand, by its own knowledge of prices and stock.
func (c *class) selector(e *Example) map[string]string {
	selector := e.Selector
	for _, label := range c.indifferent {
		wider := maps.Clone(selector)
		delete(wider, label)
		differs := func(other *Example) bool {
			return other.AnySize == e.AnySize && c.totals[other] != c.totals[e] && other.matches(wider)
		}
		// Only for an example of any size are all capacity types known.
		if len(wider) > 0 && (e.AnySize || label != CapacityTypeLabel) && !slices.ContainsFunc(c.examples, differs) {
			selector = wider
		}
	}
	return selector
}

func (e *Example) matches(selector map[string]string) bool {
	return labels.ValidatedSetSelector(selector).Matches(labels.Set(e.Node.Labels))
}
