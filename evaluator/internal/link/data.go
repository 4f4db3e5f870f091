package link

import (
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lint"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

// data is the merged data files of one source.
type data struct {
	root    map[string]any
	origins map[string]origin // where each top-level key first appears
	feeds   map[string]feed.Feed
}

// origin is a top-level key of a data file, or with no key the whole file.
type origin struct {
	file policy.File
	key  string
}

// pos parses the file again, so it is only for a message.
func (o origin) pos() policy.Pos { return yamldoc.KeyPos(o.file, o.key) }

func newData() data {
	return data{root: map[string]any{}, origins: map[string]origin{}, feeds: map[string]feed.Feed{}}
}

// addData merges a file in as OPA does: at the root, or nested under its folder's path.
func (b *Bundle) addData(file policy.File, folder string) error {
	value, warnings, err := yamldoc.Read(file)
	if err != nil || value == nil {
		return err
	}
	b.warnings = append(b.warnings, warnings...)
	if feed.IsFileName(file.Name) {
		if feed.LooksLikeFeeds(value) {
			return b.addFeeds(file)
		}
		b.warnings = append(b.warnings, origin{file: file}.pos().Findingf(
			"the file is read as data, because no key has objects or prometheus under it; if it is data, take .feed out of its name"))
	}
	b.warnOfFeedsAsData(file, value)
	if folder != "." {
		names := strings.Split(folder, "/")
		b.misfiled = append(b.misfiled, lint.FindMisfiled(file, names, value)...)
		for _, name := range slices.Backward(names[1:]) {
			value = map[string]any{name: value}
		}
		return b.data.merge(names[0], value, origin{file: file})
	}
	members, isMap := value.(map[string]any)
	switch {
	case !isMap && lint.LooksLikeRego(file.Text):
		return origin{file: file}.pos().Errorf("a data file must hold a map; this looks like Rego, so name it *.rego")
	case !isMap:
		return origin{file: file}.pos().Errorf("a data file must hold a map; put its content under a key")
	}
	b.misfiled = append(b.misfiled, lint.FindMisfiled(file, nil, value)...)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if err := b.data.merge(key, members[key], origin{file, key}); err != nil {
			return err
		}
	}
	return nil
}

func (d data) merge(key string, value any, from origin) error {
	first, known := d.origins[key]
	if !known {
		d.root[key] = value
		d.origins[key] = from
		return nil
	}
	merged, conflict := mergeValues(d.root[key], value, key)
	if _, fed := d.feeds[key]; fed {
		conflict = key
	}
	if conflict != "" {
		return from.pos().Errorf("data.%s is already defined; see %s", conflict, first.pos())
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
