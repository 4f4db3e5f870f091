package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

func (c *compiler) expressions(body ast.Body) {
	var moved []*ast.Expr // in front of a loop, and so compiled already
	for i, expr := range body {
		if slices.Contains(moved, expr) {
			continue
		}
		found := c.findSearch(body[i:])
		c.search = found
		c.statement(expr)
		if found != nil && found.compiled {
			moved = append(moved, found.independent...)
		}
	}
}

// statement compiles one expression of a body, negated or not.
func (c *compiler) statement(expr *ast.Expr) {
	if expr.Location != nil {
		c.out.location = expr.Location
	}
	if len(expr.With) > 0 {
		c.out.refuse("the keyword with")
	}
	if expr.Negated {
		c.negation(func() { c.expression(expr) })
	} else {
		c.expression(expr)
	}
}

// expression compiles an expression as if it were not negated.
func (c *compiler) expression(expr *ast.Expr) {
	switch terms := expr.Terms.(type) {
	case *ast.Term:
		c.out.requireTruthy(c.term(terms))
	case []*ast.Term:
		if expr.IsEquality() {
			c.unify(terms[1], terms[2])
		} else {
			c.call(expr.Operator(), terms[1:])
		}
	case *ast.Every:
		c.every(terms)
	case *ast.Not:
		c.negation(func() { c.expressions(terms.Body) })
	case *ast.LogicalAnd:
		c.someOf(terms.Lhs)
		c.someOf(terms.Rhs)
	case *ast.LogicalOr:
		c.someOf(terms.Lhs, terms.Rhs)
	default:
		c.out.refuse("this kind of expression")
	}
}

func (e *emitter) requireTruthy(tested source) {
	if tested.register < 0 && tested.literal.Truthy() {
		return
	}
	s := e.use(tested)
	e.emit(func(next step) step {
		return func(m *machine, rows column.Rows) bool { return m.proceed(next, m.whereTruthy(m.get(s), rows)) }
	})
}

// negation continues on the rows on which a body has no solution. As in OPA, it looks for all of them.
func (c *compiler) negation(compile func()) { c.unless(c.out.newFunction(value.Undefined), compile) }

// noneOf is negation for bodies that OPA leaves at their first solution.
func (c *compiler) noneOf(bodies ...func()) {
	f := c.out.newFunction(value.Undefined)
	f.stopsEarly = true
	c.unless(f, bodies...)
}

// someOf continues on the rows on which any of the bodies has a solution. Their variables stay inside.
func (c *compiler) someOf(bodies ...ast.Body) {
	compilers := make([]func(), len(bodies))
	for i, body := range bodies {
		compilers[i] = func() { c.expressions(body) }
	}
	c.negation(func() { c.noneOf(compilers...) })
}

func (c *compiler) unless(f *function, bodies ...func()) {
	c.out.enclose(f, func() {
		for _, compile := range bodies {
			f.definitions = append(f.definitions, []step{c.body(func() {
				compile()
				c.out.yieldValue(f, f.result, literal(value.True))
			})})
		}
	})
	c.out.emit(func(next step) step {
		return func(m *machine, rows column.Rows) bool { return m.proceed(next, m.whereUndefined(f, rows)) }
	})
}

// every holds if the domain is a collection, and has no element for which the body has no solution.
func (c *compiler) every(every *ast.Every) {
	domain := c.term(every.Domain)
	c.out.require(isCollection, domain)
	c.noneOf(func() {
		key, item := c.out.loop(domain)
		if every.Key != nil {
			c.match(every.Key, key)
		}
		c.match(every.Value, item)
		c.noneOf(func() { c.expressions(every.Body) })
	})
}

// loop runs the rest of the body for each element of a collection.
func (e *emitter) loop(collection source) (key, item source) {
	s := e.use(collection)
	if s.class&unsorted != 0 {
		inner := e.open[len(e.open)-1]
		if inner.collects == value.Array {
			e.refuse("a list made by looping over a literal with computed keys")
		}
		inner.stopsEarly = false // it could stop before an error that OPA meets
	}
	e.note(0, s.class&onNode == 0 && !s.isShort())
	key, item = e.newRegister(s.class|onTurn), e.newRegister(s.class|onTurn)
	tests := &sieve{key: key.register, item: item.register}
	e.emit(func(next step) step {
		l := &loop{key: key.register, item: item.register, wantsKey: e.used[key.register], next: next}
		tests.chain()
		return func(m *machine, rows column.Rows) bool { return tests.run(m, l, m.get(s), rows) }
	})
	if (s.class == 0 || s.inData) && s.class&unsorted == 0 && !s.isShort() {
		e.sieves = append(e.sieves, tests)
	}
	return key, item
}

// isPattern reports whether a term is an unbound variable, or an array or object that holds one.
func (c *compiler) isPattern(term *ast.Term) bool {
	switch t := term.Value.(type) {
	case ast.Var:
		_, bound := c.variables[t]
		return !bound && !ast.RootDocumentNames.Contains(term)
	case *ast.Array:
		return t.Until(c.isPattern)
	case ast.Object:
		return t.Until(func(_, item *ast.Term) bool { return c.isPattern(item) })
	}
	return false
}

// unify evaluates the sides in OPA's order: references before anything else, and otherwise the left one first.
// That decides how loops nest, and whether an error on one side is met when the other is undefined.
func (c *compiler) unify(a, b *ast.Term) {
	_, leftIsRef := a.Value.(ast.Ref)
	_, rightIsRef := b.Value.(ast.Ref)
	switch {
	case !c.isPattern(a) && (leftIsRef || !rightIsRef):
		c.match(b, c.term(a))
	case !c.isPattern(b):
		c.match(a, c.term(b))
	default:
		left, _ := a.Value.(*ast.Array)
		right, _ := b.Value.(*ast.Array)
		if left == nil || right == nil || left.Len() != right.Len() {
			c.out.refuse("a unification with unbound variables on both sides")
		}
		for i := range left.Len() {
			c.unify(left.Elem(i), right.Elem(i))
		}
	}
}

// match unifies a term with a value.
func (c *compiler) match(term *ast.Term, with source) {
	if !c.isPattern(term) {
		c.out.require(equality, c.term(term), with)
		return
	}
	requireLength := func(n int) { c.out.require(equality, c.out.apply(length, with), literal(value.OfInt(int64(n)))) }
	switch pattern := term.Value.(type) {
	case ast.Var:
		c.variables[pattern] = with
	case *ast.Array:
		c.out.require(isArray, with)
		requireLength(pattern.Len())
		for i := range pattern.Len() {
			c.match(pattern.Elem(i), c.out.lookUp(pathLookup, with, literal(value.OfInt(int64(i)))))
		}
	case ast.Object:
		c.out.require(isObject, with)
		requireLength(pattern.Len())
		pattern.Foreach(func(key, item *ast.Term) {
			if !ast.IsConstant(key.Value) {
				c.out.refuse("a pattern with a computed key")
			}
			c.match(item, c.out.lookUp(pathLookup, with, c.term(key)))
		})
	}
}
