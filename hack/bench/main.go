// Command bench measures the scheduler beside kube-scheduler, on one real control plane on loopback.
// It reads CPU time and peak memory from /proc, so it needs Linux.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"k8s.io/klog/v2"
)

type options struct {
	scheduler          string
	nodes, pods, runs  int
	realNodes, perNode int
}

func main() {
	var opts options
	flag.StringVar(&opts.scheduler, "scheduler", "bin/policy-scheduler", "the binary to measure")
	flag.IntVar(&opts.nodes, "nodes", 5000, "nodes")
	flag.IntVar(&opts.pods, "pods", 3000, "pending pods")
	flag.IntVar(&opts.runs, "runs", 1, "runs of each case; each figure is their median")
	flag.IntVar(&opts.realNodes, "real-nodes", 1000, "nodes in the case real")
	flag.IntVar(&opts.perNode, "real-pods-per-node", 30, "running pods on each node in the cases real and largest*")
	names := flag.String("cases", strings.Join(caseNames(), ","), "cases to run")
	flag.Parse()
	klog.SetLogger(klog.Logger{})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts, strings.Split(*names, ","))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// row is one line of output. Ratios are ours over the baseline's, taken within each run.
type row struct {
	Case       string      `json:"case"`
	Baseline   string      `json:"baseline"`
	Runs       int         `json:"runs"`
	CPU        float64     `json:"cpuRatio"`
	Throughput float64     `json:"throughputRatio"`
	Memory     float64     `json:"memoryRatio"`
	Own        measurement `json:"own"`
	Other      measurement `json:"other"`
}

func run(ctx context.Context, opts options, names []string) error {
	if opts.pods < minPods || opts.runs < 1 || opts.pods > opts.nodes*4/5 {
		return fmt.Errorf("-runs must be 1 or more, and -pods from %d to four fifths of -nodes, so that every pod fits", minPods)
	}
	var current *cluster
	defer func() { current.stop() }()
	for _, name := range names {
		at := slices.IndexFunc(cases, func(c benchCase) bool { return c.name == name })
		if at < 0 {
			return fmt.Errorf("no case %q; there are %s", name, strings.Join(caseNames(), ", "))
		}
		c := cases[at]
		if current == nil || current.scene != c.scene {
			current.stop()
			var err error
			if current, err = startCluster(ctx, c.scene, opts); err != nil {
				return err
			}
		}
		var pairs [][2]measurement
		for run := range opts.runs {
			other, err := current.measureBaseline(ctx, c.baseline, run)
			if err != nil {
				return fmt.Errorf("%s, baseline: %w", name, err)
			}
			own, err := current.measure(ctx, c.own)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			pairs = append(pairs, [2]measurement{own, other})
		}
		if err := json.NewEncoder(os.Stdout).Encode(summarize(c, pairs)); err != nil {
			return err
		}
	}
	return nil
}

func summarize(c benchCase, pairs [][2]measurement) row {
	median := func(of func(pair [2]measurement) float64) float64 {
		var values []float64
		for _, pair := range pairs {
			values = append(values, of(pair))
		}
		slices.Sort(values)
		return math.Round(100*values[len(values)/2]) / 100
	}
	side := func(i int) measurement {
		return measurement{
			PodsPerSecond: median(func(p [2]measurement) float64 { return p[i].PodsPerSecond }),
			CPUMillis:     median(func(p [2]measurement) float64 { return p[i].CPUMillis }),
			PeakMiB:       median(func(p [2]measurement) float64 { return p[i].PeakMiB }),
			FirstBind:     median(func(p [2]measurement) float64 { return p[i].FirstBind }),
			Reload:        median(func(p [2]measurement) float64 { return p[i].Reload }),
		}
	}
	r := row{
		Case: c.name, Baseline: "kube-scheduler", Runs: len(pairs), Own: side(0), Other: side(1),
		CPU:        median(func(p [2]measurement) float64 { return p[0].CPUMillis / p[1].CPUMillis }),
		Throughput: median(func(p [2]measurement) float64 { return p[0].PodsPerSecond / p[1].PodsPerSecond }),
		Memory:     median(func(p [2]measurement) float64 { return p[0].PeakMiB / p[1].PeakMiB }),
	}
	if !c.baseline.peer {
		r.Baseline = "policy-scheduler on " + c.baseline.workload
	}
	return r
}
