package controlplane_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func TestStartRestartStop(t *testing.T) {
	ctx := t.Context()
	cp, err := controlplane.Start(ctx)
	must(t, err)
	defer cp.Stop()
	_, err = cp.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
	must(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", cp.Kubeconfig)
	must(t, err)
	nodes := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes()

	must(t, cp.RestartAPIServer(ctx))
	if _, err := nodes.Get(ctx, "a", metav1.GetOptions{}); err != nil {
		t.Errorf("after a restart, through the kubeconfig: %v", err)
	}

	cp.Stop()
	if _, err := os.Stat(cp.Dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Stop, %s: got %v, want it gone", cp.Dir, err)
	}
}

func TestMissingBinarySaysWhatToRun(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PATH", "")
	t.Setenv("KUBEBUILDER_ASSETS", "")
	_, err := controlplane.Start(t.Context())
	if !errors.Is(err, controlplane.ErrNotInstalled) || !strings.Contains(err.Error(), "etcd") || !strings.Contains(err.Error(), "make test") {
		t.Errorf("got %v, want an error that names etcd and make test", err)
	}
}

func TestFindBinaryOrder(t *testing.T) {
	root := t.TempDir()
	must(t, os.WriteFile(filepath.Join(root, "go.mod"), nil, 0o600))
	t.Chdir(root)
	t.Setenv("KUBEBUILDER_ASSETS", filepath.Join(root, "assets"))
	t.Setenv("PATH", filepath.Join(root, "path"))
	for _, folder := range []string{".tools/bin", "path", "assets"} { // each overrides the one before
		want := filepath.Join(root, folder, "etcd")
		must(t, os.MkdirAll(filepath.Dir(want), 0o700))
		must(t, os.WriteFile(want, nil, 0o700))
		if got, err := controlplane.FindBinary("etcd"); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestEventuallyReportsAnEndedProcess(t *testing.T) {
	p, err := controlplane.StartProcess(filepath.Join(t.TempDir(), "log"), "sh", "-c", "echo last words; exit 3")
	must(t, err)
	never := func(context.Context) error { return errors.New("not yet") }
	if err := controlplane.Eventually(t.Context(), time.Minute, never, p); err == nil || !strings.Contains(err.Error(), "last words") {
		t.Errorf("got %v, want the end of the log", err)
	}
	if code, err := p.Wait(t.Context()); code != 3 {
		t.Errorf("got exit code %d, %v; want 3", code, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
