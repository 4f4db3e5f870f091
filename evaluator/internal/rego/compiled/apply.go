package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// builtin is a function of values. Its name identifies it in the cache of terms.
type builtin struct {
	name string
	native
	// stock, which may be nil, is OPA's implementation. It gets the calls that one reports false for.
	stock stockFunc
	// onPod tells that an argument of this call depends on the pod.
	onPod bool
	// keepsNothing tells that the result is a string, and so does not refer to a collection that was an argument.
	keepsNothing bool
	// sifts tells that it only names a sieve's term, whose cells the sieve fills.
	sifts bool
}

// native is our own implementation of a built-in. Any part may be nil. Each reports false for arguments that it does
// not handle.
type native struct {
	// scans tells that one may pass over all of its first or last argument, which then counts towards the next look
	// at the deadline.
	scans bool
	// one takes arguments that do not vary. The result may be undefined.
	one func(args []value.Value) (value.Value, bool)
	// many takes arguments of which some vary, and returns the rows on which the result is defined.
	many func(calc *calculator, args []value.Value, rows column.Rows) (value.Value, column.Rows, bool)
	// test is many for a predicate: it returns the rows on which that is true.
	test func(calc *calculator, args []value.Value, rows column.Rows) (column.Rows, bool)
	// onTexts is one for a predicate on two strings.
	onTexts    func(a, b string) bool
	testAfresh freshTest
	// describe fills in what a call on the pod's values would give, so that the call need not be made.
	describe func(calc *calculator, d *deferred) bool
}

// freshTest is a test that costs more than reading a term, and so serves only the calls that get none.
type freshTest func(calc *calculator, b *builtin, args []value.Value, rows column.Rows) (column.Rows, bool)

const scannedBytesPerWork = 2 << 10

// run makes one call. The result may be undefined. It reports false if OPA must judge.
func (b *builtin) run(gd *guard, args []value.Value) (result value.Value, ok bool) {
	if b.one != nil {
		if b.scans {
			gd.spend(max(args[0].Size(), args[len(args)-1].Size()) / scannedBytesPerWork)
		}
		result, ok = b.one(args)
	}
	if !ok && b.stock != nil {
		gd.spend(workBetweenChecks / 8)
		if gd.caller == nil {
			gd.caller = newStockCaller(gd.ctx)
		}
		result, ok = b.stock(gd.caller, args)
	}
	if !ok || result.Size() > gd.limits.Literal {
		return value.Value{}, false
	}
	return result, true
}

// boxed is a column of any values, by the rows of a space.
type boxed struct {
	space  *space
	values []value.Value
	// origins, which may be nil, gives the row for which each row's value was computed.
	origins []int64
}

// boxedBytes is the size of one row of a boxed.
const boxedBytes = 48

// flags is a column of booleans, as 0 or 1.
type flags struct {
	space  *space
	values []int64
}

func (gd *guard) newBoxed(s *space) *boxed {
	gd.spend(s.size / 16)
	gd.hold(boxedBytes * s.size)
	return &boxed{space: s, values: make([]value.Value, s.size)}
}

// apply calls a built-in, and returns the result and the rows on which it is defined.
func (calc *calculator) apply(b *builtin, args []value.Value, rows column.Rows) (value.Value, column.Rows) {
	if !slices.ContainsFunc(args, value.Value.Varies) {
		result, ok := b.run(&calc.guard, args)
		if !ok {
			calc.guard.fail(rows)
		}
		if !result.Defined() {
			return result, nil
		}
		return result, rows
	}
	if b.many != nil {
		if result, defined, ok := b.many(calc, args, rows); ok {
			return result, defined
		}
	}
	args = calc.allMade(args)
	if b.describe != nil && b.onPod {
		if result, defined, ok := calc.deferCall(b, args, rows); ok {
			return result, defined
		}
	}
	return calc.applyNow(asksOfACall, b, args, rows)
}

