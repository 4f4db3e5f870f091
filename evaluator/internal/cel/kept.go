package cel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	apiservercel "k8s.io/apiserver/pkg/cel"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// These are the sizes of one generation of the caches of kept columns.
const (
	keptBytes    = 8 << 20
	elementBytes = 32 << 20
)

// keptCache holds one cluster's kept columns.
type keptCache struct {
	columns  *memo.Cache[*keptColumn]
	elements *memo.Cache[*keptColumn] // those about an element, of which a part has one for each turn
	changed  []int32
}

func (p *pass) keptCache() *keptCache {
	cache := policy.KeptState[keptCache](p.batch.Kept)
	if cache.columns == nil {
		cache.columns, cache.elements = memo.New(keptBytes, (*keptColumn).bytes), memo.New(elementBytes, (*keptColumn).bytes)
	}
	return cache
}

// cellKind says what a cell of a keptColumn holds.
type cellKind = byte

const (
	unknownCell cellKind = iota
	failedCell           // an error, or a value that no column holds
	intCell
	doubleCell
	textCell
	opaqueCell
	timestampCell // this and the next two are opaque, and have their measure among the ints
	durationCell
	quantityCell
	trueCell
	falseCell
	nullCell
	noneCell

	// optionalCell is added to the kind of an optional's content.
	optionalCell cellKind = 1 << 7
)

// opaqueTypes has the types, besides numbers and strings, that a column can hold.
var opaqueTypes = map[string]cellKind{
	types.TimestampType.TypeName(): timestampCell, types.DurationType.TypeName(): durationCell,
	apiservercel.QuantityType.TypeName(): quantityCell,
	types.UintType.TypeName():            opaqueCell, apiservercel.SemverType.TypeName(): opaqueCell,
	apiservercel.IPType.TypeName(): opaqueCell, apiservercel.CIDRType.TypeName(): opaqueCell,
}

// fewTexts is the most distinct texts that a column lists.
const fewTexts = 16

// opaqueBytes is about what such a value takes.
const opaqueBytes = 64

// keptColumn holds, by slot, the values of one part of a rule.
type keptColumn struct {
	kinds     []cellKind
	ints      []int64
	bounds    kernel.Bounds[int64] // of all ints that cells have held
	doubles   []float64
	texts     []ref.Val
	hashes    []int64   // of the texts
	heads     []int64   // likewise
	distinct  []ref.Val // all texts that cells have held, until there are more than fewTexts
	textBytes int
	heaviest  int64 // the most that a text has weighed
	opaques   []ref.Val
	version   uint64 // of the nodes, when it was last brought up to date

	cost int64    // the most that computing a cell has cost
	keys []string // the computed keys that cells have used
}

func (c *keptColumn) bytes() int {
	return 256 + len(c.kinds) + 8*len(c.ints) + 8*len(c.doubles) + 32*len(c.texts) + c.textBytes +
		opaqueBytes*len(c.opaques)
}

func grown[T any](s []T, n int) []T {
	if len(s) >= n {
		return s
	}
	return append(s, make([]T, n-len(s))...)
}

func (c *keptColumn) set(slot int32, value ref.Val) {
	kind := failedCell
	switch v := value.(type) {
	case types.Int:
		c.setInt(slot, int64(v))
		return
	case types.Double:
		c.setDouble(slot, float64(v))
		return
	case types.String:
		c.setText(slot, value)
		return
	case *types.Optional:
		kind = noneCell
		if v.HasValue() {
			c.set(slot, v.GetValue())
			if kind = c.kinds[slot] | optionalCell; c.kinds[slot] == failedCell || c.kinds[slot] >= noneCell {
				kind = failedCell
			}
		}
	case types.Bool:
		kind = falseCell
		if v {
			kind = trueCell
		}
	case types.Null:
		kind = nullCell
	default:
		if own, isOpaque := opaqueTypes[v.Type().TypeName()]; isOpaque {
			c.opaques = grown(c.opaques, len(c.kinds))
			c.opaques[slot], kind = v, own
			c.setInt(slot, measureOf(v))
		}
	}
	c.kinds[slot] = kind
}

func (c *keptColumn) setInt(slot int32, value int64) {
	c.ints = grown(c.ints, len(c.kinds))
	c.ints[slot], c.kinds[slot] = value, intCell
	kernel.Widen(&c.bounds, value)
}

func (c *keptColumn) setText(slot int32, value ref.Val) {
	const boxBytes = 16
	c.texts, c.hashes, c.heads = grown(c.texts, len(c.kinds)), grown(c.hashes, len(c.kinds)), grown(c.heads, len(c.kinds))
	if earlier, ok := c.texts[slot].(types.String); ok {
		c.textBytes -= boxBytes + len(earlier)
	}
	text := value.(types.String)
	if len(c.distinct) <= fewTexts && !slices.Contains(c.distinct, value) {
		c.distinct = append(c.distinct, value)
		c.textBytes += boxBytes + len(text) // it stays when the cell changes
	}
	c.textBytes, c.heaviest = c.textBytes+boxBytes+len(text), max(c.heaviest, weigh(value))
	c.texts[slot], c.hashes[slot], c.heads[slot], c.kinds[slot] = value, hashOf(text), headOf(string(text)), textCell
}

