package compiled

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// term is a value that depends on a node alone, such as to_number(input.node.metadata.labels.cores).
//
// It has a cell for each entity. That is a node's slot or, for a term inside a loop over a node's
// collection, an element of the loop's domain. A cell is filled when first needed, and serves all later
// pods and all rules until its node changes.
type term struct {
	id     uint64
	domain *domain // nil if the entities are slots

	// One of these says how a cell is computed.
	field   *facts.Field
	element func(entity int32) value.Value // the key or the item of a domain's element
	builtin *builtin                       // applied to operands
	closure *nodeClosure

	operands []termOperand
	args     []value.Value // room for the operands' values
	fed      bool          // a cell also depends on the node's entry in a NodeFeed

	cells
	elements *domain // set once the term has been looped over
	version  uint64  // of the nodes, when the cells were last brought up to date
	batchID  uint64  // the batch in which that was
}

// termOperand is a term of the same or an enclosing domain, or else a fixed value.
type termOperand struct {
	term  *term
	fixed value.Value
}

// A cell's code says what it holds. Codes from firstListed on are indexes into cells.listed.
const (
	unknownCell int32 = iota
	undefinedCell
	failedCell
	intCell
	realCell
	firstListed

	falseCell = firstListed
	trueCell  = firstListed + 1
)

// cells holds a term's values by entity.
type cells struct {
	codes       []int32
	ints        []int64              // nil until a cell holds one
	bounds      column.Bounds[int64] // of all ints that cells have held
	reals       []value.Real         // the same
	listed      []value.Value
	listedBytes int
	byText      map[string]int32 // the code of each string
	wides       []value.Wide     // the first of listed as integers, or 0; nil until they are read so

	tally [firstListed + 1]int // how many cells have each code; the last counts all that are listed
	stale []int32              // cells that were forgotten since all were known

	// holders gives, by code, the entities that have it. It is made only for a term that is searched again and again.
	holders  [][]int32
	searches int // in this batch
}

func (c *cells) bytes() int {
	const perListed = 128
	return 512 + 4*len(c.codes) + 8*len(c.ints) + 16*len(c.reals) + perListed*len(c.listed) + c.listedBytes
}

// grow adds unknown cells until there are n.
func (c *cells) grow(n int) {
	if c.listed == nil {
		c.listed = []value.Value{value.False, value.True}
	}
	for len(c.codes) < n {
		if len(c.stale) == c.tally[unknownCell] && len(c.codes) > len(c.stale) {
			c.stale = append(c.stale, int32(len(c.codes)))
		}
		c.codes = append(c.codes, unknownCell)
		c.tally[unknownCell]++
	}
	if c.ints != nil {
		c.ints = lengthen(c.ints, n)
	}
	if c.reals != nil {
		c.reals = lengthen(c.reals, n)
	}
}

func lengthen[T any](s []T, n int) []T { return append(s, make([]T, max(0, n-len(s)))...) }

func (c *cells) setCode(entity, code int32) {
	c.tally[min(c.codes[entity], firstListed)]--
	c.tally[min(code, firstListed)]++
	c.codes[entity] = code
	c.holders = nil
}

func (c *cells) forget(entity int32) {
	if c.codes[entity] == unknownCell {
		return
	}
	if len(c.stale) == c.tally[unknownCell] {
		c.stale = append(c.stale, entity)
	}
	c.setCode(entity, unknownCell)
}

func (c *cells) set(entity int32, v value.Value) {
	code := firstListed + int32(len(c.listed))
	switch kind := v.Kind(); {
	case kind == value.Undefined:
		code = undefinedCell
	case kind == value.Bool && v.Truthy():
		code = trueCell
	case kind == value.Bool:
		code = falseCell
	case kind == value.Int && !v.Respelled():
		c.ints = lengthen(c.ints, len(c.codes))
		c.ints[entity], code = v.Int(), intCell
		column.Widen(&c.bounds, v.Int())
	case kind == value.Fraction && !v.Respelled():
		c.reals = lengthen(c.reals, len(c.codes))
		c.reals[entity], code = v.Real(), realCell
	case kind == value.Set && len(c.listed) > 2 && v.Is(c.listed[len(c.listed)-1]): // often the empty one
		code--
	case kind == value.String && c.byText[v.Text()] != unknownCell:
		code = c.byText[v.Text()]
	case kind == value.String:
		if c.byText == nil {
			c.byText = map[string]int32{}
		}
		c.byText[v.Text()] = code
		fallthrough
	default:
		c.listed = append(c.listed, v)
		c.listedBytes += v.OwnSize()
	}
	c.setCode(entity, code)
}

// compact drops the listed values that no cell holds any longer.
func (c *cells) compact() {
	listed := c.listed
	c.listed, c.listedBytes, c.byText, c.wides = []value.Value{value.False, value.True}, 0, nil, nil
	first := make([]int32, len(listed)) // by the earlier code: 1 + an entity that has its new one
	for entity, code := range c.codes {
		switch {
		case code <= trueCell:
		case first[code-firstListed] != 0:
			c.copyCell(int32(entity), first[code-firstListed]-1)
		default:
			c.set(int32(entity), listed[code-firstListed])
			first[code-firstListed] = int32(entity) + 1
		}
	}
}

// copyCell gives an entity the value of another.
func (c *cells) copyCell(entity, from int32) {
	switch c.codes[from] {
	case intCell:
		c.ints[entity] = c.ints[from]
	case realCell:
		c.reals[entity] = c.reals[from]
	}
	c.setCode(entity, c.codes[from])
}

// get returns a known cell's value. It reports false if computing it failed.
func (c *cells) get(entity int32) (value.Value, bool) {
	switch code := c.codes[entity]; code {
	case undefinedCell, failedCell:
		return value.Value{}, code == undefinedCell
	case intCell:
		return value.OfInt(c.ints[entity]), true
	case realCell:
		return value.OfReal(c.reals[entity]), true
	default:
		return c.listed[code-firstListed], true
	}
}
