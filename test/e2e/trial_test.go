package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// TestTrial follows the page on a cluster with the real controllers and the real kube-scheduler, which places the chart's pods.
func TestTrial(t *testing.T) {
	controlplane.RequireControllers(t)
	t.Parallel()
	own, err := scenario.StartCluster(t.Context(), admissionPolicyFlags...)
	must(t, err)
	t.Cleanup(own.Stop)
	c := &cluster{own, t}

	controllers, err := c.StartControllers("deployment-controller", "replicaset-controller", "job-controller",
		"garbage-collector-controller")
	must(t, err)
	t.Cleanup(controllers.Kill)
	kubeScheduler, err := c.StartKubeScheduler()
	must(t, err)
	t.Cleanup(kubeScheduler.Kill)
	nodes := c.startKubelet("node-1", "node-2")

	sh := newTerminal(t, c.Kubeconfig, "kubectl", "helm")
	sh.meanwhile = nodes.sync
	must(t, os.CopyFS(filepath.Join(sh.dir, "deploy"), os.DirFS(projectRoot+"/deploy")))
	sh.follow("docs/trial.md")

	placing := 0
	for _, replica := range nodes.replicas {
		if !strings.Contains(replica.Log(), "shadow=true") {
			placing++
		}
	}
	if placing != 4 {
		t.Errorf("%d pods ran outside shadow mode, want 4: only the change to require may replace any", placing)
	}
}