// copyCell gives a cell that has never been set the value of another.
func (c *keptColumn) copyCell(to, from int32) {
	c.kinds[to] = c.kinds[from]
	if c.ints != nil {
		c.ints[to] = c.ints[from]
	}
	if c.doubles != nil {
		c.doubles[to] = c.doubles[from]
	}
	if c.texts != nil {
		c.texts[to], c.hashes[to], c.heads[to] = c.texts[from], c.hashes[from], c.heads[from]
	}
	if c.opaques != nil {
		c.opaques[to] = c.opaques[from]
	}
}

func (c *keptColumn) setDouble(slot int32, value float64) {
	c.kinds[slot] = failedCell
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		c.doubles = grown(c.doubles, len(c.kinds))
		c.doubles[slot], c.kinds[slot] = value, doubleCell
	}
}

// on returns the value on the pass's nodes, if their cells are of one kind. Otherwise it splits the nodes by that.
func (c *keptColumn) on(p *pass) ref.Val {
	kind := c.kinds[p.nodes[0]]
	if len(c.otherThan(kind, p.nodes, p.chosen)) > 0 {
		splitBy(p, func(node int32) cellKind { return c.kinds[node] })
	}
	if kind&optionalCell != 0 {
		return types.OptionalOf(c.as(kind&^optionalCell, p))
	}
	return c.as(kind, p)
}

func (c *keptColumn) as(kind cellKind, p *pass) ref.Val {
	switch kind {
	case intCell:
		return columnOf(p, kernel.Each(c.ints).Within(c.bounds))
	case doubleCell:
		return columnOf(p, kernel.Each(c.doubles))
	case textCell:
		texts := &textColumn{varying: varying{p}, values: c.texts, hashes: c.hashes, heads: c.heads, weight: c.heaviest}
		if len(c.distinct) <= fewTexts {
			texts.distinct = c.distinct
		}
		return texts
	case opaqueCell, timestampCell, durationCell, quantityCell:
		opaques := &opaqueColumn{varying: varying{p}, shared: func(node int32) ref.Val { return c.opaques[node] }}
		if kind != opaqueCell {
			opaques.measures = columnOf(p, kernel.Each(c.ints).Within(c.bounds))
		}
		return opaques
	case trueCell, falseCell:
		return types.Bool(kind == trueCell)
	case nullCell:
		return types.NullValue
	case noneCell:
		return types.OptionalNone
	}
	p.giveUp()
	return nil
}

// otherThan returns the nodes whose cells are not of a kind, in the memory of out.
func (c *keptColumn) otherThan(kind cellKind, nodes, out kernel.Rows) kernel.Rows {
	const blockSize = 128
	kinds, out := c.kinds, out[:0]
	for block := range slices.Chunk(nodes, blockSize) {
		if span := kinds[block[0] : block[len(block)-1]+1]; bytes.Count(span, []byte{kind}) == len(span) {
			continue
		}
		for _, node := range block {
			if kinds[node] != kind {
				out = append(out, node)
			}
		}
	}
	return out
}

// keptPart is the node of a column program that stands for a part that is computed for each node, and kept.
type keptPart struct {
	at       site
	serial   uint64 // tells it from every other
	inner    interpreter.InterpretableV2
	podParts []interpreter.InterpretableV2
	elements []string // the variables that it reads of enclosing loops over a node's lists
	// atOnce, which may be nil, computes the part on many nodes with its loops as turnLoops.
	atOnce func() (celgo.Program, error)
}

// fewNodes is the most nodes for which a part is quicker one by one than at once.
const fewNodes = 15

func (k *keptPart) ID() int64 { return k.at.id }
func (k *keptPart) Eval(vars interpreter.Activation) ref.Val {
	return k.Exec(interpreter.AsFrame(vars))
}

func (k *keptPart) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	r := runOf(frame)
	p, elements := r.pass, k.elementsIn(frame)
	cache := p.keptCache().columns
	if len(k.elements) > 0 {
		cache = p.keptCache().elements
	}
	c := p.keptColumn(cache, k.key(frame, elements))
	// Usually all cells are of one kind, but for those of the few nodes that have changed.
	kind, unsure := c.kinds[p.nodes[0]], p.nodes
	if kind != unknownCell {
		unsure = p.keep(c.otherThan(kind, p.nodes, p.chosen))
	}
	if len(unsure) > 0 {
		before := c.bytes()
		k.fill(frame, elements, c, unsure)
		cache.Charge(c.bytes() - before)
	}
	for _, key := range c.keys {
		r.recordKey(types.String(key))
	}
	r.charge(c.cost, k.at)
	if kind != unknownCell && kind&optionalCell == 0 && len(c.otherThan(kind, unsure, p.chosen)) == 0 {
		return c.as(kind, p)
	}
	return c.on(p)
}

