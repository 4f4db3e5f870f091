package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/replay"
)

const closedNodesConfigMap = `kind: ConfigMap
metadata: {name: closed, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
data:
  closed.feed.yaml: |
    closed: {objects: {apiVersion: v1, kind: ServiceAccount, selector: closes}}
  closed.rego: |
    package scheduler.closed

    deny contains "node(s) were closed" if data.closed[_].metadata.labels.closes == input.node.metadata.name
`

// offline runs a command with no cluster to fall back on.
func offline(t *testing.T, args ...string) (stdout, stderr string) {
	t.Helper()
	cmd := exec.Command(schedulerBinary, args...)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(), "KUBECONFIG=", "KUBERNETES_SERVICE_HOST=")
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &errs)
	}
	return out.String(), errs.String()
}

// runStream creates pods that each fill a node, plays their kubelets, and returns the seconds that each waited.
func (c *cluster) runStream(pods int, runsFor time.Duration) map[string]float64 {
	client := c.Client.CoreV1().Pods(metav1.NamespaceDefault)
	created, bound, waits := map[string]time.Time{}, map[string]time.Time{}, map[string]float64{}
	for i := range pods {
		name := fmt.Sprint("p", i)
		c.create(fmt.Sprintf(`{kind: Pod, metadata: {name: %s}, spec: {restartPolicy: Never, containers: [{name: c, image: app,
			env: [{name: KEY, value: hunter2}], resources: {requests: {cpu: 4}}}]}}`, name))
		created[name] = time.Now()
	}
	deadline := time.Now().Add(2 * time.Minute)
	for ended := 0; ended < pods; time.Sleep(50 * time.Millisecond) {
		list, err := client.List(c.t.Context(), metav1.ListOptions{})
		must(c.t, err)
		for _, pod := range list.Items {
			switch {
			case pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded:
			case bound[pod.Name].IsZero():
				bound[pod.Name], waits[pod.Name] = time.Now(), time.Since(created[pod.Name]).Seconds()
			case time.Since(bound[pod.Name]) >= runsFor:
				patch := []byte(`{"status": {"phase": "Succeeded"}}`)
				_, err := client.Patch(c.t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{},
					"status")
				must(c.t, err)
				ended++
			}
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("only these pods were bound: %v", waits)
		}
	}
	return waits
}

