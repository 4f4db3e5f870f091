package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/disruption"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/controllers"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// Drain is what draining nodes does, besides moving pods.
type Drain struct {
	Nodes []string `json:"nodes"`
	// Moved counts the pods that are placed again, and Dropped the DaemonSet and static pods, which a drain leaves alone.
	Moved   int `json:"moved"`
	Dropped int `json:"dropped"`
	// Lost are the pods that nothing replaces.
	Lost []DrainedPod `json:"lost"`
	// Stuck are the pods that the Eviction API never lets go, so that the drain does not finish.
	Stuck []DrainedPod `json:"stuck,omitempty"`
	// EmptyDir names the pods for which kubectl drain needs --delete-emptydir-data, as NAMESPACE/NAME.
	EmptyDir []string `json:"emptyDir,omitempty"`
	// Budgets are those that do not allow all their pods on these nodes to go at once.
	Budgets []Budget `json:"budgets"`
	// PlacedOnceDeleted counts the pending pods that would find a node if the drained ones were then deleted.
	PlacedOnceDeleted int `json:"placedOnceDeleted,omitempty"`
}

// DrainedPod is a pod that a drain does not move, and why.
type DrainedPod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Message   string `json:"message"`
}

// Budget is a PodDisruptionBudget that a drain has to wait for.
type Budget struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Pods counts its pods on the drained nodes, and Allowed the disruptions that it allows at first.
	Pods    int `json:"pods"`
	Allowed int `json:"allowed"`
	// Blocks tells that the wait does not end, or would not in another order of evictions. Message then says why.
	Blocks  bool   `json:"blocks"`
	Message string `json:"message,omitempty"`
}

// SelectNodes returns the names of the nodes that a selector matches. It is an error if there are none.
func (w World) SelectNodes(selector labels.Selector) ([]string, error) {
	nodes := objectsOf[*corev1.Node](w.Objects)
	var names []string
	for _, node := range nodes {
		if selector.Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("none of the %d nodes has labels that match %q", len(nodes), selector)
	}
	return names, nil
}

// drainer plays kubectl drain with --ignore-daemonsets, --force and --delete-emptydir-data, on all its nodes at once.
type drainer struct {
	*stage
	drained  map[string]bool
	left     []*corev1.Pod // yet to be evicted
	moved    []*corev1.Pod
	jobPods  map[*batchv1.Job][]*corev1.Pod
	unready  map[types.UID][]*corev1.Pod // by family, on the nodes that are not drained
	failures jobFailures
	replacer replacer
	guards   []*guard
	guardOf  map[types.NamespacedName]*guard
	result   Drain
}

// guard is a budget, and the pods on the drained nodes that cannot go without it.
type guard struct {
	Budget
	pods []*corev1.Pod
}

// newDrainer cordons the nodes.
func newDrainer(s *stage, w World, nodes []string) *drainer {
	d := &drainer{
		stage: s, drained: map[string]bool{}, jobPods: map[*batchv1.Job][]*corev1.Pod{}, failures: jobFailures{},
		guardOf: map[types.NamespacedName]*guard{}, unready: map[types.UID][]*corev1.Pod{},
		replacer: newReplacer(w),
		result:   Drain{Nodes: slices.Compact(slices.Sorted(slices.Values(nodes))), Lost: []DrainedPod{}, Budgets: []Budget{}},
	}
	for _, name := range d.result.Nodes {
		d.drained[name] = true
		d.cordon(memcluster.Get[*corev1.Node](s.cluster, "", name))
	}
	mounted := map[types.NamespacedName]bool{}
	for _, pod := range podsOf(w.Objects) {
		if job := d.jobOf(pod); job != nil {
			d.jobPods[job] = append(d.jobPods[job], pod)
		}
		d.takeIn(pod)
		if d.drained[pod.Spec.NodeName] && isRunning(pod) {
			lasting, _ := s.volumes.claimsOf(pod)
			for _, claim := range lasting {
				mounted[keyOf(claim)] = true
			}
		}
	}
	for _, claim := range objectsOf[*corev1.PersistentVolumeClaim](w.Objects) {
		// The claim of a running pod is unbound only in files written by hand, where it stands for a volume on that node.
		if claim.Spec.VolumeName == "" && d.drained[claim.Annotations[volumehelpers.AnnSelectedNode]] &&
			!mounted[keyOf(claim)] {
			s.cluster.Set(unbound(claim))
		}
	}
	s.budgets.update()
	for _, pod := range d.left {
		d.noteGuards(pod)
	}
	return d
}

