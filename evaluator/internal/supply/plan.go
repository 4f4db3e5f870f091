package supply

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/whatif"
)

// Waiting is pods that wait together, the most urgent first: one equivalence class, or the pending members of a gang.
type Waiting struct {
	Pods []*corev1.Pod
	Gang bool
}

// Demand is what a Plan is made from. Its maps are by the name of an example.
type Demand struct {
	// Waiting is in the order of the queue.
	Waiting  []Waiting
	Examples []*Example
	// Starting are nodes that exist and are not ready yet, as they will be, and the ResourceSlices that they will have.
	Starting []runtime.Object
	// Ordered counts the nodes that have been asked for and have not come. They are chosen first.
	Ordered map[string]int
	// Overdue examples are chosen last, and Paused ones not at all.
	Overdue, Paused map[string]bool
	// Limit is the most nodes to ask for.
	Limit int
	// All plans for every pod, also for those that an autoscaler judges rightly by itself.
	All bool
}

// Outcome says what a new node would do for a pod.
type Outcome int

// The outcomes.
const (
	// Stock leaves the pod to the autoscaler, which judges it rightly.
	Stock Outcome = iota
	// Refused tells that no example would take it.
	Refused
	// Paused tells that only a paused example would.
	Paused
	// Capped tells that it needs a node beyond the limit.
	Capped
	// Oversized tells that its gang alone needs more nodes than the limit.
	Oversized
	// Fits tells that a node which is ready will take it.
	Fits
	// Coming tells that it waits for a node that is starting, or for the new nodes of its gang.
	Coming
	// Requested tells that it is in a Request.
	Requested
)

// Need is the outcome for one pod.
type Need struct {
	Outcome Outcome
	// Example is set for Paused, Capped, Oversized and Requested.
	Example *Example
	// Reasons say why the examples Refused.
	Reasons []string
	// Gang tells that they refused its gang as a whole.
	Gang bool
	// Nodes is how many an Oversized gang needs.
	Nodes int
}

// refusedFor lists each reason once.
func refusedFor(reasons []string) Need {
	need := Need{Outcome: Refused}
	for _, reason := range reasons {
		need.Reasons = append(need.Reasons, unnamed(reason))
	}
	slices.Sort(need.Reasons)
	need.Reasons = slices.Compact(need.Reasons)
	return need
}

// Request is one node to buy.
type Request struct {
	Example *Example
	// Selector is the example's, with the domain of a gang, and without the labels that make no difference.
	Selector map[string]string
	Pods     []*corev1.Pod
	// Together tells that the pods must share the node, so a smaller one is of no use.
	Together bool
}

// Plan is the nodes that the waiting pods need.
type Plan struct {
	Requests []*Request
	// Examples are the demand's, and those that were tailored to its pods.
	Examples []*Example
	// Needs leaves out the pods whose outcome is Stock.
	Needs map[types.UID]Need
	// Uses names the existing nodes that the plan puts pods on. Gathers has those that get members of a gang,
	// which stay empty until its last node is ready.
	Uses, Gathers map[string]bool
}

// packer puts waiting pods on nodes in a what-if, and adds a node whenever one fits on none.
type packer struct {
	Demand
	ctx     context.Context
	decider *attempt.Decider
	state   *cluster.State
	whatIf  *whatif.WhatIf
	rooms   map[*Example]amounts

	opened []*newNode
	bySlot map[int32]*newNode
	taken  map[string]int // by example, how many are opened
	placed []placement
}

type newNode struct {
	example *Example
	slot    int32
}

type placement struct {
	member
	node   string
	opened *newNode // nil for an existing node
}

// member is a waiting pod.
type member struct {
	pod   *corev1.Pod
	class *class
	gang  *Waiting // nil unless it waits with its gang
}

func newPacker(ctx context.Context, decider *attempt.Decider, demand Demand) *packer {
	return &packer{
		Demand: demand, ctx: ctx, decider: decider, state: decider.Cache.State,
		bySlot: map[int32]*newNode{}, taken: map[string]int{}, rooms: map[*Example]amounts{},
	}
}

// Make returns the plan for a demand. It leaves the cluster as it was.
func Make(ctx context.Context, decider *attempt.Decider, demand Demand) Plan {
	defer decider.OnlyLasting()()
	p := newPacker(ctx, decider, demand)
	plan := Plan{Needs: map[types.UID]Need{}, Uses: map[string]bool{}, Gathers: map[string]bool{}}
	if len(demand.Waiting) == 0 {
		return plan
	}
	groups := p.classify()
	plan.Examples = p.Examples
	p.whatIf = whatif.Open(p.state)
	defer p.whatIf.Close()
	suppose(p.whatIf, p.state, demand.Starting)
	for i, members := range groups {
		if ctx.Err() != nil || !members[0].class.concerned {
			continue
		}
		var unmet Need
		if demand.Waiting[i].Gang {
			unmet = newGangPacker(p, members).pack()
		} else {
			unmet = p.packClass(members)
		}
		for _, m := range members {
			plan.Needs[cluster.PodID(m.pod)] = unmet // record replaces it for those that have a place
		}
	}
	p.record(&plan)
	return plan
}

