package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

const simulateHelp = `Places every pod that has no node, whatever its schedulerName, and prints where
each went or why it is pending, and who would be evicted. It changes nothing.
--drain and --repack take running pods off their nodes, to place them too.
If the files change a running workload, its rollout is played.

With -f it reads only files. Without, it reads the kubeconfig's cluster and the
policy ConfigMaps there. With -f and --live it lays the files over the cluster.

Files are YAML or JSON, written by hand or by kubectl get, in any order.
Workloads that have no pods in the input are expanded into pods, at most %d.
The input may be %d GiB in all, and one YAML document %d MiB.

The exit status is 0 on an answer, also when pods stay pending; 1 if --fail-on or
--fail-on-diff finds something; and 2 on bad input, or if the cluster cannot be read.`

const simulateExamples = `  policy-scheduler simulate -f nodes.yaml -f app/ --policy-dir policies/

  # How many replicas of a new workload fit in the cluster?
  policy-scheduler simulate --live -f app.yaml --replicas 500

  # Can a zone be drained?
  policy-scheduler simulate --drain topology.kubernetes.io/zone=b --fail-on=pending,error

  # Would this change roll out?
  policy-scheduler simulate --live -f app.yaml --fail-on=pending

  # How many nodes would the policies in ./packing save?
  policy-scheduler simulate --repack --compare ./packing

  # What would change if ./next took the place of the ConfigMap team-policies?
  policy-scheduler simulate --compare ./next --replaces team-policies --fail-on-diff`

// htmlSamples is how many pending pods get a heat map, and how many placed ones.
const htmlSamples = 4

// The values of --fail-on.
const (
	failOnPending = "pending"
	failOnError   = "error"
)

type simulateFlags struct {
	worldFlags
	replicas          int
	pod               string
	compare, replaces []string
	failOnDiff        bool
	drain             []string
	drainSelectors    []labels.Selector
	repack, moves     bool
	failOn            []string
}

func newSimulateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "simulate [-f PATH...]",
		Short:   "Show where pending pods would go, how many fit, or what a drain or new policies would change",
		Long:    fmt.Sprintf(simulateHelp, manifest.MaxExpandedPods, manifest.MaxInputBytes>>30, manifest.MaxYAMLBytes>>20),
		Example: simulateExamples,
	}
	f := &simulateFlags{}
	set := flagsOf(cmd)
	set.IntVar(&f.replicas, "replicas", 0, "try this `number` of copies of a pod, and say how many fit and what stops the next")
	set.StringVar(&f.pod, "pod", "", "`[namespace/]name` of the pod or workload to copy (default: the only pending one)")
	set.StringArrayVar(&f.drain, "drain", nil, "play kubectl drain on the nodes that this label `selector` matches; repeatable")
	set.BoolVar(&f.repack, "repack", false, "place every movable pod afresh, and count the nodes in use")
	set.BoolVar(&f.moves, "moves", false, "move running pods as the policies ask, until all is still")
	set.StringSliceVar(&f.failOn, "fail-on", nil,
		"exit 1 on these `findings`: pending (a pod ends with no node, or a drain or rollout cannot finish), error (a policy fails); with either, also if objects are left out")
	set.StringArrayVar(&f.compare, "compare", nil, "show what changes if this `folder` replaces every --policy-dir and overrides the ConfigMaps; repeatable")
	set.StringArrayVar(&f.replaces, "replaces", nil, "`name` of a ConfigMap that --compare also replaces whole; repeatable")
	set.BoolVar(&f.failOnDiff, "fail-on-diff", false, "exit 1 if --compare finds a difference")
	f.autoscaler.Register(set, "add the nodes that waiting pods need, and list them")
	f.register(set)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.complete(set); err != nil {
			return err
		}
		return runSimulate(cmd.Context(), f, streamsOf(cmd))
	}
	return cmd
}

// takePaths adds the arguments of the parsed set to the input.
func (f *worldFlags) takePaths(set *pflag.FlagSet) error {
	if len(f.paths) == 0 && set.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; name the input with -f", set.Arg(0))
	}
	// The shell turns -f *.yaml into one flag and several arguments.
	f.paths = append(f.paths, set.Args()...)
	return nil
}

// complete takes the arguments from the parsed set, and checks that the flags go together.
func (f *simulateFlags) complete(set *pflag.FlagSet) error {
	if err := cmp.Or(f.takePaths(set), f.parseDrain(), f.takeFailOn(set)); err != nil {
		return err
	}
	f.pendingOnly = f.pod == "" && len(f.compare) == 0 && len(f.drain) == 0 && !f.repack && !f.moves
	f.withAdmission = len(f.drain) > 0 || f.replicas > 0
	if set.Changed("replicas") && (f.replicas < 1 || f.replicas > manifest.MaxExpandedPods) {
		return fmt.Errorf("--replicas: %d is out of range; use 1 to %d", f.replicas, manifest.MaxExpandedPods)
	}
	return cmp.Or(needs(set, "pod", "replicas"), needs(set, "replaces", "compare"), needs(set, "fail-on-diff", "compare"))
}

