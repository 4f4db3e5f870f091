package compiled

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// document compiles the value of a rule, or the object of all the rules below a path.
func (c *compiler) document(node *ast.TreeNode, path ast.Ref) source {
	if len(node.Values) > 0 {
		return c.rule(node, path)
	}
	var bodies []func(*function)
	for _, key := range node.Sorted {
		child, name := node.Child(key), ast.NewTerm(key)
		if child.Hide || !ast.IsConstant(key) {
			c.out.refuse("a reference to this package as a whole")
		}
		if len(child.Values) == 0 || len(child.Values[0].Head.Args) == 0 {
			bodies = append(bodies, func(f *function) { c.out.yieldItem(f, c.term(name), c.document(child, path.Append(name))) })
		}
	}
	return c.collection(value.Object, bodies...)
}

func (c *compiler) rule(node *ast.TreeNode, path ast.Ref) source {
	f := c.function(node, path, nil)
	index, known := c.ruleIndexes[f]
	if !known {
		index = c.out.program.sizes.rules
		c.ruleIndexes[f] = index
		c.out.program.sizes.rules++
	}
	out := c.out.newRegister(f.reads)
	result := c.out.emitClosureValue(out, &closure{function: f}, func(next step) step {
		return func(m *machine, rows column.Rows) bool {
			return m.forEachValue(m.ruleResult(f, index, rows), rows, out.register, next)
		}
	})
	result.class |= f.yields
	if f.collects != value.Undefined {
		result.filledBy = f
	}
	return result
}

// callFunction compiles a call of a function that is written in Rego.
func (c *compiler) callFunction(node *ast.TreeNode, path ast.Ref, args []source) source {
	f := c.function(node, path, args)
	ran := &closure{function: f}
	sources := make([]*source, len(args))
	for i, arg := range args {
		sources[i] = c.out.use(arg)
		ran.outer |= arg.class
		if arg.register >= 0 {
			ran.constants = append(ran.constants, arg.register)
		}
	}
	out := c.out.newRegister((f.reads | ran.outer) &^ unsorted)
	result := c.out.emitClosureValue(out, ran, calling(f, sources, out.register))
	result.class |= f.yields
	return result
}

// calling returns the operation that calls f, and runs the rest of the body for each of its values.
func calling(f *function, args []*source, out int) operation {
	return func(next step) step {
		return func(m *machine, rows column.Rows) bool {
			m.guard.spend(1)
			for i, arg := range args {
				m.registers[f.parameters[i]] = m.get(arg)
			}
			var room [2]alternative
			for _, a := range m.call(f, rows, room[:0]) {
				m.registers[out] = a.value
				if next(m, a.rows) {
					return true
				}
			}
			return false
		}
	}
}

// function compiles all the definitions at a path, once for each class of the arguments.
func (c *compiler) function(node *ast.TreeNode, path ast.Ref, args []source) *function {
	classes := make([]class, len(args))
	for i, arg := range args {
		classes[i] = arg.class | onTurn
	}
	name := fmt.Sprintf("%s %d", path, classes)
	f, known := c.functions[name]
	if !known {
		c.functions[name] = nil
		f = c.compileFunction(node, path, classes)
		c.functions[name] = f
	}
	if f == nil {
		c.out.refuse("a rule that refers to its own package")
	}
	c.out.note(f.reads, f.loopsData)
	return f
}

func (c *compiler) compileFunction(node *ast.TreeNode, path ast.Ref, classes []class) *function {
	f := c.out.newFunction(c.formOf(node, path, len(classes)))
	// The index lists the definitions in the order in which OPA tries them.
	all, err := c.rules.RuleIndex(path).AllRules(nil)
	if err != nil {
		c.out.refuse("this rule")
	}
	f.stopsEarly = f.collects == value.Undefined && all.EarlyExit && haveOneValue(all.Rules)
	if len(all.Rules) > 1 && f.collects == value.Undefined {
		f.branches = c.out.newFunction(value.Undefined).result
	}
	c.define(f, func() {
		parameters := make([]source, len(classes))
		for i, of := range classes {
			parameters[i] = c.out.newRegister(of)
			f.parameters = append(f.parameters, parameters[i].register)
		}
		for _, rule := range all.Rules {
			choice := f.result
			if rule.Else != nil {
				choice = f.branches
			}
			var branches []step
			for ; rule != nil; rule = rule.Else {
				branches = append(branches, c.definition(f, choice, rule, parameters))
			}
			f.definitions = append(f.definitions, branches)
		}
		if all.Default != nil {
			f.fallback = c.definition(f, f.result, all.Default, parameters)
		}
	})
	return f
}

// formOf returns the kind of collection that the rules at a path fill, or Undefined if they have one value.
func (c *compiler) formOf(node *ast.TreeNode, path ast.Ref, arity int) value.Kind {
	var forms []value.Kind
	for _, rule := range node.Values {
		keys, isSet := len(rule.Ref())-len(path), rule.Head.RuleKind() == ast.MultiValue
		form := value.Undefined
		switch {
		case keys == 0 && isSet:
			form = value.Set
		case keys == 1 && !isSet:
			form = value.Object
		}
		if form == value.Undefined && keys != 0 || len(node.Children) > 0 || len(rule.Head.Args) != arity ||
			form != value.Undefined && (rule.Default || rule.Else != nil) {
			c.out.location = rule.Location
			c.out.refuse("a rule head with a variable before its last key, or that mixes fixed and computed keys")
		}
		forms = append(forms, form)
	}
	if len(slices.Compact(forms)) > 1 {
		c.out.refuse("a rule whose definitions have different forms")
	}
	return forms[0]
}

func haveOneValue(rules []*ast.Rule) bool {
	for _, rule := range rules {
		for ; rule != nil; rule = rule.Else {
			if !ast.IsConstant(rule.Head.Value.Value) || !rule.Head.Value.Equal(rules[0].Head.Value) {
				return false
			}
		}
	}
	return true
}

func (c *compiler) definition(f *function, choice int, rule *ast.Rule, parameters []source) step {
	return c.body(func() {
		c.out.location = rule.Location
		for i, parameter := range parameters {
			c.match(rule.Head.Args[i], parameter)
		}
		switch ref := rule.Head.Ref(); f.collects {
		case value.Set:
			c.headKey = rule.Head.Key
		case value.Object:
			c.headKey = ref[len(ref)-1]
		}
		c.expressions(rule.Body)
		switch f.collects {
		case value.Set:
			c.yieldTerms(f, nil, c.headKey)
		case value.Object:
			c.yieldTerms(f, c.headKey, rule.Head.Value)
		default:
			c.out.yieldValue(f, choice, c.term(rule.Head.Value))
		}
	})
}
