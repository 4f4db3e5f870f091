//go:build linux

package limits

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// interpretedScore is left to OPA because of walk, so that most of a run is spent inside evaluations.
const interpretedScore = `# METADATA
# custom: {normalize: range}
package scheduler.own

score := count([path | walk(input.node.metadata, [path, _])]) + ((input.requests.cpu * input.allocatable.cpu) % 97)
`

func TestPausesChangeNoAnswer(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "own.rego"), []byte(interpretedScore), 0o600); err != nil {
		t.Fatal(err)
	}
	var input strings.Builder
	for i := range 150 {
		fmt.Fprintf(&input, "---\n{apiVersion: v1, kind: Node, metadata: {name: n%d}, status: {allocatable: {cpu: %dm}}}\n", i, 8000+7*i)
	}
	for i := range 60 {
		fmt.Fprintf(&input, "---\n{apiVersion: v1, kind: Pod, metadata: {name: p%d}, "+
			"spec: {containers: [{name: c, image: i, resources: {requests: {cpu: %dm}}}]}}\n", i, 100+i)
	}
	answer := func(pauses int) string {
		cmd := exec.CommandContext(t.Context(), binary, "simulate", "-f", "-", "--builtin-policies=false", "--policy-dir", dir)
		var out bytes.Buffer
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input.String()), &out, &out
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		for range pauses {
			time.Sleep(100 * time.Millisecond)
			if errors.Is(cmd.Process.Signal(syscall.SIGSTOP), os.ErrProcessDone) {
				break
			}
			time.Sleep(600 * time.Millisecond) // longer than one evaluation may take
			_ = cmd.Process.Signal(syscall.SIGCONT)
		}
		if err := <-ended; err != nil {
			t.Fatalf("with %d pauses: %v\n%s", pauses, err, &out)
		}
		return out.String()
	}
	if steady, paused := answer(0), answer(12); steady != paused {
		t.Errorf("without pauses:\n%s\nwith them:\n%s", steady, paused)
	}
}

func TestACommandFailsIfAScoreRunsOutOfTime(t *testing.T) {
	const endless = "package scheduler.own\nscore := 1 if { r := numbers.range(1, 9999); r[_] + r[_] + r[_] < 0 }"
	second := filepath.Join(t.TempDir(), "node.yaml") // a lone node is not scored
	const node = "{apiVersion: v1, kind: Node, metadata: {name: second}}"
	if err := os.WriteFile(second, []byte(node), 0o600); err != nil {
		t.Fatal(err)
	}
	out, status := simulate(t, "own.rego", endless, "--policy-timeout=200ms", "-f", second)
	if status != 1 || !strings.Contains(out, "time ran out for rule score of policy own") {
		t.Errorf("got status %d and %s", status, out)
	}
}
