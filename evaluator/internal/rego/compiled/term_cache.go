package compiled

import (
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

const (
	// termBytes is the size of one generation of the cache of terms.
	termBytes = 8 << 20
	// askedBytes is the same for the keys of calls that got no term.
	askedBytes = 8 << 10
	// elementsPerNode is how many elements of the largest domain enlarge the cache as much as a node does.
	elementsPerNode = 4
)

// termCache holds one cluster's terms, under what they compute. All Rego rules share it.
type termCache struct {
	terms         *memo.Cache[*term]
	asked         *memo.Cache[int] // how often each recent call has got no term
	lastID        uint64           // of terms and batches
	largestDomain int

	key     []byte
	changed []int32
	input   facts.Input
}

// termReader finds the terms that a run on many nodes needs, and fills their cells.
type termReader struct {
	bound     *Bound
	batch     *batchRun
	registers []value.Value // the machine's, from which closures take their constants
	scratch   *scratch
	guard     *guard
}

// termRef is a term as a value. Its entities are those of the rows of a space.
type termRef struct {
	*term
	space *space
}

func (c *termCache) fit(slots int) {
	if c.terms == nil {
		c.terms = memo.New(termBytes, (*term).bytes)
		c.asked = memo.New(askedBytes, func(int) int { return 0 })
	}
	c.terms.Fit(slots + c.largestDomain/elementsPerNode)
}

func (c *termCache) newID() uint64 {
	c.lastID++
	return c.lastID
}

// find returns the term under c.key, and makes it if need be.
func (c *termCache) find(create func() *term) *term {
	t, known := c.terms.Get(c.key)
	if !known {
		t = create()
		t.id = c.newID()
		c.terms.Put(c.key, t)
	}
	return t
}

// recurs reports whether c.key has a term, or was lately asked for so many times. A call on a value that only one pod
// has gets no term: that would never be read again, and would push others out.
func (c *termCache) recurs(times int) bool {
	if _, known := c.terms.Get(c.key); known {
		return true
	}
	asked, _ := c.asked.Get(c.key)
	if asked < times {
		c.asked.Put(c.key, asked+1)
	}
	return asked >= times
}

// fieldTerm returns a node-scope field of the input.
func (tr *termReader) fieldTerm(field *facts.Field) value.Value {
	c := tr.batch.cache
	c.key = append(append(c.key[:0], 'f'), field.Name...)
	return value.OfVarying(&termRef{c.find(func() *term { return &term{field: field} }), tr.batch.root})
}

// derive returns the term for a call, if all arguments that vary are terms about the same node and element.
// A call that reads the pod gets one only if it recurs.
func (tr *termReader) derive(b *builtin, args []value.Value) (*termRef, bool) {
	return tr.deriveAfter(asksOfACall, b, args)
}

// deriveAfter is derive, where a call that reads the pod is first refused a number of times.
func (tr *termReader) deriveAfter(asks int, b *builtin, args []value.Value) (*termRef, bool) {
	operands := make([]termOperand, 0, 4) // a constant size stays on the stack
	var deepest *termRef
	for _, arg := range args {
		if !arg.Varies() {
			operands = append(operands, termOperand{fixed: arg})
			continue
		}
		ref, ok := tr.asTerm(arg)
		switch {
		case !ok:
			return nil, false
		case deepest == nil || ref.isWithin(deepest):
			deepest = ref
		case !deepest.isWithin(ref):
			return nil, false
		}
		operands = append(operands, termOperand{term: ref.term})
	}
	c := tr.batch.cache
	fed := tr.spellCall(b, operands) || b.sifts && len(tr.bound.feeds) > 0
	if fed && deepest.domain != nil { // a cell about an element is never redone, so it serves one version of the feeds
		c.key = binary.AppendUvarint(append(c.key, 'v'), tr.bound.version)
	}
	if b.onPod && !c.recurs(asks) {
		return nil, false
	}
	t := c.find(func() *term { return &term{domain: deepest.domain, builtin: b, fed: fed} })
	t.operands = append(t.operands[:0], operands...) // they may hold a later version of a feed
	return &termRef{t, deepest.space}, true
}

// spellCall sets the cache's key to that of a call, and reports whether the call depends on a NodeFeed.
func (tr *termReader) spellCall(b *builtin, operands []termOperand) (fed bool) {
	c := tr.batch.cache
	c.key = facts.AppendText(append(c.key[:0], 'c'), b.name)
	for _, operand := range operands {
		switch lineage := tr.bound.lineageOf(operand.fixed); {
		case operand.term != nil:
			c.key = binary.AppendUvarint(append(c.key, 't'), operand.term.id)
			fed = fed || operand.term.fed
		case lineage != 0:
			c.key = binary.AppendUvarint(append(c.key, 'l'), lineage)
			fed = true
		default:
			c.key = operand.fixed.AppendKey(c.key)
		}
	}
	return fed
}

// isWithin reports whether r's entities are other's, or elements of a collection of other's.
func (r *termRef) isWithin(other *termRef) bool {
	for s := r.space; s != nil; s = s.origin {
		if s == other.space {
			return true
		}
	}
	return false
}

// asTerm returns a value that varies as a term, if it is one or is a collection of some.
func (tr *termReader) asTerm(v value.Value) (*termRef, bool) {
	if v.Kind() == value.Varying {
		ref, ok := v.Varying().(*termRef)
		return ref, ok
	}
	parts := v.Items()
	if v.Kind() == value.Object {
		parts = slices.Clone(parts)
		for i := range v.Len() {
			parts = append(parts, v.Key(i))
		}
	}
	return tr.derive(constructors[v.Kind()], parts)
}

// entitiesOf maps the current rows to a term's entities.
func (tr *termReader) entitiesOf(r *termRef) mapping {
	return tr.scratch.space.rowsIn(r.space).then(r.space.entities)
}

// refresh forgets the cells of nodes that have changed, and makes room for new entities.
func (tr *termReader) refresh(t *term) {
	if t.domain != nil {
		t.grow(len(t.domain.items))
	}
	if t.batchID == tr.batch.id {
		return
	}
	t.batchID, t.searches = tr.batch.id, 0
	if t.domain != nil {
		return
	}
	nodes, c := tr.batch.Nodes, tr.batch.cache
	if len(t.listed) > 2*nodes.Slots()+64 {
		t.compact()
	}
	if len(t.codes) > 0 {
		if t.fed {
			c.changed = nodes.ChangedOrFed(c.changed[:0], t.version)
		} else {
			c.changed = nodes.Changed(c.changed[:0], t.version)
		}
		for _, slot := range c.changed {
			if int(slot) < len(t.codes) {
				t.forget(slot)
				t.elements.forget(slot)
			}
		}
	}
	if t.elements.mostlyDead() {
		t.dropElements()
	}
	t.grow(nodes.Slots())
	t.version = nodes.Version()
}

// load makes sure that a term's cells are known on rows, and returns the rows' entities.
func (tr *termReader) load(r *termRef, rows column.Rows) mapping {
	t, entities := r.term, tr.entitiesOf(r)
	before := t.bytes()
	tr.refresh(t)
	if t.tally[unknownCell] > 0 && (t.builtin == nil || !t.builtin.sifts) {
		fill := tr.filler(t)
		switch {
		case len(t.stale) == t.tally[unknownCell] && len(t.stale) <= 4*len(rows):
			stale := t.stale
			t.stale = nil
			for _, entity := range stale {
				fill(entity)
			}
		case len(t.codes) <= 4*len(rows): // once all cells are known, later pods need not look for gaps
			t.stale = nil
			for entity := range int32(len(t.codes)) {
				fill(entity)
			}
		default:
			t.stale = nil
			for _, row := range rows {
				fill(entities.at(row))
			}
		}
	}
	if grown := t.bytes() - before; grown > 0 {
		tr.batch.cache.terms.Charge(grown)
	}
	return entities
}

// filler returns a function that computes a cell unless it is known. If the term is a function of
// one term that holds strings, it computes once for each distinct string.
func (tr *termReader) filler(t *term) func(entity int32) {
	const many = 16
	var (
		source *term
		done   []int32 // by the source's code: 1 + an entity that is filled
	)
	if t.tally[unknownCell] >= many {
		source = tr.onlyOperand(t)
	}
	if source != nil {
		done = make([]int32, int(firstListed)+len(source.listed))
	}
	return func(entity int32) {
		if t.codes[entity] != unknownCell {
			return
		}
		if t.domain == nil && !tr.batch.Nodes.Exists(entity) { // no row will ask for it
			t.set(entity, value.OfInt(0))
			return
		}
		code := unknownCell
		if source != nil && int(entity) < len(source.codes) {
			code = source.codes[entity]
		}
		if code >= firstListed && done[code] != 0 {
			t.copyCell(entity, done[code]-1)
			return
		}
		if v, ok := tr.compute(t, entity); ok {
			if t.listedBytes > tr.bound.limits.Collected { // too much to keep, so the rule runs node by node
				decline()
			}
			t.set(entity, v)
		} else {
			tr.guard.checkDeadline() // running out of time says nothing about the node
			t.setCode(entity, failedCell)
		}
		if code >= firstListed {
			done[code] = entity + 1
		}
	}
}

// onlyOperand returns the one term that t is computed from, if its cells are up to date.
func (tr *termReader) onlyOperand(t *term) (only *term) {
	for _, operand := range t.operands {
		if operand.term == nil {
			continue
		}
		if only != nil || operand.term.batchID != tr.batch.id {
			return nil
		}
		only = operand.term
	}
	return only
}

// compute works out one cell. The result may be undefined. It reports false if OPA must judge.
func (tr *termReader) compute(t *term, entity int32) (value.Value, bool) {
	tr.guard.spend(4)
	switch {
	case t.element != nil:
		return t.element(entity), true
	case t.builtin == nil && !tr.batch.Nodes.Exists(entity):
		return value.Value{}, true
	case t.closure != nil:
		return tr.runOnNode(t.closure, entity)
	case t.field != nil:
		input := &tr.batch.cache.input
		tr.batch.Nodes.Fill(input, entity, t.field)
		fact, _ := input.Value().Field(t.field)
		return value.OfFact(fact), true
	}
	args := lengthen(t.args, len(t.operands))
	t.args = args
	for i, operand := range t.operands {
		args[i] = operand.fixed
		if operand.term == nil {
			continue
		}
		at := entity
		for d := t.domain; d != operand.term.domain; d = d.outer {
			at = d.owners[at]
		}
		arg, ok := tr.valueAt(operand.term, at)
		if !arg.Defined() {
			return arg, ok
		}
		args[i] = arg
	}
	return t.builtin.run(tr.guard, args)
}

// valueAt takes a value from its cell if it is there. It stores nothing, so that steps on the way take no memory.
func (tr *termReader) valueAt(t *term, entity int32) (value.Value, bool) {
	if t.batchID == tr.batch.id && int(entity) < len(t.codes) && t.codes[entity] != unknownCell {
		return t.get(entity)
	}
	return tr.compute(t, entity)
}

// whereDefined fails the rows on which computing a term failed, and returns those on which it has a value.
func (tr *termReader) whereDefined(r *termRef, rows column.Rows) column.Rows {
	entities := tr.load(r, rows)
	if r.tally[undefinedCell]+r.tally[failedCell] == 0 {
		return rows
	}
	codes := r.codes
	if r.tally[failedCell] > 0 {
		tr.guard.fail(tr.scratch.where(rows, func(row int32) bool { return codes[entities.at(row)] == failedCell }))
	}
	kept, count := tr.scratch.rowStack.Take(len(rows)), 0
	for _, row := range rows {
		kept[count] = row
		if codes[entities.at(row)] > failedCell {
			count++
		}
	}
	return tr.scratch.keepRows(kept[:count])
}
