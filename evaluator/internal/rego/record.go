package rego

import (
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// Names of private built-ins hold a colon, so that no policy can spell them.
const (
	recordKey  = "record:key"
	recordPath = "record:path"
	recordCase = "record:case"
)

// sites lists the variables that expressions use as keys at Computed steps.
// True marks a key of object.get, which may be a path.
type sites map[*ast.Expr]map[ast.Var]bool

func (s sites) add(expr *ast.Expr, key ast.Var, asPath bool) {
	if s[expr] == nil {
		s[expr] = map[ast.Var]bool{}
	}
	s[expr][key] = s[expr][key] || asPath
}

// record passes each key through a recording built-in just before its use.
func (s sites) record(c *ast.Compiler) {
	var bodies []*ast.Body
	for _, module := range sortedModules(c.Modules) {
		ast.NewGenericVisitor(func(node any) bool {
			bodies = append(bodies, bodiesOf(node)...)
			return false
		}).Walk(module)
	}
	serial := 0
	for _, body := range slices.Backward(bodies) { // inner ones first: renaming copies them
		var rewritten []*ast.Expr
		for _, expr := range *body {
			for _, key := range slices.Sorted(maps.Keys(s[expr])) {
				// A fresh variable keeps OPA's indexes from looking the key up early.
				serial++
				fresh, name := ast.Var(fmt.Sprintf("key:%d", serial)), recordKey
				if s[expr][key] {
					name = recordPath
				}
				rewritten = append(rewritten, privateCall(name, expr.Location, ast.NewTerm(key), ast.NewTerm(fresh)))
				rename(expr, key, fresh)
			}
			rewritten = append(rewritten, expr)
		}
		*body = ast.NewBody(rewritten...)
	}
}

// bodiesOf returns the bodies that lie directly in a node.
func bodiesOf(node any) []*ast.Body {
	switch n := node.(type) {
	case *ast.Rule:
		return []*ast.Body{&n.Body}
	case *ast.Term:
		switch v := n.Value.(type) {
		case *ast.ArrayComprehension:
			return []*ast.Body{&v.Body}
		case *ast.SetComprehension:
			return []*ast.Body{&v.Body}
		case *ast.ObjectComprehension:
			return []*ast.Body{&v.Body}
		}
	case *ast.Expr:
		if _, isTerm := n.Terms.(*ast.Term); !isTerm {
			return bodiesOf(n.Terms)
		}
	case *ast.Every:
		return []*ast.Body{&n.Body}
	case *ast.Not:
		return []*ast.Body{&n.Body}
	case *ast.LogicalAnd:
		return []*ast.Body{&n.Lhs, &n.Rhs}
	case *ast.LogicalOr:
		return []*ast.Body{&n.Lhs, &n.Rhs}
	}
	return nil
}

func rename(expr *ast.Expr, from, to ast.Var) {
	renamed := expr.Copy() // terms may be shared with other expressions
	ast.WalkTerms(renamed, func(term *ast.Term) bool {
		switch v := term.Value.(type) {
		case ast.Ref:
			term.Value = append(ast.Ref{v[0]}, renameAll(v[1:], from, to)...)
		case *ast.Array:
			elements := make([]*ast.Term, v.Len())
			for i := range elements {
				elements[i] = v.Elem(i)
			}
			term.Value = ast.NewArray(renameAll(elements, from, to)...)
		}
		return false
	})
	expr.Terms = renamed.Terms
}

func renameAll(terms []*ast.Term, from, to ast.Var) []*ast.Term {
	terms = slices.Clone(terms)
	for i, term := range terms {
		if from.Equal(term.Value) {
			terms[i] = ast.NewTerm(to).SetLocation(term.Location)
		}
	}
	return terms
}

func privateCall(name string, location *ast.Location, operands ...*ast.Term) *ast.Expr {
	expr := ast.NewExpr(append([]*ast.Term{ast.RefTerm(ast.VarTerm(name))}, operands...))
	expr.Location = location
	return expr
}

func builtinRecordKey(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	if p, ok := call.Context.Value(projectionKey{}).(*projection); ok {
		p.record(operands[0])
	}
	return yield(operands[0])
}

func builtinRecordPath(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	p, recording := call.Context.Value(projectionKey{}).(*projection)
	path, isPath := operands[0].Value.(*ast.Array)
	switch {
	case !recording || !isPath:
		return builtinRecordKey(call, operands, yield)
	case path.Len() == 0: // it would give the whole map, which no list of keys describes
		return halt(call, "object.get: a computed path into the node is empty; give at least one key")
	}
	p.record(path.Elem(0))
	return yield(operands[0])
}
