// Package ranking works out a pending pod's place in the queue.
package ranking

import (
	"context"
	"crypto/sha256"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Ranking is a pod's place in the queue, with what is needed to tell when it changes.
type Ranking struct {
	standing ledger.Rank
	rank     float64
	class    string
	subject  *cluster.Subject
	watches  []cluster.Watch
	minute   int64
}

// Standing is the part of the pod's place that the ledger knows too. It goes before Rank.
func (r *Ranking) Standing() ledger.Rank { return r.standing }

// Rank is the sum of the enforced policies' queue_rank.
func (r *Ranking) Rank() float64 { return r.rank }

// Class is equal for the pods of one namespace that have equal ranks, whatever the counts are.
// It is empty if the rank reads no counts.
func (r *Ranking) Class() string { return r.class }

func ranks(p *link.Policy) bool { return p.Rules[policy.QueueRank] != nil && p.Mode == policy.Enforce }

func ranksByCounts(p *link.Policy) bool {
	return ranks(p) && len(p.Rules[policy.QueueRank].Counts.Members) > 0
}

// FollowsHolds reports whether a ranking can change when a gang begins or ceases to hold room.
func FollowsHolds(set *link.Set) bool {
	for rule := range verdict.RulesOf(set) {
		if rule.Pod.Member("holds_ahead") != nil {
			return true
		}
	}
	return false
}

// Of ranks a pod. A queue_rank that fails adds nothing.
func Of(ctx context.Context, cache *verdict.Cache, placed *roster.Index, object *corev1.Pod) (*Ranking, []result.PolicyError) {
	subject := cluster.NewSubject(object)
	s := cache.Start(ctx, subject)
	defer s.End()
	r := &Ranking{standing: standingOf(s, placed)}
	s.Errors = nil // the attempt reports those of gang rules
	r.update(s)
	if len(r.watches) > 0 {
		r.subject, r.class = subject, classOf(s)
	}
	return r, s.Errors
}

func standingOf(s *verdict.Session, placed *roster.Index) ledger.Rank {
	pod := s.Subject.Pod()
	if own := s.State.Ledger.Of(pod.UID); own != nil {
		return own.Rank
	}
	var gang *roster.Gang
	if membership, _ := roster.MembershipOf(s); membership != nil {
		gang = placed.Count(pod, membership)
	}
	return gang.Rank(pod.Priority, pod.Age())
}

// Update brings a ranking up to date with the counts and the minute, and reports whether that took an evaluation.
func Update(ctx context.Context, cache *verdict.Cache, r *Ranking, minute int64) bool {
	if r.class == "" || r.minute == minute && !slices.ContainsFunc(r.watches, cache.State.Changed) {
		return false
	}
	s := cache.Start(ctx, r.subject)
	defer s.End()
	r.update(s)
	return true
}

func (r *Ranking) update(s *verdict.Session) {
	r.rank, r.watches, r.minute = 0, r.watches[:0], s.View.Input.Now
	for _, p := range s.Profile.Policies {
		if !ranks(p) {
			continue
		}
		var given policy.Verdict
		switch run := (&verdict.Run{Policy: p}); {
		case !s.Applies(run):
		case ranksByCounts(p):
			given = r.byCounts(s, run)
		default:
			given = s.Ask(run, policy.QueueRank)
		}
		r.rank = min(max(r.rank+given.Number, -policy.MaxNumber), policy.MaxNumber)
	}
}

func (r *Ranking) byCounts(s *verdict.Session, run *verdict.Run) policy.Verdict {
	if s.AskCounts(run); run.Broken != nil {
		return policy.Verdict{}
	}
	rule := run.Rules[policy.QueueRank]
	input := s.View.Input
	input.Params = run.Params
	input.Counts = s.Answers(run, rule.Counts, func(c *cluster.Count) facts.Answer {
		r.watches = append(r.watches, c.Watch())
		return c.Common
	})
	judged := s.JudgeInput(run, rule, &input)
	if judged.Note != nil && judged.Note.Err != "" {
		s.Report(run, policy.QueueRank, "", judged.Note)
	}
	return judged.Verdict
}

// classOf digests all that the ranking policies can learn of the pod.
func classOf(s *verdict.Session) string {
	key := facts.AppendText(facts.AppendText(nil, s.Profile.Name), s.Subject.Pod().Namespace)
	for _, p := range s.Profile.Policies {
		if !ranks(p) {
			continue
		}
		for _, kind := range []policy.Kind{policy.Applies, policy.Counts, policy.QueueRank} {
			if rule := p.Rules[kind]; rule != nil {
				key = s.PodKey(key, rule)
			}
		}
		if ranksByCounts(p) && answersDependOnPod(s, p) {
			key = s.Subject.AppendIdentity(key)
		}
	}
	sum := sha256.Sum256(key)
	return string(sum[:])
}

// answersDependOnPod reports whether pods that ask a policy's questions alike may still get different answers.
func answersDependOnPod(s *verdict.Session, p *link.Policy) bool {
	run := &verdict.Run{Policy: p}
	if !s.Applies(run) {
		return false
	}
	s.AskCounts(run)
	honorsPod := func(q facts.Question) bool { return q.HonorNodeAffinity || q.HonorTaints }
	return run.Asks(honorsPod) || run.ReadsAnswer(p.Rules[policy.QueueRank], "self")
}
