package value

import (
	"slices"
	"sync/atomic"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// ShortList is the length up to which a collection is searched item by item.
const ShortList = 16

// longSet is the length past which a set is searched for strings through an index. Sets of neighbors are shorter.
const longSet = 128

// collection is the content of an array, an object or a set.
//
// One that views the input is filled when it is first needed, and belongs to one goroutine.
// Any other is safe for concurrent use.
type collection struct {
	keys  []Value // of an object, sorted
	items []Value // a set's are sorted
	// source is the part of the input that has yet to be copied into keys and items, if unread.
	source facts.Value
	unread bool
	lazy   *lazyObject // if set, it fills keys and items on demand
	varies bool
	// size is an estimate if any part of the input is inside, until ExactSize is called.
	estimated bool
	size      int

	derived atomic.Pointer[derived]
}

// derived is what a collection works out on demand. Each version is read-only.
type derived struct {
	term    *ast.Term
	strings map[string]bool  // the strings among the items
	indexes map[string]Value // by the name of the Selector
	sorted  []Value          // the items that are no strings
	id      uint64
}

func (v Value) collection() *collection { return v.ref.(*collection) }

// Is reports whether two values are one and the same collection.
func (v Value) Is(other Value) bool { return v.IsCollection() && v.ref == other.ref }

// content returns the collection with its keys and items filled.
func (v Value) content() *collection { return v.ref.(*collection).filled() }

func (c *collection) filled() *collection {
	if c.unread || c.lazy != nil {
		c.fill()
	}
	return c
}

func (c *collection) fill() {
	if c.unread {
		c.read()
	} else {
		c.lazy.list(c)
	}
}

func (c *collection) known() derived {
	if d := c.derived.Load(); d != nil {
		return *d
	}
	return derived{}
}

func newCollection(kind Kind, keys, items []Value) Value {
	v := Value{kind: kind, ref: &collection{keys: keys, items: items}}
	v.measure()
	return v
}

func (v Value) measure() {
	c := v.collection()
	c.size, c.varies, c.estimated = ElementBytes, false, false
	for _, parts := range [...][]Value{c.keys, c.items} {
		for i := range parts {
			part := &parts[i] // Value's methods would each copy it
			if inner, ok := part.ref.(*collection); ok {
				c.size += inner.size
				c.varies, c.estimated = c.varies || inner.varies, c.estimated || inner.estimated
			} else {
				c.size += ElementBytes + len(part.text)
				c.varies = c.varies || part.kind == Varying
			}
		}
	}
	if c.estimated && c.size > trustedEstimate {
		v.ExactSize()
	}
}

// Remeasure brings an array, or a set of one item, up to date after its maker has overwritten the items. Nothing else may refer to it.
func (v Value) Remeasure() {
	if c := v.collection(); c.derived.Load() != nil {
		c.derived.Store(nil)
	}
	v.measure()
}

// NewArray makes an array, and keeps items.
func NewArray(items []Value) Value { return newCollection(Array, nil, items) }

// NewSet makes a set, and keeps items. Only a set of one item may vary.
func NewSet(items []Value) Value {
	slices.SortStableFunc(items, Compare)
	return newCollection(Set, nil, slices.CompactFunc(items, Equal))
}

// Union joins two sets that do not vary. Of two equal items it keeps that of a.
func Union(a, b Value) Value {
	left, items := a.Items(), make([]Value, 0, a.Len()+b.Len())
	for _, item := range b.Items() {
		at, found := slices.BinarySearchFunc(left, item, Compare)
		items, left = append(items, left[:at]...), left[at:]
		if !found {
			items = append(items, item)
		}
	}
	return newCollection(Set, nil, append(items, left...))
}

// NewObject makes an object, and keeps keys and items. No key may vary.
// It reports false if a key is repeated with items that differ, or that vary.
func NewObject(keys, items []Value) (Value, bool) {
	if strictlyAscending(keys) {
		return newCollection(Object, keys, items), true
	}
	order := make([]int, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return Compare(keys[a], keys[b]) })
	sortedKeys, sortedItems := make([]Value, 0, len(keys)), make([]Value, 0, len(keys))
	for _, i := range order {
		last := len(sortedKeys) - 1
		if last < 0 || !Equal(sortedKeys[last], keys[i]) {
			sortedKeys = append(sortedKeys, keys[i])
			sortedItems = append(sortedItems, items[i])
		} else if items[i].Varies() || sortedItems[last].Varies() || !Equal(sortedItems[last], items[i]) {
			return Value{}, false
		}
	}
	return newCollection(Object, sortedKeys, sortedItems), true
}

