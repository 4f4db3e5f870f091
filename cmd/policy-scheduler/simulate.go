package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/internal/config"
	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

const simulateHelp = `Usage: policy-scheduler simulate -f PATH... [flags]

Places every pod that has no node, whatever its schedulerName, and prints where
each went or why it is pending. It needs no cluster and changes nothing.

The input is YAML or JSON, written by hand or by kubectl get, in any order.
Workloads that have no pods in the input are expanded into pods, at most %d.
The input may be %d MiB in all, and one YAML document %d MiB.

The exit status is 0 on an answer, also when pods stay pending, and 2 on bad input.

Examples:
  policy-scheduler simulate -f nodes.yaml -f app/ --policy-dir policies/
  kubectl get nodes,pods -A -o json | policy-scheduler simulate -f - -f new-app.yaml
`

type simulateFlags struct {
	paths    []string
	format   report.Format
	seed     uint64
	names    []string
	policies policyFlags
}

func (f *simulateFlags) parse(args []string, std streams) error {
	f.format = report.Table
	set := pflag.NewFlagSet(program+" simulate", pflag.ContinueOnError)
	set.StringArrayVarP(&f.paths, "filename", "f", nil, "`path` of a file, a folder (read with its sub-folders), or - for standard input; repeatable")
	set.VarP(&f.format, "output", "o", "table or json")
	set.Uint64Var(&f.seed, "seed", 1, "`number` that decides between nodes with equal scores")
	set.StringSliceVar(&f.names, "scheduler-name", []string{config.DefaultName}, "profile `names`; a pod that asks for none of them gets the first")
	f.policies.register(set)

	help := fmt.Sprintf(simulateHelp, manifest.MaxExpandedPods, manifest.MaxInputBytes>>20, manifest.MaxYAMLBytes>>20)
	if err := parseFlags(set, args, help, std); err != nil {
		return err
	}
	if len(f.paths) == 0 {
		return fmt.Errorf("name the input with -f; see '%s --help'", set.Name())
	}
	if len(f.names) == 0 || slices.Contains(f.names, "") {
		return errors.New("--scheduler-name: a name cannot be empty")
	}
	// The shell turns -f *.yaml into one flag and several arguments.
	f.paths = append(f.paths, set.Args()...)
	return nil
}

func (f *simulateFlags) profiles() []evaluator.Profile {
	profiles := make([]evaluator.Profile, len(f.names))
	for i, name := range f.names {
		profiles[i].Name = name
	}
	return profiles
}

func simulateCommand(ctx context.Context, args []string, std streams) error {
	var flags simulateFlags
	if err := flags.parse(args, std); err != nil {
		return err
	}
	input, err := manifest.Load(flags.paths, std.in)
	if err != nil {
		return err
	}
	report.Warnings(std.err, input.Warnings)
	policies, err := flags.policies.load(ctx, flags.profiles())
	if err != nil {
		return err
	}

	state := cluster.New()
	options := flags.policies.options()
	options.Seed = flags.seed
	decider := evaluator.New(state, options)
	decider.Use(policies)
	outcomes, err := simulate.Run(ctx, state, decider, input.Objects)
	if err != nil {
		return failureError{err}
	}

	report.Warnings(std.err, simulate.PolicyErrors(outcomes))
	placements := make([]report.Placement, len(outcomes))
	for i, o := range outcomes {
		placements[i] = report.Placement{Namespace: o.Pod.Namespace, Name: o.Pod.Name, Node: o.Node, Message: o.Message}
	}
	if err := report.Placements(std.out, flags.format, placements); err != nil {
		return failureError{fmt.Errorf("print the result: %w", err)}
	}
	return nil
}
