package report

// Columns aligns rows of equal length. There must be at least one.
func Columns(rows [][]string) string { return formatTable(rows) }
