package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// term emits what computes a term, and returns where the result is. The rest of the body runs only where that is
// defined.
func (c *compiler) term(term *ast.Term) source {
	if ast.IsConstant(term.Value) {
		return literal(value.OfTerm(term))
	}
	var parts []source
	add := func(part *ast.Term) { parts = append(parts, c.term(part)) }
	switch t := term.Value.(type) {
	case ast.Var:
		return c.reference(ast.Ref{term})
	case ast.Ref:
		return c.reference(t)
	case *ast.Array:
		t.Foreach(add)
		return c.construct(value.Array, nil, parts)
	case ast.Set:
		t.Foreach(add)
		return c.construct(value.Set, t.Slice(), parts)
	case ast.Object:
		t.Foreach(func(_, item *ast.Term) { add(item) })
		t.Foreach(func(key, _ *ast.Term) { add(key) })
		return c.construct(value.Object, t.Keys(), parts)
	case *ast.ArrayComprehension:
		return c.comprehension(value.Array, t.Body, nil, t.Term)
	case *ast.SetComprehension:
		return c.comprehension(value.Set, t.Body, nil, t.Term)
	case *ast.ObjectComprehension:
		return c.comprehension(value.Object, t.Body, t.Key, t.Value)
	}
	c.out.refuse("this kind of term")
	return source{}
}

// construct builds a literal that is not constant. keys holds an object's keys or a set's members, as written.
func (c *compiler) construct(kind value.Kind, keys []*ast.Term, parts []source) source {
	built := c.out.apply(constructors[kind], parts...)
	built.class |= classOf(parts) & unsorted
	if len(keys) > 1 && slices.ContainsFunc(keys, func(key *ast.Term) bool { return !ast.IsConstant(key.Value) }) {
		built.class |= unsorted
	}
	return built
}

func (c *compiler) comprehension(kind value.Kind, body ast.Body, key, item *ast.Term) source {
	return c.collection(kind, func(f *function) {
		location := c.out.location
		c.expressions(body)
		c.yieldTerms(f, key, item)
		c.out.location = location
	})
}

// yieldTerms ends a body that adds to a collection. key may be nil.
func (c *compiler) yieldTerms(f *function, key, item *ast.Term) {
	if key == nil {
		c.out.yieldItem(f, noKey, c.term(item))
	} else {
		c.out.yieldItem(f, c.term(key), c.term(item))
	}
}

// collection gathers what some bodies yield.
func (c *compiler) collection(kind value.Kind, bodies ...func(f *function)) source {
	f := c.out.newFunction(kind)
	ran := c.out.enclose(f, func() {
		for _, compile := range bodies {
			f.definitions = append(f.definitions, []step{c.body(func() { compile(f) })})
		}
	})
	out := c.out.newRegister((ran.reads | ran.outer) &^ unsorted)
	return c.out.emitClosureValue(out, ran, calling(f, nil, out.register))
}

func (c *compiler) reference(ref ast.Ref) source {
	var base source
	path, lookup := ref[1:], pathLookup
	switch name, isVariable := ref[0].Value.(ast.Var); {
	case ref[0].Equal(ast.InputRootDocument):
		base, path = c.input(path)
	case ref[0].Equal(ast.DefaultRootDocument):
		base, path = c.data(ref)
		if c.packageOf(ref) == nil {
			lookup = dataLookup
		} else if base.filledBy != nil && len(path) > 0 {
			c.passKey(base.filledBy, path[0])
		}
	case !isVariable:
		base = c.term(ref[0])
	case c.isPattern(ref[0]):
		c.out.refuse("a variable that is used before it is bound")
	default:
		base = c.variables[name]
	}
	var keys []source
	for _, part := range path {
		if !c.isPattern(part) {
			keys = append(keys, c.term(part))
			continue
		}
		if lookup == dataLookup && c.bindsKey(part) {
			c.out.definedRule().keyUse |= keyInData
		}
		key, item := c.out.loop(c.narrow(c.out.lookUp(lookup, base, keys...), part))
		c.match(part, key)
		base, keys = item, nil
	}
	return c.out.lookUp(lookup, base, keys...)
}

