package verdict

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Session runs rules for one pod. Get one from Start, and call End when done with it.
// Sessions may nest, as long as the cluster does not change meanwhile.
type Session struct {
	*Cache
	Subject *cluster.Subject
	Profile *link.Profile
	View    cluster.View

	// The caller may set these before any rule runs.
	Diagnostic bool   // it only explains, so breakers neither limit it nor learn from it
	Gang       string // the key of the gang that the pod is being placed with, if any

	// Errors has the first error of each rule that failed.
	Errors []result.PolicyError
	// TimedOut is for the caller to set if a refusal came of a time-out, so that a retry may fare better.
	TimedOut bool

	ctx     context.Context
	scratch scratch
	metered bool              // whether Options.ObserveCPU is to be told of this session
	times   []result.RuleTime // if so, what each rule has taken
}

// scratch is memory that one call uses, and the next overwrites.
type scratch struct {
	judgement             judgement
	input, trial          facts.Input
	evaluated             facts.Input // what the rule that is running on this goroutine sees
	key, subKey           []byte
	reopened              []int32 // the rows that have changed since a last run
	pending               []int32
	changed, sampled      []int32
	identity              []int32
	rowOf, batch          []int32
	grouper, batchGrouper grouper

	results      []Result
	taken, spare [][]Result // see KeepResults
}

// Run is one policy's part in a session.
type Run struct {
	*link.Policy
	// Broken is the error, if a rule that sees only the pod has failed.
	Broken *Note
	// Feasible is the nodes that passed the filters, once the policy is scoring them.
	Feasible []int32
	// CountsPreemptors has the answers include the pods for which room is being cleared.
	CountsPreemptors bool
	Prints           []string
	Stats            result.PolicyStats

	counts      []count              // by name
	spent       time.Duration        // how much of Options.Timeout is used up
	inputTables [policy.Kinds]*table // the computed keys that each rule has used; see JudgeInput
}

// Enforced reports whether the policy's verdicts count.
func (r *Run) Enforced() bool { return r.Mode == policy.Enforce }

// Start returns a session for a pod, and runs no rule yet.
func (c *Cache) Start(ctx context.Context, subject *cluster.Subject) *Session {
	now := c.Options.Now()
	c.attempts++
	c.fitCaches()
	c.breakers.CloseExpired(now)

	var s *Session
	if last := len(c.idle) - 1; last >= 0 {
		s, c.idle = c.idle[last], c.idle[:last]
	} else {
		s = &Session{Cache: c}
	}
	s.ctx = ctx
	s.Subject = subject
	s.Profile = c.Set.Profile(subject.Object().Spec.SchedulerName)
	s.Diagnostic = c.Options.NoBreakers
	s.Gang = ""
	s.Errors = nil
	s.TimedOut = false
	s.metered = c.dueForMetering()
	s.ReleaseResults()
	s.View.DeviceTimeout = s.Profile.DeviceTimeout
	s.View.Reset(ctx, c.State, subject, now)
	return s
}

// End lets a later session reuse this one's memory.
func (s *Session) End() {
	if s.View.Devices.TimedOut() && s.ctx.Err() == nil {
		s.Options.ObserveTimeout("the search for devices")
	}
	if len(s.times) > 0 {
		s.Options.ObserveCPU(s.times)
		s.times = s.times[:0]
	}
	s.idle = append(s.idle, s)
}

// Judge returns what deny or score says of each of slots. The slice is read-only, and valid until the next call.
//
// It may return nil if all nodes have one result, and neutral, which may be nil, accepts that.
// Most rules say the same of all nodes, and this spares them a pass over the nodes.
func (s *Session) Judge(r *Run, rule *link.Rule, slots []int32, neutral func(Result) bool) []Result {
	mayLack := s.mayLackNeighborFacts(rule)
	if mayLack {
		neutral = nil
	}
	s.noteTime(rule)
	for i := 0; i < len(slots) && s.Sampler.Wants(r.Name, rule.Kind); i++ {
		s.Sampler.Sample(s.ctx, rule, s.NodeInput(r, rule, slots[i]))
	}
	granted := newGrant(s, r, rule)
	results := s.judge(neutral, r, rule, slots)
	granted.settleResults(results)
	if mayLack {
		results = append(s.scratch.results[:0], results...)
		for row, slot := range slots {
			if failure := s.neighborFailure(rule, slot); failure != nil {
				results[row] = Result{NoScore, failure}
			}
		}
	}
	return results
}

// KeepResults keeps what Judge has just returned valid until ReleaseResults. It copies nothing:
// it takes the buffer that holds the results, and leaves another for the next rule.
// The results may be a cache's own, so until then no rule with the same ID may be judged on other nodes.
func (s *Session) KeepResults() {
	buf := &s.scratch
	buf.taken = append(buf.taken, buf.results)
	buf.results = nil
	if last := len(buf.spare) - 1; last >= 0 {
		buf.results, buf.spare = buf.spare[last], buf.spare[:last]
	}
}

