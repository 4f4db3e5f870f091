package autoscale

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const (
	// planGap is the least time between plans. After a long one it is restShare times as long as that took.
	planGap   = 200 * time.Millisecond
	restShare = 4
	// patience is how long a plan waits for the queue to empty, so that a burst of pods is planned for as a whole.
	patience = time.Second
	// pauseTime is how long a pool is not asked after its new node was refused, or is asked last after none came.
	pauseTime = 30 * time.Minute
	// fillTime is how long a node that may have been bought for other pods has to get one.
	fillTime = time.Minute
	// expendable is the priority below which Cluster Autoscaler buys nothing for a pod.
	expendable = -10
	// maxReasons is how many reasons of example nodes a pod's message lists.
	maxReasons = 5
)

// verdict is what a waiting pod is told. With no note, it is left to the autoscaler.
type verdict struct{ reason, note string }

// planner keeps the placeholders, and the reasons of the waiting pods, in line with a plan.
type planner struct {
	*env
	catalog      *Catalog
	marker       *marker
	placeholders *placeholders

	verdicts map[types.UID]verdict
	outdated bool      // the waiting pods or the placeholders have changed
	planned  moment    // the cluster's, at the latest plan
	nextAt   time.Time // the earliest time for the next
	dueSince time.Time

	// These are by the name of an example.
	askedSince      map[string]time.Time // since when it has been asked for with no node coming
	paused, overdue map[string]time.Time // until when
	// came has the nodes that came from a pool while it was asked, and have no pod yet.
	came map[string]*arrival
}

// arrival is a new node of a pool that was asked for one.
type arrival struct {
	// requests are those that it may have been bought for. answered tells that it is just what the only one asked for.
	requests []*evaluator.NodeRequest
	answered bool
	// idleSince is when it was first seen ready and of no use to a plan.
	idleSince time.Time
}

// mayBeForOthers reports whether a node is of another type or zone than any that was asked for.
func (a *arrival) mayBeForOthers(node *corev1.Node) bool {
	return !a.answered && !slices.ContainsFunc(a.requests, func(r *evaluator.NodeRequest) bool {
		return matches(r.Example.Selector, node)
	})
}

func newPlanner(e *env, catalog *Catalog, marker *marker) *planner {
	p := &planner{
		env: e, catalog: catalog, marker: marker, outdated: true, came: map[string]*arrival{},
		askedSince: map[string]time.Time{}, paused: map[string]time.Time{}, overdue: map[string]time.Time{},
	}
	p.placeholders = newPlaceholders(e, func() { p.outdated = true })
	return p
}

// nodeCame withdraws a placeholder at once. Left until the node has filled, it would buy another.
// It is called again when the node gets more of its labels.
func (p *planner) nodeCame(node *corev1.Node) {
	p.outdated = true
	if known := p.came[node.Name]; known != nil && known.answered {
		return
	}
	if request := p.placeholders.answer(node); request != nil {
		p.came[node.Name] = &arrival{requests: []*evaluator.NodeRequest{request}, answered: true}
		delete(p.askedSince, request.Example.Name)
		delete(p.overdue, request.Example.Name)
		return
	}
	// Cluster Autoscaler takes a pool's next node to be like one that it has, but it may land in another rack or zone.
	// Karpenter gives a node the labels that it was asked for.
	if _, pool := p.catalog.PoolOf(node); p.Kind == ClusterAutoscaler {
		if requests := p.placeholders.requestsFor(pool); len(requests) > 0 {
			p.came[node.Name] = &arrival{requests: requests}
		}
	}
}

func (p *planner) due() bool {
	return p.outdated || len(p.verdicts) > 0 && p.planned != p.moment()
}

func (p *planner) step(ctx context.Context) time.Duration {
	now := p.host.Now()
	retry := p.placeholders.retry(now)
	if !p.due() {
		if len(p.verdicts) > 0 { // rules may read the time
			return min(retry, now.Truncate(time.Minute).Add(time.Minute).Sub(now))
		}
		return retry
	}
	if p.dueSince.IsZero() {
		p.dueSince = now
	}
	if now.Before(p.nextAt) {
		return p.nextAt.Sub(now)
	}
	if p.host.Trying() && now.Sub(p.dueSince) < patience {
		return planGap
	}
	p.outdated, p.dueSince = false, time.Time{}
	took := p.host.Timed(func(func() time.Duration) { p.plan(ctx, now) })
	p.planned, p.nextAt = p.moment(), p.host.Now().Add(max(planGap, restShare*took))
	return planGap
}

