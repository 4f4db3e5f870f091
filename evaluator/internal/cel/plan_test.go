package cel

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel/celgen"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Plain calls keep the hooks, for the limits' sake, so this is what shows them to be harmless.
func TestHooksChangeNoResult(t *testing.T) {
	l, err := sharedLanguage()
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 1))
		text := celgen.Policy(r, "p")
		hooked := mustCompile(t, text).Rules[policy.Score]
		if hooked == nil || strings.Contains(text, "transformMap") { // stock cel-go ranges over a built map in any order
			continue
		}
		stock := mustCompile(t, text).Rules[policy.Score].Program.(*program)
		for _, x := range append(stock.variables.list, stock.value) {
			if x.program, err = l.env.PlanProgram(x.checked); err != nil {
				t.Fatal(err)
			}
		}
		for range 10 {
			call := &policy.Call{Input: randomInput(randomSeeds(r))}
			if got, want := fmt.Sprint(hooked.Program.Eval(t.Context(), call)), fmt.Sprint(stock.Eval(t.Context(), call)); got != want {
				t.Fatalf("seed %d: got %s, want %s\n%s", seed, got, want, text)
			}
		}
	}
}
