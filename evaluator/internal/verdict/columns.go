package verdict

import (
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

const (
	// minBatch is the fewest nodes for which running on columns beats running on each.
	minBatch = 8
	// recentAttempts is how soon a similar pod must come again for its results to be worth caching.
	recentAttempts = 8
	// manyClasses is the number of distinct nodes from which one run on columns is quicker than telling them apart.
	manyClasses = 64
)

// byColumns runs the rule on many rows at once, and fills in their results. It returns the rows that
// must be evaluated one by one, and learns the keys that the rule used.
func (j *judgement) byColumns(rows []int32) (rest []int32) {
	ctx := cputime.Limit(j.session.ctx, min(j.session.Options.Timeout-j.run.spent, j.session.Options.Timeout/evaluationShare))
	j.batchRows, j.rowsIndexed = rows, false
	input := j.session.freshInput()
	call := policy.Call{Input: input, Data: j.rule.Values}
	if j.session.Options.Print {
		call.Print = func(string) {} // a rule that prints must then run on each node
	}
	batch := policy.Batch{Nodes: nodeFacts{j.session.State, j.session.Cache, j.rule}, Kept: &j.session.kept, Same: j.takeSame, Each: j.takeEach}
	batch.EachFloat = j.takeEachFloat
	batch.Pairs = func() []policy.PairColumn { return j.pairsBySlot(batch.Slots) }
	groups := j.batches(rows)
	for _, slots := range groups {
		if len(slots) >= minBatch {
			j.session.fill(input, j.run, slots[0], j.rule.Wants, j.rule.Counts)
			batch.Slots = slots
			slots = j.rule.OnColumns.EvalColumns(ctx, &call, &batch)
		}
		for _, slot := range slots {
			rest = append(rest, j.rowOf()[slot])
		}
	}
	if same := j.sameForAll; same != nil {
		j.sameForAll = nil
		j.allNeutral = len(rest) == 0 && !j.mayUseColumns // otherwise the results are about to be cached
		for i := 0; !j.allNeutral && i < len(rows); i++ {
			j.results[rows[i]] = *same
		}
	}
	j.session.charge(j.run, ctx.Stop(), len(groups), false)
	j.run.Stats.Evaluations += len(rows) - len(rest) - len(groups) // a node that a batch served is no cache hit
	j.session.learn(j.table, j.rule, call.Keys)
	slices.Sort(rest)
	return rest
}

// rowOf gives, by slot, the rows that byColumns is at work on.
func (j *judgement) rowOf() []int32 {
	buf := &j.session.scratch
	if !j.rowsIndexed {
		buf.rowOf = Resize(buf.rowOf, j.session.State.Slots())
		for _, row := range j.batchRows {
			buf.rowOf[j.slots[row]] = row
		}
		j.rowsIndexed = true
	}
	return buf.rowOf
}

// takeSame implements policy.Batch.Same.
func (j *judgement) takeSame(slots []int32, value any) bool {
	verdict, err := j.rule.Kind.Convert(value)
	if err != nil {
		return false
	}
	var same Result
	if len(slots) < minBatch && j.rule.Kind == policy.Deny && len(verdict.Strings) > 0 {
		// Reasons that few nodes have often hold figures. Sharing their note would cost more than it saves.
		same = Result{Score: NoScore, Note: &Note{Reasons: verdict.Strings}}
	} else {
		same = j.session.resultOf(j.rule, outcome{verdict: verdict})
	}
	if len(slots) == len(j.slots) && j.neutral != nil && j.neutral(same) {
		j.sameForAll = &same // written out only if some nodes turn out to need Eval
		return true
	}
	results, rowOf := j.results, j.rowOf()
	for _, slot := range slots {
		results[rowOf[slot]] = same
	}
	return true
}

// takeEach implements policy.Batch.Each.
func (j *judgement) takeEach(slots []int32, numbers []int64) bool {
	results := j.results
	var shifted uint64 // its high bits are clear while all numbers are in range
	if len(slots) == len(j.slots) {
		for row, slot := range j.slots {
			results[row] = Result{Score: float64(numbers[slot])}
			shifted |= uint64(numbers[slot] + policy.MaxNumber)
		}
	} else {
		rowOf := j.rowOf()
		for _, slot := range slots {
			results[rowOf[slot]] = Result{Score: float64(numbers[slot])}
			shifted |= uint64(numbers[slot] + policy.MaxNumber)
		}
	}
	return j.rule.Kind == policy.Score && shifted < 2*policy.MaxNumber
}

// takeEachFloat implements policy.Batch.EachFloat.
func (j *judgement) takeEachFloat(slots []int32, numbers []float64) bool {
	results, rowOf := j.results, j.rowOf()
	for _, slot := range slots {
		if inRange := math.Abs(numbers[slot]) <= policy.MaxNumber; !inRange { // NaN is not
			return false
		}
		results[rowOf[slot]] = Result{Score: numbers[slot]}
	}
	return j.rule.Kind == policy.Score
}

// batches returns the rows' slots, in groups that agree on the pair-scope facts that the program cannot take as columns.
func (j *judgement) batches(rows []int32) [][]int32 {
	buf := &j.session.scratch
	buf.batch = Resize(buf.batch, len(rows))
	var apart [][]int64
	if j.rule.OnColumns.TakesPairs() {
		apart = append(apart, j.session.storageColumn(j.rule, j.slots))
	} else {
		apart = j.session.pairColumns(j.run, j.rule, j.rule.Counts, j.slots)
	}
	groups := [][]int32{buf.batch}
	if len(rows) == len(j.slots) && !anyVaries(apart) {
		copy(buf.batch, j.slots)
	} else if anyVaries(apart) {
		g := &buf.batchGrouper
		g.split(rows, j.slots, nil, apart)
		groups = g.collect(buf.batch, rows, j.slots)
	} else {
		for i, row := range rows {
			buf.batch[i] = j.slots[row]
		}
	}
	for _, slots := range groups {
		if !slices.IsSorted(slots) {
			slices.Sort(slots)
		}
	}
	return groups
}

// pairsBySlot implements policy.Batch.Pairs. It leaves out what is the same on all of slots.
func (j *judgement) pairsBySlot(slots []int32) (pairs []policy.PairColumn) {
	j.session.eachPairColumn(j.run, j.rule, j.rule.Counts, slots, func(path facts.Path, values []int64) {
		if !slices.ContainsFunc(values, func(v int64) bool { return v != values[0] }) {
			return
		}
		pair := policy.PairColumn{Values: j.session.View.Zeros(j.session.State.Slots()), IsBool: facts.TypeAt(path).Kind == facts.Bool}
		for _, step := range path {
			pair.Path = append(pair.Path, step.Name)
		}
		for i, slot := range slots {
			pair.Values[slot] = values[i]
		}
		pairs = append(pairs, pair)
	})
	return pairs
}

// nodeFacts implements policy.Nodes for one rule.
type nodeFacts struct {
	*cluster.State
	cache *Cache
	rule  *link.Rule
}

func (n nodeFacts) Fill(in *facts.Input, slot int32, field *facts.Field) {
	wants := n.rule.Wants
	if field != nil {
		wants = cluster.WantsField(field.Name)
	}
	n.cache.fillNode(in, slot, wants)
}

func (n nodeFacts) Version() uint64 { return n.Stamp().Nodes }

func (n nodeFacts) Changed(slots []int32, since uint64) []int32 {
	return n.ChangedNodes(slots, cluster.Stamp{Nodes: since})
}

func (n nodeFacts) ChangedOrFed(slots []int32, since uint64) []int32 {
	return n.cache.AppendFedChanges(n.Changed(slots, since), n.rule.ByNode, cluster.Stamp{Nodes: since})
}
