package autoscale

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// KeptByAnnotation names the scheduler that set a node's mark. A mark without it is somebody else's.
const KeptByAnnotation = "policy-scheduler/kept-by"

// marks are the annotations against scale-down.
var marks = map[Kind]string{
	ClusterAutoscaler: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
	Karpenter:         "karpenter.sh/do-not-disrupt",
}

// keptWithAnnotation names the mark that was set, so that it is found again after a change of autoscaler.
const keptWithAnnotation = "policy-scheduler/kept-with"

const (
	// The marker works for a slice at a time, and then rests so that it has its share of the loop's time.
	slice     = 10 * time.Millisecond
	markShare = 0.03
	// sweepGap is the least time between two looks at all nodes.
	sweepGap = time.Second
	// Karpenter's mark also blocks upgrades, so a drifted node loses it for the last hour of each day of its life.
	markCycle, markLifted = 24 * time.Hour, time.Hour
	// maxPatches is the most writes to nodes at once.
	maxPatches = 16
)

// marker keeps the marks and labels on nodes current. It sweeps over all nodes, and between those
// looks at the nodes whose pods have changed.
type marker struct {
	*env
	catalog     *Catalog
	keeper      *evaluator.NodeKeeper
	sweep       []string // the nodes that are left of the current sweep
	swept       moment   // when that began
	sweepAt     time.Time
	restAt      time.Time // until when it rests
	urgent      []string
	listed      map[string]bool // the nodes in urgent
	urgentsTurn bool

	needed  map[string]bool // by node; a node that has not been judged yet keeps the mark that it has
	awaited map[string]bool // new nodes that a gang is to go to, once its last has come
	targets map[string]bool // the nodes with room held for a moved pod, which may look idle meanwhile
	shunned map[string]bool // the nodes that are to have ExistingLabel
	planned bool            // whether shunned is known

	releases releases

	stale    map[string]bool // the nodes whose metadata may be wrong
	patching map[string]bool
	retryAt  time.Time
}

func newMarker(e *env, catalog *Catalog) *marker {
	return &marker{
		env: e, catalog: catalog, listed: map[string]bool{}, needed: map[string]bool{}, stale: map[string]bool{},
		patching: map[string]bool{}, releases: releases{map[string]release{}, map[string]string{}},
	}
}

func (m *marker) nodeChanged(node string) {
	if _, exists := m.state.Slot(node); exists {
		m.stale[node] = true
	} else {
		m.countOn(node, nil)
		delete(m.needed, node)
		delete(m.stale, node)
	}
}

func (m *marker) podsChanged(node string) {
	if m.keeper != nil && !m.listed[node] {
		m.listed[node], m.urgent = true, append(m.urgent, node)
	}
}

// follow takes from a plan the nodes that placeholders must keep off, and those that waiting pods will use.
func (m *marker) follow(shunned map[string]bool, plan evaluator.NodePlan) {
	awaited := map[string]bool{}
	for node := range plan.Gathers {
		if slot, exists := m.state.Slot(node); exists && isYoung(m.state.Object(slot), m.host.Now()) {
			awaited[node] = true
		}
	}
	if m.Kind != Karpenter {
		shunned = nil
	}
	for _, nodes := range []map[string]bool{m.shunned, shunned, m.awaited, awaited} {
		for node := range nodes {
			m.stale[node] = true
		}
	}
	m.shunned, m.awaited, m.planned = shunned, awaited, true
}

func (m *marker) step(ctx context.Context) time.Duration {
	now := m.host.Now()
	pause := m.judge(ctx, now)
	m.followMoves()
	if now.Before(m.retryAt) {
		return min(pause, m.retryAt.Sub(now))
	}
	for node := range m.stale {
		if !m.planned || len(m.patching) >= maxPatches {
			break
		}
		if !m.patching[node] {
			delete(m.stale, node)
			m.write(node, now)
		}
	}
	return pause
}

func (m *marker) followMoves() {
	targets := map[string]bool{}
	for e := range m.state.Ledger.Moves() {
		targets[e.Node] = true
	}
	if maps.Equal(targets, m.targets) {
		return
	}
	for _, nodes := range []map[string]bool{m.targets, targets} {
		for node := range nodes {
			m.stale[node] = true
		}
	}
	m.targets = targets
}

// judge works for one slice, if that is due, and returns when it next wants to.
func (m *marker) judge(ctx context.Context, now time.Time) time.Duration {
	if now.Before(m.restAt) {
		return m.restAt.Sub(now)
	}
	if len(m.sweep) == 0 {
		if m.swept == m.moment() {
			return now.Truncate(time.Minute).Add(time.Minute).Sub(now)
		}
		if now.Before(m.sweepAt) {
			return m.sweepAt.Sub(now)
		}
		m.swept, m.sweepAt = m.moment(), now.Add(sweepGap)
		m.keeper = m.host.Evaluator().NewKeeper(m.host.Serves, m.offers())
		for _, slot := range m.state.Live() {
			m.sweep = append(m.sweep, m.state.Name(slot))
		}
	}
	took := m.host.Timed(func(elapsed func() time.Duration) {
		for len(m.sweep) > 0 && elapsed() < slice {
			var node string
			if m.urgentsTurn = !m.urgentsTurn; m.urgentsTurn && len(m.urgent) > 0 {
				node, m.urgent = m.urgent[0], m.urgent[1:]
				delete(m.listed, node)
			} else {
				node, m.sweep = m.sweep[0], m.sweep[1:]
			}
			m.judgeNode(ctx, node)
		}
	})
	m.restAt = now.Add(time.Duration(float64(took) / markShare))
	return max(m.restAt.Sub(m.host.Now()), time.Millisecond)
}