// classify returns the members of each of Waiting, with their classes surveyed.
func (p *packer) classify() [][]member {
	var classes []*class
	groups := make([][]member, len(p.Waiting))
	for i, waiting := range p.Waiting {
		byKey := map[string]*class{}
		var gang *Waiting
		if waiting.Gang {
			gang = &p.Waiting[i]
		}
		for _, pod := range waiting.Pods {
			key := ""
			if waiting.Gang {
				a := p.decider.Begin(p.ctx, cluster.NewSubject(pod))
				if key = a.Class(); a.Gang != nil {
					key += a.Gang.Part.Name
				}
				a.End()
			}
			if byKey[key] == nil {
				byKey[key] = &class{sample: cluster.NewSubject(pod), concerned: p.All || waiting.Gang}
				classes = append(classes, byKey[key])
				p.lookAtNodes(byKey[key])
			}
			groups[i] = append(groups[i], member{pod, byKey[key], gang})
		}
	}
	p.lookAtExamples(classes)
	return groups
}

// packClass places members until one has no place, and returns what that one and the rest need.
func (p *packer) packClass(members []member) Need {
	for i, m := range members {
		if unmet, placed := p.place(m, len(members)-i); !placed {
			return unmet
		}
	}
	return Need{}
}

// place puts a pod on the first node that takes it, or else on a new one. left counts it and those that follow.
func (p *packer) place(m member, left int) (unmet Need, placed bool) {
	subject := cluster.NewSubject(m.pod)
	a := p.decider.Begin(p.ctx, subject)
	passed := a.Filter.Pass(m.class.passed)
	if len(passed) == 0 {
		passed = a.Filter.Pass(p.state.Live())
	}
	m.class.passed = append(m.class.passed[:0], passed...)
	if len(passed) == 0 {
		a.End()
		return p.open(m, subject, left)
	}
	p.put(m, a, passed[0])
	return Need{}, true
}

// put ends the attempt, and adds its pod to a node.
func (p *packer) put(m member, a *attempt.Attempt, slot int32) {
	reservation := a.Reservation(slot)
	a.End()
	p.assign(m, slot, reservation)
}

func (p *packer) assign(m member, slot int32, reservation *cluster.Reservation) {
	node := p.state.Name(slot)
	p.whatIf.Add(m.pod, node, reservation)
	p.placed = append(p.placed, placement{m, node, p.bySlot[slot]})
}

// open adds a node of the best example that takes a pod. No other example is in the cluster to sway the counts.
func (p *packer) open(m member, subject *cluster.Subject, left int) (unmet Need, placed bool) {
	reasons := slices.Clone(m.class.reasons)
	for _, choice := range p.choices(m.class, left, p.taken) {
		e := choice.Example
		mark := p.whatIf.Mark()
		slot := e.add(p.whatIf, p.state, len(p.opened), m.pod)
		a := p.decider.Begin(p.ctx, subject)
		switch {
		case len(a.Filter.Pass([]int32{slot})) == 0:
			reasons = append(reasons, a.Filter.Reasons()...)
		case p.Paused[e.Name]:
			unmet = Need{Outcome: Paused, Example: e}
		case len(p.opened) >= p.Limit:
			unmet = Need{Outcome: Capped, Example: e}
		default:
			p.keep(&newNode{e, slot})
			p.put(m, a, slot)
			m.class.passed = append(m.class.passed, slot)
			return Need{}, true
		}
		a.End()
		p.whatIf.RollBack(mark)
		if unmet.Example != nil {
			return unmet, false
		}
	}
	return refusedFor(reasons), false
}

func (p *packer) keep(n *newNode) {
	p.opened = append(p.opened, n)
	p.bySlot[n.slot] = n
	p.taken[n.example.Name]++
}

// record writes the placements into a plan.
func (p *packer) record(plan *Plan) {
	requests := map[*newNode]*Request{}
	for _, n := range p.opened {
		requests[n] = &Request{Example: n.example, Selector: map[string]string{}}
		plan.Requests = append(plan.Requests, requests[n])
	}
	starting := map[string]bool{}
	for _, object := range p.Starting {
		if node, isNode := object.(*corev1.Node); isNode {
			starting[node.Name] = true
		}
	}
	awaitsNode := map[*Waiting]bool{} // by gang
	for _, placed := range p.placed {
		if placed.gang != nil && (placed.opened != nil || starting[placed.node]) {
			awaitsNode[placed.gang] = true
		}
	}
	for i, placed := range p.placed {
		if placed.opened == nil {
			need := Need{Outcome: Fits}
			if awaitsNode[placed.gang] || starting[placed.node] {
				need.Outcome = Coming
			}
			plan.Needs[cluster.PodID(placed.pod)], plan.Uses[placed.node] = need, true
			if placed.gang != nil {
				plan.Gathers[placed.node] = true
			}
			continue
		}
		r := requests[placed.opened]
		r.Pods, r.Together = append(r.Pods, placed.pod), r.Together || placed.class.host != ""
		plan.Needs[cluster.PodID(placed.pod)] = Need{Outcome: Requested, Example: r.Example}
		if i == 0 || placed.class != p.placed[i-1].class || placed.opened != p.placed[i-1].opened {
			maps.Copy(r.Selector, placed.class.selector(r.Example))
		}
		for _, label := range placed.class.within {
			r.Selector[label] = r.Example.Node.Labels[label]
		}
	}
}
