# METADATA
# description: Arithmetic that Rego has no built-in for.
package lib.math

# METADATA
# description: The natural logarithm of a number that is at least 1, to 12 decimal places.
ln(x) := (k * 0.6931471805599453) + ((2 * z) * series) if {
	x >= 1

	# x is m times 2^k, with m between 0.7 and 1.42. So its logarithm is k ln 2 + ln m.
	k := count(format_int(x * 1.42, 2)) - 1
	m := x / bits.lsh(1, k)

	# ln m is 2z (1 + z^2/3 + z^4/5 + ...), whose terms shrink quickly.
	z := (m - 1) / (m + 1)
	y := z * z
	tail := (1 / 9) + (y * ((1 / 11) + (y * ((1 / 13) + (y / 15)))))
	series := 1 + (y * ((1 / 3) + (y * ((1 / 5) + (y * ((1 / 7) + (y * tail)))))))
}
