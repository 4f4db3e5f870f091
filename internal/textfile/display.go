package textfile

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Printable returns s as one line that a terminal shows literally. Control
// characters (tabs and line ends too), text-direction controls and invalid
// UTF-8 become Go escapes such as \n, \x1b and \u202e. The rest, backslashes
// included, is unchanged, so applying it twice is harmless.
func Printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, needsEscape) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if needsEscape(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

func needsEscape(r rune) bool {
	if r <= unicode.MaxLatin1 {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Cut returns text as valid UTF-8 of at most limit bytes. Text that was longer ends in mark.
func Cut(text string, limit int, mark string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	end := limit - len(mark)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}

// Closest returns the known name that name is most likely a misspelling of, or "".
// Of equally close ones it returns the first.
func Closest(name string, known []string) string {
	const maxEdits, longestName = 2, 100
	if len(name) > longestName {
		return ""
	}
	best := ""
	bestEdits := min(maxEdits, len(name)/2) + 1
	for _, candidate := range known {
		edits := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if edits < bestEdits {
			best = candidate
			bestEdits = edits
		}
	}
	return best
}
