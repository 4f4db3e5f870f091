package evaluator

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/engine"
)

// DecisionAnnotation on a bound pod holds the Choice that placed it. Slim drops it, and a pod's neighbors lack it.
const DecisionAnnotation = cluster.DecisionAnnotation

// Choice tells how a Decision's node compared with the others. Its fields are:
//
//	Feasible      int           // how many of the nodes that were tried passed the filters
//	Unscored      string        // OnlyNode, Nomination or GangFit if no score was run; the rest is then zero
//	Total         int64         // the chosen node's
//	RunnerUp      string        // a node with the highest total among the others
//	RunnerUpTotal int64
//	Scores        []ChoiceScore // of the enforced policies that gave some node a score
type Choice = engine.Choice

// ChoiceScore is one policy's part in two totals. Its fields are:
//
//	Policy           string
//	Winner, RunnerUp int64 // normalized and weighted
type ChoiceScore = engine.ChoiceScore

// The reasons why a node is chosen without scores.
const (
	OnlyNode   = engine.OnlyNode   // no other node passed
	Nomination = engine.Nomination // room was held for the pod there
	GangFit    = engine.GangFit    // the pod's gang fits with the pod there
)
