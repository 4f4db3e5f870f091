package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// run is one fault's use of a control plane. A test calls begin, injects its fault, and calls end.
type run struct {
	scale
	t          *testing.T
	cp         *controlplane.ControlPlane
	checker    *checker
	stream     *stream
	stopStream func()
	leader     *replica
	leaseName  string // unique, since a control plane keeps the leases of earlier runs
	policyDir  string
	closedPool string            // by the policy on disk
	closed     map[string]string // by each revision
}

// setup is what sets one run's scheduler apart.
type setup struct {
	lease    time.Duration // 0 turns the election off
	flags    []string
	policies map[string]string // further files of the policy folder
}

// newRun starts the nodes, the checker and one scheduler.
func newRun(t *testing.T, lease time.Duration) *run { return newRunWith(t, setup{lease: lease}) }

func newRunWith(t *testing.T, own setup) *run {
	t.Parallel()
	r := &run{scale: currentScale(), t: t, cp: takeControlPlane(t), checker: newChecker(), policyDir: t.TempDir(), closed: map[string]string{}}
	r.leaseName = fmt.Sprint("chaos-", rand.Uint64())
	r.background(func(ctx context.Context) error { r.checker.follow(ctx, r.cp.Client); return nil })
	r.stream = &stream{
		client: r.cp.Client, checker: r.checker, random: rand.New(rand.NewPCG(1, 2)), unseen: map[string]bool{}, removed: map[string]bool{},
	}
	for i := range r.nodes {
		r.stream.addNode(i)
	}
	must(t, r.stream.flush(t.Context()))
	must(t, r.writePolicy(policyClosing(pools[0])))
	for name, text := range own.policies {
		must(t, os.WriteFile(filepath.Join(r.policyDir, name), []byte(text), 0o600))
	}
	r.leader = r.startReplica(own.lease, own.flags...)
	r.learnRevision(pools[0])
	return r
}

