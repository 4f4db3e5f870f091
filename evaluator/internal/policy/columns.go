package policy

import (
	"context"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Absent marks, in a column of amounts, a node whose map lacks the key. No amount is negative.
const Absent = -1

// MaxKeys is the most computed keys that the engine tells apart. Past it, the maps that hold them count whole,
// so further keys need not be reported.
const MaxKeys = 64

// Binder is a Program that gains from knowing its params and data before it runs.
type Binder interface {
	// Bind converts what the rule reads of them, outside any rule's time limit. The Program that it
	// returns must be called with these params and this data only.
	Bind(params map[string]any, data *Data) Program
}

// Follower is a result of Bind that can keep its columns while feeds change.
type Follower interface {
	// Follow returns the program for other data, which differs only in the feeds under the keys byNode.
	// Of those, the rule must read only each node's own entry. Nodes.ChangedOrFed tells which entries differ.
	Follow(data *Data, byNode []string) Program
}

// PlainPreparer is a Program that has work to do before its first call with Call.Plain.
type PlainPreparer interface {
	// PreparePlain does that work, so that it does not count against the call's time limit.
	PreparePlain(data *Data)
}

// ColumnProgram is a Program that can run on many nodes at once.
type ColumnProgram interface {
	// EvalColumns gives each of batch.Slots the result that Eval would, or else returns
	// that slot, for Eval to judge. It does so whenever a result would be an error.
	// call.Input is that of any one of the nodes.
	EvalColumns(ctx context.Context, call *Call, batch *Batch) (rest []int32)
	// TakesPairs reports whether the program reads Batch.Pairs. If not, a batch's nodes agree on those too.
	TakesPairs() bool
}

// Profiler is a Program that can tell where the time of one evaluation goes.
type Profiler interface {
	// Profile runs the rule, and stops soon after ctx ends.
	Profile(ctx context.Context, call *Call) []Spent
}

// Spent is the CPU time of one expression in one evaluation.
type Spent struct {
	Pos Pos
	CPU time.Duration
	// Operands is a hash of all the values that it was given.
	Operands int
	// Cause, if not empty, says why the expression makes the whole rule slow.
	Cause string
}

// Batch is the nodes that a rule runs on at once. Their pair-scope facts are the same, but for Pairs.
type Batch struct {
	Slots column.Rows
	Nodes Nodes
	// Pairs returns the numbers and booleans that the rule reads of the pod on each node.
	Pairs func() []PairColumn
	// Kept outlives the batch. It is where a language keeps the columns that depend on the nodes alone.
	Kept *Kept

	// Same takes one result, of the types that Eval returns, for several nodes. Each and EachFloat
	// take a column of numbers, by slot. Any of them may refuse. None keeps its arguments.
	Same      func(slots []int32, result any) bool
	Each      func(slots []int32, numbers []int64) bool
	EachFloat func(slots []int32, numbers []float64) bool
}

// Nodes is the cluster's nodes, by slot. It does not change while a batch runs.
type Nodes interface {
	// Slots returns the length of a column.
	Slots() int
	// Exists reports whether a node is in the slot.
	Exists(slot int32) bool
	// Fill sets one node-scope fact or, if field is nil, all that the rule reads. They are valid until the node changes.
	Fill(in *facts.Input, slot int32, field *facts.Field)
	// Amounts returns the entry under key in one of the nodes' maps of amounts, or Absent. It is read-only.
	Amounts(field, key string) column.Operand[int64]
	// Version grows with every change to the facts of any node.
	Version() uint64
	// Changed appends the slots whose facts have changed since a version.
	Changed(slots []int32, since uint64) []int32
	// ChangedOrFed is like Changed, but also has the slots whose entry has changed in a feed that the rule follows.
	ChangedOrFed(slots []int32, since uint64) []int32
}

// PairColumn is one value that depends on both the pod and the node, such as counts.peers.here.
type PairColumn struct {
	Path []string
	// Values is indexed by slot. A boolean is 0 or 1.
	Values []int64
	IsBool bool
}

// Kept holds each language's state for one cluster. The zero value is empty and ready.
type Kept struct{ states []any }

// KeptState returns the state of type T, which is zero at first.
func KeptState[T any](k *Kept) *T {
	for _, state := range k.states {
		if found, ok := state.(*T); ok {
			return found
		}
	}
	state := new(T)
	k.states = append(k.states, state)
	return state
}
