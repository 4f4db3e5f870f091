package facts

import (
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// maxNumberLength bounds the text of a number, with any exponent written out.
const maxNumberLength = 1000

// Number converts a number of JSON for Free: to an int64 or a float64 if that prints as the same text.
// Any other, such as 1.50 or 18446744073709551617, stays a json.Number. Rego sees its text, and CEL its nearest value.
// It reports false for a number that is out of a float64's range, or too long.
func Number(text json.Number) (any, bool) {
	if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil && text != "-0" {
		return whole, true
	}
	number, err := text.Float64()
	if err == nil && !isWhole(number) && strconv.FormatFloat(number, 'g', -1, 64) == string(text) {
		return number, true
	}
	exponent := 0.0
	if i := strings.IndexAny(string(text), "eE"); i >= 0 {
		exponent, _ = strconv.ParseFloat(string(text[i+1:]), 64) // saturates
	}
	return text, err == nil && float64(len(text))+math.Abs(exponent) <= maxNumberLength
}

func isWhole(number float64) bool { return number == math.Trunc(number) && math.Abs(number) < 1<<63 }

// The types of a json.Number. A whole one is an Int, however it is spelled.
var (
	spelledInt   = &Type{Kind: Int, spelled: true}
	spelledFloat = &Type{Kind: Float, spelled: true}
)

func ofNumber(x any) Value {
	v := Value{spelledFloat, reflect.ValueOf(x)}
	if isWhole(v.parseFloat()) {
		v.t = spelledInt
	}
	return v
}

// Spelling returns the text of a number that keeps it, and otherwise "".
func (v Value) Spelling() string {
	if v.t.spelled {
		return v.v.String()
	}
	return ""
}

func (v Value) parseFloat() float64 {
	number, _ := strconv.ParseFloat(v.v.String(), 64) // Number has checked it
	return number
}
