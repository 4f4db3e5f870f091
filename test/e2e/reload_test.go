package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

const (
	revisionAnnotation = "policy-scheduler/revision"
	brokenPolicy       = "package scheduler.closed\n\ndeny contains \"x\" if no_such_function(1)\n"
	brokenPlace        = `closed\.rego:3:\d+`
)

// closeNode returns a Rego policy that refuses one node.
func closeNode(name string) string {
	return fmt.Sprintf("package scheduler.closed\n\ndeny contains \"node(s) were closed\" if input.node.metadata.name == %q\n", name)
}

func TestPolicyEditWakesPendingPod(t *testing.T) {
	t.Parallel()
	const celPolicy = "closed:\n  deny:\n  - {when: node.metadata.name == '%s', message: node(s) were closed}\n"
	for name, test := range map[string]struct {
		file, content string
		edit          func(t *testing.T, path string)
	}{
		"written in place": {"closed.rego", closeNode("a"), func(t *testing.T, path string) {
			writeFile(t, path, closeNode("b"))
		}},
		"replaced by a rename": {"closed.rego", closeNode("a"), func(t *testing.T, path string) {
			writeFile(t, path+"~", closeNode("b"))
			must(t, os.Rename(path+"~", path))
		}},
		"removed": {"closed.rego", closeNode("a"), func(t *testing.T, path string) {
			must(t, os.Remove(path))
		}},
		"in CEL": {"closed.cel.yaml", fmt.Sprintf(celPolicy, "a"), func(t *testing.T, path string) {
			writeFile(t, path, fmt.Sprintf(celPolicy, "b"))
		}},
		"disabled by new settings": {"closed.rego", closeNode("a"), func(t *testing.T, path string) {
			writeFile(t, filepath.Join(filepath.Dir(path), "settings.yaml"), "settings: {closed: {mode: disabled}}\n")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			dir := t.TempDir()
			writeFile(t, filepath.Join(dir, test.file), test.content)
			c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Pod, metadata: {name: p}}`)
			c.startScheduler("--policy-dir=" + dir)
			c.expect(`{pod: p, pending: ["1 node(s) were closed"]}`)

			test.edit(t, filepath.Join(dir, test.file))
			c.expect(`{pod: p, node: [a]}`)
		})
	}
}

func TestBrokenEditLeavesLastGoodPoliciesServing(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	policy := filepath.Join(dir, "closed.rego")
	writeFile(t, policy, closeNode("a"))
	c.create(
		`{kind: Node, metadata: {name: a, labels: {pool: a}}, status: {allocatable: {cpu: "64"}}}`,
		`{kind: Node, metadata: {name: b}}`,
		`{kind: Pod, metadata: {name: before}, spec: {requests: {cpu: "1"}}}`)
	scheduler := c.startScheduler("--policy-dir=" + dir)
	c.expect(`{pod: before, node: [b]}`)

	writeFile(t, policy, brokenPolicy)
	waitForLog(t, scheduler, brokenPlace+`.*no_such_function`)
	c.create(
		`{kind: Pod, metadata: {name: during}, spec: {requests: {cpu: "1"}}}`,
		`{kind: Pod, metadata: {name: waiting}, spec: {nodeSelector: {pool: a}}}`)
	c.expect(`{pod: during, node: [b]}`, `{pod: waiting, pending: ["1 node(s) were closed"]}`)

	writeFile(t, policy, closeNode("b"))
	c.expect(`{pod: waiting, node: [a]}`)

	revision := func(pod string) string { return c.pod(pod).Annotations[revisionAnnotation] }
	before, during, after := revision("before"), revision("during"), revision("waiting")
	if before == "" || during != before || after == "" || after == before {
		t.Errorf("%s before, during and after the broken edit: got %q, %q and %q; want only the last to differ",
			revisionAnnotation, before, during, after)
	}
}

func TestBrokenFolderStopsTheStart(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "closed.rego"), brokenPolicy)
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Pod, metadata: {name: p}}`)

	scheduler := c.startScheduler("--policy-dir=" + dir)
	if code := exitCode(t, scheduler); code <= 0 {
		t.Errorf("got exit code %d, want a failure", code)
	}
	if !regexp.MustCompile(brokenPlace).MatchString(scheduler.Log()) {
		t.Errorf("the output does not match %q", brokenPlace)
	}
	c.expect(`{pod: p, unbound: true}`)
}
