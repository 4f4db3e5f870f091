package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const (
	// ExpectLimit is how long an expectation may take to hold. It allows for a
	// loaded machine, yet a lost wake-up still fails.
	ExpectLimit = 30 * time.Second
	// StartLimit is how long a scheduler may take to start.
	StartLimit = 2 * time.Minute
)

// Expectation is a fact about one of Pod, Pods and Object.
type Expectation struct {
	// Pod is a name or namespace/name.
	Pod string `json:"pod"`
	// Node lists the nodes that the pod may be on. It must not be terminating.
	Node []string `json:"node"`
	// Pending lists texts that the message of an Unschedulable pod must have.
	Pending   []string `json:"pending"`
	Unbound   bool     `json:"unbound"`
	Gone      bool     `json:"gone"`
	Nominated string   `json:"nominated"`
	// Event is the reason of an event about the pod.
	Event string `json:"event"`

	// Pods is a label selector.
	Pods string `json:"pods"`
	// PerNode counts the selected pods by node, "pending" and "undecided".
	PerNode map[string]int `json:"perNode"`
	// Bound counts those that are on nodes and not terminating, and Made those that have ever existed.
	Bound *int `json:"bound"`
	Made  *int `json:"made"`

	// Object gives fields that the stored object must have.
	Object Object `json:"object"`

	// Bought counts the nodes that the stand-in for an autoscaler has added, by pool.
	Bought map[string]int `json:"bought"`
}

// Expect waits until all the expectations hold together. It fails after
// ExpectLimit, or as soon as a needed process ends.
func (c *Cluster) Expect(ctx context.Context, expectations []Expectation, needed ...*controlplane.Process) error {
	for _, e := range expectations {
		if err := e.validate(); err != nil {
			return err
		}
	}
	check := func(ctx context.Context) error { return checkAll(ctx, c, expectations) }
	return controlplane.Eventually(ctx, ExpectLimit, check, needed...)
}

// reader is what expectations ask of a cluster, real or in memory.
type reader interface {
	Get(ctx context.Context, o Object) (Object, error)
	// pod returns nil if there is no such pod.
	pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	pods(ctx context.Context, selector string) ([]corev1.Pod, error)
	nodes(ctx context.Context) ([]corev1.Node, error)
	hasEvent(ctx context.Context, namespace string, pod types.UID, reason string) (bool, error)
	made(selector labels.Selector) int
}

func (c *Cluster) pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	pod, err := c.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return pod, err
}

func (c *Cluster) pods(ctx context.Context, selector string) ([]corev1.Pod, error) {
	list, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (c *Cluster) hasEvent(ctx context.Context, namespace string, pod types.UID, reason string) (bool, error) {
	selector := fmt.Sprintf("involvedObject.uid=%s,reason=%s", pod, reason)
	events, err := c.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector})
	return err == nil && len(events.Items) > 0, err
}

