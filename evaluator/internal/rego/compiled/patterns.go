package compiled

import (
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// A pattern and a text of up to this size together are within the limit that guards OPA's built-ins.
const smallMatch = 4 << 10

// matchingPattern returns regex.match for one place in a rule. It keeps the last pattern compiled.
func matchingPattern() native {
	var last atomic.Pointer[regexp.Regexp]
	var lastAsked atomic.Pointer[string]
	return native{scans: true, testAfresh: screening(regexStart), one: func(args []value.Value) (value.Value, bool) {
		if !bothAre(value.String, args) || args[0].Size()+args[1].Size() > smallMatch {
			return value.Value{}, false
		}
		source, pattern := args[0].Text(), last.Load()
		if pattern == nil || pattern.String() != source {
			if asked := lastAsked.Swap(new(source)); asked == nil || *asked != source {
				return value.Value{}, false // patterns that take turns are better off in OPA's cache
			}
			var err error
			if pattern, err = regexp.Compile(source); err != nil {
				return value.Value{}, false
			}
			last.Store(pattern)
		}
		return value.OfBool(pattern.MatchString(args[1].Text())), true
	}}
}

// regexStart returns the text with which every match starts, which may be empty.
func regexStart(pattern string) string {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return ""
	}
	start, _ := compiled.LiteralPrefix()
	return start
}

// globStart is regexStart for a glob whose only wildcard is the star.
func globStart(pattern string) string {
	if strings.ContainsFunc(pattern, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`?[]{}\`, r) }) {
		return ""
	}
	start, _, _ := strings.Cut(pattern, "*")
	return start
}

// screening returns a test for a built-in whose first argument is a pattern, and whose last is a term's text.
// It makes the call only for the texts that hold the pattern's start.
func screening(startOf func(pattern string) string) freshTest {
	return func(calc *calculator, b *builtin, args []value.Value, rows column.Rows) (column.Rows, bool) {
		last := len(args) - 1
		if args[0].Kind() != value.String || slices.ContainsFunc(args[:last], value.Value.Varies) {
			return nil, false
		}
		if _, isValid := b.run(&calc.guard, append(slices.Clone(args[:last]), value.OfString(""))); !isValid {
			return nil, false
		}
		start := startOf(args[0].Text())
		if start == "" {
			return nil, false
		}
		rows, ok := calc.terms.whereTexts(func(pattern, text string) bool {
			return len(pattern)+len(text) > smallMatch || strings.Contains(text, start)
		}, []value.Value{args[0], args[last]}, rows)
		if len(rows) == 0 {
			return nil, ok
		}
		matched, rows := calc.applyByRow(b, args, rows)
		return calc.whereTruthy(matched, rows), true
	}
}
