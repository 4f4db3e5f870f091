package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// orderings collects a rule's uses of <, <=, > and >= of which something is known about both sides.
type orderings struct {
	found []policy.Ordering
	// tested holds the operands whose type the rule asks for. It may order each only where the type is right.
	tested []policy.Operand
}

// noteCall looks at a call of a built-in.
func (o *orderings) noteCall(name string, args []value, pos policy.Pos) {
	switch name {
	case ast.IsNumber.Name, ast.IsString.Name, ast.TypeNameBuiltin.Name:
		if operand, known := args[0].operand(); known {
			o.tested = append(o.tested, operand)
		}
	case ast.LessThan.Name, ast.LessThanEq.Name, ast.GreaterThan.Name, ast.GreaterThanEq.Name:
		left, leftKnown := args[0].operand()
		right, rightKnown := args[1].operand()
		if leftKnown && rightKnown && (left.Kind != right.Kind || left.Kind == facts.Any) {
			o.found = append(o.found, policy.Ordering{Pos: pos, Left: left, Right: right})
		}
	}
}

// untested returns the orderings of operands whose type the rule takes for granted.
func (o *orderings) untested() []policy.Ordering {
	return slices.DeleteFunc(o.found, func(ordering policy.Ordering) bool {
		return slices.ContainsFunc(o.tested, func(tested policy.Operand) bool {
			return sameOperand(tested, ordering.Left) || sameOperand(tested, ordering.Right)
		})
	})
}

func sameOperand(a, b policy.Operand) bool {
	return a.Kind == b.Kind && a.Data == b.Data && slices.Equal(a.Path, b.Path)
}

// operand reports false unless v is sure to be a string, a number, or one place in params or data.
func (v value) operand() (policy.Operand, bool) {
	if v.source != nil {
		return *v.source, true
	}
	switch v.constant.(type) {
	case ast.String:
		return policy.Operand{Kind: facts.String}, true
	case ast.Number:
		return policy.Operand{Kind: facts.Float}, true
	}
	if len(v.places) != 1 || len(v.parts) > 0 || v.mixed || v.places[0].lenient {
		return policy.Operand{}, false
	}
	return v.places[0].operand()
}

func (p place) operand() (policy.Operand, bool) {
	switch {
	case p.is(facts.String):
		return policy.Operand{Kind: facts.String, Path: p.path}, true
	case p.is(facts.Int, facts.Float):
		return policy.Operand{Kind: facts.Float, Path: p.path}, true
	}
	isParam := len(p.path) > 0 && p.path[0] == facts.Step{Name: "params"}
	return policy.Operand{Kind: facts.Any, Data: p.data, Path: p.path}, p.data || isParam
}

// resultOf returns what is known of a built-in's result.
func resultOf(name string, args []value) value {
	var isNumber bool
	if builtin := ast.BuiltinMap[name]; builtin != nil {
		_, isNumber = builtin.Decl.Result().(types.Number)
	}
	if name == ast.Minus.Name { // which also takes sets
		isNumber = slices.ContainsFunc(args, func(arg value) bool {
			operand, _ := arg.operand()
			return operand.Kind == facts.Float
		})
	}
	if !isNumber {
		return value{}
	}
	return value{source: &policy.Operand{Kind: facts.Float}}
}