func (p *planner) plan(ctx context.Context, now time.Time) {
	waiting := p.host.Waiting()
	demand := evaluator.NodeDemand{Limit: p.Limit, Ordered: p.placeholders.ordered()}
	if p.Market != nil {
		demand.Ordered, demand.All = p.Market.Ordered(), true
	}
	for _, group := range waiting {
		if p.mayBuyFor(group) {
			demand.Waiting = append(demand.Waiting, group)
		}
	}
	if len(demand.Waiting) > 0 {
		p.noteOverdue(now)
		set, _ := p.host.Policies()
		p.catalog.Refresh(p.state, set, now)
		demand.Examples, demand.Starting = p.catalog.Examples(), p.catalog.starting(p.state, now)
	}
	demand.Paused, demand.Overdue = current(p.paused, now), current(p.overdue, now)
	plan := p.host.Evaluator().PlanNodes(ctx, demand)
	if p.pauseRefused(plan, now) {
		demand.Paused = current(p.paused, now)
		plan = p.host.Evaluator().PlanNodes(ctx, demand)
	}
	if ctx.Err() != nil {
		return
	}

	asked := map[string]time.Time{}
	for _, request := range plan.Requests {
		name := request.Example.Name
		if asked[name] = p.askedSince[name]; asked[name].IsZero() {
			asked[name] = now
		}
	}
	p.askedSince = asked
	if p.Market != nil {
		p.Market.Buy(plan.Requests)
	} else {
		p.marker.follow(p.placeholders.want(plan.Requests, waiting), plan)
	}
	p.tell(waiting, plan)
}

// mayBuyFor is false for pods that are tied to a node, that have room cleared for them, or that are not worth a node.
func (p *planner) mayBuyFor(group evaluator.WaitingPods) bool {
	return !slices.ContainsFunc(group.Pods, func(pod *corev1.Pod) bool {
		promised := p.state.Ledger.Of(pod.UID)
		return ComesWithNode(pod) || promised != nil && !promised.Hold || p.Kind.Declines(pod) != ""
	})
}

// Declines returns why an autoscaler thinks a pod not worth a node, or "".
func (k Kind) Declines(pod *corev1.Pod) string {
	if k == ClusterAutoscaler && pod.Spec.Priority != nil && *pod.Spec.Priority < expendable {
		return fmt.Sprintf("no node is bought for a pod whose priority is below %d", expendable)
	}
	return ""
}

// current drops the entries whose time is up, and returns the names of the rest.
func current(until map[string]time.Time, now time.Time) map[string]bool {
	maps.DeleteFunc(until, func(_ string, end time.Time) bool { return !now.Before(end) })
	names := map[string]bool{}
	for name := range until {
		names[name] = true
	}
	return names
}

// noteOverdue lets other pools go first where no node has come. The pool may be full, out of stock or deleted.
func (p *planner) noteOverdue(now time.Time) {
	for name, since := range p.askedSince {
		if now.Sub(since) >= startTime {
			p.log.Warn("No node has come from a pool; others are asked first", "pool", name, "for", pauseTime)
			p.overdue[name], p.askedSince[name] = now.Add(pauseTime), now
			p.catalog.forget(name)
		}
	}
}

// pauseRefused pauses each example that the plan asks for again, for a pod that has no use for the node that came.
func (p *planner) pauseRefused(plan evaluator.NodePlan, now time.Time) (paused bool) {
	for name, came := range p.came {
		slot, exists := p.state.Slot(name)
		if !exists || hasWorkload(p.state, slot) {
			delete(p.came, name)
			continue
		}
		node := p.state.Object(slot)
		if plan.Uses[name] || p.catalog.isStarting(node, now) {
			continue
		}
		if came.idleSince.IsZero() {
			came.idleSince = now
		}
		if came.mayBeForOthers(node) && now.Sub(came.idleSince) < fillTime {
			continue
		}
		delete(p.came, name)
		for _, request := range came.requests {
			if asksAgain(plan, request) {
				p.pause(request, plan, name, now)
				paused = true
			}
		}
	}
	return paused
}

