package verdict

import (
	"fmt"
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
	maxErrorBytes = 400
	// MaxPrints is how many lines are kept of one evaluation.
	MaxPrints = 20
	// parallelFrom is the number of evaluations from which further cores pay.
	parallelFrom = 64
)

// outcome is one evaluation.
type outcome struct {
	verdict  policy.Verdict
	err      error
	timedOut bool
	timeless bool          // it did not read the time
	took     time.Duration // of CPU time
	prints   []string
	keys     []string
}

// evaluateOne runs a rule within what is left of its CPU time. It is safe for concurrent use.
func (s *Session) evaluateOne(rule *link.Rule, input *facts.Input, left time.Duration) (out outcome) {
	limit := min(left, s.Options.Timeout/evaluationShare)
	if limit <= 0 {
		return outcome{timedOut: true}
	}
	ctx := cputime.Limit(s.ctx, limit)
	defer func() { out.took = ctx.Stop() }()
	call := policy.Call{Input: input, Data: rule.Values, Plain: s.Options.Plain}
	if s.Options.Plain {
		call.Data = s.Set.PlainData(rule)
	}
	if s.Options.Print {
		call.Print = func(line string) {
			if len(out.prints) < MaxPrints {
				out.prints = append(out.prints, policy.Tidy(line, 4*maxErrorBytes))
			}
		}
	}
	value, err := rule.Program.Eval(ctx, &call)
	if !call.Timeless {
		s.noteTime(rule)
	}
	if err == nil {
		out.verdict, err = rule.Kind.Convert(value)
		if err != nil {
			out.verdict, err = policy.Verdict{}, rule.Pos.Errorf("%v", err)
		}
	} else {
		out.timedOut = ctx.Err() != nil
	}
	out.err, out.keys, out.timeless = err, call.Keys, call.Timeless
	return out
}

// charge books time against the policy's budget. One time-out uses up all of it.
func (s *Session) charge(r *Run, took time.Duration, evaluations int, timedOut bool) {
	s.evaluations += uint64(evaluations)
	r.Stats.Evaluations += evaluations
	if r.spent += took; timedOut {
		r.spent = s.Options.Timeout
	}
}

// noteOf gives equal reasons one note, so that thousands of refusals cost little.
func (s *Session) noteOf(out outcome, rule *link.Rule) *Note {
	n := Note{Prints: out.prints, TimedOut: out.timedOut}
	switch {
	case out.timedOut:
		n.Err = timeoutMessage(s.Options.Timeout, s.Options.Timeout)
	case out.err != nil:
		n.Err = policy.Tidy(out.err.Error(), maxErrorBytes)
		if rule.MayQuoteOthers(out.err) {
			n.Redacted = fmt.Sprintf("%s: the scheduler's log has the error", rule.Pos)
		}
	case rule.Kind.Form() == policy.Reasons:
		n.Reasons = out.verdict.Strings
	}
	if len(n.Prints) > 0 || n.Err != "" {
		return new(n)
	}
	return s.reasonNote(n.Reasons)
}

func (s *Session) reasonNote(reasons []string) *Note {
	if len(reasons) == 0 {
		return nil
	}
	key := make([]byte, 0, 128)
	for _, reason := range reasons {
		key = facts.AppendText(key, reason)
	}
	shared, known := s.notes.Get(key)
	if !known {
		shared = &Note{Reasons: reasons}
		s.notes.Put(key, shared)
	}
	return shared
}

func (s *Session) resultOf(rule *link.Rule, out outcome) Result {
	r := Result{Score: NoScore, Note: s.noteOf(out, rule)}
	if rule.Kind == policy.Score && out.verdict.Defined {
		r.Score = out.verdict.Number
	}
	return r
}

// wantsOf says which facts and counts must be derived for a rule.
func (s *Session) wantsOf(rule *link.Rule) (wants cluster.Wants, counts *facts.Reads) {
	if s.Options.Plain {
		return cluster.WantsOf(everything), everything
	}
	return rule.Wants, rule.Counts
}

// evaluate runs a rule on each of slots, and returns the results and the computed keys that it used.
func (s *Session) evaluate(r *Run, rule *link.Rule, slots []int32) ([]Result, []string) {
	wants, counts := s.wantsOf(rule)
	budget := s.Options.Timeout - r.spent
	outcomes := make([]outcome, len(slots))
	var (
		next     atomic.Int64
		took     atomic.Int64 // by all goroutines, so that the number of free cores changes no result
		timedOut atomic.Bool
		filling  sync.Mutex // facts are derived on demand, by one goroutine at a time
	)
	work := func(input *facts.Input) (own time.Duration) {
		for i := next.Add(1) - 1; i < int64(len(slots)); i = next.Add(1) - 1 {
			if timedOut.Load() {
				outcomes[i].timedOut = true
				continue
			}
			filling.Lock()
			s.fill(input, r, slots[i], wants, counts)
			filling.Unlock()
			outcomes[i] = s.evaluateOne(rule, input, budget-time.Duration(took.Load()))
			took.Add(int64(outcomes[i].took))
			own += outcomes[i].took
			if outcomes[i].timedOut {
				timedOut.Store(true)
			}
		}
		return own
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(slots)/parallelFrom) {
		helpers.Go(func() { work(new(s.View.Input)) })
	}
	own := work(s.freshInput())
	helpers.Wait()
	s.addCPU(r, rule, time.Duration(took.Load())-own) // the meter sees only this goroutine
	s.charge(r, time.Duration(took.Load()), len(slots), timedOut.Load())

	results := make([]Result, len(slots))
	var keys keySet
	for i, out := range outcomes {
		results[i] = s.resultOf(rule, out)
		keys.add(out.keys)
	}
	return results, keys
}
