package result

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// Decision says where a pod goes, or why it cannot go anywhere. Its Outcome says what to do.
type Decision struct {
	// Revision is that of the PolicySet that decided.
	Revision string
	// Node is empty if no node passed.
	Node string
	// Reservation, if not nil, is the volumes and devices that the pod gets there.
	Reservation *cluster.Reservation
	// Audits lists what policies in audit mode would have changed.
	Audits []Audit
	// Choice is set with Node, if Options.RecordChoice asks for it.
	Choice *Choice

	// Message gives the reasons why no node passed, in kube-scheduler's words.
	Message string
	// Failed tells that every refusal was a policy's error.
	Failed bool
	// TimedOut tells that a refusal came of a time-out. Nothing need change for a retry to succeed.
	TimedOut bool
	// Wait is for Recheck. It is set if nodes were looked at, none passed and nothing timed out.
	Wait *Wait

	// Gang is the pod's gang, if too few of its members have a node. No node was looked at.
	Gang *Gang
	// GangKey is the Key of the pod's gang, if it is in one and nodes were looked at.
	GangKey string
	// Deallocate is a claim whose devices keep the pod from a node, and that no other pod uses.
	Deallocate *resourcev1.ResourceClaim
	// Preemption would make room.
	Preemption *Preemption
	// AwaitsVictims tells that an earlier preemption for this pod is still under way.
	AwaitsVictims bool
	// Spared lists up to 100 reasons for which pods were not evicted, those on the node of Preemption first.
	Spared []Spared

	// Errors has the first error of each rule that failed. A pod may be placed despite them.
	Errors []PolicyError
}

// Outcome is what to do about a pod.
type Outcome int

// The outcomes.
const (
	// Refused leaves the pod pending until Recheck accepts Decision.Wait.
	Refused Outcome = iota
	// Bind puts the pod on Decision.Node, with Decision.Reservation.
	Bind
	// Preempt evicts the victims of Decision.Preemption, and nominates the pod to its node.
	Preempt
	// Deallocate frees the devices of the claim in Decision.Deallocate. Then decide again.
	Deallocate
	// Retry decides again later, because a filter timed out.
	Retry
	// JoinGang puts the pod with the other pending members of Decision.Gang, for DecideGang.
	JoinGang
)

// Outcome returns the one thing to do.
func (d *Decision) Outcome() Outcome {
	switch {
	case d.Node != "":
		return Bind
	case d.Gang != nil:
		return JoinGang
	case d.Deallocate != nil:
		return Deallocate
	case d.Preemption != nil:
		return Preempt
	case d.TimedOut:
		return Retry
	}
	return Refused
}

// Wait remembers a refusal, so that Recheck need look only at what has changed since.
type Wait struct{ Refusal }

// Refusal is what a caller can learn of a Wait.
type Refusal interface {
	// Message gives the reasons, as of the decision or the latest Reword.
	Message() string
	// Failed tells that every refusal was a policy's error, as of the same moment.
	Failed() bool
	// OnlyCustom tells that the stock filters accept some node, so that an autoscaler thinks that the pod fits.
	OnlyCustom() bool
	// Class is equal for pods that the filters cannot tell apart, such as a Deployment's replicas.
	// One Wait serves them all.
	Class() string
}

// PolicyError is a rule that could not run, or gave an unusable result.
type PolicyError struct {
	Policy  string `json:"policy"`
	Rule    string `json:"rule"`           // its kind, such as deny
	Node    string `json:"node,omitempty"` // the first node where it happened
	Message string `json:"message"`
	// Redacted, if set, is what to tell the pod's owner, since Message may quote another namespace's objects.
	Redacted string `json:"-"`
}

// AddErrors appends each error whose rule has none in the list yet.
func AddErrors(list []PolicyError, errs ...PolicyError) []PolicyError {
	for _, e := range errs {
		if !slices.ContainsFunc(list, func(known PolicyError) bool { return known.Policy == e.Policy && known.Rule == e.Rule }) {
			list = append(list, e)
		}
	}
	return list
}

// Audit is a change that a policy in audit mode would have made to a decision.
type Audit struct {
	Policy string `json:"policy"`
	// Refused tells that it would have refused the chosen node or spared a victim, not merely preferred another.
	Refused bool   `json:"refused"`
	Message string `json:"message"`
}

// Preemption makes room for a pod on a node.
type Preemption struct {
	Node string
	// Victims are the pods to evict, most important first. Some are on other nodes if their gang is evicted whole, or
	// if they have devices that this node reaches. They hold their metadata, but not all of their spec.
	Victims []*corev1.Pod
	// Violations is how many of them exceed a PodDisruptionBudget.
	Violations int
	// Causes is parallel to Victims. Each says which rules chose the victim and whom they spared, or is empty.
	Causes []string
	// Gangs is parallel too. Each is the key of the victim's gang if that goes whole, or is empty.
	Gangs []string
}

// Spared is a reason why a pod was not evicted.
type Spared struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	// Policy is the one whose deny_eviction gave the reason. It is empty for a limit of the scheduler's own.
	Policy  string `json:"policy,omitempty"`
	Message string `json:"message"`
}

// Choice tells how a Decision's node compared with the others.
type Choice struct {
	// Feasible is how many of the nodes that were tried passed the filters.
	Feasible int
	// Unscored is OnlyNode, Nomination or GangFit if no score was run. The rest is then zero.
	Unscored string
	Total    int64
	// RunnerUp is a node with the highest total among the others.
	RunnerUp      string
	RunnerUpTotal int64
	// Scores are those of the enforced policies that gave some node a score.
	Scores []ChoiceScore
}

// ChoiceScore is one policy's part in two totals, normalized and weighted.
type ChoiceScore struct {
	Policy           string
	Winner, RunnerUp int64
}

// The reasons why a node is chosen without scores.
const (
	OnlyNode   = "onlyNode"   // no other node passed
	Nomination = "nomination" // room was held for the pod there
	GangFit    = "gangFit"    // the pod's gang fits with the pod there
)
