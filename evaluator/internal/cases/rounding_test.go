package cases_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

var scoredNames = []string{"cpu", "memory", "ephemeral-storage"}

func allocationScore(in *facts.Input, strategy string) int64 {
	var sum, weights int64
	for i, name := range scoredNames {
		total, weight := in.Allocatable[name], int64(i+1)
		if total == 0 {
			continue
		}
		used := min(in.Requested[name]+in.Requests[name], total)
		score := used * 100 / total
		if strategy == "LeastAllocated" {
			score = (total - used) * 100 / total
		}
		if score > 0 || strategy != "RequestedToCapacityRatio" {
			sum, weights = sum+score*weight, weights+weight
		}
	}
	if weights > 0 && strategy == "RequestedToCapacityRatio" {
		return int64(math.Round(float64(sum) / float64(weights)))
	}
	return sum / max(weights, 1)
}

func balanceScore(in *facts.Input) int64 {
	var shares []float64
	var sum, squares, deviation float64
	for _, name := range scoredNames {
		if total := in.Allocatable[name]; total > 0 {
			shares = append(shares, min(1, float64(in.Requested[name]+in.Requests[name])/float64(total)))
			sum += shares[len(shares)-1]
		}
	}
	for _, share := range shares {
		squares += float64((share - sum/3) * (share - sum/3)) // the conversion forbids a fused multiply-add
	}
	switch len(shares) {
	case 2:
		deviation = math.Abs(shares[0]-shares[1]) / 2
	case 3:
		deviation = math.Sqrt(squares / 3)
	}
	return int64((1 - deviation) * 100)
}

// Round amounts put many scores right on a whole number, where rounding shows.
func TestScoresRoundAsKubeSchedulerDoes(t *testing.T) {
	policies := shippedPolicies(t)
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		in := &facts.Input{Allocatable: facts.Amounts{}, Requested: facts.Amounts{}, Requests: facts.Amounts{}}
		in.ScoringRequested, in.ScoringRequests = in.Requested, in.Requests
		var names, weighted []any
		for i, name := range scoredNames {
			in.Allocatable[name], in.Requested[name], in.Requests[name] = 1000*r.Int64N(4), 100*r.Int64N(15), 50*r.Int64N(10)
			names, weighted = append(names, name), append(weighted, map[string]any{"name": name, "weight": int64(i + 1)})
		}
		check := func(name string, params map[string]any, want int64) {
			in.Params = policies[name].Settings.Merge(policy.Settings{Params: params}).Params
			if got, err := policies[name].Rules[policy.Score].Program.Eval(t.Context(), &policy.Call{Input: in}); got != want {
				t.Fatalf("%s gives %v, %v; want %d for %+v", name, got, err, want, in)
			}
		}
		strategy := []string{"LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"}[r.IntN(3)]
		check("resources", map[string]any{"strategy": strategy, "resources": weighted}, allocationScore(in, strategy))
		check("balanced_allocation", map[string]any{"resources": names}, balanceScore(in))

		before := balanceScore(&facts.Input{Allocatable: in.Allocatable, Requested: in.Requested})
		in.KubernetesVersion = facts.KubernetesVersion{Major: 1, Minor: 36}
		check("balanced_allocation", map[string]any{"resources": names}, 50+(50+balanceScore(in)-before)/2)
	}
}
