package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/controllers"
)

// Rollout is how far the controller of a changed workload gets.
type Rollout struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Of the New pods that it needs, Ready have started. Old counts the pods that should have gone, and have not.
	New   int `json:"new"`
	Ready int `json:"ready"`
	Old   int `json:"old"`
	// Stalls tells that it never completes. Message then says what it waits for.
	Stalls  bool   `json:"stalls"`
	Message string `json:"message,omitempty"`
}

// roller plays the controller of one workload.
type roller struct {
	*stage
	plan      *controllers.Rollout
	kept, old []*corev1.Pod
	waiting   []controllers.NewPod // not created yet
	underWay  []controllers.NewPod // created, and not ready yet
	ready     []*corev1.Pod
	groups    []*group // only for the strategy ByGroup
}

func newRoller(s *stage, plan *controllers.Rollout) *roller {
	r := &roller{stage: s, plan: plan, kept: slices.Clone(plan.Kept), old: slices.Clone(plan.Old), waiting: slices.Clone(plan.New)}
	for _, g := range plan.Groups {
		r.groups = append(r.groups, &group{Group: g})
	}
	return r
}

// step does all that the strategy allows before more pods are ready, and reports whether that was anything.
func (r *roller) step() bool {
	work := func() [4]int { return [4]int{len(r.kept), len(r.old), len(r.waiting), len(r.underWay)} }
	before := work()
	r.underWay = slices.DeleteFunc(r.underWay, func(next controllers.NewPod) bool {
		if !r.available(next.Pod()) {
			return false
		}
		r.remove(next.Replaces) // it is still there after a surge
		r.ready = append(r.ready, next.Pod())
		return true
	})
	switch r.plan.Strategy {
	case controllers.AnyOrder:
		r.stepInAnyOrder()
	case controllers.OneForOne:
		r.stepOneForOne()
	case controllers.ByGroup:
		return r.stepByGroup() || work() != before
	default:
		r.stepByOrdinal()
	}
	return work() != before
}

// begin creates the waiting pods that may says yes to. The pod that one replaces goes first, unless it is to surge.
func (r *roller) begin(surge bool, may func(controllers.NewPod) bool) {
	r.waiting = slices.DeleteFunc(r.waiting, func(next controllers.NewPod) bool {
		if !may(next) {
			return false
		}
		from := ""
		if next.Replaces != nil {
			from = next.Replaces.Spec.NodeName
		}
		if !surge || !r.available(next.Replaces) {
			r.remove(next.Replaces)
		}
		r.create(next.Pod(), from, next.Claims()...)
		r.underWay = append(r.underWay, next)
		return true
	})
}

func (r *roller) unavailable(pods []*corev1.Pod) (count int) {
	for _, pod := range pods {
		if !r.available(pod) {
			count++
		}
	}
	return count
}

// stepInAnyOrder scales the old pods down as far as availability allows, and then the new ones up as
// far as the surge does.
func (r *roller) stepInAnyOrder() {
	r.old = slices.DeleteFunc(r.old, func(pod *corev1.Pod) bool { return r.current(pod) == nil })
	r.kept = r.scaleDown(r.kept, len(r.kept)-r.plan.Replicas)
	if len(r.old) > 0 {
		newAvailable := len(r.kept) - r.unavailable(r.kept) + len(r.ready)
		r.old = r.scaleDown(r.old, len(r.old)+newAvailable-(r.plan.Replicas-r.plan.MaxUnavailable))
	}
	room := r.plan.Replicas + r.plan.MaxSurge - len(r.old) - len(r.kept) - len(r.ready) - len(r.underWay)
	r.begin(false, func(controllers.NewPod) bool {
		room--
		return room >= 0
	})
}

// scaleDown removes some of pods in the order of a ReplicaSet, and returns the others.
func (r *roller) scaleDown(pods []*corev1.Pod, count int) []*corev1.Pod {
	if count <= 0 {
		return pods
	}
	type candidate struct {
		pod           *corev1.Pod
		node          string
		serving, cost int
	}
	crowd := map[string]int{}
	for _, pod := range slices.Concat(r.kept, r.old, r.ready) {
		crowd[cmp.Or(r.current(pod), pod).Spec.NodeName]++
	}
	candidates := make([]candidate, len(pods))
	for i, pod := range pods {
		c := candidate{pod: pod, node: cmp.Or(r.current(pod), pod).Spec.NodeName}
		if c.node != "" {
			c.serving++
		}
		if r.available(pod) {
			c.serving++
		}
		c.cost, _ = strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]) // the default is 0
		candidates[i] = c
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.serving, b.serving), cmp.Compare(a.cost, b.cost),
			cmp.Compare(crowd[b.node], crowd[a.node]), b.pod.CreationTimestamp.Compare(a.pod.CreationTimestamp.Time))
	})
	var others []*corev1.Pod
	for i, c := range candidates {
		if i < count {
			r.remove(c.pod)
		} else {
			others = append(others, c.pod)
		}
	}
	return others
}

func (r *roller) removeOld() {
	for _, pod := range r.old {
		r.remove(pod)
	}
	r.old = nil
}

// stepOneForOne serves at once the nodes that have no ready pod, and the others within the surge or the unavailability.
func (r *roller) stepOneForOne() {
	r.removeOld()
	surge := r.plan.MaxSurge > 0
	if len(r.waiting) == len(r.plan.New) {
		r.begin(surge, func(next controllers.NewPod) bool { return !r.available(next.Replaces) })
	}
	room := r.plan.MaxUnavailable - len(r.underWay)
	if surge {
		room = r.plan.MaxSurge - len(r.underWay)
	}
	r.begin(surge, func(controllers.NewPod) bool {
		room--
		return room >= 0
	})
}

