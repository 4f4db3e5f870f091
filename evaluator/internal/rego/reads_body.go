package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// body relies on the compiler's having put the expressions in the order in which they run.
func (a *analysis) body(s *scope, body ast.Body) {
	outer := s.with
	for _, expr := range body {
		back := a.at(expr.Location)
		s.with = a.modifiers(s, expr.With)
		s.expr = expr
		a.expr(s, expr)
		s.expr, s.with = nil, outer
		back()
	}
}

func (a *analysis) expr(s *scope, expr *ast.Expr) {
	switch t := expr.Terms.(type) {
	case *ast.Term:
		a.term(s, t) // only false fails, and reaching a scalar reads it
	case []*ast.Term:
		if expr.IsEquality() {
			a.unify(s, t[1], t[2])
		} else {
			a.call(s, expr.Operator(), t[1:])
		}
	case *ast.Every:
		inner := s.child()
		element := a.member(a.term(s, t.Domain), value{}, nil)
		if t.Key != nil {
			a.match(inner, t.Key, value{})
		}
		a.match(inner, t.Value, element)
		a.body(inner, t.Body)
	case *ast.Not, *ast.LogicalAnd, *ast.LogicalOr:
		for _, body := range bodiesOf(t) {
			a.body(s.child(), *body)
		}
	case *ast.SomeDecl:
	default:
		a.giveUp()
	}
}

func (a *analysis) modifiers(s *scope, withs []*ast.With) modifiers {
	with := s.with
	var functions []ast.Ref
	for _, w := range withs {
		a.entries.AddAny(nil) // the node's name may not be what it seems
		if target, _ := w.Target.Value.(ast.Ref); target.HasPrefix(ast.InputRootRef) {
			with.input, a.replacesInput = append(slices.Clip(with.input), target), true
			a.passThrough(target)
		} else {
			with.mocks = true
		}
		if ref := asRef(w.Value); a.isFunction(s, ref) {
			functions = append(functions, ref)
		} else {
			a.whole(a.term(s, w.Value))
		}
	}
	// Under a mock every call reads its arguments whole, so the stand-in needs none.
	for _, function := range functions {
		a.whole(a.apply(with, function, make([]value, a.compiler.GetArity(function))))
	}
	return with
}

// passThrough reads what lies above a replaced part of the input, since OPA merges into it.
func (a *analysis) passThrough(target ast.Ref) {
	v := value{places: []place{{typ: facts.Schema, lenient: true}}}
	for i := 1; i < len(target)-1; i++ {
		v = a.member(v, value{constant: target[i].Value}, nil)
	}
}

func (a *analysis) isFunction(s *scope, ref ast.Ref) bool {
	switch {
	case ref == nil:
		return false
	case ref.HasPrefix(ast.DefaultRootRef):
		return a.compiler.GetArity(ref) > 0 // a rule has arity 0
	}
	return s.isOpen(ref[0]) && a.compiler.GetArity(ref) >= 0 // a variable may hide a built-in
}

func asRef(term *ast.Term) ast.Ref {
	if _, ok := term.Value.(ast.Var); ok {
		return ast.Ref{term}
	}
	ref, _ := term.Value.(ast.Ref)
	return ref
}

func (a *analysis) unify(s *scope, left, right *ast.Term) {
	switch l := left.Value.(type) {
	case *ast.Array:
		if r, ok := right.Value.(*ast.Array); ok && l.Len() == r.Len() {
			for i := range l.Len() {
				a.unify(s, l.Elem(i), r.Elem(i))
			}
			return
		}
	case ast.Object:
		if r, ok := right.Value.(ast.Object); ok && s.isOpen(left) && s.isOpen(right) {
			a.whole(a.term(s, ast.NewTerm(l)))
			a.whole(a.term(s, ast.NewTerm(r)))
			return
		}
	}
	if s.isOpen(right) {
		left, right = right, left
	}
	if s.isOpen(right) { // two patterns: either may bind the other's variables
		a.whole(a.term(s, left))
		a.whole(a.term(s, right))
		return
	}
	a.match(s, left, a.term(s, right))
}

