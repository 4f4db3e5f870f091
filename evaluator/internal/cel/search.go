package cel

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	kernel "github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// record is a string, or a list or map of strings, in a form that a set can be searched for.
type record struct {
	kind  byte
	texts []ref.Val // strings or textColumns; a map's keys in order, each followed by its value
}

// These are the kinds of records.
const (
	textRecord byte = iota
	listRecord
	mapRecord
)

// recordOf reports false for any other value. No such value equals a record.
func recordOf(value ref.Val) (r record, ok bool) {
	switch v := value.(type) {
	case sealedValue, *amountsView:
		return r, false
	case traits.Lister:
		if length(v) > MaxCost { // joined lists can be far longer than the memory that they take
			return r, false
		}
		r = record{listRecord, slices.Collect(each(v))}
	case traits.Mapper:
		r.kind = mapRecord
		keys := slices.Collect(each(v))
		slices.SortFunc(keys, func(a, b ref.Val) int { return strings.Compare(textOf(a), textOf(b)) })
		for _, key := range keys {
			r.texts = append(r.texts, key, v.Get(key))
		}
	default:
		r.texts = []ref.Val{value}
	}
	return r, !slices.ContainsFunc(r.texts, func(text ref.Val) bool {
		_, isPlain := text.(types.String)
		_, varies := text.(*textColumn)
		return !isPlain && !varies
	})
}

func (r record) varies() bool { return slices.ContainsFunc(r.texts, isColumn) }

// appendKey appends bytes that only equal records get. Columns are read on one node.
func (r record) appendKey(key []byte, node int32) []byte {
	key = append(key, r.kind)
	for _, text := range r.texts {
		if c, ok := text.(*textColumn); ok {
			text = c.values[node]
		}
		key = facts.AppendText(key, textOf(text))
	}
	return key
}

// recordSet holds records by their keys.
type recordSet struct {
	keys map[string]bool
	// The records' hashes spare nodes a look at their strings. filter has a bit for each, and is asked first.
	hashes map[uint64]bool
	filter []uint64
}

// bit returns the place of a hash in the filter.
func (s *recordSet) bit(hash uint64) (word *uint64, mask uint64) {
	place, _ := bits.Mul64(hash, 64*uint64(len(s.filter)))
	return &s.filter[place/64], 1 << (place % 64)
}

// setOfRecords returns the records, or only the strings, among the members of a collection that holds no column.
func setOfRecords(members traits.Iterable, onlyTexts bool) *recordSet {
	set := &recordSet{keys: map[string]bool{}, hashes: map[uint64]bool{}}
	for member := range each(members) {
		if _, isText := member.(types.String); onlyTexts && !isText {
			continue
		}
		if r, ok := recordOf(member); ok {
			var hash uint64
			for _, text := range r.texts {
				hash = mix(hash, hashOf(text.(types.String)))
			}
			set.keys[string(r.appendKey(nil, 0))], set.hashes[hash] = true, true
		}
	}
	const spareWords = 16
	set.filter = make([]uint64, spareWords+2*len(set.hashes))
	for hash := range set.hashes {
		word, mask := set.bit(hash)
		*word |= mask
	}
	return set
}

// amongRecords is the operator "in", for an item that holds a column. It may give verdicts.
func (p *pass) amongRecords(item record, set *recordSet) ref.Val {
	defer p.ints.Release(p.ints.Mark())
	hashes := p.ints.Take(p.batch.Nodes.Slots())
	var shared uint64 // the hash of the strings before the first column
	varies := false
	for _, text := range item.texts {
		own := kernel.One(hashOf(types.String(textOf(text))))
		if c, ok := text.(*textColumn); ok {
			own = kernel.Each(c.hashes)
		} else if !varies {
			shared = mix(shared, own.At(0))
			continue
		}
		before := kernel.One(int64(shared))
		if varies {
			before = kernel.Each(hashes)
		}
		for _, node := range p.nodes {
			hashes[node] = int64(mix(uint64(before.At(node)), own.At(node)))
		}
		varies = true
	}
	var key []byte
	candidates := p.chosen[:0]
	for _, node := range p.nodes {
		if word, mask := set.bit(uint64(hashes[node])); *word&mask != 0 && set.hashes[uint64(hashes[node])] {
			candidates = append(candidates, node)
		}
	}
	return p.verdictsOf(slices.DeleteFunc(candidates, func(node int32) bool {
		key = item.appendKey(key[:0], node)
		return !set.keys[string(key)]
	}))
}

// listKey identifies a list of params or data in policy.Data.Memo.
type listKey struct{ first *any }

type searchedList struct {
	records *recordSet
	weight  int64
}

// search looks for a record in a long list of params or data through a set. It returns nil for any other search,
// and may give verdicts.
func (r *run) search(args []ref.Val, at site) ref.Val {
	const short = 16
	view, isView := args[1].(*listView)
	if !isView || r.bound == nil || r.call.Data == nil || view.v.Len() <= short {
		return nil
	}
	members, isFree := view.v.Raw().([]any)
	item, isRecord := recordOf(args[0])
	if !isFree || !isRecord {
		return nil
	}
	set := r.call.Data.Memo(listKey{&members[0]}, func() any {
		return searchedList{records: setOfRecords(view, false), weight: weigh(view)}
	}).(searchedList)
	r.charge(set.weight+weigh(args[0]), at) // as a search through the list would, so that the cost limit is the same
	if item.varies() {
		return r.pass.amongRecords(item, set.records)
	}
	return types.Bool(set.records.keys[string(item.appendKey(nil, 0))])
}
