package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFindsKubeconfig(t *testing.T) {
	t.Parallel()
	for name, locate := range map[string]func(c *cluster) (env, flags []string){
		"flag before KUBECONFIG": func(c *cluster) (env, flags []string) {
			return []string{"KUBECONFIG=" + filepath.Join(c.Dir, "missing")}, []string{"--kubeconfig=" + c.Kubeconfig}
		},
		"KUBECONFIG": func(c *cluster) (env, flags []string) {
			return []string{"KUBECONFIG=" + c.Kubeconfig}, nil
		},
		"home folder": func(c *cluster) (env, flags []string) {
			home := c.t.TempDir()
			content, err := os.ReadFile(c.Kubeconfig)
			must(c.t, err)
			writeFile(c.t, filepath.Join(home, ".kube", "config"), string(content))
			return []string{"HOME=" + home}, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Pod, metadata: {name: p}}`)
			env, flags := locate(c)
			c.startSchedulerWith(env, append(flags, "--leader-elect=false")...)
			c.expect(`{pod: p, node: [a]}`)
		})
	}
}

func TestMissingKubeconfigIsNamed(t *testing.T) {
	c := newCluster(t)
	missing := filepath.Join(t.TempDir(), "missing")
	scheduler := c.startSchedulerWith([]string{"KUBECONFIG=" + c.Kubeconfig}, "--kubeconfig="+missing)
	if code := exitCode(t, scheduler); code <= 0 || !strings.Contains(scheduler.Log(), missing) {
		t.Errorf("got exit code %d, want a failure that names %s", code, missing)
	}
}

func TestSchedulerNameSelectsPods(t *testing.T) {
	c := newCluster(t)
	c.create(
		`{kind: Node, metadata: {name: a}}`,
		`{kind: Pod, metadata: {name: other, labels: {app: other}}}`,
		`{kind: Pod, metadata: {name: first}, spec: {schedulerName: batch}}`)
	c.startScheduler("--scheduler-name=batch")
	c.expect(`{pod: first, node: [a]}`)

	// By the time a later pod is bound, the other would have had its turn.
	c.create(`{kind: Pod, metadata: {name: second}, spec: {schedulerName: batch}}`)
	c.expect(`{pod: second, node: [a]}`, `{pods: app=other, perNode: {undecided: 1}}`)
}
