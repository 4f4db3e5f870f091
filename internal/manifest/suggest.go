package manifest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggestion returns "; did you mean ...?" if name is close to a field, or "".
func suggestion(name string, fields fieldIndex) string {
	const maxEdits, longestField = 2, 64
	if len(name) > longestField {
		return ""
	}
	best, bestEdits := "", min(maxEdits, len(name)/3)+1
	for field := range fields {
		edits := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(field))
		if edits < bestEdits || (edits == bestEdits && field < best) {
			best, bestEdits = field, edits
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
