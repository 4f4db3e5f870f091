package facts

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Kind is the shape of a value in its JSON form.
type Kind uint8

// The kinds. Only a Type can be Any, and only a Value can be Null.
const (
	Null Kind = iota
	Bool
	Int
	Float
	String
	List
	Map
	Object
	Any
)

func (k Kind) String() string {
	return [...]string{"null", "boolean", "integer", "number", "string", "list", "map", "object", "any"}[k]
}

// Scope says what a top-level input field depends on. The field's scope tag spells it.
type Scope uint8

// The scopes.
const (
	PodScope  Scope = iota // the same for every node in a decision
	NodeScope              // the same for every pod
	PairScope              // depends on both
	// ExtraScope is the one further thing that some kind of rule is asked about, such as a device.
	// The field is absent for the other kinds.
	ExtraScope
)

var scopeNames = []string{PodScope: "pod", NodeScope: "node", PairScope: "pair", ExtraScope: "extra"}

func (s Scope) String() string { return scopeNames[s] }

// scopeOf panics unless a field of Input has a known scope tag.
func scopeOf(f reflect.StructField) Scope {
	tag := f.Tag.Get("scope")
	scope := slices.Index(scopeNames, tag)
	if scope < 0 {
		panic(fmt.Sprintf("facts: Input.%s has the scope %q; use one of %v", f.Name, tag, scopeNames))
	}
	return Scope(scope)
}

// Type describes the JSON form of a Go type. Types are shared and read-only.
type Type struct {
	Kind   Kind
	Name   string   // of an Object; unique, such as core.v1.PodSpec or facts.Owner
	Fields []*Field // of an Object, in declaration order
	Elem   *Type    // of a List or Map

	byName  map[string]*Field
	goType  reflect.Type
	text    func(reflect.Value) string // for a String that is no string in Go
	spelled bool                       // it is a number that is held as text
}

// Field is a member of an Object.
type Field struct {
	Name      string
	Doc       string // empty within Kubernetes objects
	Type      *Type
	Optional  bool  // absent when empty
	ScoreOnly bool  // known only once the filters have run
	Scope     Scope // of a top-level field

	index []int
}

// ByKey reports whether it pays to record the computed keys used below this top-level field.
func (f *Field) ByKey() bool { return f.Scope == NodeScope || f.Name == "counts" }

// Field returns the member called name, or nil.
func (t *Type) Field(name string) *Field { return t.byName[name] }

var (
	types = map[reflect.Type]*Type{} // written only during package initialisation

	// Schema is the type of Input.
	Schema = typeOf(reflect.TypeFor[Input]())
	// QuestionSchema is the type of Question.
	QuestionSchema = typeOf(reflect.TypeFor[Question]())

	nullType  = &Type{Kind: Null}
	freeTypes = [...]*Type{
		Bool: typeOf(reflect.TypeFor[bool]()), Int: typeOf(reflect.TypeFor[int64]()),
		Float: typeOf(reflect.TypeFor[float64]()), String: typeOf(reflect.TypeFor[string]()),
		List: typeOf(reflect.TypeFor[[]any]()), Map: typeOf(reflect.TypeFor[map[string]any]()),
	}
)

// leftOut reports fields that change without meaning, or hold opaque bytes.
func leftOut(owner reflect.Type, f reflect.StructField) bool {
	switch owner {
	case reflect.TypeFor[metav1.ObjectMeta]():
		return f.Name == "ResourceVersion" || f.Name == "ManagedFields" || f.Name == "SelfLink"
	case reflect.TypeFor[corev1.NodeCondition]():
		return f.Name == "LastHeartbeatTime"
	case reflect.TypeFor[corev1.PodCondition]():
		return f.Name == "LastProbeTime"
	}
	return f.Type == reflect.TypeFor[runtime.RawExtension]() || f.Type == reflect.TypeFor[*runtime.RawExtension]()
}

// textOf returns how to spell a struct that JSON writes as a string, or nil.
func textOf(goType reflect.Type) func(reflect.Value) string {
	switch goType {
	case reflect.TypeFor[resource.Quantity]():
		return func(v reflect.Value) string { q := v.Interface().(resource.Quantity); return q.String() }
	case reflect.TypeFor[metav1.Time]():
		return func(v reflect.Value) string { return v.Interface().(metav1.Time).UTC().Format(time.RFC3339) }
	case reflect.TypeFor[metav1.Duration]():
		return func(v reflect.Value) string { return v.Interface().(metav1.Duration).Duration.String() }
	}
	return nil
}

func typeOf(goType reflect.Type) *Type {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if t := types[goType]; t != nil {
		return t
	}
	t := &Type{goType: goType, text: textOf(goType)}
	types[goType] = t
	kind := goType.Kind()
	switch {
	case t.text != nil, kind == reflect.String:
		t.Kind = String
	case kind == reflect.Interface, goType == reflect.TypeFor[intstr.IntOrString]():
		t.Kind = Any
	case kind == reflect.Bool:
		t.Kind = Bool
	case kind >= reflect.Int && kind <= reflect.Int64:
		t.Kind = Int
	case kind == reflect.Float64:
		t.Kind = Float
	case kind == reflect.Slice:
		t.Kind = List
		t.Elem = typeOf(goType.Elem())
	case kind == reflect.Map:
		t.Kind = Map
		t.Elem = typeOf(goType.Elem())
	case kind == reflect.Struct:
		t.Kind = Object
		t.Name = objectName(goType)
		t.byName = map[string]*Field{}
		t.addFields(goType, nil)
	default:
		panic(fmt.Sprintf("facts: %s has no JSON form", goType))
	}
	return t
}

func objectName(goType reflect.Type) string {
	path := strings.Split(goType.PkgPath(), "/")
	if path[0] == "k8s.io" {
		return strings.Join(path[len(path)-2:], ".") + "." + goType.Name()
	}
	return path[len(path)-1] + "." + goType.Name()
}

func (t *Type) addFields(goType reflect.Type, prefix []int) {
	for f := range goType.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		index := append(slices.Clone(prefix), f.Index...)
		if name == "-" || !f.IsExported() || leftOut(goType, f) {
			continue
		}
		if name == "" && f.Anonymous {
			t.addFields(f.Type, index)
			continue
		}
		field := &Field{
			Name: name, Doc: f.Tag.Get("doc"), Type: typeOf(f.Type), index: index,
			ScoreOnly: f.Tag.Get("only") == "score",
		}
		if t.goType == reflect.TypeFor[Input]() {
			field.Scope = scopeOf(f)
		}
		switch {
		case goType == reflect.TypeFor[metav1.ObjectMeta]() && (name == "labels" || name == "annotations"):
		case f.Type.Kind() == reflect.Struct: // JSON keeps an empty struct, but an unset time has no spelling
			field.Optional = f.Type == reflect.TypeFor[metav1.Time]()
		default:
			field.Optional = strings.Contains(options, "omit")
		}
		t.Fields = append(t.Fields, field)
		t.byName[name] = field
	}
}

// TypeAt returns the type at a path of members that the input has.
func TypeAt(path Path) *Type {
	t := Schema
	for _, step := range path {
		if t.Kind == Object {
			t = t.Field(step.Name).Type
		} else {
			t = t.Elem
		}
	}
	return t
}
