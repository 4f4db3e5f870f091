package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
	batch "github.com/policyscheduler/policy-scheduler/test/support/stream"
)

// batchWorld plays a stream of batch jobs on a control plane, and stands in for the kubelets.
// The test's goroutine does all that is posted to it.
type batchWorld struct {
	t      *testing.T
	client kubernetes.Interface
	posted chan func()
	player *batch.Player
}

func (w *batchWorld) post(do func()) {
	select {
	case w.posted <- do:
	case <-w.t.Context().Done():
	}
}

func (w *batchWorld) Now() time.Time { return time.Now() }

func (w *batchWorld) After(d time.Duration, do func()) { time.AfterFunc(d, func() { w.post(do) }) }

func (w *batchWorld) Create(object runtime.Object) {
	ctx, options := w.t.Context(), metav1.CreateOptions{}
	object.(metav1.Object).SetUID("")
	var err error
	switch o := object.(type) {
	case *corev1.Pod:
		o.Spec.SchedulerName, o.Spec.PriorityClassName = ourName, w.classOf(o)
		o.Spec.Containers[0].Name, o.Spec.Containers[0].Image = "main", "none"
		_, err = w.client.CoreV1().Pods(o.Namespace).Create(ctx, o, options)
	case *corev1.Node:
		_, err = w.client.CoreV1().Nodes().Create(ctx, o, options)
	case *policyv1.PodDisruptionBudget:
		_, err = w.client.PolicyV1().PodDisruptionBudgets(o.Namespace).Create(ctx, o, options)
	case *resourcev1.DeviceClass:
		_, err = w.client.ResourceV1().DeviceClasses().Create(ctx, o, options)
	case *resourcev1.ResourceSlice:
		_, err = w.client.ResourceV1().ResourceSlices().Create(ctx, o, options)
	case *resourcev1.ResourceClaim:
		_, err = w.client.ResourceV1().ResourceClaims(o.Namespace).Create(ctx, o, options)
	default:
		err = fmt.Errorf("cannot create a %T", object)
	}
	must(w.t, err)
}

