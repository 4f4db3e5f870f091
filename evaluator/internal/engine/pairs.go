package engine

import (
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// count is one of a policy's questions. It is answered when first needed.
type count struct {
	name     string
	question facts.Question
	*cluster.Count
}

func (r *run) setQuestions(questions map[string]facts.Question) {
	for _, name := range slices.Sorted(maps.Keys(questions)) {
		r.counts = append(r.counts, count{name: name, question: questions[name]})
	}
}

var everything = &facts.Reads{Whole: true}

// eachCount visits the answered questions that reads, from the root of the input, can reach.
func (a *attempt) eachCount(r *run, reads *facts.Reads, visit func(*count)) {
	for i := range r.counts {
		c := &r.counts[i]
		if !reads.Reaches(facts.Path{{Name: "counts"}, {Name: c.name}}) {
			continue
		}
		if c.Count == nil {
			c.Count = a.view.Count(c.question)
		}
		if r.feasible != nil {
			c.SetFeasible(r.feasible)
		}
		visit(c)
	}
}

func (a *attempt) answers(r *run, reads *facts.Reads, answer func(*cluster.Count) facts.Answer) map[string]facts.Answer {
	if len(r.counts) == 0 {
		return nil
	}
	answers := make(map[string]facts.Answer, len(r.counts))
	a.eachCount(r, reads, func(c *count) { answers[c.name] = answer(c.Count) })
	return answers
}

// appendCounts appends what reads covers of the parts of answers that are the same for every node.
func (a *attempt) appendCounts(key []byte, r *run, reads *facts.Reads) []byte {
	a.scratch.input.Counts = a.answers(r, reads, func(c *cluster.Count) facts.Answer { return c.Common })
	return facts.Shorten(reads.AppendKey(key, a.scratch.input.Value()), len(key))
}

// eachPairColumn visits each number or boolean that the rule reads and that depends on both pod and node.
// Its values are parallel to slots, and nil if they are all zero.
func (a *attempt) eachPairColumn(r *run, rule *link.Rule, counts *facts.Reads, slots []int32, visit func(facts.Path, []int64)) {
	a.eachCount(r, counts, func(c *count) {
		for _, field := range cluster.NodeFields {
			path := facts.Path{{Name: "counts"}, {Name: c.name}, {Name: field}}
			if counts.Reaches(path) {
				visit(path, c.Column(field, slots))
			}
		}
	})
	a.view.EachSelectedBy(rule.Pair, slots, visit)
}

// pairColumns returns columns, parallel to slots, that together tell apart all that the rule reads of the pod on a node.
// A nil column is all zeros.
func (a *attempt) pairColumns(r *run, rule *link.Rule, counts *facts.Reads, slots []int32) (columns [][]int64) {
	a.eachPairColumn(r, rule, counts, slots, func(_ facts.Path, values []int64) { columns = append(columns, values) })
	return append(columns, a.storageColumn(rule, slots))
}

// storageColumn tells apart what the rule reads of the pod's volumes and devices on each of slots. It is nil if that is nothing.
func (a *attempt) storageColumn(rule *link.Rule, slots []int32) []int64 {
	switch {
	case readsOnlyDeviceFit(rule):
		return a.deviceFitStamps(rule, slots)
	case rule.Wants.Storage():
		return a.pairStamps(rule, slots)
	}
	return nil
}

// pairStamps numbers the distinct values of pair-scope facts that are more than a number.
func (a *attempt) pairStamps(rule *link.Rule, slots []int32) []int64 {
	s, column := &a.scratch, make([]int64, len(slots))
	for i, slot := range slots {
		a.view.Fill(&s.input, slot, rule.Wants)
		s.subKey = facts.Shorten(rule.Pair.AppendKey(s.subKey[:0], s.input.Value()), 0)
		stamp, known := a.pairs.Get(s.subKey)
		if !known {
			a.stamps++
			stamp = a.stamps
			a.pairs.Put(s.subKey, stamp)
		}
		column[i] = int64(stamp)
	}
	return column
}
