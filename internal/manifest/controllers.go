package manifest

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// controllers creates the objects that kube-controller-manager would: the pods
// of workloads that have none in the input, and the claims of pods.
type controllers struct {
	inventory *inventory
	warnings  *warnings
	nodes     []*corev1.Node
	podCount  map[key]int              // the input's pods, under each of their ancestors
	orphans   map[string][]*corev1.Pod // pods with no controller, by namespace
	delegated map[key]bool             // owners of a ReplicaSet or Job that wants pods
	pods      int                      // created so far
	bytes     int
}

func runControllers(inv *inventory, warn *warnings) error {
	c := &controllers{
		inventory: inv,
		warnings:  warn,
		nodes:     objectsOf[*corev1.Node](inv),
		podCount:  map[key]int{},
		orphans:   map[string][]*corev1.Pod{},
		delegated: map[key]bool{},
	}
	for _, e := range inv.entries {
		c.index(e.object)
	}
	for _, e := range inv.entries {
		if err := c.expandIfEmpty(e); err != nil {
			return err
		}
	}
	for _, e := range inv.all() {
		if pod, ok := e.object.(*corev1.Pod); ok && !e.live {
			if err := c.createPodClaims(e, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// index goes by owners' names, not UIDs, so that a manifest can be simulated
// beside an export of the cluster that already runs it.
func (c *controllers) index(obj object) {
	ref := controllerOf(obj)
	switch o := obj.(type) {
	case *corev1.Pod:
		if ref == nil {
			c.orphans[o.Namespace] = append(c.orphans[o.Namespace], o)
			return
		}
		parent := ownerKey(o, ref)
		c.podCount[parent]++
		c.podCount[c.grandparent(o, parent)]++
	case *appsv1.ReplicaSet:
		if ref != nil && *o.Spec.Replicas > 0 {
			c.delegated[ownerKey(o, ref)] = true
		}
	case *batchv1.Job:
		if ref != nil && activePods(o) > 0 {
			c.delegated[ownerKey(o, ref)] = true
		}
	}
}

// controllerOf also accepts a sole owner that is not marked as the controller.
func controllerOf(obj object) *metav1.OwnerReference {
	if refs := obj.GetOwnerReferences(); len(refs) == 1 && refs[0].Controller == nil {
		return &refs[0]
	}
	return metav1.GetControllerOfNoCopy(obj)
}

// grandparent returns the controller of the pod's controller, or the zero key.
// `kubectl get deployments,pods` leaves out the object in between, whose name
// then tells.
func (c *controllers) grandparent(pod *corev1.Pod, parent key) key {
	if e := c.inventory.byKey[parent]; e != nil {
		if ref := controllerOf(e.object); ref != nil {
			return ownerKey(e.object, ref)
		}
		return key{}
	}
	dash := strings.LastIndexByte(parent.name, '-')
	if dash < 0 {
		return key{}
	}
	name, suffix := parent.name[:dash], parent.name[dash+1:]
	hash, hasHash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	switch {
	case parent.kind == "ReplicaSet" && (!hasHash || suffix == hash):
		return key{"Deployment", pod.Namespace, name}
	case parent.kind == "Job" && strings.Trim(suffix, "0123456789") == "":
		return key{"CronJob", pod.Namespace, name}
	default:
		return key{}
	}
}

// existingPods counts the workload's pods, and those that it would adopt.
func (c *controllers) existingPods(e *entry, w workload) int {
	count := c.podCount[e.key()]
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil || selector.Empty() {
		return count
	}
	for _, pod := range c.orphans[e.object.GetNamespace()] {
		if selector.Matches(labels.Set(pod.Labels)) && adopts(e.object, pod) {
			count++
		}
	}
	return count
}

// adopts reports whether a workload takes over an orphan that it selects.
func adopts(obj object, pod *corev1.Pod) bool {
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

func (c *controllers) expandIfEmpty(e *entry) error {
	w, isWorkload := asWorkload(e.object)
	if !isWorkload || e.live || e.object.GetDeletionTimestamp() != nil {
		return nil
	}
	if existing := c.existingPods(e, w); existing > 0 {
		if !e.exported && w.size != nil && existing < int(*w.size) {
			c.warnings.about(e, "not expanded, because the input already has %d of its %d pods", existing, *w.size)
		}
		return nil
	}
	if c.delegated[e.key()] {
		return nil
	}
	switch o := e.object.(type) {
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
		return c.expandReplicas(e, e, w.template, int(*w.size))
	}
}

// reserve counts objects against the limits before they are made.
func (c *controllers) reserve(cause *entry, pods, bytes int) error {
	if c.pods += pods; c.pods > MaxExpandedPods {
		return cause.errorf("with its %d pods, workloads expand to more than the limit of %d pods", pods, MaxExpandedPods)
	}
	if c.bytes += bytes; c.bytes > MaxExpandedBytes {
		return cause.errorf("templates expand to more than the limit of %d MiB", MaxExpandedBytes>>20)
	}
	return nil
}

// ownedBy returns the metadata of an object that owner makes from a template.
// The result shares the template's maps.
func ownedBy(owner object, template metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       owner.GetNamespace(),
		Labels:          template.Labels,
		Annotations:     template.Annotations,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, kindOf(owner).GroupVersionKind)},
	}
}

// newPod returns a pod that shares nothing with the template.
func newPod(owner object, template *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: ownedBy(owner, template.ObjectMeta), Spec: template.Spec}
	pod.GenerateName = owner.GetName() + "-"
	return pod
}

// templateHash stands in for the hash that tells a workload's revisions apart.
func templateHash(template *corev1.PodTemplateSpec) string {
	const length = 10
	encoded, _ := template.Marshal() // generated code that cannot fail, with sorted keys
	return shortHash(string(encoded), length)
}
