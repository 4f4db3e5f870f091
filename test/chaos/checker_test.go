package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

// checker judges the scheduler from watches of its own. It shares no code with the scheduler.
type checker struct {
	mu      sync.Mutex // guards all fields
	pods    map[string]*corev1.Pod
	binds   map[string]*corev1.Pod // every pod, as first seen on a node
	devices map[string]device      // by claim
	volumes map[string]string      // by claim, the selected node
	victims map[string]*corev1.Pod
	clashes []string
	races   []string // overfills that took the pods of two schedulers
}

func newChecker() *checker {
	return &checker{
		pods: map[string]*corev1.Pod{}, binds: map[string]*corev1.Pod{}, victims: map[string]*corev1.Pod{},
		devices: map[string]device{}, volumes: map[string]string{},
	}
}

// follow sees every change to a pod or a claim, in order, until ctx ends.
func (c *checker) follow(ctx context.Context, client kubernetes.Interface) {
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() {
		claims := client.ResourceV1().ResourceClaims(namespace)
		follow(ctx, &c.mu, claims, func(list *resourcev1.ResourceClaimList) {
			clear(c.devices)
			for i := range list.Items {
				c.observeClaim(&list.Items[i])
			}
		}, c.observeClaim, func(name string) { delete(c.devices, name) })
	})
	follow(ctx, &c.mu, client.CoreV1().Pods(namespace), c.replace, c.observe, func(name string) { delete(c.pods, name) })
}

type source[List any] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow holds mu while it calls back. It lists again only when its watch breaks, as at a restart of the API server.
func follow[List metav1.ListInterface, Item metav1.Object](ctx context.Context, mu *sync.Mutex, from source[List], listed func(List), changed func(Item), deleted func(name string)) {
	for ok := true; ok; ok = sleep(ctx, 100*time.Millisecond) {
		list, err := from.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		mu.Lock()
		listed(list)
		mu.Unlock()
		changes, err := from.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
		if err != nil {
			continue
		}
		for event := range changes.ResultChan() {
			if item, ok := event.Object.(Item); ok {
				mu.Lock()
				if changed(item); event.Type == watch.Deleted {
					deleted(item.GetName())
				}
				mu.Unlock()
			}
		}
		changes.Stop()
	}
}

func (c *checker) replace(list *corev1.PodList) {
	clear(c.pods)
	for i := range list.Items {
		c.pods[list.Items[i].Name] = &list.Items[i]
	}
	for i := range list.Items {
		c.observe(&list.Items[i])
	}
}

// observe checks a node at the moment when a pod arrives on it, which is the only time it gets fuller.
func (c *checker) observe(pod *corev1.Pod) {
	c.pods[pod.Name] = pod
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget }) {
		c.victims[pod.Name] = pod
	}
	node := pod.Spec.NodeName
	if node == "" || c.binds[pod.Name] != nil {
		return
	}
	c.binds[pod.Name] = pod
	if wantsVolume(pod) && c.volumes[pod.Name] != node {
		c.clashes = append(c.clashes, fmt.Sprintf("%s is on %s, and its volume on %q", pod.Name, node, c.volumes[pod.Name]))
	}
	var used, own room
	for _, other := range c.pods {
		if other.Spec.NodeName != node || !holdsRoom(other) {
			continue
		}
		if used = used.plus(requestOf(other)); other.Spec.SchedulerName == pod.Spec.SchedulerName {
			own = own.plus(requestOf(other))
		}
		if other != pod && repel(pod, other) {
			c.clashes = append(c.clashes, fmt.Sprintf("%s and %s share %s despite their anti-affinity", pod.Name, other.Name, node))
		}
	}
	if size := capacityOf(node); !own.within(size) {
		c.clashes = append(c.clashes, fmt.Sprintf("%s overfilled %s: %v of %v", pod.Name, node, own, size))
	} else if !used.within(size) {
		c.races = append(c.races, pod.Name)
	}
}

func (c *checker) snapshot() []*corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.pods))
}

// evicted returns the victims that have gone.
func (c *checker) evicted() []*corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.victims)), func(pod *corev1.Pod) bool { return c.pods[pod.Name] != nil })
}