// ReleaseResults undoes every KeepResults.
func (s *Session) ReleaseResults() {
	buf := &s.scratch
	buf.spare = append(buf.spare, buf.taken...)
	buf.taken = buf.taken[:0]
}

// Report keeps the first error of each rule.
func (s *Session) Report(r *Run, kind policy.Kind, node string, failure *Note) {
	before := len(s.Errors)
	s.Errors = result.AddErrors(s.Errors, result.PolicyError{
		Policy: r.Name, Rule: kind.String(), Node: node, Message: failure.Err, Redacted: failure.Redacted,
	})
	r.Stats.Errors += len(s.Errors) - before
}

// Applies reports whether a policy has a say about the pod.
func (s *Session) Applies(r *Run) bool { return s.InScope(r.Scope) && s.AppliesAsWritten(r) }

// InScope reports whether the pod is in a scope.
func (s *Session) InScope(scope *link.Scope) bool {
	return scope.Has(s.View.Input.PodNamespace, s.View.Input.WorkloadBucket)
}

// VictimInScope reports whether another pod is in a scope.
func (s *Session) VictimInScope(scope *link.Scope, victim *cluster.Pod) bool {
	return scope == nil || scope.Has(s.State.Namespace(victim.Namespace), facts.WorkloadBucket(victim.Object))
}

// AppliesAsWritten is Applies without regard to the policy's scope.
func (s *Session) AppliesAsWritten(r *Run) bool {
	return !s.failsForUnreadOwner(r) && (r.Rules[policy.Applies] == nil || s.Ask(r, policy.Applies).Defined)
}

// Verdict is the outcome of one evaluation, in the form in which it is cached.
type Verdict struct {
	policy.Verdict
	Note *Note
}

func (v Verdict) bytes() int {
	return 128 + 64*len(v.Strings) + 512*len(v.Questions) + v.Note.bytes()
}

// Ask runs a rule that sees only the pod. If it fails, the run is broken and the verdict undefined.
func (s *Session) Ask(r *Run, kind policy.Kind) policy.Verdict {
	rule := r.Rules[kind]
	if rule == nil || r.Broken != nil {
		return policy.Verdict{}
	}
	defer s.startMeter(r, rule, 1).stop()
	if s.Sampler.Wants(r.Name, kind) {
		input := s.View.Input
		input.Params = r.Params
		s.Sampler.Sample(s.ctx, rule, &input)
	}
	verdict := s.podVerdict(r, rule)
	if verdict.Note != nil {
		r.Prints = append(r.Prints, verdict.Note.Prints...)
		if verdict.Note.Err != "" {
			r.Broken = verdict.Note
			s.Report(r, kind, "", verdict.Note)
		}
	}
	return verdict.Verdict
}

// podVerdict is Ask's verdict, from the cache if it is there. One that came about without reading the time
// holds at any time, so the minute ends the key only of those that did read it.
func (s *Session) podVerdict(r *Run, rule *link.Rule) Verdict {
	now := s.View.Input.Now
	s.View.Input.Now = 0
	key := s.PodKey(s.scratch.key[:0], rule)
	s.View.Input.Now, s.scratch.key = now, key
	if verdict, known := s.podVerdicts.Get(key); known {
		return verdict
	}
	timed := key
	if rule.Pod.Member("now") != nil {
		timed = binary.AppendVarint(key, now)
		if verdict, known := s.podVerdicts.Get(timed); known {
			return verdict
		}
	}
	input := s.freshInput()
	input.Params = r.Params
	verdict, out := s.evaluateInput(r, rule, input)
	if !out.timeless {
		key = timed
	}
	if s.cacheable(verdict) {
		s.podVerdicts.Put(key, verdict)
	}
	return verdict
}

// evaluateInput runs a rule once, within the policy's budget.
func (s *Session) evaluateInput(r *Run, rule *link.Rule, input *facts.Input) (Verdict, outcome) {
	granted := newGrant(s, r, rule)
	out := s.evaluateOne(rule, input, s.Options.Timeout-r.spent)
	s.charge(r, out.took, 1, out.timedOut)
	n := s.noteOf(out, rule)
	return Verdict{out.verdict, granted.settle(n)}, out
}

// cacheable is false for a time-out, which says nothing of the rule's result.
func (s *Session) cacheable(v Verdict) bool { return !v.Note.isTimeout() && !s.Options.Plain }

// PodKey appends the rule's ID and all that it reads of the pod.
func (s *Session) PodKey(key []byte, rule *link.Rule) []byte {
	key = append(key, rule.ID[:]...)
	return facts.Shorten(rule.Pod.AppendKey(key, s.View.Input.Value()), len(key))
}
