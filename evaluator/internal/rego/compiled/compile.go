package compiled

import (
	"maps"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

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
	out := &emitter{program: &Program{limits: options.Limits}, used: map[int]bool{}}
	c := &compiler{
		Options: options, rules: rules, out: out,
		functions: map[string]*function{}, ruleIndexes: map[*function]int{},
	}
	main := out.newFunction(value.Undefined)
	out.main, out.program.main = main, main
	c.define(main, func() {
		main.definitions = [][]step{{c.body(func() { out.yieldValue(main, main.result, c.reference(ref)) })}}
	})
	return out.program, nil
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
	inData   bool // it is a part of params or data, though the pod may say which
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

// compiler walks OPA's syntax tree, and has an emitter build the program.
type compiler struct {
	Options
	rules *ast.Compiler
	out   *emitter

	functions   map[string]*function // by path and the classes of the arguments; nil while being compiled
	ruleIndexes map[*function]int

	frame
}

// frame is the state of compiling one rule or function.
type frame struct {
	variables map[ast.Var]source
	search    *search   // that the current expression starts, or nil
	headKey   *ast.Term // of the current definition of a multi-value rule, or nil
}

// define compiles a rule or function, which sees no variable of its caller.
func (c *compiler) define(f *function, compile func()) {
	caller, open, sieves, location := c.frame, c.out.open, c.out.sieves, c.out.location
	c.frame, c.out.open, c.out.sieves = frame{}, nil, nil
	c.out.enclose(f, compile)
	c.frame, c.out.open, c.out.sieves, c.out.location = caller, open, sieves, location
}

// body chains the operations that compile emits. The variables that it binds end with it.
func (c *compiler) body(compile func()) step {
	operations, variables, outerSieves := c.out.operations, c.variables, c.out.outerSieves
	c.out.operations, c.variables, c.out.outerSieves = nil, map[ast.Var]source{}, len(c.out.sieves)
	maps.Copy(c.variables, variables)
	compile()
	first := chain(c.out.operations, stop)
	c.out.sieves = c.out.sieves[:c.out.outerSieves]
	c.out.operations, c.variables, c.out.outerSieves = operations, variables, outerSieves
	return first
}

var noKey = literal(value.Value{})