func TestARecordedStreamReplays(t *testing.T) {
	const pods, runsFor = 8, 2 * time.Second
	c := newCluster(t)
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Node, metadata: {name: b}}`,
		`{kind: Node, metadata: {name: c}}`,
		closedNodesConfigMap, `{kind: ServiceAccount, metadata: {name: repair, labels: {closes: c}}}`)
	own, shadows := t.TempDir(), t.TempDir()
	scheduler, shadow := c.startScheduler("--record="+own), c.startScheduler("--shadow", "--record="+shadows)
	waitForLog(t, scheduler, "Cluster state is synced")
	waitForLog(t, shadow, "Cluster state is synced")
	waits := c.runStream(pods, runsFor)

	replayed := func(dir string, flags ...string) (present, candidate replay.Run, stderr string) {
		stdout, stderr := offline(t, append([]string{"replay", "-o", "json", "-f", dir}, flags...)...)
		must(t, json.Unmarshal([]byte(stdout), &present))
		must(t, json.Unmarshal([]byte(stdout), &struct{ Compare *replay.Run }{&candidate}))
		return present, candidate, stderr
	}
	for _, dir := range []string{own, shadows} { // a recording can be read while it is written
		eventually(t, func(context.Context) error {
			run, _, _ := replayed(dir)
			if len(run.Pods) < pods ||
				slices.ContainsFunc(run.Pods, func(p *replay.Pod) bool { return p.Ended == nil }) {
				return fmt.Errorf("not every pod has ended: %+v", run.Summary)
			}
			return nil
		})
	}
	shadow.Kill()
	_, err := scheduler.Terminate(t.Context())
	must(t, err)

	// Binds take time on a real server, and none in a replay. That adds up along the queue.
	var measured []float64
	for _, wait := range waits {
		measured = append(measured, wait)
	}
	slices.Sort(measured)
	tolerance := 1.5 + measured[pods-1] - (pods/2-1)*runsFor.Seconds()
	revision := c.pod("p0").Annotations[loop.RevisionAnnotation]
	for dir, killed := range map[string]bool{own: false, shadows: true} {
		run, _, stderr := replayed(dir)
		if strings.Contains(stderr, "the recording breaks off") != killed || run.Revision != revision {
			t.Errorf("got revision %s for %s, and: %s", run.Revision, revision, stderr)
		}
		// The pods are alike and arrive within moments, so they may trade places.
		var again []float64
		for _, p := range run.Pods {
			again = append(again, float64(*p.Started-p.Created))
			if _, placed := waits[p.Name]; !placed || p.Node == "c" {
				t.Errorf("%s is on %s", p.Name, p.Node)
			}
		}
		slices.Sort(again)
		if !slices.EqualFunc(measured, again, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
			t.Errorf("the waits were %.1f, and in the replay %.0f", measured, again)
		}
	}

	// Without the rule there are three nodes, and the last pods wait for two rounds and not three.
	open := t.TempDir()
	writeFile(t, filepath.Join(open, "settings.yaml"), "settings: {closed: {mode: disabled}}\n")
	present, candidate, _ := replayed(own, "--compare", open)
	if before, after := present.Summary.WaitSeconds, candidate.Summary.WaitSeconds; after.Max >= before.Max ||
		after.Mean >= before.Mean {
		t.Errorf("the waits go from %+v to %+v", before, after)
	}

	text, err := os.ReadFile(filepath.Join(own, "revisions", revision, "2-configmap-closed", "closed.rego"))
	if err != nil || !strings.Contains(string(text), "node(s) were closed") {
		t.Errorf("the revision's policy is %q: %v", text, err)
	}

	saved := filepath.Join(t.TempDir(), "saved")
	c.create(`{kind: Pod, metadata: {name: late}, spec: {nodeSelector: {kubernetes.io/hostname: c},
		containers: [{name: c, image: app, env: [{name: KEY, value: hunter2}]}]}}`)
	offline(t, "snapshot", saved, "--kubeconfig="+c.Kubeconfig)
	if stdout, _ := offline(t, "explain", "late", "-f", saved); !strings.Contains(stdout, "node(s) were closed") {
		t.Errorf("the snapshot lacks the policy or its feed:\n%s", stdout)
	}
	for dir, pod := range map[string]string{own: "p0", saved: "late"} {
		stdout, _ := offline(t, "explain", pod, "-f", dir, "--input", "--node=a")
		if !strings.Contains(stdout, `"image": "app"`) || strings.Contains(stdout, "hunter2") {
			t.Errorf("the pod is stored as:\n%s", stdout)
		}
	}
}

func TestChartRecordsToAClaim(t *testing.T) {
	t.Parallel()
	objects := render(t, chartFolder, "{shadow: true, record: {claim: week, maxSize: 5Gi, keep: [env]}}", "--namespace",
		installed)
	deployment := rendered[appsv1.Deployment](t, objects, "Deployment/"+installed+"/"+installed)
	spec := deployment.Spec.Template.Spec
	args := strings.Join(spec.Containers[0].Args, " ")
	if !strings.Contains(args,
		"--record="+spec.Containers[0].VolumeMounts[0].MountPath+" --record-max-size=5Gi --record-keep=env") {
		t.Errorf("got the arguments %s", args)
	}
	if spec.Volumes[0].PersistentVolumeClaim.ClaimName != "week" ||
		*spec.SecurityContext.FSGroup != *spec.SecurityContext.RunAsGroup ||
		deployment.Spec.Strategy.RollingUpdate.MaxSurge.IntValue() != 0 {
		t.Errorf("got %+v", deployment.Spec)
	}
}
