package value

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// OfFact views a part of the input. It copies a collection only when that is iterated.
// The view stays as it is when the input is filled for another node.
func OfFact(fact facts.Value) Value {
	if text := fact.Spelling(); text != "" {
		return ofNumber(ast.Number(text))
	}
	kind := Object
	switch fact.Kind() {
	case facts.Null:
		return NullValue
	case facts.Bool:
		return OfBool(fact.Bool())
	case facts.Int:
		return OfInt(fact.Int())
	case facts.Float:
		return ofNumber(ast.FloatNumberTerm(fact.Float()).Value.(ast.Number))
	case facts.String:
		return OfString(fact.Text())
	case facts.List:
		kind = Array
	}
	return Value{kind: kind, ref: &collection{source: fact.Detach(), unread: true, estimated: true, size: unreadBytes}}
}

// OfFree converts params or data, which are built as facts.Free says. The result is safe for concurrent use.
func OfFree(free any) Value {
	v := OfFact(facts.Free(free))
	v.ExactSize()
	return v
}

func (c *collection) read() {
	if c.source.Kind() == facts.List {
		c.items = make([]Value, c.source.Len())
		for i := range c.items {
			c.items[i] = OfFact(c.source.Index(i))
		}
	} else {
		names := c.source.Keys()
		slices.Sort(names)
		c.keys = make([]Value, len(names))
		c.items = make([]Value, len(names))
		for i, name := range names {
			c.keys[i] = OfString(name)
			c.items[i], _ = getFact(c.source, c.keys[i:i+1])
		}
	}
	c.source = facts.Value{}
	c.unread = false
}

// getFact is Walk on an object or map of the input. It makes no Value of what it passes through.
func getFact(fact facts.Value, keys []Value) (Value, bool) {
	for i, key := range keys {
		switch kind := fact.Kind(); {
		case kind == facts.List:
			return OfFact(fact).Walk(keys[i:])
		case key.kind != String:
			return Value{}, true
		case kind == facts.Map && i == len(keys)-1:
			if entry, known := getCommonEntry(fact, key.text); known {
				return entry, true
			}
		}
		member, present := fact.Get(key.text)
		if !present {
			return Value{}, true
		}
		fact = member
	}
	return OfFact(fact), true
}

// getCommonEntry spares labels and amounts the cost of reflection.
func getCommonEntry(fact facts.Value, name string) (entry Value, known bool) {
	switch entries := fact.Raw().(type) {
	case map[string]string:
		if text, present := entries[name]; present {
			return OfString(text), true
		}
	case map[string]int64:
		if amount, present := entries[name]; present {
			return OfInt(amount), true
		}
	default:
		return Value{}, false
	}
	return Value{}, true
}