func (f *simulateFlags) parseDrain() error {
	for _, text := range f.drain {
		selector, err := labels.Parse(text)
		if err != nil {
			return fmt.Errorf("--drain: %q is not a label selector: %w", text, err)
		}
		if selector.Empty() {
			return errors.New("--drain: the selector is empty; give labels of nodes, as in topology.kubernetes.io/zone=b")
		}
		f.drainSelectors = append(f.drainSelectors, selector)
	}
	return nil
}

// takeFailOn checks --fail-on, and has the rules run wherever it must see their errors.
func (f *simulateFlags) takeFailOn(set *pflag.FlagSet) error {
	if set.Changed("fail-on") && len(f.failOn) == 0 {
		return errors.New("--fail-on: the list is empty; use pending, error or both")
	}
	for _, finding := range f.failOn {
		if finding != failOnPending && finding != failOnError {
			return fmt.Errorf("--fail-on: %q is unknown; use pending, error or both", finding)
		}
	}
	f.policies.scoreAll = slices.Contains(f.failOn, failOnError)
	return nil
}

// failures says, a line each, which of the findings that --fail-on names are in the result.
func (f *simulateFlags) failures(result *simulate.Result) []error {
	var found []error
	if slices.Contains(f.failOn, failOnPending) && result.LeavesPodsWithoutNode() {
		found = append(found, errors.New("--fail-on=pending: some pods end with no node"))
	}
	if slices.Contains(f.failOn, failOnPending) && result.DrainHangs() {
		found = append(found, errors.New("--fail-on=pending: the drain cannot finish"))
	}
	if slices.Contains(f.failOn, failOnPending) && result.RolloutStalls() {
		found = append(found, errors.New("--fail-on=pending: a rollout cannot finish"))
	}
	if slices.Contains(f.failOn, failOnError) && result.HasPolicyErrors() {
		found = append(found, errors.New("--fail-on=error: a policy failed"))
	}
	return append(found, f.incomplete(result.LeftOut))
}

// incomplete is an error if a flag asks for a verdict, and something that could change it was left out.
func (f *simulateFlags) incomplete(leftOut []inventory.Omission) error {
	if len(f.failOn) > 0 && slices.ContainsFunc(leftOut, inventory.Omission.MayChangeAnswer) {
		return errors.New("--fail-on: the answer is incomplete, because objects of the input were left out")
	}
	if f.failOnDiff && simulate.LacksFacts(leftOut) {
		return errors.New("--fail-on-diff: the answer is incomplete, because the input lacks what the policies read")
	}
	return nil
}

func (f *simulateFlags) questions(ctx context.Context, world *loaded, std streams) (q simulate.Questions, err error) {
	if f.report.Format == report.HTML {
		q.Samples = htmlSamples
	}
	q.Moves.Repack, q.Moves.Asked = f.repack, f.moves
	for _, selector := range f.drainSelectors {
		nodes, err := world.SelectNodes(selector)
		if err != nil {
			return q, fmt.Errorf("--drain: %w", err)
		}
		q.Moves.Drain = append(q.Moves.Drain, nodes...)
	}
	if f.replicas > 0 {
		q.Replicas = &simulate.Replicas{Count: f.replicas}
		if q.Replicas.Of, err = world.pod(f.pod, "name the one to copy with --pod"); err != nil {
			return q, fmt.Errorf("--replicas: %w", err)
		}
	}
	if len(f.compare) > 0 {
		q.Candidate, f.report.Candidate, err = world.candidate(ctx, f.compare, f.replaces, std)
	}
	return q, err
}

func runSimulate(ctx context.Context, flags *simulateFlags, std streams) error {
	world, err := flags.load(ctx, std)
	if err != nil {
		return err
	}
	report.Warnings(std.err, world.UnknownSchedulers(world.settings.Names()))
	questions, err := flags.questions(ctx, world, std)
	if err != nil {
		return err
	}
	result, err := world.Simulate(ctx, questions)
	world.progress.Clear()
	if err != nil {
		return failureError{err}
	}

	report.Warnings(std.err, simulate.MissingWarnings(result.LeftOut))
	report.Warnings(std.err, simulate.PolicyErrors(result.Outcomes))
	if c := result.Comparison; c != nil {
		for _, line := range simulate.PolicyErrors(slices.Concat(c.Outcomes, c.RunningErrors)) {
			report.Warnings(std.err, []string{"candidate: " + line})
		}
	}
	if err := printed(report.Simulation(std.out, flags.report, result)); err != nil {
		return err
	}
	if err := errors.Join(append(flags.failures(result), world.timeouts.err())...); err != nil {
		return failureError{err}
	}
	if flags.failOnDiff && result.Comparison.Differs() {
		return errFindings
	}
	return nil
}
