package cel

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// findings is what the analysis learns of one expression.
type findings struct {
	reads   []policy.Read     // its own, without those of its variables
	entries policy.EntryReads // the same
	uses    []int             // the variables it names
	result  shape             // left to whoever uses the value
	keys    map[int64]bool    // the nodes whose values are keys of Computed steps
	quoted  map[int64]bool    // the nodes whose whole value cel-go may print in an error
}

// analyzer follows parts of the input through an expression. Reaching a part
// reads its presence, and its value if it is a scalar. A function that the
// analyzer does not know reads its arguments whole.
type analyzer struct {
	readSet
	found     findings
	x         *expression
	variables *variables
	locals    []local // innermost last
}

type local struct {
	name  string
	value shape
}

func analyze(x *expression, declared *variables) findings {
	a := &analyzer{x: x, variables: declared, found: findings{keys: map[int64]bool{}, quoted: map[int64]bool{}}}
	a.found.result = a.visit(x.checked.Expr())
	a.found.reads = a.reads
	a.found.entries = a.entries
	return a.found
}

func (a *analyzer) pos(e ast.Expr) policy.Pos { return a.x.site(e.ID()).pos() }

func (a *analyzer) use(list ...ast.Expr) {
	for _, e := range list {
		a.consume(a.visit(e))
	}
}

func (a *analyzer) visit(e ast.Expr) shape {
	switch e.Kind() {
	case ast.IdentKind:
		return a.ident(e)
	case ast.SelectKind:
		member := a.member(a.visit(e.AsSelect().Operand()), e.AsSelect().FieldName(), a.pos(e))
		if !e.AsSelect().IsTestOnly() {
			return member
		}
	case ast.CallKind:
		return a.call(e)
	case ast.ComprehensionKind:
		return a.loop(e.AsComprehension())
	case ast.ListKind:
		var elements shape
		for i, element := range e.AsList().Elements() {
			elements = a.either(elements, a.entry(element, e.AsList().IsOptional(int32(i))))
		}
		return holding(elements)
	case ast.MapKind:
		var values shape
		for _, entry := range e.AsMap().Entries() {
			pair := entry.AsMapEntry()
			a.use(pair.Key())
			a.found.quoted[pair.Key().ID()] = pair.IsOptional()
			values = a.either(values, a.entry(pair.Value(), pair.IsOptional()))
		}
		return holding(values)
	}
	return shape{}
}

// entry visits a value in a list or map literal.
func (a *analyzer) entry(e ast.Expr, optional bool) shape {
	if optional && a.x.checked.GetType(e.ID()).Kind() != types.OpaqueKind { // it may turn out to be no optional
		a.found.quoted[e.ID()] = true
		a.use(e)
		return shape{}
	}
	return a.visit(e)
}

func (a *analyzer) ident(e ast.Expr) shape {
	for _, l := range slices.Backward(a.locals) {
		if l.name == e.AsIdent() {
			return l.value
		}
	}
	name := strings.TrimPrefix(e.AsIdent(), ".") // a leading dot passes over locals
	if i, ok := a.variables.index[name]; ok {
		a.found.uses = append(a.found.uses, i)
		return a.variables.list[i].result
	}
	root := origin{Read: policy.Read{Data: name == dataName, Pos: a.pos(e)}}
	if f := facts.Schema.Field(name); f != nil {
		root.Path, root.t, root.byKey = facts.Path{{Kind: facts.Member, Name: name}}, f.Type, f.ByKey()
	} else if !root.Data {
		return shape{} // the name of a type
	}
	a.add(root.Read)
	return shape{origins: []origin{root}}
}

func (a *analyzer) member(of shape, name string, pos policy.Pos) shape {
	return a.descend(of, pos, func(origin) (facts.Step, bool) { return facts.Step{Kind: facts.Member, Name: name}, true })
}

