package rego

import (
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// value is what the analysis knows of a term: which parts of the input or data
// it may be, or hold, without their having been read in full yet. The zero value
// stands for anything that follows from reads that are already noted.
type value struct {
	constant ast.Value // if set, the term is exactly this
	places   []place
	parts    []part // of an array or object that a rule built
	only     bool   // the term is its one place, and can be nothing else
	// source, if set, is what the term is for the check of orderings, where the places no longer tell.
	source *policy.Operand
	mixed  bool // it may also be something that is not among the places
}

// isNodeName reports whether the term is certain to be the name of the node that is judged.
func (v value) isNodeName() bool { return v.only && slices.Equal(v.places[0].path, policy.NodeName) }

// place is a position in the input or data.
type place struct {
	data    bool
	path    facts.Path
	typ     *facts.Type // nil if unknown
	lenient bool
	ownNode bool // in data, the second step is by the node's name
}

// part is a member of a built value. Its key is nil if unknown.
type part struct {
	key ast.Value
	value
}

// size counts the places and parts in v.
func (v value) size() int {
	n := len(v.places) + len(v.parts)
	for _, p := range v.parts {
		n += p.size()
	}
	return n
}

// withPart adds a member, unless it holds nothing to follow.
func (v value) withPart(key ast.Value, member value) value {
	if member.size() > 0 {
		v.parts = append(slices.Clip(v.parts), part{key, member})
	}
	return v
}

// withoutPlaces returns what is left of v once it has been read whole.
func (v value) withoutPlaces() value {
	rest := value{constant: v.constant}
	if operand, known := v.operand(); known {
		rest.source = &operand
	}
	return rest
}

// either returns a value that may be v or w.
func either(v, w value) value {
	joined := value{places: slices.Clone(v.places), parts: slices.Concat(v.parts, w.parts), mixed: true}
	if v.constant != nil && w.constant != nil && v.constant.Compare(w.constant) == 0 {
		joined.constant = v.constant
	}
	if a, known := v.operand(); known {
		if b, known := w.operand(); known && a.Kind == b.Kind && a.Kind != facts.Any {
			joined.source = &a
		}
	}
	for _, p := range w.places {
		if !slices.ContainsFunc(joined.places, func(q place) bool { return p.data == q.data && slices.Equal(p.path, q.path) }) {
			joined.places = append(joined.places, p)
		}
	}
	if len(joined.places) > 1 || len(joined.parts) > 0 {
		for i := range joined.places {
			joined.places[i].lenient = true
		}
	}
	return joined
}

// describe writes text that is equal only for equal values.
func (v value) describe(b *strings.Builder) {
	fmt.Fprintf(b, "(%v %t %t %v", v.constant, v.only, v.mixed, v.source)
	for _, p := range v.places {
		fmt.Fprintf(b, " %t %t %s", p.data, p.lenient, p.path)
	}
	for _, p := range v.parts {
		fmt.Fprintf(b, " %v", p.key)
		p.describe(b)
	}
	b.WriteByte(')')
}

// down returns the place one step below p.
func (p place) down(step facts.Step) place {
	parent := p.typ
	p.path, p.typ = append(slices.Clip(p.path), step), nil
	switch {
	case parent == nil:
	case parent.Kind != facts.Object:
		p.typ = parent.Elem
	case step.Kind != facts.Member:
		p.lenient = true // any of the fields
	case parent.Field(step.Name) != nil:
		p.typ = parent.Field(step.Name).Type
	}
	return p
}

func (p place) is(kinds ...facts.Kind) bool {
	return p.typ != nil && slices.Contains(kinds, p.typ.Kind)
}

// worthRecording reports whether p has named members and belongs to the node.
func (p place) worthRecording() bool {
	return p.is(facts.Map, facts.Object) && len(p.path) > 0 && facts.Schema.Field(p.path[0].Name).ByKey()
}

// scope holds the variables that are bound at a point in a body.
type scope struct {
	parent *scope
	vars   map[ast.Var]binding
	// expr is the expression under analysis, or nil where keys cannot be recorded.
	expr *ast.Expr
	with modifiers
	// iterates says that the body can succeed more than once.
	iterates bool
}

type binding struct {
	value
	by *ast.Expr
}

// modifiers is what the enclosing with keywords have replaced.
type modifiers struct {
	input []ast.Ref
	mocks bool // of any rule, function, built-in or data
}

func newScope(with modifiers) *scope { return &scope{vars: map[ast.Var]binding{}, with: with} }

func (s *scope) child() *scope {
	child := newScope(s.with)
	child.parent = s
	return child
}

func (s *scope) bind(name ast.Var, v value) { s.vars[name] = binding{v, s.expr} }

func (s *scope) lookup(name ast.Var) (binding, bool) {
	b, ok := s.vars[name]
	if !ok && s.parent != nil {
		return s.parent.lookup(name)
	}
	return b, ok
}

// isOpen reports whether term is an unbound variable, or a pattern that holds one.
func (s *scope) isOpen(term *ast.Term) bool {
	switch t := term.Value.(type) {
	case ast.Var:
		_, bound := s.lookup(t)
		return !bound && !ast.RootDocumentNames.Contains(term)
	case *ast.Array:
		return t.Until(s.isOpen)
	case ast.Object:
		return t.Until(func(_, member *ast.Term) bool { return s.isOpen(member) })
	}
	return false
}

// recordable returns the variable that key is, if it has its value before the
// current expression starts.
func (s *scope) recordable(key *ast.Term) (ast.Var, bool) {
	name, _ := key.Value.(ast.Var)
	b, bound := s.lookup(name)
	return name, bound && s.expr != nil && b.by != s.expr
}
