package rego

import (
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// document resolves the start of a reference into data, and returns the keys that remain.
func (a *analysis) document(s *scope, ref ast.Ref) (value, ast.Ref) {
	known := ast.Ref{ref[0]}
	for _, key := range ref[1:] {
		if !ast.IsConstant(key.Value) {
			break
		}
		known = append(known, key)
	}
	rules := slices.DeleteFunc(a.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true}),
		func(rule *ast.Rule) bool { return len(rule.Head.Args) > 0 })
	rules = withoutElse(rules)
	if path, ok := onePath(rules); ok && known.HasPrefix(path) {
		return a.definitions(s.with, rules, nil), ref[len(path):]
	}
	inRule := false
	for _, rule := range rules {
		a.whole(a.definitions(s.with, []*ast.Rule{rule}, nil))
		inRule = inRule || known.HasPrefix(rule.Module.Package.Path.Append(ast.StringTerm(ruleName(rule))))
	}
	if inRule {
		return value{}, ref[1:]
	}
	base := place{data: true, lenient: len(rules) > 0 || s.with.mocks}
	for _, module := range a.compiler.Modules {
		if module.Package.Path.HasPrefix(known) { // even a package without rules is a key
			a.modules[module], base.lenient = true, true
		}
	}
	v := value{places: []place{base}}
	if len(known) == len(ref) && base.lenient {
		defer func() { a.whole(v) }() // OPA merges it with the rules' values
		for _, key := range ref[1:] {
			v = a.member(v, value{constant: key.Value}, nil)
		}
		return value{}, nil
	}
	return v, ref[1:]
}

// withoutElse keeps the first rule of each else chain, in the order of the source.
func withoutElse(rules []*ast.Rule) []*ast.Rule {
	later := map[*ast.Rule]bool{}
	for _, rule := range rules {
		later[rule.Else] = true
	}
	rules = slices.DeleteFunc(slices.Clone(rules), func(rule *ast.Rule) bool { return later[rule] })
	slices.SortStableFunc(rules, func(x, y *ast.Rule) int { return x.Location.Compare(y.Location) })
	return rules
}

// onePath returns the path of rules that all define one complete document.
func onePath(rules []*ast.Rule) (path ast.Ref, ok bool) {
	for _, rule := range rules {
		own := rule.Module.Package.Path.Extend(rule.Head.Ref())
		if rule.Head.RuleKind() != ast.SingleValue || !own.IsGround() || path != nil && !path.Equal(own) {
			return nil, false
		}
		path = own
	}
	return path, path != nil
}

// definitions returns the value of a rule or function.
func (a *analysis) definitions(with modifiers, rules []*ast.Rule, args []value) (result value) {
	rules = withoutElse(rules)
	rivals := 0
	for i, rule := range rules {
		v := a.chain(with, rule, args)
		if i > 0 {
			v = either(result, v)
		}
		if result = a.bounded(v); !rule.Default {
			rivals++
		}
	}
	if with.mocks {
		result.constant = nil
	}
	if rivals > 1 { // OPA compares their values, and fails if they differ
		a.whole(result)
		return result.withoutPlaces()
	}
	return result
}

// chain returns the value of one definition and its else branches.
func (a *analysis) chain(with modifiers, rule *ast.Rule, args []value) (result value) {
	if a.results[rule] == nil {
		a.results[rule], a.modules[rule.Module] = map[string]value{}, true
	}
	seen, context := a.results[rule], describeContext(with, args)
	if _, ok := seen[context]; !ok && len(seen) >= maxContexts {
		for _, arg := range args {
			a.whole(arg)
		}
		// Assuming mocks is always sound, and leaves the real input in view.
		with, args = modifiers{mocks: with.mocks || len(with.input) > 0}, make([]value, len(args))
		context = describeContext(with, args)
	}
	if known, ok := seen[context]; ok {
		return known
	}
	seen[context] = value{} // the compiler refuses recursion, but not through a mock
	result = a.branch(with, rule, args)
	for next := rule.Else; next != nil; next = next.Else {
		result = a.bounded(either(result, a.branch(with, next, args)))
	}
	seen[context] = result
	return result
}

func describeContext(with modifiers, args []value) string {
	var b strings.Builder
	fmt.Fprint(&b, with.mocks, with.input)
	for _, arg := range args {
		arg.describe(&b)
	}
	return b.String()
}

func (a *analysis) branch(with modifiers, rule *ast.Rule, args []value) value {
	s, head := newScope(with), rule.Head
	for i, arg := range args {
		a.match(s, head.Args[i], arg)
	}
	a.body(s, rule.Body)
	for _, key := range head.Ref()[1:] {
		a.whole(a.term(s, key))
	}
	if head.Key != nil {
		a.whole(a.term(s, head.Key))
	}
	if head.Value == nil {
		return value{}
	}
	v := a.term(s, head.Value)
	if s.iterates { // OPA compares the values of all solutions
		a.whole(v)
		return v.withoutPlaces()
	}
	return v
}
