package policytest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

const (
	// A small case runs several times, with ties broken differently, so that it is unlikely to pass by luck.
	rounds       = 8
	smallCase    = 200 // objects
	maxPrintouts = 1000
)

// Test runs the tests whose names pick accepts, and reports each as it ends. The suite's Err must be nil.
func (s *Suite) Test(ctx context.Context, opts evaluator.Options, pick func(name string) bool, report func(evaluator.TestResult)) {
	tracing := ctx
	if s.Coverage != nil {
		var traced *evaluator.Coverage
		tracing, traced = evaluator.WithCoverage(ctx)
		defer s.Coverage.addSuite(s, traced)
	}
	evaluator.TestEach(tracing, s.Bundle, s.Set, pick, report)
	for _, c := range s.Cases {
		if !pick(c.Name) {
			continue
		}
		result := evaluator.TestResult{Name: c.Name, Pos: c.at.String()}
		var t trial
		t, result.Output, result.Err = s.prepare(ctx, c, opts)
		if result.Err == nil {
			result.Err = t.run(ctx, c, &result.Output)
		}
		if t.Policies != nil && len(t.Objects) <= smallCase {
			// Only OPA's interpreter knows lines, so this run is also the one that counts towards coverage.
			if err := t.checkAgreement(ctx, tracing, c); result.Err == nil {
				result.Err = err
			}
		}
		report(result)
	}
}

// prepare loads a case's objects and policies.
func (s *Suite) prepare(ctx context.Context, c Case, opts evaluator.Options) (t trial, warnings []string, err error) {
	if c.now.IsZero() {
		c.now = time.Now()
	}
	input, err := manifest.LoadWith(c.files, c.objects, c.now)
	if err != nil {
		return t, nil, err
	}
	t = trial{simulate.World{Objects: input.Objects, Options: opts}}
	if c.moves {
		t.World = t.WithMoves()
	}
	var unread []feed.Status
	t.Policies, err = s.setFor(ctx, c)
	if err == nil {
		unread, err = t.ReadFeeds(ctx, t.Policies, feed.Servers{}, input)
	}
	for _, warning := range input.Warnings {
		warnings = append(warnings, "warning: "+warning)
	}
	for _, status := range unread {
		if status.Up {
			warnings = append(warnings, "warning: "+status.Problem())
		} else if !status.Defaulted {
			warnings = append(warnings, fmt.Sprintf("warning: feed %s has not been read; give its values under the case's data", status.Key))
		}
	}
	t.Options.Now = func() time.Time { return c.now }
	return t, warnings, err
}

// run checks the case's expectations. If one fails, what the rules print goes to output.
func (t trial) run(ctx context.Context, c Case, output *[]string) error {
	for round := 1; round == 1 || round <= rounds && len(t.Objects) <= smallCase; round++ {
		t.Options.Seed = uint64(round)
		outcomes, err := t.place(ctx, nil, nil)
		if err != nil {
			return err
		}
		if err = c.check(outcomes); err == nil {
			continue
		}
		if round > 1 {
			err = errors.Join(err, errors.New("nodes tie, and the case passes only for some choices among them"))
		}
		_, stopped := t.place(ctx, nil, output)
		return errors.Join(err, stopped)
	}
	return nil
}

// checkAgreement places the pods with compiled code and with the interpreter, which must choose the same nodes.
func (t trial) checkAgreement(ctx, tracing context.Context, c Case) error {
	var timedOut atomic.Bool // the interpreter is slow, and a rule that it cannot finish has no result to compare
	t.Options.Seed, t.Options.ObserveTimeout = 1, func(string) { timedOut.Store(true) }
	compiled, err := t.place(ctx, nil, nil)
	t.Options.Plain = true
	interpreted, plainErr := t.place(tracing, compiled, nil)
	if err = errors.Join(err, plainErr); err != nil || timedOut.Load() {
		return err
	}
	nodes := map[types.UID]string{}
	for _, o := range compiled {
		nodes[o.Pod.UID] = o.Node
	}
	for _, o := range interpreted {
		if node := nodes[o.Pod.UID]; node != o.Node {
			return c.at.errorf("the compiled rules put pod %s on %s, but the interpreter puts it on %s; "+
				"compare 'explain' with and without --plain-evaluation, and report the difference",
				o.Pod.Name, cmp.Or(node, "no node"), cmp.Or(o.Node, "no node"))
		}
	}
	return nil
}

