package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// cluster is one test's use of a control plane. Its methods fail the test on
// any error, and take objects and expectations as a scenario file spells them.
type cluster struct {
	*scenario.Cluster
	t *testing.T
}

// newCluster marks the test as parallel and gives it an empty cluster of its own.
// flags are added to the API server's.
func newCluster(t *testing.T, flags ...string) *cluster {
	t.Helper()
	t.Parallel()
	c := idle.take(flags)
	if c == nil {
		var err error
		c, err = scenario.StartCluster(t.Context(), flags...)
		must(t, err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := c.Reset(ctx); err != nil {
			t.Error(err)
			c.Stop()
			return
		}
		idle.put(flags, c)
	})
	return &cluster{Cluster: c, t: t}
}

// startScheduler runs the scheduler on this cluster without leader election.
// flags come last, so they can override that.
func (c *cluster) startScheduler(flags ...string) *controlplane.Process {
	c.t.Helper()
	return c.startSchedulerWith(nil, append([]string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false"}, flags...)...)
}

// startSchedulerWith runs the scheduler with no port and only these flags and
// additions to its environment. It cannot find the developer's own cluster.
func (c *cluster) startSchedulerWith(env []string, flags ...string) *controlplane.Process {
	c.t.Helper()
	cmd := exec.Command(schedulerBinary, append([]string{"--secure-port=0"}, flags...)...)
	cmd.Env = append(os.Environ(), "HOME="+c.t.TempDir(), "KUBECONFIG=", "KUBERNETES_SERVICE_HOST=")
	cmd.Env = append(cmd.Env, env...)
	return start(c.t, cmd)
}

// writeConfig returns the path of a KubeSchedulerConfiguration for this cluster with one profile.
func (c *cluster) writeConfig(profile map[string]any) string {
	c.t.Helper()
	merged := map[string]any{"schedulerName": scenario.SchedulerName}
	maps.Copy(merged, profile)
	config, err := yaml.Marshal(map[string]any{
		"apiVersion":       "kubescheduler.config.k8s.io/v1",
		"kind":             "KubeSchedulerConfiguration",
		"clientConnection": map[string]any{"kubeconfig": c.Kubeconfig, "qps": 5000, "burst": 5000},
		"leaderElection":   map[string]any{"leaderElect": false},
		"profiles":         []any{merged},
	})
	must(c.t, err)
	path := filepath.Join(c.t.TempDir(), "config.yaml")
	writeFile(c.t, path, string(config))
	return path
}

func (c *cluster) create(objects ...string) {
	c.t.Helper()
	for _, o := range parseAll[scenario.Object](c.t, objects) {
		must(c.t, c.Create(c.t.Context(), o))
	}
}

// expect waits until all the expectations hold together.
func (c *cluster) expect(expectations ...string) {
	c.t.Helper()
	must(c.t, c.Expect(c.t.Context(), parseAll[scenario.Expectation](c.t, expectations)))
}

// pod returns a pod of the default namespace.
func (c *cluster) pod(name string) *corev1.Pod {
	c.t.Helper()
	pod, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(c.t.Context(), name, metav1.GetOptions{})
	must(c.t, err)
	return pod
}

// start runs a command until the test ends. A data race in it fails the test,
// and a failed test shows its output.
func start(t *testing.T, cmd *exec.Cmd) *controlplane.Process {
	t.Helper()
	p, err := controlplane.StartCommand(filepath.Join(t.TempDir(), "log"), cmd)
	must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.Log(), "WARNING: DATA RACE") {
			t.Errorf("%s has a data race", cmd.Path)
		}
		if t.Failed() {
			t.Logf("output of %s:\n%s", cmd, p.Log())
		}
	})
	return p
}

// waitForLog waits until a running process has printed a match, and returns the submatches.
func waitForLog(t *testing.T, p *controlplane.Process, pattern string) (match []string) {
	t.Helper()
	re := regexp.MustCompile(pattern)
	must(t, controlplane.Eventually(t.Context(), scenario.StartLimit, func(context.Context) error {
		if match = re.FindStringSubmatch(p.Log()); match == nil {
			return fmt.Errorf("the output does not match %q", pattern)
		}
		return nil
	}, p))
	return match
}

// exitCode waits for a process to end.
func exitCode(t *testing.T, p *controlplane.Process) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), scenario.StartLimit)
	defer cancel()
	code, err := p.Wait(ctx)
	must(t, err)
	return code
}

func eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	must(t, controlplane.Eventually(t.Context(), scenario.ExpectLimit, check))
}

// writeFile also makes the file's folder.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func parseAll[T any](t *testing.T, texts []string) []T {
	t.Helper()
	values := make([]T, len(texts))
	for i, text := range texts {
		must(t, yaml.UnmarshalStrict([]byte(text), &values[i]))
	}
	return values
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
