package compiled

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// joinedText is a term's string between two fixed ones, as in concat("/", [pod's app, neighbor's app]).
// To compare it with a fixed string, the two are cut off that, and the term is compared with what is left.
type joinedText struct {
	prefix, suffix string
	middle         value.Value
}

var smallText = predicate(":small-text", func(v value.Value) bool { return v.Kind() == value.String && isSmall(v) })

// templatePart gives the text that a part of a template stands for, or else null.
var templatePart = &builtin{name: ":template-part", native: native{one: func(args []value.Value) (value.Value, bool) {
	if text, ok := fillTemplate([]value.Value{value.NewArray(slices.Clone(args))}); ok {
		return text, true
	}
	return value.NullValue, true
}}}

// describeJoined serves a built-in whose one copies each string of its last argument into the result.
func describeJoined(calc *calculator, d *deferred) bool {
	const marker = "\x00"
	last := len(d.args) - 1
	if d.args[last].Kind() != value.Array || slices.ContainsFunc(d.args[:last], value.Value.Varies) {
		return false
	}
	parts := slices.Clone(d.args[last].Items())
	at := slices.IndexFunc(parts, value.Value.Varies)
	middle := parts[at]
	if slices.ContainsFunc(parts[at+1:], value.Value.Varies) {
		return false
	}
	if d.builtin.name == ast.InternalTemplateString.Name {
		r, ok := calc.terms.derive(templatePart, []value.Value{middle})
		if !ok {
			return false
		}
		middle = value.OfVarying(r)
	}
	parts[at] = value.OfString(marker)
	sample, ok := d.builtin.one(append(slices.Clone(d.args[:last]), value.NewArray(parts)))
	if !ok || !isSmall(sample) || strings.Count(sample.Text(), marker) != 1 || !calc.isTermOf(smallText, middle, d.rows) {
		return false
	}
	prefix, suffix, _ := strings.Cut(sample.Text(), marker)
	d.joined = &joinedText{prefix, suffix, middle}
	return true
}

// joinedOf returns nil unless v is a deferred string.
func joinedOf(v value.Value) *joinedText {
	if d, isDeferred := v.Varying().(*deferred); isDeferred {
		return d.joined
	}
	return nil
}

// middleOf returns the string that the term must have for the whole to equal v. It reports false if there is none.
func (j *joinedText) middleOf(v value.Value) (value.Value, bool) {
	text, hasPrefix := strings.CutPrefix(v.Text(), j.prefix)
	text, hasSuffix := strings.CutSuffix(text, j.suffix)
	return value.OfString(text), v.Kind() == value.String && hasPrefix && hasSuffix
}

// isQuickToSearch reports whether a pass over a collection costs less than joining a string for each of rows.
func isQuickToSearch(collection value.Value, rows column.Rows) bool {
	const bytesPerRow = 256
	return collection.IsCollection() && !collection.Varies() && collection.Size() <= bytesPerRow*len(rows)
}

// whereJoinedAmong returns the rows on which a joined string is one of candidates.
func (calc *calculator) whereJoinedAmong(j *joinedText, candidates []value.Value, rows column.Rows) column.Rows {
	calc.guard.spend(len(candidates) / 8)
	var middles []value.Value
	for _, candidate := range candidates {
		if middle, ok := j.middleOf(candidate); ok {
			middles = append(middles, middle)
		}
	}
	found, _ := calc.terms.whereAmongStrings(j.middle, middles, rows)
	return found
}

// lookUpJoined is lookUp in a fixed set or object, if the first key is a joined string. It reports false for any other.
func (calc *calculator) lookUpJoined(lookup *builtin, base value.Value, keys []value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	j := joinedOf(keys[0])
	switch {
	case j == nil || !isQuickToSearch(base, rows):
	case base.Kind() == value.Set && len(keys) == 1:
		return keys[0], calc.whereJoinedAmong(j, base.Items(), rows), true
	case base.Kind() == value.Object:
		calc.guard.spend(base.Len() / 8)
		var middles, items []value.Value
		for i, item := range base.Items() {
			if middle, ok := j.middleOf(base.Key(i)); ok {
				middles, items = append(middles, middle), append(items, item)
			}
		}
		narrowed, _ := value.NewObject(middles, items)
		if rows, _ = calc.terms.whereAmongStrings(j.middle, middles, rows); len(rows) == 0 {
			return value.Value{}, nil, true
		}
		found, rows := calc.applyByRow(lookup, calc.allMade(slices.Concat([]value.Value{narrowed, j.middle}, keys[1:])), rows)
		return found, rows, true
	}
	return value.Value{}, nil, false
}

// getJoined is object.get on a fixed object, with a joined string as the key.
func (calc *calculator) getJoined(object, key, fallback value.Value, rows column.Rows) (value.Value, column.Rows, bool) {
	if object.Kind() != value.Object || fallback.Varies() {
		return value.Value{}, nil, false
	}
	found, present, ok := calc.lookUpJoined(pathLookup, object, []value.Value{key}, rows)
	if len(present) == 0 {
		return fallback, rows, ok
	}
	absent := calc.scratch.without(rows, present)
	if merged, ok := calc.mergeNumbers([]alternative{{present, found}, {absent, fallback}}); ok && !merged.Varying().(*numbers).respelled {
		return merged, rows, true
	}
	values := fill(found.Varying().(*boxed).values, absent, fallback)
	return value.OfVarying(&boxed{space: calc.scratch.space, values: values}), rows, true
}