// offers returns the examples by which the autoscaler may replace a node. Only Karpenter does that.
func (m *marker) offers() (offers []*evaluator.ExampleNode) {
	for _, e := range m.catalog.Examples() {
		if m.Kind == Karpenter && e.Node.Labels[nodePoolLabel] != "" {
			offers = append(offers, e)
		}
	}
	return offers
}

func (m *marker) judgeNode(ctx context.Context, node string) {
	slot, exists := m.state.Slot(node)
	if !exists {
		return
	}
	m.stale[node] = true
	leaving := m.state.Vacating[node] || isLeaving(m.state.Object(slot))
	if m.releases.turnIsOver(node, m.host.Now()) || m.isRefuge(slot) {
		m.countOn(node, nil)
		m.needed[node] = !leaving
		return
	}
	if leaving { // its refuges are kept until it has gone
		m.needed[node] = false
		return
	}
	stranded, refuges := m.keeper.Stranded(ctx, node, m.releases.refugesFor(node, m.state.Vacating))
	if ctx.Err() != nil {
		return
	}
	if stranded != nil && !m.needed[node] {
		m.log.Info("A node is kept, because a pod has no other place", "node", node, "pod",
			stranded.Namespace+"/"+stranded.Name)
	}
	m.needed[node] = stranded != nil
	m.countOn(node, refuges)
}

// isRefuge reports whether a node is kept for the pods of another. An empty one is not, since it goes by itself.
func (m *marker) isRefuge(slot int32) bool {
	return m.releases.serving[m.state.Name(slot)] != "" && hasWorkload(m.state, slot)
}

// countOn sets the refuges of a node. They are marked at once, and earlier ones are judged again.
func (m *marker) countOn(node string, refuges []string) {
	for _, earlier := range m.releases.set(node, refuges, m.host.Now()) {
		if !slices.Contains(refuges, earlier) {
			m.podsChanged(earlier)
		}
	}
	for _, refuge := range refuges {
		if slot, _ := m.state.Slot(refuge); m.isRefuge(slot) && !m.needed[refuge] {
			m.log.Info("A node is kept, so that another may be removed", "node", refuge, "other", node)
			m.needed[refuge], m.stale[refuge] = true, true
		}
	}
}

// write patches a node if its mark or its label is not as it should be.
func (m *marker) write(name string, now time.Time) {
	slot, exists := m.state.Slot(name)
	if !exists {
		return
	}
	node := m.state.Object(slot)
	needed, judged := m.needed[name]
	lifted := m.Drifted != nil && m.Drifted(name) &&
		now.Sub(node.CreationTimestamp.Time)%markCycle >= markCycle-markLifted
	keep := (needed && !m.state.Vacating[name] || m.awaited[name] || m.targets[name]) && !lifted
	mark, ours := marks[m.Kind], node.Annotations[KeptByAnnotation] == m.Name
	marked := node.Annotations[mark] == "true"

	var patch NodePatch
	switch {
	case ours && (judged && !keep || node.Annotations[keptWithAnnotation] != mark):
		patch.Annotations = Unmark(node, m.Name).Annotations
	case keep && !marked:
		patch.Annotations = map[string]*string{mark: new("true"), KeptByAnnotation: &m.Name, keptWithAnnotation: &mark}
	}
	switch by, labelled := node.Labels[ExistingLabel]; {
	case m.shunned[name] && !labelled:
		patch.Labels = map[string]*string{ExistingLabel: &m.Name}
	case by == m.Name && !m.shunned[name]:
		patch.Labels = map[string]*string{ExistingLabel: nil}
	}
	if patch.Annotations == nil && patch.Labels == nil {
		return
	}
	m.patching[name] = true
	m.Writer.PatchNode(node, patch, m.host.Then(func(err error) {
		delete(m.patching, name)
		// After a conflict the watch brings the newer node.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			m.log.Warn("Cannot change a node's mark; will retry", "node", name, "error", err)
			m.stale[name], m.retryAt = true, m.host.Now().Add(retryTime)
		}
	}))
}

// Unmark returns the patch that takes from a node all that the scheduler of this name has put there.
func Unmark(node *corev1.Node, name string) (patch NodePatch) {
	if node.Annotations[KeptByAnnotation] == name {
		patch.Annotations = map[string]*string{KeptByAnnotation: nil, keptWithAnnotation: nil}
		for _, mark := range marks {
			if node.Annotations[keptWithAnnotation] == mark {
				patch.Annotations[mark] = nil
			}
		}
	}
	if node.Labels[ExistingLabel] == name {
		patch.Labels = map[string]*string{ExistingLabel: nil}
	}
	return patch
}
