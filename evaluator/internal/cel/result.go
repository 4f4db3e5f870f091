package cel

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// export turns a result into the types that policy.Program promises.
func export(value ref.Val) (any, error) {
	switch v := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Double, types.String, *objectView, *mapView, *listView:
		return v.Value(), nil
	case types.Uint:
		if v > math.MaxInt64 {
			return float64(v), nil
		}
		return int64(v), nil
	case *types.Optional:
		if !v.HasValue() {
			return nil, nil
		}
		return export(v.GetValue())
	case traits.Lister:
		return exportList(v)
	case traits.Mapper:
		return exportMap(v)
	}
	return nil, fmt.Errorf("the result holds a %s; convert it to a string or a number", value.Type().TypeName())
}

func exportList(list traits.Lister) (any, error) {
	items := make([]any, 0, length(list))
	for element := range each(list) {
		item, err := export(element)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func exportMap(m traits.Mapper) (any, error) {
	sorted, err := sortKeys(m)
	if err != nil {
		return nil, err
	}
	members := make(map[string]any, len(sorted.keys))
	for _, key := range sorted.keys {
		name, ok := key.(types.String)
		if !ok {
			return nil, fmt.Errorf("the result holds a map with the key %v; use strings", key)
		}
		if members[string(name)], err = export(m.Get(key)); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// sortedMap gives a fixed order to a map that an expression built.
type sortedMap struct {
	traits.Mapper
	keys []ref.Val
}

func (m *sortedMap) Iterator() traits.Iterator {
	return &iterator{size: len(m.keys), at: func(i int) ref.Val { return m.keys[i] }}
}

func sortKeys(m traits.Mapper) (*sortedMap, error) {
	keys := make([]ref.Val, 0, length(m))
	for key := range each(m) {
		switch key.(type) {
		case types.String, types.Int, types.Uint, types.Bool:
			keys = append(keys, key)
		default:
			return nil, errors.New("a map's keys must be strings, whole numbers or booleans")
		}
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if order := cmp.Compare(a.Type().TypeName(), b.Type().TypeName()); order != 0 {
			return order
		}
		return int(a.(traits.Comparer).Compare(b).(types.Int))
	})
	return &sortedMap{m, keys}, nil
}