func checkAll(ctx context.Context, c reader, expectations []Expectation) error {
	for _, e := range expectations {
		if err := e.check(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// WaitUntilServing returns once a scheduler has given its verdict on a pod
// with this schedulerName. That pod fits nowhere, and is deleted afterwards.
func (c *Cluster) WaitUntilServing(ctx context.Context, schedulerName string, needed ...*controlplane.Process) error {
	probe := reference("Pod", metav1.NamespaceSystem, probeName)
	probe["spec"] = map[string]any{
		"schedulerName": schedulerName,
		"nodeSelector":  map[string]any{"probe": "no-such-node"},
		"requests":      map[string]any{"cpu": "1M"},
	}
	if err := c.Create(ctx, probe); err != nil {
		return err
	}
	judged := func(condition corev1.PodCondition) bool { return condition.Type == corev1.PodScheduled }
	err := controlplane.Eventually(ctx, StartLimit, func(ctx context.Context) error {
		pod, err := c.Client.CoreV1().Pods(probe.namespace()).Get(ctx, probe.name(), metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(pod.Status.Conditions, judged) {
			return fmt.Errorf("no scheduler serves %q", schedulerName)
		}
		return err
	}, needed...)
	return errors.Join(err, c.Delete(ctx, probe))
}

// validate refuses an expectation with a part that check would pass over.
func (e Expectation) validate() error {
	livePod := e.Node != nil || e.Pending != nil || e.Unbound || e.Nominated != "" || e.Event != ""
	onPod := e.Pod != "" || livePod || e.Gone
	counted := e.PerNode != nil || e.Bound != nil || e.Made != nil
	onPods := e.Pods != "" || counted
	onObject := e.Object != nil
	switch {
	case e.Bought != nil:
		if onPod || onPods || onObject {
			return errors.New("an expectation with bought can have nothing else")
		}
	case onPod && !onPods && !onObject:
		if e.Pod == "" || livePod == e.Gone {
			return errors.New("an expectation needs pod, with either gone or some of node, pending, unbound, nominated and event")
		}
	case onPods && !onPod && !onObject:
		if e.Pods == "" || !counted {
			return errors.New("an expectation needs pods, with some of perNode, bound and made")
		}
	case !onObject || onPod || onPods:
		return errors.New("an expectation needs exactly one of pod, pods and object")
	}
	return nil
}

func (e Expectation) check(ctx context.Context, c reader) error {
	switch {
	case e.Bought != nil:
		return e.checkBought(ctx, c)
	case e.Pod != "":
		return e.checkPod(ctx, c)
	case e.Pods != "":
		if err := e.checkTotals(ctx, c); err != nil || e.PerNode == nil {
			return err
		}
		return e.checkCounts(ctx, c)
	}
	stored, err := c.Get(ctx, e.Object)
	if err != nil {
		return err
	}
	return contains(map[string]any(stored), map[string]any(e.Object), e.Object.String())
}

func (e Expectation) checkPod(ctx context.Context, c reader) error {
	namespace, name, ok := strings.Cut(e.Pod, "/")
	if !ok {
		namespace, name = metav1.NamespaceDefault, e.Pod
	}
	pod, err := c.pod(ctx, namespace, name)
	switch {
	case err != nil:
		return err
	case pod == nil && e.Gone:
		return nil
	case pod == nil:
		return fmt.Errorf("pod %s is not found", e.Pod)
	}
	message, refused := refusal(pod)
	wrong := func(want any) error {
		return fmt.Errorf("pod %s: want %v; it has node %q, nomination %q, message %q",
			e.Pod, want, pod.Spec.NodeName, pod.Status.NominatedNodeName, message)
	}
	lacks := func(part string) bool { return !strings.Contains(message, part) }
	switch {
	case e.Gone:
		return wrong("it gone")
	case e.Node != nil && (!slices.Contains(e.Node, pod.Spec.NodeName) || pod.DeletionTimestamp != nil):
		return wrong(fmt.Sprint("it alive on one of ", e.Node))
	case e.Unbound && pod.Spec.NodeName != "":
		return wrong("it unbound")
	case e.Pending != nil && (!refused || slices.ContainsFunc(e.Pending, lacks)):
		return wrong(fmt.Sprintf("it Unschedulable with %q", e.Pending))
	case e.Nominated != "" && pod.Status.NominatedNodeName != e.Nominated:
		return wrong("it nominated to " + e.Nominated)
	}
	if e.Event == "" {
		return nil
	}
	found, err := c.hasEvent(ctx, namespace, pod.UID, e.Event)
	if err == nil && !found {
		return wrong("an event " + e.Event)
	}
	return err
}

func (e Expectation) checkCounts(ctx context.Context, c reader) error {
	pods, err := c.pods(ctx, e.Pods)
	if err != nil {
		return err
	}
	got := map[string]int{}
	for _, pod := range pods {
		if _, refused := refusal(&pod); refused {
			got["pending"]++
		} else if pod.Spec.NodeName == "" {
			got["undecided"]++
		} else {
			got[pod.Spec.NodeName]++
		}
	}
	if !maps.Equal(got, e.PerNode) {
		return fmt.Errorf("pods %s: want %v, got %v", e.Pods, e.PerNode, got)
	}
	return nil
}

// contains reports where got lacks a part of want. A string that starts with ~
// matches a substring, null matches absence, and list items match in any order.
func contains(got, want any, path string) error {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for key, value := range want {
			if err := contains(fields[key], value, path+"."+key); err != nil {
				return err
			}
		}
		return nil
	case []any:
		items, _ := got.([]any)
		for _, value := range want {
			if !slices.ContainsFunc(items, func(item any) bool { return contains(item, value, path) == nil }) {
				return fmt.Errorf("%s: want an item %v, got %v", path, value, got)
			}
		}
		return nil
	case string:
		if part, ok := strings.CutPrefix(want, "~"); ok && got != nil && strings.Contains(fmt.Sprint(got), part) {
			return nil
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("%s: want %v, got %v", path, want, got)
	}
	return nil
}

// refusal returns the message of a PodScheduled=False condition with reason Unschedulable.
func refusal(pod *corev1.Pod) (string, bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Message, c.Reason == corev1.PodReasonUnschedulable
		}
	}
	return "", false
}
