package rego

import (
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// Limits on the values that a rule builds itself. [x, x] costs nothing to make,
// but OPA cannot be interrupted while it compares or copies one, so a shared
// part counts each time it occurs.
const (
	// MaxLiteralBytes bounds the computed parts of one array, set or object.
	MaxLiteralBytes = 32 << 20
	// MaxCollectedBytes bounds all that one evaluation's comprehensions and
	// multi-value rules collect.
	MaxCollectedBytes = 128 << 20
)

const (
	checkLiteral   = "check:literal"
	checkCollected = "check:collected"
)

// collectedKey holds an evaluation's *int of bytes collected.
type collectedKey struct{}

// makesText lists built-ins that often take a literal, measure it and keep none of it.
var makesText = wordSet("sprintf concat internal.print internal.template_string")

// limitValues inserts a check of size wherever a value is put inside another.
// The compiler has by now replaced every computed part with a variable.
func limitValues(c *ast.Compiler) {
	var bodies []*ast.Body
	last := map[*ast.Body]*ast.Expr{}
	for _, module := range c.Modules {
		ast.NewGenericVisitor(func(node any) bool {
			for _, body := range bodiesOf(node) {
				bodies, last[body] = append(bodies, body), checkOfResult(node)
			}
			return false
		}).Walk(module)
	}
	for _, body := range bodies {
		var exprs []*ast.Expr
		add := func(expr *ast.Expr) {
			if expr != nil {
				exprs = append(exprs, expr)
			}
		}
		for _, expr := range *body {
			used, unified := literalsOf(c, expr)
			add(sizeCheck(checkLiteral, expr.Location, used...))
			add(expr)
			add(sizeCheck(checkLiteral, expr.Location, unified...))
		}
		add(last[body])
		*body = ast.NewBody(exprs...)
	}
}

// checkOfResult returns the check, if any, of what a rule or comprehension gives when its body succeeds.
func checkOfResult(node any) *ast.Expr {
	switch n := node.(type) {
	case *ast.Rule:
		head := n.Head
		if head.RuleKind() == ast.MultiValue {
			return sizeCheck(checkCollected, n.Location, append(head.Ref()[1:].Copy(), head.Key)...)
		}
		if !head.Ref().IsGround() {
			return sizeCheck(checkCollected, n.Location, append(head.Ref()[1:].Copy(), head.Value)...)
		}
		return sizeCheck(checkLiteral, n.Location, literals(head.Value)...)
	case *ast.Term:
		switch v := n.Value.(type) {
		case *ast.ArrayComprehension:
			return sizeCheck(checkCollected, n.Location, v.Term)
		case *ast.SetComprehension:
			return sizeCheck(checkCollected, n.Location, v.Term)
		case *ast.ObjectComprehension:
			return sizeCheck(checkCollected, n.Location, v.Key, v.Value)
		}
	}
	return nil
}

// literalsOf returns the literals that are complete before expr runs, and those that are complete after.
func literalsOf(c *ast.Compiler, expr *ast.Expr) (used, unified []*ast.Term) {
	for _, with := range expr.With {
		used = append(used, literals(with.Value)...)
	}
	switch {
	case expr.IsEquality():
		if !expr.Negated {
			unified = literals(expr.Operands()...)
		}
	case expr.IsCall() && !makesText[expr.Operator().String()]:
		operands := expr.Operands()
		arity := min(max(c.GetArity(expr.Operator()), 0), len(operands))
		used = append(used, literals(operands[:arity]...)...)
	}
	return used, unified
}

func literals(terms ...*ast.Term) (found []*ast.Term) {
	for _, term := range terms {
		if len(partsOf(term)) > 0 {
			found = append(found, term)
		}
	}
	return found
}

// partsOf returns what an array, set or object holds directly.
func partsOf(term *ast.Term) (parts []*ast.Term) {
	if term == nil {
		return nil
	}
	switch v := term.Value.(type) {
	case ast.Object:
		v.Foreach(func(key, member *ast.Term) { parts = append(parts, key, member) })
	case interface{ Foreach(func(*ast.Term)) }:
		v.Foreach(func(element *ast.Term) { parts = append(parts, element) })
	}
	return parts
}

// variablesIn lists each occurrence of a variable in nested literals.
func variablesIn(terms []*ast.Term) (found []*ast.Term) {
	for _, term := range terms {
		if _, ok := term.Value.(ast.Var); ok {
			found = append(found, term)
		} else if !term.IsGround() {
			found = append(found, variablesIn(partsOf(term))...)
		}
	}
	return found
}

// sizeCheck returns nil if the terms are constant.
func sizeCheck(name string, location *ast.Location, terms ...*ast.Term) *ast.Expr {
	switch variables := variablesIn(terms); len(variables) {
	case 0:
		return nil
	case 1:
		return privateCall(name, location, variables[0])
	default:
		return privateCall(name, location, ast.ArrayTerm(variables...))
	}
}

func builtinCheckLiteral(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	if sizeOf(operands[0].Value, MaxLiteralBytes) > MaxLiteralBytes {
		return halt(call, fmt.Sprintf("the value would be larger than %d MiB; a part counts each time it occurs", MaxLiteralBytes>>20))
	}
	return yield(nil)
}

func builtinCheckCollected(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	total := call.Context.Value(collectedKey{}).(*int)
	if *total += sizeOf(operands[0].Value, MaxCollectedBytes-*total); *total > MaxCollectedBytes {
		return halt(call, fmt.Sprintf("the rule collects more than %d MiB; loop over less, or keep smaller values", MaxCollectedBytes>>20))
	}
	return yield(nil)
}
