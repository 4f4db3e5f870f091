package scenario

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// probeName names the pod of WaitUntilServing.
const probeName = "probe"

// census has the labels of every pod that has existed, but for the probe. It is safe for concurrent use.
type census struct {
	mu   sync.Mutex // guards pods
	pods map[types.UID]labels.Set
}

func (c *census) note(pod *corev1.Pod) {
	if pod.Namespace == metav1.NamespaceSystem && pod.Name == probeName {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pods == nil {
		c.pods = map[types.UID]labels.Set{}
	}
	c.pods[pod.UID] = pod.Labels
}

func (c *census) made(selector labels.Selector) (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, set := range c.pods {
		if selector.Matches(set) {
			count++
		}
	}
	return count
}

// startsNow reports whether a kubelet would now make a pod Running and Ready.
func startsNow(pod *corev1.Pod) bool {
	ready := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }
	_, stuck := pod.Labels["stuck"]
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil &&
		!slices.ContainsFunc(pod.Status.Conditions, ready) && !stuck
}

// StartKubelets makes each bound pod Running and Ready, unless it is labelled stuck. It also counts pods for Made.
func (c *Cluster) StartKubelets() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	c.census = census{}
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			c.startPods(ctx)
			sleep(ctx, 100*time.Millisecond)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// startPods returns on any failure. The next watch begins with every existing pod.
func (c *Cluster) startPods(ctx context.Context) {
	watch, err := c.Client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	defer watch.Stop()
	for event := range watch.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			return
		}
		if c.note(pod); !startsNow(pod) {
			continue
		}
		const format = `{"metadata":{"uid":%q},"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`
		patch := fmt.Appendf(nil, format, pod.UID)
		_, err := c.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch,
			metav1.PatchOptions{}, "status")
		if err != nil {
			return
		}
	}
}

// checkTotals compares how many of the selected pods are on nodes, and how many have ever existed.
func (e Expectation) checkTotals(ctx context.Context, c reader) error {
	selector, err := labels.Parse(e.Pods)
	if err != nil {
		return err
	}
	if e.Made != nil && c.made(selector) != *e.Made {
		return fmt.Errorf("pods %s: want %d made, got %d", e.Pods, *e.Made, c.made(selector))
	}
	pods, err := c.pods(ctx, e.Pods)
	bound := 0
	for i := range pods {
		if pods[i].Spec.NodeName != "" && pods[i].DeletionTimestamp == nil {
			bound++
		}
	}
	if err == nil && e.Bound != nil && bound != *e.Bound {
		return fmt.Errorf("pods %s: want %d bound, got %d", e.Pods, *e.Bound, bound)
	}
	return err
}
