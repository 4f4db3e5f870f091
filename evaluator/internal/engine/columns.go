package engine

import (
	"context"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

const (
	// minBatch is the fewest nodes for which running on columns beats running on each.
	minBatch = 3
	// recentAttempts is how soon a pod's like must come again for its results to be worth caching.
	recentAttempts = 8
)

// byColumns runs the rule on many rows at once, and fills in their results. It returns, in rest's
// memory, the rows that must be evaluated one by one, and learns the keys that the rule used.
func (j *judgement) byColumns(rest, rows []int32, results []result) []int32 {
	s, started := &j.scratch, time.Now()
	ctx, cancel := context.WithTimeout(j.ctx, min(j.opts.Timeout-j.run.spent, j.opts.Timeout/4))
	defer cancel()
	s.rowOf = resize(s.rowOf, j.state.Slots())
	for _, row := range rows {
		s.rowOf[j.slots[row]] = row
	}
	passes, rowOf := 0, s.rowOf
	rest = rest[:0]
	batch := policy.Batch{
		Fields: j.rule.Columns, Column: j.state.Amounts,
		Same: func(nodes []int32, value any) bool {
			passes++
			verdict, err := j.rule.Kind.Convert(value)
			if err != nil {
				return false
			}
			same := j.resultOf(j.rule, outcome{verdict: verdict})
			for _, slot := range nodes {
				results[rowOf[slot]] = same
			}
			return true
		},
		Each: func(nodes []int32, numbers []int64) bool {
			passes++
			valid := j.rule.Kind == policy.Score
			for i, slot := range nodes {
				results[rowOf[slot]] = result{score: numbers[i]}
				valid = valid && uint64(numbers[i]+policy.MaxNumber) <= 2*policy.MaxNumber
			}
			return valid
		},
	}
	input := j.view.Input
	call := policy.Call{Input: &input, Data: j.set.Data}
	for _, nodes := range j.alike(rows) {
		if len(nodes) >= minBatch {
			j.fill(&input, j.run, nodes[0], j.rule.Wants, j.rule.Counts)
			batch.Nodes = nodes
			nodes = j.rule.Program.(policy.ColumnProgram).EvalColumns(ctx, &call, &batch)
		}
		for _, slot := range nodes {
			rest = append(rest, rowOf[slot])
		}
	}
	j.charge(j.run, started, passes, false)
	j.run.stats.Evaluations += len(rows) - len(rest) - passes // a node that a pass served is no cache hit
	j.learn(j.table, j.rule, call.Keys)
	slices.Sort(rest)
	return rest
}

// alike returns the rows' slots, in groups that the rule can tell apart only by their amounts.
func (j *judgement) alike(rows []int32) [][]int32 {
	s := &j.scratch
	s.batch = resize(s.batch, len(rows))
	if len(j.shape.others.Members) == 0 && !j.varies() {
		for i, row := range rows {
			s.batch[i] = j.slots[row]
		}
		return [][]int32{s.batch}
	}
	g := &s.batchGrouper
	g.split(rows, j.slots, j.partition(j.shape.others).Class, j.columns)
	sizes := make([]int, len(g.leaders))
	for _, group := range g.of {
		sizes[group]++
	}
	groups, free := make([][]int32, len(sizes)), s.batch
	for group, size := range sizes {
		groups[group], free = free[:0:size], free[size:]
	}
	for i, row := range rows {
		groups[g.of[i]] = append(groups[g.of[i]], j.slots[row])
	}
	return groups
}
