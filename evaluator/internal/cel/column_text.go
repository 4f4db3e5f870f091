package cel

import (
	"hash/maphash"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
)

// textColumn is a string that differs from node to node. Its slices are by slot, and read-only.
type textColumn struct {
	varying
	values []ref.Val
	hashes []int64 // they spare a search a look at each string
	weight int64   // no node's string weighs more
}

var hashSeed = maphash.MakeSeed()

func hashOf(text types.String) int64 { return int64(maphash.String(hashSeed, string(text))) }

func (c *textColumn) Type() ref.Type        { return types.StringType }
func (c *textColumn) first() ref.Val        { return c.values[c.pass.nodes[0]] }
func (c *textColumn) at(node int32) ref.Val { return c.values[node] }

func (c *textColumn) single() ref.Val {
	splitBy(c.pass, func(node int32) types.String { return c.values[node].(types.String) })
	return c.first()
}

// textTests holds the tests of two strings that have a tight loop, besides == and !=.
var textTests = map[string]func(a, b string) bool{
	overloads.StartsWith: strings.HasPrefix, overloads.EndsWith: strings.HasSuffix, overloads.Contains: strings.Contains,
}

// compareTexts tests a column of strings against a plain one. It returns nil for a call that it has no loop for.
func (p *pass) compareTexts(function string, left, right ref.Val) ref.Val {
	_, swapped := left.(types.String)
	if swapped {
		left, right = right, left
	}
	texts, _ := left.(*textColumn)
	wanted, isPlain := right.(types.String)
	switch test := textTests[function]; {
	case texts == nil || !isPlain:
	case function == operators.Equals || function == operators.NotEquals:
		equal := kernel.Select(p.chosen, kernel.Equal, kernel.Each(texts.hashes), kernel.One(hashOf(wanted)), p.nodes)
		differs := func(node int32) bool { return texts.values[node].(types.String) != wanted }
		if slices.ContainsFunc(equal, differs) {
			return nil
		}
		if function == operators.Equals {
			return p.verdictsOf(equal)
		}
		if len(equal) == 0 {
			return types.True
		}
		return p.verdictsOf(p.others(equal))
	case test != nil && swapped:
		return p.verdictsOf(p.where(func(node int32) bool { return test(string(wanted), textOf(texts.values[node])) }))
	case test != nil:
		return p.verdictsOf(p.where(func(node int32) bool { return test(textOf(texts.values[node]), string(wanted)) }))
	}
	return nil
}

// matches tests a column of strings against one pattern. It returns nil for other arguments.
func (p *pass) matches(subject, pattern ref.Val, at site) ref.Val {
	texts, _ := subject.(*textColumn)
	source, isPlain := pattern.(types.String)
	if texts == nil || !isPlain {
		return nil
	}
	cost := texts.weight * patternSize(string(source))
	p.run.charge(cost, at)
	compiled, err := regexp.Compile(string(source))
	if err != nil {
		p.giveUp()
	}
	return p.verdictsOf(p.where(func(node int32) bool {
		p.spend(cost, at)
		return compiled.MatchString(textOf(texts.values[node]))
	}))
}

// among is the operator "in", for an item that may be a column.
func (p *pass) among(item ref.Val, collection traits.Container) ref.Val {
	texts, isText := item.(*textColumn)
	members, isIterable := collection.(traits.Iterable)
	if _, isAmounts := collection.(*amountsView); !isText || !isIterable || isAmounts {
		return collection.Contains(p.plain(item))
	}
	const filterBits = 1 << 12
	var filter [filterBits]bool // by hash: some member may be equal
	set := map[types.String]bool{}
	for member := range each(members) {
		if text, ok := member.(types.String); ok {
			set[text], filter[uint64(hashOf(text))%filterBits] = true, true
		}
	}
	return types.Bool(p.agree(p.where(func(node int32) bool {
		return filter[uint64(texts.hashes[node])%filterBits] && set[texts.values[node].(types.String)]
	})))
}
