package value

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
)

// Real is a binary floating-point number with a 64-bit mantissa.
//
// OPA keeps numbers as decimal text. For arithmetic that is not on integers it parses them into
// big.Floats of this precision, and prints the result with just enough digits to parse back the same.
// Computing on Reals therefore gives OPA's results to the last bit, without the text.
type Real struct {
	mantissa uint64 // 0, or with its top bit set
	exponent int32  // the number is mantissa × 2^exponent
	negative bool
}

const topBit = 1 << 63

var half = Real{mantissa: topBit, exponent: -64}

// RealOf converts an integer exactly.
func RealOf(n int64) Real {
	magnitude := uint64((n ^ n>>63) - n>>63)
	shift := bits.LeadingZeros64(magnitude)
	return Real{magnitude << (shift & 63), -int32(shift), n < 0}
}

// Usable reports whether a result may be kept as a Real. Other results are left to OPA: those that
// are too large for an int64, and tiny powers of two, whose text may parse back as the number below.
func (r Real) Usable() bool {
	const smallest, smallestPowerOfTwo = -400, -27 - 63
	if r.mantissa == topBit && r.exponent < smallestPowerOfTwo {
		return false
	}
	return r.mantissa == 0 || smallest < r.exponent && r.exponent < 0
}

// IsZero reports whether r is 0 or -0.
func (r Real) IsZero() bool { return r.mantissa == 0 }

// Negative reports whether r has a minus sign, as -0 does.
func (r Real) Negative() bool { return r.negative }

// Truncate drops the fraction of a usable number, and reports whether there was none.
func (r Real) Truncate() (n int64, whole bool) {
	if r.exponent <= -64 {
		return 0, r.mantissa == 0
	}
	shift := uint(-r.exponent) & 63
	magnitude := r.mantissa >> shift
	n = int64(magnitude)
	if r.negative {
		n = -n
	}
	return n, magnitude<<shift == r.mantissa
}

func (r Real) isWhole() bool {
	_, whole := r.Truncate()
	return whole || r.exponent >= 0
}

// Floor is OPA's floor, which gives 0 between -1 and 0.
func (r Real) Floor() int64 {
	n, whole := r.Truncate()
	if n < 0 && !whole {
		return n - 1
	}
	return n
}

// Ceil is OPA's ceil, which gives 1 between -1 and 0. It needs a number below 2^62.
func (r Real) Ceil() int64 {
	n, whole := r.Truncate()
	if n >= 0 && !whole {
		return n + 1
	}
	return n
}

// Round rounds half away from zero. It needs a number below 2^62.
func (r Real) Round() int64 {
	step := half
	step.negative = r.negative
	n, _ := r.Add(step).Truncate()
	return n
}

// Roundable reports whether r is small enough for Ceil and Round.
func (r Real) Roundable() bool { return r.mantissa == 0 || r.exponent < -1 }

// Abs drops the sign.
func (r Real) Abs() Real { return Real{r.mantissa, r.exponent, false} }

// Subtract returns r - other.
func (r Real) Subtract(other Real) Real {
	other.negative = !other.negative
	return r.Add(other)
}

// Add returns r + other. A sum of zero is never negative.
func (r Real) Add(other Real) Real {
	switch {
	case other.mantissa == 0 && r.mantissa == 0:
		return Real{}
	case other.mantissa == 0:
		return r
	case r.mantissa == 0:
		return other
	}
	if r.exponent < other.exponent || r.exponent == other.exponent && r.mantissa < other.mantissa {
		r, other = other, r
	}
	high, low := shiftRight(other.mantissa, uint(r.exponent-other.exponent))
	if r.negative == other.negative {
		sum, carry := bits.Add64(r.mantissa, high, 0)
		if carry == 0 {
			return rounded(sum, low, r.exponent, r.negative)
		}
		return rounded(sum>>1|topBit, sum<<63|low>>1|low&1, r.exponent+1, r.negative)
	}
	low, borrow := bits.Sub64(0, low, 0)
	high, _ = bits.Sub64(r.mantissa, high, borrow)
	if high == 0 {
		if low == 0 {
			return Real{}
		}
		high, low = low, 0
		r.exponent -= 64
	}
	shift := uint(bits.LeadingZeros64(high))
	return rounded(high<<shift|low>>(64-shift), low<<shift, r.exponent-int32(shift), r.negative)
}

