package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// search is a loop that looks for the elements of which some part equals a given value:
//
//	some window in data.windows
//	window.node == input.node.metadata.name
//
// The value is computed before the loop, which then visits only the elements that an index finds for it.
// The comparison stays in the loop. No turn that is left out could have given a result or an error.
type search struct {
	key         *ast.Term // the variable in the reference that makes the loop
	comparisons []comparison
	// independent lists the expressions, up to the last comparison, that use nothing of the element.
	// They may compute the values, so they move in front of the loop.
	independent []*ast.Expr
	compiled    bool
}

type comparison struct {
	part   value.Selector
	wanted *ast.Term
	after  int // how many of the independent expressions stand before it
}

// neverFail names the tests that give no error on any operands.
var neverFail = []string{"equal", "neq", "lt", "lte", "gt", "gte", "internal.member_2"}

// searchFinder reads the expressions that follow the start of a loop.
type searchFinder struct {
	*compiler
	found search
	parts map[ast.Var]value.Selector // the variables that hold a part of the element
	moved []*ast.Expr                // the independent expressions so far
	bound ast.VarSet                 // by those
}

// findSearch returns the search that the first expression of a body starts, or nil.
func (c *compiler) findSearch(body ast.Body) *search {
	f := &searchFinder{compiler: c, parts: map[ast.Var]value.Selector{}, bound: ast.VarSet{}}
	if !f.readStart(body[0]) {
		return nil
	}
	for _, expr := range body[1:] {
		if len(expr.With) > 0 || !f.readIndependent(expr) && !f.readTest(expr) {
			break
		}
	}
	if len(f.found.comparisons) == 0 {
		return nil
	}
	return &f.found
}

// readStart reads "list[key]", alone or on either side of "=". Fields may follow the key.
func (f *searchFinder) readStart(expr *ast.Expr) bool {
	if expr.Negated || len(expr.With) > 0 {
		return false
	}
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		_, ok := f.readLoop(term)
		return ok
	}
	if !expr.IsEquality() {
		return false
	}
	for side := range 2 {
		if part, ok := f.readLoop(expr.Operand(side)); ok {
			return f.readEquals(part, expr.Operand(1-side))
		}
	}
	return false
}

// readLoop returns what a reference selects of the element, if it makes exactly one loop.
func (f *searchFinder) readLoop(term *ast.Term) (value.Selector, bool) {
	ref, _ := term.Value.(ast.Ref)
	at := slices.IndexFunc(ref, f.isPattern)
	if at < 1 {
		return value.Selector{}, false
	}
	key, isVariable := ref[at].Value.(ast.Var)
	part, ok := selectFields(value.ItemSelector, ref[at+1:])
	if !isVariable || !ok {
		return part, false
	}
	f.found.key, f.parts[key] = ref[at], value.KeySelector
	return part, true
}

func selectFields(part value.Selector, path ast.Ref) (value.Selector, bool) {
	for i := range path {
		name, ok := constantText(path[i:])
		if !ok {
			return part, false
		}
		part = part.Field(name)
	}
	return part, true
}

// readEquals reads the other side of an equality that has a part of the element on one side.
func (f *searchFinder) readEquals(part value.Selector, other *ast.Term) bool {
	if f.isKnown(other) {
		f.found.comparisons = append(f.found.comparisons, comparison{part, other, len(f.moved)})
		f.found.independent = f.moved
		return true
	}
	name, isVariable := other.Value.(ast.Var)
	if _, taken := f.parts[name]; isVariable && !taken {
		f.parts[name] = part
	}
	return isVariable
}

// readIndependent reads an expression that uses nothing of the element, and makes no loop.
func (f *searchFinder) readIndependent(expr *ast.Expr) bool {
	operands := expr.Operands()
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		operands = []*ast.Term{term}
	} else if !expr.IsCall() {
		return false
	}
	var results []ast.Var
	for _, operand := range operands {
		if f.isKnown(operand) {
			continue
		}
		name, isVariable := operand.Value.(ast.Var)
		if _, isPart := f.parts[name]; isPart || !isVariable || expr.Negated {
			return false
		}
		results = append(results, name)
	}
	for _, name := range results {
		f.bound.Add(name)
	}
	f.moved = append(f.moved, expr)
	return true
}

// readTest reads an expression that names or tests a part of the element, and can give no error.
func (f *searchFinder) readTest(expr *ast.Expr) bool {
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		_, isPart := f.partOf(term)
		return isPart
	}
	if !expr.IsCall() || len(expr.Operands()) != 2 {
		return false
	}
	name := expr.Operator().String()
	for side := range 2 {
		part, isPart := f.partOf(expr.Operand(side))
		if !isPart {
			continue
		}
		other := expr.Operand(1 - side)
		if !expr.Negated && (expr.IsEquality() || name == ast.Equal.Name) {
			return f.readEquals(part, other)
		}
		_, isVariable := other.Value.(ast.Var) // a reference could be to a rule that fails
		return (expr.IsEquality() || slices.Contains(neverFail, name)) && (isVariable || ast.IsConstant(other.Value))
	}
	return false
}

// partOf returns what a term selects of the element.
func (f *searchFinder) partOf(term *ast.Term) (value.Selector, bool) {
	ref, isRef := term.Value.(ast.Ref)
	if !isRef {
		ref = ast.Ref{term}
	}
	name, _ := ref[0].Value.(ast.Var)
	part, isPart := f.parts[name]
	if !isPart {
		return part, false
	}
	return selectFields(part, ref[1:])
}

// isKnown reports whether all of a term's variables have their values before the loop.
func (f *searchFinder) isKnown(term *ast.Term) bool {
	known := true
	ast.WalkTerms(term, func(inner *ast.Term) bool {
		name, isVariable := inner.Value.(ast.Var)
		known = known && (!isVariable || !f.isPattern(inner) || f.bound.Contains(name))
		return !known
	})
	return known
}

// candidates takes an index and a value.
var candidates = &builtin{name: ":candidates", native: native{one: func(args []value.Value) (value.Value, bool) {
	return args[0].Candidates(args[1]), true
}}}

// narrow returns what to loop over in place of a collection. That is the collection itself, unless the loop that key
// makes is a search.
func (c *compiler) narrow(collection source, key *ast.Term) source {
	found := c.search
	if found == nil || found.key != key || collection.class&(onNode|onPair|unsorted) != 0 || collection.isShort() {
		return collection
	}
	found.compiled = true
	location := c.out.location
	done := 0
	for _, compared := range found.comparisons { // in the written order, so that no undefined value hides an error
		for ; done < compared.after; done++ {
			c.statement(found.independent[done])
		}
		c.out.location = location
		collection = c.out.narrowBy(collection, compared.part, c.term(compared.wanted))
	}
	return collection
}

// narrowBy emits the look-up in an index. A collection that gets no index passes through.
func (e *emitter) narrowBy(collection source, part value.Selector, wanted source) source {
	args := e.arguments([]source{collection, wanted})
	out := e.newRegister(collection.class | onTurn)
	out.inData = collection.class == 0 || collection.inData
	e.emit(func(next step) step {
		return func(m *machine, rows column.Rows) bool {
			values := args.load(m)
			m.registers[out.register] = values[0]
			if values[0].Varies() {
				return next(m, rows)
			}
			if values[0] = values[0].Index(part); values[0].Defined() {
				m.registers[out.register], rows = m.apply(candidates, values, rows)
			}
			return m.proceed(next, rows)
		}
	})
	return out
}
