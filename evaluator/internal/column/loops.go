package column

// A loop over plain slices is about three times as quick as one that follows a list of rows. So if the rows lie close
// together, the loop runs over their whole range, and what it does between them is ignored.

// blockSize is the most values that a loop over a range takes at a time.
const blockSize = 256

// isDense reports whether rows, of which there must be some, fill enough of their range for a loop over all of it.
func isDense(rows Rows) bool { return int(rows[len(rows)-1]-rows[0]) < 3*len(rows) }

// blocks gives an operand's values a block at a time.
type blocks[T any] struct {
	Operand[T]
	repeated [blockSize]T // the value of an operand that is a single one
	filled   int
}

// of returns the values from first to just before end, which are at most blockSize.
func (b *blocks[T]) of(first, end int) []T {
	if !b.IsOne() {
		return b.values[first:end]
	}
	for ; b.filled < end-first; b.filled++ {
		b.repeated[b.filled] = b.values[0]
	}
	return b.repeated[:end-first]
}

// apply computes x op y with no check. It divides as doubles, so it never panics.
func apply[T Number](op Operator, x, y T) T {
	switch op {
	case Add:
		return x + y
	case Subtract:
		return x - y
	case Multiply:
		return x * y
	case Divide:
		return T(float64(x) / float64(y))
	default:
		return extreme(op == Min, x, y)
	}
}

// extreme returns the lesser or the greater of two numbers, and x if they are equal, as 0.0 and -0.0 are.
func extreme[T Number](least bool, x, y T) T {
	low, high := x, x
	if y < x {
		low = y
	}
	if y > x {
		high = y
	}
	if least {
		return low
	}
	return high
}

// unchecked is apply on rows. It may write anything to the other rows of out.
func unchecked[T Number](out []T, op Operator, a, b Operand[T], rows Rows) {
	if !isDense(rows) || op == Min || op == Max {
		onRows(out, op, a, b, rows)
		return
	}
	left, right := blocks[T]{Operand: a}, blocks[T]{Operand: b}
	for first, last := int(rows[0]), int(rows[len(rows)-1]); first <= last; first += blockSize {
		end := min(first+blockSize, last+1)
		onRange(out[first:end], op, left.of(first, end), right.of(first, end))
	}
}

// onRows has a loop for each operator, since choosing among them for each row would double its time.
//
//go:noinline // Inside a larger function, its variables would not stay in registers.
func onRows[T Number](out []T, op Operator, a, b Operand[T], rows Rows) {
	xs, xMask, ys, yMask := a.values, a.mask, b.values, b.mask
	switch op {
	case Add:
		for _, row := range rows {
			out[row] = xs[row&xMask] + ys[row&yMask]
		}
	case Subtract:
		for _, row := range rows {
			out[row] = xs[row&xMask] - ys[row&yMask]
		}
	case Multiply:
		for _, row := range rows {
			out[row] = xs[row&xMask] * ys[row&yMask]
		}
	case Divide:
		for _, row := range rows {
			out[row] = T(float64(xs[row&xMask]) / float64(ys[row&yMask]))
		}
	default:
		for _, row := range rows {
			out[row] = extreme(op == Min, xs[row&xMask], ys[row&yMask])
		}
	}
}

//go:noinline // Inside a larger function, its variables would not stay in registers.
func onRange[T Number](out []T, op Operator, a, b []T) {
	a, b = a[:len(out)], b[:len(out)]
	i := 0
	for ; op != Divide && i+4 <= len(out); i += 4 { // four at a time saves half
		z, x, y := (*[4]T)(out[i:i+4]), (*[4]T)(a[i:i+4]), (*[4]T)(b[i:i+4])
		switch op {
		case Add:
			z[0], z[1], z[2], z[3] = x[0]+y[0], x[1]+y[1], x[2]+y[2], x[3]+y[3]
		case Subtract:
			z[0], z[1], z[2], z[3] = x[0]-y[0], x[1]-y[1], x[2]-y[2], x[3]-y[3]
		default:
			z[0], z[1], z[2], z[3] = x[0]*y[0], x[1]*y[1], x[2]*y[2], x[3]*y[3]
		}
	}
	for ; op == Divide && i < len(out); i++ {
		out[i] = T(float64(a[i]) / float64(b[i]))
	}
	for ; i < len(out); i++ {
		out[i] = apply(op, a[i], b[i])
	}
}
