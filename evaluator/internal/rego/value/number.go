package value

import (
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"
)

// ofNumber parses one of OPA's numbers.
func ofNumber(n ast.Number) Value {
	text := string(n)
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil && plainDigits(strings.TrimPrefix(text, "-")) && text != "-0" {
		return OfInt(whole)
	}
	if r, ok := parsePlainFraction(text); ok {
		return OfReal(r)
	}
	r := realOfBig(builtins.NumberToFloat(n))
	if !r.Usable() {
		return Value{kind: Big, text: text}
	}
	v := OfReal(r)
	switch printed := v.number(); {
	case printed == n:
	case ast.NumberCompare(printed, n) == 0:
		v.text = text
	default: // it has more digits than a Real holds, and OPA compares them all
		v = Value{kind: Big, text: text}
	}
	return v
}

// plainDigits reports whether digits has no sign and no needless leading zero.
func plainDigits(digits string) bool {
	return digits == "0" || digits != "" && '1' <= digits[0] && digits[0] <= '9'
}

// parsePlainFraction parses the common fractions that OPA would print just as they are written, such as 0.75.
func parsePlainFraction(text string) (Real, bool) {
	const mostWholeDigits, mostDigits = 5, 18
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	if !plainDigits(whole) || len(whole) > mostWholeDigits || len(whole)+len(fraction) > mostDigits ||
		fraction == "" || strings.HasSuffix(fraction, "0") || strings.HasPrefix(fraction, "000") {
		return Real{}, false
	}
	digits, err := strconv.ParseInt(whole+fraction, 10, 64)
	scale := int64(1)
	for range fraction {
		scale *= 10
	}
	r := RealOf(digits).Divide(RealOf(scale))
	r.negative = text[0] == '-'
	return r, err == nil
}

// number returns a number's text.
func (v Value) number() ast.Number {
	switch {
	case v.text != "":
		return ast.Number(v.text)
	case v.kind == Int:
		return ast.Number(strconv.FormatInt(v.Int(), 10))
	}
	return v.Real().text()
}

func (r Real) text() ast.Number { return builtins.FloatToNumber(r.big()) }
