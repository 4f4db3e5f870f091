package verdict

import (
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// count is one of a policy's questions. It is answered when first needed.
type count struct {
	name     string
	question facts.Question
	*cluster.Count
}

// AskCounts runs the policy's counts rule. The questions are answered when a rule needs them.
func (s *Session) AskCounts(r *Run) {
	questions := s.Ask(r, policy.Counts).Questions
	for _, name := range slices.Sorted(maps.Keys(questions)) {
		r.counts = append(r.counts, count{name: name, question: questions[name]})
	}
}

// Afresh runs ask, in which the run's questions are answered anew. Then the earlier answers hold again.
func (r *Run) Afresh(ask func()) {
	answered := r.counts
	r.counts = slices.Clone(answered)
	for i := range r.counts {
		r.counts[i].Count = nil
	}
	ask()
	r.counts = answered
}

// CountsPods reports whether one of the run's rules reads answers that depend on other pods, and the run has a question.
func (r *Run) CountsPods(rule *link.Rule) bool { return rule.CountsPods && len(r.counts) > 0 }

// Asks reports whether one of the run's questions passes a test.
func (r *Run) Asks(test func(facts.Question) bool) bool {
	for i := range r.counts {
		if test(r.counts[i].question) {
			return true
		}
	}
	return false
}

// SetFeasible tells the run's counts which nodes passed the filters.
func (r *Run) SetFeasible(slots []int32) {
	r.Feasible = slots
	for i := range r.counts {
		if c := r.counts[i].Count; c != nil {
			c.ForgetFeasible()
		}
	}
}

// PrepareCounts reports whether the runs' questions can be answered without a long pass over the cluster's pods.
// If not, it has done a part of that pass.
func (s *Session) PrepareCounts(runs ...*Run) (ready bool) {
	for _, r := range runs {
		if slices.ContainsFunc(r.counts, func(c count) bool { return !s.View.Prepare(c.question) }) {
			return false
		}
	}
	return true
}

// EachCount visits the answers that a rule can read.
func (s *Session) EachCount(r *Run, rule *link.Rule, visit func(*cluster.Count)) {
	s.eachCount(r, rule.Counts, func(c *count) { visit(c.Count) })
}

var everything = &facts.Reads{Whole: true}

// eachCount visits the answered questions that reads, from the root of the input, can reach.
func (s *Session) eachCount(r *Run, reads *facts.Reads, visit func(*count)) {
	for i := range r.counts {
		c := &r.counts[i]
		if !reads.Reaches(facts.Path{{Name: "counts"}, {Name: c.name}}) {
			continue
		}
		if c.Count == nil {
			c.Count = s.View.Count(c.question)
			if r.CountsPreemptors {
				c.AddPreemptors()
			}
		}
		if r.Feasible != nil {
			c.SetFeasible(r.Feasible)
		}
		visit(c)
	}
}

// Answers returns the fact counts, as far as reads can reach it.
func (s *Session) Answers(r *Run, reads *facts.Reads, answer func(*cluster.Count) facts.Answer) map[string]facts.Answer {
	if len(r.counts) == 0 {
		return nil
	}
	answers := make(map[string]facts.Answer, len(r.counts))
	s.eachCount(r, reads, func(c *count) { answers[c.name] = answer(c.Count) })
	return answers
}

// AppendCounts appends what reads covers of the parts of answers that are the same for every node.
func (s *Session) AppendCounts(key []byte, r *Run, reads *facts.Reads) []byte {
	s.scratch.input.Counts = s.Answers(r, reads, func(c *cluster.Count) facts.Answer { return c.Common })
	return facts.Shorten(reads.AppendKey(key, s.scratch.input.Value()), len(key))
}

// eachPairColumn visits each number or boolean that the rule reads and that depends on both pod and node.
// Its values are parallel to slots, and nil if they are all zero.
func (s *Session) eachPairColumn(r *Run, rule *link.Rule, counts *facts.Reads, slots []int32, visit func(facts.Path, []int64)) {
	s.eachCount(r, counts, func(c *count) {
		for _, field := range cluster.NodeFields {
			path := facts.Path{{Name: "counts"}, {Name: c.name}, {Name: field}}
			if counts.Reaches(path) {
				visit(path, c.Column(field, slots))
			}
		}
	})
	s.View.EachSelectedBy(rule.Pair, slots, visit)
}

// pairColumns returns columns, parallel to slots, that together tell apart all that the rule reads of the pod on a node.
// A nil column is all zeros.
func (s *Session) pairColumns(r *Run, rule *link.Rule, counts *facts.Reads, slots []int32) (columns [][]int64) {
	s.eachPairColumn(r, rule, counts, slots, func(_ facts.Path, values []int64) { columns = append(columns, values) })
	return append(columns, s.storageColumn(rule, slots))
}

// storageColumn tells apart what the rule reads of the pod's volumes and devices on each of slots. It is nil if that is nothing.
func (s *Session) storageColumn(rule *link.Rule, slots []int32) []int64 {
	switch {
	case readsOnlyDeviceFit(rule):
		return s.deviceFitStamps(rule, slots)
	case rule.Wants.Storage():
		return s.pairStamps(rule, slots)
	}
	return nil
}

// pairStamps numbers the distinct values of pair-scope facts that are more than a number.
func (s *Session) pairStamps(rule *link.Rule, slots []int32) []int64 {
	buf, column := &s.scratch, make([]int64, len(slots))
	for i, slot := range slots {
		s.View.Fill(&buf.input, slot, rule.Wants)
		buf.subKey = facts.Shorten(rule.Pair.AppendKey(buf.subKey[:0], buf.input.Value()), 0)
		stamp, known := s.pairs.Get(buf.subKey)
		if !known {
			s.stamps++
			stamp = s.stamps
			s.pairs.Put(buf.subKey, stamp)
		}
		column[i] = int64(stamp)
	}
	return column
}

// readsOnlyDeviceFit reports whether device_fit is the one pair-scope fact, other than counts, that a rule reads.
func readsOnlyDeviceFit(rule *link.Rule) bool {
	return !rule.Pair.Whole && len(rule.Pair.Members) == 1 && rule.Pair.Member("device_fit") != nil
}

// deviceFitStamps is pairStamps for such a rule. It reads each distinct fit once, however many nodes have it.
func (s *Session) deviceFitStamps(rule *link.Rule, slots []int32) []int64 {
	const maxRemembered = 16 // errors differ from node to node
	var fits []*facts.DeviceFit
	var stamps []int64
	column := make([]int64, len(slots))
	for i, slot := range slots {
		fit := s.View.Devices.Fit(slot, nil)
		if at := slices.Index(fits, fit); at >= 0 {
			column[i] = stamps[at]
			continue
		}
		column[i] = s.pairStamps(rule, slots[i:i+1])[0]
		if len(fits) < maxRemembered {
			fits = append(fits, fit)
			stamps = append(stamps, column[i])
		}
	}
	return column
}

// ReadsAnswer reports whether one of the run's rules reads any of these fields of an answer.
func (r *Run) ReadsAnswer(rule *link.Rule, fields ...string) bool {
	for i := range r.counts {
		for _, field := range fields {
			if rule.Counts.Reaches(facts.Path{{Name: "counts"}, {Name: r.counts[i].name}, {Name: field}}) {
				return true
			}
		}
	}
	return false
}
