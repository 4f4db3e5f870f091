package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// AllowedKey is where a policy lists the values that its params may have, beside its settings.
const AllowedKey = "allowed"

// Allowed maps a param to the values that it may have. A key with dots, such as
// constraints.whenUnsatisfiable, names a field within a param. In a list, each item must be allowed.
type Allowed map[string][]any

// ParseAllowed reads what a policy has under AllowedKey, and holds its default params to it.
func ParseAllowed(value any, defaults map[string]any) (Allowed, error) {
	members, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("allowed is %s; use a map from params to lists of values", Describe(value))
	}
	allowed := Allowed{}
	names := slices.Sorted(maps.Keys(defaults))
	for _, key := range slices.Sorted(maps.Keys(members)) {
		values, _ := members[key].([]any)
		if len(values) == 0 || slices.ContainsFunc(values, isContainer) {
			return nil, fmt.Errorf("allowed.%s must be a list of strings, numbers or booleans", key)
		}
		param, _, _ := strings.Cut(key, ".")
		if !slices.Contains(names, key) && !slices.Contains(names, param) {
			return nil, fmt.Errorf("allowed names %s, which is not under params%s", param, Suggest(param, names))
		}
		allowed[key] = values
	}
	for _, name := range names {
		if defaults[name] == nil { // the param is unset until settings give it
			continue
		}
		if err := allowed.Check(name, defaults[name]); err != nil {
			return nil, err
		}
	}
	return allowed, nil
}

// Check refuses a value of the param at path that is not allowed.
func (a Allowed) Check(path string, value any) error {
	if len(a) == 0 {
		return nil
	}
	if items, isList := value.([]any); isList {
		for _, item := range items {
			if err := a.Check(path, item); err != nil {
				return err
			}
		}
		return nil
	}
	members, isMap := value.(map[string]any)
	if values, limited := a[path]; limited && (isMap || !slices.Contains(values, value)) {
		var names []string
		for _, one := range values {
			names = append(names, fmt.Sprint(one))
		}
		return fmt.Errorf("%s is %s; use one of %s%s",
			path, Describe(value), strings.Join(names, ", "), Suggest(fmt.Sprint(value), names))
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if err := a.Check(path+"."+key, members[key]); err != nil {
			return err
		}
	}
	return nil
}

// BooleanWord reads the words that Kubernetes manifests take for booleans, such as no and On.
func BooleanWord(value any) (meaning, ok bool) {
	text, _ := value.(string)
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true, true
	case "false", "no", "n", "off":
		return false, true
	}
	return false, false
}

// Misfits is what does not suit a param's default.
type Misfits struct {
	Types []string // values of another type
	Keys  []string // keys that may be misspelt
}

// Conform holds the value that settings give the param at path to the type of its default, at every depth.
// It converts text that spells a boolean or a number where the default is one. A default of null takes any value.
func Conform(path string, given, byDefault any) (any, Misfits) {
	var m Misfits
	value := m.conform(path, given, byDefault)
	return value, m
}

func (m *Misfits) conform(path string, given, byDefault any) any {
	if byDefault == nil {
		return given
	}
	if typeName(given) != typeName(byDefault) {
		if converted := fromText(given); typeName(converted) == typeName(byDefault) {
			return converted
		}
		m.Types = append(m.Types, fmt.Sprintf("%s is %s, but its default is %s%s",
			path, Describe(given), typeName(byDefault), adviceOnType(given, byDefault)))
		return given
	}
	switch defaults := byDefault.(type) {
	case []any:
		return m.conformList(path, given.([]any), defaults)
	case map[string]any:
		return m.conformMap(path, given.(map[string]any), defaults)
	}
	return given
}

// fromText returns the boolean that a string spells, or the number if it is plain decimal and loses no digit.
// Otherwise nil.
func fromText(given any) any {
	if meaning, ok := BooleanWord(given); ok {
		return meaning
	}
	text, _ := given.(string)
	if !decimal.MatchString(text) {
		return nil
	}
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil && FormatNumber(number) == text {
		return number
	}
	return nil
}

var decimal = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?$`)

func (m *Misfits) conformList(path string, given, defaults []any) []any {
	model := commonModel(defaults)
	fields, _ := model.(map[string]any)
	value := make([]any, len(given))
	for i, item := range given {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		value[i] = m.conform(itemPath, item, model)
		m.Keys = append(m.Keys, misspeltFields(itemPath, item, fields)...)
	}
	return value
}

func (m *Misfits) conformMap(path string, given, defaults map[string]any) map[string]any {
	value := make(map[string]any, len(given))
	for _, key := range slices.Sorted(maps.Keys(given)) {
		value[key] = m.conform(path+"."+key, given[key], defaults[key])
	}
	// The keys of a map may be names, such as team-a and team-b, so only a difference of case is suspect.
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		if _, present := given[key]; present {
			continue
		}
		for other := range given {
			if strings.EqualFold(key, other) {
				m.Keys = append(m.Keys, fmt.Sprintf("%s has the key %s; did you mean %s?", path, other, key))
			}
		}
	}
	return value
}

// misspeltFields finds the fields of a list's item that are close to one that the item lacks.
func misspeltFields(path string, item any, fields map[string]any) (misfits []string) {
	members, _ := item.(map[string]any)
	absent := slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool {
		_, present := members[name]
		return present
	})
	for _, name := range slices.Sorted(maps.Keys(members)) {
		_, known := fields[name]
		if hint := Suggest(name, absent); !known && hint != "" {
			misfits = append(misfits, fmt.Sprintf("%s has the key %s%s", path, name, hint))
		}
	}
	return misfits
}

// commonModel returns a value with the type that all items share, or nil if they share none.
func commonModel(items []any) any {
	if len(items) == 0 || slices.ContainsFunc(items, func(item any) bool { return typeName(item) != typeName(items[0]) }) {
		return nil
	}
	switch items[0].(type) {
	case []any:
		var all []any
		for _, item := range items {
			all = append(all, item.([]any)...)
		}
		return all
	case map[string]any:
		byKey := map[string][]any{}
		for _, item := range items {
			for key, member := range item.(map[string]any) {
				byKey[key] = append(byKey[key], member)
			}
		}
		model := map[string]any{}
		for key, members := range byKey {
			model[key] = commonModel(members)
		}
		return model
	}
	return items[0]
}

func adviceOnType(given, byDefault any) string {
	if given == nil || isContainer(given) {
		return ""
	}
	switch byDefault.(type) {
	case []any:
		return fmt.Sprintf("; did you mean [%s]?", Tidy(fmt.Sprint(given), 100))
	case string:
		return "; put it in quotes"
	case bool:
		return "; use true or false"
	}
	return ""
}

func isContainer(value any) bool {
	switch value.(type) {
	case []any, map[string]any:
		return true
	}
	return false
}

func typeName(value any) string {
	switch value.(type) {
	case bool:
		return "a boolean"
	case int64, float64:
		return "a number"
	case string:
		return "a string"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return "null"
}
