// Package controllers does to objects read from manifests what kube-controller-manager
// would: it expands workloads into pods, binds claims and counts disruption budgets.
package controllers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// Limits on what is made from templates.
const (
	// MaxExpandedPods is the most pods that Kubernetes supports in one cluster.
	MaxExpandedPods = 150_000
	// MaxExpandedBytes bounds the encoded size of the objects.
	MaxExpandedBytes = 512 << 20
)

// controllers creates the objects that kube-controller-manager would: the pods
// of workloads that have none in the input, and the claims of pods.
type controllers struct {
	inventory   *inventory.Inventory
	warnings    *inventory.Warnings
	nodes       []*corev1.Node
	owned       map[inventory.Key][]*corev1.Pod        // the input's pods, under each of their ancestors
	orphans     map[string][]*corev1.Pod               // pods with no controller, by namespace
	replicaSets map[inventory.Key][]*appsv1.ReplicaSet // by controller
	delegated   map[inventory.Key]bool                 // owners of another workload that wants pods
	pods        int                                    // created so far
	bytes       int

	plansRollouts bool
	rollouts      []*Rollout
}

// Expand creates the pods of workloads that have none in the input, and the claims of pods.
// If asked to, it also plans a rollout for each workload that has pods, and whose template or size has changed.
func Expand(inv *inventory.Inventory, warn *inventory.Warnings, planRollouts bool) ([]*Rollout, error) {
	c := &controllers{
		inventory:     inv,
		warnings:      warn,
		nodes:         inventory.ObjectsOf[*corev1.Node](inv),
		owned:         map[inventory.Key][]*corev1.Pod{},
		orphans:       map[string][]*corev1.Pod{},
		replicaSets:   map[inventory.Key][]*appsv1.ReplicaSet{},
		delegated:     map[inventory.Key]bool{},
		plansRollouts: planRollouts,
	}
	for _, e := range inv.Entries {
		c.index(e.Object)
	}
	for _, e := range inv.Entries {
		if err := c.reconcile(e); err != nil {
			return nil, err
		}
	}
	for _, e := range inv.All() {
		if pod, ok := e.Object.(*corev1.Pod); ok && !e.Live {
			if err := c.createPodClaims(e, pod); err != nil {
				return nil, err
			}
		}
	}
	return c.rollouts, nil
}

// index goes by owners' names, not UIDs, so that a manifest can be simulated
// beside an export of the cluster that already runs it.
func (c *controllers) index(obj inventory.Object) {
	ref := controllerOf(obj)
	if ref == nil {
		if pod, ok := obj.(*corev1.Pod); ok {
			c.orphans[pod.Namespace] = append(c.orphans[pod.Namespace], pod)
		}
		return
	}
	parent := inventory.OwnerKey(obj, ref)
	wantsPods := false
	switch o := obj.(type) {
	case *corev1.Pod:
		c.owned[parent] = append(c.owned[parent], o)
		if above := c.grandparent(o, parent); above.Kind != "" {
			c.owned[above] = append(c.owned[above], o)
		}
	case *appsv1.ReplicaSet:
		c.replicaSets[parent] = append(c.replicaSets[parent], o)
		wantsPods = *o.Spec.Replicas > 0
	case *appsv1.StatefulSet:
		wantsPods = *o.Spec.Replicas > 0
	case *batchv1.Job:
		wantsPods = ActivePods(o) > 0 || parent.Kind == "JobSet" && !suspended(o) // which makes each Job once
	}
	if wantsPods {
		c.delegated[parent] = true
	}
}

// controllerOf also accepts a sole owner that is not marked as the controller.
func controllerOf(obj inventory.Object) *metav1.OwnerReference {
	if refs := obj.GetOwnerReferences(); len(refs) == 1 && refs[0].Controller == nil {
		return &refs[0]
	}
	return metav1.GetControllerOfNoCopy(obj)
}

// grandparent returns the controller of the pod's controller, or the zero key.
// `kubectl get deployments,pods` leaves out the object in between, whose name
// then tells.
func (c *controllers) grandparent(pod *corev1.Pod, parent inventory.Key) inventory.Key {
	if name := pod.Labels[lwsPrefix+"name"]; name != "" { // a worker is two more steps below it
		return inventory.Key{Kind: "LeaderWorkerSet", Namespace: pod.Namespace, Name: name}
	}
	if e := c.inventory.ByKey[parent]; e != nil {
		if ref := controllerOf(e.Object); ref != nil {
			return inventory.OwnerKey(e.Object, ref)
		}
		return inventory.Key{}
	}
	dash := strings.LastIndexByte(parent.Name, '-')
	if dash < 0 {
		return inventory.Key{}
	}
	name, suffix := parent.Name[:dash], parent.Name[dash+1:]
	hash, hasHash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	switch {
	case parent.Kind == "ReplicaSet" && suffix == pod.Labels[argoHashLabel]:
		return inventory.Key{Kind: "Rollout", Namespace: pod.Namespace, Name: name}
	case parent.Kind == "Job" && pod.Labels[jobSetPrefix+"jobset-name"] != "":
		return inventory.Key{Kind: "JobSet", Namespace: pod.Namespace, Name: pod.Labels[jobSetPrefix+"jobset-name"]}
	case parent.Kind == "ReplicaSet" && (!hasHash || suffix == hash):
		return inventory.Key{Kind: "Deployment", Namespace: pod.Namespace, Name: name}
	case parent.Kind == "Job" && strings.Trim(suffix, "0123456789") == "":
		return inventory.Key{Kind: "CronJob", Namespace: pod.Namespace, Name: name}
	default:
		return inventory.Key{}
	}
}

