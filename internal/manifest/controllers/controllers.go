// Package controllers does to objects read from manifests what kube-controller-manager
// would: it expands workloads into pods, binds claims and counts disruption budgets.
package controllers

import (
	"fmt"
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
	inventory *inventory.Inventory
	warnings  *inventory.Warnings
	nodes     []*corev1.Node
	podCount  map[inventory.Key]int    // the input's pods, under each of their ancestors
	orphans   map[string][]*corev1.Pod // pods with no controller, by namespace
	delegated map[inventory.Key]bool   // owners of a ReplicaSet or Job that wants pods
	pods      int                      // created so far
	bytes     int
}

// Expand creates the pods of workloads that have none in the input, and the claims of pods.
func Expand(inv *inventory.Inventory, warn *inventory.Warnings) error {
	c := &controllers{
		inventory: inv,
		warnings:  warn,
		nodes:     inventory.ObjectsOf[*corev1.Node](inv),
		podCount:  map[inventory.Key]int{},
		orphans:   map[string][]*corev1.Pod{},
		delegated: map[inventory.Key]bool{},
	}
	for _, e := range inv.Entries {
		c.index(e.Object)
	}
	for _, e := range inv.Entries {
		if err := c.expandIfEmpty(e); err != nil {
			return err
		}
	}
	for _, e := range inv.All() {
		if pod, ok := e.Object.(*corev1.Pod); ok && !e.Live {
			if err := c.createPodClaims(e, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// index goes by owners' names, not UIDs, so that a manifest can be simulated
// beside an export of the cluster that already runs it.
func (c *controllers) index(obj inventory.Object) {
	ref := controllerOf(obj)
	switch o := obj.(type) {
	case *corev1.Pod:
		if ref == nil {
			c.orphans[o.Namespace] = append(c.orphans[o.Namespace], o)
			return
		}
		parent := inventory.OwnerKey(o, ref)
		c.podCount[parent]++
		c.podCount[c.grandparent(o, parent)]++
	case *appsv1.ReplicaSet:
		if ref != nil && *o.Spec.Replicas > 0 {
			c.delegated[inventory.OwnerKey(o, ref)] = true
		}
	case *batchv1.Job:
		if ref != nil && activePods(o) > 0 {
			c.delegated[inventory.OwnerKey(o, ref)] = true
		}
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
	case parent.Kind == "ReplicaSet" && (!hasHash || suffix == hash):
		return inventory.Key{Kind: "Deployment", Namespace: pod.Namespace, Name: name}
	case parent.Kind == "Job" && strings.Trim(suffix, "0123456789") == "":
		return inventory.Key{Kind: "CronJob", Namespace: pod.Namespace, Name: name}
	default:
		return inventory.Key{}
	}
}

// existingPods counts the workload's pods, and those that it would adopt.
func (c *controllers) existingPods(e *inventory.Entry, w apiserver.Workload) int {
	count := c.podCount[e.Key()]
	selector, err := metav1.LabelSelectorAsSelector(w.Selector)
	if err != nil || selector.Empty() {
		return count
	}
	for _, pod := range c.orphans[e.Object.GetNamespace()] {
		if selector.Matches(labels.Set(pod.Labels)) && adopts(e.Object, pod) {
			count++
		}
	}
	return count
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

func (c *controllers) expandIfEmpty(e *inventory.Entry) error {
	w, isWorkload := apiserver.AsWorkload(e.Object)
	if !isWorkload || e.Live || e.Object.GetDeletionTimestamp() != nil {
		return nil
	}
	if existing := c.existingPods(e, w); existing > 0 {
		if !e.Exported && w.Size != nil && existing < int(*w.Size) {
			text := fmt.Sprintf("not expanded, because the input already has %d of its %d pods", existing, *w.Size)
			c.warnings.LeaveOut(inventory.NotExpanded, text, fmt.Sprintf("%s: %s: %s", e.At, e.Key(), text))
		}
		return nil
	}
	if c.delegated[e.Key()] {
		return nil
	}
	switch o := e.Object.(type) {
	case *appsv1.Deployment:
		return c.expandDeployment(e, o)
	case *appsv1.StatefulSet:
		return c.expandStatefulSet(e, o)
	case *appsv1.DaemonSet:
		return c.expandDaemonSet(e, o)
	case *batchv1.Job:
		return c.expandJob(e, e, o)
	case *batchv1.CronJob:
		return c.expandCronJob(e, o)
	default:
		return c.expandReplicas(e, e, w.Template, int(*w.Size))
	}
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
	return pod
}

// templateHash stands in for the hash that tells a workload's revisions apart.
func templateHash(template *corev1.PodTemplateSpec) string {
	const length = 10
	encoded, _ := template.Marshal() // generated code that cannot fail, with sorted keys
	return inventory.ShortHash(string(encoded), length)
}
