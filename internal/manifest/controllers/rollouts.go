package controllers

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// Rollout is what a controller has to do for a running workload whose template or size the files change.
type Rollout struct {
	Workload inventory.Key
	Strategy Strategy
	// Replicas is how many pods there are to be. MaxSurge more may exist, and MaxUnavailable of them be not ready.
	Replicas, MaxSurge, MaxUnavailable int
	// Kept are the pods that need no replacement. If the Strategy is AnyOrder, they may be too many.
	Kept []*corev1.Pod
	// Old are the pods that are to go, besides those that a NewPod replaces.
	Old []*corev1.Pod
	// New are the pods that do not exist yet, in the order of their creation.
	New []NewPod
	// Groups, if the Strategy is ByGroup, has New in their groups, from the highest ordinal down.
	Groups []Group
}

// Group is pods that are replaced together.
type Group struct {
	Old []*corev1.Pod
	New []NewPod
	// Surplus tells that the group exists only during the surge. Its pods are not among the Rollout's New.
	Surplus bool
}

// Strategy is the order in which a controller replaces pods.
type Strategy int

// The strategies.
const (
	// AnyOrder is that of a Deployment, whose pods are interchangeable.
	AnyOrder Strategy = iota
	// OneForOne is that of a DaemonSet. Each new pod replaces a certain old one, and one that is not ready goes first.
	OneForOne
	// ByOrdinal is that of a StatefulSet with parallel pod management. It keeps to the order of New.
	ByOrdinal
	// OrderedReady is like ByOrdinal, but creates one pod at a time, and replaces none while an old one is not ready.
	OrderedReady
	// ByGroup is that of a LeaderWorkerSet. Replicas, MaxSurge and MaxUnavailable count groups.
	ByGroup
)

// NewPod is a pod that a rollout creates.
type NewPod struct {
	// Replaces is nil for an additional pod, and if the Strategy is AnyOrder.
	Replaces *corev1.Pod
	entry    *inventory.Entry
}

// Pod returns the pod as admitted.
func (n NewPod) Pod() *corev1.Pod { return n.entry.Object.(*corev1.Pod) }

// Claims returns the claims that are created with the pod, and their volumes.
func (n NewPod) Claims() (objects []runtime.Object) {
	for _, e := range n.entry.Created() {
		objects = append(objects, e.Object)
	}
	return objects
}

// Refused reports whether the server would refuse one of the new pods.
func (r *Rollout) Refused() bool {
	return slices.ContainsFunc(r.New, func(n NewPod) bool { return n.entry.Refused })
}

// update plans what follows from a change to a workload that has pods. It reports whether there was a change.
func (c *controllers) update(e *inventory.Entry, w apiserver.Workload, pods []*corev1.Pod) (changed bool, err error) {
	before, known := previous(e)
	// The pods of a deleted namesake may still be stopping.
	remade := !known && !e.Exported && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	switch o := e.Object.(type) {
	case *batchv1.CronJob:
		if _, old := c.byRevision(e, w.Template, pods); len(old) == 0 {
			return false, nil
		}
		runsAgain := o.Spec.Suspend == nil || !*o.Spec.Suspend
		if runsAgain && o.Spec.ConcurrencyPolicy != batchv1.AllowConcurrent {
			c.shrink(e, pods, 0) // the present run ends first
		}
		return true, c.expandCronJob(e, o)
	case *batchv1.Job:
		if remade {
			return true, c.expandJob(e, e, o)
		}
		if !known || e.Exported {
			return false, nil
		}
		if !sameSpec(before.Template, w.Template) {
			c.warnings.Refuse(e, "the template of a Job that has pods cannot be changed")
			return true, nil
		}
		if suspended(o) {
			c.shrink(e, pods, 0)
		} else {
			c.shrink(e, pods, int(*w.Size))
		}
		o.Status = e.Replaces.Object.(*batchv1.Job).Status
		return true, c.addJobPods(e, e, o, active(pods))
	case *appsv1.ReplicaSet, *corev1.ReplicationController:
		if !resized(e, w) && !remade {
			return false, nil // their pods keep the template that they were made from
		}
		r := &Rollout{Workload: e.Key(), Replicas: int(*w.Size), Kept: active(pods)}
		return true, c.addReplicas(e, r, e.Object, w.Template)
	}
	if known && e.Replaces.Exported && !equality.Semantic.DeepEqual(before.Selector, w.Selector) {
		c.warnings.Refuse(e, "spec.selector cannot be changed")
		return true, nil
	}
	r := &Rollout{Workload: e.Key()}
	r.Kept, r.Old = c.byRevision(e, w.Template, active(pods))
	if len(r.Old) == 0 && !resized(e, w) && (len(r.Kept) > 0 || !known && e.Exported) {
		return false, nil
	}
	switch o := e.Object.(type) {
	case *appsv1.Deployment:
		err = c.updateDeployment(e, r, deploymentOf(o))
	case *appsv1.StatefulSet:
		err = c.updateStatefulSet(e, r, o)
	case *appsv1.DaemonSet:
		err = c.updateDaemonSet(e, r, o)
	}
	return true, err
}

