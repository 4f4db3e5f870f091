package cel

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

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

// setOfRecords returns the keys of the records in a list that holds no column.
func setOfRecords(list traits.Lister) map[string]bool {
	set := map[string]bool{}
	for member := range each(list) {
		if r, ok := recordOf(member); ok {
			set[string(r.appendKey(nil, 0))] = true
		}
	}
	return set
}

// amongRecords is the operator "in", for an item that holds a column.
func (p *pass) amongRecords(item record, set map[string]bool) ref.Val {
	var key []byte
	return types.Bool(p.agree(p.where(func(node int32) bool {
		key = item.appendKey(key[:0], node)
		return set[string(key)]
	})))
}

// listKey identifies a list of params or data in policy.Data.Memo.
type listKey struct{ first *any }

type searchedList struct {
	records map[string]bool
	weight  int64
}

// search looks for a record in a long list of params or data through a set. It returns nil for any other search.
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
		return searchedList{records: setOfRecords(view), weight: weigh(view)}
	}).(searchedList)
	r.charge(set.weight+weigh(args[0]), at) // as a search through the list would, so that the cost limit is the same
	if item.varies() {
		return r.pass.amongRecords(item, set.records)
	}
	return types.Bool(set.records[string(item.appendKey(nil, 0))])
}
