package cel

import (
	"encoding/binary"
	"hash/maphash"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// textColumn is a string that differs from node to node. Its slices are by slot, and read-only.
type textColumn struct {
	varying
	values []ref.Val
	hashes []int64 // they spare a search a look at each string
	heads  []int64 // and these a test of how it starts; see headOf
	weight int64   // no node's string weighs more
	// distinct, which is not by slot, has every node's string and maybe others. It is nil if they are many.
	distinct []ref.Val
}

var hashSeed = maphash.MakeSeed()

func hashOf(text types.String) int64 { return int64(maphash.String(hashSeed, string(text))) }

const headBytes = 8

// headOf packs the first bytes of a string, from the lowest bits up.
func headOf(text string) int64 {
	var head [headBytes]byte
	copy(head[:], text)
	return int64(binary.LittleEndian.Uint64(head[:]))
}

// whereText returns the nodes whose string passes a test, which only strings with the prefix can pass.
func (c *textColumn) whereText(prefix string, test func(text string) bool) ref.Val {
	heads, head, mask := c.heads, headOf(prefix), int64(1)<<(8*min(len(prefix), headBytes))-1
	return c.pass.verdictsOf(c.pass.where(func(node int32) bool { return heads[node]&mask == head && test(textOf(c.values[node])) }))
}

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
		hash := hashOf(wanted)
		equal := whereEqual(p.chosen, texts.hashes, hash, p.nodes)
		collides := func(text ref.Val) bool { return text != right && hashOf(text.(types.String)) == hash }
		differs := func(node int32) bool { return texts.values[node].(types.String) != wanted }
		hashSuffices := texts.distinct != nil && !slices.ContainsFunc(texts.distinct, collides)
		if !hashSuffices && slices.ContainsFunc(equal, differs) {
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
		return texts.whereText("", func(text string) bool { return test(string(wanted), text) })
	case function == overloads.StartsWith:
		return texts.whereText(string(wanted), func(text string) bool { return test(text, string(wanted)) })
	case test != nil:
		return texts.whereText("", func(text string) bool { return test(text, string(wanted)) })
	}
	return nil
}

// matches tests a column of strings against one pattern. It returns nil for other arguments.
func (p *pass) matches(subject, wanted ref.Val, at site) ref.Val {
	texts, _ := subject.(*textColumn)
	source, isPlain := wanted.(types.String)
	if texts == nil || !isPlain {
		return nil
	}
	if p.pattern.compiled == nil || p.pattern.source != string(source) {
		p.pattern = pattern{source: string(source), size: patternSize(string(source))}
	}
	cost := texts.weight * p.pattern.size
	p.run.charge(cost, at)
	if p.pattern.compiled == nil && !p.pattern.compile() {
		p.giveUp()
	}
	return texts.whereText(p.pattern.prefix, func(text string) bool {
		p.spend(cost, at)
		return p.pattern.compiled.MatchString(text)
	})
}

// pattern is a regular expression that the turns of a loop share.
type pattern struct {
	source   string
	size     int64
	compiled *regexp.Regexp
	prefix   string // of every string that matches
}

func (p *pattern) compile() (ok bool) {
	tree, err := syntax.Parse(p.source, syntax.Perl)
	if err != nil {
		return false
	}
	if tree.Op == syntax.OpConcat && tree.Sub[0].Op == syntax.OpBeginText {
		if start := tree.Sub[1]; start.Op == syntax.OpLiteral && start.Flags&syntax.FoldCase == 0 {
			p.prefix, _, _ = strings.Cut(string(start.Rune), string(utf8.RuneError)) // that also matches a broken byte
		}
	}
	p.compiled, err = regexp.Compile(p.source)
	return err == nil
}

// among is the operator "in", for an item that may be a column. It may give verdicts.
func (p *pass) among(item ref.Val, collection traits.Container) ref.Val {
	_, isText := item.(*textColumn)
	members, isIterable := collection.(traits.Iterable)
	if _, isAmounts := collection.(*amountsView); !isText || !isIterable || isAmounts {
		return collection.Contains(p.plain(item))
	}
	return p.amongRecords(record{textRecord, []ref.Val{item}}, setOfRecords(members, true))
}
