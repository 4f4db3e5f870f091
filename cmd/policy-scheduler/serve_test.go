package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// liveRun is the scheduling command, running in this process.
type liveRun struct {
	t      *testing.T
	log    string
	cancel context.CancelFunc
	status chan int
}

func startLive(t *testing.T, args ...string) *liveRun {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	succeed(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	r := &liveRun{t: t, log: log.Name(), cancel: cancel, status: make(chan int, 1)}
	go func() {
		defer close(r.status)
		defer log.Close()
		r.status <- run(ctx, args, streams{strings.NewReader(""), log, log})
	}()
	t.Cleanup(func() { <-r.status })
	return r
}

func (r *liveRun) output() string {
	text, err := os.ReadFile(r.log)
	succeed(r.t, err)
	return string(text)
}

// await waits until get's answer contains want.
func (r *liveRun) await(want string, get func() string) {
	r.t.Helper()
	if err := controlplane.Eventually(r.t.Context(), time.Minute, func(context.Context) error {
		if got := get(); !strings.Contains(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	}); err != nil {
		r.t.Fatalf("%v\n%s", err, r.output())
	}
}

func (r *liveRun) wantExit(want int) {
	r.t.Helper()
	r.await("exited: 1", func() string { return fmt.Sprint("exited: ", len(r.status)) })
	if got := <-r.status; got != want {
		r.t.Errorf("got status %d, want %d\n%s", got, want, r.output())
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestServe(t *testing.T) {
	plane, err := controlplane.Start(t.Context())
	succeed(t, err)
	t.Cleanup(plane.Stop)
	dir := t.TempDir()
	args := []string{"--kubeconfig", plane.Kubeconfig, "--secure-port=0", "--scheduler-name=ours", "--builtin-policies=false", "--policy-dir", dir, "--leader-elect-retry-period=100ms"}
	edit := func(rule string) {
		succeed(t, os.WriteFile(filepath.Join(dir, "door.rego"), []byte("package scheduler.door\n\n"+rule+"\n"), 0o600))
	}
	pods, leases := plane.Client.CoreV1().Pods("kube-system"), plane.Client.CoordinationV1().Leases("kube-system")

	t.Run("reloads, binds and releases the lease", func(t *testing.T) {
		_, err := plane.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-a"}}, metav1.CreateOptions{})
		succeed(t, err)
		_, err = pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "web"},
			Spec:       corev1.PodSpec{SchedulerName: "ours", Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{})
		succeed(t, err)
		placement := func() string {
			pod, err := pods.Get(t.Context(), "web", metav1.GetOptions{})
			succeed(t, err)
			return fmt.Sprint("node=", pod.Spec.NodeName, pod.Status.Conditions)
		}

		edit(`deny contains "node(s) were closed"`)
		r := startLive(t, args...)
		r.await("1 node(s) were closed", placement)
		edit("deny contains if {{")
		r.await("door.rego:3:", r.output)
		edit("score := 1")
		r.await("node=node-a", placement)
		r.cancel()
		r.wantExit(0)
		lease, err := leases.Get(t.Context(), "ours", metav1.GetOptions{})
		succeed(t, err)
		if holder := *lease.Spec.HolderIdentity; holder != "" {
			t.Errorf("the lease is still held by %s", holder)
		}
	})

	t.Run("exits 1 when it loses the lease", func(t *testing.T) {
		r := startLive(t, args...)
		r.await("Successfully acquired lease", r.output)
		_, err := leases.Patch(t.Context(), "ours", types.MergePatchType, []byte(`{"spec":{"holderIdentity":"successor"}}`), metav1.PatchOptions{})
		succeed(t, err)
		r.wantExit(1)
		r.await("lost the leader lease kube-system/ours", r.output)
	})
}
