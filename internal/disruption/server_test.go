package disruption

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// Each seed makes a namespace of workloads, pods and budgets, and evicts the pods in turn. Before each eviction the
// real disruption controller must come to the model's statuses, and then the real server must give the model's answer.
func TestModelAgreesWithAControlPlane(t *testing.T) {
	controlplane.RequireControllers(t)
	cp, err := controlplane.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer cp.Stop()
	controller, err := cp.StartControllers("disruption-controller")
	if err != nil {
		t.Fatal(err)
	}
	defer controller.Kill()

	seen := map[Answer]int{}
	for seed := range uint64(40) {
		c := &randomCase{
			t: t, cp: cp, r: rand.New(rand.NewPCG(seed, 0)),
			namespace: fmt.Sprint("seed-", seed), owners: map[string]runtime.Object{},
		}
		c.create()
		for _, pod := range c.pods {
			c.awaitStatuses(controller)
			want := Evict(pod, c.index.Covering(c.namespace, pod.Labels))
			seen[want]++
			if got := c.evict(pod); got != want.Code() {
				t.Fatalf("seed %d: pod %s: the server answers %d, and the model %d", seed, pod.Name, got, want.Code())
			}
		}
	}
	for _, answer := range []Answer{Free, Spends, Exhausted, SeveralBudgets} {
		if seen[answer] < 3 {
			t.Errorf("the answer %d came up %d times", answer, seen[answer])
		}
	}
}

type randomCase struct {
	t         *testing.T
	cp        *controlplane.ControlPlane
	r         *rand.Rand
	namespace string
	owners    map[string]runtime.Object // by kind and name
	pods      []*corev1.Pod
	index     Index
}

func (c *randomCase) check(_ any, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", c.namespace, err)
	}
}

var anyPod = corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "c", Image: "app"}}}

func (c *randomCase) create() {
	ctx, core := c.t.Context(), c.cp.Client.CoreV1()
	c.check(core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.namespace}}, metav1.CreateOptions{}))
	for _, app := range []string{"a", "b"} {
		size := 1 + c.r.IntN(4)
		owner := c.createOwner(app, int32(size+pick(c.r, 0, 0, 0, 1)))
		for i := range size {
			meta := metav1.ObjectMeta{Name: fmt.Sprint(app, i), Labels: map[string]string{"app": app}, OwnerReferences: owner}
			pod, err := core.Pods(c.namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: anyPod}, metav1.CreateOptions{})
			c.check(pod, err)
			pod.Status.Phase = corev1.PodRunning
			ready := corev1.ConditionTrue
			if c.r.IntN(3) == 0 {
				pod.Status.Phase = pick(c.r, corev1.PodRunning, corev1.PodRunning, corev1.PodPending, corev1.PodSucceeded)
				ready = corev1.ConditionFalse
			}
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
			c.check(core.Pods(c.namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{}))
			c.pods = append(c.pods, pod)
		}
	}
	c.r.Shuffle(len(c.pods), func(i, j int) { c.pods[i], c.pods[j] = c.pods[j], c.pods[i] })
	for i := range pick(c.r, 1, 1, 2) {
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": pick(c.r, "a", "b")}}
		budget := newBudget(c.namespace, fmt.Sprint("budget-", i), pick(c.r, selector, selector, selector, &metav1.LabelSelector{}, nil))
		bound := new(intstr.Parse(pick(c.r, "0", "1", "1", "2", "30%", "50%", "100%")))
		switch c.r.IntN(9) {
		case 0:
		case 1, 2, 3, 4:
			budget.Spec.MinAvailable = bound
		default:
			budget.Spec.MaxUnavailable = bound
		}
		budget.Spec.UnhealthyPodEvictionPolicy = pick(c.r, nil, new(policyv1.IfHealthyBudget), new(policyv1.AlwaysAllow))
		c.check(c.cp.Client.PolicyV1().PodDisruptionBudgets(c.namespace).Create(ctx, budget, metav1.CreateOptions{}))
	}
}

