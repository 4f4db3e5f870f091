//go:build linux

// Command export measures simulate on what kubectl get prints for a large cluster.
// It writes the export to a temporary file, and runs each scheduler named on it.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"syscall"
	"time"

	"sigs.k8s.io/yaml"
)

func main() {
	var size clusterSize
	flag.IntVar(&size.nodes, "nodes", 5000, "number of nodes")
	flag.IntVar(&size.running, "pods", 150_000, "number of running pods")
	flag.IntVar(&size.pending, "pending", 100, "number of pending pods")
	format := flag.String("format", "json", "json or yaml")
	limit := flag.Int64("limit", 2048, "fail if a run takes more than this many MiB")
	flag.Parse()
	if flag.NArg() == 0 || size.nodes < 1 {
		fmt.Fprintln(os.Stderr, "usage: export [flags] SCHEDULER...")
		os.Exit(2)
	}
	if err := run(size, *format, *limit, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "export:", err)
		os.Exit(1)
	}
}

func run(size clusterSize, format string, limitMiB int64, schedulers []string) error {
	file, err := os.CreateTemp("", "export-*."+format)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	write := writeJSON
	if format == "yaml" {
		write = writeYAML
	}
	out := bufio.NewWriter(file)
	if err := errors.Join(write(out, size.objects()), out.Flush(), file.Close()); err != nil {
		return err
	}
	info, err := os.Stat(file.Name())
	if err != nil {
		return err
	}
	fmt.Printf("%d nodes, %d running and %d pending pods: %d MiB of %s\n",
		size.nodes, size.running, size.pending, info.Size()>>20, format)
	for _, scheduler := range schedulers {
		if err := measure(scheduler, file.Name(), size.pending, limitMiB); err != nil {
			return fmt.Errorf("%s: %w", scheduler, err)
		}
	}
	return nil
}

// writeJSON lays a list out as kubectl does. Errors of out show when it is flushed.
func writeJSON(out *bufio.Writer, objects iter.Seq[any]) error {
	const indent = "    "
	fmt.Fprint(out, "{\n    \"apiVersion\": \"v1\",\n    \"items\": [")
	separator := "\n"
	for object := range objects {
		text, err := json.MarshalIndent(object, indent+indent, indent)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s%s", separator, indent+indent, text)
		separator = ",\n"
	}
	fmt.Fprint(out, "\n    ],\n    \"kind\": \"List\"\n}\n")
	return nil
}

func writeYAML(out *bufio.Writer, objects iter.Seq[any]) error {
	fmt.Fprint(out, "apiVersion: v1\nitems:\n")
	for object := range objects {
		text, err := yaml.Marshal([]any{object})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s", text)
	}
	fmt.Fprint(out, "kind: List\n")
	return nil
}

func measure(scheduler, path string, pending int, limitMiB int64) error {
	var output bytes.Buffer
	cmd := exec.CommandContext(context.Background(), scheduler, "simulate", "-f", path, "-o", "json")
	cmd.Env = append(os.Environ(), "GOGC=", "GOMEMLIMIT=") // as a user runs it
	cmd.Stdout = &output
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return err
	}
	elapsed := time.Since(start)
	placed, err := countPlaced(&output)
	if err != nil {
		return err
	}
	state := cmd.ProcessState
	peakMiB := state.SysUsage().(*syscall.Rusage).Maxrss >> 10
	fmt.Printf("%s: placed %d pods in %.1f s, with %.1f s of CPU and at most %d MiB\n",
		scheduler, placed, elapsed.Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), peakMiB)
	switch {
	case placed != pending:
		return fmt.Errorf("placed %d of %d pods", placed, pending)
	case peakMiB > limitMiB:
		return fmt.Errorf("took more than %d MiB", limitMiB)
	}
	return nil
}

func countPlaced(output io.Reader) (int, error) {
	var result struct {
		Pods []struct{ Node string }
	}
	if err := json.NewDecoder(output).Decode(&result); err != nil {
		return 0, err
	}
	placed := 0
	for _, pod := range result.Pods {
		if pod.Node != "" {
			placed++
		}
	}
	return placed, nil
}
