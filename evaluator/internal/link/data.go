package link

import (
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

// data is the merged data files of one source.
type data struct {
	root    map[string]any
	defined map[string]policy.Pos // where each top-level key first appears
}

func newData() data { return data{root: map[string]any{}, defined: map[string]policy.Pos{}} }

// add merges a file in as OPA does: at the root, or nested under its folder's path.
func (d data) add(file policy.File, folder string) error {
	document, err := yamldoc.Parse(file)
	if err != nil {
		return err
	}
	if folder != "." {
		value, names := document.Value(), strings.Split(folder, "/")
		if value == nil {
			return nil
		}
		for _, name := range slices.Backward(names[1:]) {
			value = map[string]any{name: value}
		}
		return d.merge(names[0], value, document.Pos())
	}
	entries, err := document.Entries()
	if err != nil {
		return document.Pos().Errorf("a data file must hold a map; put its content under a key")
	}
	for _, entry := range entries {
		if err := d.merge(entry.Key, entry.Value.Value(), entry.Pos); err != nil {
			return err
		}
	}
	return nil
}

func (d data) merge(key string, value any, pos policy.Pos) error {
	first, known := d.defined[key]
	if !known {
		d.root[key], d.defined[key] = value, pos
		return nil
	}
	merged, conflict := mergeValues(d.root[key], value, key)
	if conflict != "" {
		return pos.Errorf("data.%s is already defined; see %s", conflict, first)
	}
	d.root[key] = merged
	return nil
}

// mergeValues joins two maps, or else returns the path at which both have a value.
func mergeValues(a, b any, path string) (merged any, conflict string) {
	left, _ := a.(map[string]any)
	right, _ := b.(map[string]any)
	if left == nil || right == nil {
		return nil, path
	}
	result := maps.Clone(left)
	for _, key := range slices.Sorted(maps.Keys(right)) {
		value := right[key]
		if known, both := left[key]; both {
			if value, conflict = mergeValues(known, value, path+"."+key); conflict != "" {
				return nil, conflict
			}
		}
		result[key] = value
	}
	return result, ""
}
