// Package batchtest lets tests run a rule on many nodes at once without a cluster.
package batchtest

import (
	"reflect"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Nodes implements policy.Nodes over one input for each slot.
type Nodes struct {
	inputs  []facts.Input
	changes []int32 // its length is the version
}

// NewNodes keeps inputs. Replace changes them.
func NewNodes(inputs []facts.Input) *Nodes { return &Nodes{inputs: inputs} }

// Replace changes the node in a slot.
func (n *Nodes) Replace(slot int32, input facts.Input) {
	n.inputs[slot] = input
	n.changes = append(n.changes, slot)
}

func (n *Nodes) Slots() int        { return len(n.inputs) }
func (n *Nodes) Exists(int32) bool { return true }
func (n *Nodes) Version() uint64   { return uint64(len(n.changes)) }

func (n *Nodes) Changed(slots []int32, since uint64) []int32 {
	return append(slots, n.changes[since:]...)
}

func (n *Nodes) ChangedOrFed(slots []int32, since uint64) []int32 { return n.Changed(slots, since) }

func (n *Nodes) Fill(in *facts.Input, slot int32, only *facts.Field) {
	to, from := reflect.ValueOf(in).Elem(), reflect.ValueOf(n.inputs[slot])
	for i, field := range facts.Schema.Fields {
		if field.Scope == facts.NodeScope && (only == nil || only == field) {
			to.Field(i).Set(from.Field(i))
		}
	}
}

func (n *Nodes) Amounts(field, key string) column.Operand[int64] {
	values := make([]int64, len(n.inputs))
	var bounds column.Bounds[int64]
	for slot := range n.inputs {
		values[slot] = policy.Absent
		amounts, _ := n.inputs[slot].Value().Get(field)
		if amount, ok := amounts.Get(key); ok {
			values[slot] = amount.Int()
		}
		column.Widen(&bounds, values[slot])
	}
	return column.Each(values).Within(bounds)
}
