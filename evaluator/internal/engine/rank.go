package engine

import (
	"context"
	"crypto/sha256"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Ranking is a pod's queue_rank, with what is needed to tell when it changes.
type Ranking struct {
	rank    float64
	class   string
	subject *cluster.Subject
	watches []cluster.Watch
	minute  int64
}

// Rank is the sum of the enforced policies' queue_rank.
func (r *Ranking) Rank() float64 { return r.rank }

// Class is equal for the pods of one namespace that have equal ranks, whatever the counts are.
// It is empty if the rank reads no counts.
func (r *Ranking) Class() string { return r.class }

func ranks(p *link.Policy) bool { return p.Rules[policy.QueueRank] != nil && p.Mode == policy.Enforce }

func ranksByCounts(p *link.Policy) bool {
	return ranks(p) && len(p.Rules[policy.QueueRank].Counts.Members) > 0
}

// RanksFollowCounts reports whether some queue_rank in force reads counts.
func (e *Engine) RanksFollowCounts() bool {
	return slices.ContainsFunc(e.set.Profiles, func(profile *link.Profile) bool {
		return slices.ContainsFunc(profile.Policies, ranksByCounts)
	})
}

// Rank sums the queue_rank of the enforced policies. One that fails adds nothing.
func (e *Engine) Rank(ctx context.Context, pod *corev1.Pod) (*Ranking, []PolicyError) {
	if !slices.ContainsFunc(e.set.Profile(pod.Spec.SchedulerName).Policies, ranks) {
		return &Ranking{}, nil
	}
	ranking := &Ranking{subject: cluster.NewSubject(pod)}
	a := e.start(ctx, ranking.subject)
	defer a.end()
	a.rank(ranking)
	if len(ranking.watches) > 0 {
		ranking.class = a.rankClass()
	}
	return ranking, a.errors
}

// Rerank brings a ranking up to date, and reports whether that took an evaluation.
func (e *Engine) Rerank(ctx context.Context, ranking *Ranking, minute int64) bool {
	if ranking.class == "" || ranking.minute == minute && !slices.ContainsFunc(ranking.watches, e.state.Changed) {
		return false
	}
	a := e.start(ctx, ranking.subject)
	defer a.end()
	a.rank(ranking)
	return true
}

func (a *attempt) rank(ranking *Ranking) {
	ranking.rank = 0
	ranking.watches = ranking.watches[:0]
	ranking.minute = a.view.Input.Now
	for _, p := range a.profile.Policies {
		r := &run{Policy: p}
		if !ranks(p) || !a.applies(r) {
			continue
		}
		var verdict policy.Verdict
		if ranksByCounts(p) {
			verdict = a.rankByCounts(r, ranking)
		} else {
			verdict = a.ask(r, policy.QueueRank)
		}
		ranking.rank = min(max(ranking.rank+verdict.Number, -policy.MaxNumber), policy.MaxNumber)
	}
}

func (a *attempt) rankByCounts(r *run, ranking *Ranking) policy.Verdict {
	r.setQuestions(a.ask(r, policy.Counts).Questions)
	if r.broken != nil {
		return policy.Verdict{}
	}
	rule := r.Rules[policy.QueueRank]
	input := a.view.Input
	input.Params = r.Params
	input.Counts = a.answers(r, rule.Counts, func(c *cluster.Count) facts.Answer {
		ranking.watches = append(ranking.watches, c.Watch())
		return c.Common
	})
	verdict := a.judgeInput(r, rule, &input)
	if verdict.note != nil && verdict.note.err != "" {
		a.report(r, policy.QueueRank, "", verdict.note.err)
	}
	return verdict.Verdict
}

// rankClass digests all that the ranking policies can learn of the pod.
func (a *attempt) rankClass() string {
	key := facts.AppendText(facts.AppendText(nil, a.profile.Name), a.subject.Pod().Namespace)
	for _, p := range a.profile.Policies {
		if !ranks(p) {
			continue
		}
		for _, kind := range []policy.Kind{policy.Applies, policy.Counts, policy.QueueRank} {
			if rule := p.Rules[kind]; rule != nil {
				key = a.podKey(key, rule)
			}
		}
		if ranksByCounts(p) && a.answersDependOnPod(p) {
			key = a.subject.AppendIdentity(key)
		}
	}
	sum := sha256.Sum256(key)
	return string(sum[:])
}

// answersDependOnPod reports whether pods that ask a policy's questions alike may still get different answers.
func (a *attempt) answersDependOnPod(p *link.Policy) bool {
	r := &run{Policy: p}
	if !a.applies(r) {
		return false
	}
	r.setQuestions(a.ask(r, policy.Counts).Questions)
	honorsPod := func(c count) bool { return c.question.HonorNodeAffinity || c.question.HonorTaints }
	return slices.ContainsFunc(r.counts, honorsPod) || readsAnswerField(r, p.Rules[policy.QueueRank], "self")
}
