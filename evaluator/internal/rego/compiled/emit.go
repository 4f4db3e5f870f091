package compiled

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// emitter builds a program from operations on registers, and works out what each value depends on.
type emitter struct {
	program  *Program
	main     *function
	used     map[int]bool  // the registers that some step reads
	location *ast.Location // of the expression being compiled

	operations []operation // of the current body
	// open lists the current rule, and the comprehensions and negations around the current expression.
	open []*closure
	// sieves lists those of the loops around the current expression. The first outerSieves are of enclosing bodies.
	sieves      []*sieve
	outerSieves int
}

// closure collects what a function's bodies read from outside.
type closure struct {
	*function
	firstRegister int
	outer         class // of the variables that it reads from enclosing bodies
	constants     []int // the registers of those that are constant
}

func (e *emitter) refuse(format string, args ...any) {
	panic(&Obstacle{e.location, fmt.Sprintf(format, args...)})
}

func (e *emitter) newRegister(of class) source {
	if e.program.sizes.registers >= maxRegisters {
		e.refuse("the size of the rule and its functions")
	}
	e.program.sizes.registers++
	return source{register: e.program.sizes.registers - 1, class: of}
}

// use notes that a step reads s, and returns it.
func (e *emitter) use(s source) *source {
	if s.register < 0 {
		return &s
	}
	e.used[s.register] = true
	if s.isInput {
		e.note(s.class, false)
	}
	for _, open := range e.sieves {
		open.use(s)
	}
	for _, open := range e.open {
		if s.register >= open.firstRegister {
			continue
		}
		open.outer |= s.class
		if s.class == 0 && !slices.Contains(open.constants, s.register) {
			open.constants = append(open.constants, s.register)
		}
	}
	return &s
}

// note passes on to the enclosing functions what a part of them reads and does.
func (e *emitter) note(reads class, loopsData bool) {
	for _, open := range e.sieves {
		open.nextReads |= reads
	}
	for _, open := range e.open {
		open.reads |= reads
		open.loopsData = open.loopsData || loopsData
	}
}

func (e *emitter) newFunction(collects value.Kind) *function {
	count := &e.program.sizes.choices
	if collects != value.Undefined {
		count = &e.program.sizes.gatherings
	}
	*count++
	return &function{collects: collects, result: *count - 1, branches: *count - 1}
}

// enclose compiles a function's bodies, and returns what they read.
func (e *emitter) enclose(f *function, compile func()) *closure {
	own := &closure{function: f, firstRegister: e.program.sizes.registers}
	e.open = append(e.open, own)
	compile()
	e.open = e.open[:len(e.open)-1]
	return own
}

func (e *emitter) emit(op operation) {
	for _, open := range e.sieves[e.outerSieves:] {
		open.extend(op)
	}
	e.emitLast(op)
}

// emitLast emits an operation that no sieve may run, as one that gives a result.
func (e *emitter) emitLast(op operation) { e.operations = append(e.operations, op) }

// emitValue emits an operation that sets out. If out is constant, the operation runs only once.
func (e *emitter) emitValue(out source, op operation) source {
	if out.class == 0 {
		op = computedOnce(op, out.register, e.program.sizes.constants)
		e.program.sizes.constants++
	}
	e.emit(op)
	return out
}

// emitClosureValue is emitValue for an operation that runs a closure. If that depends on the node alone, its result
// is kept for each node. A loop over data is not: it is quicker on all nodes at once than on each.
func (e *emitter) emitClosureValue(out source, ran *closure, op operation) source {
	isResult := len(e.open) == 1 && e.open[0].function == e.main // the engine keeps those
	if ran.reads == onNode && ran.outer == 0 && !ran.loopsData && !isResult {
		op = keptByNode(op, out.register, ran.constants)
	}
	return e.emitValue(out, op)
}

// yieldValue ends a body that gives a rule or function its value.
func (e *emitter) yieldValue(f *function, choice int, result source) {
	s := e.use(result)
	f.yields |= s.class & unsorted
	e.emitLast(func(step) step {
		return func(m *machine, rows column.Rows) bool {
			target := &m.choices[choice]
			m.choose(target, rows, m.get(s))
			return f.stopsEarly && target.open == 0
		}
	})
}

// yieldItem ends a body that adds to a collection. Only an object's items have a key.
func (e *emitter) yieldItem(f *function, key, item source) {
	k, i := e.use(key), e.use(item)
	e.emitLast(func(step) step {
		return func(m *machine, rows column.Rows) bool {
			m.gather(&m.gatherings[f.result], rows, m.get(k), m.get(i))
			return false
		}
	})
}

// definedRule returns the rule or function that is being compiled.
func (e *emitter) definedRule() *function { return e.open[0].function }
