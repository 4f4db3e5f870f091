package compiled

import (
	"math/bits"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// applyByRow makes a call for each row, except that rows with the same arguments mostly share one.
func (m *machine) applyByRow(b *builtin, args []value.Value, rows column.Rows) (value.Value, column.Rows) {
	readers := make([]reader, len(args))
	for i, arg := range args {
		switch {
		case !arg.Varies():
		case b.keepsNothing && arg.Kind() == value.Array:
			readers[i] = m.refillingReader(arg, rows)
		default:
			readers[i] = m.reader(arg, rows)
		}
	}
	out := &boxed{space: m.scratch.space, origins: m.originsOf(args, rows)}
	out.values = m.scratch.valueStack.Take(out.space.size)
	values := slices.Clone(args)
	var failed column.Rows
	defined := 0
	for _, row := range rows {
		result, ok := &out.values[row], true
		if out.origins != nil && out.origins[row] != int64(row) && out.values[out.origins[row]].Defined() {
			*result = out.values[out.origins[row]]
			defined++
			continue
		}
		for i := 0; ok && i < len(readers); i++ {
			if readers[i] != nil {
				values[i], ok = readers[i](row)
			}
		}
		if *result = (value.Value{}); ok {
			*result, ok = b.run(&m.guard, values)
		}
		if !ok {
			failed = append(failed, row)
		}
		if result.Defined() {
			defined++
		}
		m.guard.spend(1)
		m.guard.hold(result.Size() - value.ElementBytes) // the element itself is scratch memory
	}
	m.guard.fail(failed)
	if defined < len(rows) {
		rows = m.scratch.where(rows, func(row int32) bool { return out.values[row].Defined() })
	}
	return value.OfVarying(out), rows
}

// refillingReader reads an array or set of which some items vary. Each read overwrites the one that the last one gave.
func (m *machine) refillingReader(v value.Value, rows column.Rows) reader {
	readers, items := make([]reader, v.Len()), make([]value.Value, v.Len())
	for i, item := range v.Items() {
		if item.Kind() == value.Set && item.Varies() { // as in a template; it has one item
			readers[i] = m.refillingReader(item, rows)
		} else {
			readers[i] = m.reader(item, rows)
		}
	}
	array, _ := build(v.Kind(), nil, items)
	return func(row int32) (value.Value, bool) {
		m.guard.spend(len(readers))
		for i, read := range readers {
			var ok bool
			if items[i], ok = read(row); !ok {
				return value.Value{}, false
			}
		}
		array.Remeasure()
		return array, array.Size() <= m.bound.limits.Literal
	}
}

// originsOf gives each row an earlier one with the same arguments, or else itself. It returns nil if it cannot tell
// which arguments are the same. It remembers a bounded number of rows, so it may miss a repeat.
func (m *machine) originsOf(args []value.Value, rows column.Rows) []int64 {
	const mostBits, multiplier = 13, 0x9e3779b97f4a7c15
	codes, ok := m.appendCodes(nil, args, rows)
	if !ok {
		return nil
	}
	width := min(bits.Len(uint(len(rows))), mostBits)
	origins, recent := m.scratch.newInts(), m.scratch.rowStack.Take(1<<width) // by hash: 1 + a row
	clear(recent)
	for _, row := range rows {
		var hash uint64
		for _, c := range codes {
			hash = (hash ^ uint64(c[row])) * multiplier
		}
		earlier := &recent[hash>>(64-width)]
		same := *earlier != 0
		for i := 0; same && i < len(codes); i++ {
			same = codes[i][row] == codes[i][*earlier-1]
		}
		if !same {
			*earlier = row + 1
		}
		origins[row] = int64(*earlier - 1)
	}
	return origins
}

// appendCodes appends a column for each part of values that varies. Rows with the same number have the same value.
func (m *machine) appendCodes(codes [][]int64, values []value.Value, rows column.Rows) (_ [][]int64, ok bool) {
	for _, v := range values {
		switch {
		case !v.Varies():
			continue
		case v.IsCollection():
			codes, ok = m.appendCodes(codes, v.Items(), rows)
		default:
			own := m.codesOf(v, rows)
			codes, ok = append(codes, own), own != nil
		}
		if !ok {
			return nil, false
		}
	}
	return codes, true
}

// codesOf returns nil for a column whose values have no numbers.
func (m *machine) codesOf(v value.Value, rows column.Rows) []int64 {
	var own []int64
	var index mapping
	switch varying := v.Varying().(type) {
	case *numbers:
		own, index = varying.ints, m.scratch.space.rowsIn(varying.space)
	case *flags:
		own, index = varying.values, m.scratch.space.rowsIn(varying.space)
	case *boxed:
		own, index = varying.origins, m.scratch.space.rowsIn(varying.space)
	case *termRef:
		index = m.terms.load(varying, rows)
		if varying.allAre(intCell, index, rows) {
			own = varying.ints
			break
		}
		codes := m.scratch.newInts()
		for _, row := range rows {
			if codes[row] = int64(varying.codes[index.at(row)]); codes[row] < int64(firstListed) {
				return nil
			}
		}
		return codes
	}
	if own == nil {
		return nil
	}
	return pick(own, index, rows, m.scratch.newInts).Values()
}
