package engine

import "slices"

// Choice is the engine's side of evaluator.Choice, which documents the fields.
type Choice struct {
	Feasible      int
	Unscored      string
	Total         int64
	RunnerUp      string
	RunnerUpTotal int64
	Scores        []ChoiceScore
}

// ChoiceScore is the engine's side of evaluator.ChoiceScore, which documents the fields.
type ChoiceScore struct {
	Policy           string
	Winner, RunnerUp int64
}

// The reasons why a node is chosen without scores.
const (
	OnlyNode   = "onlyNode"
	Nomination = "nomination"
	GangFit    = "gangFit"
)

// keptScores are one policy's raw scores in the latest total.
type keptScores struct {
	run     *run
	results []result // parallel to the feasible nodes, or nil if all have the score run.sameScore
	scale   scale
}

func (k keptScores) weighted(row int) int64 {
	if k.results == nil {
		same := k.run.sameScore
		return k.run.Weight * scale{k.run.Normalize, same, same}.of(same)
	}
	return k.run.Weight * k.scale.of(k.results[row].score)
}

// keepScores saves what rawScores has just returned, until the winner is known. It copies nothing:
// it takes the buffer that holds the results, and leaves another for the next rule.
func (a *attempt) keepScores(r *run, results []result, scale scale) {
	s := &a.scratch
	switch {
	case results == nil && r.sameScore == noScore, results != nil && scale.high == noScore:
		return
	case results != nil:
		s.takenResults = append(s.takenResults, s.results)
		s.results = nil
		if last := len(s.spareResults) - 1; last >= 0 {
			s.results = s.spareResults[last]
			s.spareResults = s.spareResults[:last]
		}
	}
	s.kept = append(s.kept, keptScores{r, results, scale})
}

func (a *attempt) forgetScores() {
	s := &a.scratch
	s.spareResults = append(s.spareResults, s.takenResults...)
	s.takenResults = s.takenResults[:0]
	s.kept = s.kept[:0]
	s.scored = false
}

// choice describes how a node was chosen, if Options.RecordChoice asks for that. Call it before the next total.
func (a *attempt) choice(feasible []int32, chosen int32) *Choice {
	if !a.opts.RecordChoice {
		return nil
	}
	c := &Choice{Feasible: len(feasible)}
	if !a.scratch.scored {
		c.Unscored = a.whyUnscored(feasible, chosen)
		return c
	}
	totals := a.scratch.totals
	winner := slices.Index(feasible, chosen)
	second := 0
	if winner == 0 {
		second = 1
	}
	secondTotal := totals[second]
	for row, total := range totals {
		if total > secondTotal && row != winner {
			second = row
			secondTotal = total
		}
	}
	c.RunnerUp = a.state.Name(feasible[second])
	c.Scores = make([]ChoiceScore, len(a.scratch.kept))
	for i, kept := range a.scratch.kept {
		score := ChoiceScore{Policy: kept.run.Name, Winner: kept.weighted(winner), RunnerUp: kept.weighted(second)}
		c.Total += score.Winner
		c.RunnerUpTotal += score.RunnerUp
		c.Scores[i] = score
	}
	return c
}

func (a *attempt) whyUnscored(feasible []int32, chosen int32) string {
	if slot, nominated := a.nominatedSlot(); nominated && slot == chosen {
		return Nomination
	}
	if len(feasible) == 1 && a.inGang == nil {
		return OnlyNode
	}
	return GangFit
}
