package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Past these bounds the analysis takes values whole, which keeps its time in
// proportion to the size of the rules.
const (
	maxPathSteps = 24
	maxValueSize = 32
	maxContexts  = 64 // distinct arguments and with keywords, for one rule
)

// analysis finds the read set of one rule by running its compiled form on
// values that stand for parts of the input. Going down into such a value reads
// only what is passed on the way. Any use that is not understood reads it whole.
type analysis struct {
	compiler *ast.Compiler
	sites    sites
	pos      policy.Pos // of the code under analysis

	reads         []policy.Read
	entries       policy.EntryReads
	modules       map[*ast.Module]bool // that the rule can reach
	replacesInput bool
	orderings     orderings

	noted   map[readKey]bool
	results map[*ast.Rule]map[string]value // by context
}

type readKey struct {
	path                 string
	data, whole, lenient bool
}

func analyze(c *ast.Compiler, found sites, rule ast.Ref, pos policy.Pos) *analysis {
	a := &analysis{
		compiler: c, sites: found, pos: pos,
		modules: map[*ast.Module]bool{}, noted: map[readKey]bool{}, results: map[*ast.Rule]map[string]value{},
	}
	a.whole(a.ref(newScope(modifiers{}), rule))
	a.dropImplied()
	return a
}

// dropImplied removes the reads of presence that a longer or whole read repeats.
func (a *analysis) dropImplied() {
	implied := map[readKey]bool{}
	for _, read := range a.reads {
		for n := range len(read.Path) + 1 {
			if n < len(read.Path) || read.Whole {
				implied[readKey{path: read.Path[:n].String(), data: read.Data, lenient: read.Lenient}] = true
			}
		}
	}
	a.reads = slices.DeleteFunc(a.reads, func(read policy.Read) bool {
		return implied[readKey{read.Path.String(), read.Data, read.Whole, read.Lenient}]
	})
}

func (a *analysis) note(p place, whole bool) {
	if p.data && p.coversOtherEntries(whole) {
		a.entries.AddAny(p.path)
	}
	key := readKey{p.path.String(), p.data, whole, p.lenient}
	if !a.noted[key] && (whole || len(p.path) > 0) {
		a.noted[key] = true
		a.reads = append(a.reads, policy.Read{Data: p.data, Path: p.path, Whole: whole, Lenient: p.lenient, Pos: a.pos})
	}
}

// coversOtherEntries reports whether a read in data can see entries of a top-level map besides the node's own.
func (p place) coversOtherEntries(whole bool) bool {
	if len(p.path) < 2 {
		return whole || len(p.path) == 1 && p.path[0].Kind != facts.Member
	}
	return !p.ownNode
}

// whole reads everything in v.
func (a *analysis) whole(v value) {
	for _, p := range v.places {
		a.note(p, true)
	}
	for _, p := range v.parts {
		a.whole(p.value)
	}
}

// shape reads the length and the keys of v.
func (a *analysis) shape(v value) {
	for _, p := range v.places {
		if p.is(facts.Bool, facts.Int, facts.Float, facts.String) {
			continue
		}
		p.lenient = p.lenient || !p.is(facts.List, facts.Map) // it may be a string
		a.note(p.down(facts.Step{Kind: facts.Each}), false)
	}
}

func (a *analysis) bounded(v value) value {
	if v.size() > maxValueSize || slices.ContainsFunc(v.places, func(p place) bool { return len(p.path) > maxPathSteps }) {
		a.whole(v)
		return value{}
	}
	return v
}

// member goes down into v by a key. The zero value stands for any key.
// record, if not nil, arranges for the key to be recorded at run time.
func (a *analysis) member(v, by value, record func()) (result value) {
	key := by.constant
	_, named := key.(ast.String)
	result.only, result.mixed = v.only && named, v.mixed
	for _, p := range v.places {
		step := facts.Step{Kind: facts.Each}
		if name, ok := key.(ast.String); ok {
			step = facts.Step{Kind: facts.Member, Name: string(name)}
		} else if record != nil && p.worthRecording() {
			step.Kind = facts.Computed
			record()
		}
		p.ownNode = p.ownNode || p.data && len(p.path) == 1 && by.isNodeName()
		p = p.down(step)
		a.note(p, false)
		result.places = append(result.places, p)
	}
	for _, p := range v.parts {
		if key == nil || p.key == nil || key.Compare(p.key) == 0 {
			result = either(result, p.value)
		}
	}
	return a.bounded(result)
}

