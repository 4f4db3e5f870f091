package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Limits on what a rule may return.
const (
	MaxReasonBytes = 256     // a longer reason is cut
	MaxReasons     = 32      // for one node; further ones are dropped
	MaxQuestions   = 64      // in one counts rule
	MaxNumber      = 1 << 55 // of a score, cost or rank
)

// Verdict is the checked result of a rule, the same for both languages.
type Verdict struct {
	// Defined is false for an undefined or null result, and for a false applies.
	Defined   bool
	Strings   []string                  // node_names and deny: sorted, without repeats
	Number    float64                   // a score, cost or rank; the minimum of a gang
	Name      string                    // of a gang
	Placement GangPlacement             // of a gang
	Questions map[string]facts.Question // counts
}

// asStrings returns a fresh copy of a list that holds only strings.
func asStrings(value any) ([]string, bool) {
	if texts, ok := value.([]string); ok {
		return slices.Clone(texts), true
	}
	items, ok := value.([]any)
	texts := make([]string, len(items))
	for i := 0; ok && i < len(items); i++ {
		texts[i], ok = items[i].(string)
	}
	return texts, ok
}

// Tidy makes text from a policy safe to show: one line of valid UTF-8, of at most limit bytes.
func Tidy(text string, limit int) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == utf8.RuneError || r >= utf8.RuneSelf && unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, textfile.Cut(text, limit, "..."))
}

// Describe names a value in an error.
func Describe(value any) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("the string %q", Tidy(v, 40))
	case []any:
		if i := slices.IndexFunc(v, func(item any) bool { _, ok := item.(string); return !ok }); i >= 0 {
			return "a list that holds " + Describe(v[i])
		}
		return "a list"
	case []string:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return fmt.Sprint(value)
}
