package cel

import (
	"math"
	"reflect"
	"slices"
	"unique"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

type number = kernel.Number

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
	bounds kernel.Bounds[T]
}

// columnOf returns the column of an operand that is not a single value.
func columnOf[T number](p *pass, o kernel.Operand[T]) *column[T] {
	return &column[T]{varying{p}, o.Values(), o.Bounds()}
}

func (c *column[T]) operand() kernel.Operand[T] { return kernel.Each(c.values).Within(c.bounds) }

// opaqueColumn is a value such as a quantity or a timestamp that differs from node to node.
type opaqueColumn struct {
	varying
	shared   func(node int32) ref.Val // its results are read-only
	deferred int                      // how many calls shared makes
	measures *column[int64]           // may be nil; see column_measure.go
}

// anyColumn is a column of any type.
type anyColumn interface {
	ref.Val
	// at returns the value on one node, and first that on the first.
	at(node int32) ref.Val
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

func (c *column[T]) first() ref.Val { return c.at(c.pass.nodes[0]) }

func (c *column[T]) at(node int32) ref.Val {
	if value, ok := any(c.values[node]).(int64); ok {
		return types.Int(value)
	}
	return types.Double(c.values[node])
}

func (c *column[T]) single() ref.Val {
	type key struct {
		value    T
		negative bool // tells 0.0 from -0.0
	}
	splitBy(c.pass, func(node int32) key { return key{c.values[node], math.Signbit(float64(c.values[node]))} })
	return c.first()
}

func (c *opaqueColumn) Type() ref.Type        { return c.first().Type() }
func (c *opaqueColumn) first() ref.Val        { return c.at(c.pass.nodes[0]) }
func (c *opaqueColumn) at(node int32) ref.Val { return unshared(c.shared(node)) }
func (c *opaqueColumn) single() ref.Val       { c.pass.giveUp(); return nil }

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
	if holdsColumn(value, new(searchBudget)) {
		p.giveUp()
	}
	return value
}

// searchBudget is how many parts of a value holdsColumn looks at.
const searchBudget = 1000

// holdsColumn also says yes to a value too large to search.
func holdsColumn(value ref.Val, budget *int) bool {
	if *budget--; *budget < 0 {
		return true
	}
	switch v := value.(type) {
	case anyColumn, *amountsView, sealedValue:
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

// amountsView is one map of amounts, on all the pass's nodes. Listing its keys splits the nodes by those.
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
func (m *amountsView) Size() ref.Val                { return types.Int(len(m.keys())) }

func (m *amountsView) Iterator() traits.Iterator {
	keys := m.keys()
	return &iterator{size: len(keys), at: func(i int) ref.Val { return types.String(keys[i]) }}
}

// keys returns the map's keys, if all nodes have the same. A kept column holds each node's as one string.
func (m *amountsView) keys() []string {
	p, field := m.pass, facts.Schema.Field(m.field)
	var input facts.Input
	keysOn := func(node int32) []string {
		p.batch.Nodes.Fill(&input, node, field)
		amounts, _ := input.Value().Field(field)
		return amounts.Keys()
	}
	cache := p.keptCache().columns
	c := p.keptColumn(cache, []byte("\x00"+m.field)) // no rule has the serial 0
	before := c.bytes()
	for _, node := range p.nodes {
		if c.kinds[node] == unknownCell {
			var text []byte
			for _, key := range keysOn(node) {
				text = facts.AppendText(text, key)
			}
			c.set(node, types.String(unique.Make(string(text)).Value()))
		}
	}
	cache.Charge(c.bytes() - before)
	p.plain(c.on(p))
	return keysOn(p.nodes[0])
}
