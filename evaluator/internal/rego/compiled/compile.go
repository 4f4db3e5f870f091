package compiled

import (
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// Options describes what has been done to the rules since OPA compiled them.
type Options struct {
	Limits Limits
	// Guarded holds, by the name that the rules now call, the built-ins that are wrapped in a limit.
	Guarded map[string]Guarded
	// SizeChecks names procedures that enforce Limits under OPA. Compiled code does that itself.
	SizeChecks []string
	// RecordKey and RecordPath name the procedures that note a computed key, or a path of object.get.
	RecordKey, RecordPath string
}

// Guarded is a built-in within its limits.
type Guarded struct {
	Name string // OPA's
	Func topdown.BuiltinFunc
}

// Obstacle is an expression that keeps a rule off the fast path.
type Obstacle struct {
	Location *ast.Location // may be nil
	What     string
}

// maxRegisters bounds a program. Functions are compiled once for each class of their arguments.
const maxRegisters = 50_000

// Compile compiles the rule at ref. If the rule uses something that only OPA can run, it returns that.
func Compile(rules *ast.Compiler, ref ast.Ref, options Options) (program *Program, obstacle *Obstacle) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *Obstacle:
			program, obstacle = nil, cause
		default:
			panic(cause)
		}
	}()
	c := &compiler{
		Options: options, rules: rules, program: &Program{limits: options.Limits},
		functions: map[string]*function{}, ruleIndexes: map[*function]int{}, used: map[int]bool{},
	}
	c.main = c.newFunction(value.Undefined)
	c.program.main = c.main
	c.define(c.main, func() {
		c.main.definitions = [][]step{{c.body(func() { c.yieldValue(c.main, c.main.result, c.reference(ref)) })}}
	})
	return c.program, nil
}

// class says what a value depends on. The zero class is that of constants, params and data.
type class uint8

const (
	onPod class = 1 << iota
	onNode
	onPair // a fact about the pod on the node
	// onTurn marks what differs between the turns of a loop, or the calls of a function.
	onTurn
	// unsorted marks what may be, or hold, a set or object literal with computed keys. OPA loops over one as it was
	// written: not in the order of its keys, and with any repeats. A built-in or a comprehension ends that.
	unsorted

	onInput = onPod | onNode | onPair
)

// source is where a step finds a value.
type source struct {
	register int // or -1 for a literal
	literal  value.Value
	class    class
	isInput  bool // it is the whole input
	isField  bool // it is a top-level field of the input
	// filledBy is the multi-value rule of which it is the whole result, or nil.
	filledBy *function
}

func literal(v value.Value) source { return source{register: -1, literal: v} }

// isShort reports whether s is a literal with few elements, or none.
func (s source) isShort() bool {
	return s.register < 0 && (!s.literal.IsCollection() || s.literal.Len() <= value.ShortList)
}

func (m *machine) get(s *source) value.Value {
	if s.register < 0 {
		return s.literal
	}
	return m.registers[s.register]
}

type compiler struct {
	Options
	rules   *ast.Compiler
	program *Program
	main    *function

	functions   map[string]*function // by path and the classes of the arguments; nil while being compiled
	ruleIndexes map[*function]int
	used        map[int]bool // the registers that some step reads

	frame
	location *ast.Location // of the expression being compiled
}

// frame is the state of compiling one rule or function.
type frame struct {
	operations []operation // of the current body
	variables  map[ast.Var]source
	search     *search   // that the current expression starts, or nil
	headKey    *ast.Term // of the current definition of a multi-value rule, or nil
	// open lists the rule, and the comprehensions and negations around the current expression.
	open []*closure
}

// closure collects what a function's bodies read from outside.
type closure struct {
	*function
	firstRegister int
	outer         class // of the variables that it reads from enclosing bodies
	constants     []int // the registers of those that are constant
}

func (c *compiler) refuse(format string, args ...any) {
	panic(&Obstacle{c.location, fmt.Sprintf(format, args...)})
}

func (c *compiler) newRegister(of class) source {
	if c.program.sizes.registers >= maxRegisters {
		c.refuse("the size of the rule and its functions")
	}
	c.program.sizes.registers++
	return source{register: c.program.sizes.registers - 1, class: of}
}

// use notes that a step reads s, and returns it.
func (c *compiler) use(s source) *source {
	if s.register < 0 {
		return &s
	}
	c.used[s.register] = true
	if s.isInput {
		c.note(s.class, false)
	}
	for _, open := range c.open {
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
func (c *compiler) note(reads class, loopsData bool) {
	for _, open := range c.open {
		open.reads |= reads
		open.loopsData = open.loopsData || loopsData
	}
}

func (c *compiler) newFunction(collects value.Kind) *function {
	count := &c.program.sizes.choices
	if collects != value.Undefined {
		count = &c.program.sizes.gatherings
	}
	*count++
	return &function{collects: collects, result: *count - 1, branches: *count - 1}
}

// define compiles a rule or function, which sees no variable of its caller.
func (c *compiler) define(f *function, compile func()) {
	caller, location := c.frame, c.location
	c.frame = frame{}
	c.enclose(f, compile)
	c.frame, c.location = caller, location
}

// enclose compiles a function's bodies, and returns what they read.
func (c *compiler) enclose(f *function, compile func()) *closure {
	own := &closure{function: f, firstRegister: c.program.sizes.registers}
	c.open = append(c.open, own)
	compile()
	c.open = c.open[:len(c.open)-1]
	return own
}

// body chains the operations that compile emits. The variables that it binds end with it.
func (c *compiler) body(compile func()) step {
	operations, variables := c.operations, c.variables
	c.operations, c.variables = nil, map[ast.Var]source{}
	maps.Copy(c.variables, variables)
	compile()
	first := step(stop)
	for _, op := range slices.Backward(c.operations) {
		first = op(first)
	}
	c.operations, c.variables = operations, variables
	return first
}

func (c *compiler) emit(op operation) { c.operations = append(c.operations, op) }

// emitValue emits an operation that sets out. If out is constant, the operation runs only once.
func (c *compiler) emitValue(out source, op operation) source {
	if out.class == 0 {
		op = computedOnce(op, out.register, c.program.sizes.constants)
		c.program.sizes.constants++
	}
	c.emit(op)
	return out
}

// emitClosureValue is emitValue for an operation that runs a closure. If that depends on the node alone, its result
// is kept for each node. A loop over data is not: it is quicker on all nodes at once than on each.
func (c *compiler) emitClosureValue(out source, ran *closure, op operation) source {
	isResult := len(c.open) == 1 && c.open[0].function == c.main // the engine keeps those
	if ran.reads == onNode && ran.outer == 0 && !ran.loopsData && !isResult {
		op = keptByNode(op, out.register, ran.constants)
	}
	return c.emitValue(out, op)
}

// yieldValue ends a body that gives a rule or function its value.
func (c *compiler) yieldValue(f *function, choice int, result source) {
	s := c.use(result)
	f.yields |= s.class & unsorted
	c.emit(func(step) step {
		return func(m *machine, rows column.Rows) bool {
			target := &m.choices[choice]
			m.choose(target, rows, m.get(s))
			return f.stopsEarly && target.open == 0
		}
	})
}

// yieldItem ends a body that adds to a collection. Only an object's items have a key.
func (c *compiler) yieldItem(f *function, key, item source) {
	k, i := c.use(key), c.use(item)
	c.emit(func(step) step {
		return func(m *machine, rows column.Rows) bool {
			m.gather(&m.gatherings[f.result], rows, m.get(k), m.get(i))
			return false
		}
	})
}

var noKey = literal(value.Value{})
