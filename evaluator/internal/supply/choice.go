package supply

import (
	"cmp"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Requests sums what some pods ask for.
func Requests(pods ...*corev1.Pod) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for _, pod := range pods {
		for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
			total := sum[name]
			total.Add(amount)
			sum[name] = total
		}
	}
	return sum
}

// amounts has those of some resources that make up a node's price.
type amounts map[corev1.ResourceName]float64

func amountsOf(list corev1.ResourceList) amounts {
	result := amounts{}
	for name, amount := range list {
		priced := name == corev1.ResourceCPU || name == corev1.ResourceMemory || strings.Contains(string(name), "/")
		if priced && amount.Sign() > 0 {
			result[name] = amount.AsApproximateFloat64()
		}
	}
	return result
}

// fill returns how many of some pods a node has room for, and what percentage of it they would use.
func (room amounts) fill(pod amounts, pods int) (held, percent int) {
	most, share := float64(pods), 0.0
	for name, amount := range pod {
		if offered := room[name]; offered > 0 { // a device may come from elsewhere
			most, share = min(most, math.Floor(offered/amount+1e-9)), share+amount/offered/float64(len(room))
		}
	}
	return int(most), int(math.Round(100 * most * share))
}

// choices orders the examples for the next new node of a class, of which so many pods are left.
// The scores choose. Of equals, it is the one that those pods leave the least of unused.
// taken counts, by example, the new nodes that are in use.
func (p *packer) choices(c *class, left int, taken map[string]int) []choice {
	if c.alone {
		left = 1
	}
	choices := make([]choice, len(c.candidates))
	for i, e := range c.candidates {
		if p.rooms[e.Example] == nil {
			p.rooms[e.Example] = amountsOf(e.Room())
		}
		room, overdue := p.rooms[e.Example], p.Overdue[e.Name]
		choices[i] = choice{
			candidate: e, paused: p.Paused[e.Name], overdue: overdue, cpus: room[corev1.ResourceCPU],
			unordered: overdue || taken[e.Name] >= p.Ordered[e.Name],
		}
		if choices[i].held, choices[i].percent = room.fill(c.size, left); choices[i].held == 0 {
			choices[i].cpus *= -1 // the largest comes nearest
		}
	}
	slices.SortStableFunc(choices, func(x, y choice) int {
		return cmp.Or(
			falseFirst(x.paused, y.paused), falseFirst(x.unordered, y.unordered), falseFirst(x.overdue, y.overdue),
			cmp.Compare(y.total, x.total), cmp.Compare(x.trust, y.trust),
			cmp.Compare(y.percent, x.percent), cmp.Compare(y.held, x.held), cmp.Compare(x.cpus, y.cpus))
	})
	return choices
}

type choice struct {
	candidate
	paused, overdue bool
	unordered       bool // no node of it is on its way that the plan has not used yet
	held, percent   int
	cpus            float64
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