// background runs work until stop is called or the test ends.
func (r *run) background(work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var working sync.WaitGroup
	working.Go(func() {
		if err := work(ctx); err != nil {
			r.t.Error(err)
		}
	})
	stop = func() { cancel(); working.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func (r *run) writePolicy(text string) error {
	path := filepath.Join(r.policyDir, "pools.rego")
	return errors.Join(os.WriteFile(path+"~", []byte(text), 0o600), os.Rename(path+"~", path))
}

// learnRevision finds the name of the revision that closes pool, which has just been written.
func (r *run) learnRevision(pool string) {
	await(r.t, func() error {
		revision := r.probe()
		if r.closed[revision] != "" {
			return errors.New("the edit is not in force")
		}
		r.closed[revision], r.closedPool = pool, pool
		return nil
	})
}

// probe has one empty pod placed, and returns the revision that placed it.
func (r *run) probe() string {
	name := fmt.Sprintf("probe-%d", len(r.checker.bound(anyPod)))
	r.create(newPod(name, room{}))
	pod := r.awaitBound(1, func(pod *corev1.Pod) bool { return pod.Name == name })[0]
	must(r.t, unlessDone(r.cp.Client.CoreV1().Pods(namespace).Delete(r.t.Context(), name, *metav1.NewDeleteOptions(0))))
	return pod.Annotations[revisionAnnotation]
}

func (r *run) create(pods ...*corev1.Pod) {
	for _, pod := range pods {
		_, err := r.cp.Client.CoreV1().Pods(namespace).Create(r.t.Context(), pod, metav1.CreateOptions{})
		must(r.t, err)
	}
}

func (r *run) awaitBound(n int, match func(*corev1.Pod) bool) (pods []*corev1.Pod) {
	r.t.Helper()
	await(r.t, func() error {
		pods = r.checker.bound(match)
		return unless(len(pods) >= n, "%d pods were bound, want %d", len(pods), n)
	}, r.leader.Process)
	return pods
}

// flow waits until the stream has created this many more pods.
func (r *run) flow(pods int) {
	r.t.Helper()
	for goal := r.stream.created.Load() + int64(pods); r.stream.created.Load() < min(goal, r.stream.goal.Load()); {
		before := r.stream.created.Load()
		await(r.t, func() error {
			return unless(r.stream.created.Load() > before, "the stream is stuck at %d pods", before)
		}, r.leader.Process)
	}
}

// begin starts the stream and waits until the cluster has filled.
func (r *run) begin() {
	r.create(newPod("giant", room{cpu: 64_000}))
	r.create(newGang(maxPods * 2)[1:]...) // one member short, so it must never be bound
	r.stream.goal.Store(maxPods)
	stopUsers := r.background(r.stream.run)
	stopProvisioner := r.background(r.stream.provision)
	r.stopStream = func() {
		stopUsers()
		stopProvisioner()
	}
	r.flow(r.nodes * 9)
}

// end lets the stream run out, makes every check, and prints the figures.
func (r *run) end(format string, args ...any) {
	r.t.Helper()
	r.stream.goal.Store(max(int64(r.pods), r.stream.created.Load()+int64(r.pods/4)))
	r.flow(maxPods)
	await(r.t, r.atRest, r.leader.Process)
	r.stopStream()
	bound := len(r.checker.bound(func(pod *corev1.Pod) bool { return !strings.HasPrefix(pod.Name, "probe") }))
	r.checkEmptied()

	mistakes, races := r.checker.history(r.closed)
	for _, mistake := range mistakes {
		r.t.Error(mistake)
	}
	figures := fmt.Sprintf(format, args...)
	if r.stream.rival {
		theirs := len(r.checker.bound(isRivals))
		figures += fmt.Sprintf("kube-scheduler bound %d, and %d binds raced", theirs, len(races))
	}
	if short := r.checker.bound(func(pod *corev1.Pod) bool { return numberOf(pod.Name) == maxPods*2 }); len(short) > 0 {
		r.t.Errorf("%s was bound, though its gang is incomplete", short[0].Name)
	}
	r.checker.mu.Lock()
	defer r.checker.mu.Unlock()
	fmt.Printf("%-26s %d pods, %d bound, %d evicted, %d node changes; %s\n", strings.TrimPrefix(r.t.Name(), "Test"),
		r.stream.created.Load(), bound, len(r.checker.victims), r.stream.churned.Load(), figures)
}

func (r *run) atRest() error {
	if !r.stream.settled.Load() {
		return errors.New("the stream has not settled")
	}
	ctx := r.t.Context()
	nodes, err := r.cp.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	claims, err := r.cp.Client.ResourceV1().ResourceClaims(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	pods := r.checker.snapshot()
	pending := count(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && pod.Spec.SchedulerName == ourName })
	if err := errors.Join(unfinished(r.checker.pinned(pods), nodes.Items, r.closedPool), unequipped(pods, claims.Items)); err != nil {
		return err
	}
	return leaks(r.leader.start, r.leader.gauges(), pending)
}

// checkEmptied deletes every pod. Room that is still held shows in the metrics, and in a node that cannot be filled.
func (r *run) checkEmptied() {
	r.deletePods()
	await(r.t, func() error { return leaks(r.leader.start, r.leader.gauges(), 0) }, r.leader.Process)
	for _, node := range r.stream.nodes {
		r.create(filling("whole-"+node, node))
	}
	r.awaitBound(len(r.stream.nodes), func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "whole-") })
	r.deletePods()
	r.awaitNominees(0)
	r.deleteTheRest()
}

func (r *run) deletePods() {
	ctx, core := r.t.Context(), r.cp.Client.CoreV1()
	await(r.t, func() error {
		pods, err := core.Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil || len(pods.Items) == 0 {
			return err
		}
		return errors.Join(errors.New("pods are left"), core.Pods(namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	})
}

// deleteTheRest deletes the nodes, volumes and devices.
func (r *run) deleteTheRest() {
	ctx, core := r.t.Context(), r.cp.Client.CoreV1()
	must(r.t, core.Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	must(r.t, core.PersistentVolumeClaims(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	must(r.t, core.PersistentVolumes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	resources := r.cp.Client.ResourceV1()
	must(r.t, resources.ResourceSlices().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	claims, err := resources.ResourceClaims(namespace).List(ctx, metav1.ListOptions{})
	must(r.t, err)
	for _, claim := range claims.Items {
		must(r.t, deleteClaim(ctx, r.cp.Client, claim.Name))
	}
}