// existingPods returns the workload's pods, and those that it would adopt.
func (c *controllers) existingPods(e *inventory.Entry, w apiserver.Workload) []*corev1.Pod {
	pods := slices.Clip(c.owned[e.Key()])
	selector, err := metav1.LabelSelectorAsSelector(w.Selector)
	if err != nil || selector.Empty() {
		return pods
	}
	for _, pod := range c.orphans[e.Object.GetNamespace()] {
		if selector.Matches(labels.Set(pod.Labels)) && adopts(e.Object, pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// adopts reports whether a workload takes over an orphan that it selects.
func adopts(obj inventory.Object, pod *corev1.Pod) bool {
	switch obj.(type) {
	case *appsv1.Deployment:
		// Its ReplicaSets select a template hash as well.
		return metav1.HasLabel(pod.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey)
	case *appsv1.StatefulSet:
		return strings.HasPrefix(pod.Name, obj.GetName()+"-")
	default:
		return true
	}
}

// reconcile does the work of an object's controller, if it is a workload of the files.
func (c *controllers) reconcile(e *inventory.Entry) error {
	if e.Live || e.Object.GetDeletionTimestamp() != nil {
		return nil
	}
	w, isWorkload := apiserver.AsWorkload(e.Object)
	if !isWorkload {
		e.Makes = demandOf(e, len(c.owned[e.Key()]) > 0)
		return c.expandCustom(e)
	}
	existing := c.existingPods(e, w)
	e.Makes = demandOf(e, len(existing) > 0)
	if len(existing) > 0 {
		if c.plansRollouts {
			if changed, err := c.update(e, w, existing); changed {
				return err
			}
		}
		if w.Size != nil {
			c.checkComplete(e, len(existing), int(*w.Size))
		}
		return nil
	}
	// The ReplicaSets and Jobs of a cluster are not expanded, so a workload that replaces their owner stands for them.
	if c.delegated[e.Key()] && (e.Replaces == nil || !e.Replaces.Live || !c.plansRollouts) {
		return nil
	}
	switch o := e.Object.(type) {
	case *appsv1.Deployment:
		c.checkReferrers(e, o)
		return c.expandDeployment(e, deploymentOf(o))
	case *appsv1.StatefulSet:
		return c.expandStatefulSet(e, o)
	case *appsv1.DaemonSet:
		return c.expandDaemonSet(e, o)
	case *batchv1.Job:
		// Applying a Job again does not run it again, even if its pods have been deleted.
		if before, known := previous(e); known && !e.Exported && sameSpec(before.Template, w.Template) {
			o.Status = e.Replaces.Object.(*batchv1.Job).Status
		}
		return c.expandJob(e, e, o)
	case *batchv1.CronJob:
		return c.expandCronJob(e, o)
	default:
		return c.expandReplicas(e, e, w.Template, int(*w.Size))
	}
}

// demandOf returns what the pods that are made for an object ask of a quota.
func demandOf(e *inventory.Entry, hasPods bool) inventory.Demand {
	stored := cmp.Or(e.Replaces, e)
	before, _ := apiserver.AsWorkload(stored.Object)
	if cron, ok := e.Object.(*batchv1.CronJob); ok {
		if stored.Exported && sameTemplate(before.Template, &cron.Spec.JobTemplate.Spec.Template) {
			return inventory.NoDemand
		}
		return inventory.Passing
	}
	ranNone := before.Size != nil && *before.Size == 0
	if stored.Exported && !stored.Live && !hasPods && !ranNone {
		return inventory.Counted
	}
	return inventory.Additional
}

// checkComplete leaves out the missing pods of a written workload of which the input has only some.
func (c *controllers) checkComplete(e *inventory.Entry, existing, wanted int) {
	if !e.Exported && existing < wanted {
		c.leaveOut(e, fmt.Sprintf("not expanded, because the input already has %d of its %d pods", existing, wanted))
	}
}

func (c *controllers) leaveOut(e *inventory.Entry, why string) {
	c.warnings.LeaveOut(inventory.NotExpanded, why, fmt.Sprintf("%s: %s: %s", e.At, e.Key(), why))
}

// reserve counts objects against the limits before they are made.
func (c *controllers) reserve(cause *inventory.Entry, pods, bytes int) error {
	c.pods += pods
	if c.pods > MaxExpandedPods {
		return cause.Errorf("with its %d pods, workloads expand to more than the limit of %d pods", pods, MaxExpandedPods)
	}
	c.bytes += bytes
	if c.bytes > MaxExpandedBytes {
		return cause.Errorf("templates expand to more than the limit of %d MiB", MaxExpandedBytes>>20)
	}
	return nil
}

// ownedBy returns the metadata of an object that owner makes from a template.
// The result shares the template's maps.
func ownedBy(owner inventory.Object, template metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       owner.GetNamespace(),
		Labels:          template.Labels,
		Annotations:     template.Annotations,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, inventory.KindOf(owner).GroupVersionKind)},
	}
}

// newPod returns a pod that shares nothing with the template.
func newPod(owner inventory.Object, template *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: ownedBy(owner, template.ObjectMeta), Spec: template.Spec}
	pod.GenerateName = owner.GetName() + "-"
	pod.Finalizers = template.Finalizers
	if _, ofJob := owner.(*batchv1.Job); ofJob {
		pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	}
	return pod
}

// templateHash stands in for the hash that tells a workload's revisions apart.
func templateHash(template *corev1.PodTemplateSpec) string {
	const length = 10
	encoded, _ := template.Marshal() // generated code that cannot fail, with sorted keys
	return inventory.ShortHash(string(encoded), length)
}
