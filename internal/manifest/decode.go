package manifest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
)

// decoder stores values in API types. It reads what the API's JSON decoder
// reads, but that one cannot say where a bad quantity or unknown field is.
type decoder struct {
	at       place
	kind     string
	subject  string // the object, as messages name it
	warnings *warnings
	path     []step
}

// step leads to a member of a mapping or, if index is not negative, to an item.
type step struct {
	key   string
	index int
}

func (d *decoder) where(v *value) string {
	var path strings.Builder
	for _, s := range d.path {
		if s.index >= 0 {
			fmt.Fprintf(&path, "[%d]", s.index)
		} else {
			path.WriteString("." + s.key)
		}
	}
	where := fmt.Sprintf("%s: %s", d.at.onLine(v.line), d.subject)
	if path.Len() > 0 {
		where += ": " + path.String()[1:]
	}
	return where
}

func (d *decoder) mismatch(v *value, want string) error {
	return fmt.Errorf("%s: want %s, found %s", d.where(v), want, v)
}

func (d *decoder) warn(v *value, text string) {
	d.warnings.add(d.kind+text, d.where(v)+": "+text)
}

func (d *decoder) decodeAt(s step, v *value, out reflect.Value) error {
	d.path = append(d.path, s)
	err := d.decode(v, out)
	d.path = d.path[:len(d.path)-1]
	return err
}

// decode sets out, which is addressable and zero.
func (d *decoder) decode(v *value, out reflect.Value) error {
	if v.shape == nullShape {
		return nil
	}
	switch target := out.Addr().Interface().(type) {
	case *resource.Quantity:
		return d.decodeQuantity(v, target)
	case json.Unmarshaler:
		return d.decodeCustom(v, target)
	case *[]byte:
		data, err := base64.StdEncoding.DecodeString(v.text)
		if err != nil || v.shape != stringShape {
			return d.mismatch(v, "base64 text")
		}
		*target = data
		return nil
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		return d.decode(v, out.Elem())
	case reflect.Struct:
		return d.decodeStruct(v, out)
	case reflect.Map:
		return d.decodeMap(v, out)
	case reflect.Slice:
		return d.decodeSlice(v, out)
	case reflect.String:
		return d.decodeString(v, out)
	case reflect.Bool:
		return d.decodeBool(v, out)
	case reflect.Int, reflect.Int32, reflect.Int64:
		return d.decodeInt(v, out)
	default:
		return d.decodeCustom(v, out.Addr().Interface())
	}
}

func (d *decoder) decodeCustom(v *value, target any) error {
	data, err := json.Marshal(v.plain())
	if err == nil {
		err = json.Unmarshal(data, target)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.where(v), err)
	}
	return nil
}

