package supply

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

// class is what is known of pods that the filters cannot tell apart.
type class struct {
	sample *cluster.Subject
	// concerned tells that an autoscaler would misjudge the pods.
	concerned bool
	// candidates are the examples that could take one, the best first.
	candidates []*Example
	// anyZone has those of them for which the zone makes no difference.
	anyZone map[*Example]bool
	// reasons say why examples refused.
	reasons []string
	// passed has the nodes that took the latest pod, which are tried first for the next.
	passed []int32
}

// lookAtNodes finds whether an autoscaler sees room for the class where there is none.
func (p *packer) lookAtNodes(c *class) {
	a := p.decider.Begin(p.ctx, c.sample)
	defer a.End()
	if c.concerned = c.concerned || a.Gang != nil || a.Filter.CustomReadsPods(); !c.concerned {
		stock := a.Filter.PassStock(p.state.Live())
		c.concerned = len(stock) > 0 && len(a.Filter.Pass(stock)) < len(stock)
	}
}

// lookAtExamples ranks the examples for each class. They are all in the cluster at once, so that scores compare them.
func (p *packer) lookAtExamples(classes []*class) {
	w := whatif.Open(p.state)
	defer w.Close()
	bySlot := map[int32]*Example{}
	for i, e := range p.Examples {
		bySlot[e.add(w, p.state, i, nil)] = e
	}
	slots := slices.Sorted(maps.Keys(bySlot))
	for _, c := range classes {
		a := p.decider.Begin(p.ctx, c.sample)
		suitable, stock := a.Filter.Suitable(slots), a.Filter.SuitableStock(slots)
		if c.concerned = c.concerned || !slices.Equal(suitable, stock); c.concerned {
			p.rank(c, a, slots, suitable, bySlot)
		}
		a.End()
	}
}

func (p *packer) rank(c *class, a *attempt.Attempt, slots, suitable []int32, bySlot map[int32]*Example) {
	passed := slices.Clone(a.Filter.Pass(slots))
	c.reasons = a.Filter.Reasons()
	totals := map[*Example]int64{}
	if len(passed) > 0 {
		for i, total := range a.Totals(passed) {
			totals[bySlot[passed[i]]] = 1 + total
		}
	}
	for _, slot := range suitable { // one that did not pass beside the other examples may pass alone
		c.candidates = append(c.candidates, bySlot[slot])
	}
	slices.SortFunc(c.candidates, func(x, y *Example) int {
		return cmp.Or(
			falseFirst(p.Overdue[x.Name], p.Overdue[y.Name]), falseFirst(x.AnySize, y.AnySize),
			cmp.Compare(totals[y], totals[x]),
			x.Node.Status.Allocatable.Cpu().Cmp(*y.Node.Status.Allocatable.Cpu()), cmp.Compare(x.Name, y.Name))
	})

	spec := &c.sample.Object().Spec
	mayCare := a.Gang != nil || a.Filter.CustomReadsPods() || spec.Affinity != nil ||
		len(spec.TopologySpreadConstraints) > 0 || spec.NodeSelector[corev1.LabelTopologyZone] != "" ||
		len(a.Session.View.Input.Claims) > 0
	if mayCare {
		return
	}
	c.anyZone = map[*Example]bool{}
	for _, e := range c.candidates {
		c.anyZone[e] = !slices.ContainsFunc(p.Examples, func(other *Example) bool {
			return other.Pool == e.Pool && totals[other] != totals[e] && sameButForZone(e.Selector, other.Selector)
		})
	}
}

func sameButForZone(a, b map[string]string) bool {
	for key, value := range a {
		if key != corev1.LabelTopologyZone && b[key] != value {
			return false
		}
	}
	return true
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
