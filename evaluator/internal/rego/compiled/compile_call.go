package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// call compiles a call. Its last operand may be a term for the result; otherwise the result must not be false.
func (c *compiler) call(operator ast.Ref, operands []*ast.Term) {
	if operator[0].Equal(ast.DefaultRootDocument) {
		c.callInRego(operator, operands)
		return
	}
	switch name := operator.String(); {
	case slices.Contains(c.SizeChecks, name):
	case name == c.RecordKey || name == c.RecordPath:
		key, mayBePath := c.out.use(c.term(operands[0])), name == c.RecordPath
		c.out.emit(func(next step) step {
			return func(m *machine, rows column.Rows) bool {
				return m.proceed(next, m.recordKeys(m.get(key), mayBePath, rows))
			}
		})
	case c.Guarded[name].Func != nil:
		c.callBuiltin(c.Guarded[name].Name, c.Guarded[name].Func, operands)
	default:
		c.callBuiltin(name, topdown.GetBuiltin(name), operands)
	}
}

// LeavesToOPA reports whether compiled code calls OPA's own implementation for an expression's operator.
func (o Options) LeavesToOPA(expr *ast.Expr) bool {
	if !expr.IsCall() || expr.IsEquality() {
		return false
	}
	name := expr.Operator().String()
	if slices.Contains(o.SizeChecks, name) || name == o.RecordKey || name == o.RecordPath {
		return false
	}
	if guarded, is := o.Guarded[name]; is {
		name = guarded.Name
	}
	_, isNative := natives[name]
	return !isNative && ast.BuiltinMap[name] != nil
}

func (c *compiler) callInRego(operator ast.Ref, operands []*ast.Term) {
	node := c.rules.RuleTree.Find(operator)
	if node == nil || len(node.Values) == 0 {
		c.out.refuse("a call of %v", operator)
	}
	arity := len(node.Values[0].Head.Args)
	result := c.callFunction(node, operator, c.terms(operands[:arity]))
	if len(operands) == arity {
		c.out.requireTruthy(result)
		return
	}
	// OPA would try only the definitions whose value unifies with anything else.
	if _, isVariable := operands[arity].Value.(ast.Var); !isVariable || !c.isPattern(operands[arity]) {
		c.out.refuse("a function's result given as its last argument")
	}
	hasBranches := func(rule *ast.Rule) bool { return rule.Default || rule.Else != nil }
	if c.bindsKey(operands[arity]) && slices.ContainsFunc(node.Values, hasBranches) {
		c.out.definedRule().keyUse |= keyAsResult
	}
	c.match(operands[arity], result)
}

func (c *compiler) terms(terms []*ast.Term) []source {
	sources := make([]source, len(terms))
	for i, term := range terms {
		sources[i] = c.term(term)
	}
	return sources
}

func (c *compiler) callBuiltin(name string, implementation topdown.BuiltinFunc, operands []*ast.Term) {
	declared := ast.BuiltinMap[name]
	if declared == nil || implementation == nil || declared.Relation ||
		declared.Nondeterministic && declared != ast.NowNanos {
		c.out.refuse("the built-in %s", name)
	}
	arity := declared.Decl.Arity()
	b := &builtin{name: name, native: natives[name], stock: stock(implementation, c.out.location)}
	args := c.terms(operands[:arity])
	b.onPod = classOf(args)&onPod != 0
	b.keepsNothing = types.Compare(declared.Decl.Result(), types.S) == 0
	if declared == ast.RegexMatch {
		b.native = matchingPattern()
	}
	if declared == ast.GlobMatch {
		b.testAfresh = screening(globStart)
	}
	if declared == ast.NowNanos {
		b, args = nanoseconds, []source{c.reference(ast.InputRootRef.Append(ast.StringTerm("now")))}
	}
	if declared == ast.InternalPrint { // it has nowhere to print to, but its limit of size holds
		c.out.program.Prints = true
		b.native = native{many: alwaysTrue}
	}
	if declared == ast.ObjectGet {
		args[0] = narrowInput(args[0], operands[1])
	}
	if len(operands) == arity {
		c.out.require(b, args...)
	} else {
		c.match(operands[arity], c.out.apply(b, args...))
	}
}

func classOf(sources []source) (all class) {
	for _, s := range sources {
		all |= s.class
	}
	return all
}

// arguments is the operands of one call, and a run of registers to pass them in.
type arguments struct {
	sources []*source
	first   int
	class   class
}

func (e *emitter) arguments(sources []source) *arguments {
	args := &arguments{first: e.program.sizes.registers, class: classOf(sources)}
	for _, s := range sources {
		args.sources = append(args.sources, e.use(s))
		e.newRegister(0)
	}
	return args
}

func (a *arguments) load(m *machine) []value.Value {
	values := m.registers[a.first : a.first+len(a.sources)]
	for i, s := range a.sources {
		values[i] = m.get(s)
	}
	return values
}

// onlyNode reports whether each value is a term or a constant, so that the result is worth keeping for later pods.
func (a *arguments) onlyNode(values []value.Value) bool {
	anyTerm := false
	for i, v := range values {
		_, isTerm := v.Varying().(*termRef)
		if !isTerm && a.sources[i].class != 0 {
			return false
		}
		anyTerm = anyTerm || isTerm
	}
	return anyTerm
}

// require continues on the rows on which a built-in's result is defined and not false.
func (e *emitter) require(b *builtin, sources ...source) {
	if classOf(sources) == 0 {
		e.requireTruthy(e.apply(b, sources...))
		return
	}
	args := e.arguments(sources)
	e.emit(func(next step) step {
		return func(m *machine, rows column.Rows) bool { return m.proceed(next, m.whereTrue(b, args.load(m), rows)) }
	})
}

// apply emits a call of a built-in, and returns where its result is.
func (e *emitter) apply(b *builtin, sources ...source) source {
	args := e.arguments(sources)
	out := e.newRegister(args.class &^ unsorted)
	if b.name == ast.ObjectGet.Name {
		out.class = lookUpClass(sources[0], out.class)
	}
	return e.emitValue(out, func(next step) step {
		return func(m *machine, rows column.Rows) bool {
			values := args.load(m)
			if m.batch != nil && args.onlyNode(values) {
				if r, ok := m.terms.derive(b, values); ok {
					m.registers[out.register] = value.OfVarying(r)
					return m.proceed(next, m.terms.whereDefined(r, rows))
				}
			}
			if m.batch != nil && b.test != nil && slices.ContainsFunc(values, value.Value.Varies) {
				if held, ok := b.test(&m.calculator, values, rows); ok {
					m.registers[out.register] = m.scratch.ofHeld(held, rows)
					return next(m, rows)
				}
			}
			m.registers[out.register], rows = m.apply(b, values, rows)
			return m.proceed(next, rows)
		}
	})
}

// ofHeld returns the boolean that is true on held, a part of rows.
func (sc *scratch) ofHeld(held, rows column.Rows) value.Value {
	if len(held) == 0 || len(held) == len(rows) {
		return value.OfBool(len(held) > 0)
	}
	return value.OfVarying(&flags{sc.space, fill(fill(sc.newInts(), rows, 0), held, 1)})
}
