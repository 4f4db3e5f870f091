package cel

import (
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// cel-go's own cost tracking watches every node, which makes arithmetic several
// times slower, and it charges for a call only after the memory is taken. Here
// only loops and calls on text or collections pay, and they pay first.
//
// A cost may depend only on what the read sets say the call reads. Otherwise
// two inputs that share a cached verdict could differ in reaching the limit.

const (
	bytesPerUnit    = 16
	tooCostly       = MaxCost + 1
	maxPatternBytes = 4096
	mapInsert       = "cel.@mapInsert"
)

// unmetered functions neither look into their arguments nor copy them.
var unmetered = map[string]bool{
	operators.LogicalAnd: true, operators.LogicalOr: true, operators.LogicalNot: true, operators.NotStrictlyFalse: true,
	operators.Conditional: true, operators.Index: true, operators.OptIndex: true, operators.OptSelect: true,
	operators.Less: true, operators.LessEquals: true, operators.Greater: true, operators.GreaterEquals: true,
	operators.Subtract: true, operators.Multiply: true, operators.Divide: true, operators.Modulo: true, operators.Negate: true,
	"dyn": true, "optional.of": true, "hasValue": true, "value": true, "or": true, "orValue": true,
}

// callCost estimates a call from its arguments, before it runs.
func callCost(function string, args []ref.Val) int64 {
	switch function {
	case operators.Add:
		return extent(args[0]) + extent(args[1])
	case overloads.Size:
		return textLength(args[0]) / bytesPerUnit
	case mapInsert:
		return weigh(args[1])
	case operators.In:
		if _, ok := args[1].(traits.Mapper); ok && args[1].Type() == types.MapType {
			return weigh(args[0])
		}
	}
	var weight int64
	for _, arg := range args {
		weight += weigh(arg)
	}
	if weight > MaxCost { // this also keeps the products below from overflowing
		return tooCostly
	}
	return weight + amplification(function, args, weight)
}

// hugeExponent finds quantities such as 1e999999999, whose digits would all be computed.
var hugeExponent = regexp.MustCompile(`^[-+]?[\d.]*[eE][-+]?0*[1-9]\d{3,}$`)

// amplification is the extra cost of a function that does more than pass over its arguments.
func amplification(function string, args []ref.Val, weight int64) int64 {
	first, last := args[0], args[len(args)-1]
	switch function {
	case "lists.range":
		n, _ := first.(types.Int)
		return min(max(int64(n), 0), tooCostly)
	case "replace":
		return int64(strings.Count(textOf(first), textOf(args[1]))) * textLength(args[2]) / bytesPerUnit
	case "join":
		return length(first) * textLength(last) / bytesPerUnit
	case "split":
		return int64(strings.Count(textOf(first), textOf(args[1])))
	case "format": // a double can take 400 digits
		return 32 * weight
	case "sort", "@sortByAssociatedKeys":
		return 8 * weight
	case "distinct", "sets.contains", "sets.equivalent", "sets.intersects":
		return min(length(first), length(last)) * weight / 4
	case "indexOf", "lastIndexOf":
		return textLength(first) * textLength(args[1]) / (4 * bytesPerUnit)
	case overloads.Matches, "find", "findAll":
		size := patternSize(textOf(args[1]))
		return 4*size + searchCost(function, first, size)
	case "quantity", "isQuantity":
		if hugeExponent.MatchString(textOf(first)) {
			return tooCostly
		}
		return weight * weight
	}
	return 0
}

// patternSize estimates the instructions of a regular expression. A broken one has none.
func patternSize(pattern string) int64 {
	if len(pattern) > maxPatternBytes {
		return tooCostly
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0
	}
	return instructions(tree)
}

// instructions does without compiling. (cel-go's RegexProgramSize panics on a{2}.)
func instructions(tree *syntax.Regexp) int64 {
	size := int64(1)
	if tree.Op == syntax.OpLiteral {
		size = int64(len(tree.Rune))
	}
	for _, sub := range tree.Sub {
		size += instructions(sub)
	}
	return min(size*int64(max(tree.Min, tree.Max, 1)), tooCostly)
}

func searchCost(function string, subject ref.Val, patternSize int64) int64 {
	n := textLength(subject)
	cost := 1 + n*patternSize/bytesPerUnit
	if function == "findAll" { // each match may scan the rest of the text
		cost += n + min(cost, tooCostly)*(n/256)
	}
	return cost
}

func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

func textLength(value ref.Val) int64 {
	if b, ok := value.(types.Bytes); ok {
		return int64(len(b))
	}
	return int64(len(textOf(value)))
}

// length returns the size of a list or map, and 0 for anything else.
func length(value ref.Val) int64 {
	switch v := value.(type) {
	case *listColumn: // no node's list is longer
		return int64(len(v.entries))
	case traits.Lister, traits.Mapper:
		n, _ := value.(traits.Sizer).Size().(types.Int)
		return int64(n)
	}
	return 0
}

// extent is the cost of a value's top level.
func extent(value ref.Val) int64 { return length(value) + textLength(value)/bytesPerUnit }

// weigh returns the cost of all of a value, in which a shared part counts each
// time it occurs. It stops counting soon after MaxCost.
func weigh(value ref.Val) int64 { return addWeight(0, value) }

func addWeight(total int64, value ref.Val) int64 {
	total++
	switch v := value.(type) {
	case types.Int, types.Double, types.Bool, *verdicts:
	case types.String, types.Bytes:
		total += textLength(v) / bytesPerUnit
	case *textColumn:
		total += v.weight - 1
	case *listColumn:
		for _, e := range v.entries {
			total = addWeight(total, e.value)
		}
	case *types.Optional:
		if v.HasValue() {
			return addWeight(total, v.GetValue())
		}
	case *objectView:
		for _, name := range v.v.Keys() {
			total = addWeight(total, v.Get(types.String(name)))
		}
	case traits.Lister:
		for i, n := int64(0), length(v); i < n && total <= MaxCost; i++ {
			total = addWeight(total, v.Get(types.Int(i)))
		}
	case traits.Mapper:
		for it := v.Iterator(); total <= MaxCost && it.HasNext() == types.True; {
			key := it.Next()
			total = addWeight(addWeight(total, key), v.Get(key))
		}
	}
	return total
}
