package move

import (
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// A rule that reads more than its pod and its node can change its mind about any pod at any change. All pods are then
// judged again, but only so often that this takes about 1% of a core.
const (
	sweepPausePerPod = 3 * time.Millisecond
	minSweepPause    = time.Second
)

// ownFacts are the pod-scope facts that change only with the pod, its Context or the minute.
var ownFacts = []string{
	"pod", "requests", "limits", "scoring_requests", "host_ports", "disks",
	"owners", "pod_namespace", "pod_group", "workload_bucket", "now",
}

// Survey keeps what the policies say of every node and running pod. After an edit to one that asks for moves it
// judges them all, and otherwise those of the nodes that have changed.
type Survey struct {
	planner *Planner

	set      *link.Set // that the next fields describe
	rules    []*link.Rule
	asking   [sha256.Size]byte // digests them, and the settings of their policies
	pods     bool              // some rule is about running pods
	farReach bool              // some rule reads other nodes' pods, or other objects
	clock    bool              // some rule reads the time
	// guardsByClock tells that a rule which lets pods go, or keeps them, reads the time.
	guardsByClock bool

	nodes     []*findings // by slot
	stamp     cluster.Stamp
	epoch     uint64
	swept     moment
	nextSweep time.Time
	version   uint64 // grows when the findings change

	queue   []int32
	queued  map[int32]bool // true if the node is to be judged even if it looks the same
	current *findings      // the node that is being judged
	next    int            // the index of its next pod
}

// moment is what a sweep depends on, besides the nodes and their pods.
type moment struct {
	asking   [sha256.Size]byte // changes with an edit to a policy that asks for moves
	revision string
	rules    [sha256.Size]byte
	data     *policy.Data
	contexts cluster.Contexts
	epoch    uint64
	minute   int64
}

// findings is what the policies say of one node and its pods.
type findings struct {
	slot   int32
	name   string
	vacate []Cause
	pods   []finding
	// These tell whether the node looks the same as when it was judged.
	judged []*cluster.Pod
	looks  [sha256.Size]byte
}

type finding struct {
	pod    *cluster.Pod
	causes []Cause
}

func (f *findings) any() bool { return f != nil && len(f.vacate)+len(f.pods) > 0 }

func (f *findings) same(other *findings) bool {
	if !f.any() || !other.any() {
		return f.any() == other.any()
	}
	return slices.Equal(f.vacate, other.vacate) && slices.EqualFunc(f.pods, other.pods, func(a, b finding) bool {
		return a.pod.UID == b.pod.UID && slices.Equal(a.causes, b.causes)
	})
}

func (v *Survey) readRules() {
	v.set, v.rules = v.planner.cache.Set, nil
	v.pods, v.farReach, v.clock, v.guardsByClock = false, false, false, false
	var key []byte
	for _, profile := range v.set.Profiles {
		key = facts.AppendText(key, profile.Name)
	}
	for rule, p := range verdict.RulesOf(v.set) {
		guards := rule.Kind == policy.AllowMove || rule.Kind.Role() == policy.Protects
		v.guardsByClock = v.guardsByClock || guards && rule.Pod.Member("now") != nil
		asking := askingRules(p)
		if !asksAboutPods(p) && !has(policy.Vacate)(p) ||
			rule.Kind != policy.Vacate && rule.Kind.Role() != policy.Supports && !slices.Contains(asking[:], rule) {
			continue
		}
		v.rules = append(v.rules, rule)
		key = facts.AppendText(facts.AppendText(append(key, rule.LinkedID[:]...), p.Name), string(p.Mode))
		v.pods = v.pods || asksAboutPods(p)
		v.clock = v.clock || rule.Pod.Member("now") != nil
		v.farReach = v.farReach || len(rule.Counts.Members)+len(rule.Pair.Members) > 0 ||
			slices.ContainsFunc(rule.Pod.Members,
				func(b facts.Branch) bool { return !slices.Contains(ownFacts, b.Name) })
	}
	v.asking = sha256.Sum256(key)
}

// FollowsClock reports whether the passing of time alone can lead to a move.
func (v *Survey) FollowsClock() bool { return v.clock || v.guardsByClock }

// Behind reports whether the survey has work left even if neither the cluster nor the minute changes.
func (v *Survey) Behind() bool {
	if v.set != v.planner.cache.Set || v.Pending() || v.epoch != v.planner.state.Epoch() {
		return true
	}
	present := v.now()
	present.minute = v.swept.minute
	return present != v.swept
}

func (v *Survey) now() moment {
	state := v.planner.state
	m := moment{asking: v.asking, revision: v.set.Revision, contexts: state.Contexts()}
	var ids []byte
	for _, rule := range v.rules {
		ids = append(ids, rule.ID[:]...)
		if len(rule.ByNode) > 0 { // its ID leaves out what it reads of feeds
			m.data = v.set.Data
		}
	}
	m.rules = sha256.Sum256(ids)
	if v.farReach {
		m.epoch = state.Epoch()
	}
	if v.clock {
		m.minute = cluster.Minute(v.planner.cache.Options.Now())
	}
	return m
}

// Look queues the nodes that are to be judged. It returns when a sweep that is due may begin, or the zero time.
func (v *Survey) Look(now time.Time) (sweepAt time.Time) {
	state := v.planner.state
	if v.set != v.planner.cache.Set {
		v.readRules()
	}
	if epoch := state.Epoch(); epoch != v.epoch {
		for _, slot := range state.ChangedNodes(nil, v.stamp) {
			v.enqueue(slot, false)
		}
		v.stamp, v.epoch = state.Stamp(), epoch
	}
	present := v.now()
	edited := present.asking != v.swept.asking
	if present == v.swept {
		return time.Time{}
	}
	if !edited && now.Before(v.nextSweep) {
		return v.nextSweep
	}
	if edited { // the old findings stand until their nodes' turn, so that the gauges do not dip
		v.current = nil
	}
	v.swept = present
	size := 0
	for _, slot := range state.Live() {
		v.enqueue(slot, true)
		if size++; v.pods {
			size += len(state.PodsOn(slot))
		}
	}
	v.nextSweep = now.Add(max(minSweepPause, time.Duration(size)*sweepPausePerPod))
	return time.Time{}
}

func (v *Survey) enqueue(slot int32, force bool) {
	if v.queued == nil {
		v.queued = map[int32]bool{}
	}
	forced, queued := v.queued[slot]
	if v.queued[slot] = forced || force; !queued {
		v.queue = append(v.queue, slot)
	}
}

// Step judges one pod or node, or does a part of the counting that this needs. It
// reports false if there was none to judge.
func (v *Survey) Step(ctx context.Context) bool {
	switch f := v.current; {
	case f == nil && len(v.queue) == 0:
		return false
	case f == nil:
		if v.planner.prepareVacating(ctx) {
			v.open(ctx)
		}
	case v.next < len(f.judged) && (v.pods || len(f.vacate) > 0):
		if v.judge(ctx, f, f.judged[v.next]) {
			v.next++
		}
	default:
		v.store(f.slot, f)
		v.current = nil
	}
	return true
}

// judge adds what the policies say of a pod to its node's findings, unless there is more to count first.
func (v *Survey) judge(ctx context.Context, f *findings, pod *cluster.Pod) (done bool) {
	if state := v.planner.state; state.Placed(pod.UID) != pod || !state.Exists(f.slot) {
		return true // the node has changed, and so comes again
	}
	causes, done := v.planner.stepToCauses(ctx, pod)
	if !done || len(causes)+len(f.vacate) > 0 && !v.planner.preparePlacing(ctx, pod) {
		return false
	}
	if len(causes) > 0 {
		f.pods = append(f.pods, finding{pod, causes})
	}
	return true
}

// open starts on the next node.
func (v *Survey) open(ctx context.Context) {
	state, slot := v.planner.state, v.queue[0]
	force := v.queued[slot]
	delete(v.queued, slot)
	v.queue = v.queue[1:]
	for int(slot) >= len(v.nodes) {
		v.nodes = append(v.nodes, nil)
	}
	if !state.Exists(slot) {
		v.store(slot, nil)
		return
	}
	known, looks := v.nodes[slot], v.looks(slot)
	if !force && known != nil && known.looks == looks && slices.Equal(known.judged, state.PodsOn(slot)) {
		return
	}
	v.next, v.current = 0, &findings{
		slot: slot, name: state.Name(slot), vacate: v.planner.vacateCauses(ctx, slot),
		judged: slices.Clone(state.PodsOn(slot)), looks: looks,
	}
}

// looks digests what the rules read of a node, so that a heartbeat has no pod judged again.
func (v *Survey) looks(slot int32) [sha256.Size]byte {
	state := v.planner.state
	key := facts.AppendText(nil, state.Name(slot))
	var input facts.Input
	for _, rule := range v.rules {
		state.FillNode(&input, slot, rule.Wants)
		key = rule.Node.AppendKey(key, input.Value())
	}
	return sha256.Sum256(key)
}

// store replaces a slot's findings. f is nil if it has no node. A node that no policy wants emptied is vacated no more.
func (v *Survey) store(slot int32, f *findings) {
	vacating, old := v.planner.state.Vacating, v.nodes[slot]
	if old != nil && (f == nil || f.name != old.name) {
		delete(vacating, old.name)
	}
	if f != nil {
		if _, asks := enforced(f.vacate); !asks {
			delete(vacating, f.name)
		}
	}
	if v.nodes[slot] = f; !old.same(f) {
		v.version++
	}
}

// Pending reports whether Step has work left.
func (v *Survey) Pending() bool { return v.current != nil || len(v.queue) > 0 }

// Version grows when the findings change.
func (v *Survey) Version() uint64 { return v.version }

// Reset forgets all findings.
func (v *Survey) Reset() { *v = Survey{planner: v.planner, version: v.version + 1} }

// Violations counts, by policy, the running pods that its move rule, or its deny with the setting move, objects to.
func (v *Survey) Violations() map[string]int {
	counts := map[string]int{}
	for _, profile := range v.planner.cache.Set.Profiles {
		for _, p := range profile.Policies {
			if asksAboutPods(p) {
				counts[p.Name] = 0
			}
		}
	}
	for _, f := range v.nodes {
		if f == nil {
			continue
		}
		for _, found := range f.pods {
			for i, cause := range found.causes {
				if _, asks := counts[cause.Policy]; asks && (i == 0 || found.causes[i-1].Policy != cause.Policy) {
					counts[cause.Policy]++
				}
			}
		}
	}
	return counts
}
