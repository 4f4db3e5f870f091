package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

const (
	trialLimit = 10 * time.Minute
	minPods    = 30 // with fewer, CPU time is below the clock's tick
)

// measurement covers the time from a scheduler's first bind, or its first eviction, to its last bind.
type measurement struct {
	PodsPerSecond float64 `json:"podsPerSecond"`
	CPUMillis     float64 `json:"cpuMillisPerPod"`
	PeakMiB       float64 `json:"peakMiB"`
	FirstBind     float64 `json:"firstBindSeconds"`
	// Reload is the time from saving a policy to the bind that it allows.
	Reload float64 `json:"reloadSeconds,omitempty"`
}

func (c *cluster) measure(ctx context.Context, t trial) (m measurement, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	if t.workload == "users" {
		err = c.createOwners(ctx)
	}
	pods := make([]*corev1.Pod, c.backlogSize(t))
	for i := range pods {
		if pods[i] = workload.Pod(t.workload, i, c.nodes); c.scene.isLifelike() {
			workload.Real(pods[i], i%workload.Apps)
		}
		pods[i].Labels["measured"] = "true"
	}
	var unfit []*corev1.Pod
	for i := 0; t.waiting && i < c.nodes; i++ {
		unfit = append(unfit, workload.Pod("unfit", i, c.nodes))
	}
	if err == nil && t.fed {
		var stop func()
		if t.flags, stop, err = c.serveLoad(ctx); err == nil {
			defer stop()
		}
	}
	if err == nil && t.moves {
		t.flags = make([]string, 1)
		t.flags[0], err = c.writeMoveRule()
	}
	if err == nil && t.gang {
		m, err = c.timeGang(ctx, t, pods)
	} else if err == nil {
		m, err = c.timeBacklog(ctx, t, pods, unfit)
	}
	all := append(pods, unfit...)
	err = errors.Join(err, inParallel(len(all), func(i int) error { return c.deletePod(ctx, all[i].Name) }))
	if c.scene == full && err == nil {
		time.Sleep(2 * time.Second) // for the API server's cache to show the evictions
		err = c.refill(ctx)
	}
	return m, err
}

// measureBaseline lets the cases of the scene largest share their runs of kube-scheduler, which take minutes.
func (c *cluster) measureBaseline(ctx context.Context, t trial, run int) (measurement, error) {
	if run < len(c.baselines) {
		return c.baselines[run], nil
	}
	m, err := c.measure(ctx, t)
	if c.scene == largest {
		c.baselines = append(c.baselines, m)
	}
	return m, err
}

func (c *cluster) createPods(ctx context.Context, pods []*corev1.Pod) error {
	return inParallel(len(pods), func(i int) error { return c.createPod(ctx, pods[i]) })
}

// timeBacklog creates the pods and then starts the scheduler. With churn, the pods instead
// come once it has refused the unfit ones, and each goes as soon as it is bound.
func (c *cluster) timeBacklog(ctx context.Context, t trial, pods, unfit []*corev1.Pod) (m measurement, err error) {
	if err := c.createPods(ctx, unfit); err != nil {
		return m, err
	}
	if !t.churn {
		if err := c.createPods(ctx, pods); err != nil {
			return m, err
		}
	}
	time.Sleep(2 * time.Second) // the API server digests the backlog
	binds, err := c.watchBinds(ctx, "measured")
	if err != nil {
		return m, err
	}
	defer binds.Stop()
	var evictions watch.Interface
	if c.scene == full {
		if evictions, err = c.watchBinds(ctx, "app=filler"); err != nil {
			return m, err
		}
		defer evictions.Stop()
	}
	launched := time.Now()
	scheduler, err := c.start(t)
	if err != nil {
		return m, err
	}
	defer scheduler.Kill()

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.scene.isLifelike() {
		background.Go(func() { c.heartbeat(ctx) })
	}
	onBind := func(*corev1.Pod) {}
	if t.churn {
		if err := c.awaitRefusals(ctx, scheduler, len(unfit)); err != nil {
			return m, err
		}
		launched = time.Now()
		background.Go(func() { _ = c.createPods(ctx, pods) }) // a failure shows as binds that never come
		onBind = func(pod *corev1.Pod) { background.Go(func() { _ = c.deletePod(ctx, pod.Name) }) }
	}
	var since mark
	if evictions != nil { // a scheduler may choose most of its victims before its first bind
		<-evictions.ResultChan()
		since = markNow(scheduler)
		evictions.Stop()
	}
	if m, err = timeBinds(ctx, scheduler, binds, len(pods), launched, since, onBind); err == nil && t.reload {
		m.Reload, err = c.timeReload(ctx, scheduler)
	}
	if err == nil && t.moves {
		m.PeakMiB, err = peakOnceJudged(ctx, scheduler)
	}
	return m, err
}

// watchBinds reports each bind from now on as an addition. It resumes if the server drops it under load.
func (c *cluster) watchBinds(ctx context.Context, label string) (watch.Interface, error) {
	pods := cache.NewFilteredListWatchFromClient(c.Client.CoreV1().RESTClient(), "pods", "default", func(o *metav1.ListOptions) {
		o.LabelSelector, o.FieldSelector = label, "spec.nodeName!="
	})
	// From the cache: reading 150,000 pods from etcd can time out.
	now, err := pods.ListWithContext(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, now.(*corev1.PodList).ResourceVersion, pods)
}

