package cel

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// keptBytes is the size of one generation of the cache of kept columns.
const keptBytes = 8 << 20

// keptCache holds one cluster's kept columns.
type keptCache struct {
	columns *memo.Cache[*keptColumn]
	key     []byte
	changed []int32
}

// cellKind says what a cell of a keptColumn holds.
type cellKind uint8

const (
	unknownCell cellKind = iota
	failedCell           // an error, or a value that no column holds
	intCell
	doubleCell
	textCell
	trueCell
	falseCell
	nullCell
)

// keptColumn holds, by slot, the values of one part of a rule.
type keptColumn struct {
	kinds     []cellKind
	ints      []int64
	doubles   []float64
	texts     []ref.Val
	textBytes int
	version   uint64 // of the nodes, when it was last brought up to date

	cost int64    // the most that computing a cell has cost
	keys []string // the computed keys that cells have used
}

func (c *keptColumn) bytes() int {
	return 256 + len(c.kinds) + 8*len(c.ints) + 8*len(c.doubles) + 32*len(c.texts) + c.textBytes
}

func grown[T any](s []T, n int) []T { return append(s, make([]T, max(0, n-len(s)))...) }

func (c *keptColumn) set(slot int32, value ref.Val) {
	kind := failedCell
	switch v := value.(type) {
	case types.Int:
		c.ints = grown(c.ints, len(c.kinds))
		c.ints[slot], kind = int64(v), intCell
	case types.Double:
		if !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) {
			c.doubles = grown(c.doubles, len(c.kinds))
			c.doubles[slot], kind = float64(v), doubleCell
		}
	case types.String:
		c.texts = grown(c.texts, len(c.kinds))
		earlier, _ := c.texts[slot].(types.String)
		c.textBytes += len(v) - len(earlier)
		c.texts[slot], kind = v, textCell
	case types.Bool:
		kind = falseCell
		if v {
			kind = trueCell
		}
	case types.Null:
		kind = nullCell
	}
	c.kinds[slot] = kind
}

// keptPart is the node of a column program that stands for a part that is computed for each node, and kept.
type keptPart struct {
	at       site
	serial   uint64 // tells it from every other
	inner    interpreter.InterpretableV2
	podParts []interpreter.InterpretableV2
}

func (k *keptPart) ID() int64 { return k.at.id }
func (k *keptPart) Eval(vars interpreter.Activation) ref.Val {
	return k.Exec(interpreter.AsFrame(vars))
}

func (k *keptPart) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	r := runOf(frame)
	p := r.pass
	c := k.column(r, frame)
	first, uniform := c.kinds[p.nodes[0]], true
	for _, node := range p.nodes {
		uniform = uniform && c.kinds[node] == first
	}
	if !uniform || first == unknownCell {
		k.fill(r, frame, c)
		splitBy(p, func(node int32) cellKind { return c.kinds[node] })
	}
	for _, key := range c.keys {
		r.recordKey(types.String(key))
	}
	r.charge(c.cost, k.at)
	switch kind := c.kinds[p.nodes[0]]; kind {
	case intCell:
		return &column[int64]{varying{p}, c.ints}
	case doubleCell:
		return &column[float64]{varying{p}, c.doubles}
	case textCell:
		return &textColumn{varying{p}, c.texts}
	case trueCell, falseCell:
		return types.Bool(kind == trueCell)
	case nullCell:
		return types.NullValue
	}
	p.giveUp()
	return nil
}

// column returns the cells for pods like this one, with those of changed nodes forgotten.
func (k *keptPart) column(r *run, frame *interpreter.ExecutionFrame) *keptColumn {
	var key []byte
	for _, part := range k.podParts {
		key = k.appendKey(r, key, part.Exec(frame))
	}
	nodes, cache := r.pass.batch.Nodes, policy.KeptState[keptCache](r.pass.batch.Kept)
	if cache.columns == nil {
		cache.columns = memo.New(keptBytes, (*keptColumn).bytes)
	}
	cache.columns.Fit(nodes.Slots())
	cache.key = binary.AppendUvarint(binary.AppendUvarint(cache.key[:0], r.bound.serial), k.serial)
	cache.key = append(cache.key, facts.Shorten(key, 0)...)
	c, known := cache.columns.Get(cache.key)
	if !known {
		c = &keptColumn{version: nodes.Version()}
		cache.columns.Put(cache.key, c)
	}
	c.kinds = grown(c.kinds, nodes.Slots())
	cache.changed = nodes.ChangedOrFed(cache.changed[:0], c.version)
	for _, slot := range cache.changed {
		c.kinds[slot] = unknownCell
	}
	c.version = nodes.Version()
	return c
}

// appendKey appends bytes that only equal values of equal types get.
func (k *keptPart) appendKey(r *run, key []byte, value ref.Val) []byte {
	key = facts.AppendText(key, value.Type().TypeName())
	r.charge(1, k.at)
	switch v := value.(type) {
	case *types.Err:
		return key // no cell that met it is used, or else its text did not matter
	case interface{ fact() facts.Value }:
		return facts.AppendWhole(key, v.fact())
	case types.Bool, types.Int, types.Double, types.String:
		return facts.AppendWhole(key, facts.Free(v.Value()))
	case types.Null:
		return key
	case *types.Optional:
		key = facts.AppendBool(key, v.HasValue())
		if v.HasValue() {
			key = k.appendKey(r, key, v.GetValue())
		}
		return key
	case traits.Lister:
		key = binary.AppendUvarint(key, uint64(length(v)))
		for item := range each(v) {
			key = k.appendKey(r, key, item)
		}
		return key
	}
	r.pass.giveUp()
	return nil
}

// fill computes the unknown cells of the pass's nodes. Meanwhile the run is an ordinary one, on each node in turn.
func (k *keptPart) fill(r *run, frame *interpreter.ExecutionFrame, c *keptColumn) {
	outer, before := *r, c.bytes()
	p, input := r.pass, *r.call.Input
	call := policy.Call{Input: &input, Data: r.call.Data}
	for _, node := range p.nodes {
		if c.kinds[node] != unknownCell {
			continue
		}
		p.batch.Nodes.Fill(&input, node, nil)
		call.Keys = call.Keys[:0]
		*r = *outer.bound.newRun(outer.ctx, &call)
		r.checkContext(k.at.x.pos)
		value := k.inner.Exec(frame)
		if r.halted != nil {
			r.halt(r.halted)
		}
		c.set(node, value)
		c.cost = max(c.cost, r.cost)
		for _, key := range call.Keys {
			if len(c.keys) <= policy.MaxKeys && !slices.Contains(c.keys, key) {
				c.keys = append(c.keys, key)
			}
		}
	}
	*r = outer
	policy.KeptState[keptCache](p.batch.Kept).columns.Charge(c.bytes() - before)
}
