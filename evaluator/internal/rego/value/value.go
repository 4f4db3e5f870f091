// Package value holds Rego's values in the form that compiled rules compute with.
// They compare, sort and add up exactly as OPA's do.
package value

import (
	"cmp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Kind is the type of a Value. The kinds are declared in the order in which Rego sorts them.
type Kind uint8

// The kinds. Rego has one type of number; here it has three forms.
const (
	Undefined Kind = iota
	Null
	Bool
	Int      // fits an int64
	Fraction // a usable Real that is not an Int
	Big      // any other number, which only OPA computes with
	String
	Array
	Object
	Set
	// Varying stands for a value that differs from node to node. This package only carries it.
	Varying
)

// Value is one Rego value. The zero Value is undefined.
type Value struct {
	kind     Kind
	negative bool
	exponent int32
	bits     uint64
	// text is a String's content. A number has it only if OPA would print that number otherwise, as with 1.0.
	text string
	ref  any // a *collection, or what a Varying carries
}

// Constants.
var (
	NullValue = Value{kind: Null}
	False     = Value{kind: Bool}
	True      = Value{kind: Bool, bits: 1}
)

// OfBool makes a boolean.
func OfBool(b bool) Value {
	if b {
		return True
	}
	return False
}

// OfInt makes an integer.
func OfInt(n int64) Value { return Value{kind: Int, bits: uint64(n)} }

// OfReal makes a number of a usable Real.
func OfReal(r Real) Value {
	n, whole := r.Truncate()
	if whole && (n != 0 || !r.negative) {
		return OfInt(n)
	}
	return Value{kind: Fraction, negative: r.negative, exponent: r.exponent, bits: r.mantissa}
}

// OfString makes a string.
func OfString(s string) Value { return Value{kind: String, text: s} }

// OfVarying wraps the caller's own description of a value that differs from node to node.
func OfVarying(description any) Value { return Value{kind: Varying, ref: description} }

// Kind returns the type.
func (v Value) Kind() Kind { return v.kind }

// Defined reports whether there is a value.
func (v Value) Defined() bool { return v.kind != Undefined }

// Truthy reports whether an expression with this value succeeds.
func (v Value) Truthy() bool { return v.kind != Undefined && (v.kind != Bool || v.bits != 0) }

// IsNumber reports whether v is an Int or a Fraction.
func (v Value) IsNumber() bool { return v.kind == Int || v.kind == Fraction }

// IsCollection reports whether v is an array, an object or a set.
func (v Value) IsCollection() bool { return Array <= v.kind && v.kind <= Set }

// Varies reports whether v is Varying, or holds a value that is.
func (v Value) Varies() bool { return v.kind >= Array && (v.kind == Varying || v.collection().varies) }

// Respelled reports whether v is a number that was written otherwise than OPA would print it.
func (v Value) Respelled() bool { return v.IsNumber() && v.text != "" }

// Int returns an Int's value.
func (v Value) Int() int64 { return int64(v.bits) }

// Real returns the value of an Int or a Fraction.
func (v Value) Real() Real {
	if v.kind == Int {
		return RealOf(v.Int())
	}
	return Real{v.bits, v.exponent, v.negative}
}

// Text returns a String's content.
func (v Value) Text() string { return v.text }

// Varying returns what OfVarying was given, or nil for any other kind.
func (v Value) Varying() any {
	if v.kind != Varying {
		return nil
	}
	return v.ref
}

// Equal reports whether Rego's == holds. Neither value may vary.
func Equal(a, b Value) bool {
	if a.kind == String && b.kind == String {
		return a.text == b.text
	}
	return Compare(a, b) == 0
}

// Compare returns -1, 0 or 1, by Rego's order of all values. Neither value may vary.
func Compare(a, b Value) int {
	switch {
	case a.kind == Int && b.kind == Int:
		return cmp.Compare(a.Int(), b.Int())
	case a.IsNumber() && b.IsNumber():
		return a.Real().Compare(b.Real())
	case Int <= a.kind && a.kind <= Big && Int <= b.kind && b.kind <= Big:
		return cmp.Compare(ast.NumberCompare(a.number(), b.number()), 0)
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind == String:
		return strings.Compare(a.text, b.text)
	case !a.IsCollection():
		return cmp.Compare(a.bits, b.bits)
	case a.ref == b.ref:
		return 0
	case a.kind == Object:
		return compareObjects(a, b)
	}
	return slices.CompareFunc(a.Items(), b.Items(), Compare)
}

func compareObjects(a, b Value) int {
	for i := range min(a.Len(), b.Len()) {
		if order := Compare(a.Key(i), b.Key(i)); order != 0 {
			return order
		}
		if order := Compare(a.Items()[i], b.Items()[i]); order != 0 {
			return order
		}
	}
	return cmp.Compare(a.Len(), b.Len())
}
