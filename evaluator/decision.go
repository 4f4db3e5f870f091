package evaluator

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/engine"
)

// Decision says where a pod goes, or why it cannot go anywhere. Test its fields in this order:
//
//   - Node is set: the pod goes there, with Reservation.
//   - Gang is set: the pod must be placed with its gang. Call DecideGang.
//   - Deallocate is set: free that claim's devices, and decide again.
//   - Preemption is set: evict its victims, and nominate the pod to its node.
//   - TimedOut is set: decide again later.
//   - Otherwise the pod waits until Recheck accepts Wait.
type Decision struct {
	// Revision is that of the PolicySet that decided.
	Revision string
	// Node is empty if no node passed.
	Node string
	// Reservation, if not nil, is the volumes and devices that the pod gets there.
	Reservation *Reservation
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

// PolicyError is a rule that could not run, or gave an unusable result.
type PolicyError struct {
	Policy  string `json:"policy"`
	Rule    string `json:"rule"`           // its kind, such as deny
	Node    string `json:"node,omitempty"` // the first node where it happened
	Message string `json:"message"`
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
	// Victims are the pods to evict, most important first. They hold their metadata, but not all of their spec.
	Victims []*corev1.Pod
	// Violations is how many of them exceed a PodDisruptionBudget.
	Violations int
	// Causes is parallel to Victims. Each says which rules chose the victim and whom they spared, or is empty.
	Causes []string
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

func sparedOf(spared []engine.Spared) []Spared {
	return convertEach(spared, func(s engine.Spared) Spared { return Spared(s) })
}

// Ranking is a pod's place in the queue, which [Evaluator.Rerank] keeps up to date. Its methods are:
//
//	Rank() float64 // as Evaluator.Rank gives it
//	Class() string // empty unless the rank reads counts; pods with the same value can share one Ranking
type Ranking = engine.Ranking

// Wait remembers a refusal, so that [Evaluator.Recheck] need look only at what has changed since. Its methods are:
//
//	Message() string // the reasons, as of the decision or the latest Reword
//	Failed() bool    // whether every refusal was a policy's error, as of the same moment
//	Twin() string    // the pod's equivalence class: pods with the same value can share one Wait
type Wait = engine.Wait

// Gang is a group of pods in one namespace of which none is bound until Min can be.
type Gang struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Policy is the one whose gang rule named it.
	Policy string `json:"policy"`
	Min    int    `json:"min"`
	// Placed is how many members are on nodes already, or have succeeded. Succeeded counts the latter.
	Placed    int `json:"placed"`
	Succeeded int `json:"succeeded,omitempty"`
	// Within is a node label of which all members share one value. Domain is that value, once a member is placed.
	Within string `json:"within,omitempty"`
	Domain string `json:"domain,omitempty"`
	// Hold tells that room is held for the gang as it frees.
	Hold bool `json:"hold,omitempty"`
	// Together tells that the pod cannot be placed by itself, and goes through DecideGang.
	Together bool `json:"-"`
}

// Key is equal for the members of one gang.
func (g *Gang) Key() string { return (*engine.Gang)(g).Key() }

// GangDecision is the outcome for the pending members of one gang. At most one of
// Stale, Short, Complete, Preempts, Deallocates and Holds is set. If none is, the gang lacks room.
type GangDecision struct {
	// Stale tells that the pods no longer form one gang. Decide on each anew.
	Stale bool
	// Short tells that too few members exist.
	Short bool
	// WouldFit tells that the members of a Short gang all have free room. It is false for more than 64 of them.
	WouldFit bool
	// Complete tells that enough members have a node. Reserve those. Bind none
	// until the volumes and devices of Needed of them are ready.
	Complete bool
	// Preempts tells that enough would have one after the members' preemptions. Carry those
	// out, nominate each member that has a node to it, and bind none yet.
	Preempts bool
	// Deallocates tells that some members have a claim to free first. Bind none.
	Deallocates bool
	// Holds tells that the gang waits for running pods to end. Nominate each member that has a node to it.
	Holds bool
	// Needed is how many of the pods must get a node.
	Needed int
	// Domain is where Members go, such as "rack=a", if the gang keeps to one domain.
	Domain string
	// Members is parallel to the pods if Complete, Preempts, Deallocates or Holds.
	Members []Decision
	// Message says what the gang waits for, unless it is Complete.
	Message string
	// TimedOut tells that some member's refusal came of a time-out.
	TimedOut bool
	// Errors has the first error of each rule that failed for some member.
	Errors []PolicyError
}

func decisionOf(d engine.Decision) Decision {
	return Decision{
		Revision:      d.Revision,
		Node:          d.Node,
		Reservation:   d.Reservation,
		Audits:        convertEach(d.Audits, func(a engine.Audit) Audit { return Audit(a) }),
		Choice:        d.Choice,
		Message:       d.Message,
		Failed:        d.Failed,
		TimedOut:      d.TimedOut,
		Wait:          d.Wait,
		Gang:          (*Gang)(d.Gang),
		GangKey:       d.GangKey,
		Deallocate:    d.Deallocate,
		Preemption:    (*Preemption)(d.Preemption),
		AwaitsVictims: d.AwaitsVictims,
		Spared:        sparedOf(d.Spared),
		Errors:        errorsOf(d.Errors),
	}
}

func gangDecisionOf(d engine.GangDecision) GangDecision {
	return GangDecision{
		Stale:       d.Stale,
		Short:       d.Short,
		WouldFit:    d.WouldFit,
		Complete:    d.Complete,
		Preempts:    d.Preempts,
		Deallocates: d.Deallocates,
		Holds:       d.Holds,
		Needed:      d.Needed,
		Domain:      d.Domain,
		Members:     convertEach(d.Members, decisionOf),
		Message:     d.Message,
		TimedOut:    d.TimedOut,
		Errors:      errorsOf(d.Errors),
	}
}

func errorsOf(errs []engine.PolicyError) []PolicyError {
	return convertEach(errs, func(e engine.PolicyError) PolicyError { return PolicyError(e) })
}

// convertEach keeps nil apart from empty, as JSON does.
func convertEach[From, To any](items []From, convert func(From) To) []To {
	if items == nil {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