func strictlyAscending(keys []Value) bool {
	for i := 1; i < len(keys); i++ {
		if Compare(keys[i-1], keys[i]) >= 0 {
			return false
		}
	}
	return true
}

// Len returns the number of items in a collection.
func (v Value) Len() int {
	c := v.collection()
	if c.unread && c.source.Kind() != facts.Object {
		return c.source.Len()
	}
	return len(c.filled().items)
}

// Items returns a collection's items in the order in which Rego visits them. The caller must not change them.
func (v Value) Items() []Value { return v.ref.(*collection).filled().items }

// Key returns the key of a collection's i-th item: an index, an object's key, or a set's item itself.
func (v Value) Key(i int) Value {
	switch v.kind {
	case Array:
		return OfInt(int64(i))
	case Object:
		return v.content().keys[i]
	}
	return v.content().items[i]
}

// Get returns v[key], which may be undefined. It reports false for a key that OPA must judge.
// key must not vary, and neither must v if it is a set.
func (v Value) Get(key Value) (Value, bool) {
	if !v.IsCollection() {
		return Value{}, true
	}
	c := v.collection()
	switch {
	case v.kind == Array:
		if key.Respelled() || key.kind == Fraction && key.Real().IsZero() {
			return Value{}, false
		}
		if key.kind != Int || key.Int() < 0 || key.Int() >= int64(v.Len()) {
			return Value{}, true
		}
		return v.Items()[key.Int()], true
	case c.unread:
		return getFact(c.source, []Value{key})
	case c.lazy != nil:
		return c.lazy.get(key), true
	case v.kind == Set:
		if _, found := slices.BinarySearchFunc(c.items, key, Compare); found {
			return key, true
		}
	default:
		if i, found := slices.BinarySearchFunc(c.keys, key, Compare); found {
			return c.items[i], true
		}
	}
	return Value{}, true
}

// Walk is Get for each key in turn. Nothing may vary.
func (v Value) Walk(keys []Value) (Value, bool) {
	for i, key := range keys {
		if v.kind == Object && v.collection().unread {
			return getFact(v.collection().source, keys[i:])
		}
		next, ok := v.Get(key)
		if !ok {
			return Value{}, false
		}
		v = next
	}
	return v, true
}

// Contains is Rego's "item in v". Nothing may vary. A long list is searched through an index.
func (v Value) Contains(item Value) bool {
	switch {
	case !v.IsCollection():
		return false
	case v.kind == Set && (item.kind != String || v.Len() <= longSet):
		found, _ := v.Get(item)
		return found.Defined()
	case v.Len() <= ShortList:
		return slices.ContainsFunc(v.Items(), func(other Value) bool { return Equal(item, other) })
	}
	c := v.content()
	known := c.known()
	if known.strings == nil {
		known.strings = map[string]bool{}
		for _, other := range c.items {
			if other.kind == String {
				known.strings[other.text] = true
			} else {
				known.sorted = append(known.sorted, other)
			}
		}
		slices.SortFunc(known.sorted, Compare)
		c.derived.Store(new(known))
	}
	if item.kind == String {
		return known.strings[item.text]
	}
	_, found := slices.BinarySearchFunc(known.sorted, item, Compare)
	return found
}
