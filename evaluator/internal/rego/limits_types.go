package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// MaxSpelledValues bounds the values in a literal once the variables and rules
// that it names are written out. OPA's type checker walks all of them.
const MaxSpelledValues = 1_000_000

// extent estimates a type: at index d, the most values in any one part d levels down.
type extent []int

func (e extent) size() int {
	if len(e) == 0 {
		return 1
	}
	return e[0]
}

func (e extent) down(levels int) extent { return e[min(levels, len(e)):] }

func widest(a, b extent) extent {
	if len(a) < len(b) {
		a, b = b, a
	}
	if len(b) > 0 {
		a = slices.Clone(a)
	}
	for d, size := range b {
		a[d] = max(a[d], size)
	}
	return a
}

func enclose(parts ...extent) extent {
	size, below := 1, extent(nil)
	for _, part := range parts {
		size, below = min(size+part.size(), MaxSpelledValues+1), widest(below, part)
	}
	return append(extent{size}, below...)
}

// typeSizer follows the type checker through the rules, with sizes for types.
type typeSizer struct {
	compiler  *ast.Compiler
	rules     map[*ast.Rule]extent
	variables map[ast.Var]extent // of the current rule
	tooLarge  bool
}

// checkTypeSizes refuses chains such as b := [a, a]; c := [b, b] before the type checker meets them.
func checkTypeSizes(c *ast.Compiler) error {
	sorted, _ := c.Graph.Sort() // empty if there is recursion, which OPA reports
	s := typeSizer{compiler: c, rules: map[*ast.Rule]extent{}}
	for _, node := range sorted {
		rule := node.(*ast.Rule)
		if s.rule(rule).size() > MaxSpelledValues || s.tooLarge {
			return posOf(rule.Location).Errorf("a value nests others until it has more than %d parts", MaxSpelledValues)
		}
	}
	return nil
}

// rule covers one definition and its else branches.
func (s *typeSizer) rule(rule *ast.Rule) extent {
	if e, known := s.rules[rule]; known || rule == nil {
		return e
	}
	outer := s.variables
	defer func() { s.variables = outer }()
	s.rules[rule], s.variables = nil, map[ast.Var]extent{}
	s.body(rule.Body)
	if rule.Head.RuleKind() == ast.MultiValue {
		s.rules[rule] = enclose(s.term(rule.Head.Key))
	} else {
		s.rules[rule] = anyOf([]extent{s.term(rule.Head.Value), s.rule(rule.Else)})
	}
	return s.rules[rule]
}

func (s *typeSizer) body(body ast.Body) {
	for _, expr := range body {
		switch operands := expr.Operands(); {
		case expr.IsEquality() && len(operands) == 2:
			left, right := s.term(operands[0]), s.term(operands[1])
			s.bind(operands[0], right)
			s.bind(operands[1], left)
		case expr.IsCall():
			for _, operand := range operands {
				s.term(operand)
			}
			if operator := expr.Operator(); len(operands) > 0 && len(operands) > s.compiler.GetArity(operator) {
				s.bind(operands[len(operands)-1], s.ref(operator))
			}
		default:
			if every, ok := expr.Terms.(*ast.Every); ok {
				s.bind(every.Value, s.term(every.Domain).down(1))
			}
			for _, inner := range bodiesOf(expr) {
				s.body(*inner)
			}
		}
	}
}

func (s *typeSizer) bind(pattern *ast.Term, e extent) {
	if name, ok := pattern.Value.(ast.Var); ok && s.variables[name] == nil {
		s.variables[name] = e
	} else if !pattern.IsGround() {
		for _, part := range partsOf(pattern) {
			s.bind(part, e.down(1))
		}
	}
}

func (s *typeSizer) term(term *ast.Term) (e extent) {
	parts := partsOf(term)
	for _, body := range bodiesOf(term) {
		s.body(*body)
	}
	switch v := term.Value.(type) {
	case ast.Var:
		return s.variables[v]
	case ast.Ref:
		return s.ref(v)
	case *ast.ArrayComprehension:
		parts = []*ast.Term{v.Term}
	case *ast.SetComprehension:
		parts = []*ast.Term{v.Term}
	case *ast.ObjectComprehension:
		parts = []*ast.Term{v.Key, v.Value}
	}
	if len(parts) == 0 {
		return nil
	}
	extents := make([]extent, len(parts))
	for i, part := range parts {
		extents[i] = s.term(part)
	}
	e = enclose(extents...)
	s.tooLarge = s.tooLarge || e.size() > MaxSpelledValues
	return e
}

func (s *typeSizer) ref(ref ast.Ref) extent {
	if !ref.HasPrefix(ast.DefaultRootRef) {
		return s.term(ref[0]).down(len(ref) - 1)
	}
	var options []extent
	for _, rule := range withoutElse(s.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true})) {
		if below := len(ref) - len(rule.Module.Package.Path) - len(rule.Head.Ref()); below >= 0 {
			options = append(options, s.rule(rule).down(below))
		} else { // the rule is one member of the value
			options = append(options, enclose(s.rule(rule)))
		}
	}
	return anyOf(options)
}

// anyOf adds up alternatives. Those that only pass on one value have one type, and count once.
func anyOf(options []extent) (sum extent) {
	seen := map[*int]bool{}
	for _, option := range options {
		if len(option) == 0 || seen[&option[0]] {
			continue
		}
		seen[&option[0]] = true
		if len(option) > len(sum) {
			sum, option = option, sum
		}
		if len(option) > 0 {
			sum = slices.Clone(sum)
		}
		for d, size := range option {
			sum[d] = min(sum[d]+size, MaxSpelledValues+1)
		}
	}
	return sum
}
