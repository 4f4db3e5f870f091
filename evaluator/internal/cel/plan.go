package cel

import (
	"slices"
	"sync"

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

// node is a part of a runnable program.
type node = interpreter.InterpretableV2

// nodeMaker makes a node of our own from the nodes below it.
type nodeMaker func(id int64, args []node) node

// planner makes the runnable form of an expression: a copy of its tree, with
// hooks that enforce the limits and record computed keys.
type planner struct {
	*language
	x       *expression
	factory ast.ExprFactory
	nextID  int64
	// hooks makes our own nodes, by the ID of the call that stands for each.
	hooks   map[int64]nodeMaker
	metered map[int64]ast.CallExpr
	// forBatches tells that the program runs on many nodes at once. Such a program never words an error.
	forBatches bool
	// columns tells that numbers may be columns in the part being copied. They are not within a kept part.
	columns       bool
	onColumns     map[int64]bool // calls that may be given columns
	unpaid        map[int64]bool // those of them that are intercepted only for that
	givesVerdicts map[int64]bool // the loops and calls whose result may be verdicts
}

func (l *language) plan(x *expression, columns bool) (celgo.Program, error) {
	return l.planWith(x, columns, func(p *planner) ast.Expr { return p.copy(x.checked.Expr()) })
}

// planPodKey makes a program whose result, as bytes, stands for all that a variable reads of the pod.
func (l *language) planPodKey(x *expression) (celgo.Program, error) {
	return l.planWith(x, true, func(p *planner) ast.Expr {
		p.columns = false
		return p.ownNode(p.copyPodParts(x.split.podParts), func(_ int64, args []node) node {
			return &podKey{at: x.site(0), parts: args}
		})
	})
}

// planAtOnce makes a program that computes a kept part on many nodes.
func (l *language) planAtOnce(x *expression, part ast.Expr) (celgo.Program, error) {
	return l.planWith(x, true, func(p *planner) ast.Expr {
		p.givesVerdicts[part.ID()] = true
		return p.copyParts(part)
	})
}

// planWith is the one place where programs are made, so none lacks the limits.
func (l *language) planWith(x *expression, columns bool, root func(*planner) ast.Expr) (celgo.Program, error) {
	p := &planner{
		language: l, x: x, factory: ast.NewExprFactory(), nextID: ast.MaxID(x.checked),
		hooks: map[int64]nodeMaker{}, metered: map[int64]ast.CallExpr{},
		forBatches: columns, columns: columns, onColumns: map[int64]bool{}, unpaid: map[int64]bool{},
		givesVerdicts: map[int64]bool{},
	}
	tree := ast.NewAST(root(p), x.checked.SourceInfo())
	return l.env.PlanProgram(ast.NewCheckedAST(tree, x.checked.TypeMap(), x.checked.ReferenceMap()),
		celgo.CustomDecoratorV2(p.decorate), celgo.OptimizeRegex(interpreter.MatchesRegexOptimization))
}

func (p *planner) copy(e ast.Expr) ast.Expr {
	at := p.x.site(e.ID())
	kept, isKept := p.x.split.kept[e.ID()]
	var copied ast.Expr
	switch {
	case isKept && p.columns:
		copied = p.withoutColumns(func() ast.Expr { return p.copyKept(e, kept) })
	case p.x.split.constants[e.ID()]:
		copied = p.withoutColumns(func() ast.Expr {
			return p.ownNode([]ast.Expr{p.copyParts(e)}, func(id int64, args []node) node {
				return &constantPart{at: at, id: id, inner: args[0]}
			})
		})
	case p.x.split.podPaths[e.ID()] && p.forBatches:
		copied = p.ownNode([]ast.Expr{p.copyParts(e)}, func(_ int64, args []node) node { return &podPath{args[0]} })
	default:
		copied = p.copyParts(e)
	}
	if p.x.keys[e.ID()] {
		copied = p.hook(p.plain(copied), (*run).recordKey)
	}
	if p.x.quoted[e.ID()] {
		copied = p.hook(copied, func(r *run, value ref.Val) ref.Val { r.charge(weigh(value), at); return value })
	}
	return copied
}

func (p *planner) copyKept(e ast.Expr, kept keptTerm) ast.Expr {
	shared, x := p.language, p.x
	part := keptPart{at: x.site(e.ID()), serial: lastSerial.Add(1), elements: kept.elements}
	if kept.atOnce {
		part.atOnce = sync.OnceValues(func() (celgo.Program, error) { return shared.planAtOnce(x, e) })
	}
	return p.ownNode(append([]ast.Expr{p.copyParts(e)}, p.copyPodParts(kept.podParts)...), func(_ int64, args []node) node {
		part.inner, part.podParts = args[0], args[1:]
		if kept.isRange {
			return newNodeList(&part)
		}
		return &part
	})
}

func (p *planner) withoutColumns(copyPart func() ast.Expr) ast.Expr {
	outer := p.columns
	p.columns = false
	defer func() { p.columns = outer }()
	return copyPart()
}

func (p *planner) copyParts(e ast.Expr) ast.Expr {
	var copied ast.Expr
	switch e.Kind() {
	case ast.CallKind:
		copied = p.copyCall(e.ID(), e.AsCall())
	case ast.ComprehensionKind:
		if outer, byTurns := p.x.split.turnLoops[e.ID()]; byTurns && p.columns {
			return p.copyTurnLoop(e, outer)
		}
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
	return copied
}

func (p *planner) copyAll(list []ast.Expr) []ast.Expr {
	copies := make([]ast.Expr, len(list))
	for i, e := range list {
		copies[i] = p.copy(e)
	}
	return copies
}

// copyPodParts has a variable that is computed within kept parts stand for its own parts that read the pod.
func (p *planner) copyPodParts(parts []ast.Expr) []ast.Expr {
	copies := make([]ast.Expr, len(parts))
	for i, e := range parts {
		variable := p.x.split.inlined[e.ID()]
		if variable == nil {
			copies[i] = p.copy(e)
			continue
		}
		copies[i] = p.ownNode([]ast.Expr{e}, func(id int64, _ []node) node { return &variableKey{id: id, variable: variable} })
	}
	return copies
}

func (p *planner) copyCall(id int64, call ast.CallExpr) ast.Expr {
	args := p.copyAll(operands(call))
	name := call.FunctionName()
	p.onColumns[id] = p.columns && len(args) > 0 && (onColumns[name] || callsEach(name) || name == operators.In || hasComputedPattern(call))
	if p.needsMeter(call) {
		p.metered[id] = call
	} else if p.onColumns[id] {
		p.metered[id], p.unpaid[id] = call, true
	}
	for i := range args {
		if !p.onColumns[id] && !opaqueArguments(name, i) {
			args[i] = p.plain(args[i])
		}
	}
	if call.IsMemberFunction() {
		return p.factory.NewMemberCall(id, call.FunctionName(), args[0], args[1:]...)
	}
	return p.factory.NewCall(id, call.FunctionName(), args...)
}

// isPathIntoData reports whether e selects a part of params or data, or of a variable that reads nothing else.
func (p *planner) isPathIntoData(e ast.Expr) bool {
	for e.Kind() == ast.SelectKind || e.AsCall().FunctionName() == operators.Index {
		e = childrenOf(e)[0]
	}
	return p.x.split.dataNames[e.ID()]
}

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

func (p *planner) copyTurnLoop(e ast.Expr, outer []string) ast.Expr {
	loop := e.AsComprehension()
	form, _ := formOf(e)
	l := &turnLoop{
		at: p.x.site(e.ID()), kind: form.kind, names: [2]string{loop.IterVar(), loop.IterVar2()}, outer: outer,
		turnCost: stepCost(loop.LoopStep()), givesVerdicts: p.givesVerdicts[e.ID()],
	}
	conditions := p.conditionsOf(form.test)
	for _, condition := range conditions {
		p.givesVerdicts[condition.ID()] = true
	}
	parts := append([]ast.Expr{loop.IterRange()}, conditions...)
	if form.item != nil {
		parts = append(parts, form.item)
	}
	return p.ownNode(p.copyAll(parts), func(_ int64, args []node) node {
		l.over, l.conditions = args[0], args[1:1+len(conditions)]
		if form.item != nil {
			l.item = args[len(args)-1]
		}
		return l
	})
}

// conditionsOf takes a loop's test, which may be nil, apart at &&. A part that is computed as one stays whole.
func (p *planner) conditionsOf(test ast.Expr) []ast.Expr {
	if test == nil {
		return nil
	}
	_, isKept := p.x.split.kept[test.ID()]
	if isKept || p.x.split.constants[test.ID()] || test.AsCall().FunctionName() != operators.LogicalAnd {
		return []ast.Expr{test}
	}
	return append(p.conditionsOf(test.AsCall().Args()[0]), p.conditionsOf(test.AsCall().Args()[1])...)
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
	return p.ownNode([]ast.Expr{e}, func(id int64, args []node) node { return &hook{id: id, inner: args[0], apply: f} })
}

// ownNode returns a call that decorate replaces with a node of our own. Errors are placed at its first argument.
func (p *planner) ownNode(args []ast.Expr, makeNode nodeMaker) ast.Expr {
	p.nextID++
	p.hooks[p.nextID] = makeNode
	if !p.forBatches {
		p.x.hooked[p.nextID] = args[0].ID()
	}
	return p.factory.NewCall(p.nextID, "@hook", args...)
}

func (p *planner) decorate(planned node) (node, error) {
	call, ok := planned.(interpreter.InterpretableCall)
	if !ok {
		return planned, nil
	}
	if makeNode := p.hooks[call.ID()]; makeNode != nil {
		return makeNode(call.ID(), call.Args()), nil
	}
	source := p.metered[call.ID()]
	if source == nil {
		return planned, nil
	}
	if search, ok := p.constantSearch(call); ok {
		return search, nil
	}
	m := &meteredCall{at: p.x.site(call.ID()), function: call.Function(), args: call.Args(), unpaid: p.unpaid[call.ID()]}
	m.onColumns, m.givesVerdicts = p.onColumns[call.ID()], p.givesVerdicts[call.ID()]
	m.searchesData = m.function == operators.In && p.isPathIntoData(source.Args()[1])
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

// hasComputedPattern reports whether a call is matches, with a pattern that cel-go would compile at each call.
func hasComputedPattern(call ast.CallExpr) bool {
	return call.FunctionName() == overloads.Matches && operands(call)[1].Kind() != ast.LiteralKind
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
	if _, isSealed := value.(sealedValue); !ok || isSealed {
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
