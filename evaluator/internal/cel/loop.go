package cel

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
)

// A loop that reads the node runs on many nodes turn by turn. Over neighbors, the first turn has every node's first
// neighbor, the second turn their second, and so on. What the body reads of an element, such as n.labels.app, is a
// kept column for each turn. Nodes that part ways in the body start over only one condition of that turn, or its item.

// loopKind says what a loop makes of its turns.
type loopKind uint8

const (
	existsLoop loopKind = iota + 1
	allLoop
	existsOneLoop
	listLoop // filter, map and transformList
)

// loopForm is the macro that a comprehension came from.
type loopForm struct {
	kind loopKind
	test ast.Expr // nil if a list takes every turn
	item ast.Expr // what a list takes
}

// formOf reports false for anything else, such as cel.bind and transformMap.
func formOf(e ast.Expr) (form loopForm, ok bool) {
	if e.Kind() != ast.ComprehensionKind || e.AsComprehension().AccuVar() != accumulator {
		return form, false
	}
	step := e.AsComprehension().LoopStep().AsCall()
	switch step.FunctionName() {
	case operators.LogicalOr:
		return loopForm{kind: existsLoop, test: step.Args()[1]}, true
	case operators.LogicalAnd:
		return loopForm{kind: allLoop, test: step.Args()[1]}, true
	case operators.Conditional:
		form.test, step = step.Args()[0], step.Args()[1].AsCall()
	}
	if step.FunctionName() != operators.Add {
		return form, false
	}
	form.kind = existsOneLoop
	if added := step.Args()[1]; added.Kind() == ast.ListKind {
		form.kind, form.item = listLoop, added.AsList().Elements()[0]
	}
	return form, true
}

// turnLoop is the node of a column program that stands for a loop with a loopForm.
type turnLoop struct {
	at            site
	kind          loopKind
	over, item    node   // item is nil where the form has none
	conditions    []node // the operands of the test's &&
	names         [2]string
	outer         []string // the variables that it takes from enclosing comprehensions
	turnCost      int64
	givesVerdicts bool
}

func (l *turnLoop) ID() int64 { return l.at.id }
func (l *turnLoop) Eval(vars interpreter.Activation) ref.Val {
	return l.Exec(interpreter.AsFrame(vars))
}

func (l *turnLoop) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	r := runOf(frame)
	for _, name := range l.outer { // cel.bind computes a value when first asked, and in a turn that would be for some nodes
		frame.ResolveName(name)
	}
	over := r.inKeyOrder(l.over.Exec(frame), l.at)
	if types.IsError(over) {
		return over
	}
	p, variables := r.pass, &bindings{names: l.names[:], values: make([]ref.Val, len(l.names))}
	state := loopRun{turnLoop: l, pass: p, frame: frame.Push(variables), open: p.nodes}
	defer state.frame.Pop()
	if l.kind != listLoop {
		state.hits = filled(p, int64(0))
	}
	list := l.turnsOf(p, over)
	for _, e := range list.entries {
		if rows := list.rowsOf(e, state.open); len(rows) > 0 {
			l.bind(p, variables.values, e)
			state.turn(rows)
		}
	}
	r.charge(l.turnCost, l.at) // cel-go starts another turn before it sees that it is done
	slices.Sort(state.failed)
	p.fail(state.failed)
	return state.result(list == over)
}

// turnsOf views a list or map that is the same for all nodes as a listColumn.
func (l *turnLoop) turnsOf(p *pass, over ref.Val) *listColumn {
	if list, ok := over.(*listColumn); ok {
		return list
	}
	list := p.newList()
	switch collection := over.(type) {
	case traits.Mapper:
		for key := range each(collection) {
			e := entry{rows: p.nodes, value: key}
			if l.names[1] != "" {
				e.key, e.value = key, collection.Get(key)
			}
			list.entries = append(list.entries, e)
		}
	case traits.Lister:
		list.entries = make([]entry, 0, length(collection))
		for item := range each(collection) {
			list.entries = append(list.entries, entry{rows: p.nodes, key: types.Int(len(list.entries)), value: item})
		}
	default:
		p.giveUp()
	}
	return list
}

// bind sets the loop's variables for a turn.
func (l *turnLoop) bind(p *pass, values []ref.Val, e entry) {
	switch first, isElement := e.key.(*element); {
	case l.names[1] == "":
		values[0] = e.value
	case isElement:
		values[0], values[1] = first, first.as(itemPart)
	case e.key != nil:
		values[0], values[1] = e.key, e.value
	default: // in a list that a loop has made, an item's index differs by node
		p.giveUp()
	}
}

