// Package move finds the running pods that policies want moved, and a place for each. It changes nothing for good:
// the loop holds the room, and evicts.
package move

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// Cause is a policy's reason for a move.
type Cause struct {
	Policy  string `json:"policy"`
	Rule    string `json:"rule"` // move, deny, vacate or allow_move
	Message string `json:"message"`
	// Audit tells that the policy is in audit mode.
	Audit bool `json:"audit,omitempty"`
}

// Vacates reports whether the cause is about a whole node.
func (c Cause) Vacates() bool { return c.Rule == policy.Vacate.String() }

// Move takes one pod to another node.
type Move struct {
	Pod      *corev1.Pod
	From, To string
	Workload string
	// For is the pending pod that gets its room, if any.
	For *corev1.Pod
}

// Plan is some moves that only make sense together.
type Plan struct {
	Cause
	Moves []*Move // empty for a node to vacate that is empty
	// Vacated is the node that they empty, if the cause is that.
	Vacated string
	// For has the pending pods that they make room for. Promises is parallel to it, and nil for a gang's spare members.
	For      []*corev1.Pod
	Promises []*ledger.Terms
}

// Obstacle is the sort of thing that keeps a pod where it is.
type Obstacle string

// The obstacles.
const (
	Unmovable Obstacle = "unmovable" // nothing would replace the pod, or another scheduler would place the replacement
	Protected Obstacle = "protected" // by a policy
	Short     Obstacle = "workload"  // its workload lacks a Ready replica
	Budget    Obstacle = "budget"
	NoPlace   Obstacle = "no_place"
	Resting   Obstacle = "resting" // after an earlier move
	Unasked   Obstacle = "unasked" // the policy asks no longer
)

// Block is a move that a policy asks for, and that cannot be made.
type Block struct {
	Cause
	Pod      *corev1.Pod
	Obstacle Obstacle
	Why      string
}

// Passing reports whether the obstacle is likely to go by itself.
func (b *Block) Passing() bool { return b.Obstacle == Short || b.Obstacle == Budget }

// Audit is what a policy in audit mode would have done about a pod.
type Audit struct {
	Pod             *corev1.Pod
	Policy, Message string
}

// Failure is a rule's error about a pod. A vacate rule is about no pod, so its pod is one of the node's.
type Failure struct {
	Pod   *corev1.Pod
	Error result.PolicyError
}

// Progress tells the planner of the moves that are under way, or were lately.
type Progress interface {
	// Planned reports whether a pod is in a plan.
	Planned(pod types.UID) bool
	// Evicted reports whether a pod's eviction has been asked for.
	Evicted(pod types.UID) bool
	// Moving reports whether a pod of a workload is being moved.
	Moving(workload string) bool
	// Resting says why a pod is to be left alone for now, or returns "".
	Resting(pod types.UID, workload string) string
}

type standstill struct{}

func (standstill) Planned(types.UID) bool           { return false }
func (standstill) Evicted(types.UID) bool           { return false }
func (standstill) Moving(string) bool               { return false }
func (standstill) Resting(types.UID, string) string { return "" }

// Planner plans moves for a decider's cluster and policies. It belongs to the goroutine that owns the cluster's state.
type Planner struct {
	Progress Progress
	Survey   Survey
	// AllPods has the pods of every scheduler judged, as a shadow does.
	AllPods bool
	// Failures and Audits pile up until the caller clears them.
	Failures []Failure
	Audits   []Audit

	decider *attempt.Decider
	cache   *verdict.Cache
	state   *cluster.State
	round   round

	shared   map[types.UID]bool // see sharesPods
	sharedAt uint64

	repelling *memo.Cache[[]int32] // see honorTaints
}

// repellingBytes bounds Planner.repelling.
const repellingBytes = 1 << 20

// NewPlanner returns one that has judged no pod yet.
func NewPlanner(decider *attempt.Decider) *Planner {
	p := &Planner{Progress: standstill{}, decider: decider, cache: decider.Cache, state: decider.Cache.State}
	p.Survey.planner = p
	p.repelling = memo.New(repellingBytes, func(slots []int32) int { return 4 * cap(slots) })
	return p
}

// Askers names the policies of a set that can ask for a move, if only in audit mode.
func Askers(set *link.Set) (names []string) {
	for rule, p := range verdict.RulesOf(set) {
		if !p.Kept && p.MovesBy(rule) {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// maxFailures bounds the errors of one call, since a rule that fails is likely to fail for every pod.
const maxFailures = 16

// end ends a session, and keeps its errors.
func (p *Planner) end(s *verdict.Session, pod *corev1.Pod) {
	for _, err := range s.Errors {
		if pod != nil && len(p.Failures) < maxFailures {
			p.Failures = append(p.Failures, Failure{pod, err})
		}
	}
	s.End()
}

func (p *Planner) audit(pod *corev1.Pod, name, would, reason string) {
	message := fmt.Sprintf("Policy %s, in audit mode, would %s: %s", name, would, reason)
	p.Audits = append(p.Audits, Audit{pod, name, message})
}

// enforced returns the first cause that counts.
func enforced(causes []Cause) (Cause, bool) {
	for _, cause := range causes {
		if !cause.Audit {
			return cause, true
		}
	}
	return Cause{}, false
}