// shiftRight shifts into a second word, whose lowest bit tells whether any bits were lost.
func shiftRight(mantissa uint64, by uint) (high, low uint64) {
	if by <= 64 {
		return mantissa >> by, mantissa << (64 - by)
	}
	low = mantissa >> (by - 64)
	if low<<(by-64) != mantissa {
		low |= 1
	}
	return 0, low
}

// Multiply returns r × other. As in OPA, a product of integers is never -0.
func (r Real) Multiply(other Real) Real {
	negative := r.negative != other.negative
	high, low := bits.Mul64(r.mantissa, other.mantissa)
	if high == 0 {
		return Real{negative: negative && (!r.isWhole() || !other.isWhole())}
	}
	shift := uint(^high >> 63)
	return rounded(high<<shift|low>>63&uint64(shift), low<<shift, r.exponent+other.exponent+64-int32(shift), negative)
}

// Divide returns r / other. other must not be zero.
func (r Real) Divide(other Real) Real {
	negative := r.negative != other.negative
	if r.mantissa == 0 {
		return Real{negative: negative}
	}
	var shift uint // 1 if the quotient of the mantissas is at least 1
	if r.mantissa >= other.mantissa {
		shift = 1
	}
	quotient, remainder := bits.Div64(r.mantissa>>shift, r.mantissa&uint64(shift)<<63, other.mantissa)
	// A quotient is never exactly halfway between two mantissas.
	_, beyondHalf := bits.Sub64(other.mantissa-remainder, remainder, 0)
	return rounded(quotient, -beyondHalf, r.exponent-other.exponent-64+int32(shift), negative)
}

// rounded rounds a mantissa of two words to the nearest of one word, and a tie to the even one.
func rounded(high, low uint64, exponent int32, negative bool) Real {
	_, up := bits.Add64(low, topBit-1, high&1)
	high += up
	if high == 0 {
		return Real{topBit, exponent + 1, negative}
	}
	return Real{high, exponent, negative}
}

// Compare returns -1, 0 or 1.
func (r Real) Compare(other Real) int {
	sign := r.sign()
	switch {
	case sign != other.sign():
		return cmp.Compare(sign, other.sign())
	case r.exponent != other.exponent:
		return sign * cmp.Compare(r.exponent, other.exponent)
	}
	return sign * cmp.Compare(r.mantissa, other.mantissa)
}

func (r Real) sign() int {
	switch {
	case r.mantissa == 0:
		return 0
	case r.negative:
		return -1
	}
	return 1
}

// Float64 returns the float64 that OPA's text of r would parse as.
func (r Real) Float64() float64 {
	const droppedBits, tie = 1<<11 - 1, 1 << 10
	if r.mantissa&droppedBits == tie { // the text is a little above or below, and decides
		f, _ := r.text().Float64()
		return f
	}
	// The last bit of a halved mantissa keeps the lost one, so that the quick signed conversion rounds the same.
	f := float64(int64(r.mantissa>>1 | r.mantissa&1))
	if power := int(r.exponent) + 1; -900 < power && power < 900 {
		f *= math.Float64frombits(uint64(1023+power) << 52)
	} else {
		f = math.Ldexp(f, power)
	}
	if r.negative {
		return -f
	}
	return f
}

func (r Real) big() *big.Float {
	f := new(big.Float).SetUint64(r.mantissa)
	f.SetMantExp(f, int(r.exponent))
	if r.negative {
		f.Neg(f)
	}
	return f
}

// realOfBig converts a finite number with a mantissa of at most 64 bits.
func realOfBig(f *big.Float) Real {
	fraction := new(big.Float)
	exponent := f.MantExp(fraction)
	mantissa, _ := fraction.SetMantExp(fraction.Abs(fraction), 64).Uint64()
	return Real{mantissa, int32(exponent) - 64, f.Signbit()}
}
