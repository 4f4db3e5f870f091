//go:build linux

// Package limits gives the real binary careless policies, under a cap on memory.
package limits

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	// The cap is on resident memory, since the race detector reserves terabytes
	// of address space. It leaves room for the detector's shadow memory.
	memoryCap = 2 << 30
	// patience only ends a run that hangs.
	patience = 5 * time.Minute
)

var binary string

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	dir, err := os.MkdirTemp("", "limits-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "policy-scheduler")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/policy-scheduler").CombinedOutput(); err != nil {
		return fmt.Errorf("build the scheduler: %w\n%s", err, out)
	}
	m.Run() // the test binary exits with its result once TestMain returns
	return nil
}

const manifests = `
{apiVersion: v1, kind: Node, metadata: {name: only}, status: {allocatable: {cpu: "4", memory: 4Gi, pods: "9"}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: hit}, spec: {containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: other}, spec: {containers: [{name: c, image: i}]}}
`

// simulate places the pods hit and other under one policy file, and returns the output and exit status.
func simulate(t *testing.T, name, content string, flags ...string) (string, int) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, append([]string{"simulate", "-f", "-", "--builtin-policies=false", "--policy-dir", dir}, flags...)...)
	cmd.Env = append(os.Environ(), "GOGC=100", "GOMEMLIMIT=off") // the defaults, whatever the test run has set
	var out bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(manifests), &out, &out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		for ctx.Err() == nil && resident(cmd.Process.Pid) <= memoryCap {
			time.Sleep(10 * time.Millisecond)
		}
		cancel()
	}()
	err := cmd.Wait()
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	t.Logf("peak memory %d MiB", peak>>20)
	if peak > memoryCap || !cmd.ProcessState.Exited() {
		t.Fatalf("it passed the cap on memory or time: %v\n%.1000s", err, &out)
	}
	if out.Len() > 16<<10 {
		t.Errorf("it printed %d bytes", out.Len())
	}
	return out.String(), cmd.ProcessState.ExitCode()
}

// resident returns a process's memory in bytes, or 0 once it is gone.
func resident(pid int) int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	fields := strings.Fields(string(text))
	if len(fields) < 2 {
		return 0
	}
	pages, _ := strconv.ParseInt(fields[1], 10, 64)
	return pages * int64(os.Getpagesize())
}