func (d *drainer) cordon(node *corev1.Node) {
	taint := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	cordoned := *node
	cordoned.Spec.Unschedulable = true
	if !slices.ContainsFunc(node.Spec.Taints, func(own corev1.Taint) bool { return own.MatchTaint(&taint) }) {
		cordoned.Spec.Taints = append(slices.Clone(node.Spec.Taints), taint)
	}
	d.cluster.Set(&cordoned)
}

// takeIn decides whether the drain concerns a pod.
func (d *drainer) takeIn(pod *corev1.Pod) {
	switch {
	case needsNode(pod) && d.drained[controllers.DaemonNode(pod)] && !isCopy(pod):
		d.result.Dropped++
		d.remove(pod)
	case needsNode(pod) && d.drained[pod.Status.NominatedNodeName]:
		d.cluster.Set(unnominated(pod))
	case !d.drained[pod.Spec.NodeName]:
		if isRunning(pod) && unreadiness(pod) != nil {
			d.unready[family(pod)] = append(d.unready[family(pod)], pod)
		}
	case belongsToNode(pod) && isRunning(pod):
		d.result.Dropped++
	default:
		d.left = append(d.left, pod)
		d.budgets.touch(pod)
		if isRunning(pod) && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
			d.result.EmptyDir = append(d.result.EmptyDir, nameOf(pod))
		}
	}
}

func (d *drainer) noteGuards(pod *corev1.Pod) {
	covering := d.cluster.Budgets(pod)
	if disruption.Evict(disruption.Presume(pod), covering) == disruption.Free {
		return
	}
	for _, budget := range covering {
		g := d.guard(budget)
		g.pods = append(g.pods, pod)
	}
}

func (d *drainer) guard(budget *policyv1.PodDisruptionBudget) *guard {
	g := d.guardOf[keyOf(budget)]
	if g == nil {
		g = &guard{Budget: Budget{Namespace: budget.Namespace, Name: budget.Name,
			Allowed: int(budget.Status.DisruptionsAllowed)}}
		d.guardOf[keyOf(budget)] = g
		d.guards = append(d.guards, g)
	}
	return g
}

// jobOf returns the Job that controls a pod, if the input has it.
func (d *drainer) jobOf(pod *corev1.Pod) *batchv1.Job {
	if !controlledByJob(pod) {
		return nil
	}
	return memcluster.Get[*batchv1.Job](d.cluster, pod.Namespace, metav1.GetControllerOfNoCopy(pod).Name)
}

func controlledByJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "Job" && evaluator.WatchedOwner(*owner)
}

// step evicts every pod that the Eviction API lets go, and reports whether there was one.
func (d *drainer) step() bool {
	d.budgets.update()
	before := len(d.left)
	d.left = slices.DeleteFunc(d.left, func(pod *corev1.Pod) bool {
		if pod = d.current(pod); pod == nil {
			return true
		}
		if !d.budgets.evict(pod).Evicts() {
			return false
		}
		d.evicted(pod)
		return true
	})
	return len(d.left) < before
}

// evicted does what the pod's controller would.
func (d *drainer) evicted(pod *corev1.Pod) {
	if evaluator.Finished(pod) || pod.DeletionTimestamp != nil && !d.replacedOnceGone(pod) {
		d.remove(pod)
		return
	}
	why, jobEnds := cmp.Or(d.whyNotReplaced(pod), d.whyHeldUp(pod)), false
	job := d.jobOf(pod)
	if job != nil && why == "" {
		why, jobEnds = d.failures.evict(job, pod)
	}
	successor, err := d.replacer.successor(pod, d.controllerOf(pod))
	if why == "" && err != nil {
		why = fmt.Sprintf("its replacement is refused: %v", err)
	}
	if why == "" {
		d.moved = append(d.moved, pod)
		d.replace(successor)
		return
	}
	d.lose(pod, why)
	if !jobEnds {
		return
	}
	d.flush() // the replacements of its other pods end too
	for _, sibling := range d.jobPods[job] {
		if now := d.current(sibling); now != nil && !evaluator.Finished(now) {
			d.lose(sibling, why)
		}
	}
}

