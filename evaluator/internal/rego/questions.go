package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// maxFollowed bounds the search for literals, since each function can double the number of ways to reach one.
const maxFollowed = 5000

// questionFaults finds the mistakes in the literal parts of the definitions of counts.
func questionFaults(c *ast.Compiler, rules []*ast.Rule) (faults []*policy.Error) {
	f := &literalFinder{compiler: c}
	for _, result := range f.ofRules(rules) {
		faults = append(faults, policy.QuestionFaults(result)...)
	}
	return faults
}

// literalFinder follows a value back through variables, rules and functions to where it is spelled out.
// It works on compiled rules, where each call is an expression of its own that names its result last.
type literalFinder struct {
	compiler *ast.Compiler
	followed int
}

func (f *literalFinder) ofRules(rules []*ast.Rule) (literals []policy.Literal) {
	for _, rule := range withoutElse(rules) {
		for branch := rule; branch != nil; branch = branch.Else {
			literals = append(literals, f.ofBranch(branch)...)
		}
	}
	return literals
}

// ofBranch returns the value of the document that the first name in the rule's head names.
func (f *literalFinder) ofBranch(rule *ast.Rule) []policy.Literal {
	pos := posOf(rule.Location)
	var values []policy.Literal
	if rule.Head.RuleKind() == ast.MultiValue {
		values = []policy.Literal{{Pos: pos, Items: f.of(rule.Head.Key, rule.Body, pos)}}
	} else {
		values = f.of(rule.Head.Value, rule.Body, pos)
	}
	if len(rule.Head.Args) > 0 {
		return values
	}
	for _, key := range slices.Backward(rule.Head.Ref()[1:]) {
		values = []policy.Literal{{Pos: pos, Fields: fieldsOf(key, values, pos)}}
	}
	return values
}

// of returns the literals that a term of body can stand for.
func (f *literalFinder) of(term *ast.Term, body ast.Body, near policy.Pos) []policy.Literal {
	f.followed++
	if f.followed > maxFollowed {
		return nil
	}
	literal := policy.Literal{Pos: posOr(term.Location, near)}
	addItem := func(item *ast.Term) { literal.Items = append(literal.Items, f.of(item, body, literal.Pos)...) }
	addField := func(key, value *ast.Term) {
		literal.Fields = append(literal.Fields, fieldsOf(key, f.of(value, body, literal.Pos), literal.Pos)...)
	}
	switch value := term.Value.(type) {
	case ast.String, ast.Boolean, ast.Number:
		literal.Scalar, _ = toResult(value) // a number out of range stays unknown
	case *ast.Array:
		value.Foreach(addItem)
	case ast.Set:
		value.Foreach(addItem)
	case ast.Object:
		value.Foreach(addField)
	case *ast.ArrayComprehension:
		body = slices.Concat(value.Body, body)
		addItem(value.Term)
	case *ast.SetComprehension:
		body = slices.Concat(value.Body, body)
		addItem(value.Term)
	case *ast.ObjectComprehension:
		body = slices.Concat(value.Body, body)
		addField(value.Key, value.Value)
	case ast.Var:
		return f.ofVariable(term, body, literal.Pos)
	case ast.Ref:
		return f.ofRules(f.wholeRules(value))
	}
	return []policy.Literal{literal}
}

// wholeRules returns the rules that ref names, unless it names only a part of a document, such as a.b.
func (f *literalFinder) wholeRules(ref ast.Ref) []*ast.Rule {
	return slices.DeleteFunc(slices.Clone(f.compiler.GetRulesExact(ref)), func(rule *ast.Rule) bool {
		return len(rule.Head.Args) == 0 && len(ref) != len(rule.Module.Package.Path)+1
	})
}

func (f *literalFinder) ofVariable(variable *ast.Term, body ast.Body, near policy.Pos) []policy.Literal {
	for i, expr := range body {
		if !expr.IsCall() || expr.Negated || len(expr.With) > 0 || len(expr.Operands()) == 0 {
			continue
		}
		operands := expr.Operands()
		last := len(operands) - 1
		others := slices.Concat(body[:i], body[i+1:])
		switch {
		case expr.IsEquality() && operands[0].Equal(variable):
			return f.of(operands[1], others, near)
		case !operands[last].Equal(variable):
		case expr.IsEquality():
			return f.of(operands[0], others, near)
		case f.compiler.GetArity(expr.Operator()) == last:
			return f.ofCall(expr.Operator(), operands[:last], others, near)
		}
	}
	return nil
}

func (f *literalFinder) ofCall(function ast.Ref, args []*ast.Term, body ast.Body, near policy.Pos) (literals []policy.Literal) {
	switch function.String() {
	case ast.ObjectUnion.Name, ast.ArrayConcat.Name:
		return slices.Concat(f.of(args[0], body, near), f.of(args[1], body, near))
	case ast.ObjectUnionN.Name:
		for _, list := range f.of(args[0], body, near) {
			literals = append(literals, list.Items...)
		}
		return literals
	}
	return f.ofRules(f.wholeRules(function))
}

func fieldsOf(key *ast.Term, values []policy.Literal, near policy.Pos) []policy.LiteralField {
	name, _ := key.Value.(ast.String)
	return policy.FieldsOf(string(name), posOr(key.Location, near), values)
}
