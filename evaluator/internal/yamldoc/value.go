package yamldoc

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

const (
	nullTag   = "!!null"
	boolTag   = "!!bool"
	intTag    = "!!int"
	floatTag  = "!!float"
	stringTag = "!!str"
	mergeTag  = "!!merge"
)

// maxWarnings is the most that one file gets.
const maxWarnings = 10

// reader turns nodes into plain values. yaml.Node.Decode will not do for a map: it compares
// every key with every other, which takes minutes for a large table, and it makes times of dates.
type reader struct {
	file                       string
	aliasedNodes, aliasedBytes int
	warnings                   []*policy.Error
}

// value converts y. alias is the outermost alias that led to it, if any.
func (r *reader) value(y *yaml.Node, depth int, alias *yaml.Node) (any, error) {
	if depth > MaxDepth {
		return nil, posOf(r.file, y).Errorf("maps and lists nest more than %d deep", MaxDepth)
	}
	if alias != nil {
		r.aliasedNodes++
		r.aliasedBytes += len(y.Value)
		if r.aliasedNodes > MaxAliasedNodes || r.aliasedBytes > MaxAliasedBytes {
			return nil, posOf(r.file, alias).Errorf("aliases expand to more than %d values or %d MiB",
				MaxAliasedNodes, MaxAliasedBytes>>20)
		}
	}
	switch y.Kind {
	case yaml.AliasNode:
		return r.value(y.Alias, depth, cmp.Or(alias, y))
	case yaml.MappingNode:
		return r.members(y, depth+1, alias)
	case yaml.SequenceNode:
		items := make([]any, len(y.Content))
		for i, item := range y.Content {
			var err error
			if items[i], err = r.value(item, depth+1, alias); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return r.scalar(y)
}

func (r *reader) members(y *yaml.Node, depth int, alias *yaml.Node) (map[string]any, error) {
	members := make(map[string]any, len(y.Content)/2)
	var merged []any
	for i := 0; i < len(y.Content); i += 2 {
		key, err := r.key(y.Content[i], depth, alias)
		if err != nil {
			return nil, err
		}
		value, err := r.value(y.Content[i+1], depth, alias)
		if err != nil {
			return nil, err
		}
		if y.Content[i].Tag == mergeTag {
			sources, err := r.mapsToMerge(y.Content[i+1], value)
			if err != nil {
				return nil, err
			}
			merged = append(merged, sources...)
			continue
		}
		if _, repeated := members[key]; repeated {
			return nil, posOf(r.file, y.Content[i]).Errorf("key %q is already set on line %d", policy.Tidy(key, 100), firstLine(y, key))
		}
		members[key] = value
	}
	// The map's own keys win, then those of earlier sources.
	for _, source := range merged {
		more, _ := source.(map[string]any)
		for key, value := range more {
			if _, set := members[key]; !set {
				members[key] = value
			}
		}
	}
	return members, nil
}

func firstLine(mapping *yaml.Node, key string) int {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if name, _ := new(reader).key(pair[0], 0, nil); name == key {
			return pair[0].Line
		}
	}
	return mapping.Line
}

// mergeSources returns the maps that the value of a << key names.
func mergeSources(y *yaml.Node) []*yaml.Node {
	if list := resolve(y); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{y}
}

func (r *reader) mapsToMerge(y *yaml.Node, value any) ([]any, error) {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	for i, source := range sources {
		if _, isMap := source.(map[string]any); !isMap && source != nil {
			return nil, posOf(r.file, mergeSources(y)[i]).Errorf("expected a map, found %s", describe(source))
		}
	}
	return sources, nil
}

func (r *reader) key(y *yaml.Node, depth int, alias *yaml.Node) (string, error) {
	value, err := r.value(y, depth, alias)
	if err != nil {
		return "", err
	}
	switch key := value.(type) {
	case string:
		return key, nil
	case bool, int64, float64:
		text := fmt.Sprint(key)
		if written := resolve(y).Value; written != text && alias == nil && len(r.warnings) < maxWarnings {
			r.warnings = append(r.warnings, posOf(r.file, y).Findingf("the key %s is read as %s; put it in quotes", written, text))
		}
		return text, nil
	}
	return "", posOf(r.file, y).Errorf("a key is %s; use a string", describe(value))
}

func (r *reader) scalar(y *yaml.Node) (any, error) {
	switch y.Tag {
	case stringTag, mergeTag, "!!timestamp":
		return y.Value, nil
	case intTag:
		// Decode is slow, so plain decimals go past it. It reads a leading zero as octal.
		if whole, err := strconv.ParseInt(y.Value, 10, 64); err == nil && !strings.HasPrefix(strings.TrimLeft(y.Value, "+-"), "0") {
			return whole, nil
		}
	case floatTag:
		if number, err := strconv.ParseFloat(y.Value, 64); err == nil {
			return r.number(y, number)
		}
	case nullTag, boolTag, "!!binary":
	default:
		return nil, posOf(r.file, y).Errorf("YAML reads %q as a tag; quote a value that starts with !", policy.Tidy(y.Tag, 60))
	}
	var value any
	if err := y.Decode(&value); err != nil {
		return nil, posOf(r.file, y).Errorf("%s", policy.Tidy(strings.TrimPrefix(err.Error(), "yaml: "), 300))
	}
	switch v := value.(type) {
	case int:
		return int64(v), nil
	case uint64:
		return r.number(y, float64(v))
	case float64:
		return r.number(y, v)
	}
	return value, nil
}

// number makes an int64 of a whole number, however it was spelled.
func (r *reader) number(y *yaml.Node, number float64) (any, error) {
	switch {
	case math.IsNaN(number) || math.IsInf(number, 0):
		return nil, posOf(r.file, y).Errorf("the number is not finite; quote it if it is text")
	case isWhole(number):
		return int64(number), nil
	}
	return number, nil
}
