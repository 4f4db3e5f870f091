package value

import (
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
)

// OfTerm converts a constant term.
func OfTerm(term *ast.Term) Value { return converted{}.convert(term) }

// converted holds the collections of one term, so that a part that occurs many times is converted once.
type converted map[*ast.Term]Value

func (c converted) part(term *ast.Term) Value {
	v, known := c[term]
	if !known {
		v = c.convert(term)
		if v.IsCollection() {
			c[term] = v
		}
	}
	return v
}

func (c converted) convert(term *ast.Term) Value {
	var keys, items []Value
	add := func(item *ast.Term) { items = append(items, c.part(item)) }
	switch t := term.Value.(type) {
	case ast.Boolean:
		return OfBool(bool(t))
	case ast.Number:
		return ofNumber(t)
	case ast.String:
		return OfString(string(t))
	case *ast.Array:
		t.Foreach(add)
		return NewArray(items)
	case ast.Set:
		t.Foreach(add)
		return NewSet(items)
	case ast.Object:
		t.Foreach(func(key, item *ast.Term) {
			keys = append(keys, c.part(key))
			add(item)
		})
		object, _ := NewObject(keys, items) // OPA's keys are not repeated
		return object
	}
	return NullValue
}

// Term converts a value that does not vary. A collection remembers the result.
func (v Value) Term() *ast.Term {
	switch v.kind {
	case Bool:
		return ast.InternedTerm(v.Truthy())
	case Int, Fraction, Big:
		return ast.NewTerm(v.number())
	case String:
		return ast.StringTerm(v.text)
	case Array, Object, Set:
		c := v.content()
		known := c.known()
		if known.term == nil {
			known.term = c.term(v.kind)
			c.derived.Store(new(known))
		}
		return known.term
	}
	return ast.NullTerm()
}

func (c *collection) term(kind Kind) *ast.Term {
	if kind == Object {
		pairs := make([][2]*ast.Term, len(c.items))
		for i, item := range c.items {
			pairs[i] = ast.Item(c.keys[i].Term(), item.Term())
		}
		return ast.ObjectTerm(pairs...)
	}
	items := make([]*ast.Term, len(c.items))
	for i, item := range c.items {
		items[i] = item.Term()
	}
	if kind == Set {
		return ast.SetTerm(items...)
	}
	return ast.ArrayTerm(items...)
}

// Free converts a value that does not vary to the types that a rule returns: nil, bool, int64, float64,
// string, []any and map[string]any. It reports false for a number out of range, or a key that is no string.
func (v Value) Free() (free any, ok bool) {
	switch v.kind {
	case Bool:
		return v.Truthy(), true
	case Int, Fraction, Big:
		return v.freeNumber()
	case String:
		return v.text, true
	case Array, Set:
		items := make([]any, v.Len())
		for i, item := range v.Items() {
			if items[i], ok = item.Free(); !ok {
				return nil, false
			}
		}
		return items, true
	case Object:
		members := make(map[string]any, v.Len())
		for i, item := range v.Items() {
			key := v.Key(i)
			if members[key.text], ok = item.Free(); !ok || key.kind != String {
				return nil, false
			}
		}
		return members, true
	}
	return nil, true
}

func (v Value) freeNumber() (any, bool) {
	switch {
	case v.text != "":
		if n, err := strconv.ParseInt(v.text, 10, 64); err == nil {
			return n, true
		}
		f, err := strconv.ParseFloat(v.text, 64)
		return f, err == nil
	case v.kind == Int:
		return v.Int(), true
	case v.Real().IsZero():
		return int64(0), true
	}
	return v.Real().Float64(), true
}