// classOf makes the PriorityClass that admission asks of a pod with that priority and preemption policy.
func (w *batchWorld) classOf(pod *corev1.Pod) string {
	class := &schedulingv1.PriorityClass{Value: *pod.Spec.Priority, PreemptionPolicy: pod.Spec.PreemptionPolicy}
	class.Name = fmt.Sprint("at-", class.Value, "-polite-", class.PreemptionPolicy != nil)
	if _, err := w.client.SchedulingV1().PriorityClasses().Create(w.t.Context(), class, metav1.CreateOptions{}); err != nil {
		must(w.t, unlessDone(err))
	}
	// Admission learns of a class through a watch.
	probe := newPod("probe", room{})
	probe.Spec.PriorityClassName = class.Name
	await(w.t, func() error {
		_, err := w.client.CoreV1().Pods(namespace).Create(w.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	return class.Name
}

func (w *batchWorld) Delete(object runtime.Object) {
	meta := object.(metav1.Object)
	remove := w.client.CoreV1().Pods(meta.GetNamespace()).Delete
	if _, isClaim := object.(*resourcev1.ResourceClaim); isClaim {
		remove = w.client.ResourceV1().ResourceClaims(meta.GetNamespace()).Delete
	}
	must(w.t, unlessDone(remove(w.t.Context(), meta.GetName(), *metav1.NewDeleteOptions(0))))
}

func (w *batchWorld) observe(before, after runtime.Object) {
	if event, isEvent := after.(*eventsv1.Event); isEvent && before == nil && event.Reason == "Preempted" {
		w.player.Evicted(event.Related.Name, event.Regarding.Name)
	}
	w.player.Observe(before, after)
	was, _ := before.(*corev1.Pod)
	switch pod, _ := after.(*corev1.Pod); {
	case pod == nil || was == nil:
	case pod.DeletionTimestamp != nil && was.DeletionTimestamp == nil:
		w.After(time.Until(pod.DeletionTimestamp.Time), func() { w.Delete(pod) })
	case pod.Spec.NodeName != was.Spec.NodeName:
		const running = `{"status": {"phase": "Running", "startTime": %q, "conditions": [{"type": "Ready", "status": "True"}]}}`
		// Policies see the time by the minute, and min_run_time spares a pod that started later than that.
		patch := fmt.Appendf(nil, running, time.Now().Add(-time.Minute).Format(time.RFC3339))
		pods := w.client.CoreV1().Pods(pod.Namespace)
		_, err := pods.Patch(w.t.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		must(w.t, unlessDone(err))
	}
}

func (w *batchWorld) watch(ctx context.Context) {
	changed := func(before, after any) {
		was, _ := before.(runtime.Object)
		is, _ := after.(runtime.Object)
		w.post(func() { w.observe(was, is) })
	}
	factory := informers.NewSharedInformerFactory(w.client, 0)
	for _, informer := range []cache.SharedIndexInformer{
		factory.Core().V1().Pods().Informer(), factory.Resource().V1().ResourceClaims().Informer(), factory.Events().V1().Events().Informer(),
	} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { changed(nil, object) },
			UpdateFunc: changed,
			DeleteFunc: func(object any) { changed(object, nil) },
		})
		must(w.t, err)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
}

// batchPolicies returns the flags that put all the batch policies in force.
func batchPolicies(t *testing.T) (flags []string) {
	for _, name := range batch.Policies {
		flags = append(flags, "--policy-dir=../../examples/policies/"+name)
	}
	site := t.TempDir()
	for name, text := range batch.Site {
		must(t, os.WriteFile(filepath.Join(site, name), []byte(text), 0o600))
	}
	return append(flags, "--policy-dir="+site)
}

// Gangs, holds, quotas, claims and budgets meet, some pods fail, and the scheduler is killed on the way.
func TestBatchStream(t *testing.T) {
	controlplane.RequireControllers(t)
	t.Parallel()
	jobs, unit := 28, 4*time.Second
	if *full {
		jobs, unit = 80, 8*time.Second
	}
	cp, err := controlplane.Start(t.Context())
	must(t, err)
	t.Cleanup(cp.Stop)
	_, err = cp.StartControllers("disruption-controller", "resourceclaim-controller")
	must(t, err)
	flags := append(batchPolicies(t), "--kubeconfig="+cp.Kubeconfig, "--kube-api-qps=-1", "--policy-timeout=1m",
		"--secure-port=0", "--port=0", "--leader-elect=false")
	scheduler := startProcess(t, schedulerBinary, flags...)

	s, w := batch.New(1, jobs, unit), &batchWorld{t: t, client: cp.Client, posted: make(chan func())}
	for _, object := range s.Objects() {
		w.Create(object)
	}
	await(t, func() error { return (&replica{Process: scheduler}).logged("Cluster state is synced") }, scheduler)
	w.watch(t.Context())
	w.player = s.Play(w, 100*time.Millisecond)
	for i := range jobs / 4 {
		w.After(time.Duration(i+1)*unit, func() { w.player.Fail(i) })
	}
	w.After(time.Duration(jobs)*unit/10, func() {
		scheduler.Kill()
		scheduler = startProcess(t, schedulerBinary, flags...)
	})

	for left := jobs; left > 0; {
		stalled := time.After(waitLimit)
		for len(w.player.Unfinished()) == left {
			select {
			case do := <-w.posted:
				do()
			case <-stalled:
				t.Fatalf("these jobs do not finish: %v", w.player.Unfinished())
			}
		}
		left = len(w.player.Unfinished())
	}
	must(t, scheduler.Alive())
	for _, fault := range w.player.Faults {
		t.Error(fault)
	}
	if checked := w.player.Checked; checked["bind"] < jobs || checked["eviction"] == 0 {
		t.Errorf("too little was checked: %v", checked)
	}
	t.Logf("%d jobs finished; checked %v", jobs, w.player.Checked)
}
