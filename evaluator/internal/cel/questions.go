package cel

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// maxFollowed bounds the search for literals, since each variable can double the number of ways to reach one.
const maxFollowed = 5000

// questionFaults finds the mistakes in the literal parts of a counts rule.
func (p *program) questionFaults() []*policy.Error {
	f := &literalFinder{variables: p.variables}
	var results []policy.Literal
	if p.value != nil {
		results = f.ofExpression(p.value)
	}
	for _, q := range p.questions {
		results = append(results, mapOf(q.name, q.ask.pos, f.ofExpression(q.ask)))
	}
	var faults []*policy.Error
	for _, result := range results {
		faults = append(faults, policy.QuestionFaults(result)...)
	}
	return faults
}

// literalFinder follows a value back through conditions, loops and variables to where it is spelled out.
type literalFinder struct {
	variables *variables
	followed  int
}

func (f *literalFinder) ofExpression(x *expression) []policy.Literal {
	return f.of(x, x.checked.Expr())
}

// of returns the literals that e can stand for.
func (f *literalFinder) of(x *expression, e ast.Expr) []policy.Literal {
	f.followed++
	if f.followed > maxFollowed {
		return nil
	}
	pos := x.site(e.ID()).pos()
	switch e.Kind() {
	case ast.LiteralKind:
		switch value := e.AsLiteral().Value().(type) {
		case bool, int64, float64, string:
			return []policy.Literal{{Pos: pos, Scalar: value}}
		}
	case ast.ListKind:
		list := policy.Literal{Pos: pos}
		for _, item := range e.AsList().Elements() {
			list.Items = append(list.Items, f.of(x, item)...)
		}
		return []policy.Literal{list}
	case ast.MapKind:
		literal := policy.Literal{Pos: pos}
		for _, entry := range e.AsMap().Entries() {
			literal.Fields = append(literal.Fields, f.entry(x, entry.AsMapEntry().Key(), entry.AsMapEntry().Value()).Fields...)
		}
		return []policy.Literal{literal}
	case ast.IdentKind:
		if i, ok := f.variables.index[e.AsIdent()]; ok {
			return f.ofExpression(f.variables.list[i])
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		if loop.Result().AsIdent() == loop.AccuVar() {
			return slices.Concat(f.of(x, loop.AccuInit()), f.of(x, loop.LoopStep()))
		}
		return f.of(x, loop.Result())
	case ast.CallKind:
		return f.ofCall(x, e.AsCall())
	}
	return nil
}

func (f *literalFinder) ofCall(x *expression, call ast.CallExpr) []policy.Literal {
	const mapInsert = "cel.@mapInsert" // the step of transformMap and transformMapEntry
	args := call.Args()
	switch name := call.FunctionName(); {
	case name == "dyn":
		return f.of(x, args[0])
	case name == operators.Conditional:
		return slices.Concat(f.of(x, args[1]), f.of(x, args[2]))
	case name == operators.Add:
		both := slices.Concat(f.of(x, args[0]), f.of(x, args[1]))
		return slices.DeleteFunc(both, func(part policy.Literal) bool { return part.Scalar != nil })
	case name == mapInsert && len(args) == 2:
		return f.of(x, args[1])
	case name == mapInsert:
		return []policy.Literal{f.entry(x, args[1], args[2])}
	}
	return nil
}

func (f *literalFinder) entry(x *expression, key, value ast.Expr) policy.Literal {
	return mapOf(textOf(key.AsLiteral()), x.site(key.ID()).pos(), f.of(x, value))
}

// mapOf returns a map with one key, which has any of values.
func mapOf(name string, pos policy.Pos, values []policy.Literal) policy.Literal {
	return policy.Literal{Pos: pos, Fields: policy.FieldsOf(name, pos, values)}
}
