package report

import "io"

// Value prints any value as indented JSON.
func Value(w io.Writer, value any) error { return writeJSON(w, value) }

// Columns aligns rows of equal length. There must be at least one.
func Columns(rows [][]string) string { return formatTable(rows) }