// stepByOrdinal creates the missing pods, and then replaces the others from the highest ordinal down.
func (r *roller) stepByOrdinal() {
	r.removeOld()
	missing := func(next controllers.NewPod) bool {
		old := r.current(next.Replaces)
		return old == nil || old.DeletionTimestamp != nil
	}
	if r.plan.Strategy == controllers.ByOrdinal {
		r.begin(false, missing)
	} else if r.createInOrder(missing) {
		return
	}
	room := r.plan.MaxUnavailable - len(r.underWay)
	r.begin(false, func(controllers.NewPod) bool {
		room--
		return room >= 0
	})
}

// createInOrder creates the lowest missing pod, once all below it are ready. It reports whether any pod is not.
func (r *roller) createInOrder(missing func(controllers.NewPod) bool) (waits bool) {
	if len(r.underWay) > 0 {
		return true
	}
	for _, next := range slices.Backward(r.waiting) {
		if !missing(next) {
			continue
		}
		below := slices.DeleteFunc(r.predecessors(), func(pod *corev1.Pod) bool { return !precedes(pod, next.Pod()) })
		ready := r.unavailable(below) == 0
		r.begin(false, func(other controllers.NewPod) bool { return ready && other == next })
		return true
	}
	return r.unavailable(r.predecessors()) > 0
}

// precedes reports whether one pod of a StatefulSet has a lower ordinal than another.
func precedes(a, b *corev1.Pod) bool {
	return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name)) < 0
}

// predecessors returns the pods that were there before, and that have not been replaced.
func (r *roller) predecessors() []*corev1.Pod {
	pods := slices.Concat(r.kept, r.old)
	for _, next := range r.waiting {
		if next.Replaces != nil {
			pods = append(pods, next.Replaces)
		}
	}
	return pods
}

// finish returns the result, once no step does any more.
func (r *roller) finish() Rollout {
	workload := r.plan.Workload
	result := Rollout{
		Kind: workload.Kind, Namespace: workload.Namespace, Name: workload.Name,
		New: len(r.plan.New), Ready: len(r.ready), Old: len(r.old),
	}
	for _, next := range slices.Concat(r.waiting, r.underWay) {
		if r.current(next.Replaces) != nil {
			result.Old++
		}
	}
	if result.Stalls = result.Ready < result.New || result.Old > 0; !result.Stalls {
		return result
	}
	awaited := r.surgePods()
	for _, next := range r.underWay {
		awaited = append(awaited, next.Pod())
	}
	for _, pod := range append(awaited, r.predecessors()...) {
		if !r.available(pod) {
			result.Message = fmt.Sprintf("it waits for %s, which %s", pod.Name, r.whyUnavailable(pod))
			break
		}
	}
	return result
}

func (r *roller) whyUnavailable(pod *corev1.Pod) string {
	if slices.Contains(r.refused, pod) {
		return "cannot start: " + r.outcomes.byPod[evaluator.PodID(pod)].Message
	}
	switch pod = r.current(pod); {
	case pod == nil:
		return "is evicted"
	case pod.Spec.NodeName == "":
		return "finds no node"
	case unreadiness(pod) != nil && unreadiness(pod).Message != "":
		return "is not ready: " + unreadiness(pod).Message
	}
	return "is not ready"
}

// NextPods returns the first pod that each rollout would create.
func (w World) NextPods() (pods []*corev1.Pod) {
	for _, rollout := range w.Rollouts {
		if len(rollout.New) > 0 {
			pods = append(pods, rollout.New[0].Pod())
		}
	}
	return pods
}

// UnknownSchedulers warns of each scheduler that a written pod or a rollout asks for, and of which there is no sign:
// it is not the default one, nor among profiles, and no running pod has it.
func (w World) UnknownSchedulers(profiles []string) (warnings []string) {
	known := map[string]bool{corev1.DefaultSchedulerName: true}
	for _, name := range profiles {
		known[name] = true
	}
	asking := w.NextPods()
	for _, pod := range podsOf(w.Objects) {
		if isRunning(pod) {
			known[pod.Spec.SchedulerName] = true
		} else if !w.Gaps.Any && w.Gaps.Recording == nil && pod.ResourceVersion == "" {
			asking = append(asking, pod) // only a cluster shows which schedulers a new workload can count on
		}
	}
	for _, pod := range asking {
		if name := pod.Spec.SchedulerName; needsNode(pod) && !known[name] {
			known[name] = true
			const format = "pod %s has schedulerName %q, which no profile and no running pod has; " +
				"it stays pending unless such a scheduler runs"
			warnings = append(warnings, fmt.Sprintf(format, nameOf(pod), name))
		}
	}
	return warnings
}

// Preview creates a pod that is one of NextPods, in the place of its rollout. It does nothing with any other.
func (w *World) Preview(pod *corev1.Pod) {
	i := slices.IndexFunc(w.Rollouts, func(r *controllers.Rollout) bool { return len(r.New) > 0 && r.New[0].Pod() == pod })
	if i < 0 {
		return
	}
	next := w.Rollouts[i].New[0]
	if w.Rollouts[i].MaxSurge == 0 && next.Replaces != nil {
		w.Objects = slices.DeleteFunc(slices.Clone(w.Objects), func(object runtime.Object) bool {
			return object == next.Replaces
		})
	}
	w.Objects = append(slices.Concat(w.Objects, next.Claims()), pod)
	w.Rollouts = slices.Delete(slices.Clone(w.Rollouts), i, i+1)
}
