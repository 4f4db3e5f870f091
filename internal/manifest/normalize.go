package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/policyscheduler/policy-scheduler/internal/yamljson"
)

// parseValue returns valid JSON as maps, slices and json.Numbers, and the paths of its repeated keys.
func parseValue(text []byte) (value any, repeats []string) {
	slips, _ := kjson.UnmarshalStrict(text, new(any), kjson.DisallowDuplicateFields)
	for _, slip := range slips {
		repeats = append(repeats, pathOf(slip))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value, repeats
}

func textAt(value any, path ...string) string {
	for _, key := range path {
		members, _ := value.(map[string]any)
		value = members[key]
	}
	text, _ := value.(string)
	return text
}

// normalize returns value as kubectl and the API server would take it for a field of type t:
// yes is a boolean, 3.0 a whole number, and a quantity has no more than thousandths.
// If it does not suit the type, the error names the field.
func normalize(value any, t reflect.Type, path *field.Path) (any, error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case value == nil:
		return nil, nil
	case t == reflect.TypeFor[resource.Quantity]():
		return normalizeQuantity(value, path)
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()), t == reflect.TypeFor[[]byte]():
		text, _ := json.Marshal(value) // it was parsed from JSON
		err := json.Unmarshal(text, reflect.New(t).Interface())
		if err != nil && t == reflect.TypeFor[metav1.Time]() {
			return nil, mismatch(path, "a time such as 2030-01-02T22:00:00Z", value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return value, nil
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		return normalizeMembers(value, t, path)
	case t.Kind() == reflect.Slice:
		return normalizeItems(value, t.Elem(), path)
	}
	return normalizeScalar(value, t, path)
}

func normalizeMembers(value any, t reflect.Type, path *field.Path) (_ any, err error) {
	members, ok := value.(map[string]any)
	if !ok {
		return nil, mismatch(path, "a mapping", value)
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		memberType := fieldsOf(t)[key]
		if t.Kind() == reflect.Map {
			memberType = t.Elem()
		}
		if memberType == nil {
			continue
		}
		members[key], err = normalize(members[key], memberType, path.Child(key))
		if err != nil {
			return nil, err
		}
	}
	return members, nil
}

func normalizeItems(value any, t reflect.Type, path *field.Path) (_ any, err error) {
	items, ok := value.([]any)
	if !ok {
		return nil, mismatch(path, "a list", value)
	}
	for i, item := range items {
		items[i], err = normalize(item, t, path.Index(i))
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}

var booleanWords = map[string]bool{"yes": true, "y": true, "on": true, "no": false, "n": false, "off": false}

func normalizeScalar(value any, t reflect.Type, path *field.Path) (any, error) {
	text, isText := value.(string)
	number, isNumber := value.(json.Number)
	_, isBool := value.(bool)
	switch t.Kind() {
	case reflect.String:
		if isNumber || isBool {
			return nil, fmt.Errorf("%w; put it in quotes", mismatch(path, "text", value))
		}
		if !isText {
			return nil, mismatch(path, "text", value)
		}
	case reflect.Bool:
		if meaning, isWord := booleanWords[strings.ToLower(text)]; isWord {
			return meaning, nil
		}
		if !isBool {
			return nil, mismatch(path, "true or false", value)
		}
	case reflect.Int, reflect.Int32, reflect.Int64:
		whole, ok := wholeNumber(number)
		if !ok || t.OverflowInt(whole) {
			return nil, mismatch(path, fmt.Sprintf("a whole number of at most %d bits", t.Bits()), value)
		}
		return whole, nil
	}
	return value, nil
}

// wholeNumber also takes 3.0 and 1e+06, which tools that hold numbers as floats write.
func wholeNumber(number json.Number) (int64, bool) {
	if whole, err := number.Int64(); err == nil {
		return whole, true
	}
	const exactFloats = 1 << 53
	f, err := number.Float64()
	return int64(f), err == nil && f == math.Trunc(f) && math.Abs(f) < exactFloats
}

func normalizeQuantity(value any, path *field.Path) (any, error) {
	text := strings.TrimSpace(fmt.Sprint(value))
	if isUnwieldy(text) {
		return nil, mismatch(path, "a quantity with at most 100 digits and an exponent of at most 100", value)
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return nil, mismatch(path, "a quantity such as 2, 500m or 4Gi", value)
	}
	if quantity.Sign() < 0 {
		return nil, mismatch(path, "a quantity that is not negative", value)
	}
	quantity.RoundUp(resource.Milli)
	return quantity, nil
}

// isUnwieldy spots quantities such as 1e-999999999, on which exact arithmetic would run for hours.
func isUnwieldy(quantity string) bool {
	const limit = 100
	if i := strings.LastIndexAny(quantity, "eE"); i >= 0 {
		if exponent, _ := strconv.Atoi(quantity[i+1:]); exponent > limit || exponent < -limit {
			return true
		}
	}
	return len(quantity) > limit
}

// hasOddQuantity reports whether the value of any member, if it were a quantity, would be one
// that normalizeQuantity refuses or rounds. The decoder would accept it, or never finish.
func hasOddQuantity(object []byte) bool {
	for part := range bytes.SplitSeq(object, []byte(":")) {
		for len(part) > 0 && (part[0] == ' ' || part[0] == '"' || part[0] == '\t' || part[0] == '\n') {
			part = part[1:]
		}
		if len(part) == 0 || part[0] > '9' || strings.IndexByte("+-.0123456789", part[0]) < 0 {
			continue
		}
		end := bytes.IndexAny(part, "\",} \t\n")
		if end < 0 || isPlainNumber(part[:end]) {
			continue
		}
		text := string(part[:end])
		if isUnwieldy(text) {
			return true
		}
		quantity, err := resource.ParseQuantity(text)
		if err == nil && (quantity.Sign() < 0 || !quantity.RoundUp(resource.Milli)) {
			return true
		}
	}
	return false
}

// isPlainNumber reports whether a short text has no minus sign, fraction, exponent or unit below a thousandth.
func isPlainNumber(text []byte) bool {
	for _, b := range text {
		switch b {
		case '.', 'e', 'E', 'n', 'u':
			return false
		}
	}
	return text[0] != '-' && len(text) < 20
}

func mismatch(path *field.Path, want string, found any) error {
	return fmt.Errorf("%s: want %s, found %s", path, want, yamljson.Describe(found))
}

var fieldCache sync.Map // reflect.Type to the result of fieldsOf

// fieldsOf returns the types of a struct's fields by their JSON names, and nil for any other type.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, fieldsOf(f.Type))
		}
	}
	fieldCache.Store(t, fields)
	return fields
}