// match unifies a pattern with a value.
func (a *analysis) match(s *scope, pattern *ast.Term, v value) {
	if !s.isOpen(pattern) {
		a.compare(a.term(s, pattern), v)
		return
	}
	switch p := pattern.Value.(type) {
	case ast.Var:
		s.bind(p, v)
	case *ast.Array:
		a.shape(v)
		for i := range p.Len() {
			a.match(s, p.Elem(i), a.member(v, value{constant: ast.InternedTerm(i).Value}, nil))
		}
	case ast.Object:
		a.shape(v)
		p.Foreach(func(key, member *ast.Term) {
			k := a.term(s, key)
			a.whole(k)
			a.match(s, member, a.member(v, k, nil))
		})
	}
}

// compare reads two values that are tested for equality.
func (a *analysis) compare(v, w value) {
	isScalar := func(v value) bool { return v.constant != nil && ast.IsScalar(v.constant) }
	if !isScalar(v) && !isScalar(w) { // no list or map equals a scalar, whatever it holds
		a.whole(v)
		a.whole(w)
	}
}

func (a *analysis) call(s *scope, operator ast.Ref, operands []*ast.Term) {
	arity, name := a.compiler.GetArity(operator), operator.String()
	if arity < 0 || arity > len(operands) {
		a.giveUp()
		return
	}
	var result value
	if name == ast.ObjectGet.Name && !s.with.mocks {
		result = a.objectGet(s, operands)
	} else {
		args := make([]value, arity)
		for i := range args {
			args[i] = a.term(s, operands[i])
		}
		result = a.apply(s.with, operator, args)
	}
	s.iterates = s.iterates || name == ast.WalkBuiltin.Name
	for _, output := range operands[arity:] {
		a.match(s, output, result)
	}
}

// apply calls a function or built-in.
func (a *analysis) apply(with modifiers, operator ast.Ref, args []value) value {
	if with.mocks {
		for _, arg := range args {
			a.whole(arg)
		}
	}
	if operator.HasPrefix(ast.DefaultRootRef) {
		return a.definitions(with, a.compiler.GetRulesExact(operator), args)
	}
	if !with.mocks {
		a.orderings.noteCall(operator.String(), args, a.pos)
	}
	switch operator.String() {
	case ast.NowNanos.Name:
		a.note(place{path: facts.Path{{Name: "now"}}}, true)
	case ast.Count.Name, ast.ObjectKeys.Name:
		a.shape(args[0])
	case ast.Equal.Name, ast.NotEqual.Name:
		a.compare(args[0], args[1])
	case ast.IsArray.Name, ast.IsBoolean.Name, ast.IsNull.Name, ast.IsNumber.Name,
		ast.IsObject.Name, ast.IsSet.Name, ast.IsString.Name, ast.TypeNameBuiltin.Name:
	default:
		for _, arg := range args {
			a.whole(arg)
		}
	}
	return resultOf(operator.String(), args)
}

func (a *analysis) objectGet(s *scope, operands []*ast.Term) value {
	v, key := a.term(s, operands[0]), operands[1]
	k := a.term(s, key)
	if k.constant != nil {
		key = ast.NewTerm(k.constant)
	}
	if path, ok := key.Value.(*ast.Array); ok {
		path.Foreach(func(step *ast.Term) { v = a.index(s, v, step, false) })
	} else if k.constant != nil || k.isNodeName() && len(v.places) == 1 && v.places[0].data {
		v = a.index(s, v, key, false)
	} else {
		a.anyPath(s, v, key)
		v = value{}
	}
	result := either(v, a.term(s, operands[2]))
	if found, known := v.operand(); known { // a string is no better ordered for having a number as its default
		result.source = &found
	}
	return a.bounded(result)
}

// anyPath reads what object.get can reach by a key that may turn out to be a
// path of any length. Where it is recorded, the empty path is refused.
func (a *analysis) anyPath(s *scope, v value, key *ast.Term) {
	_, recordable := s.recordable(key)
	a.whole(a.term(s, key))
	a.whole(value{parts: v.parts})
	for _, p := range v.places {
		one := value{places: []place{p}}
		if recordable && p.worthRecording() {
			one = a.index(s, one, key, true)
		}
		a.whole(one)
	}
}
