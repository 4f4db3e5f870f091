package yamldoc

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/yamltree"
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
	file     string
	warnings []*policy.Error
}

func (r *reader) value(y *yaml.Node) (any, error) {
	switch y = yamltree.Target(y); y.Kind {
	case yaml.MappingNode:
		return r.members(y)
	case yaml.SequenceNode:
		items := make([]any, len(y.Content))
		for i, item := range y.Content {
			var err error
			if items[i], err = r.value(item); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return r.scalar(y)
}

func (r *reader) members(y *yaml.Node) (map[string]any, error) {
	members := make(map[string]any, len(y.Content)/2)
	for pair := range slices.Chunk(y.Content, 2) {
		key, err := r.key(pair[0])
		if err != nil {
			return nil, err
		}
		if _, repeated := members[key]; repeated {
			return nil, posOf(r.file, pair[0]).Errorf("key %q is already set on line %d",
				policy.Tidy(key, 100), firstLine(y, key))
		}
		if members[key], err = r.value(pair[1]); err != nil {
			return nil, err
		}
	}
	return members, nil
}

func firstLine(mapping *yaml.Node, key string) int {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if name, _ := new(reader).key(pair[0]); name == key {
			return pair[0].Line
		}
	}
	return mapping.Line
}

func (r *reader) key(y *yaml.Node) (string, error) {
	value, err := r.value(y)
	if err != nil {
		return "", err
	}
	switch key := value.(type) {
	case string:
		return key, nil
	case bool, int64, float64:
		text := fmt.Sprint(key)
		if written := yamltree.Target(y).Value; written != text {
			r.warn(posOf(r.file, y), "the key %s is read as %s; put it in quotes", written, text)
		}
		return text, nil
	}
	return "", posOf(r.file, y).Errorf("a key is %s; use a string", describe(value))
}

// warn gives a place one warning, however many aliases lead to it.
func (r *reader) warn(pos policy.Pos, format string, args ...any) {
	known := slices.ContainsFunc(r.warnings, func(warning *policy.Error) bool { return warning.Pos == pos })
	if !known && len(r.warnings) < maxWarnings {
		r.warnings = append(r.warnings, pos.Findingf(format, args...))
	}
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
