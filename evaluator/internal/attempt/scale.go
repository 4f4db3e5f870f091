package attempt

import (
	"math"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

const topScore = 100

// scale maps raw scores, from low to high, onto the whole numbers from 0 to 100.
type scale struct {
	how       policy.Normalize
	low, high float64
}

func (s scale) of(raw float64) int64 {
	switch {
	case raw == verdict.NoScore:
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
