package e2e

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	demoFolder = projectRoot + "/examples/demo"
	demoPolicy = demoFolder + "/policies/databases.rego"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	policy, err := os.ReadFile(demoPolicy)
	must(t, err)

	out, err := exec.CommandContext(t.Context(), "make", "-C", projectRoot, "demo", "KEEP=", "BIN="+bin).CombinedOutput()
	if err != nil {
		t.Fatalf("make demo: %v\n%s", err, out)
	}
	expectInOrder(t, string(out),
		`nightly-report-\S+ .* cron-1\n`,
		`staging-db .* \(waiting\)\n`,
		`trainer .* gpu-1\n`,
		`(?: +web-\S+ .* worker-[12]\n){4}`,
		`staging-db waits`,
		`1 node\(s\) were spot nodes`,
		`\+ _disposable .*"staging"`,
		`staging-db .* spot-1\n`,
		`move contains`,
		`(?: +web-\S+ .* worker-1\n){4}`,
		`Stopped the cluster`)
	expectDemoGone(t, string(out))
	if now, err := os.ReadFile(demoPolicy); err != nil || !bytes.Equal(now, policy) {
		t.Errorf("the demo changed %s (error: %v)", demoPolicy, err)
	}

	t.Run("kept until Ctrl-C", func(t *testing.T) {
		demo := start(t, exec.Command(filepath.Join(bin, "demo"), "-keep", "-scheduler", schedulerBinary, "-example", demoFolder))
		config, err := clientcmd.BuildConfigFromFlags("", waitForLog(t, demo, `export KUBECONFIG=(.+)\n`)[1])
		must(t, err)
		pod, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods("default").Get(t.Context(), "staging-db", metav1.GetOptions{})
		must(t, err)
		if pod.Spec.NodeName != "spot-1" {
			t.Errorf("staging-db: got node %q, want spot-1", pod.Spec.NodeName)
		}
		must(t, demo.Signal(os.Interrupt))
		if code := exitCode(t, demo); code != 0 {
			t.Errorf("got exit code %d, want 0", code)
		}
		expectDemoGone(t, demo.Log())
	})
}

func TestDemoFilesSimulate(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), schedulerBinary, "simulate", "-f", demoFolder, "--policy-dir", filepath.Dir(demoPolicy), "-o", "json")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	var result struct {
		Pods []struct{ Name, Node, Message string }
	}
	must(t, json.Unmarshal(out, &result))
	perNode := map[string]int{}
	for _, pod := range result.Pods {
		perNode[pod.Node]++
		if pod.Node == "" && (pod.Name != "staging-db" || !strings.Contains(pod.Message, "1 node(s) were spot nodes")) {
			t.Errorf("pod %s waits: %s", pod.Name, pod.Message)
		}
	}
	if want := map[string]int{"worker-1": 2, "worker-2": 2, "gpu-1": 1, "cron-1": 1, "": 1}; !maps.Equal(perNode, want) {
		t.Errorf("pods on each node: got %v, want %v", perNode, want)
	}
}

func expectInOrder(t *testing.T, output string, patterns ...string) {
	t.Helper()
	rest := output
	for _, pattern := range patterns {
		match := regexp.MustCompile(pattern).FindStringIndex(rest)
		if match == nil {
			t.Fatalf("the output lacks %q, or has it too early:\n%s", pattern, output)
		}
		rest = rest[match[1]:]
	}
}

// expectDemoGone checks that the folder named in the demo's output was removed.
func expectDemoGone(t *testing.T, output string) {
	t.Helper()
	match := regexp.MustCompile(`the shipped ones, and (.+)/policies\n`).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("the output does not name the demo's folder:\n%s", output)
	}
	if _, err := os.Stat(match[1]); !os.IsNotExist(err) {
		t.Errorf("%s was left behind (error: %v)", match[1], err)
	}
}
