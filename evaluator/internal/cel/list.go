package cel

import (
	"encoding/binary"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
)

// maxTurns is the longest list of a node that a turnLoop takes.
const maxTurns = 512

// sealed ends the pass when cel-go selects from a value or loops over it. It poses as a map, which cel-go tries first.
type sealed struct{ varying }

var _ traits.Mapper = sealed{}

func (s sealed) isSealed()                    {}
func (s sealed) Type() ref.Type               { return types.ListType }
func (s sealed) Contains(ref.Val) ref.Val     { s.pass.giveUp(); return nil }
func (s sealed) Get(ref.Val) ref.Val          { s.pass.giveUp(); return nil }
func (s sealed) Find(ref.Val) (ref.Val, bool) { s.pass.giveUp(); return nil, false }
func (s sealed) Iterator() traits.Iterator    { s.pass.giveUp(); return nil }
func (s sealed) Size() ref.Val                { s.pass.giveUp(); return nil }

type sealedValue interface{ isSealed() }

// listColumn is a list that differs from node to node. A node's items are the entries that have it among their rows.
type listColumn struct {
	sealed
	nodes   int // how many the pass had when the list was made
	entries []entry
}

// entry is an item of some nodes' lists. Its value may be a column or an element.
type entry struct {
	rows       kernel.Rows
	key, value ref.Val // the key or index is nil in a list that a loop has made
}

func (p *pass) newList() *listColumn {
	return &listColumn{sealed: sealed{varying{p}}, nodes: len(p.nodes)}
}

// rowsOf returns those of some nodes that have an entry.
func (l *listColumn) rowsOf(e entry, nodes kernel.Rows) kernel.Rows {
	switch l.nodes {
	case len(e.rows):
		return nodes
	case len(nodes):
		return e.rows
	}
	return kernel.Common(l.pass.newRows(min(len(nodes), len(e.rows))), nodes, e.rows)
}

// on returns the entries that one node has, as an ordinary list. Columns stay columns.
func (l *listColumn) on(node int32) traits.Lister {
	var items []ref.Val
	for _, e := range l.entries {
		if _, has := slices.BinarySearch(e.rows, node); has {
			items = append(items, e.value)
		}
	}
	return types.NewRefValList(adapter, items)
}

func (l *listColumn) Size() ref.Val {
	p := l.pass
	sizes := filled(p, int64(0))
	for _, e := range l.entries {
		for _, node := range l.rowsOf(e, p.nodes) {
			sizes[node]++
		}
	}
	return columnOf(p, kernel.Each(sizes))
}

// nodeList is the node of a column program that stands for a node's list or map, as the range of a turnLoop.
type nodeList struct {
	sizes *keptPart
	inner node // gives the collection on one node
}

func newNodeList(sizes *keptPart) *nodeList {
	list := &nodeList{sizes: sizes, inner: sizes.inner}
	sizes.inner = &hook{id: sizes.at.id, inner: list.inner, apply: func(r *run, value ref.Val) ref.Val {
		switch collection := r.inKeyOrder(value, sizes.at).(type) {
		case traits.Lister, traits.Mapper:
			return types.Int(length(collection))
		}
		return types.NewErr("no collection")
	}}
	return list
}

func (n *nodeList) ID() int64 { return n.sizes.at.id }
func (n *nodeList) Eval(vars interpreter.Activation) ref.Val {
	return n.Exec(interpreter.AsFrame(vars))
}

func (n *nodeList) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	p := runOf(frame).pass
	sizes, outer := n.sizes.Exec(frame).(*column[int64]).values, n.sizes.elementsIn(frame)
	key := n.sizes.key(frame, outer)
	list, rows := p.newList(), p.nodes
	shortest, longest := sizes[rows[0]], sizes[rows[0]]
	for _, node := range rows {
		shortest, longest = min(shortest, sizes[node]), max(longest, sizes[node])
	}
	for turn := range int(longest) {
		if turn >= int(shortest) {
			rows = p.selectRows(kernel.Greater, sizes, int64(turn), rows)
		}
		if turn == maxTurns {
			p.fail(rows)
		}
		e := &element{sealed: list.sealed, list: n, listKey: key, outer: outer, turn: turn}
		list.entries = append(list.entries, entry{rows: rows, key: e.as(keyPart), value: e})
	}
	return list
}

// elementPart says what an element stands for.
type elementPart byte

const (
	onlyPart elementPart = iota // a list's item or a map's key, as in a loop with one variable
	keyPart                     // the index or the key
	itemPart
)

// element stands for what each node has at one place of a nodeList. Only kept parts look into it.
type element struct {
	sealed
	list    *nodeList
	listKey []byte
	outer   bindings // the elements that the list is part of
	turn    int
	part    elementPart
}

func (e *element) as(part elementPart) *element {
	other := *e
	other.part = part
	return &other
}

func (e *element) appendKey(key []byte) []byte {
	key = append(binary.AppendUvarint(key, uint64(len(e.listKey))), e.listKey...)
	return append(binary.AppendUvarint(key, uint64(e.turn)), byte(e.part))
}

// value returns what the element is on the one node that the run is now on.
func (e *element) value(r *run) ref.Val {
	cost := r.cost // the list has been paid for
	defer func() { r.cost = cost }()
	frame := r.withElements(interpreter.AsFrame(r), e.outer)
	defer frame.Pop()
	collection := r.inKeyOrder(e.list.inner.Exec(frame), e.list.sizes.at)
	key := ref.Val(types.Int(e.turn))
	m, isMap := collection.(traits.Mapper)
	if isMap {
		keys := m.Iterator()
		for range e.turn + 1 {
			key = keys.Next()
		}
	}
	if e.part == keyPart || e.part == onlyPart && isMap {
		return key
	}
	return collection.(traits.Indexer).Get(key)
}

// withElements returns a frame in which elements have their values on the run's node. The caller pops it.
func (r *run) withElements(frame *interpreter.ExecutionFrame, elements bindings) *interpreter.ExecutionFrame {
	own := &bindings{names: elements.names, values: slices.Clone(elements.values)}
	for i, value := range own.values {
		if e, ok := value.(*element); ok {
			own.values[i] = e.value(r)
		}
	}
	return frame.Push(own)
}

// selectRows returns those of rows whose value compares so with a number.
func (p *pass) selectRows(how kernel.Comparison, values []int64, with int64, rows kernel.Rows) kernel.Rows {
	held := kernel.Select(p.chosen, how, kernel.Each(values), kernel.One(with), rows)
	if len(held) == len(rows) {
		return rows
	}
	return p.keep(held)
}

// filled returns a new column that has one value on all the pass's nodes.
func filled[T number](p *pass, value T) []T {
	values := newValues[T](p)
	for _, node := range p.nodes {
		values[node] = value
	}
	return values
}
