package attempt

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// choice describes how a node was chosen, if Options.RecordChoice asks for that. Call it before the next sum.
func (a *Attempt) choice(feasible []int32, chosen int32) *result.Choice {
	s := a.Session
	if !s.Options.RecordChoice {
		return nil
	}
	c := &result.Choice{Feasible: len(feasible)}
	switch {
	case a.scorer.scored:
		a.scorer.compare(c, feasible, slices.Index(feasible, chosen))
	case s.State.Name(chosen) == a.nominated:
		c.Unscored = result.Nomination
	case len(feasible) == 1 && !a.together:
		c.Unscored = result.OnlyNode
	default:
		c.Unscored = result.GangFit
	}
	return c
}

// compare fills in the scores of the winner, which is an index into feasible, and of the runner-up.
func (s *scorer) compare(c *result.Choice, feasible []int32, winner int) {
	second := 0
	if winner == 0 {
		second = 1
	}
	secondTotal := s.totals[second]
	for row, total := range s.totals {
		if total > secondTotal && row != winner {
			second, secondTotal = row, total
		}
	}
	c.RunnerUp = s.session.State.Name(feasible[second])
	c.Scores = make([]result.ChoiceScore, len(s.parts))
	for i, p := range s.parts {
		c.Scores[i] = result.ChoiceScore{Policy: p.run.Name, Winner: p.weighted(winner), RunnerUp: p.weighted(second)}
		c.Total += c.Scores[i].Winner
		c.RunnerUpTotal += c.Scores[i].RunnerUp
	}
}