// setFor lays the case's settings and data over the suite.
func (s *Suite) setFor(ctx context.Context, c Case) (*evaluator.PolicySet, error) {
	if c.settings == nil && c.data == nil {
		return s.Set, nil
	}
	settings, err := json.Marshal(map[string]any{"settings": c.settings})
	data, dataErr := json.Marshal(c.data)
	if err = errors.Join(err, dataErr); err != nil {
		return nil, c.at.errorf("%v", err)
	}
	own := evaluator.Source{Name: "case", Files: []evaluator.File{{Name: "settings.json", Data: settings}, {Name: "data.json", Data: data}}}
	bundle, err := evaluator.Load(ctx, own, nil)
	var set *evaluator.PolicySet
	if err == nil {
		set, err = evaluator.Link(append(slices.Clone(s.bundles), bundle), nil)
	}
	if at, ok := errors.AsType[*evaluator.FileError](err); ok && strings.HasPrefix(at.Pos.File, own.Name+"/") {
		return nil, c.at.errorf("%s", at.Message)
	}
	if err != nil {
		return nil, err
	}
	// A case may turn a filter off, but its settings must name policies that exist.
	for _, warning := range set.WarningDetails() {
		if warning.Source == own.Name && strings.HasPrefix(warning.Message, "there is no policy") {
			return nil, c.at.errorf("%s", warning.Message)
		}
	}
	return set, nil
}

// check also refuses a policy's error that no expectation mentions: a failed score would otherwise go unseen.
func (c Case) check(outcomes []simulate.Outcome) error {
	var errs []error
	for _, e := range c.expect {
		errs = append(errs, e.check(outcomes))
	}
	for _, line := range simulate.PolicyErrors(slices.DeleteFunc(slices.Clone(outcomes), c.foresees)) {
		errs = append(errs, c.at.errorf("%s", line))
	}
	return errors.Join(errs...)
}

func (c Case) foresees(o simulate.Outcome) bool {
	return len(o.Errors) > 0 && slices.ContainsFunc(c.expect, func(e expectation) bool {
		return e.picks(o) && slices.ContainsFunc(e.pending, func(part string) bool {
			return strings.Contains(part, "policy "+o.Errors[0].Policy) || strings.Contains(o.Errors[0].Message, part)
		})
	})
}

// trial is a case that is ready to run.
type trial struct{ simulate.World }

// place returns every pod's fate, those that were bound already included. What rules print goes to output, unless it is nil.
func (t trial) place(ctx context.Context, like []simulate.Outcome, output *[]string) ([]simulate.Outcome, error) {
	var watch simulate.Watcher
	if output != nil {
		watch = (&printer{trial: t, output: output}).watcher(ctx)
	}
	outcomes, err := t.PlaceLike(ctx, like, watch)
	evicted := map[types.UID]simulate.Eviction{}
	for _, e := range simulate.Evictions(outcomes) {
		evicted[e.UID] = e
	}
	moved := map[types.UID]bool{}
	for _, o := range outcomes {
		moved[o.Pod.UID] = o.From != ""
	}
	for _, object := range t.Objects {
		pod, ok := object.(*corev1.Pod)
		if !ok || pod.Spec.NodeName == "" || moved[pod.UID] {
			continue
		}
		o := simulate.Outcome{Pod: pod, Node: pod.Spec.NodeName}
		if e, gone := evicted[pod.UID]; gone {
			o = simulate.Outcome{Pod: pod, EvictedFrom: e.Node, Message: e.String()}
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, err
}

// printer explains with an evaluator of its own, so that the loop breaks ties as it does without.
type printer struct {
	trial
	explainer *evaluator.Evaluator
	output    *[]string
}

func (p *printer) watcher(ctx context.Context) simulate.Watcher {
	return func(state *evaluator.Cluster, plan loop.Plan) {
		if len(*p.output) >= maxPrintouts {
			return
		}
		if p.explainer == nil {
			p.Options.Print = true
			p.explainer = p.NewEvaluator(state)
		}
		explanation := p.explainer.Explain(ctx, plan.Pod)
		p.add(plan.Pod.Name, explanation.Prints)
		for _, node := range explanation.Nodes {
			p.add(plan.Pod.Name+" on "+node.Name, node.Prints)
		}
	}
}

func (p *printer) add(subject string, prints []evaluator.Remark) {
	for _, remark := range prints[:min(len(prints), max(0, maxPrintouts-len(*p.output)))] {
		*p.output = append(*p.output, fmt.Sprintf("%s: %s: %s", subject, remark.Policy, remark.Message))
	}
}
