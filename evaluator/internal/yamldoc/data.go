package yamldoc

import (
	"math"

	strictjson "sigs.k8s.io/json"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Read gives the value and the warnings that Parse does, without the places. For JSON it is several times quicker.
func Read(file policy.File) (value any, warnings []*policy.Error, err error) {
	repeated, err := strictjson.UnmarshalStrict(file.Text, &value, strictjson.DisallowDuplicateFields)
	if err == nil && len(repeated) == 0 {
		if whole, ok := wholeNumbers(value, 0); ok {
			return whole, nil, nil
		}
	}
	// It is YAML, or has a mistake that needs a place.
	document, err := Parse(file)
	if err != nil {
		return nil, nil, err
	}
	return document.Value(), document.Warnings(), nil
}

// wholeNumbers replaces numbers such as 2.0 by an int64, in place. It is false if value nests too deep.
func wholeNumbers(value any, depth int) (result any, ok bool) {
	if depth > MaxDepth {
		return nil, false
	}
	switch v := value.(type) {
	case float64:
		if isWhole(v) {
			return int64(v), true
		}
	case []any:
		for i, item := range v {
			if v[i], ok = wholeNumbers(item, depth+1); !ok {
				return nil, false
			}
		}
	case map[string]any:
		for key, member := range v {
			if v[key], ok = wholeNumbers(member, depth+1); !ok {
				return nil, false
			}
		}
	}
	return value, true
}

func isWhole(number float64) bool { return number == math.Trunc(number) && math.Abs(number) < 1<<63 }

// KeyPos finds a top-level key of a file that Read has accepted, or else the start of its content.
func KeyPos(file policy.File, key string) policy.Pos {
	document, err := Parse(file)
	if err != nil {
		return policy.Pos{File: file.Name}
	}
	entries, _ := document.Entries()
	for _, entry := range entries {
		if entry.Key == key {
			return entry.Pos
		}
	}
	return document.Pos()
}
