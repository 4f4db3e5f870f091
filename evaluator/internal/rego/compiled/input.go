package compiled

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/column"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

var nowField = slices.Index(facts.Schema.Fields, facts.Schema.Field("now"))

// field returns the index-th top-level field of the input, which may be undefined.
func (m *machine) field(index int) value.Value {
	if m.fields[index].Defined() {
		return m.fields[index]
	}
	field := facts.Schema.Fields[index]
	if m.batch != nil && field.Scope == facts.NodeScope {
		m.fields[index] = m.terms.fieldTerm(field)
		return m.fields[index]
	}
	if m.madeUp.Defined() {
		m.fields[index], _ = m.madeUp.Get(value.OfString(field.Name))
		return m.fields[index]
	}
	fact, present := m.request.Input.Value().Field(field)
	if !present {
		return value.Value{}
	}
	v := value.OfFact(fact)
	if m.batch != nil && field.Scope == facts.PairScope {
		for _, pair := range m.batch.pairs() {
			if pair.Path[0] == field.Name {
				v = replace(v, pair.Path[1:], m.ofPair(pair))
			}
		}
	}
	m.fields[index] = v
	return v
}

func (m *machine) ofPair(pair policy.PairColumn) value.Value {
	if pair.IsBool {
		return value.OfVarying(&flags{m.batch.root, pair.Values})
	}
	return value.OfVarying(&numbers{space: m.batch.root, ints: pair.Values})
}

// replace returns a copy of nested objects with another value at a path.
func replace(object value.Value, path []string, v value.Value) value.Value {
	if len(path) == 0 {
		return v
	}
	keys, items := make([]value.Value, object.Len()), slices.Clone(object.Items())
	for i := range keys {
		keys[i] = object.Key(i)
		if keys[i].Text() == path[0] {
			items[i] = replace(items[i], path[1:], v)
		}
	}
	replaced, _ := value.NewObject(keys, items)
	return replaced
}

// wholeInput returns the input as one object.
func (m *machine) wholeInput() value.Value {
	if m.madeUp.Defined() {
		return m.madeUp
	}
	if m.batch == nil {
		m.readWhole = true
		return value.OfFact(m.request.Input.Value())
	}
	if !m.batch.input.Defined() {
		var keys, items []value.Value
		for i, field := range facts.Schema.Fields {
			if v := m.field(i); v.Defined() {
				keys = append(keys, value.OfString(field.Name))
				items = append(items, v)
			}
		}
		m.batch.input, _ = value.NewObject(keys, items)
	}
	return m.batch.input
}

// record notes a computed key for policy.Call.Keys.
func (m *machine) record(key string) {
	const few = 16
	keys := m.request.Keys
	if m.recorded[key] || slices.Contains(keys[:min(len(keys), few)], key) {
		return
	}
	m.request.Keys = append(keys, key)
	if len(keys) >= few {
		if m.recorded == nil {
			m.recorded = map[string]bool{}
		}
		m.recorded[key] = true
	}
}

// recordKeys records a value on each of rows, if it is a string. It returns the rows that have not failed.
// A path of object.get stands for its first key, and must have one.
func (m *machine) recordKeys(key value.Value, mayBePath bool, rows column.Rows) column.Rows {
	if mayBePath && key.Kind() == value.Array && key.Len() > 0 {
		key, mayBePath = key.Items()[0], false
	}
	if key.Kind() == value.String {
		m.record(key.Text())
		return rows
	}
	read := m.reader(key, rows)
	var failed column.Rows
	for _, row := range rows {
		own, ok := read(row)
		if mayBePath && own.Kind() == value.Array {
			own, _ = own.Get(value.OfInt(0))
		}
		if own.Kind() == value.String {
			m.record(own.Text())
		}
		if !ok || !own.Defined() {
			failed = append(failed, row)
		}
	}
	return m.guard.dropFailed(rows, failed)
}
