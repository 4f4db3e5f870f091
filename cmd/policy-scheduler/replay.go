package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/policyscheduler/policy-scheduler/internal/replay"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

const replayHelp = `Plays a history on the scheduler's own loop, with a clock that jumps, and prints
how long pods waited, how full the nodes were, and how many pods were evicted.

The input is a folder that --record wrote, or manifests, or both. An object appears
at its creationTimestamp. A pod ends policy-scheduler/runs-for after its bind, and
an evicted one with a controller starts over. The run ends when nothing more can change.

A recording brings its own policies. --policy-dir takes the place of their folders.

The exit status is 0 on an answer; 1 if --fail-on or --fail-on-diff finds something,
or if the policies evict in a loop; and 2 on bad input.`

const replayExamples = `  # What would last week have been like under the policies in ./next?
  policy-scheduler replay -f recording/ --compare ./next --by team -o html > week.html

  # The same week with more nodes.
  policy-scheduler replay -f recording/ -f more-nodes.yaml`

type replayFlags struct {
	simulateFlags // of which it has those about comparing and failing
	by            string
	bootTime      time.Duration
	maxMoves      int
}

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "replay -f PATH...",
		Short:   "Play a cluster's history, and show the waits and the utilisation that the policies give",
		Long:    replayHelp,
		Example: replayExamples,
	}
	f := &replayFlags{}
	f.overTime = true
	set := flagsOf(cmd)
	set.StringVar(&f.by, "by", "", "sum up for each value of this pod `label` (default: for each namespace)")
	set.StringArrayVar(&f.compare, "compare", nil,
		"play it again with this `folder` in the place of every --policy-dir and over the ConfigMaps; repeatable")
	set.StringArrayVar(&f.replaces, "replaces", nil,
		"`name` of a ConfigMap that --compare also replaces whole; repeatable")
	set.BoolVar(&f.failOnDiff, "fail-on-diff", false, "exit 1 if --compare finds a difference")
	set.StringSliceVar(&f.failOn, "fail-on", nil,
		"exit 1 on these `findings`: pending (a pod still waits at the end), error (a policy fails)")
	f.autoscaler.Register(set, "add and remove nodes, and report node-hours")
	set.DurationVar(&f.bootTime, "boot-time", 2*time.Minute, "time that a node of --autoscaler takes to come")
	registerMaxMoves(set, &f.maxMoves)
	f.register(set)
	set.Lookup("now").Usage = "the `time` at which manifests start, as in 2030-01-02T22:00:00Z (default: when their first pod arrives)"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.check(set); err != nil {
			return err
		}
		return runReplay(cmd.Context(), f, streamsOf(cmd))
	}
	return cmd
}

func (f *replayFlags) check(set *pflag.FlagSet) error {
	if err := cmp.Or(f.takePaths(set), f.takeFailOn(set), checkMaxMoves(f.maxMoves)); err != nil {
		return err
	}
	if len(f.paths) == 0 {
		return errors.New("name the history with -f: a folder that --record wrote, or manifests")
	}
	if set.Changed("by") && len(validation.IsQualifiedName(f.by)) > 0 {
		return fmt.Errorf("--by: %q is not the key of a label, such as team or app.kubernetes.io/name", f.by)
	}
	if f.bootTime < 0 {
		return fmt.Errorf("--boot-time: %s must not be negative", f.bootTime)
	}
	return cmp.Or(needs(set, "boot-time", "autoscaler"), needs(set, "replaces", "compare"),
		needs(set, "fail-on-diff", "compare"))
}

// history returns the recording's, if there is one, with the objects of the world.
func (f *replayFlags) history(world *loaded) (*replay.History, error) {
	start := world.Options.Now().Truncate(time.Second)
	if !f.set.Changed("now") {
		start = cmp.Or(replay.FirstArrival(world.Objects), start)
	}
	history := replay.NewHistory(start)
	if world.recorded != nil {
		if f.set.Changed("now") {
			return nil, errors.New("--now does not go with a recording, which has its own times")
		}
		history = world.recorded.history
	}
	return history, history.Add(world.Objects)
}

// setHeapGrowth says by how many percent the heap may grow between collections, unless the user has.
func setHeapGrowth(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

func runReplay(ctx context.Context, f *replayFlags, std streams) error {
	// Nearly all that is allocated while reading stays, and nearly nothing that is allocated while playing.
	const growthWhileReading, growthWhilePlaying = 30, 250
	setHeapGrowth(growthWhileReading)
	world, err := f.load(ctx, std)
	if err != nil {
		return err
	}
	history, err := f.history(world)
	if err != nil {
		return err
	}
	questions, err := f.questions(ctx, world, std)
	if err != nil {
		return err
	}
	missing := world.MissingOverTime(questions.Candidate)
	report.Warnings(std.err, simulate.MissingWarnings(missing))
	incomplete := f.incomplete(slices.Concat(world.LeftOut, missing))
	// The history has its own, smaller copies.
	world.Objects, world.files, world.recorded, world.Gaps = nil, nil, nil, simulate.Gaps{}
	debug.FreeOSMemory()
	setHeapGrowth(growthWhilePlaying)
	opts := replay.Options{
		Policies: world.Policies, Evaluator: world.Options, Feeds: world.Feeds,
		KubernetesVersion: world.KubernetesVersion, By: f.by, MaxMoves: f.maxMoves,
		Autoscaler: world.Autoscaler, BootTime: f.bootTime,
	}
	play := func(stage, prefix string) (*replay.Run, error) {
		opts.Progress = func(done, total int) { world.progress.Step(stage, done, total) }
		run, err := history.Play(ctx, opts)
		world.progress.Clear()
		if err != nil {
			return nil, failureError{fmt.Errorf("%s%w", prefix, err)}
		}
		for _, line := range run.Errors {
			report.Warnings(std.err, []string{prefix + line})
		}
		return run, nil
	}
	present, err := play("Replaying pods", "")
	if err != nil {
		return err
	}
	var candidate *replay.Run
	if questions.Candidate != nil {
		opts.Policies, opts.Like = questions.Candidate, present
		if candidate, err = play("Replaying pods under the candidate", "candidate: "); err != nil {
			return err
		}
	}
	// The report of a long run takes large buffers, which would otherwise come on top of the garbage of playing.
	debug.FreeOSMemory()
	setHeapGrowth(growthWhileReading)
	if err := printed(report.Replay(std.out, f.report, present, candidate)); err != nil {
		return err
	}
	if err := errors.Join(f.findings(present, cmp.Or(candidate, present)), incomplete, world.timeouts.err()); err != nil {
		return failureError{err}
	}
	if f.failOnDiff && len(replay.Differences(present, candidate)) > 0 {
		return errFindings
	}
	return nil
}

// findings says which of those that --fail-on names are in either run.
func (f *replayFlags) findings(a, b *replay.Run) error {
	var found []string
	if slices.Contains(f.failOn, failOnPending) && a.Summary.Pending+b.Summary.Pending > 0 {
		found = append(found, "--fail-on=pending: some pods still wait at the end")
	}
	if slices.Contains(f.failOn, failOnError) && len(a.Errors)+len(b.Errors) > 0 {
		found = append(found, "--fail-on=error: a policy failed")
	}
	if found == nil {
		return nil
	}
	return errors.New(strings.Join(found, "\n"))
}
