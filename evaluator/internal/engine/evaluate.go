package engine

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

const (
	noScore       = math.MinInt64
	maxErrorBytes = 400
	maxPrints     = 20 // lines kept of one evaluation
	// parallelFrom is the number of evaluations from which further cores pay.
	parallelFrom = 64
)

// result is what deny or score said of one node.
type result struct {
	score float64
	note  *note // nil for most results
}

// note holds the text of a result. It is shared and read-only.
type note struct {
	reasons  []string
	err      string
	timedOut bool
	prints   []string
}

func (n *note) refuses() bool { return n != nil && (len(n.reasons) > 0 || n.err != "") }

func (n *note) bytes() int {
	if n == nil {
		return 0
	}
	size := 96 + len(n.err)
	for _, texts := range [][]string{n.reasons, n.prints} {
		for _, text := range texts {
			size += 16 + len(text)
		}
	}
	return size
}

// outcome is one evaluation.
type outcome struct {
	verdict  policy.Verdict
	err      error
	timedOut bool
	took     time.Duration // of CPU time
	prints   []string
	keys     []string
}

// evaluateOne runs a rule within what is left of its CPU time. It is safe for concurrent use.
func (a *attempt) evaluateOne(rule *link.Rule, input *facts.Input, left time.Duration) (out outcome) {
	limit := min(left, a.opts.Timeout/evaluationShare)
	if limit <= 0 {
		return outcome{timedOut: true}
	}
	ctx := cputime.Limit(a.ctx, limit)
	defer func() { out.took = ctx.Stop() }()
	call := policy.Call{Input: input, Data: rule.Values, Plain: a.opts.Plain}
	if a.opts.Plain {
		call.Data = a.set.PlainData(rule)
	}
	if a.opts.Print {
		call.Print = func(line string) {
			if len(out.prints) < maxPrints {
				out.prints = append(out.prints, policy.Tidy(line, 4*maxErrorBytes))
			}
		}
	}
	value, err := rule.Program.Eval(ctx, &call)
	if err == nil {
		out.verdict, err = rule.Kind.Convert(value)
		if err != nil {
			out.verdict, err = policy.Verdict{}, rule.Pos.Errorf("%v", err)
		}
	} else {
		out.timedOut = ctx.Err() != nil
	}
	out.err, out.keys = err, call.Keys
	return out
}

// charge books time against the policy's budget. One time-out uses up all of it.
func (a *attempt) charge(r *run, took time.Duration, evaluations int, timedOut bool) {
	a.evaluations += uint64(evaluations)
	r.stats.Evaluations += evaluations
	if r.spent += took; timedOut {
		r.spent = a.opts.Timeout
	}
}

// noteOf gives equal reasons one note, so that thousands of refusals cost little.
func (a *attempt) noteOf(out outcome, withReasons bool) *note {
	n := note{prints: out.prints, timedOut: out.timedOut}
	switch {
	case out.timedOut:
		n.err = timeoutMessage(a.opts.Timeout, a.opts.Timeout)
	case out.err != nil:
		n.err = policy.Tidy(out.err.Error(), maxErrorBytes)
	case withReasons:
		n.reasons = out.verdict.Strings
	}
	if len(n.prints) > 0 || n.err != "" {
		return new(n)
	}
	return a.reasonNote(n.reasons)
}

func (a *attempt) reasonNote(reasons []string) *note {
	if len(reasons) == 0 {
		return nil
	}
	key := make([]byte, 0, 128)
	for _, reason := range reasons {
		key = facts.AppendText(key, reason)
	}
	shared, known := a.notes.Get(key)
	if !known {
		shared = &note{reasons: reasons}
		a.notes.Put(key, shared)
	}
	return shared
}

func (a *attempt) resultOf(rule *link.Rule, out outcome) result {
	r := result{score: noScore, note: a.noteOf(out, rule.Kind == policy.Deny)}
	if rule.Kind == policy.Score && out.verdict.Defined {
		r.score = out.verdict.Number
	}
	return r
}

// wantsOf says which facts and counts must be derived for a rule.
func (a *attempt) wantsOf(rule *link.Rule) (wants cluster.Wants, counts *facts.Reads) {
	if a.opts.Plain {
		return cluster.WantsOf(everything), everything
	}
	return rule.Wants, rule.Counts
}

// fill completes input, a copy of the view's, for one node.
func (a *attempt) fill(input *facts.Input, r *run, slot int32, wants cluster.Wants, counts *facts.Reads) {
	input.Params = r.Params
	a.view.Fill(input, slot, wants)
	input.Counts = a.answers(r, counts, func(c *cluster.Count) facts.Answer { return c.At(slot) })
}

// evaluate runs a rule on each of slots, and returns the results and the computed keys that it used.
func (a *attempt) evaluate(r *run, rule *link.Rule, slots []int32) ([]result, []string) {
	wants, counts := a.wantsOf(rule)
	budget := a.opts.Timeout - r.spent
	outcomes := make([]outcome, len(slots))
	var (
		next     atomic.Int64
		took     atomic.Int64 // by all goroutines, so that the number of free cores changes no result
		timedOut atomic.Bool
		filling  sync.Mutex // facts are derived on demand, by one goroutine at a time
	)
	work := func() {
		input := a.view.Input
		for i := next.Add(1) - 1; i < int64(len(slots)); i = next.Add(1) - 1 {
			if timedOut.Load() {
				outcomes[i].timedOut = true
				continue
			}
			filling.Lock()
			a.fill(&input, r, slots[i], wants, counts)
			filling.Unlock()
			outcomes[i] = a.evaluateOne(rule, &input, budget-time.Duration(took.Load()))
			took.Add(int64(outcomes[i].took))
			if outcomes[i].timedOut {
				timedOut.Store(true)
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(slots)/parallelFrom) {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
	a.charge(r, time.Duration(took.Load()), len(slots), timedOut.Load())

	results := make([]result, len(slots))
	var keys keySet
	for i, out := range outcomes {
		results[i] = a.resultOf(rule, out)
		keys.add(out.keys)
	}
	return results, keys
}
