package engine

import (
	"fmt"
	"math"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

const topScore = 100

// scoreUse says what a policy's raw scores are wanted for.
type scoreUse int

const (
	forComparing scoreUse = iota // a policy that scores all nodes alike may be left out
	forShowing                   // every score is needed
)

// rawScores runs a policy's score on the feasible nodes. A score that failed, or is out of
// range, is reported and becomes noScore. It returns nil if the policy does not score, or is left out.
func (a *attempt) rawScores(r *run, feasible []int32, use scoreUse) ([]result, scale) {
	r.sameScore = noScore
	rule := r.Rules[policy.Score]
	if rule == nil || r.broken != nil {
		return nil, scale{}
	}
	r.feasible = feasible
	for _, c := range r.counts {
		if c.Count != nil {
			c.ForgetFeasible()
		}
	}
	floor, ceiling := allowedScores(r.Normalize)
	canLeaveOut := func(same result) bool {
		valid := same.score == noScore || floor <= same.score && same.score <= ceiling
		r.sameScore = same.score
		return use == forComparing && same.note == nil && valid
	}
	results := a.judgeNodes(canLeaveOut, r, rule, feasible)
	low, high := scoreRange(results)
	if floor <= low && high <= ceiling {
		return results, scale{r.Normalize, low, high}
	}
	low, high = math.MaxInt64, noScore
	results = append(a.scratch.results[:0], results...) // reportScore must not change a cache's results
	for i := range results {
		score := results[i].score
		if floor <= score && score <= ceiling {
			low = min(low, score)
			high = max(high, score)
		} else if score != noScore || results[i].note != nil {
			a.reportScore(r, &results[i], feasible[i])
		}
	}
	return results, scale{r.Normalize, low, high}
}

// scoreRange returns the least and the greatest score. The least is noScore if any result has none.
//
//go:noinline // Inside a larger function, its variables would not stay in registers.
func scoreRange(results []result) (low, high float64) {
	low, high = math.MaxInt64, noScore
	for i := range results {
		// No score is NaN, so these do what min and max would, and are quicker.
		score := results[i].score
		if score < low {
			low = score
		}
		if score > high {
			high = score
		}
	}
	return low, high
}

// allowedScores returns the least and the greatest raw score that a way of normalizing accepts.
func allowedScores(how policy.Normalize) (floor, ceiling float64) {
	switch how {
	case policy.NormalizeNone:
		return math.Nextafter(-1, 0), math.Nextafter(topScore+1, 0) // all that are cut to 0..100
	case policy.Range, policy.RangeReversed:
		return -policy.MaxNumber, math.MaxInt64
	}
	return 0, math.MaxInt64
}

// reportScore reports a result that failed or is out of range, and leaves it with no score.
func (a *attempt) reportScore(r *run, result *result, slot int32) {
	if result.score != noScore {
		advice := "with normalize " + string(r.Normalize) + " it must not be negative"
		if r.Normalize == policy.NormalizeNone {
			advice = "return 0 to 100, or set normalize"
		}
		score := policy.FormatNumber(result.score)
		result.note = &note{err: fmt.Sprintf("%s: score is %s; %s", r.Rules[policy.Score].Pos, score, advice)}
		result.score = noScore
	}
	if result.note.err != "" {
		a.report(r, policy.Score, a.state.Name(slot), result.note.err)
	}
}

// scale maps raw scores, from low to high, onto the whole numbers from 0 to 100.
type scale struct {
	how       policy.Normalize
	low, high float64
}

func (s scale) of(raw float64) int64 {
	switch {
	case raw == noScore:
		return 0
	case s.how == policy.NormalizeNone:
		return int64(raw)
	case s.how == policy.Max:
		return s.ofMax(raw)
	case s.how == policy.MaxReversed:
		return topScore - s.ofMax(raw)
	case s.how == policy.Range:
		return s.ofRange(raw)
	case s.how == policy.RangeReversed:
		return topScore - s.ofRange(raw)
	}
	return s.ofSpread(raw)
}

// ofSpread gives the lowest raw score the most, as kube-scheduler's PodTopologySpread does.
func (s scale) ofSpread(raw float64) int64 {
	if s.high == 0 {
		return topScore
	}
	return s.ofMax(s.high - (raw - s.low))
}

func (s scale) ofMax(raw float64) int64 {
	if s.high == 0 {
		return 0
	}
	// The slack makes up for rounding, by which 100 * x / x can fall short of 100. It is too small to change
	// the result for whole numbers below 10^12.
	const slack = 1e-13
	return int64(topScore*raw/s.high + slack)
}

// ofRange divides first, as kube-scheduler does; the rounding differs otherwise.
func (s scale) ofRange(raw float64) int64 {
	if s.high == s.low {
		return 0
	}
	return int64(topScore * ((raw - s.low) / (s.high - s.low)))
}

// total sums the weighted scores of the enforced policies, and of also unless it is nil.
// It may leave out what all nodes get alike. The result is parallel to feasible, and valid until the next call.
func (a *attempt) total(feasible []int32, also *run) []int64 {
	totals := resize(a.scratch.totals, len(feasible))
	a.scratch.totals = totals
	clear(totals)
	a.forgetScores()
	if len(feasible) < 2 {
		return totals
	}
	a.scratch.scored = true
	for _, r := range a.runs {
		if !r.enforced() && r != also {
			continue
		}
		results, scale := a.rawScores(r, feasible, forComparing)
		if a.opts.RecordChoice {
			a.keepScores(r, results, scale)
		}
		if scale.high == noScore {
			continue
		}
		if scale.how == policy.NormalizeNone {
			addWeighted(totals, results, r.Weight)
			continue
		}
		// Scaling divides, so a run of equal scores is scaled once.
		raw, weighted := float64(noScore), int64(0)
		for i := range results {
			if results[i].score != raw {
				raw = results[i].score
				weighted = r.Weight * scale.of(raw)
			}
			totals[i] += weighted
		}
	}
	return totals
}

//go:noinline // Inside a larger function, its variables would not stay in registers.
func addWeighted(totals []int64, results []result, weight int64) {
	totals = totals[:len(results)]
	for i := range results {
		totals[i] += weight * max(int64(results[i].score), 0)
	}
}

// pick returns the index of one of the highest totals, each as likely as the next.
func (a *attempt) pick(totals []int64) int {
	ties := a.scratch.ties[:0]
	best := totals[0]
	for i, total := range totals {
		if total < best {
			continue
		}
		if total > best {
			best = total
			ties = ties[:0]
		}
		ties = append(ties, int32(i))
	}
	a.scratch.ties = ties
	return int(ties[a.random.IntN(len(ties))])
}
