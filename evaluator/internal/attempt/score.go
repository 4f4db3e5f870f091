package attempt

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// scorer runs one pod's scores.
type scorer struct {
	session *verdict.Session
	runs    []*run

	// These describe the latest sum.
	scored bool // whether there was more than one node to choose from
	totals []int64
	parts  []part // only if Options.RecordChoice asks for them

	ties       []int32 // scratch space
	contenders contenders
}

func (s *scorer) reset(session *verdict.Session, runs []*run) {
	s.session, s.runs, s.scored, s.parts = session, runs, false, s.parts[:0]
}

// scoreUse says what a policy's raw scores are wanted for.
type scoreUse int

const (
	forComparing scoreUse = iota // a policy that scores all nodes alike may be left out
	forShowing                   // every score is needed
)

// part is one policy's raw scores for the feasible nodes.
type part struct {
	run     *run
	results []verdict.Result // parallel to the nodes, or nil if all have the score same
	same    float64
	scale   scale
	alike   bool // all results have one score
}

// scores reports whether the policy gave some node a score.
func (p part) scores() bool {
	return p.results == nil && p.same != verdict.NoScore || p.results != nil && p.scale.high != verdict.NoScore
}

func (p part) weighted(row int) int64 {
	if p.results == nil {
		return p.run.Weight * scale{p.run.Normalize, p.same, p.same}.of(p.same)
	}
	return p.run.Weight * p.scale.of(p.results[row].Score)
}

// rawScores runs a policy's score on the feasible nodes. A score that failed, or is out of
// range, is reported and becomes NoScore.
func (s *scorer) rawScores(r *run, feasible []int32, use scoreUse) part {
	r.SetFeasible(feasible)
	return s.judge(r, feasible, use)
}

// judge is rawScores for some of the feasible nodes.
func (s *scorer) judge(r *run, slots []int32, use scoreUse) part {
	p := part{run: r, same: verdict.NoScore}
	rule := r.Rules[policy.Score]
	if rule == nil || r.Broken != nil {
		return p
	}
	floor, ceiling := allowedScores(r.Normalize)
	same := p.same
	p.results = s.session.Judge(&r.Run, rule, slots, func(all verdict.Result) bool {
		valid := all.Score == verdict.NoScore || floor <= all.Score && all.Score <= ceiling
		same = all.Score
		return use == forComparing && all.Note == nil && valid
	})
	low, high := scoreRange(p.results)
	if p.same = same; floor <= low && high <= ceiling {
		p.scale, p.alike = scale{r.Normalize, low, high}, low == high
		return p
	}

	low, high = math.MaxInt64, verdict.NoScore
	owned := false
	for i := range p.results {
		if score := p.results[i].Score; floor <= score && score <= ceiling {
			low, high = min(low, score), max(high, score)
		} else if score != verdict.NoScore || p.results[i].Note != nil {
			if !owned { // the results may be a cache's own
				p.results, owned = slices.Clone(p.results), true
			}
			s.reportScore(r, &p.results[i], slots[i])
		}
	}
	p.scale = scale{r.Normalize, low, high}
	return p
}

// scoreRange returns the least and the greatest score. The least is verdict.NoScore if any result has none.
//
//go:noinline // Inside a larger function, its variables would not stay in registers.
func scoreRange(results []verdict.Result) (low, high float64) {
	low, high = math.MaxInt64, verdict.NoScore
	for i := range results {
		if score := results[i].Score; score < low || score > high { // this is rare, and the test is quicker than min and max
			low, high = min(low, score), max(high, score)
		}
	}
	return low, high
}

// reportScore reports a result that failed or is out of range, and leaves it with no score.
func (s *scorer) reportScore(r *run, judged *verdict.Result, slot int32) {
	if judged.Score != verdict.NoScore {
		advice := "with normalize " + string(r.Normalize) + " it must not be negative"
		if r.Normalize == policy.NormalizeNone {
			advice = "return 0 to 100, or set normalize"
		}
		score := policy.FormatNumber(judged.Score)
		judged.Note = &verdict.Note{Err: fmt.Sprintf("%s: score is %s; %s", r.Rules[policy.Score].Pos, score, advice)}
		judged.Score = verdict.NoScore
	}
	if judged.Note.Err != "" {
		s.session.Report(&r.Run, policy.Score, s.session.State.Name(slot), judged.Note)
	}
}

// leadingTotals is sum for finding the best nodes. One that is neither first nor second may get less than its due.
func (s *scorer) leadingTotals(feasible []int32, also *run) []int64 {
	if options := &s.session.Options; options.Plain || options.ScoreAll {
		return s.sum(feasible, also, nil)
	}
	return s.sum(feasible, also, runsLast(s.runs, feasible))
}

// sum adds up the weighted scores of the enforced policies and of also. That of last runs on the contenders alone.
// Either may be nil. It may leave out what all nodes get alike. The result is parallel to feasible, and valid until the next call.
func (s *scorer) sum(feasible []int32, also, last *run) []int64 {
	s.totals = verdict.Resize(s.totals, len(feasible))
	clear(s.totals)
	s.session.ReleaseResults()
	s.parts = s.parts[:0]
	if s.scored = len(feasible) > 1; !s.scored {
		return s.totals
	}
	s.shunVacating(feasible)
	lastAt := 0
	for _, r := range s.runs {
		switch {
		case r == last:
			lastAt = len(s.parts)
		case r.Enforced() || r == also:
			p := s.rawScores(r, feasible, forComparing)
			s.record(p, len(s.parts))
			p.addTo(s.totals)
		}
	}
	if last != nil {
		s.record(s.contenders.add(s, last, feasible), lastAt)
	}
	return s.totals
}

// record inserts the latest scores among the parts, if Options.RecordChoice asks for that.
func (s *scorer) record(p part, at int) {
	if !s.session.Options.RecordChoice || !p.scores() {
		return
	}
	s.parts = slices.Insert(s.parts, at, p)
	if p.results != nil {
		s.session.KeepResults()
	}
}

// addTo adds the weighted scores to the totals, unless all nodes have the same.
func (p part) addTo(totals []int64) {
	results, scale := p.results, p.scale
	if results == nil || scale.high == verdict.NoScore || p.alike {
		return
	}
	if scale.how == policy.NormalizeNone {
		addWeighted(totals, results, p.run.Weight)
		return
	}
	// Scaling divides, so a run of equal scores is scaled once.
	raw, weighted := float64(verdict.NoScore), int64(0)
	for i := range results {
		if results[i].Score != raw {
			raw = results[i].Score
			weighted = p.run.Weight * scale.of(raw)
		}
		totals[i] += weighted
	}
}

//go:noinline // Inside a larger function, its variables would not stay in registers.
func addWeighted(totals []int64, results []verdict.Result, weight int64) {
	totals = totals[:len(results)]
	for i := range results {
		totals[i] += weight * max(int64(results[i].Score), 0)
	}
}

// pick returns the index of one of the highest totals, each as likely as the next.
func (s *scorer) pick(totals []int64, random *rand.Rand) int {
	ties := s.ties[:0]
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
	s.ties = ties
	return int(ties[random.IntN(len(ties))])
}
