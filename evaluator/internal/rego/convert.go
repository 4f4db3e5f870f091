package rego

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// toTerm converts all of v.
func toTerm(v facts.Value) *ast.Term {
	if text := v.Spelling(); text != "" {
		return ast.NewTerm(ast.Number(text))
	}
	switch v.Kind() {
	case facts.Bool:
		return ast.InternedTerm(v.Bool())
	case facts.Int:
		return ast.InternedTerm(v.Int())
	case facts.Float:
		return ast.FloatNumberTerm(v.Float())
	case facts.String:
		return ast.StringTerm(v.Text())
	case facts.List:
		elements := make([]*ast.Term, v.Len())
		for i := range elements {
			elements[i] = toTerm(v.Index(i))
		}
		return ast.ArrayTerm(elements...)
	case facts.Map, facts.Object:
		keys := v.Keys()
		items := make([][2]*ast.Term, len(keys))
		for i, key := range keys {
			member, _ := v.Get(key)
			items[i] = ast.Item(ast.StringTerm(key), toTerm(member))
		}
		return ast.ObjectTerm(items...)
	}
	return ast.NullTerm()
}

// projection converts only what a rule reads of the input, for one evaluation.
// An entry behind a Computed step is added when its key is recorded, which is
// just before the rule looks it up.
type projection struct {
	// eager converts such entries at the start. A with keyword copies the
	// input, and the copy would miss later additions.
	eager bool
	keys  []string
	seen  map[string]bool // keys, once there are many
	open  []openObject
}

type projectionKey struct{}

// openObject is an object that gains the recorded keys.
type openObject struct {
	object ast.Object
	source facts.Value
	reads  []*facts.Reads
}

// openMarker is a key that gives each open object a value of its own. OPA
// caches calls by equal arguments, and two objects that are equal so far may
// differ in what they gain. No rule iterates over an open object.
var openMarker = ast.StringTerm("\xff\x00open")

// term converts what any of reads reaches.
func (p *projection) term(v facts.Value, reads []*facts.Reads) *ast.Term {
	kind := v.Kind()
	if kind != facts.List && kind != facts.Map && kind != facts.Object {
		return toTerm(v)
	}
	var each, computed bool
	for _, r := range reads {
		if r.Whole {
			return toTerm(v)
		}
		each, computed = each || r.Each != nil, computed || r.Computed != nil
	}
	if kind == facts.List {
		return p.list(v, below(reads, "", true), each)
	}
	o := openObject{ast.NewObject(), v, reads}
	if each || computed && p.eager {
		p.add(o, true, v.Keys()...)
		return ast.NewTerm(o.object)
	}
	for _, r := range reads {
		for _, branch := range r.Members {
			p.add(o, false, branch.Name)
		}
	}
	if computed {
		o.object.Insert(openMarker, ast.InternedTerm(len(p.open)))
		p.open = append(p.open, o)
		p.add(o, true, p.keys...)
	}
	return ast.NewTerm(o.object)
}

func (p *projection) list(v facts.Value, reads []*facts.Reads, each bool) *ast.Term {
	if !each {
		return ast.InternedEmptyArray
	}
	elements := make([]*ast.Term, v.Len())
	for i := range elements {
		elements[i] = p.term(v.Index(i), reads)
	}
	return ast.ArrayTerm(elements...)
}

// add converts members of o, or converts them again once a Computed step reaches them too.
func (p *projection) add(o openObject, computed bool, names ...string) {
	for _, name := range names {
		if member, present := o.source.Get(name); present {
			o.object.Insert(ast.InternedTerm(name), p.term(member, below(o.reads, name, computed)))
		}
	}
}

// below returns the branches of reads that apply to the member called name.
func below(reads []*facts.Reads, name string, computed bool) (branches []*facts.Reads) {
	for _, r := range reads {
		if member := r.Member(name); member != nil {
			branches = append(branches, member)
		}
		if r.Each != nil {
			branches = append(branches, r.Each)
		}
		if r.Computed != nil && computed {
			branches = append(branches, r.Computed)
		}
	}
	return branches
}

// record notes a key. Only a string can name an entry of the input.
func (p *projection) record(key *ast.Term) {
	text, ok := key.Value.(ast.String)
	name := string(text)
	const few = 16
	if !ok || p.seen[name] || slices.Contains(p.keys[:min(len(p.keys), few)], name) {
		return
	}
	if p.keys = append(p.keys, name); len(p.keys) > few {
		if p.seen == nil {
			p.seen = map[string]bool{}
		}
		p.seen[name] = true
	}
	for _, o := range p.open {
		p.add(o, true, name)
	}
}

// toResult converts a value to the types that policy.Program returns.
func toResult(v ast.Value) (any, error) {
	if sizeOf(v, MaxValueBytes) > MaxValueBytes {
		return nil, fmt.Errorf("the result is larger than %d MiB", MaxValueBytes>>20)
	}
	return toFree(v)
}

func toFree(value ast.Value) (any, error) {
	switch v := value.(type) {
	case ast.Boolean:
		return bool(v), nil
	case ast.String:
		return string(v), nil
	case ast.Number:
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			return n, nil
		}
		f, err := strconv.ParseFloat(string(v), 64)
		if err != nil {
			return nil, errors.New("a number is out of range")
		}
		return f, nil
	case ast.Set:
		return toFree(v.Sorted())
	case *ast.Array:
		items := make([]any, 0, v.Len())
		err := v.Iter(func(element *ast.Term) error {
			item, err := toFree(element.Value)
			items = append(items, item)
			return err
		})
		return items, err
	case ast.Object:
		members := make(map[string]any, v.Len())
		err := v.Iter(func(key, member *ast.Term) (err error) {
			name, ok := key.Value.(ast.String)
			if !ok {
				return fmt.Errorf("a map has a key of type %s; use strings", ast.ValueName(key.Value))
			}
			members[string(name)], err = toFree(member.Value)
			return err
		})
		return members, err
	}
	return nil, nil
}
