package compiled

import (
	"context"
	"slices"
	"sync"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// batchRun is the part of a machine's state that only a run on many nodes has.
type batchRun struct {
	*policy.Batch
	id    uint64
	cache *termCache
	root  *space
	rows  column.Rows
	pairs func() []policy.PairColumn

	input  value.Value // the whole of it, once read
	single *oneNodeRun
	// left lists, in any order and with repeats, the slots that Eval must judge.
	left []int32
	// outgrown tells that the run was given up for its size.
	outgrown bool
}

// made reports whether a reference in a register is of this batch, and not left from an earlier run. b may be nil.
func (b *batchRun) made(r *termRef) bool { return b != nil && r.space == b.root }

func (b *batchRun) leave(slot int32) {
	if len(b.left) > 2*b.root.size {
		slices.Sort(b.left)
		b.left = slices.Compact(b.left)
	}
	b.left = append(b.left, slot)
}

// EvalColumns implements policy.ColumnProgram.
func (b *Bound) EvalColumns(ctx context.Context, call *policy.Call, batch *policy.Batch) (rest []int32) {
	const parts, fewest = 8, 64
	cache := policy.KeptState[termCache](batch.Kept)
	cache.fit(batch.Nodes.Slots())
	pairs := sync.OnceValue(batch.Pairs)
	work := []column.Rows{batch.Slots}
	for len(work) > 0 {
		run := &batchRun{
			Batch: batch, id: cache.newID(), cache: cache,
			root: &space{size: batch.Nodes.Slots()}, rows: work[0], pairs: pairs,
		}
		work = work[1:]
		switch {
		case b.runBatch(ctx, call, run):
			rest = append(rest, run.left...)
		case run.outgrown && len(run.rows) >= fewest:
			work = slices.AppendSeq(work, slices.Chunk(run.rows, len(run.rows)/parts))
		default:
			rest = append(rest, run.rows...)
		}
	}
	slices.Sort(rest)
	return slices.Compact(rest)
}

func (b *Bound) runBatch(ctx context.Context, call *policy.Call, run *batchRun) bool {
	m := b.start(ctx, call, run)
	ok := m.guard.attempt(func() {
		undefined := run.rows
		for _, a := range m.call(b.main, run.rows, nil) {
			m.deliver(a.value, a.rows)
			undefined = m.scratch.without(undefined, a.rows)
		}
		m.deliver(value.NullValue, undefined)
	})
	if run.single != nil {
		run.single.finish()
	}
	m.finish()
	return ok
}

// deliver hands the engine a result.
func (m *machine) deliver(result value.Value, rows column.Rows) {
	if len(rows) == 0 {
		return
	}
	if !result.Varies() {
		free, ok := result.Free()
		if !ok || result.ExactSize() > m.bound.limits.Result || !m.batch.Same(rows, free) {
			m.guard.fail(rows)
		}
		return
	}
	if numbers, ok := m.operandOf(result, rows); ok {
		m.deliverNumbers(numbers, rows)
		return
	}
	if g := m.entriesOf(result, rows); g != nil && g.kind != value.Object {
		m.deliverStrings(g, rows)
		return
	}
	read := m.reader(result, rows)
	for i, row := range rows {
		if own, ok := read(row); ok {
			m.deliver(own, rows[i:i+1])
		} else {
			m.guard.fail(rows[i : i+1])
		}
	}
}

func (m *machine) deliverNumbers(numbers operand, rows column.Rows) {
	var taken bool
	if numbers.isReal {
		m.floats = slices.Grow(m.floats[:0], m.scratch.space.size)[:m.scratch.space.size]
		for _, row := range rows {
			m.floats[row] = numbers.reals.At(row).Float64()
		}
		taken = m.batch.EachFloat(rows, m.floats)
	} else {
		taken = m.batch.Each(rows, numbers.ints.Values())
	}
	if !taken {
		m.guard.fail(rows)
	}
}

// deliverStrings sorts the rows by the strings that they have, such as reasons, and delivers each group once.
func (m *machine) deliverStrings(g *gathered, rows column.Rows) {
	// A group is an earlier group with one more string. Group 0 has none.
	type group struct {
		earlier int32
		text    string
	}
	groups, numbers := append(make([]group, 0, m.lastGroups+1), group{}), make(map[group]int32, m.lastGroups)
	groupOf := fill(m.scratch.rowStack.Take(g.space.size), g.rows, 0)
	for _, e := range g.entries {
		m.scratch.space = e.space
		read, up := m.reader(e.item, e.rows), e.space.rowsIn(g.space)
		var last int32
		for i, row := range e.rows {
			item, ok := read(row)
			if !ok || item.Kind() != value.String {
				m.guard.fail(e.rows[i : i+1])
				continue
			}
			next := group{groupOf[up.at(row)], item.Text()}
			if last == 0 || groups[last] != next {
				if last = numbers[next]; last == 0 {
					last = int32(len(groups))
					groups = append(groups, next)
					numbers[next] = last
					m.guard.collect(item)
				}
			}
			groupOf[up.at(row)] = last
		}
	}
	m.scratch.space, m.lastGroups = g.space, len(groups)
	var texts []string
	for number, members := range m.scratch.splitBy(groupOf, len(groups), rows) {
		if len(members) == 0 {
			continue
		}
		texts = texts[:0]
		for at := int32(number); at != 0; at = groups[at].earlier {
			texts = append(texts, groups[at].text)
		}
		m.deliverSet(texts, members)
	}
}

// deliverSet is deliver for the set of some strings, which it reorders.
func (m *machine) deliverSet(texts []string, rows column.Rows) {
	slices.Sort(texts)
	texts = slices.Compact(texts)
	items, size := make([]any, len(texts)), value.ElementBytes
	for i, text := range texts {
		items[i] = text
		size += value.ElementBytes + len(text)
	}
	if size > m.bound.limits.Result || !m.batch.Same(rows, items) {
		m.guard.fail(rows)
	}
}

// splitBy returns, for each number below count, the rows that have it.
func (sc *scratch) splitBy(numbers []int32, count int, rows column.Rows) []column.Rows {
	if count == 1 {
		return []column.Rows{rows}
	}
	sizes, parts := make([]int, count), make([]column.Rows, count)
	for _, row := range rows {
		sizes[numbers[row]]++
	}
	for i := range parts {
		parts[i] = sc.newRows(sizes[i])
	}
	for _, row := range rows {
		parts[numbers[row]] = append(parts[numbers[row]], row)
	}
	return parts
}
