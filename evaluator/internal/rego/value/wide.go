package value

import (
	"cmp"
	"math/big"
	"math/bits"
	"strings"
)

// Wide is an integer of up to 128 bits and a sign, such as one amount of memory times another.
// OPA adds and multiplies integers of any size exactly.
type Wide struct {
	high, low uint64
	negative  bool // never for 0
}

// WideOf converts an integer.
func WideOf(n int64) Wide { return Wide{low: uint64((n ^ n>>63) - n>>63), negative: n < 0} }

// Wide converts an integer. It reports false for any other value, and for one with an exponent or over 38 digits.
func (v Value) Wide() (w Wide, ok bool) {
	const mostDigits = 38
	if v.kind == Int {
		return WideOf(v.Int()), true
	}
	digits, negative := strings.CutPrefix(v.text, "-")
	if v.kind != Big || len(digits) > mostDigits || !plainDigits(digits) {
		return w, false
	}
	for _, digit := range []byte(digits) {
		if digit < '0' || digit > '9' {
			return w, false
		}
		high, low := bits.Mul64(w.low, 10)
		low, carry := bits.Add64(low, uint64(digit-'0'), 0)
		w.high, w.low = 10*w.high+high+carry, low
	}
	return w.signed(negative), true
}

// OfWide makes an integer.
func OfWide(w Wide) Value {
	if n, fits := w.Int(); fits {
		return OfInt(n)
	}
	n := new(big.Int).SetUint64(w.high)
	n.Lsh(n, 64).Or(n, new(big.Int).SetUint64(w.low))
	if w.negative {
		n.Neg(n)
	}
	return Value{kind: Big, text: n.String()}
}

func (w Wide) signed(negative bool) Wide {
	w.negative = negative && w.high|w.low != 0
	return w
}

// Int converts w, and reports whether it fits.
func (w Wide) Int() (int64, bool) {
	if w.negative {
		return -int64(w.low), w.high == 0 && w.low <= topBit
	}
	return int64(w.low), w.high == 0 && w.low < topBit
}

// Real rounds w as OPA does before it divides, or computes with a fraction. The result need not be usable.
func (w Wide) Real() Real {
	if w.high == 0 {
		shift := bits.LeadingZeros64(w.low)
		return Real{w.low << (shift & 63), -int32(shift), w.negative}
	}
	shift := uint(bits.LeadingZeros64(w.high))
	return rounded(w.high<<shift|w.low>>(64-shift), w.low<<shift, 64-int32(shift), w.negative)
}

// Add returns w + other, and reports whether that fits.
func (w Wide) Add(other Wide) (Wide, bool) {
	if w.negative == other.negative {
		low, carry := bits.Add64(w.low, other.low, 0)
		high, carry := bits.Add64(w.high, other.high, carry)
		return Wide{high, low, w.negative}, carry == 0
	}
	if w.compareSize(other) < 0 {
		w, other = other, w
	}
	low, borrow := bits.Sub64(w.low, other.low, 0)
	return Wide{high: w.high - other.high - borrow, low: low}.signed(w.negative), true
}

// Subtract returns w - other, and reports whether that fits.
func (w Wide) Subtract(other Wide) (Wide, bool) { return w.Add(other.signed(!other.negative)) }

// Multiply returns w × other, and reports whether that fits.
func (w Wide) Multiply(other Wide) (Wide, bool) {
	if w.high == 0 {
		w, other = other, w
	}
	high, low := bits.Mul64(w.low, other.low)
	excess, middle := bits.Mul64(w.high, other.low)
	high, carry := bits.Add64(high, middle, 0)
	return Wide{high: high, low: low}.signed(w.negative != other.negative), other.high|excess|carry == 0
}

// Compare returns -1, 0 or 1.
func (w Wide) Compare(other Wide) int {
	switch {
	case w.negative && other.negative:
		return other.compareSize(w)
	case w.negative:
		return -1
	case other.negative:
		return 1
	}
	return w.compareSize(other)
}

func (w Wide) compareSize(other Wide) int {
	if w.high != other.high {
		return cmp.Compare(w.high, other.high)
	}
	return cmp.Compare(w.low, other.low)
}