// loopRun is one run of a turnLoop.
type loopRun struct {
	*turnLoop
	pass   *pass
	frame  *interpreter.ExecutionFrame
	open   kernel.Rows // the nodes that need further turns
	failed kernel.Rows
	hits   []int64 // by node, how many turns have passed the test, or for all have failed it
	items  []entry
}

func (s *loopRun) turn(rows kernel.Rows) {
	s.pass.run.charge(s.turnCost, s.at)
	passed := []kernel.Rows{rows}
	for _, condition := range s.conditions {
		passed = s.where(condition, passed)
	}
	switch s.kind {
	case listLoop:
		s.inParts(passed, func() (keepsColumns bool) {
			item := s.item.Exec(s.frame)
			if types.IsError(item) {
				s.pass.giveUp()
			}
			s.items = append(s.items, entry{rows: s.pass.nodes, value: item})
			return true
		})
	case allLoop:
		if len(passed) != 1 || len(passed[0]) < len(rows) {
			s.count(1, rows)
			s.count(-1, passed...)
			s.open = s.pass.selectRows(kernel.Equal, s.hits, 0, s.open)
		}
	default:
		if s.count(1, passed...); s.kind == existsLoop && len(passed) > 0 {
			s.open = s.pass.selectRows(kernel.Equal, s.hits, 0, s.open)
		}
	}
}

func (s *loopRun) count(step int64, parts ...kernel.Rows) {
	for _, rows := range parts {
		for _, node := range rows {
			s.hits[node] += step
		}
	}
}

// where returns the nodes of parts on which a condition holds, again in parts.
func (s *loopRun) where(condition node, parts []kernel.Rows) (passed []kernel.Rows) {
	s.inParts(parts, func() (keepsColumns bool) {
		if held := s.pass.heldOn(condition.Exec(s.frame)); len(held) > 0 {
			passed = append(passed, held)
		}
		return false
	})
	return passed
}

// inParts runs work on each part, and takes the nodes that it fails for out of the loop.
func (s *loopRun) inParts(parts []kernel.Rows, work func() (keepsColumns bool)) {
	for _, rows := range parts {
		if failed := s.pass.inParts(rows, work); len(failed) > 0 {
			slices.Sort(failed)
			s.failed, s.open = append(s.failed, failed...), kernel.Without(nil, s.open, failed)
		}
	}
}

func (s *loopRun) result(overNodes bool) ref.Val {
	p := s.pass
	if s.kind == listLoop {
		list := p.newList()
		list.entries = s.items
		isPartial := func(e entry) bool { return len(e.rows) < len(p.nodes) }
		if overNodes && len(s.items) > 0 || slices.ContainsFunc(s.items, isPartial) {
			return list
		}
		return list.on(p.nodes[0])
	}
	wanted := int64(1)
	if s.kind == allLoop {
		wanted = 0
	}
	held := p.selectRows(kernel.Equal, s.hits, wanted, p.nodes)
	if s.givesVerdicts {
		return p.verdictsOf(held)
	}
	return types.Bool(p.agree(held))
}

// verdicts is a boolean that holds on some of a pass's nodes. Only a loop's condition, a test of a list's items and all
// of a kept part may give one, since cel-go does not see those results. Anywhere else the nodes must agree.
type verdicts struct {
	sealed
	held kernel.Rows
}

// verdictsOf returns an ordinary boolean if held is all the nodes or none.
func (p *pass) verdictsOf(held kernel.Rows) ref.Val {
	if len(held) == 0 || len(held) == len(p.nodes) {
		return types.Bool(len(held) > 0)
	}
	return &verdicts{sealed{varying{p}}, p.keep(held)}
}

// heldOn returns the nodes on which a boolean or verdicts are true. It gives up on any other value.
func (p *pass) heldOn(result ref.Val) kernel.Rows {
	switch result := result.(type) {
	case *verdicts:
		return result.held
	case types.Bool:
		if result {
			return p.nodes
		}
	default:
		p.giveUp()
	}
	return nil
}

// bindings is an activation with a few variables.
type bindings struct {
	names  []string
	values []ref.Val
}

func (b *bindings) Parent() interpreter.Activation { return nil }

func (b *bindings) ResolveName(name string) (any, bool) {
	if i := slices.Index(b.names, name); i >= 0 {
		return b.values[i], true
	}
	return nil, false
}
