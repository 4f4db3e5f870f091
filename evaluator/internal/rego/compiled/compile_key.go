package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// keyUse says where the body of a multi-value rule gets the rule's key from.
//
// Compiled code builds the whole of such a rule, and looks a key up in it. OPA instead runs the body with the key
// filled in, which can give a member that the whole does not have. Those look-ups are left to OPA.
type keyUse uint8

const (
	// keyInData is a loop over data, where OPA takes "1" for the index 1, and 1 for the key "1".
	keyInData keyUse = 1 << iota
	// keyAsResult is the result of a function with else or default. OPA skips the branches that have another value.
	keyAsResult
)

// bindsKey reports whether a pattern gives a value to a variable in the key of the rule that is being compiled.
func (c *compiler) bindsKey(pattern *ast.Term) bool {
	if c.headKey == nil {
		return false
	}
	for name := range pattern.Vars().Intersect(c.headKey.Vars()) {
		if c.isPattern(ast.NewTerm(name)) {
			return true
		}
	}
	return false
}

// passKey guards the look-up of a key in a multi-value rule.
func (c *compiler) passKey(rule *function, key *ast.Term) {
	_, isVariable := key.Value.(ast.Var)
	switch {
	case rule.keyUse == 0:
	case isVariable && c.isPattern(key):
		if c.bindsKey(key) {
			c.out.definedRule().keyUse |= rule.keyUse
		}
	case rule.keyUse&keyAsResult != 0:
		c.out.refuse("a look-up in a rule whose keys come from a function with else or default")
	case c.isPattern(key):
		c.out.refuse("a pattern as the key of a rule that loops over data")
	default:
		c.out.require(hasOneMeaning, c.term(key))
	}
}

// hasOneMeaning holds for a key in which nothing could be taken for both a number and a string. It declines others.
var hasOneMeaning = &builtin{name: ":key", native: native{one: func(args []value.Value) (value.Value, bool) {
	return value.True, !holdsNumeral(args[0])
}}}

func holdsNumeral(v value.Value) bool {
	if v.Kind() == value.String {
		_, isIndex := util.Atoi(v.Text())
		return isIndex
	}
	if !v.IsCollection() {
		return v.IsNumber() || v.Kind() == value.Big
	}
	return slices.ContainsFunc(v.Items(), holdsNumeral)
}