// lookUp emits base[key][key] and so on.
func (e *emitter) lookUp(lookup *builtin, base source, keys ...source) source {
	if len(keys) == 0 {
		return base
	}
	args := e.arguments(append([]source{base}, keys...))
	out := e.newRegister(lookUpClass(base, args.class))
	out.inData = base.class == 0 || base.inData
	// A loop over data may name the same field of the node on each of thousands of turns.
	sameAllBatch := base.isField && base.class == onNode && classOf(keys) == 0
	// A set that a rule has made of the node is asked for values that all pods may differ in, and which get no term.
	mayAskSet := len(keys) == 1 && keys[0].class&onPod != 0 && !base.isField && !base.inData
	return e.emitValue(out, func(next step) step {
		return func(m *machine, rows column.Rows) bool {
			if mayAskSet && m.batch != nil {
				if values := args.load(m); seemsToHoldSets(values[0]) {
					if held, ok := m.whereHolding(smallSet, values[0], values[1], rows); ok {
						m.registers[out.register] = values[1]
						return m.proceed(next, held)
					}
				}
			}
			if known, ok := m.registers[out.register].Varying().(*termRef); ok && sameAllBatch && m.batch.made(known) {
				return m.proceed(next, m.terms.whereDefined(known, rows))
			}
			m.registers[out.register], rows = m.lookUp(lookup, args.load(m), rows)
			return m.proceed(next, rows)
		}
	})
}

// lookUpClass takes an entry of a node's map for the node's own, even if the pod names the key. Pods name few keys,
// and each gets a column that is kept.
func lookUpClass(base source, all class) class {
	if base.class&onInput == onNode && all&onPod != 0 {
		return all&^onPod | onTurn
	}
	return all
}

// constantText returns the first part of a path, if that is a string.
func constantText(path ast.Ref) (string, bool) {
	if len(path) == 0 {
		return "", false
	}
	text, ok := path[0].Value.(ast.String)
	return string(text), ok
}

// input compiles the start of a path into the input, and returns the rest.
func (c *compiler) input(path ast.Ref) (source, ast.Ref) {
	name, _ := constantText(path)
	field := facts.Schema.Field(name)
	switch {
	case field == nil:
		whole := c.out.load(onInput, (*machine).wholeInput)
		whole.isInput = true // what is read of it is noted where it is used
		return whole, path
	case name == "params":
		return c.out.load(0, func(m *machine) value.Value { return m.bound.params }), path[1:]
	}
	c.out.note(classOfField(field), false)
	index := slices.Index(facts.Schema.Fields, field)
	s := c.out.load(classOfField(field), func(m *machine) value.Value { return m.field(index) })
	s.isField = true
	return s, path[1:]
}

func classOfField(field *facts.Field) class {
	switch field.Scope {
	case facts.PodScope:
		return onPod
	case facts.NodeScope:
		return onNode
	}
	return onPair
}

// narrowInput gives the input, as the first operand of object.get, the class of the one field that the key names.
func narrowInput(input source, key *ast.Term) source {
	if path, isPath := key.Value.(*ast.Array); isPath && path.Len() > 0 {
		key = path.Elem(0)
	}
	name, _ := constantText(ast.Ref{key})
	if field := facts.Schema.Field(name); input.isInput && field != nil {
		input.class = classOfField(field)
	}
	return input
}

// load emits a read of the input or of data, which may be undefined.
func (e *emitter) load(of class, read func(*machine) value.Value) source {
	out := e.newRegister(of)
	e.emit(func(next step) step {
		return func(m *machine, rows column.Rows) bool {
			m.registers[out.register] = read(m)
			return m.registers[out.register].Defined() && next(m, rows)
		}
	})
	return out
}

// data compiles the start of a reference to a rule or to data files, and returns the rest.
// No data file may use the name of a package, so it is never both.
func (c *compiler) data(ref ast.Ref) (source, ast.Ref) {
	key, named := constantText(ref[1:])
	if !named {
		c.out.refuse("a reference to all of data")
	}
	node := c.packageOf(ref)
	if node == nil {
		index := slices.Index(c.out.program.dataKeys, key)
		if index < 0 {
			index = len(c.out.program.dataKeys)
			c.out.program.dataKeys = append(c.out.program.dataKeys, key)
		}
		return c.out.load(0, func(m *machine) value.Value { return m.bound.data[index] }), ref[2:]
	}
	depth := 2
	for ; len(node.Values) == 0 && depth < len(ref); depth++ {
		if _, named := constantText(ref[depth:]); !named {
			c.out.refuse("a computed name of a package or rule")
		}
		if node = node.Child(ref[depth].Value); node == nil {
			return c.out.load(0, func(*machine) value.Value { return value.Value{} }), nil
		}
	}
	return c.document(node, ref[:depth]), ref[depth:]
}

// packageOf returns the package that the first key of a reference into data names, or nil.
func (c *compiler) packageOf(ref ast.Ref) *ast.TreeNode {
	return c.rules.RuleTree.Child(ast.DefaultRootDocument.Value).Child(ref[1].Value)
}
