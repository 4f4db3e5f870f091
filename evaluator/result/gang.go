package result

import "github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"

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
func (g *Gang) Key() string { return GangKey(g.Policy, g.Namespace, g.Name) }

// GangKey is the Key of the gang that a policy gives this name.
func GangKey(policy, namespace, name string) string { return policy + "/" + namespace + "/" + name }

// GangOutcome is what to do about the pending members of a gang.
type GangOutcome int

// The outcomes.
const (
	// GangLacksRoom leaves the members pending.
	GangLacksRoom GangOutcome = iota
	// GangLacksMembers does too, because too few exist.
	GangLacksMembers
	// GangStale tells that the pods no longer form one gang. Decide on each anew.
	GangStale
	// GangStarts tells that enough members have a node. Reserve those. Bind none
	// until the volumes and devices of Needed of them are ready.
	GangStarts
	// GangPreempts tells that enough would have one once some pods are gone. Carry out the members' preemptions,
	// enter the Promises, and bind none yet.
	GangPreempts
	// GangDeallocates tells that some members have a claim to free first. Bind none.
	GangDeallocates
	// GangHolds tells that the gang waits for running pods to end. Enter the Promises.
	GangHolds
)

// Promise is room that is kept for a pending pod. Give it to Cluster.Promise. Its field Node says where the room is.
type Promise = ledger.Terms

// GangDecision is the decision on the pending members of one gang.
type GangDecision struct {
	Outcome GangOutcome
	// WouldFit tells that the members of a gang that lacks others all have free room. It is false for more than 64.
	WouldFit bool
	// Needed is how many of the pods must get a node.
	Needed int
	// PartHasSpares tells that a part has more members than it needs, which may stand in for a part that is yet to come.
	PartHasSpares bool
	// Domain is where Members go, such as "rack=a", if the gang keeps to one domain.
	Domain string
	// Members and Promises are parallel to the pods, unless the gang is stale. A member's Node is set only if the
	// gang starts. A member whose promise is nil is to have none.
	Members  []Decision
	Promises []*Promise
	// Message says what the gang waits for, unless it starts.
	Message string
	// NeedsFreedRoom tells that neither time nor the placing of other pods can help a gang that waits.
	// It holds while the same gangs hold room.
	NeedsFreedRoom bool
	// TimedOut tells that some member's refusal came of a time-out.
	TimedOut bool
	// Errors has the first error of each rule that failed for some member.
	Errors []PolicyError
}
