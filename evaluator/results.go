package evaluator

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ranking"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// What an Evaluator answers.
//
//nolint:revive // package result declares and documents each
type (
	Decision     = result.Decision
	Outcome      = result.Outcome
	Wait         = result.Wait
	PolicyError  = result.PolicyError
	Audit        = result.Audit
	Preemption   = result.Preemption
	Spared       = result.Spared
	Choice       = result.Choice
	ChoiceScore  = result.ChoiceScore
	Gang         = result.Gang
	GangDecision = result.GangDecision
	GangOutcome  = result.GangOutcome
	Promise      = result.Promise
	Explanation  = result.Explanation
	NodeVerdict  = result.NodeVerdict
	Remark       = result.Remark
	Score        = result.Score
	DeviceScore  = result.DeviceScore
	Review       = result.Review
	PolicyStats  = result.PolicyStats
	RuleTime     = result.RuleTime
	FeedEffect   = result.FeedEffect
)

// The values of Outcome.
const (
	Refused    = result.Refused
	Bind       = result.Bind
	Preempt    = result.Preempt
	Deallocate = result.Deallocate
	Retry      = result.Retry
	JoinGang   = result.JoinGang
)

// The values of GangOutcome.
const (
	GangLacksRoom    = result.GangLacksRoom
	GangLacksMembers = result.GangLacksMembers
	GangStale        = result.GangStale
	GangStarts       = result.GangStarts
	GangPreempts     = result.GangPreempts
	GangDeallocates  = result.GangDeallocates
	GangHolds        = result.GangHolds
)

// The reasons why a node is chosen without scores.
const (
	OnlyNode   = result.OnlyNode
	Nomination = result.Nomination
	GangFit    = result.GangFit
)

// DecisionAnnotation on a bound pod holds the Choice that placed it. Slim drops it, and a pod's neighbors lack it.
const DecisionAnnotation = cluster.DecisionAnnotation

// Ranking is a pod's place in the queue, which [Evaluator.Rerank] keeps up to date. Its methods are:
//
//	Standing() Standing // its priority, and any claim that it has to room
//	Rank() float64      // the sum of the enforced queue_rank rules, which orders pods of equal standing
//	Class() string      // empty unless the rank reads counts; pods with the same value can share one Ranking
type Ranking = ranking.Ranking

// Standing orders pods, and the room that is promised to them. Its method Compare(Standing) int puts first the higher
// priority, then a preemptor, then a started gang's missing member, and then the gangs that hold room, oldest first.
type Standing = ledger.Rank
