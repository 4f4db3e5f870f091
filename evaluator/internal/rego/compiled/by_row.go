package compiled

import (
	"math/bits"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// applyByRow makes a call for each row, except that rows with the same arguments mostly share one.
func (calc *calculator) applyByRow(b *builtin, args []value.Value, rows column.Rows) (value.Value, column.Rows) {
	readers := make([]reader, len(args))
	for i, arg := range args {
		switch {
		case !arg.Varies():
		case b.keepsNothing && arg.Kind() == value.Array:
			readers[i] = calc.refillingReader(arg, rows)
		default:
			readers[i] = calc.reader(arg, rows)
		}
	}
	out := &boxed{space: calc.scratch.space, origins: calc.originsOf(args, rows)}
	out.values = calc.scratch.valueStack.Take(out.space.size)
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
			*result, ok = b.run(&calc.guard, values)
		}
		if !ok {
			failed = append(failed, row)
		}
		if result.Defined() {
			defined++
		}
		calc.guard.spend(1)
		calc.guard.hold(result.Size() - value.ElementBytes) // the element itself is scratch memory
	}
	calc.guard.fail(failed)
	if defined < len(rows) {
		rows = calc.scratch.where(rows, func(row int32) bool { return out.values[row].Defined() })
	}
	return value.OfVarying(out), rows
}

// refillingReader reads an array or set of which some items vary. Each read overwrites the one that the last one gave.
func (calc *calculator) refillingReader(v value.Value, rows column.Rows) reader {
	readers, items := make([]reader, v.Len()), make([]value.Value, v.Len())
	for i, item := range v.Items() {
		if item.Kind() == value.Set && item.Varies() { // as in a template; it has one item
			readers[i] = calc.refillingReader(item, rows)
		} else {
			readers[i] = calc.reader(item, rows)
		}
	}
	array, _ := build(v.Kind(), nil, items)
	return func(row int32) (value.Value, bool) {
		calc.guard.spend(len(readers))
		for i, read := range readers {
			var ok bool
			if items[i], ok = read(row); !ok {
				return value.Value{}, false
			}
		}
		array.Remeasure()
		return array, array.Size() <= calc.bound.limits.Literal
	}
}

// originsOf gives each row an earlier one with the same arguments, or else itself. It returns nil if it cannot tell
// which arguments are the same. It remembers a bounded number of rows, so it may miss a repeat.
func (calc *calculator) originsOf(args []value.Value, rows column.Rows) []int64 {
	const mostBits, multiplier = 13, 0x9e3779b97f4a7c15
	codes, ok := calc.appendCodes(nil, args, rows)
	if !ok {
		return nil
	}
	width := min(bits.Len(uint(len(rows))), mostBits)
	origins, recent := calc.scratch.newInts(), calc.scratch.rowStack.Take(1<<width) // by hash: 1 + a row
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
func (calc *calculator) appendCodes(codes [][]int64, values []value.Value, rows column.Rows) (_ [][]int64, ok bool) {
	for _, v := range values {
		switch {
		case !v.Varies():
			continue
		case v.IsCollection():
			codes, ok = calc.appendCodes(codes, v.Items(), rows)
		default:
			own := calc.codesOf(v, rows)
			codes, ok = append(codes, own), own != nil
		}
		if !ok {
			return nil, false
		}
	}
	return codes, true
}

// codesOf returns nil for a column whose values have no numbers.
func (calc *calculator) codesOf(v value.Value, rows column.Rows) []int64 {
	var own []int64
	var index mapping
	switch varying := v.Varying().(type) {
	case *numbers:
		own, index = varying.ints, calc.scratch.space.rowsIn(varying.space)
	case *flags:
		own, index = varying.values, calc.scratch.space.rowsIn(varying.space)
	case *boxed:
		own, index = varying.origins, calc.scratch.space.rowsIn(varying.space)
	case *termRef:
		index = calc.terms.load(varying, rows)
		if varying.allAre(intCell, index, rows) {
			own = varying.ints
			break
		}
		codes := calc.scratch.newInts()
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
	return pick(own, index, rows, calc.scratch.newInts).Values()
}
