package cel

import (
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

const accumulator = "@result"

// planner makes the runnable form of an expression: a copy of its tree, with
// hooks that enforce the limits and record computed keys.
type planner struct {
	*language
	x       *expression
	factory ast.ExprFactory
	nextID  int64
	hooks   map[int64]hookFunc // by the ID of the call that stands for the hook
	metered map[int64]ast.CallExpr
	// columns tells that numbers may be columns. Such a program never words an error.
	columns bool
	unpaid  map[int64]bool // calls that are intercepted only for the sake of columns
}

// plan is the one place where programs are made, so none lacks the limits.
func (l *language) plan(x *expression, columns bool) (celgo.Program, error) {
	p := &planner{
		language: l, x: x, factory: ast.NewExprFactory(), nextID: ast.MaxID(x.checked),
		hooks: map[int64]hookFunc{}, metered: map[int64]ast.CallExpr{}, columns: columns, unpaid: map[int64]bool{},
	}
	tree := ast.NewAST(p.copy(x.checked.Expr()), x.checked.SourceInfo())
	return l.env.PlanProgram(ast.NewCheckedAST(tree, x.checked.TypeMap(), x.checked.ReferenceMap()),
		celgo.CustomDecoratorV2(p.decorate), celgo.OptimizeRegex(interpreter.MatchesRegexOptimization))
}

func (p *planner) copy(e ast.Expr) ast.Expr {
	var copied ast.Expr
	switch e.Kind() {
	case ast.CallKind:
		copied = p.copyCall(e.ID(), e.AsCall())
	case ast.ComprehensionKind:
		copied = p.copyLoop(e.ID(), e.AsComprehension())
	case ast.SelectKind:
		build := p.factory.NewSelect
		if e.AsSelect().IsTestOnly() {
			build = p.factory.NewPresenceTest
		}
		copied = build(e.ID(), p.copy(e.AsSelect().Operand()), e.AsSelect().FieldName())
	case ast.ListKind:
		copied = p.factory.NewList(e.ID(), p.copyAll(e.AsList().Elements()), e.AsList().OptionalIndices())
	case ast.MapKind:
		var entries []ast.EntryExpr
		for _, entry := range e.AsMap().Entries() {
			pair := entry.AsMapEntry()
			entries = append(entries, p.factory.NewMapEntry(entry.ID(), p.plain(p.copy(pair.Key())), p.copy(pair.Value()), pair.IsOptional()))
		}
		copied = p.factory.NewMap(e.ID(), entries)
	default:
		copied = e
	}
	if p.x.keys[e.ID()] {
		copied = p.hook(copied, (*run).recordKey)
	}
	if at := p.x.site(e.ID()); p.x.quoted[e.ID()] {
		copied = p.hook(copied, func(r *run, value ref.Val) ref.Val { r.charge(weigh(value), at); return value })
	}
	return copied
}

func (p *planner) copyAll(list []ast.Expr) []ast.Expr {
	copies := make([]ast.Expr, len(list))
	for i, e := range list {
		copies[i] = p.copy(e)
	}
	return copies
}

func (p *planner) copyCall(id int64, call ast.CallExpr) ast.Expr {
	args := p.copyAll(operands(call))
	if p.needsMeter(call) {
		p.metered[id] = call
	} else if p.columns && onColumns[call.FunctionName()] {
		p.metered[id], p.unpaid[id] = call, true
	}
	for i := range args {
		if name := call.FunctionName(); !onColumns[name] && !opaqueArguments(name, i) && (name != operators.In || i == 0 || !p.isMap(call.Args()[1])) {
			args[i] = p.plain(args[i])
		}
	}
	if call.IsMemberFunction() {
		return p.factory.NewMemberCall(id, call.FunctionName(), args[0], args[1:]...)
	}
	return p.factory.NewCall(id, call.FunctionName(), args...)
}

func (p *planner) isMap(e ast.Expr) bool { return p.x.checked.GetType(e.ID()).Kind() == types.MapKind }

// plain keeps columns out of the value of e.
func (p *planner) plain(e ast.Expr) ast.Expr {
	if !p.columns || e.Kind() == ast.LiteralKind {
		return e
	}
	return p.hook(e, func(r *run, value ref.Val) ref.Val { return r.pass.plain(value) })
}

func (p *planner) needsMeter(call ast.CallExpr) bool {
	var fixed, texts int
	args := operands(call)
	for _, arg := range args {
		switch p.x.checked.GetType(arg.ID()).Kind() {
		case types.IntKind, types.UintKind, types.DoubleKind, types.BoolKind, types.NullTypeKind:
			fixed++
		case types.StringKind:
			texts++
		}
	}
	switch name := call.FunctionName(); name {
	case operators.Equals, operators.NotEquals:
		return fixed+texts == 0
	case "lists.range":
		return true
	default:
		return !unmetered[name] && fixed < len(args)
	}
}

func (p *planner) copyLoop(id int64, loop ast.ComprehensionExpr) ast.Expr {
	over, condition := p.copy(loop.IterRange()), p.copy(loop.LoopCondition())
	at, cost := p.x.site(id), stepCost(loop.LoopStep())
	if p.x.checked.GetType(loop.IterRange().ID()).Kind() != types.ListKind {
		over = p.hook(over, func(r *run, value ref.Val) ref.Val { return r.inKeyOrder(value, at) })
	}
	condition = p.hook(condition, func(r *run, value ref.Val) ref.Val { r.charge(cost, at); return value })
	return p.factory.NewComprehensionTwoVar(id, over, loop.IterVar(), loop.IterVar2(), loop.AccuVar(),
		p.copy(loop.AccuInit()), condition, p.copy(loop.LoopStep()), p.copy(loop.Result()))
}

// stepCost is what one turn of a loop pays. Literals take memory, so they pay more.
func stepCost(step ast.Expr) (cost int64) {
	ast.PostOrderVisit(step, ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.MapKind:
			cost += 16
		case ast.ListKind:
			cost += 4
		default:
			cost++
		}
	}))
	return cost
}

