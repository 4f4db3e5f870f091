package column

import (
	"cmp"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomCase has long runs of ordinary numbers, a few extreme ones, and rows that are close together or far apart.
func randomCase(r *rand.Rand) (a, b Operand[int64], rows Rows) {
	const size = 1500
	extremes := []int64{0, -1, 1, math.MaxInt64, math.MinInt64, 1 << 53, 1<<53 + 1, 3037000500, -3037000500}
	operand := func(offset int64) Operand[int64] {
		values, rarity := make([]int64, size), 1+r.IntN(3000)
		for i := range values {
			values[i] = offset + r.Int64N(1000)
			if r.IntN(rarity) == 0 {
				values[i] = extremes[r.IntN(len(extremes))]
			}
		}
		if r.IntN(3) == 0 {
			return One(values[0])
		}
		return Each(values)
	}
	for row := int32(r.IntN(10)); row < size; row += 1 + r.Int32N(1+row/300) {
		rows = append(rows, row)
	}
	return operand(1), operand(1000 * r.Int64N(2)), rows
}

func TestIntegersEqualExactArithmetic(t *testing.T) {
	exact := map[Operator]func(z, x, y *big.Int) *big.Int{
		Add: (*big.Int).Add, Subtract: (*big.Int).Sub, Multiply: (*big.Int).Mul, Divide: (*big.Int).Quo, Remainder: (*big.Int).Rem,
	}
	r := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		a, b, rows := randomCase(r)
		for op, compute := range exact {
			out := make([]int64, rows[len(rows)-1]+1)
			failed := Integers(out, op, a, b, rows)
			for _, row := range rows {
				x, y := a.At(row), b.At(row)
				_, hasFailed := slices.BinarySearch(failed, row)
				fails := op >= Divide && (y == 0 || y == -1 && x == math.MinInt64)
				want := new(big.Int)
				if !fails {
					fails = !compute(want, big.NewInt(x), big.NewInt(y)).IsInt64()
				}
				if hasFailed != fails || !fails && out[row] != want.Int64() {
					t.Fatalf("operator %d on %d and %d gives %d, failed: %v; want %v", op, x, y, out[row], hasFailed, want)
				}
			}
		}
	}
}

func TestSelectKeepsTheRowsThatHold(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		a, b, rows := randomCase(r)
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
	failed := Doubles(out, Divide, One(1.0), Each([]float64{2, 0, 0, 4}), Rows{0, 2, 3})
	if !slices.Equal(failed, Rows{2}) || out[0] != 0.5 || out[3] != 0.25 {
		t.Errorf("got %v, and %v failed", out, failed)
	}
}
