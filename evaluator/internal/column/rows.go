// Package column holds the loops that both policy languages use to run a rule on many nodes at once.
//
// A column is a slice with one value for each row. A row is a node's slot, or one turn of a loop
// on one node. An operation is given the rows that it applies to, and touches no others.
package column

// Rows lists rows in ascending order. It is never changed once it has been handed on.
type Rows = []int32

// Without appends the rows of all that are not in some.
func Without(out, all, some Rows) Rows {
	next := 0
	for _, row := range all {
		for next < len(some) && some[next] < row {
			next++
		}
		if next == len(some) || some[next] != row {
			out = append(out, row)
		}
	}
	return out
}

// Common appends the rows that are in both a and b.
func Common(out, a, b Rows) Rows {
	next := 0
	for _, row := range a {
		for next < len(b) && b[next] < row {
			next++
		}
		if next < len(b) && b[next] == row {
			out = append(out, row)
		}
	}
	return out
}