// hook passes the value of e through f.
func (p *planner) hook(e ast.Expr, f hookFunc) ast.Expr {
	p.nextID++
	p.hooks[p.nextID] = f
	if !p.columns {
		p.x.hooked[p.nextID] = e.ID()
	}
	return p.factory.NewCall(p.nextID, "@hook", e)
}

func (p *planner) decorate(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := node.(interpreter.InterpretableCall)
	if !ok {
		return node, nil
	}
	if f := p.hooks[call.ID()]; f != nil {
		return &hook{id: call.ID(), inner: call.Args()[0], apply: f}, nil
	}
	source := p.metered[call.ID()]
	if source == nil {
		return node, nil
	}
	if search, ok := p.constantSearch(call); ok {
		return search, nil
	}
	m := &meteredCall{at: p.x.site(call.ID()), function: call.Function(), args: call.Args(), unpaid: p.unpaid[call.ID()]}
	m.onColumns = p.columns && onColumns[m.function]
	m.appends = m.function == operators.Add && source.Args()[0].AsIdent() == accumulator
	if m.binding = p.bindings[call.OverloadID()]; m.binding == nil {
		m.binding = p.bindings[m.function]
	}
	return m, nil
}

// constantSearch meters a search for a literal pattern through its subject, and
// leaves it a call, so that cel-go still compiles the pattern only once.
func (p *planner) constantSearch(call interpreter.InterpretableCall) (interpreter.InterpretableV2, bool) {
	function, args := call.Function(), slices.Clone(call.Args())
	if !isSearch(function) {
		return nil, false
	}
	pattern, ok := args[1].(interpreter.InterpretableConst)
	if !ok {
		return nil, false
	}
	at, size := p.x.site(call.ID()), patternSize(textOf(pattern.Value()))
	args[0] = &hook{id: args[0].ID(), inner: args[0], apply: func(r *run, subject ref.Val) ref.Val {
		r.charge(searchCost(function, subject, size), at)
		return subject
	}}
	return withArgs{call, args}, true
}

func isSearch(function string) bool {
	return function == overloads.Matches || function == "find" || function == "findAll"
}

type withArgs struct {
	interpreter.InterpretableCall
	args []interpreter.InterpretableV2
}

func (c withArgs) Args() []interpreter.InterpretableV2 { return c.args }

// operands returns a call's arguments, with its receiver first.
func operands(call ast.CallExpr) []ast.Expr {
	if call.IsMemberFunction() {
		return append([]ast.Expr{call.Target()}, call.Args()...)
	}
	return call.Args()
}

// inKeyOrder prepares the range of a loop, so that results never depend on Go's map order.
func (r *run) inKeyOrder(value ref.Val, at site) ref.Val {
	m, ok := value.(traits.Mapper)
	if !ok {
		return value
	}
	r.charge(length(m), at)
	if _, sorted := m.(*mapView); sorted {
		return m
	}
	sorted, err := sortKeys(m)
	if err != nil {
		return types.LabelErrNode(at.id, types.WrapErr(err))
	}
	return sorted
}
