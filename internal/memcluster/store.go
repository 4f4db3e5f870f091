package memcluster

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
)

// key identifies a stored object.
type key struct{ kind, namespace, name string }

// change is one event of a watch. before is nil for a new object, and after for a deleted one.
type change struct{ before, after runtime.Object }

func (ch change) kind() string { return kindOf(cmp.Or(ch.after, ch.before)) }

func kindOf(object runtime.Object) string {
	if custom, ok := object.(*unstructured.Unstructured); ok {
		return CustomKind(custom.GetAPIVersion(), custom.GetKind())
	}
	return reflect.TypeOf(object).Elem().Name()
}

func metaOf(object runtime.Object) metav1.Object { return object.(metav1.Object) }

func keyOf(object runtime.Object) key {
	return key{kindOf(object), metaOf(object).GetNamespace(), metaOf(object).GetName()}
}

// shallowCopy returns a copy that shares its maps and slices with the original.
// A custom object is nothing but maps, so it is copied whole.
func shallowCopy[T runtime.Object](object T) T {
	if _, custom := any(object).(*unstructured.Unstructured); custom {
		return object.DeepCopyObject().(T)
	}
	original := reflect.ValueOf(object).Elem()
	copied := reflect.New(original.Type())
	copied.Elem().Set(original)
	return copied.Interface().(T)
}

// Get returns the stored object of a kind, such as *corev1.Pod, or nil.
func Get[T runtime.Object](c *Cluster, namespace, name string) T {
	var none T
	found, _ := c.Lookup(kindOf(none), namespace, name).(T)
	return found
}

// Lookup is Get for a kind that is known only by its name, such as "Pod".
func (c *Cluster) Lookup(kind, namespace, name string) runtime.Object {
	return c.objects[key{kind, namespace, name}]
}

// Namesake returns the stored object that has the kind and name of another, or nil.
func (c *Cluster) Namesake(object runtime.Object) runtime.Object { return c.objects[keyOf(object)] }

