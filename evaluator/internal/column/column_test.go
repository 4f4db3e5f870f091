package column

import (
	"cmp"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

const size = 1500

// randomCase has long runs of ordinary numbers, a few extreme ones, and rows that are close together or far apart.
// A column's bounds are unknown, or cover all its values, or only those on the rows.
func randomCase[T Number](r *rand.Rand, extremes []T) (a, b Operand[T], rows Rows) {
	spread := []int32{100, 300, size}[r.IntN(3)]
	for row := r.Int32N(10); row < size; row += 1 + r.Int32N(1+row/spread) {
		rows = append(rows, row)
	}
	operand := func() Operand[T] {
		values, rarity := make([]T, size), 1+r.IntN(3000)
		offset, width := []int64{-2000, -500, 0, 1, 1000}[r.IntN(5)], []int64{1, 1000, 1000}[r.IntN(3)]
		var all Bounds[T]
		for i := range values {
			values[i] = T(offset + r.Int64N(width))
			if r.IntN(rarity) == 0 {
				values[i] = extremes[r.IntN(len(extremes))]
			}
			Widen(&all, values[i])
		}
		return []Operand[T]{One(values[0]), Each(values), Each(values).Within(all), measured(Each(values), rows)}[r.IntN(4)]
	}
	return operand(), operand(), rows
}

var extremeInts = []int64{0, -1, 1, math.MaxInt64, math.MinInt64, 1<<53 - 1, 1 << 53, 1<<53 + 1, 3037000500, -3037000500}

func holds[T Number](b Bounds[T], value T) bool { return !b.known || b.low <= value && value <= b.high }

func TestIntegersEqualExactArithmetic(t *testing.T) {
	pick := func(wanted int) func(z, x, y *big.Int) *big.Int {
		return func(z, x, y *big.Int) *big.Int {
			if y.Cmp(x) == wanted {
				return z.Set(y)
			}
			return z.Set(x)
		}
	}
	exact := map[Operator]func(z, x, y *big.Int) *big.Int{
		Add: (*big.Int).Add, Subtract: (*big.Int).Sub, Multiply: (*big.Int).Mul, Divide: (*big.Int).Quo, Remainder: (*big.Int).Rem,
		Min: pick(-1), Max: pick(1),
	}
	r := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		a, b, rows := randomCase(r, extremeInts)
		for op, compute := range exact {
			result, failed := Integers(make([]int64, size), op, a, b, rows)
			for _, row := range rows {
				x, y, got := a.At(row), b.At(row), result.Values()[row]
				_, hasFailed := slices.BinarySearch(failed, row)
				fails := (op == Divide || op == Remainder) && (y == 0 || y == -1 && x == math.MinInt64)
				want := new(big.Int)
				if !fails {
					fails = !compute(want, big.NewInt(x), big.NewInt(y)).IsInt64()
				}
				if hasFailed != fails || !fails && (got != want.Int64() || !holds(result.bounds, got)) {
					t.Fatalf("operator %d on %d and %d gives %d within %v, failed: %v; want %v", op, x, y, got, result.bounds, hasFailed, want)
				}
			}
		}
	}
}

func TestDoublesEqualPlainArithmetic(t *testing.T) {
	plain := map[Operator]func(x, y float64) float64{
		Add: func(x, y float64) float64 { return x + y }, Subtract: func(x, y float64) float64 { return x - y },
		Multiply: func(x, y float64) float64 { return x * y }, Divide: func(x, y float64) float64 { return x / y },
		Min: func(x, y float64) float64 { return slices.MinFunc([]float64{x, y}, cmp.Compare) },
		Max: func(x, y float64) float64 { return slices.MaxFunc([]float64{x, y}, cmp.Compare) },
	}
	extremes := []float64{0, math.Copysign(0, -1), 0.1, math.MaxFloat64, -math.MaxFloat64, math.SmallestNonzeroFloat64}
	r := rand.New(rand.NewPCG(3, 3))
	for range 200 {
		a, b, rows := randomCase(r, extremes)
		for op, compute := range plain {
			result, failed := Doubles(make([]float64, size), op, a, b, rows)
			for _, row := range rows {
				x, y, got := a.At(row), b.At(row), result.Values()[row]
				want := compute(x, y)
				_, hasFailed := slices.BinarySearch(failed, row)
				fails := math.IsInf(want, 0) || math.IsNaN(want)
				if hasFailed != fails || !fails && (math.Float64bits(got) != math.Float64bits(want) || !holds(result.bounds, got)) {
					t.Fatalf("operator %d on %v and %v gives %v within %v, failed: %v; want %v", op, x, y, got, result.bounds, hasFailed, want)
				}
			}
		}
	}
}

func TestConversionsKeepBounds(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for range 100 {
		ints, _, rows := randomCase(r, extremeInts)
		if ints.IsOne() {
			continue
		}
		doubles := ToDoubles(make([]float64, size), ints, rows)
		magnitudes := Magnitudes(make([]float64, size), doubles, rows)
		for _, row := range rows {
			want := float64(ints.At(row))
			if doubles.At(row) != want || magnitudes.At(row) != math.Abs(want) ||
				!holds(doubles.bounds, want) || !holds(magnitudes.bounds, math.Abs(want)) {
				t.Fatalf("%d gives %v within %v, and %v within %v",
					ints.At(row), doubles.At(row), doubles.bounds, magnitudes.At(row), magnitudes.bounds)
			}
		}
	}
}

func TestSelectKeepsTheRowsThatHold(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 400 {
		a, b, rows := randomCase(r, extremeInts)
		for _, how := range []Comparison{Less, Equal, Greater, LessOrEqual, GreaterOrEqual, NotEqual} {
			want := slices.DeleteFunc(slices.Clone(rows), func(row int32) bool { return !how.Holds(cmp.Compare(a.At(row), b.At(row))) })
			if got := Select(make(Rows, len(rows)), how, a, b, rows); !slices.Equal(got, want) {
				t.Fatalf("comparison %d keeps %v, want %v", how, got, want)
			}
		}
	}
}

func TestDoublesFailOnlyOnTheGivenRows(t *testing.T) {
	out := make([]float64, 4)
	_, failed := Doubles(out, Divide, One(1.0), Each([]float64{2, 0, 0, 4}), Rows{0, 2, 3})
	if !slices.Equal(failed, Rows{2}) || out[0] != 0.5 || out[3] != 0.25 {
		t.Errorf("got %v, and %v failed", out, failed)
	}
}
