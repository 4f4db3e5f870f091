package value

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/open-policy-agent/opa/v1/topdown/builtins"
)

// randomReal often has long runs of equal bits, which make carries and ties.
func randomReal(r *rand.Rand) Real {
	mantissa := []uint64{r.Uint64(), r.Uint64() << r.IntN(64), ^uint64(0) << r.IntN(3), 1 << r.IntN(64), 0}[r.IntN(5)]
	return Real{mantissa | topBit, -1 - r.Int32N([]int32{3, 70, 150}[r.IntN(3)]), r.IntN(2) == 0}
}

func TestRealsRoundAsBigFloatsDo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		a, b := randomReal(r), randomReal(r)
		for name, pair := range map[string]struct {
			got  Real
			want func(z, x, y *big.Float) *big.Float
		}{
			"+": {a.Add(b), (*big.Float).Add}, "-": {a.Subtract(b), (*big.Float).Sub},
			"*": {a.Multiply(b), (*big.Float).Mul}, "/": {a.Divide(b), (*big.Float).Quo},
		} {
			if want := pair.want(new(big.Float), a.big(), b.big()); pair.got.big().Cmp(want) != 0 {
				t.Fatalf("%+v %s %+v gives %v, want %v", a, name, b, pair.got.big(), want)
			}
		}
		if a.Compare(b) != a.big().Cmp(b.big()) {
			t.Fatalf("%+v and %+v compare as %d", a, b, a.Compare(b))
		}
	}
}

// OPA prints each result and parses it again, which must change nothing.
func TestUsableRealsSurviveBeingPrinted(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		a := randomReal(r)
		if !a.Usable() {
			continue
		}
		text := a.text()
		parsed, _ := text.Float64()
		if realOfBig(builtins.NumberToFloat(text)) != a || ofNumber(text) != OfReal(a) || a.Float64() != parsed {
			t.Fatalf("%+v is printed as %s, which is read as %+v and %v", a, text, ofNumber(text), a.Float64())
		}
	}
}