// applyNow makes a call of which some argument varies. asks is that of deriveAfter.
func (calc *calculator) applyNow(asks int, b *builtin, args []value.Value, rows column.Rows) (value.Value, column.Rows) {
	if r, ok := calc.terms.deriveAfter(asks, b, args); ok {
		return value.OfVarying(r), calc.terms.whereDefined(r, rows)
	}
	if b.testAfresh != nil {
		if held, ok := b.testAfresh(calc, b, args, rows); ok {
			return calc.scratch.ofHeld(held, rows), rows
		}
	}
	return calc.applyByRow(b, args, rows)
}

// whereTrue calls a built-in, and returns the rows on which its result is defined and not false.
func (calc *calculator) whereTrue(b *builtin, args []value.Value, rows column.Rows) column.Rows {
	if b.test != nil && slices.ContainsFunc(args, value.Value.Varies) {
		if held, ok := b.test(calc, args, rows); ok {
			return held
		}
	}
	if b.onTexts != nil && (b.onPod || calc.sifting != nil) {
		if held, ok := calc.terms.whereTexts(b.onTexts, args, rows); ok {
			return held
		}
	}
	result, defined := calc.apply(b, args, rows)
	if len(defined) == 0 {
		return nil
	}
	return calc.whereTruthy(result, defined)
}

// reader gives a value on one of the current rows, with no part that varies. It reports false if OPA must judge.
type reader func(row int32) (value.Value, bool)

func (calc *calculator) reader(v value.Value, rows column.Rows) reader {
	if !v.Varies() {
		return func(int32) (value.Value, bool) { return v, true }
	}
	switch varying := v.Varying().(type) {
	case *termRef:
		entities := calc.terms.load(varying, rows)
		return func(row int32) (value.Value, bool) { return varying.get(entities.at(row)) }
	case *numbers:
		return calc.numbersReader(varying)
	case *wides:
		up := calc.scratch.space.rowsIn(varying.space)
		return func(row int32) (value.Value, bool) { return value.OfWide(varying.values[up.at(row)]), true }
	case *flags:
		up := calc.scratch.space.rowsIn(varying.space)
		return func(row int32) (value.Value, bool) { return value.OfBool(varying.values[up.at(row)] != 0), true }
	case *boxed:
		return calc.boxedReader(varying)
	case *gathered:
		return calc.boxedReader(calc.buildEach(varying))
	case *deferred:
		return calc.reader(calc.made(v), rows)
	}
	return calc.collectionReader(v, rows)
}

func (calc *calculator) numbersReader(n *numbers) reader {
	calc.divideNow(n)
	up := calc.scratch.space.rowsIn(n.space)
	return func(row int32) (value.Value, bool) {
		if n.reals != nil {
			return value.OfReal(n.reals[up.at(row)]), !n.respelled
		}
		return value.OfInt(n.ints[up.at(row)]), !n.respelled
	}
}

func (calc *calculator) boxedReader(b *boxed) reader {
	up := calc.scratch.space.rowsIn(b.space)
	return func(row int32) (value.Value, bool) {
		v := b.values[up.at(row)]
		return v, v.Defined()
	}
}

// collectionReader reads a collection of which only some items vary.
func (calc *calculator) collectionReader(v value.Value, rows column.Rows) reader {
	readers := make([]reader, v.Len())
	var keys []value.Value
	for i, item := range v.Items() {
		calc.guard.spend(1)
		readers[i] = calc.reader(item, rows)
		if v.Kind() == value.Object {
			keys = append(keys, v.Key(i))
		}
	}
	return func(row int32) (value.Value, bool) {
		calc.guard.spend(len(readers))
		items := make([]value.Value, len(readers))
		for i, read := range readers {
			var ok bool
			if items[i], ok = read(row); !ok {
				return value.Value{}, false
			}
		}
		built, ok := build(v.Kind(), keys, items)
		return built, ok && built.Size() <= calc.bound.limits.Literal
	}
}
