package cel

import (
	"math"
	"sync"
	_ "time/tzdata" // getHours('Europe/Paris') must work on a host without zone files

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Limits on a policy and on one evaluation of a rule.
const (
	MaxExpressionBytes = 16 << 10
	MaxNesting         = 100  // of one expression
	MaxNodes           = 4000 // operators and operands of one expression
	MaxContainers      = 128  // lists, maps and optionals that one expression spells out
	MaxVariables       = 200  // in one policy
	// MaxCost bounds work and memory. A unit is one operation in a loop, one
	// element, or 16 bytes of text, that a function reads or makes.
	MaxCost = 2_000_000
)

const dataName = "data"

// language is what all policies share.
type language struct {
	env      *celgo.Env
	schema   *provider
	bindings map[string]*functions.Overload // by overload ID or function name
}

var sharedLanguage = sync.OnceValues(func() (*language, error) {
	base, err := celgo.NewEnv(libraries()...)
	if err != nil {
		return nil, err
	}
	l := &language{schema: newProvider(base.CELTypeProvider()), bindings: map[string]*functions.Overload{}}
	options := []celgo.EnvOption{celgo.CustomTypeProvider(l.schema), celgo.Variable(dataName, types.DynType)}
	for _, f := range facts.Schema.Fields {
		options = append(options, celgo.Variable(f.Name, celType(f.Type)))
	}
	if l.env, err = base.Extend(options...); err != nil {
		return nil, err
	}
	for _, function := range l.env.Functions() {
		overloads, err := function.Bindings()
		if err != nil {
			return nil, err
		}
		for _, overload := range overloads {
			l.bindings[overload.Operator] = overload
		}
	}
	return l, nil
})

func libraries() []celgo.EnvOption {
	return []celgo.EnvOption{
		celgo.ParserExpressionSizeLimit(MaxExpressionBytes),
		celgo.ParserRecursionLimit(MaxNesting),
		celgo.EnableHiddenAccumulatorName(true), // the read sets rely on only macros naming it
		celgo.EagerlyValidateDeclarations(true),
		celgo.DefaultUTCTimeZone(true),
		celgo.CrossTypeNumericComparisons(true),
		celgo.OptionalTypes(),
		celgo.ASTValidators(celgo.ValidateDurationLiterals(), celgo.ValidateTimestampLiterals()),
		ext.Strings(ext.StringsMaxPrecision(100)), ext.Sets(), ext.Math(), ext.Lists(), ext.Bindings(), ext.TwoVarComprehensions(),
		library.Quantity(), library.Lists(), library.Regex(), library.URLs(), library.IP(), library.CIDR(),
		library.SemverLib(library.SemverVersion(1)), library.Format(),
		celgo.Function("math.log", celgo.Overload("math_log_double", []*types.Type{types.DoubleType}, types.DoubleType,
			celgo.UnaryBinding(func(x ref.Val) ref.Val { return types.Double(math.Log(float64(x.(types.Double)))) }))),
	}
}

// provider declares the input's object types to the checker.
type provider struct {
	types.Provider
	objects map[string]*facts.Type
}

func newProvider(base types.Provider) *provider {
	p := &provider{Provider: base, objects: map[string]*facts.Type{}}
	p.add(facts.Schema)
	return p
}

func (p *provider) add(t *facts.Type) {
	if t.Elem != nil {
		p.add(t.Elem)
	}
	if t.Kind == facts.Object && p.objects[t.Name] == nil {
		p.objects[t.Name] = t
		for _, f := range t.Fields {
			p.add(f.Type)
		}
	}
}

func (p *provider) FindStructType(name string) (*types.Type, bool) {
	if t := p.objects[name]; t != nil {
		return types.NewTypeTypeWithParam(celType(t)), true
	}
	return p.Provider.FindStructType(name)
}

func (p *provider) FindStructFieldNames(name string) ([]string, bool) {
	if t := p.objects[name]; t != nil {
		return fieldNames(t), true
	}
	return p.Provider.FindStructFieldNames(name)
}

func (p *provider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	t := p.objects[name]
	if t == nil {
		return p.Provider.FindStructFieldType(name, field)
	}
	if f := t.Field(field); f != nil {
		return &types.FieldType{Type: celType(f.Type)}, true
	}
	return nil, false
}

func fieldNames(t *facts.Type) []string {
	names := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		names[i] = f.Name
	}
	return names
}

func celType(t *facts.Type) *types.Type {
	switch t.Kind {
	case facts.Bool:
		return types.BoolType
	case facts.Int:
		return types.IntType
	case facts.Float:
		return types.DoubleType
	case facts.String:
		return types.StringType
	case facts.List:
		return types.NewListType(celType(t.Elem))
	case facts.Map:
		return types.NewMapType(types.StringType, celType(t.Elem))
	case facts.Object:
		return types.NewObjectType(t.Name)
	}
	return types.DynType
}
