package value

import (
	"fmt"
	"maps"
)

// Selector names a part of each element of a collection: its key or its item, or a field below that.
type Selector struct {
	ofKey bool
	path  []Value // of strings
	name  string  // equal for equal selectors
}

// KeySelector and ItemSelector select an element's key and its item.
var (
	KeySelector  = Selector{ofKey: true, name: "key"}
	ItemSelector = Selector{name: "item"}
)

// Field selects a field of what s selects.
func (s Selector) Field(name string) Selector {
	s.path = append(s.path[:len(s.path):len(s.path)], OfString(name))
	s.name += fmt.Sprintf("[%q]", name)
	return s
}

// Index groups a collection's elements by the string that a selector finds in each. It is built once for each
// collection and selector. It is undefined if the collection has too few distinct strings to be worth it.
// Nothing may vary. Read it with Candidates.
func (v Value) Index(by Selector) Value {
	if !v.IsCollection() || v.Len() <= ShortList {
		return Value{}
	}
	c := v.content()
	known := c.known()
	index, built := known.indexes[by.name]
	if !built {
		index = v.buildIndex(by)
		earlier := known.indexes
		known.indexes = map[string]Value{by.name: index}
		maps.Copy(known.indexes, earlier)
		c.derived.Store(new(known))
	}
	return index
}

// Candidates returns the elements of an indexed collection whose selected part may equal wanted, as an object
// from their keys to their items, in the collection's order. It is undefined if there are none.
func (v Value) Candidates(wanted Value) Value {
	group, _ := v.Get(groupName(wanted))
	return group
}

// groupName puts all that is not a string into one group, since numbers can be equal though spelled differently.
func groupName(part Value) Value {
	if part.kind != String {
		return NullValue
	}
	return OfString(part.text)
}

func (v Value) buildIndex(by Selector) Value {
	var names, groups []Value
	byName := map[Value]*collection{}
	for i, item := range v.Items() {
		part := item
		if by.ofKey {
			part = v.Key(i)
		}
		for _, field := range by.path {
			next, ok := part.Get(field)
			if !ok || part.kind == Array { // in data files, OPA may take a string for a position in a list
				return Value{}
			}
			part = next
		}
		if !part.Defined() {
			continue
		}
		name := groupName(part)
		group := byName[name]
		if group == nil {
			// A group only points at the collection's elements, and no rule sees it, so it counts towards no limit of size.
			group = &collection{size: ElementBytes}
			byName[name] = group
			names, groups = append(names, name), append(groups, Value{kind: Object, ref: group})
		}
		group.keys, group.items = append(group.keys, v.Key(i)), append(group.items, item)
	}
	if len(groups) <= ShortList {
		return Value{}
	}
	index, _ := NewObject(names, groups)
	index.collection().size += keyedByContent // so that AppendKey never spells it out
	return index
}

// Part returns the elements at some positions, in ascending order, as an object from their keys to their items.
// Like a group of an index, it is only for looping over.
func (v Value) Part(positions []int) Value {
	part := &collection{size: ElementBytes * (1 + 3*len(positions))}
	for _, i := range positions {
		part.keys, part.items = append(part.keys, v.Key(i)), append(part.items, v.Items()[i])
	}
	return Value{kind: Object, ref: part}
}
