package attempt

import (
	"math"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// minNarrowed is the fewest feasible nodes among which it pays to look for contenders.
const minNarrowed = 256

// contenders runs one score last, and only on the nodes that can still come first or second.
//
// A score that is not normalised gives a node at most 100 times its weight, whatever the other nodes get. So a node
// that trails the runner-up by more than that has lost already. The winners and the runner-up are the same as if every
// node had been scored.
type contenders struct {
	// reach is how far behind the leader recent pods had contenders. It is the first guess for the next pod.
	reach int64

	rows, slots []int32
	results     []verdict.Result // parallel to the feasible nodes, and set for the contenders
}

// runsLast returns the policy whose score is worth keeping for the contenders, or nil. It is the last one that is not
// normalised and tells nearly all nodes apart, as then few of its results come from a cache.
func runsLast(runs []*run, feasible []int32) *run {
	if len(feasible) < minNarrowed {
		return nil
	}
	for _, r := range slices.Backward(runs) {
		rule := r.Rules[policy.Score]
		if rule != nil && r.Enforced() && r.Normalize == policy.NormalizeNone && rule.TellsNodesApart() && !sharesScore(r, runs) {
			return r
		}
	}
	return nil
}

// sharesScore reports whether another policy has the same score rule, as through an alias in YAML. The two then share
// cached results, and running one on the contenders would overwrite those that the other has recorded.
func sharesScore(r *run, runs []*run) bool {
	return slices.ContainsFunc(runs, func(other *run) bool {
		rule := other.Rules[policy.Score]
		return other != r && rule != nil && rule.ID == r.Rules[policy.Score].ID
	})
}

// add adds a policy's weighted score to the contenders' totals, which must hold every other score.
func (c *contenders) add(s *scorer, r *run, feasible []int32) part {
	r.SetFeasible(feasible)
	c.results = verdict.Resize(c.results, len(feasible))
	whole := part{run: r, results: c.results, scale: scale{how: r.Normalize, high: verdict.NoScore}}
	leader := slices.Max(s.totals)
	first, second := int64(math.MinInt64/2), int64(math.MinInt64/2)
	// Each round scores the nodes whose totals are at least from, and less than below. There are at most two.
	for from, below := leader-c.reach, leader+1; from < below; from, below = second-r.Weight*topScore, from {
		if c.choose(feasible, s.totals, from, below); len(c.rows) == 0 {
			break
		}
		p := s.judge(r, c.slots, forComparing)
		if p.scores() {
			whole.scale.high = topScore
		}
		score, totals, weight := p.same, s.totals, r.Weight
		for i, row := range c.rows {
			if p.results != nil {
				score = p.results[i].Score
			}
			total := totals[row] + weight*max(int64(score), 0)
			c.results[row].Score, totals[row] = score, total
			first, second = max(first, total), max(second, min(first, total))
		}
	}
	c.reach = max(leader-(second-r.Weight*topScore), c.reach*3/4)
	return whole
}

// choose lists the nodes whose totals are at least from, and less than below.
//
//go:noinline // Inside a larger function, its variables would not stay in registers.
func (c *contenders) choose(feasible []int32, totals []int64, from, below int64) {
	rows, count := verdict.Resize(c.rows, len(totals)), 0
	for row, total := range totals {
		rows[count] = int32(row)
		if uint64(total-from) < uint64(below-from) {
			count++
		}
	}
	c.rows, c.slots = rows[:count], verdict.Resize(c.slots, count)
	for i, row := range c.rows {
		c.slots[i] = feasible[row]
	}
}
