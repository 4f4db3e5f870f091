package cel

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	apiservercel "k8s.io/apiserver/pkg/cel"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// keptBytes is the size of one generation of the cache of kept columns.
const keptBytes = 8 << 20

// keptCache holds one cluster's kept columns.
type keptCache struct {
	columns *memo.Cache[*keptColumn]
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
	opaqueCell
	trueCell
	falseCell
	nullCell
)

// opaqueTypes names the types, besides numbers and strings, that a column can hold.
var opaqueTypes = map[string]bool{
	types.UintType.TypeName(): true, types.TimestampType.TypeName(): true, types.DurationType.TypeName(): true,
	apiservercel.QuantityType.TypeName(): true, apiservercel.SemverType.TypeName(): true,
	apiservercel.IPType.TypeName(): true, apiservercel.CIDRType.TypeName(): true,
}

// opaqueBytes is about what such a value takes.
const opaqueBytes = 64

// keptColumn holds, by slot, the values of one part of a rule.
type keptColumn struct {
	kinds     []cellKind
	ints      []int64
	doubles   []float64
	texts     []ref.Val
	textBytes int
	opaques   []ref.Val
	version   uint64 // of the nodes, when it was last brought up to date

	cost int64    // the most that computing a cell has cost
	keys []string // the computed keys that cells have used
}

func (c *keptColumn) bytes() int {
	return 256 + len(c.kinds) + 8*len(c.ints) + 8*len(c.doubles) + 32*len(c.texts) + c.textBytes +
		opaqueBytes*len(c.opaques)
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
	default:
		if opaqueTypes[v.Type().TypeName()] {
			c.opaques = grown(c.opaques, len(c.kinds))
			c.opaques[slot], kind = v, opaqueCell
		}
	}
	c.kinds[slot] = kind
}

// on returns the value on the pass's nodes, if their cells are of one kind. Otherwise it splits the nodes by that.
func (c *keptColumn) on(p *pass) ref.Val {
	kind := c.kinds[p.nodes[0]]
	if !c.allAre(kind, p.nodes) {
		splitBy(p, func(node int32) cellKind { return c.kinds[node] })
	}
	switch kind {
	case intCell:
		return &column[int64]{varying{p}, c.ints}
	case doubleCell:
		return &column[float64]{varying{p}, c.doubles}
	case textCell:
		return &textColumn{varying{p}, c.texts}
	case opaqueCell:
		return &opaqueColumn{varying{p}, c.opaques}
	case trueCell, falseCell:
		return types.Bool(kind == trueCell)
	case nullCell:
		return types.NullValue
	}
	p.giveUp()
	return nil
}

func (c *keptColumn) allAre(kind cellKind, nodes []int32) bool {
	return !slices.ContainsFunc(nodes, func(node int32) bool { return c.kinds[node] != kind })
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
	if slices.ContainsFunc(p.nodes, func(node int32) bool { return c.kinds[node] == unknownCell }) {
		k.fill(r, frame, c)
	}
	for _, key := range c.keys {
		r.recordKey(types.String(key))
	}
	r.charge(c.cost, k.at)
	return c.on(p)
}

// column returns the cells for pods like this one.
func (k *keptPart) column(r *run, frame *interpreter.ExecutionFrame) *keptColumn {
	key := binary.AppendUvarint(binary.AppendUvarint(nil, r.bound.serial), k.serial)
	return r.pass.keptColumn(append(key, facts.Shorten(keyOfParts(frame, k.podParts, k.at), 0)...))
}

func (p *pass) chargeKept(bytes int) { policy.KeptState[keptCache](p.batch.Kept).columns.Charge(bytes) }

// keptColumn returns the cells under a key, with those of changed nodes forgotten.
func (p *pass) keptColumn(key []byte) *keptColumn {
	nodes, cache := p.batch.Nodes, policy.KeptState[keptCache](p.batch.Kept)
	if cache.columns == nil {
		cache.columns = memo.New(keptBytes, (*keptColumn).bytes)
	}
	cache.columns.Fit(nodes.Slots())
	c, known := cache.columns.Get(key)
	if !known {
		c = &keptColumn{version: nodes.Version()}
		cache.columns.Put(key, c)
	}
	c.kinds = grown(c.kinds, nodes.Slots())
	cache.changed = nodes.ChangedOrFed(cache.changed[:0], c.version)
	for _, slot := range cache.changed {
		c.kinds[slot] = unknownCell
	}
	c.version = nodes.Version()
	return c
}

// podKey is the root of a variable's podKeyProgram.
type podKey struct {
	at    site
	parts []interpreter.InterpretableV2
}

func (k *podKey) ID() int64                                { return k.at.id }
func (k *podKey) Eval(vars interpreter.Activation) ref.Val { return k.Exec(interpreter.AsFrame(vars)) }

func (k *podKey) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return types.Bytes(facts.Shorten(keyOfParts(frame, k.parts, k.at), 0))
}

// variableKey is the node that runs a variable's podKeyProgram.
type variableKey struct {
	id       int64
	variable *expression
}

func (k *variableKey) ID() int64 { return k.id }
func (k *variableKey) Eval(vars interpreter.Activation) ref.Val {
	return k.Exec(interpreter.AsFrame(vars))
}

func (k *variableKey) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	r := runOf(frame)
	program, err := k.variable.podKeyProgram()
	if err != nil {
		r.pass.giveUp()
	}
	key, _, err := program.Eval(r)
	if r.halted != nil {
		r.halt(r.halted)
	}
	if err != nil {
		r.pass.giveUp()
	}
	return key
}

func keyOfParts(frame *interpreter.ExecutionFrame, parts []interpreter.InterpretableV2, at site) (key []byte) {
	r := runOf(frame)
	for _, part := range parts {
		key = r.appendKey(key, part.Exec(frame), at)
	}
	return key
}

// appendKey appends bytes that only equal values of equal types get.
func (r *run) appendKey(key []byte, value ref.Val, at site) []byte {
	key = facts.AppendText(key, value.Type().TypeName())
	r.charge(1, at)
	switch v := value.(type) {
	case *types.Err:
		return key // no cell that met it is used, or else its text did not matter
	case interface{ fact() facts.Value }:
		return facts.AppendWhole(key, v.fact())
	case types.Bool, types.Int, types.Double, types.String:
		return facts.AppendWhole(key, facts.Free(v.Value()))
	case types.Bytes:
		return facts.AppendText(key, string(v))
	case types.Uint, types.Duration, types.Timestamp:
		return facts.AppendText(key, fmt.Sprint(v.Value()))
	case apiservercel.Quantity:
		_, isInteger := v.AsInt64()
		exact := v.DeepCopy()
		return facts.AppendBool(facts.AppendText(key, exact.AsDec().String()), isInteger)
	case types.Null:
		return key
	case *types.Optional:
		key = facts.AppendBool(key, v.HasValue())
		if v.HasValue() {
			key = r.appendKey(key, v.GetValue(), at)
		}
		return key
	case traits.Lister:
		key = binary.AppendUvarint(key, uint64(length(v)))
		for item := range each(v) {
			key = r.appendKey(key, item, at)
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
	p.chargeKept(c.bytes() - before)
}