// createOwner returns the owner references of a workload's pods.
func (c *randomCase) createOwner(app string, replicas int32) []metav1.OwnerReference {
	ctx, apps, options := c.t.Context(), c.cp.Client.AppsV1(), metav1.CreateOptions{}
	meta := metav1.ObjectMeta{Name: app, Labels: map[string]string{"app": app}}
	selector := &metav1.LabelSelector{MatchLabels: meta.Labels}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels}, Spec: anyPod}
	kind, apiVersion := "", "apps/v1"
	refer := func(object runtime.Object, err error) []metav1.OwnerReference {
		c.check(object, err)
		c.owners[kind+app] = object
		uid := object.(metav1.Object).GetUID()
		return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: app, UID: uid, Controller: new(true)}}
	}
	switch kind = pick(c.r, "Deployment", "Deployment", "ReplicaSet", "StatefulSet", "StatefulSet", "DaemonSet", "Job", ""); kind {
	case "Deployment":
		spec := appsv1.DeploymentSpec{Replicas: new(replicas), Selector: selector, Template: template}
		meta.OwnerReferences = refer(apps.Deployments(c.namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: meta, Spec: spec}, options))
		kind, replicas = "ReplicaSet", replicas+2
		fallthrough
	case "ReplicaSet":
		spec := appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector, Template: template}
		return refer(apps.ReplicaSets(c.namespace).Create(ctx, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: spec}, options))
	case "StatefulSet":
		spec := appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selector, Template: template}
		return refer(apps.StatefulSets(c.namespace).Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: spec}, options))
	case "DaemonSet":
		spec := appsv1.DaemonSetSpec{Selector: selector, Template: template}
		return refer(apps.DaemonSets(c.namespace).Create(ctx, &appsv1.DaemonSet{ObjectMeta: meta, Spec: spec}, options))
	case "Job":
		apiVersion, template.Spec.RestartPolicy = "batch/v1", corev1.RestartPolicyNever
		job := &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Parallelism: &replicas, Template: template}}
		return refer(c.cp.Client.BatchV1().Jobs(c.namespace).Create(ctx, job, options))
	}
	return nil
}

// awaitStatuses waits until the server's budgets have the model's statuses, and puts them in the index.
func (c *randomCase) awaitStatuses(controller *controlplane.Process) {
	pods, err := c.cp.Client.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{})
	c.check(pods, err)
	client := c.cp.Client.PolicyV1().PodDisruptionBudgets(c.namespace)
	c.check(nil, controlplane.Eventually(c.t.Context(), 2*time.Minute, func(ctx context.Context) error {
		budgets, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for i := range budgets.Items {
			budget := &budgets.Items[i]
			c.index.Set(budget)
			if difference := c.compare(budget, pods.Items); difference != nil {
				// For a change to a pod, the controller updates only one of its budgets. An edit wakes the other.
				touched := budget.DeepCopy()
				metav1.SetMetaDataAnnotation(&touched.ObjectMeta, "touched", touched.ResourceVersion)
				_, err := client.Update(ctx, touched, metav1.UpdateOptions{})
				return errors.Join(difference, err)
			}
		}
		return nil
	}, controller))
}

func (c *randomCase) compare(budget *policyv1.PodDisruptionBudget, pods []corev1.Pod) error {
	var covered []*corev1.Pod
	for i := range pods {
		if slices.Contains(c.index.Covering(c.namespace, pods[i].Labels), budget) {
			covered = append(covered, &pods[i])
		}
	}
	modelled := budget.DeepCopy()
	modelled.Status = Status(budget, covered, func(kind, _, name string) runtime.Object { return c.owners[kind+name] })
	figures := func(b *policyv1.PodDisruptionBudget) string {
		s := b.Status
		return fmt.Sprintf("generation %d, %d expected, %d of %d healthy, %d allowed, failed: %t",
			s.ObservedGeneration, s.ExpectedPods, s.CurrentHealthy, s.DesiredHealthy, s.DisruptionsAllowed, SyncFailure(b) != "")
	}
	if got, want := figures(budget), figures(modelled); got != want {
		return fmt.Errorf("%s: the controller has %s; the model has %s", budget.Name, got, want)
	}
	return nil
}

// evict returns the status of the server's answer.
func (c *randomCase) evict(pod *corev1.Pod) (code int) {
	for {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: pod.Name}}
		c.cp.Client.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(c.namespace).Resource("pods").Name(pod.Name).
			SubResource("eviction").Body(eviction).MaxRetries(0).Do(c.t.Context()).StatusCode(&code)
		if code != http.StatusConflict {
			return code
		}
	}
}