// shrink plans the end of a workload's pods, as far as it has more than size.
func (c *controllers) shrink(e *inventory.Entry, pods []*corev1.Pod, size int) {
	if pods = active(pods); len(pods) > size && c.plansRollouts {
		c.rollouts = append(c.rollouts, &Rollout{Workload: e.Key(), Replicas: size, Kept: pods})
	}
}

// resized reports whether a workload asks for another number of pods than the one that it replaces.
func resized(e *inventory.Entry, w apiserver.Workload) bool {
	before, known := previous(e)
	return known && w.Size != nil && *w.Size != *cmp.Or(before.Size, new(int32(1)))
}

// setLimits resolves percentages of the replicas. Either limit may be nil, which is 0. If both are 0, one pod may go.
func (r *Rollout) setLimits(e *inventory.Entry, surge, unavailable *intstr.IntOrString, roundUnavailableUp bool) error {
	resolve := func(name string, limit *intstr.IntOrString, roundUp bool) (int, error) {
		pods, err := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limit, &intstr.IntOrString{}), r.Replicas, roundUp)
		if err != nil || pods < 0 {
			return 0, e.Errorf("%s is %q; give a number of pods or a percentage", name, limit)
		}
		return pods, nil
	}
	var surgeErr, unavailableErr error
	r.MaxSurge, surgeErr = resolve("maxSurge", surge, true)
	r.MaxUnavailable, unavailableErr = resolve("maxUnavailable", unavailable, roundUnavailableUp)
	if r.MaxSurge == 0 && r.MaxUnavailable == 0 {
		r.MaxUnavailable = 1
	}
	return cmp.Or(surgeErr, unavailableErr)
}

// keepOld is for a workload whose controller waits for someone to act.
func (c *controllers) keepOld(e *inventory.Entry, r *Rollout, why string) {
	if len(r.Old) > 0 {
		c.warnings.About(e, "%s, so its pods keep their old template", why)
	}
	r.Kept, r.Old = append(r.Kept, r.Old...), nil
}

func (c *controllers) hold(e *inventory.Entry, r *Rollout, pod, replaces *corev1.Pod) {
	r.New = append(r.New, NewPod{Replaces: replaces, entry: c.inventory.Hold(e, pod)})
}

// addReplicas completes a rollout of interchangeable pods, which owner makes from template.
func (c *controllers) addReplicas(
	e *inventory.Entry, r *Rollout, owner inventory.Object, template *corev1.PodTemplateSpec,
) error {
	missing := max(r.Replicas-len(r.Kept), 0)
	if err := c.reserve(e, missing, missing*template.Size()); err != nil {
		return err
	}
	for range missing {
		c.hold(e, r, newPod(owner, template), nil)
	}
	c.rollouts = append(c.rollouts, r)
	return nil
}