// bound returns the pods that have ever been on a node and match.
func (c *checker) bound(match func(*corev1.Pod) bool) (pods []*corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pod := range c.binds {
		if match(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func anyPod(*corev1.Pod) bool { return true }

func isRivals(pod *corev1.Pod) bool { return pod.Spec.SchedulerName != ourName }

// history returns what went wrong at any moment. closed gives the pool that each revision closes.
func (c *checker) history(closed map[string]string) (mistakes, races []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	mistakes = slices.Clone(c.clashes)
	for _, pod := range c.binds {
		revision := pod.Annotations[revisionAnnotation]
		switch pool, known := closed[revision]; {
		case pod.Spec.SchedulerName != ourName:
		case !known:
			mistakes = append(mistakes, fmt.Sprintf("%s has the unknown revision %q", pod.Name, revision))
		case shutOut(pod, pod.Spec.NodeName, pool):
			mistakes = append(mistakes, fmt.Sprintf("%s is on %s, which its revision refuses", pod.Name, pod.Spec.NodeName))
		}
	}
	return mistakes, slices.Clone(c.races)
}

func holdsRoom(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded
}

func repel(a, b *corev1.Pod) bool {
	return a.Labels["apart"] != "" && a.Labels["apart"] == b.Labels["apart"]
}

func shutOut(pod *corev1.Pod, node, closedPool string) bool {
	return pod.Labels["guarded"] == "true" && poolOf(node) == closedPool
}

func refused(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	})
}

func gangsOf(pods []*corev1.Pod) map[string][]*corev1.Pod {
	gangs := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		if name := pod.Labels[gangLabel]; name != "" {
			gangs[name] = append(gangs[name], pod)
		}
	}
	return gangs
}

func count(pods []*corev1.Pod, match func(*corev1.Pod) bool) (n int) {
	for _, pod := range pods {
		if match(pod) {
			n++
		}
	}
	return n
}

// unfinished returns the work that the scheduler still owes a cluster at rest.
func unfinished(pods []*corev1.Pod, nodes []corev1.Node, closedPool string) error {
	var errs []error
	gangs := gangsOf(pods)
	for name, members := range gangs {
		n := count(members, holdsRoom)
		errs = append(errs, unless(n == 0 || n == gangSize, "%s is partly bound: %d of %d", name, n, gangSize))
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" || pod.Spec.SchedulerName != ourName {
			continue
		}
		errs = append(errs, unless(refused(pod), "%s is pending with no reason", pod.Name))
		needed, places := 1, 0
		if members := gangs[pod.Labels[gangLabel]]; len(members) == gangSize {
			needed = gangSize
		} else if members != nil {
			continue
		}
		for _, node := range nodes {
			if only := pod.Spec.NodeSelector[corev1.LabelHostname]; only != "" && only != node.Name {
				continue
			}
			if !node.Spec.Unschedulable && !shutOut(pod, node.Name, closedPool) && !skews(pod, node.Name, pods, nodes) {
				places += placesOn(node.Name, pod, pods)
			}
		}
		errs = append(errs, unless(places < needed, "%s is pending but placeable: %v", pod.Name, pod.Status.Conditions))
	}
	return errors.Join(errs...)
}

// placesOn returns how many copies of pod would fit on a node once its less important pods are evicted.
func placesOn(node string, pod *corev1.Pod, pods []*corev1.Pod) (places int) {
	used := requestOf(pod)
	for _, other := range pods {
		if other.Spec.NodeName != node || !holdsRoom(other) || *other.Spec.Priority < *pod.Spec.Priority {
			continue
		}
		if repel(pod, other) {
			return 0
		}
		used = used.plus(requestOf(other))
	}
	for ; used.within(capacityOf(node)); used = used.plus(requestOf(pod)) {
		places++
	}
	return places
}

func skews(pod *corev1.Pod, node string, pods []*corev1.Pod, nodes []corev1.Node) bool {
	if pod.Labels["spread"] == "" {
		return false
	}
	perZone := map[string]int{}
	for _, n := range nodes {
		perZone[zoneOf(n.Name)] += count(pods, func(p *corev1.Pod) bool {
			return p.Spec.NodeName == n.Name && holdsRoom(p) && p.Labels["spread"] != ""
		})
	}
	return perZone[zoneOf(node)]+1-slices.Min(slices.Collect(maps.Values(perZone))) > maxSkew
}

// gauges are a scheduler's metrics, each summed over its labels.
type gauges map[string]float64

// spareGoroutines allows for the connections of the scrape itself.
const spareGoroutines = 3

// leaks compares a scheduler at rest with how it began. pending is how many pods should be waiting.
func leaks(start, now gauges, pending int) error {
	var errs []error
	for name, want := range map[string]int{
		"scheduler_pending_pods": pending, "policy_scheduler_assumed_pods": 0, "policy_scheduler_reservations": 0, "policy_scheduler_nominated_pods": 0,
	} {
		got, served := now[name]
		errs = append(errs, unless(served, "%s is not served", name), unless(int(got) == want, "%s is %v, want %d", name, got, want))
	}
	before, after := start["go_goroutines"], now["go_goroutines"]
	return errors.Join(append(errs, unless(after > 0 && after <= before+spareGoroutines, "goroutines went from %v to %v", before, after))...)
}
