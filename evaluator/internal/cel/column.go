package cel

import (
	"math"
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
)

type number interface{ int64 | float64 }

// varying ends the pass when any code but ours tries to look into a value that differs from node to node.
type varying struct{ pass *pass }

func (v varying) Value() any                                { v.pass.giveUp(); return nil }
func (v varying) Equal(ref.Val) ref.Val                     { v.pass.giveUp(); return nil }
func (v varying) ConvertToType(ref.Type) ref.Val            { v.pass.giveUp(); return nil }
func (v varying) ConvertToNative(reflect.Type) (any, error) { v.pass.giveUp(); return nil, nil }

// column is an int or a double that differs from node to node. A double is always finite.
type column[T number] struct {
	varying
	values []T // by slot; read-only
}

// textColumn is a string that differs from node to node.
type textColumn struct {
	varying
	values []ref.Val // by slot; read-only
}

// anyColumn is a column of any type.
type anyColumn interface {
	ref.Val
	// first returns the value on the first node.
	first() ref.Val
	// single returns the value if all nodes have the same, and otherwise splits them by it.
	single() ref.Val
}

func newValues[T number](p *pass) []T {
	p.columns++
	if p.columns > maxColumns {
		p.giveUp()
	}
	if ints, ok := any(&p.ints).(*kernel.Stack[T]); ok {
		return ints.Take(p.batch.Nodes.Slots())
	}
	return any(&p.doubles).(*kernel.Stack[T]).Take(p.batch.Nodes.Slots())
}

func (c *column[T]) Type() ref.Type { return c.first().Type() }

func (c *column[T]) first() ref.Val {
	first := c.values[c.pass.nodes[0]]
	if value, ok := any(first).(int64); ok {
		return types.Int(value)
	}
	return types.Double(first)
}

func (c *column[T]) single() ref.Val {
	type key struct {
		value    T
		negative bool // tells 0.0 from -0.0
	}
	splitBy(c.pass, func(node int32) key { return key{c.values[node], math.Signbit(float64(c.values[node]))} })
	return c.first()
}

func (c *textColumn) Type() ref.Type { return types.StringType }
func (c *textColumn) first() ref.Val { return c.values[c.pass.nodes[0]] }

func (c *textColumn) single() ref.Val {
	splitBy(c.pass, func(node int32) types.String { return c.values[node].(types.String) })
	return c.first()
}

// splitBy returns only if all nodes have the same key. Otherwise it splits them by it.
func splitBy[K comparable](p *pass, keyOf func(node int32) K) {
	first := keyOf(p.nodes[0])
	if !slices.ContainsFunc(p.nodes, func(node int32) bool { return keyOf(node) != first }) {
		return
	}
	var (
		keys  []K
		parts []kernel.Rows
	)
	for _, node := range p.nodes {
		i := slices.Index(keys, keyOf(node))
		if i < 0 {
			if len(keys) == maxParts {
				p.giveUp()
			}
			i = len(keys)
			keys = append(keys, keyOf(node))
			parts = append(parts, nil)
		}
		parts[i] = append(parts[i], node)
	}
	p.parts = parts
	p.run.halt(errSplit)
}

// plain returns a value that any of cel-go's functions may be given.
func (p *pass) plain(value ref.Val) ref.Val {
	if c, ok := value.(anyColumn); ok {
		return c.single()
	}
	budget := 1000
	if holdsColumn(value, &budget) {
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
	varying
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

func (m *amountsView) Get(key ref.Val) ref.Val      { return getEntry(m, key) }
func (m *amountsView) Contains(key ref.Val) ref.Val { return hasEntry(m, key) }
func (m *amountsView) Type() ref.Type               { return types.MapType }
func (m *amountsView) Size() ref.Val                { m.pass.giveUp(); return nil }
func (m *amountsView) Iterator() traits.Iterator    { m.pass.giveUp(); return nil }