func (c *controllers) updateDeployment(e *inventory.Entry, r *Rollout, d deployment) error {
	r.Replicas = int(d.replicas)
	if err := r.setLimits(e, d.maxSurge, d.maxUnavailable, false); err != nil {
		return err
	}
	if d.paused && len(r.Old) > 0 {
		c.keepOld(e, r, "it is paused")
		if len(r.Kept) < r.Replicas {
			c.leaveOut(e, fmt.Sprintf("it is paused, and has %d of its %d pods", len(r.Kept), r.Replicas))
		}
		return nil
	}
	for _, set := range c.replicaSets[e.Key()] {
		if sameTemplate(&set.Spec.Template, d.template) {
			set.Spec.Replicas = new(d.replicas)
			return c.addReplicas(e, r, set, &set.Spec.Template)
		}
	}
	set := c.createReplicaSet(e, d).Object.(*appsv1.ReplicaSet)
	return c.addReplicas(e, r, set, &set.Spec.Template)
}

func (c *controllers) updateStatefulSet(e *inventory.Entry, r *Rollout, set *appsv1.StatefulSet) error {
	r.Replicas, r.Strategy = int(*set.Spec.Replicas), OrderedReady
	if set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		r.Strategy = ByOrdinal
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		c.keepOld(e, r, "its update strategy is OnDelete")
	}
	rolling := cmp.Or(set.Spec.UpdateStrategy.RollingUpdate,
		&appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(0))})
	err := cmp.Or(r.setLimits(e, nil, rolling.MaxUnavailable, false), c.reserve(e, r.Replicas, r.Replicas*set.Spec.Size()))
	if err != nil {
		return err
	}
	all, old := slices.Concat(r.Kept, r.Old), map[*corev1.Pod]bool{}
	for _, pod := range r.Old {
		old[pod] = true
	}
	unclaimed := map[string]*corev1.Pod{}
	for _, pod := range all {
		unclaimed[pod.Name] = pod
	}
	r.Kept = nil
	for i := r.Replicas - 1; i >= 0; i-- {
		name := statefulPodName(set, i)
		existing := unclaimed[name]
		delete(unclaimed, name)
		if existing != nil && (!old[existing] || i < int(*rolling.Partition)) {
			r.Kept = append(r.Kept, existing)
			continue
		}
		// A terminating pod is not among the active ones, and yet has the name until it is gone.
		c.hold(e, r, c.statefulPod(e, set, i), cmp.Or(existing, c.podNamed(set.Namespace, name)))
	}
	r.Old = slices.DeleteFunc(all, func(pod *corev1.Pod) bool { return unclaimed[pod.Name] == nil })
	c.rollouts = append(c.rollouts, r)
	return nil
}

func (c *controllers) podNamed(namespace, name string) *corev1.Pod {
	return inventory.Lookup[*corev1.Pod](c.inventory, namespace, name)
}

func (c *controllers) updateDaemonSet(e *inventory.Entry, r *Rollout, set *appsv1.DaemonSet) error {
	pods, err := c.daemonPods(e, set)
	if err != nil {
		return err
	}
	r.Replicas, r.Strategy = len(pods), OneForOne
	wanted := map[string]bool{}
	for _, pod := range pods {
		wanted[DaemonNode(pod)] = true
	}
	existing := map[string]*corev1.Pod{}
	var surplus []*corev1.Pod
	for _, pod := range r.Old {
		if node := cmp.Or(pod.Spec.NodeName, DaemonNode(pod)); wanted[node] && existing[node] == nil {
			existing[node] = pod
		} else {
			surplus = append(surplus, pod)
		}
	}
	rolling := cmp.Or(set.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
	if err := r.setLimits(e, rolling.MaxSurge, rolling.MaxUnavailable, true); err != nil {
		return err
	}
	onDelete := set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	if onDelete {
		c.keepOld(e, r, "its update strategy is OnDelete")
		r.Kept = slices.DeleteFunc(r.Kept, func(pod *corev1.Pod) bool { return slices.Contains(surplus, pod) })
	}
	r.Old = surplus
	for _, pod := range pods {
		if old := existing[DaemonNode(pod)]; old == nil || !onDelete {
			c.hold(e, r, pod, old)
		}
	}
	c.rollouts = append(c.rollouts, r)
	return nil
}