// mark is a reading of the clock and of a scheduler's CPU time.
type mark struct {
	at  time.Time
	cpu time.Duration
}

func markNow(scheduler *controlplane.Process) mark {
	cpu, _, _ := usage(scheduler.PID()) // the reading at the end reports a failure
	return mark{time.Now(), cpu}
}

// timeBinds measures from since, or if that is zero from the first bind.
func timeBinds(ctx context.Context, scheduler *controlplane.Process, binds watch.Interface, count int, launched time.Time, since mark, onBind func(*corev1.Pod)) (measurement, error) {
	var first time.Time
	for bound := 0; bound < count; {
		event, open := <-binds.ResultChan()
		if !open {
			return measurement{}, errors.Join(fmt.Errorf("the watch ended after %d of %d binds", bound, count), ctx.Err(), scheduler.Alive())
		}
		if event.Type != watch.Added {
			continue
		}
		if bound++; bound == 1 {
			if first = time.Now(); since.at.IsZero() {
				since = markNow(scheduler)
			}
		}
		onBind(event.Object.(*corev1.Pod))
	}
	elapsed := time.Since(since.at)
	cpu, peak, err := usage(scheduler.PID())
	return measurement{
		PodsPerSecond: float64(count-1) / elapsed.Seconds(), CPUMillis: 1000 * (cpu - since.cpu).Seconds() / float64(count-1),
		PeakMiB: peak, FirstBind: first.Sub(launched).Seconds(),
	}, err
}

// awaitRefusals returns once this many pending pods have been told why, and their events have had time to land.
func (c *cluster) awaitRefusals(ctx context.Context, scheduler *controlplane.Process, count int) error {
	defer time.Sleep(5 * time.Second)
	return controlplane.Eventually(ctx, trialLimit, func(ctx context.Context) error {
		time.Sleep(time.Second)
		pending, err := c.Client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=", ResourceVersion: "0"})
		if err != nil {
			return err
		}
		told := 0
		for i := range pending.Items {
			told += min(len(pending.Items[i].Status.Conditions), 1)
		}
		if told < count {
			return fmt.Errorf("%d of %d pods are refused", told, count)
		}
		return nil
	}, scheduler)
}

func (c *cluster) policyDir() string { return filepath.Join(c.Dir, "policies") }

// setGate writes a policy that, if closed, refuses the pod that timeReload makes.
func (c *cluster) setGate(closed bool) error {
	rule := fmt.Sprintf("package scheduler.gate\napplies if input.pod.metadata.labels.gated\ndeny contains \"closed\" if %v == true\n", closed)
	return errors.Join(os.MkdirAll(c.policyDir(), 0o700), os.WriteFile(filepath.Join(c.policyDir(), "gate.rego"), []byte(rule), 0o600))
}

func (c *cluster) timeReload(ctx context.Context, scheduler *controlplane.Process) (seconds float64, err error) {
	pod := workload.Pod("basic", 0, c.nodes)
	pod.Name, pod.Labels["gated"] = "gated", "true"
	defer func() { err = errors.Join(err, c.deletePod(ctx, pod.Name)) }()
	if err := errors.Join(c.createPod(ctx, pod), c.awaitRefusals(ctx, scheduler, 1)); err != nil {
		return 0, err
	}
	binds, err := c.watchBinds(ctx, "gated")
	if err != nil {
		return 0, err
	}
	defer binds.Stop()
	saved := time.Now()
	if err := c.setGate(false); err != nil {
		return 0, err
	}
	m, err := timeBinds(ctx, scheduler, binds, 1, saved, mark{}, func(*corev1.Pod) {})
	return m.FirstBind, err
}

func (c *cluster) start(t trial) (*controlplane.Process, error) {
	config := filepath.Join(c.Dir, "scheduler.yaml")
	err := os.WriteFile(config, fmt.Appendf(nil, `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: 5000, burst: 5000}
leaderElection: {leaderElect: false}
profiles: [{schedulerName: %s}]
`, c.Kubeconfig, schedulerName), 0o600)
	program, args := c.scheduler, []string{"--config=" + config, "--secure-port=0"}
	if t.peer && err == nil {
		program, err = controlplane.FindBinary("kube-scheduler")
	}
	if t.reload && err == nil {
		args, err = append(args, "--policy-dir="+c.policyDir()), c.setGate(true)
	}
	root, rootErr := controlplane.ProjectRoot()
	for _, name := range t.policies {
		args = append(args, "--policy-dir="+filepath.Join(root, "examples", "policies", name))
	}
	if err := errors.Join(err, rootErr); err != nil {
		return nil, err
	}
	return controlplane.StartProcess(filepath.Join(c.Dir, "scheduler.log"), program, append(args, t.flags...)...)
}

// usage returns a process's CPU time so far, and its peak resident memory.
func usage(pid int) (cpu time.Duration, peakMiB float64, err error) {
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	_, peak, found := strings.Cut(string(status), "VmHWM:")
	if len(fields) < 13 || !found {
		return 0, 0, errors.Join(errors.New("cannot read the scheduler's usage"), statErr, statusErr)
	}
	const tick = 10 * time.Millisecond
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	kib, err := strconv.ParseFloat(strings.Fields(peak)[0], 64)
	return time.Duration(user+system) * tick, kib / 1024, err
}
