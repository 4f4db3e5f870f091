package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// load is one resource on one node or many. Floats, because sums of amounts can overflow.
type load struct{ allocatable, before, after float64 }

// usageSection has the whole cluster, then the nodes that changed, fullest first.
func usageSection(title string, usage []simulate.Usage) section {
	type alike struct {
		names   []string
		loads   []load
		changed bool
		fullest float64
	}
	resources := requestedResources(usage)
	sum := &alike{names: []string{"All nodes"}, loads: make([]load, len(resources))}
	var groups []*alike
	byLoads := map[string]*alike{}
	for _, u := range usage {
		g := &alike{}
		for i, name := range resources {
			l, s := load{float64(u.Allocatable[name]), float64(u.Before[name]), float64(u.After[name])}, &sum.loads[i]
			*s = load{s.allocatable + l.allocatable, s.before + l.before, s.after + l.after}
			g.loads, g.changed, g.fullest = append(g.loads, l), g.changed || l.before != l.after, max(g.fullest, l.after/max(l.allocatable, 1))
		}
		key := fmt.Sprint(g.loads)
		if byLoads[key] == nil {
			byLoads[key], groups = g, append(groups, g)
		}
		byLoads[key].names = append(byLoads[key].names, u.Node)
	}
	slices.SortStableFunc(groups, func(a, b *alike) int {
		return cmp.Or(trueFirst(a.changed, b.changed), cmp.Compare(b.fullest, a.fullest))
	})
	if len(usage) > 1 {
		groups = slices.Insert(groups, 0, sum)
	}
	s := section{
		Title: title, Class: "usage", Head: append([]string{"Nodes"}, resources...),
		Note: "Requests as a share of allocatable. Solid was there before, striped is added, outlined is given back.",
	}
	for _, g := range groups {
		r := row{Nodes: g.names}
		if g == sum {
			r.Class = "sum"
		}
		for i, l := range g.loads {
			r.Cells = append(r.Cells, l.cell(resources[i]))
		}
		s.Rows = append(s.Rows, r)
	}
	return s
}

// requestedResources returns the three that every node has, and any other that some pod asks for.
func requestedResources(usage []simulate.Usage) []string {
	always, others := []string{"cpu", "memory", "pods"}, map[string]bool{}
	for _, u := range usage {
		for name, amount := range u.After {
			if amount > 0 && !slices.Contains(always, name) {
				others[name] = true
			}
		}
	}
	return append(always, slices.Sorted(maps.Keys(others))...)
}

func (l load) cell(resource string) cell {
	if l == (load{}) {
		return cell{Text: "none", Class: "quiet"}
	}
	amounts := fmt.Sprintf("%s of %s", quantity(resource, l.after), quantity(resource, l.allocatable))
	if l.before != l.after {
		amounts = quantity(resource, l.before) + " → " + amounts
	}
	if l.allocatable == 0 {
		return cell{Text: amounts}
	}
	before, after := math.Round(100*l.before/l.allocatable), math.Round(100*l.after/l.allocatable)
	c := cell{Text: fmt.Sprintf("%.0f%%", after), Details: []string{amounts}}
	if l.before != l.after {
		c.Text = fmt.Sprintf("%.0f%% → %s", before, c.Text)
	}
	from, to := int(min(before, 100)), int(min(after, 100))
	c.Bar = &bar{Kept: min(from, to), Added: max(to-from, 0), Freed: max(from-to, 0)}
	return c
}

func quantity(resource string, amount float64) string {
	unit := ""
	switch {
	case resource == "cpu":
		return strconv.FormatFloat(amount/1000, 'f', -1, 64)
	case resource == "memory", resource == "ephemeral-storage", strings.HasPrefix(resource, "hugepages-"):
		for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
			if amount >= 1024 {
				amount, unit = amount/1024, larger
			}
		}
	}
	return strconv.FormatFloat(math.Round(amount*10)/10, 'f', -1, 64) + unit
}