// whyHeldUp says which pod that stays, and is not ready, keeps a StatefulSet from making a later one again.
func (d *drainer) whyHeldUp(pod *corev1.Pod) string {
	set, _ := d.controllerOf(pod).(*appsv1.StatefulSet)
	if set == nil || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return ""
	}
	for _, other := range d.unready[family(pod)] {
		if precedes(other, pod) && d.current(other) != nil {
			return fmt.Sprintf("StatefulSet %s makes it again only once %s is ready", set.Name, other.Name)
		}
	}
	return ""
}

func (d *drainer) lose(pod *corev1.Pod, why string) {
	d.result.Lost = append(d.result.Lost, DrainedPod{pod.Namespace, pod.Name, pod.Spec.NodeName, why})
	d.moved = slices.DeleteFunc(d.moved, func(moved *corev1.Pod) bool { return keyOf(moved) == keyOf(pod) })
	d.remove(pod)
}

// finish returns the result, once no step evicts any more.
func (d *drainer) finish() *Drain {
	d.result.Moved = len(d.moved)
	for _, pod := range d.left {
		covering := d.cluster.Budgets(pod)
		var names []string
		for _, budget := range covering {
			names = append(names, budget.Name)
		}
		why := "it covers a pod that another budget covers too"
		message := "no pod under several budgets can be evicted: " + strings.Join(names, ", ")
		if len(covering) == 1 {
			why = d.guard(covering[0]).whyExhausted(covering[0])
			message = fmt.Sprintf("PodDisruptionBudget %s refuses: %s", names[0], why)
		}
		for _, budget := range covering {
			g := d.guard(budget)
			g.Blocks, g.Message = true, why
		}
		d.result.Stuck = append(d.result.Stuck, DrainedPod{pod.Namespace, pod.Name, pod.Spec.NodeName, message})
	}
	for _, g := range d.guards {
		g.Pods = len(g.pods)
		unreplaced := len(slices.DeleteFunc(slices.Clone(g.pods), d.available))
		// kubectl asks for all evictions at once, so the pods that are never replaced may be the first to go.
		if !g.Blocks && g.Pods > g.Allowed && unreplaced >= max(g.Allowed, 1) && d.anyHomeless(g.pods) {
			g.Blocks, g.Message = true, tooFewReplacements
		}
		if g.Blocks || g.Pods > g.Allowed {
			d.result.Budgets = append(d.result.Budgets, g.Budget)
		}
	}
	return &d.result
}

// anyHomeless tells pods that are pending or lost from those that a rollout has removed.
func (d *drainer) anyHomeless(pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		isPod := func(lost DrainedPod) bool { return lost.Namespace == pod.Namespace && lost.Name == pod.Name }
		now := d.current(pod)
		refused := slices.ContainsFunc(d.refused, func(fresh *corev1.Pod) bool { return fresh.UID == pod.UID })
		return refused || now != nil && needsNode(now) || slices.ContainsFunc(d.result.Lost, isPod)
	})
}

const tooFewReplacements = "too few replacements find a node"

func (g *guard) whyExhausted(budget *policyv1.PodDisruptionBudget) string {
	if failure := disruption.SyncFailure(budget); failure != "" {
		return failure
	}
	if g.Allowed > 0 {
		return tooFewReplacements
	}
	return "it allows no disruption"
}

// deleteNodes goes on to what follows many a drain.
func (d *drainer) deleteNodes() {
	for _, pod := range memcluster.List[*corev1.Pod](d.cluster) {
		if d.drained[pod.Spec.NodeName] {
			d.cluster.Delete(pod)
		}
	}
	for _, name := range d.result.Nodes {
		d.cluster.Delete(memcluster.Get[*corev1.Node](d.cluster, "", name))
	}
}
