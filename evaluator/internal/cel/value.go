package cel

import (
	"fmt"
	"reflect"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

var adapter = types.DefaultTypeAdapter

// wrap presents v to CEL without copying what is below it.
func wrap(v facts.Value) ref.Val {
	switch v.Kind() {
	case facts.Bool:
		return types.Bool(v.Bool())
	case facts.Int:
		return types.Int(v.Int())
	case facts.Float:
		return types.Double(v.Float())
	case facts.String:
		return types.String(v.Text())
	case facts.List:
		return &listView{view{v}}
	case facts.Map:
		return &mapView{view{v}}
	case facts.Object:
		return &objectView{view{v}}
	}
	return types.NullValue
}

// view is what lists, maps and objects of the input have in common.
type view struct{ v facts.Value }

func (w *view) fact() facts.Value { return w.v }

func (w *view) Value() any { return w.v.Plain() }

// String shows no content, so that an error's text cannot depend on more than the read set.
func (w *view) String() string { return w.v.Kind().String() }

func (w *view) ConvertToNative(to reflect.Type) (any, error) {
	return adapter.NativeToValue(w.v.Plain()).ConvertToNative(to)
}

func convert(value ref.Val, to ref.Type) ref.Val {
	switch to.TypeName() {
	case types.TypeType.TypeName():
		return value.Type().(*types.Type)
	case value.Type().TypeName():
		return value
	}
	return types.NewErr("type conversion error from '%s' to '%s'", value.Type().TypeName(), to.TypeName())
}

type objectView struct{ view }

func (o *objectView) Type() ref.Type                    { return types.NewObjectType(o.v.Type().Name) }
func (o *objectView) ConvertToType(to ref.Type) ref.Val { return convert(o, to) }
func (o *objectView) IsZeroValue() bool                 { return o.Equal(wrap(o.v.Type().Zero())) == types.True }

func (o *objectView) Equal(other ref.Val) ref.Val {
	p, ok := other.(*objectView)
	return types.Bool(ok && o.v.Type() == p.v.Type() && reflect.DeepEqual(o.v.Plain(), p.v.Plain()))
}

func (o *objectView) Get(name ref.Val) ref.Val {
	text, _ := name.(types.String)
	f := o.v.Type().Field(string(text))
	if f == nil {
		return types.NewErr("no such field: %v", name)
	}
	member, _ := o.v.Field(f)
	return wrap(member)
}

func (o *objectView) IsSet(name ref.Val) ref.Val {
	text, _ := name.(types.String)
	_, present := o.v.Get(string(text))
	return types.Bool(present)
}

type listView struct{ view }

var _ traits.Lister = (*listView)(nil)

func (l *listView) Type() ref.Type                    { return types.ListType }
func (l *listView) ConvertToType(to ref.Type) ref.Val { return convert(l, to) }
func (l *listView) Size() ref.Val                     { return types.Int(l.v.Len()) }
func (l *listView) IsZeroValue() bool                 { return l.v.Len() == 0 }
func (l *listView) Iterator() traits.Iterator         { return &iterator{size: l.v.Len(), at: l.at} }
func (l *listView) Add(other ref.Val) ref.Val         { return l.stock().Add(other) }
func (l *listView) Equal(other ref.Val) ref.Val       { return l.stock().Equal(other) }
func (l *listView) Contains(item ref.Val) ref.Val     { return l.stock().Contains(item) }
func (l *listView) at(i int) ref.Val                  { return wrap(l.v.Index(i)) }

func (l *listView) Get(index ref.Val) ref.Val {
	i, err := types.IndexOrError(index)
	if err != nil {
		return types.WrapErr(err)
	}
	if i < 0 || i >= l.v.Len() {
		return types.NewErr("index out of bounds: %d", i)
	}
	return l.at(i)
}

// stock copies the top level into cel-go's own list.
func (l *listView) stock() traits.Lister {
	items := make([]ref.Val, l.v.Len())
	for i := range items {
		items[i] = l.at(i)
	}
	return types.NewRefValList(adapter, items)
}

type mapView struct{ view }

var _ traits.Mapper = (*mapView)(nil)

func (m *mapView) Type() ref.Type                    { return types.MapType }
func (m *mapView) ConvertToType(to ref.Type) ref.Val { return convert(m, to) }
func (m *mapView) Size() ref.Val                     { return types.Int(m.v.Len()) }
func (m *mapView) IsZeroValue() bool                 { return m.v.Len() == 0 }

func (m *mapView) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	switch raw := m.v.Raw().(type) { // the commonest maps skip reflection
	case facts.Amounts:
		if amount, found := raw[string(name)]; found {
			return types.Int(amount), true
		}
	case map[string]string:
		if text, found := raw[string(name)]; found {
			return types.String(text), true
		}
	default:
		if entry, found := m.v.Get(string(name)); found {
			return wrap(entry), true
		}
	}
	return nil, false
}

func (m *mapView) Get(key ref.Val) ref.Val      { return getEntry(m, key) }
func (m *mapView) Contains(key ref.Val) ref.Val { return hasEntry(m, key) }

func getEntry(m traits.Mapper, key ref.Val) ref.Val {
	if entry, found := m.Find(key); found {
		return entry
	}
	return types.NewErr("no such key: %v", key)
}

func hasEntry(m traits.Mapper, key ref.Val) ref.Val {
	_, found := m.Find(key)
	return types.Bool(found)
}

func (m *mapView) Iterator() traits.Iterator {
	keys := m.v.Keys()
	return &iterator{size: len(keys), at: func(i int) ref.Val { return types.String(keys[i]) }}
}

func (m *mapView) Equal(other ref.Val) ref.Val {
	o, ok := other.(traits.Mapper)
	if !ok || o.Size() != m.Size() {
		return types.False
	}
	for key := range each(m) {
		if entry, found := o.Find(key); !found || types.Equal(m.Get(key), entry) != types.True {
			return types.False
		}
	}
	return types.True
}

// each ranges over a list's elements or a map's keys.
func each(collection traits.Iterable) func(yield func(ref.Val) bool) {
	return func(yield func(ref.Val) bool) {
		for it := collection.Iterator(); it.HasNext() == types.True; {
			if !yield(it.Next()) {
				return
			}
		}
	}
}

type iterator struct {
	next, size int
	at         func(int) ref.Val
}

func (it *iterator) HasNext() ref.Val { return types.Bool(it.next < it.size) }

func (it *iterator) Next() ref.Val {
	if it.next >= it.size {
		return nil
	}
	it.next++
	return it.at(it.next - 1)
}

func (it *iterator) Type() ref.Type                    { return types.IteratorType }
func (it *iterator) Value() any                        { return nil }
func (it *iterator) Equal(ref.Val) ref.Val             { return types.False }
func (it *iterator) ConvertToType(to ref.Type) ref.Val { return convert(it, to) }

func (it *iterator) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("an iterator cannot become %v", to)
}