// List returns the stored objects that are a T, by kind, namespace and name.
func List[T runtime.Object](c *Cluster) []T {
	keys := slices.SortedFunc(maps.Keys(c.objects), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	var all []T
	for _, k := range keys {
		if object, ok := c.objects[k].(T); ok {
			all = append(all, object)
		}
	}
	return all
}

// Version grows with every change to an object.
func (c *Cluster) Version() uint64 { return c.version }

// Set creates or replaces objects, each with a new resource version.
func (c *Cluster) Set(objects ...runtime.Object) {
	for _, object := range objects {
		object = withUID(shallowCopy(object))
		c.version++
		metaOf(object).SetResourceVersion(strconv.FormatUint(c.version, 10))
		k := keyOf(object)
		before := c.objects[k]
		object = c.store(k, object)
		c.publish(change{before: before, after: object})
		if needsController(object) {
			c.reconciler.unsettled = append(c.reconciler.unsettled, k)
		}
	}
}

// Delete removes the object of this kind and name at once, if there is one.
func (c *Cluster) Delete(object runtime.Object) {
	k := keyOf(object)
	stored := c.objects[k]
	if stored == nil {
		return
	}
	c.version++
	delete(c.objects, k)
	c.publish(change{before: stored})
	c.track(stored, nil)
	if budget, ok := stored.(*policyv1.PodDisruptionBudget); ok {
		c.budgets.Delete(budget.Namespace, budget.Name)
	}
}

func (c *Cluster) publish(ch change) {
	c.changes = append(c.changes, ch)
	if c.Changed != nil {
		c.Changed(ch.before, ch.after)
	}
}

// track keeps what the cluster knows of pods up to date with a change. Either object may be nil.
func (c *Cluster) track(before, after runtime.Object) {
	was, _ := before.(*corev1.Pod)
	is, _ := after.(*corev1.Pod)
	if Waits(was) {
		c.unbound--
	}
	if Waits(is) {
		c.unbound++
	}
	if was != nil && (is == nil || is.UID != was.UID) {
		c.reconciler.releaseClaimsOf(was)
		delete(c.placed, was.UID)
	}
	if c.pods != nil {
		c.pods.track(before, after)
	}
	if c.market != nil {
		c.market.track(before, after)
	}
}

// Waits reports whether a pod, which may be nil, needs a node.
func Waits(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !evaluator.Finished(pod) &&
		!autoscale.IsPlaceholder(pod) && !nominee.Is(pod)
}

// load stores an object that was there from the start, as it is. Such a pod that is
// terminating stays, since nobody can know when it will go, unless there is a Lifecycle.
func (c *Cluster) load(object runtime.Object) runtime.Object {
	object = withUID(object)
	version, err := strconv.ParseUint(cmp.Or(metaOf(object).GetResourceVersion(), "0"), 10, 64)
	if err == nil {
		c.version = max(c.version, version)
	}
	k := keyOf(object)
	object = c.store(k, object)
	if k.kind != "Pod" && needsController(object) {
		c.reconciler.unsettled = append(c.reconciler.unsettled, k)
	}
	return object
}

// store also keeps the indexes. It returns the object as stored.
func (c *Cluster) store(k key, object runtime.Object) runtime.Object {
	if pod, isPod := object.(*corev1.Pod); isPod && c.pods != nil {
		object = c.pods.admit(pod)
	}
	before := c.objects[k]
	c.objects[k] = object
	switch o := object.(type) {
	case *corev1.Pod:
		delete(c.reconciler.deleted, o.UID) // a simulation lets a pod stand for its own replacement
	case *resourcev1.ResourceClaim:
		for _, consumer := range o.Status.ReservedFor {
			c.reconciler.claimsOf[consumer.UID] = appendNew(c.reconciler.claimsOf[consumer.UID], k)
		}
	case *policyv1.PodDisruptionBudget:
		c.budgets.Set(o)
	}
	c.track(before, object)
	return object
}

func appendNew(keys []key, k key) []key {
	if slices.Contains(keys, k) {
		return keys
	}
	return append(keys, k)
}

// withUID gives a pod that has no UID the one by which the evaluator knows it.
func withUID(object runtime.Object) runtime.Object {
	pod, isPod := object.(*corev1.Pod)
	if !isPod || pod.UID != "" {
		return object
	}
	pod = shallowCopy(pod)
	pod.UID = evaluator.PodID(pod)
	return pod
}

// Undelivered returns the kind of each change that the loop has not been told of, oldest first.
func (c *Cluster) Undelivered() []string {
	kinds := make([]string, len(c.changes))
	for i, ch := range c.changes {
		kinds[i] = ch.kind()
	}
	return kinds
}

// Deliver tells the loop of the oldest undelivered change to a kind. As with real watches, kinds are independent.
func (c *Cluster) Deliver(kind string) {
	i := slices.IndexFunc(c.changes, func(ch change) bool { return ch.kind() == kind })
	if i >= 0 {
		c.deliver(c.changes[i])
		c.changes = slices.Delete(c.changes, i, i+1)
	}
}

// deliverAll reports whether it delivered anything.
func (c *Cluster) deliverAll() bool {
	waiting := len(c.changes)
	c.changes = slices.DeleteFunc(c.changes, func(ch change) bool {
		if c.Lagging != nil && c.Lagging(ch.kind()) {
			return false
		}
		c.deliver(ch)
		return true
	})
	return len(c.changes) < waiting
}

func (c *Cluster) deliver(ch change) {
	c.deliverToFeeds(ch)
	c.deliverToLoop(ch)
}

// deliverToLoop slims the object as an informer would. The stored one stays whole.
func (c *Cluster) deliverToLoop(ch change) {
	if ch.after != nil {
		ch.after = shallowCopy(ch.after)
		c.loop.Slim(ch.after)
	}
	c.loop.Observe(ch.before, ch.after)
}
