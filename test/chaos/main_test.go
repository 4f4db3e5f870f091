// Package chaos injects faults into the real binary while pods stream through a real control plane.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const (
	// waitLimit bounds every wait for a condition. It is no claim about speed.
	waitLimit = 2 * time.Minute
	// controlPlanes is how many faults run at once, by default.
	controlPlanes = 2
)

var full = flag.Bool("full", false, "run each fault under 2,000 pods, with the default lease")

// scale is the size of one fault's run.
type scale struct {
	pods, nodes int
	rounds      int           // of the faults that repeat
	lease       time.Duration // where a standby has to wait it out
}

func currentScale() scale {
	if *full {
		return scale{pods: 2000, nodes: 30, rounds: 3, lease: 15 * time.Second}
	}
	return scale{pods: 80, nodes: 6, rounds: 1, lease: 9 * time.Second}
}

var (
	schedulerBinary string
	idle            = make(chan *controlplane.ControlPlane, controlPlanes)
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	if err := flag.Set("test.parallel", fmt.Sprint(controlPlanes)); err != nil {
		return err
	}
	if schedulerBinary = os.Getenv("E2E_SCHEDULER"); schedulerBinary == "" {
		dir, err := os.MkdirTemp("", "chaos-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		schedulerBinary = filepath.Join(dir, "policy-scheduler")
		if out, err := exec.Command("go", "build", "-o", schedulerBinary, "../../cmd/policy-scheduler").CombinedOutput(); err != nil {
			return fmt.Errorf("build the scheduler: %w\n%s", err, out)
		}
	}
	m.Run() // the test binary exits with its result once TestMain returns
	for len(idle) > 0 {
		(<-idle).Stop()
	}
	return nil
}

// takeControlPlane lends an empty control plane. A test that passes leaves it empty.
func takeControlPlane(t *testing.T) (cp *controlplane.ControlPlane) {
	select {
	case cp = <-idle:
	default:
		var err error
		cp, err = controlplane.Start(t.Context())
		must(t, err)
	}
	t.Cleanup(func() {
		if !t.Failed() {
			select {
			case idle <- cp:
				return
			default:
			}
		}
		cp.Stop()
	})
	for name, value := range map[string]int32{"gang": 500, "urgent": 1000} {
		class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}
		_, err := cp.Client.SchedulingV1().PriorityClasses().Create(t.Context(), class, metav1.CreateOptions{})
		must(t, unlessDone(err))
	}
	_, err := cp.Client.ResourceV1().DeviceClasses().Create(t.Context(), &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: driver}}, metav1.CreateOptions{})
	must(t, unlessDone(err))
	_, err = cp.Client.StorageV1().StorageClasses().Create(t.Context(), newStorageClass(), metav1.CreateOptions{})
	must(t, unlessDone(err))
	return cp
}

// accountToken returns a token for the scheduler. Unlike the administrator's, it is subject
// to RBAC and to flow control, so it is refused by an API server that is still starting.
func accountToken(t *testing.T, cp *controlplane.ControlPlane) string {
	name, accounts := metav1.ObjectMeta{Name: ourName}, cp.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem)
	_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: name}, metav1.CreateOptions{})
	must(t, unlessDone(err))
	_, err = cp.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: ourName}},
	}, metav1.CreateOptions{})
	must(t, unlessDone(err))
	granted, err := accounts.CreateToken(t.Context(), ourName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	return granted.Status.Token
}

// await waits until check passes, and fails the test if one of needed ends first.
func await(t *testing.T, check func() error, needed ...*controlplane.Process) {
	t.Helper()
	must(t, controlplane.Eventually(t.Context(), waitLimit, func(context.Context) error { return check() }, needed...))
}

// unless returns an error if ok is false.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func since(start time.Time) time.Duration { return time.Since(start).Round(100 * time.Millisecond) }

// sleep reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