func (k *keptPart) elementsIn(frame *interpreter.ExecutionFrame) bindings {
	elements := bindings{names: k.elements}
	for _, name := range k.elements {
		value, _ := frame.ResolveName(name)
		elements.values = append(elements.values, value.(ref.Val))
	}
	return elements
}

// key names the cells for these elements, and for pods like this one.
func (k *keptPart) key(frame *interpreter.ExecutionFrame, elements bindings) []byte {
	r, read := runOf(frame), keyOfParts(frame, k.podParts, k.at)
	for _, value := range elements.values {
		read = r.appendKey(read, value, k.at)
	}
	return append(binary.AppendUvarint(binary.AppendUvarint(nil, r.bound.serial), k.serial), facts.Shorten(read, 0)...)
}

// keptColumn returns the cells under a key, with those of changed nodes forgotten.
func (p *pass) keptColumn(columns *memo.Cache[*keptColumn], key []byte) *keptColumn {
	nodes, cache := p.batch.Nodes, p.keptCache()
	columns.Fit(nodes.Slots())
	c, known := columns.Get(key)
	if !known {
		c = &keptColumn{kinds: make([]cellKind, nodes.Slots()), version: nodes.Version()}
		columns.Put(key, c)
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

// appendKey appends bytes that only equal values of equal types get. For a type that it does not know, they never recur.
func (r *run) appendKey(key []byte, value ref.Val, at site) []byte {
	r.charge(1, at)
	if e, ok := value.(*element); ok {
		return e.appendKey(facts.AppendText(key, ""))
	}
	key = facts.AppendText(key, value.Type().TypeName())
	switch v := value.(type) {
	case *types.Err:
		return key // no cell that met it is used, or else its text did not matter
	case anyColumn, *amountsView, sealedValue:
		r.pass.giveUp()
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
	return binary.AppendUvarint(key, lastSerial.Add(1))
}

// fill computes the unknown cells among some of the pass's nodes. Each has a run of its own, so that its cost and keys are known.
func (k *keptPart) fill(frame *interpreter.ExecutionFrame, elements bindings, c *keptColumn, nodes kernel.Rows) {
	r := runOf(frame)
	outer, p := *r, r.pass
	unknown := p.keep(whereEqual(p.chosen, c.kinds, unknownCell, nodes))
	if len(unknown) == 0 {
		return
	}
	input := *r.call.Input
	call := policy.Call{Input: &input, Data: r.call.Data}
	compute := func(work func()) {
		call.Keys = call.Keys[:0]
		*r = *outer.bound.newRun(outer.ctx, &call)
		r.checkContext(k.at.x.pos)
		if work(); r.halted != nil {
			r.halt(r.halted)
		}
		c.cost = max(c.cost, r.cost)
		for _, key := range call.Keys {
			if len(c.keys) <= policy.MaxKeys && !slices.Contains(c.keys, key) {
				c.keys = append(c.keys, key)
			}
		}
	}
	if k.atOnce != nil && len(unknown) > fewNodes {
		compute(func() {
			r.pass = p
			unknown = k.fillAtOnce(frame, c, unknown)
		})
	}
	for _, node := range unknown {
		p.batch.Nodes.Fill(&input, node, nil)
		compute(func() {
			own := r.withElements(frame, elements)
			defer own.Pop()
			if value := k.inner.Exec(own); r.halted == nil {
				c.set(node, value)
			}
		})
	}
	*r = outer
}

// fillAtOnce returns the nodes whose cells it has left unknown.
func (k *keptPart) fillAtOnce(frame *interpreter.ExecutionFrame, c *keptColumn, nodes kernel.Rows) (rest kernel.Rows) {
	r := runOf(frame)
	p := r.pass
	program, err := k.atOnce()
	if err != nil {
		return nodes
	}
	return p.inParts(nodes, func() bool {
		value, _, err := program.Eval(frame)
		if r.halted != nil {
			r.halt(r.halted)
		}
		if err != nil {
			p.giveUp()
		}
		c.setAll(p, value)
		return false
	})
}

// setAll sets the cells of the pass's nodes to a value that may differ between them.
func (c *keptColumn) setAll(p *pass, value ref.Val) {
	switch v := value.(type) {
	case *verdicts:
		for _, node := range p.nodes {
			c.kinds[node] = falseCell
		}
		for _, node := range v.held {
			c.kinds[node] = trueCell
		}
	case *column[int64]:
		for _, node := range p.nodes {
			c.setInt(node, v.values[node])
		}
	case *column[float64]:
		for _, node := range p.nodes {
			c.setDouble(node, v.values[node])
		}
	case anyColumn:
		for _, node := range p.nodes {
			c.set(node, v.at(node))
		}
	default:
		value = p.plain(value)
		for _, node := range p.nodes {
			c.set(node, value)
		}
	}
}
