package cel

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/api/resource"
	apiservercel "k8s.io/apiserver/pkg/cel"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
)

// quantityOf returns nil for any other value. The library's add and sub give a pointer, and all else a struct.
func quantityOf(value ref.Val) *resource.Quantity {
	switch q := value.(type) {
	case apiservercel.Quantity:
		return q.Quantity
	case *apiservercel.Quantity:
		return q.Quantity
	}
	return nil
}

// unshared copies a quantity, since even comparing one may change its form, and with that what isInteger says.
func unshared(value ref.Val) ref.Val {
	switch q := value.(type) {
	case apiservercel.Quantity:
		return apiservercel.Quantity{Quantity: new(q.DeepCopy())}
	case *apiservercel.Quantity:
		return &apiservercel.Quantity{Quantity: new(q.DeepCopy())}
	}
	return value
}

// quantityCall is a loop for the common functions of quantities, where measures do not serve. It returns nil for any other call.
func (p *pass) quantityCall(function string, args []ref.Val) ref.Val {
	first, _ := args[0].(*opaqueColumn)
	last, _ := args[len(args)-1].(*opaqueColumn)
	if first == nil && last == nil {
		return nil
	}
	// each gives shallow copies, which may change their form, but not their digits.
	each := func(visit func(node int32, a, b resource.Quantity)) bool {
		a, b := quantityOf(args[0]), quantityOf(args[len(args)-1])
		for _, node := range p.nodes {
			if first != nil {
				a = quantityOf(first.shared(node))
			}
			if last != nil {
				b = quantityOf(last.shared(node))
			}
			if a == nil || b == nil {
				return false
			}
			visit(node, *a, *b)
		}
		return true
	}
	switch function {
	case "compareTo", "isLessThan", "isGreaterThan":
		orders := newValues[int64](p)
		if each(func(node int32, a, b resource.Quantity) { orders[node] = int64(a.Cmp(b)) }) {
			return p.ordered(function, orders)
		}
	case "asApproximateFloat":
		results := &keptColumn{kinds: make([]cellKind, p.batch.Nodes.Slots())}
		if each(func(node int32, a, _ resource.Quantity) { results.setDouble(node, a.AsApproximateFloat64()) }) {
			return results.on(p)
		}
	case "add", "sub":
		results := newQuantities(p.batch.Nodes.Slots(), len(p.nodes))
		if each(func(node int32, a, b resource.Quantity) { results.set(node, a, b, function == "sub") }) {
			return &opaqueColumn{varying: varying{p}, shared: func(node int32) ref.Val { return results.values[node] }}
		}
	}
	return nil
}

// ordered turns a column of -1, 0 and 1 into the result of a comparison.
func (p *pass) ordered(function string, orders []int64) ref.Val {
	if function == "compareTo" {
		return columnOf(p, kernel.Each(orders))
	}
	wanted := int64(1)
	if function == "isLessThan" {
		wanted = -1
	}
	return types.Bool(p.agree(p.where(func(node int32) bool { return orders[node] == wanted })))
}

// quantities is a column of sums, which share one block of memory.
type quantities struct {
	values []ref.Val // by slot
	unused []boxedQuantity
}

type boxedQuantity struct {
	box    apiservercel.Quantity
	amount resource.Quantity
}

func newQuantities(slots, nodes int) *quantities {
	return &quantities{values: make([]ref.Val, slots), unused: make([]boxedQuantity, nodes)}
}

func (q *quantities) set(node int32, a, b resource.Quantity, subtracts bool) {
	own := &q.unused[0]
	own.amount, own.box.Quantity = a.DeepCopy(), &own.amount
	if subtracts {
		own.amount.Sub(b)
	} else {
		own.amount.Add(b)
	}
	q.values[node], q.unused = &own.box, q.unused[1:]
}
