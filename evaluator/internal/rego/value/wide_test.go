package value

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"
)

func TestWidesComputeAsBigIntsDo(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	word := func() uint64 {
		return []uint64{0, 0, r.Uint64(), r.Uint64() >> r.IntN(64), 1 << r.IntN(64), ^uint64(0), topBit}[r.IntN(7)]
	}
	exact := func(w Wide) *big.Int {
		n, _ := new(big.Int).SetString(string(OfWide(w).number()), 10)
		return n
	}
	for range 5000 {
		a, b := Wide{high: word(), low: word()}.signed(r.IntN(2) == 0), Wide{high: word(), low: word()}.signed(r.IntN(2) == 0)
		for name, op := range map[string]struct {
			got  func(Wide) (Wide, bool)
			want func(z, x, y *big.Int) *big.Int
		}{"+": {a.Add, (*big.Int).Add}, "-": {a.Subtract, (*big.Int).Sub}, "*": {a.Multiply, (*big.Int).Mul}} {
			got, fits := op.got(b)
			want := op.want(new(big.Int), exact(a), exact(b))
			if fits != (want.BitLen() <= 128) || fits && (exact(got).Cmp(want) != 0 || got.negative != (want.Sign() < 0)) {
				t.Fatalf("%v %s %v gives %+v, %v; want %v", exact(a), name, exact(b), got, fits, want)
			}
		}
		if a.Compare(b) != exact(a).Cmp(exact(b)) {
			t.Fatalf("%v and %v compare as %d", exact(a), exact(b), a.Compare(b))
		}
		text := ast.Number(exact(a).String())
		if a.Real().big().Cmp(builtins.NumberToFloat(text)) != 0 {
			t.Fatalf("%s is rounded to %v", text, a.Real().big())
		}
		if parsed, ok := ofNumber(text).Wide(); OfWide(a) != ofNumber(text) || ok && parsed != a || !ok && len(text) <= 38 {
			t.Fatalf("%s is read as %+v, %v", text, parsed, ok)
		}
	}
}