// index is v[key]. With asPath, the key may also be a list of keys at run time.
func (a *analysis) index(s *scope, v value, key *ast.Term, asPath bool) value {
	s.iterates = s.iterates || s.isOpen(key)
	var record func()
	if name, ok := s.recordable(key); ok {
		record = func() { a.sites.add(s.expr, name, asPath) }
	}
	k := a.term(s, key)
	a.whole(k)
	return a.member(v, k, record)
}

// term returns the value of a term. It binds unbound variables to the zero
// value, so whatever they are later unified with is read whole.
func (a *analysis) term(s *scope, term *ast.Term) (v value) {
	if ast.IsConstant(term.Value) {
		return value{constant: term.Value}
	}
	switch t := term.Value.(type) {
	case ast.Var:
		return a.variable(s, t)
	case ast.Ref:
		defer a.at(term.Location)()
		return a.ref(s, t)
	case *ast.Array:
		for i := range t.Len() {
			v = v.withPart(ast.InternedTerm(i).Value, a.term(s, t.Elem(i)))
		}
	case ast.Object:
		return a.object(s, t)
	case ast.Set:
		t.Foreach(func(element *ast.Term) { a.whole(a.term(s, element)) })
	case *ast.ArrayComprehension:
		v = v.withPart(nil, a.term(a.comprehension(s, t.Body), t.Term))
	case *ast.SetComprehension:
		a.whole(a.term(a.comprehension(s, t.Body), t.Term))
	case *ast.ObjectComprehension:
		inner := a.comprehension(s, t.Body)
		a.whole(a.term(inner, t.Key))
		a.whole(a.term(inner, t.Value)) // two values under one key are compared
	default:
		a.giveUp()
	}
	return a.bounded(v)
}

// giveUp reads everything, for syntax that a later OPA may add.
func (a *analysis) giveUp() {
	a.note(place{}, true)
	a.note(place{data: true}, true)
	for _, module := range a.compiler.Modules {
		a.modules[module] = true
	}
}

// at moves the position of reads, and returns a function that moves it back.
func (a *analysis) at(location *ast.Location) func() {
	before := a.pos
	a.pos = posOr(location, before)
	return func() { a.pos = before }
}

func (a *analysis) variable(s *scope, name ast.Var) value {
	if b, ok := s.lookup(name); ok {
		return b.value
	}
	if term := ast.NewTerm(name); ast.RootDocumentNames.Contains(term) {
		return a.ref(s, ast.Ref{term})
	}
	s.bind(name, value{})
	return value{}
}

func (a *analysis) object(s *scope, object ast.Object) (v value) {
	computed := object.Until(func(key, _ *ast.Term) bool { return !ast.IsConstant(key.Value) })
	object.Foreach(func(key, member *ast.Term) {
		a.whole(a.term(s, key))
		v = v.withPart(key.Value, a.term(s, member))
	})
	if computed { // keys may collide
		a.whole(v)
		return value{}
	}
	return a.bounded(v)
}

func (a *analysis) comprehension(s *scope, body ast.Body) *scope {
	inner := s.child()
	a.body(inner, body)
	return inner
}

func (a *analysis) ref(s *scope, ref ast.Ref) (v value) {
	rest := ref[1:]
	switch {
	case ref[0].Equal(ast.DefaultRootDocument):
		v, rest = a.document(s, ref)
	case !ref[0].Equal(ast.InputRootDocument):
		if s.isOpen(ref[0]) {
			a.giveUp()
		}
		v = a.term(s, ref[0])
	case !slices.ContainsFunc(s.with.input, ref.HasPrefix):
		v.places = []place{{typ: facts.Schema, lenient: len(s.with.input) > 0 || s.with.mocks}}
		v.only = true
	}
	for _, key := range rest {
		v = a.index(s, v, key, false)
	}
	return v
}
