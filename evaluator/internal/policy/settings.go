package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

// Normalize says how raw scores are scaled over the feasible nodes.
type Normalize string

// The ways to scale.
const (
	NormalizeNone Normalize = "none"
	Max           Normalize = "max"
	MaxReversed   Normalize = "max_reversed"
	Spread        Normalize = "spread"
	Range         Normalize = "range"
	RangeReversed Normalize = "range_reversed"
)

// Mode says whether a policy's verdicts count.
type Mode string

// The modes.
const (
	Enforce  Mode = "enforce"
	Audit    Mode = "audit"
	Disabled Mode = "disabled"
)

// MaxWeight keeps a node's total far from overflow.
const MaxWeight = 1_000_000

// Settings tune a policy without changing its rules. A zero field is unset.
type Settings struct {
	Weight    *int64         `json:"weight,omitempty"`
	Normalize Normalize      `json:"normalize,omitempty"`
	Order     *int64         `json:"order,omitempty"`
	Mode      Mode           `json:"mode,omitempty"`
	Filter    *bool          `json:"filter,omitempty"`
	Preempt   *bool          `json:"preempt,omitempty"`   // nil is like false
	Stock     *bool          `json:"stock,omitempty"`     // nil is like false
	Transient *bool          `json:"transient,omitempty"` // nil is like false
	Move      *bool          `json:"move,omitempty"`      // nil is like false
	Profiles  []string       `json:"profiles,omitempty"`  // nil serves all; empty serves none
	Params    map[string]any `json:"params,omitempty"`    // see facts.Free

	NamespaceSelector *metav1.LabelSelector `json:"namespace_selector,omitempty"`
	Percent           *int64                `json:"percent,omitempty"` // nil is like 100
}

// SettingNames lists the keys that Set accepts.
var SettingNames = []string{
	"weight", "normalize", "order", "mode", "percent", "namespace_selector", "filter", "preempt", "stock", "move",
	"transient", "profiles", "params",
}

// Defaults returns settings with every default filled in.
func Defaults() Settings {
	return Settings{Weight: new(int64(1)), Normalize: NormalizeNone, Order: new(int64(1000)), Mode: Enforce, Filter: new(true)}
}

// Merge returns s with the fields that over sets replaced. Params merge by name.
func (s Settings) Merge(over Settings) Settings {
	s.Weight, s.Order, s.Filter = cmp.Or(over.Weight, s.Weight), cmp.Or(over.Order, s.Order), cmp.Or(over.Filter, s.Filter)
	s.Normalize, s.Mode = cmp.Or(over.Normalize, s.Normalize), cmp.Or(over.Mode, s.Mode)
	s.Preempt, s.Move = cmp.Or(over.Preempt, s.Preempt), cmp.Or(over.Move, s.Move)
	s.Percent, s.NamespaceSelector = cmp.Or(over.Percent, s.Percent), cmp.Or(over.NamespaceSelector, s.NamespaceSelector)
	s.Stock, s.Transient = cmp.Or(over.Stock, s.Stock), cmp.Or(over.Transient, s.Transient)
	if over.Profiles != nil {
		s.Profiles = over.Profiles
	}
	params := map[string]any{}
	maps.Copy(params, s.Params)
	maps.Copy(params, over.Params)
	s.Params = params
	return s
}

// Checked holds settings that a Go program made to the rules of a settings file, by reading them as one.
// So a param may be any value that encodes as JSON, such as an int or a []string.
func (s Settings) Checked() (Settings, error) {
	text, err := json.Marshal(s)
	if err != nil {
		return s, fmt.Errorf("params: %w", err)
	}
	var fields map[string]any
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(text, &fields); err != nil {
		return s, err
	}
	checked := Settings{Profiles: s.Profiles} // JSON leaves out an empty list
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := checked.Set(name, fields[name]); err != nil {
			return s, err
		}
	}
	return checked, nil
}

// Set checks and stores one setting. value has the types that facts.Free accepts.
// The error says what to change; the caller adds the place.
func (s *Settings) Set(name string, value any) (err error) {
	switch name {
	case "weight":
		n, ok := value.(int64)
		if !ok || n < 0 || n > MaxWeight {
			return fmt.Errorf("weight is %s; use a whole number from 0 to %d", Describe(value), MaxWeight)
		}
		s.Weight = &n
	case "order":
		n, ok := value.(int64)
		if !ok {
			return fmt.Errorf("order is %s; use a whole number", Describe(value))
		}
		s.Order = &n
	case "filter":
		s.Filter, err = booleanSetting(name, value)
	case "preempt":
		s.Preempt, err = booleanSetting(name, value)
	case "stock":
		s.Stock, err = booleanSetting(name, value)
	case "transient":
		s.Transient, err = booleanSetting(name, value)
	case "move":
		s.Move, err = booleanSetting(name, value)
	case "normalize":
		s.Normalize, err = oneOf(name, value, NormalizeNone, Max, MaxReversed, Spread, Range, RangeReversed)
	case "mode":
		s.Mode, err = oneOf(name, value, Enforce, Audit, Disabled)
	case "percent":
		s.Percent, err = percentSetting(value)
	case "namespace_selector":
		s.NamespaceSelector, err = selectorSetting(value)
	case "profiles":
		names, ok := asStrings(value)
		if !ok {
			return fmt.Errorf("profiles is %s; use a list of scheduler names", Describe(value))
		}
		s.Profiles = append([]string{}, names...)
	case "params":
		params, ok := value.(map[string]any)
		if !ok && value != nil {
			return fmt.Errorf("params is %s; use a map", Describe(value))
		}
		s.Params = params
	case AllowedKey:
		return errors.New("only the policy itself can list allowed values")
	default:
		return fmt.Errorf("unknown setting %q%s", name, cmp.Or(Suggest(name, SettingNames), "; use "+strings.Join(SettingNames, ", ")))
	}
	return err
}

func booleanSetting(name string, value any) (*bool, error) {
	b, ok := value.(bool)
	if !ok {
		b, ok = BooleanWord(value)
	}
	if !ok {
		return nil, fmt.Errorf("%s is %s; use true or false", name, Describe(value))
	}
	return &b, nil
}

func oneOf[T ~string](name string, value any, allowed ...T) (T, error) {
	if text, _ := value.(string); slices.Contains(allowed, T(text)) {
		return T(text), nil
	}
	return "", fmt.Errorf("%s is %s; use one of %v", name, Describe(value), allowed)
}
