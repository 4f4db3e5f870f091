package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// devicesPrefix and a driver's name stand for that driver's devices among the resources.
const devicesPrefix = "devices/"

// tracker watches the changes of one run, and keeps what its result is made of.
type tracker struct {
	opts       Options
	start, end time.Time // end is that of the last change that counts

	pods          []*Pod // in order of arrival
	byUID         map[types.UID]*Pod
	running       map[string]map[types.UID]*corev1.Pod // by node
	done, total   int
	waiting       gauge
	offered, used gauges
	usedBy        map[string]gauges // by group
	failures      map[string]*failure
	moves         map[string]int       // by group
	claimGroups   map[types.UID]string // the group that each allocated claim counts for
	nodes         map[types.UID]string // where each try of a pod ran
	fleet         *fleet               // nil without an autoscaler
}

// failure is the first error of one policy, and how many there were.
type failure struct {
	first string
	count int
}

func newTracker(h *History, opts Options) *tracker {
	t := &tracker{
		opts: opts, start: h.start, end: h.start, total: h.pods,
		byUID: map[types.UID]*Pod{}, running: map[string]map[types.UID]*corev1.Pod{},
		offered: gauges{}, used: gauges{}, usedBy: map[string]gauges{}, failures: map[string]*failure{},
		moves: map[string]int{}, claimGroups: map[types.UID]string{}, nodes: map[types.UID]string{},
	}
	if h.end.After(t.end) {
		t.end = h.end
	}
	return t
}

func (t *tracker) groupOf(pod *corev1.Pod) string {
	if t.opts.By == "" {
		return pod.Namespace
	}
	return pod.Labels[t.opts.By]
}

// changed takes in a change. If that is a pod starting over, it returns how often the pod has done so.
func (t *tracker) changed(now time.Time, before, after runtime.Object) (restarts int, pod *corev1.Pod) {
	at := secondsBetween(t.start, now)
	was, _ := before.(*corev1.Pod)
	is, _ := after.(*corev1.Pod)
	if was == nil && is == nil {
		t.count(at, before, -1)
		t.count(at, after, +1)
		return 0, nil
	}
	if was != nil && is != nil && was.UID != is.UID {
		t.changed(now, was, nil)
		was = nil
	}
	if holdsRoom(was) {
		t.hold(at, was, -1)
	}
	if holdsRoom(is) {
		t.hold(at, is, +1)
	}
	if memcluster.Waits(was) == memcluster.Waits(is) && holdsRoom(was) == holdsRoom(is) {
		return 0, nil
	}
	if now.After(t.end) {
		t.end = now
	}
	return t.advance(now, was, is), is
}

func holdsRoom(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName != "" && !evaluator.Finished(pod)
}

// advance takes in that a pod has arrived, started or ended.
func (t *tracker) advance(now time.Time, was, is *corev1.Pod) (restarts int) {
	uid := memcluster.FirstUID(cmp.Or(is, was).UID)
	p := t.byUID[uid]
	if memcluster.Waits(is) {
		t.waiting.add(secondsBetween(t.start, now), +1)
		if p == nil {
			created := now
			if before := is.CreationTimestamp.Time; now.Equal(t.start) && !before.IsZero() && before.Before(now) {
				created = before
			}
			p = &Pod{Namespace: is.Namespace, Name: is.Name, Created: created.Unix(), uid: uid, created: created}
			p.Group = t.groupOf(is)
			t.pods, t.byUID[uid] = append(t.pods, p), p
			return 0
		}
		p.Node, p.Started, p.Ended = "", nil, nil
		p.restarts++
		return p.restarts
	}
	if p == nil { // it had its node from the start
		return 0
	}
	if memcluster.Waits(was) {
		t.waiting.add(secondsBetween(t.start, now), -1)
		if p.restarts == 0 && t.opts.Progress != nil {
			t.done++
			t.opts.Progress(min(t.done, t.total), t.total)
		}
	}
	if holdsRoom(is) {
		p.Node, p.Started, p.wait = is.Spec.NodeName, new(now.Unix()), now.Sub(p.created)
		t.nodes[is.UID] = p.Node
	} else {
		p.Ended = new(now.Unix())
	}
	return 0
}

// hold counts the room that a pod takes on its node.
func (t *tracker) hold(at float64, pod *corev1.Pod, sign float64) {
	node, group := pod.Spec.NodeName, t.groupOf(pod)
	if t.running[node] == nil {
		t.running[node] = map[types.UID]*corev1.Pod{}
	}
	if t.running[node][pod.UID] = pod; sign < 0 {
		delete(t.running[node], pod.UID)
	}
	t.use(at, group, amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})), sign)
}

func (t *tracker) use(at float64, group string, amounts map[string]float64, sign float64) {
	if t.usedBy[group] == nil {
		t.usedBy[group] = gauges{}
	}
	t.used.add(at, amounts, sign)
	t.usedBy[group].add(at, amounts, sign)
}

// groupOfClaim returns that of the claim's first pod. With sign -1 it is the group that the claim was counted for.
func (t *tracker) groupOfClaim(claim *resourcev1.ResourceClaim, sign float64) string {
	group := t.claimGroups[claim.UID]
	if delete(t.claimGroups, claim.UID); sign < 0 {
		return group
	}
	if group = claim.Namespace; t.opts.By != "" {
		group = claim.Labels[t.opts.By]
	}
	if users := claim.Status.ReservedFor; len(users) > 0 && t.byUID[memcluster.FirstUID(users[0].UID)] != nil {
		group = t.byUID[memcluster.FirstUID(users[0].UID)].Group
	}
	t.claimGroups[claim.UID] = group
	return group
}

func (t *tracker) landed(moved loop.Moved) { t.moves[t.groupOf(moved.Pod)]++ }

// count takes in what an object other than a pod offers or uses. It may be nil.
func (t *tracker) count(at float64, object runtime.Object, sign float64) {
	switch o := object.(type) {
	case *corev1.Node:
		t.fleet.count(at, o, sign)
		t.offered.add(at, amountsOf(o.Status.Allocatable), sign)
	case *resourcev1.ResourceSlice:
		t.offered.add(at, map[string]float64{devicesPrefix + o.Spec.Driver: float64(len(o.Spec.Devices))}, sign)
	case *resourcev1.ResourceClaim:
		if o.Status.Allocation == nil {
			return
		}
		group := t.groupOfClaim(o, sign)
		for _, device := range o.Status.Allocation.Devices.Results {
			t.use(at, group, map[string]float64{devicesPrefix + device.Driver: 1}, sign)
		}
	}
}

func amountsOf(list corev1.ResourceList) map[string]float64 {
	amounts := make(map[string]float64, len(list))
	for name, quantity := range list {
		amounts[string(name)] = quantity.AsApproximateFloat64()
	}
	return amounts
}

// podsOn returns the pods that hold room on a node, by namespace and name.
func (t *tracker) podsOn(node string) []*corev1.Pod {
	return slices.SortedFunc(maps.Values(t.running[node]), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

func (t *tracker) policyFailed(_ *evaluator.PolicySet, pod *corev1.Pod, e evaluator.PolicyError) {
	if t.failures[e.Policy] == nil {
		t.failures[e.Policy] = &failure{first: fmt.Sprintf("for pod %s/%s: %s", pod.Namespace, pod.Name, e.Message)}
	}
	t.failures[e.Policy].count++
}
