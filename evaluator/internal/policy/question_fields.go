package policy

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Literal is the part of a value that a rule spells out: a map with Fields, a list with Items, or a Scalar.
// Where a field or an item can come from several places, it is listed once for each.
type Literal struct {
	Pos    Pos
	Fields []LiteralField
	Items  []Literal
	Scalar any // a bool, an int64, a float64 or a string
}

// LiteralField is an entry of a map. Value is the zero Literal if it is computed.
type LiteralField struct {
	Name  string // empty if it is computed
	Pos   Pos
	Value Literal
}

// FieldsOf lists a field once for each of its values, and once if none is known.
func FieldsOf(name string, pos Pos, values []Literal) []LiteralField {
	if len(values) == 0 {
		return []LiteralField{{Name: name, Pos: pos}}
	}
	var fields []LiteralField
	for _, value := range values {
		fields = append(fields, LiteralField{Name: name, Pos: pos, Value: value})
	}
	return fields
}

// QuestionFaults finds what would make a counts rule fail, in the literal parts of its result.
func QuestionFaults(counts Literal) (faults []*Error) {
	for _, question := range counts.Fields {
		faults = append(faults, literalFaults(question.Value, reflect.TypeFor[facts.Question](), "a question")...)
	}
	return faults
}

var (
	selectorType = reflect.TypeFor[metav1.LabelSelector]()
	operatorType = reflect.TypeFor[metav1.LabelSelectorOperator]()
	operators    = []string{"In", "NotIn", "Exists", "DoesNotExist"}
)

// literalFaults holds a literal, which messages call what, to the type that it will be decoded into.
func literalFaults(literal Literal, t reflect.Type, what string) (faults []*Error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	isMap := t.Kind() == reflect.Struct || t.Kind() == reflect.Map
	switch {
	case literal.Scalar != nil:
		return scalarFaults(literal, t, what)
	case len(literal.Fields) > 0 && !isMap:
		return []*Error{literal.Pos.Findingf("%s is a map; use %s", what, describeType(t))}
	case len(literal.Items) > 0 && t.Kind() != reflect.Slice:
		return []*Error{literal.Pos.Findingf("%s is a list; use %s", what, describeType(t))}
	}
	for _, item := range literal.Items {
		faults = append(faults, literalFaults(item, t.Elem(), "an item of "+what)...)
	}
	for _, field := range literal.Fields {
		faults = append(faults, fieldFaults(field, t, what)...)
	}
	return faults
}

func fieldFaults(field LiteralField, t reflect.Type, what string) []*Error {
	if field.Name == "" {
		return nil
	}
	if t.Kind() == reflect.Map {
		return literalFaults(field.Value, t.Elem(), "the label "+field.Name)
	}
	// A selector may be a plain map of labels, so a key is wrong only if it holds more than a label's value.
	if t == selectorType && len(field.Value.Fields)+len(field.Value.Items) == 0 {
		return nil
	}
	fields := jsonFields(t)
	if known, ok := fields[field.Name]; ok {
		return literalFaults(field.Value, known, field.Name)
	}
	names := slices.Sorted(maps.Keys(fields))
	hint := cmp.Or(Suggest(field.Name, names), "; use "+strings.Join(names, ", "))
	return []*Error{field.Pos.Findingf("%s has no field %q%s", what, field.Name, hint)}
}

func scalarFaults(literal Literal, t reflect.Type, what string) []*Error {
	if reflect.TypeOf(literal.Scalar).Kind() != t.Kind() {
		return []*Error{literal.Pos.Findingf("%s is %s; use %s", what, Describe(literal.Scalar), describeType(t))}
	}
	if text, _ := literal.Scalar.(string); t == operatorType && !slices.Contains(operators, text) {
		return []*Error{literal.Pos.Findingf("%s is %s; use one of %s", what, Describe(text), strings.Join(operators, ", "))}
	}
	return nil
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	return fields
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a map"
	}
	return "a number"
}
