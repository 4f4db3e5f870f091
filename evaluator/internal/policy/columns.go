package policy

import "context"

// Absent marks, in a column of amounts, a node whose map lacks the key. No amount is negative.
const Absent = -1

// ColumnProgram is a Program that can run on many nodes at once.
type ColumnProgram interface {
	// EvalColumns gives each of batch.Nodes the result that Eval would, or else returns
	// that node, for Eval to judge. It does so whenever a result would be an error.
	// call.Input is that of any one of the nodes.
	EvalColumns(ctx context.Context, call *Call, batch *Batch) (rest []int32)
}

// Batch is nodes that a rule cannot tell apart, but for the amounts under some keys.
type Batch struct {
	// Nodes are indexes into columns. EvalColumns may reorder them.
	Nodes []int32
	// Fields names the input's maps of amounts that differ between the nodes.
	// The rule reads them only by key.
	Fields []string
	// Column returns, for every node, the amount under key in one of Fields. It is read-only.
	Column func(field, key string) []int64

	// Same takes one result, of the types that Eval returns, for several nodes. Each takes
	// a number for each node. Either may refuse. Neither keeps its arguments.
	Same func(nodes []int32, result any) bool
	Each func(nodes []int32, numbers []int64) bool
}
