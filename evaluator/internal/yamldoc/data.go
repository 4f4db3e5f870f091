package yamldoc

import (
	"bytes"
	"encoding/json"
	"math"
	"path"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/yamltree"
)

// Read gives the value and the warnings that Parse does, without the places. For JSON it is several times quicker.
// In a file named *.json, numbers keep their spelling, as they do for OPA; see facts.Number.
func Read(file policy.File) (value any, warnings []*policy.Error, err error) {
	if json.Valid(file.Text) {
		decoder := json.NewDecoder(bytes.NewReader(file.Text))
		decoder.UseNumber()
		r := jsonReader{keepsSpelling: isJSONName(file.Name)}
		if decoder.Decode(&value) == nil {
			if value, ok := r.convert(value, 0); ok && r.members == countMembers(file.Text) {
				return value, nil, nil
			}
		}
	}
	// It is YAML, or has a mistake that needs a place.
	document, err := Parse(file)
	if err != nil {
		return nil, nil, err
	}
	return document.Value(), document.Warnings(), nil
}

func isJSONName(name string) bool { return strings.EqualFold(path.Ext(name), ".json") }

// jsonReader converts the numbers of decoded JSON, in place.
type jsonReader struct {
	keepsSpelling bool
	members       int // fewer than the text has, if a key is repeated
}

// convert reports false for a value that Parse refuses.
func (r *jsonReader) convert(value any, depth int) (result any, ok bool) {
	if depth > yamltree.MaxDepth {
		return nil, false
	}
	switch v := value.(type) {
	case json.Number:
		number, ok := facts.Number(v)
		if _, spelled := number.(json.Number); spelled && !r.keepsSpelling {
			number = facts.Free(number).Plain()
		}
		return number, ok
	case []any:
		for i, item := range v {
			if v[i], ok = r.convert(item, depth+1); !ok {
				return nil, false
			}
		}
	case map[string]any:
		r.members += len(v)
		for key, member := range v {
			if v[key], ok = r.convert(member, depth+1); !ok {
				return nil, false
			}
		}
	}
	return value, true
}

// countMembers counts the colons of valid JSON that are outside its strings.
func countMembers(text []byte) (count int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case c == ':' && !inString:
			count++
		}
	}
	return count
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