func (a *analyzer) call(e ast.Expr) shape {
	args := operands(e.AsCall())
	switch e.AsCall().FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		return a.lookUp(a.visit(args[0]), args[1])
	case operators.In:
		a.contains(a.visit(args[1]), args[0])
	case operators.Conditional:
		a.use(args[0])
		return a.either(a.visit(args[1]), a.visit(args[2]))
	case "or", "orValue":
		return a.either(a.visit(args[0]), a.visit(args[1]))
	case "dyn", "optional.of", "value":
		return a.visit(args[0])
	case "hasValue":
		a.visit(args[0])
	case overloads.Size:
		a.elements(args[0])
	case operators.Add:
		return holding(a.either(a.elements(args[0]), a.elements(args[1])))
	case mapInsert:
		result := a.visit(args[0])
		a.use(args[1])
		if len(args) == 3 {
			return a.either(result, holding(a.either(shape{}, a.visit(args[2]))))
		}
		return result
	default:
		a.use(args...)
	}
	return shape{}
}

// lookUp visits collection[key].
func (a *analyzer) lookUp(collection shape, key ast.Expr) shape {
	if name, ok := key.AsLiteral().(types.String); ok {
		return a.member(collection, string(name), a.pos(key))
	}
	by := a.visit(key)
	a.consume(by)
	return a.lookUpBy(collection, key, by)
}

// lookUpBy is lookUp for a computed key that has been visited.
func (a *analyzer) lookUpBy(collection shape, key ast.Expr, by shape) shape {
	if by.isNodeName() {
		collection.origins = slices.Clone(collection.origins)
		for i, o := range collection.origins {
			collection.origins[i].ownNode = o.ownNode || o.Data && len(o.Path) == 1
		}
	}
	return a.descend(collection, a.pos(key), func(o origin) (facts.Step, bool) {
		if o.byKey && o.is(facts.Map) {
			a.found.keys[key.ID()] = true
			return facts.Step{Kind: facts.Computed}, true
		}
		return eachStep(o)
	})
}

// eachStep goes to all elements of whatever may be a list or a map.
func eachStep(o origin) (facts.Step, bool) {
	return facts.Step{Kind: facts.Each}, o.t == nil || o.is(facts.Any) || o.t.Elem != nil
}

// contains visits "key in collection". Only a map is spared a look at its content.
func (a *analyzer) contains(collection shape, key ast.Expr) {
	by := a.visit(key)
	a.consume(by)
	var known shape
	for _, o := range collection.origins {
		switch {
		case o.is(facts.Map):
			known.origins = append(known.origins, o)
		case o.Data && len(o.Path) == 1 && by.isNodeName():
			o.Whole = true // it may be a list; if it is a map, only the node's entry matters
			a.add(o.Read)
		default:
			a.whole(o)
		}
	}
	a.consume(shape{inner: collection.inner})
	if _, named := key.AsLiteral().(types.String); named {
		a.lookUp(known, key)
	} else {
		a.lookUpBy(known, key, by)
	}
}

// elements reads the length of e, and returns the shape of what it holds.
func (a *analyzer) elements(e ast.Expr) shape {
	return a.descend(a.visit(e), a.pos(e), func(o origin) (facts.Step, bool) {
		return facts.Step{Kind: facts.Each}, o.is(facts.List) || o.is(facts.Map)
	})
}

// loop needs no fixed point: only macros make loops, and a step does nothing
// with the accumulator but test it or add to it. cel.bind and optMap are loops
// of no turns, whose accumulator is the bound name.
func (a *analyzer) loop(loop ast.ComprehensionExpr) shape {
	over := loop.IterRange()
	collection := a.visit(over)
	element := a.descend(collection, a.pos(over), eachStep)
	result := a.visit(loop.AccuInit())
	outer := len(a.locals)
	first := local{name: loop.IterVar()}
	mayBeList := collection.inner != nil || slices.ContainsFunc(collection.origins, func(o origin) bool { return !o.is(facts.Map) })
	if !loop.HasIterVar2() && mayBeList {
		first.value = element
	}
	a.locals = append(a.locals, local{loop.IterVar2(), element}, first, local{loop.AccuVar(), result})
	if loop.LoopCondition().AsLiteral() != types.False {
		a.use(loop.LoopCondition())
		result = a.either(result, a.visit(loop.LoopStep()))
	}
	a.locals = append(a.locals[:outer], local{loop.AccuVar(), result})
	result = a.visit(loop.Result())
	a.locals = a.locals[:outer]
	return result
}
