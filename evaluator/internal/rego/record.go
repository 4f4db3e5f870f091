package rego

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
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

// record inserts a call that records each key just before its use.
func (s sites) record(c *ast.Compiler) {
	var bodies []*ast.Body
	for _, module := range c.Modules {
		ast.NewGenericVisitor(func(node any) bool {
			bodies = append(bodies, bodiesOf(node)...)
			return false
		}).Walk(module)
	}
	for _, body := range bodies {
		var rewritten []*ast.Expr
		for _, expr := range *body {
			for _, key := range slices.Sorted(maps.Keys(s[expr])) {
				name := recordKey
				if s[expr][key] {
					name = recordPath
				}
				rewritten = append(rewritten, privateCall(name, expr.Location, ast.NewTerm(key)))
			}
			rewritten = append(rewritten, expr)
		}
		*body = ast.NewBody(rewritten...)
	}
}

// refuseEmptyPaths gives the plain path the one error that recording adds to a rule.
func (b *Bundle) refuseEmptyPaths(c *ast.Compiler) error {
	found := sites{}
	for _, p := range b.Policies {
		for kind, rule := range p.Rules {
			if rule != nil {
				ref := ast.Ref{ast.DefaultRootDocument, ast.StringTerm(policyRoot), ast.StringTerm(p.Name), ast.StringTerm(policy.Kind(kind).String())}
				analyze(c, found, ref, rule.Pos)
			}
		}
	}
	for _, keys := range found {
		maps.DeleteFunc(keys, func(_ ast.Var, asPath bool) bool { return !asPath })
	}
	found.record(c)
	return nil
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

func privateCall(name string, location *ast.Location, operand *ast.Term) *ast.Expr {
	expr := ast.NewExpr([]*ast.Term{ast.RefTerm(ast.VarTerm(name)), operand})
	expr.Location = location
	return expr
}

func builtinRecordKey(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	if p, ok := call.Context.Value(projectionKey{}).(*projection); ok {
		p.record(operands[0])
	}
	return yield(nil)
}

func builtinRecordPath(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	path, isPath := operands[0].Value.(*ast.Array)
	switch {
	case !isPath:
		return builtinRecordKey(call, operands, yield)
	case path.Len() == 0: // it would give the whole map, which no list of keys describes
		return halt(call, "object.get: a computed path into the node is empty; give at least one key")
	}
	return builtinRecordKey(call, []*ast.Term{path.Elem(0)}, yield)
}