func (d *decoder) decodeStruct(v *value, out reflect.Value) error {
	if v.shape != mappingShape {
		return d.mismatch(v, "a mapping")
	}
	fields := fieldsOf(out.Type())
	for _, child := range d.members(v) {
		index, known := fields[child.key]
		if !known {
			d.warn(child, fmt.Sprintf("unknown field %q is ignored%s", child.key, suggestion(child.key, fields)))
		} else if err := d.decodeAt(step{child.key, -1}, child, out.FieldByIndex(index)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeMap(v *value, out reflect.Value) error {
	if v.shape != mappingShape {
		return d.mismatch(v, "a mapping")
	}
	out.Set(reflect.MakeMapWithSize(out.Type(), len(v.children)))
	for _, child := range d.members(v) {
		element := reflect.New(out.Type().Elem()).Elem()
		if err := d.decodeAt(step{child.key, -1}, child, element); err != nil {
			return err
		}
		out.SetMapIndex(reflect.ValueOf(child.key).Convert(out.Type().Key()), element)
	}
	return nil
}

// members returns a mapping's members. Of those with one key the last counts,
// as it does for kubectl.
func (d *decoder) members(mapping *value) []*value {
	last := make(map[string]*value, len(mapping.children))
	for _, child := range mapping.children {
		last[child.key] = child
	}
	if len(last) == len(mapping.children) {
		return mapping.children
	}
	var members []*value
	for _, child := range mapping.children {
		if last[child.key] == child {
			members = append(members, child)
		} else {
			d.warn(child, fmt.Sprintf("%q is set again further on, and the last value counts", child.key))
		}
	}
	return members
}

func (d *decoder) decodeSlice(v *value, out reflect.Value) error {
	if v.shape != listShape {
		return d.mismatch(v, "a list")
	}
	out.Set(reflect.MakeSlice(out.Type(), len(v.children), len(v.children)))
	for i, child := range v.children {
		if err := d.decodeAt(step{index: i}, child, out.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeString(v *value, out reflect.Value) error {
	switch v.shape {
	case stringShape:
		out.SetString(v.text)
		return nil
	case boolShape, numberShape:
		return fmt.Errorf("%w; put it in quotes", d.mismatch(v, "text"))
	default:
		return d.mismatch(v, "text")
	}
}

func (d *decoder) decodeBool(v *value, out reflect.Value) error {
	if v.shape == boolShape || v.unquoted {
		switch strings.ToLower(v.text) {
		case "true", "yes", "y", "on":
			out.SetBool(true)
			return nil
		case "false", "no", "n", "off":
			return nil
		}
	}
	return d.mismatch(v, "true or false")
}

func (d *decoder) decodeInt(v *value, out reflect.Value) error {
	bits := out.Type().Bits()
	number, err := strconv.ParseInt(v.text, 10, bits)
	if err != nil {
		// Tools that hold numbers as floats write 3.0 and 1e+06.
		const exactFloats = 1 << 53
		if f, floatErr := strconv.ParseFloat(v.text, 64); floatErr == nil && f == math.Trunc(f) && math.Abs(f) < exactFloats {
			number, err = int64(f), nil
		}
	}
	if v.shape != numberShape || err != nil || out.OverflowInt(number) {
		return d.mismatch(v, fmt.Sprintf("a whole number of at most %d bits", bits))
	}
	out.SetInt(number)
	return nil
}

func (d *decoder) decodeQuantity(v *value, out *resource.Quantity) error {
	text := strings.TrimSpace(v.text)
	if unwieldy(text) {
		return d.mismatch(v, "a quantity with at most 100 digits and an exponent of at most 100")
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return d.mismatch(v, "a quantity such as 2, 500m or 4Gi")
	}
	if quantity.Sign() < 0 {
		return d.mismatch(v, "a quantity that is not negative")
	}
	// The API server keeps thousandths.
	quantity.RoundUp(resource.Milli)
	*out = quantity
	return nil
}

// unwieldy spots quantities such as 1e-999999999, on which exact arithmetic
// would run for hours.
func unwieldy(quantity string) bool {
	const limit = 100
	if i := strings.LastIndexAny(quantity, "eE"); i >= 0 {
		if exponent, _ := strconv.Atoi(quantity[i+1:]); exponent > limit || exponent < -limit {
			return true
		}
	}
	return len(quantity) > limit
}

// fieldIndex maps JSON names to arguments for reflect.Value.FieldByIndex.
type fieldIndex map[string][]int

var fieldIndexes sync.Map // reflect.Type to fieldIndex

func fieldsOf(t reflect.Type) fieldIndex {
	if cached, ok := fieldIndexes.Load(t); ok {
		return cached.(fieldIndex)
	}
	fields := fieldIndex{}
	for i := range t.NumField() {
		field := t.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-" || !field.IsExported():
		case name != "":
			fields[name] = []int{i}
		case field.Anonymous && field.Type.Kind() == reflect.Struct:
			for inlined, index := range fieldsOf(field.Type) {
				fields[inlined] = append([]int{i}, index...)
			}
		default:
			fields[field.Name] = []int{i}
		}
	}
	fieldIndexes.Store(t, fields)
	return fields
}