// asksAgain reports whether a plan asks the same pool for a node for a pod of an earlier request.
func asksAgain(plan evaluator.NodePlan, request *evaluator.NodeRequest) bool {
	return slices.ContainsFunc(request.Pods, func(pod *corev1.Pod) bool {
		need := plan.Needs[pod.UID]
		return need.Outcome == evaluator.NodeRequested && need.Example.Pool == request.Example.Pool
	})
}

// pause stops the use of a request's example, and of those in other zones that may make the same request.
func (p *planner) pause(request *evaluator.NodeRequest, plan evaluator.NodePlan, refusedNode string, now time.Time) {
	asked := request.Example
	if p.paused[asked.Name].IsZero() {
		p.log.Warn("The policies refuse a pool's new node; it is paused", "pool", asked.Name, "node", refusedNode,
			"for", pauseTime)
	}
	p.paused[asked.Name] = now.Add(pauseTime)
	for _, e := range plan.Examples {
		if e.AnySize == asked.AnySize && matches(request.Selector, e.Node) {
			p.paused[e.Name] = now.Add(pauseTime)
		}
	}
}

// hasWorkload reports whether a node has a pod that did not come with it.
func hasWorkload(state *evaluator.Cluster, slot int32) bool {
	for _, pod := range state.PodsOn(slot) {
		if !pod.StaysWithNode() {
			return true
		}
	}
	return false
}

// tell has the status written of each pod whose verdict is new.
func (p *planner) tell(waiting []evaluator.WaitingPods, plan evaluator.NodePlan) {
	before := p.verdicts
	p.verdicts = make(map[types.UID]verdict, len(before))
	for _, group := range waiting {
		for _, pod := range group.Pods {
			need := plan.Needs[pod.UID]
			v := p.verdictFor(need)
			p.verdicts[pod.UID] = v
			if before[pod.UID] != v {
				p.host.Retell(pod.UID)
			}
		}
	}
}

func (p *planner) verdictFor(need evaluator.NodeNeed) verdict {
	waits := func(format string, args ...any) verdict {
		return verdict{ReasonWaitingForNode, fmt.Sprintf(format, args...)}
	}
	switch need.Outcome {
	case evaluator.NodeRefused:
		if len(p.catalog.Examples()) == 0 {
			return verdict{ReasonRefusedByPolicy, "no pool is known; see --pool-label and data.example_nodes."}
		}
		reasons := strings.Join(need.Reasons[:min(len(need.Reasons), maxReasons)], ", ")
		what := "a new node would be refused too: "
		if need.Gang {
			what = "its gang could not start on new nodes either: "
		}
		return verdict{ReasonRefusedByPolicy, strings.TrimSuffix(what+reasons, ": ") + "."}
	case evaluator.NodePaused:
		return waits("pool %s is not asked again until %s, because its last new node was refused.",
			need.Example.Pool, p.paused[need.Example.Name].UTC().Format(time.RFC3339))
	case evaluator.NodeCapped:
		return waits("no node is asked for yet, because --max-node-requests allows only %d at once.", p.Limit)
	case evaluator.NodeOversized:
		return waits("no node will be asked for: its gang needs %d at once, and --max-node-requests allows only %d.",
			need.Nodes, p.Limit)
	case evaluator.NodeFits:
		return waits("it needs no new node, since one that exists will take it.")
	case evaluator.NodeComing:
		return waits("a node is on its way.")
	case evaluator.NodeRequested:
		if refusal := p.placeholders.refusals[need.Example.Name]; refusal != "" {
			return waits("cannot ask for a node of pool %s: %s", need.Example.Pool, refusal)
		}
		return waits("a node of pool %s has been asked for.", need.Example.Pool)
	}
	return verdict{reason: corev1.PodReasonUnschedulable}
}
