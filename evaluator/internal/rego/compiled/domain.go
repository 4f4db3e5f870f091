package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// domain numbers the elements of a term's collections, such as the neighbors of all nodes.
//
// An element never changes. When a node does, its elements get new numbers and the old ones are dead.
// So the cells of a term about elements never go out of date.
type domain struct {
	outer *domain // that of the term that holds the collections

	// These are indexed by element.
	owners      []int32 // the entity whose collection it is in
	keys, items []value.Value

	spans []span // by owner
	alive int

	// names holds, in order, the keys of all the objects so far. It is not kept up once irregular is set, by another
	// kind of collection or by too many keys.
	names     []value.Value
	irregular bool

	keyTerm, itemTerm *term
}

// span is the elements of one collection.
type span struct {
	start, length int32
	known         bool
}

func (tr *termReader) newDomain(of *term) *domain {
	d := &domain{outer: of.domain}
	d.keyTerm = &term{id: tr.batch.cache.newID(), domain: d, element: func(i int32) value.Value { return d.keys[i] }}
	d.itemTerm = &term{id: tr.batch.cache.newID(), domain: d, element: func(i int32) value.Value { return d.items[i] }}
	return d
}

// forget lets an owner's elements die. d may be nil.
func (d *domain) forget(owner int32) {
	if d != nil && int(owner) < len(d.spans) {
		d.alive -= int(d.spans[owner].length)
		d.spans[owner] = span{}
	}
}

// mostlyDead reports whether it is time to number the elements afresh. d may be nil.
func (d *domain) mostlyDead() bool { return d != nil && len(d.items) > 2*d.alive+1024 }

// dropElements empties the domain too, since terms about it stay in the cache for a while.
func (t *term) dropElements() {
	if t.elements != nil {
		*t.elements = domain{}
		t.elements = nil
	}
}

func (d *domain) add(owner int32, collection value.Value) {
	s := span{start: int32(len(d.items)), known: true}
	if collection.IsCollection() {
		for i, item := range collection.Items() {
			d.owners = append(d.owners, owner)
			d.keys = append(d.keys, collection.Key(i))
			d.items = append(d.items, item)
		}
		s.length = int32(collection.Len())
		d.noteKeys(collection)
	}
	d.spans[owner] = s
	d.alive += int(s.length)
}

// maxElementsPerNode bounds, on average, the rows of a loop over a node's collection.
const maxElementsPerNode = 500

func (d *domain) noteKeys(collection value.Value) {
	const mostKeys = 24
	d.irregular = d.irregular || collection.Kind() != value.Object
	for i := 0; i < collection.Len() && !d.irregular; i++ {
		key := collection.Key(i)
		if at, known := slices.BinarySearchFunc(d.names, key, value.Compare); !known {
			d.names = slices.Insert(slices.Clone(d.names), at, key) // a loop may be running over them
		}
		d.irregular = key.Kind() != value.String || len(d.names) > mostKeys
	}
}

// commonKeys returns all the keys that a term's objects have on rows, and perhaps more. It returns nil if they are
// many, or if some collection is no object.
func (tr *termReader) commonKeys(r *termRef, rows column.Rows) []value.Value {
	if r.elements != nil && r.elements.irregular {
		return nil
	}
	if tr.list(r, rows); r.elements.irregular {
		return nil
	}
	return r.elements.names
}

// list adds a term's collections on rows to its domain. It returns the rows' entities, and how many elements they have.
func (tr *termReader) list(r *termRef, rows column.Rows) (owners mapping, total int) {
	owners = tr.load(r, rows)
	if r.elements == nil {
		r.elements = tr.newDomain(r.term)
	}
	d := r.elements
	d.spans = lengthen(d.spans, len(r.codes))
	for _, row := range rows {
		owner := owners.at(row)
		if !d.spans[owner].known {
			collection, _ := r.get(owner)
			d.add(owner, collection)
			tr.guard.spend(int(d.spans[owner].length))
		}
		total += int(d.spans[owner].length)
		tr.guard.checkRows(total)
	}
	tr.batch.cache.largestDomain = max(tr.batch.cache.largestDomain, len(d.items))
	return owners, total
}

// expandTerm opens a space with a row for each element of a term's collection on each of rows.
func (tr *termReader) expandTerm(r *termRef, rows column.Rows) (s *space, key, item value.Value) {
	owners, total := tr.list(r, rows)
	d := r.elements
	s = &space{size: total, parent: tr.scratch.space, origin: r.space}
	s.up, s.entities = tr.scratch.rowStack.Take(total), tr.scratch.rowStack.Take(total)
	next := 0
	for _, row := range rows {
		elements := d.spans[owners.at(row)]
		for i := range elements.length {
			s.up[next], s.entities[next] = row, elements.start+i
			next++
		}
	}
	return s, value.OfVarying(&termRef{d.keyTerm, s}), value.OfVarying(&termRef{d.itemTerm, s})
}

// checkRows gives up on a space that would be too large. Fewer nodes at a time may do.
func (gd *guard) checkRows(rows int) {
	if rows > maxElementsPerNode*gd.batch.root.size {
		gd.batch.outgrown = true
		decline()
	}
}
