package cel

import (
	"math"
	"reflect"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

type number interface{ int64 | float64 }

// column is an int or a double that differs from node to node. A double is always finite.
// Only columnCall looks into one; any other code that tries ends the pass.
type column[T number] struct {
	pass   *pass
	values []T // parallel to the pass's nodes
}

// anyColumn is a column of either type.
type anyColumn interface {
	ref.Val
	// first returns the value on the first node.
	first() ref.Val
	// single returns the value if all nodes have the same, and otherwise splits them by it.
	single() ref.Val
}

func newValues[T number](p *pass) []T {
	if p.ints.used+p.doubles.used >= maxColumns {
		p.giveUp()
	}
	if ints, ok := any(&p.ints).(*pool[T]); ok {
		return ints.next(len(p.nodes))
	}
	return any(&p.doubles).(*pool[T]).next(len(p.nodes))
}

func (c *column[T]) first() ref.Val {
	if value, ok := any(c.values[0]).(int64); ok {
		return types.Int(value)
	}
	return types.Double(c.values[0])
}

func (c *column[T]) single() ref.Val {
	// The sign tells 0.0 from -0.0.
	type key struct {
		value    T
		negative bool
	}
	p, parts := c.pass, map[key][]int32{}
	var order []key
	for i, value := range c.values {
		k := key{value, math.Signbit(float64(value))}
		if parts[k] == nil {
			if order = append(order, k); len(order) > maxParts {
				p.giveUp()
			}
		}
		parts[k] = append(parts[k], p.nodes[i])
	}
	if len(order) > 1 {
		for _, k := range order {
			p.parts = append(p.parts, parts[k])
		}
		p.run.halt(errSplit)
	}
	return c.first()
}

func (c *column[T]) Type() ref.Type                            { return c.first().Type() }
func (c *column[T]) Value() any                                { c.pass.giveUp(); return nil }
func (c *column[T]) Equal(ref.Val) ref.Val                     { c.pass.giveUp(); return nil }
func (c *column[T]) ConvertToType(ref.Type) ref.Val            { c.pass.giveUp(); return nil }
func (c *column[T]) ConvertToNative(reflect.Type) (any, error) { c.pass.giveUp(); return nil, nil }

// plain returns a value that any of cel-go's functions may be given.
func (p *pass) plain(value ref.Val) ref.Val {
	if c, ok := value.(anyColumn); ok {
		return c.single()
	}
	if budget := 1000; p.ints.used > 0 && holdsColumn(value, &budget) {
		p.giveUp()
	}
	return value
}

// holdsColumn also says yes to a value too large to search.
func holdsColumn(value ref.Val, budget *int) bool {
	if *budget--; *budget < 0 {
		return true
	}
	switch v := value.(type) {
	case anyColumn, *amountsView:
		return true
	case *listView, *mapView:
	case *types.Optional:
		return v.HasValue() && holdsColumn(v.GetValue(), budget)
	case traits.Lister:
		for i := range length(v) {
			if holdsColumn(v.Get(types.Int(i)), budget) {
				return true
			}
		}
	case traits.Mapper:
		for key := range each(v) {
			if holdsColumn(v.Get(key), budget) {
				return true
			}
		}
	}
	return false
}

// amountsView is one map of amounts, on all the pass's nodes. It can only be asked for a key.
type amountsView struct {
	pass  *pass
	field string
}

var _ traits.Mapper = (*amountsView)(nil)

func (m *amountsView) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	return m.pass.amount(m.field, string(name))
}

func (m *amountsView) Get(key ref.Val) ref.Val {
	if entry, found := m.Find(key); found {
		return entry
	}
	return types.NewErr("no such key: %v", key)
}

func (m *amountsView) Contains(key ref.Val) ref.Val {
	_, found := m.Find(key)
	return types.Bool(found)
}

func (m *amountsView) Type() ref.Type                            { return types.MapType }
func (m *amountsView) Size() ref.Val                             { m.pass.giveUp(); return nil }
func (m *amountsView) Iterator() traits.Iterator                 { m.pass.giveUp(); return nil }
func (m *amountsView) Value() any                                { m.pass.giveUp(); return nil }
func (m *amountsView) Equal(ref.Val) ref.Val                     { m.pass.giveUp(); return nil }
func (m *amountsView) ConvertToType(ref.Type) ref.Val            { m.pass.giveUp(); return nil }
func (m *amountsView) ConvertToNative(reflect.Type) (any, error) { m.pass.giveUp(); return nil, nil }
