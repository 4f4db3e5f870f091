package simulate

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// Eviction is a pod that would be preempted.
type Eviction struct {
	UID       types.UID `json:"-"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Node      string    `json:"node"`
	// For is the NAMESPACE/NAME of the pod that needs the room.
	For string `json:"for"`
	// Cause says which rules chose the pod and whom they spared, if any did.
	Cause string `json:"cause,omitempty"`
	// ExceededBudgets names the PodDisruptionBudgets that do not allow it.
	ExceededBudgets []string `json:"exceededBudgets,omitempty"`
	// Simulated tells that the pod is not running: the same simulation had placed it.
	Simulated bool `json:"simulated,omitempty"`
}

func (e Eviction) String() string { return "evicted from " + e.Node + " for " + e.For }

// Evictions returns all that made room for these pods.
func Evictions(outcomes []Outcome) (all []Eviction) {
	for _, o := range outcomes {
		all = append(all, o.Evictions...)
	}
	return all
}

func evictionOf(e memcluster.Eviction) Eviction {
	return Eviction{
		UID: evaluator.PodID(e.Victim), Namespace: e.Victim.Namespace, Name: e.Victim.Name, Node: e.Node,
		For: nameOf(e.Preemptor), ExceededBudgets: e.ExceededBudgets, Simulated: e.NeverRan, Cause: e.Cause,
	}
}

// readEvictions adds the cluster's evictions to the outcomes of their preemptors and victims.
func (r *run) readEvictions(byPod map[types.UID]*Outcome) {
	for _, e := range r.cluster.Evictions() {
		eviction := evictionOf(e)
		if preemptor := byPod[e.Preemptor.UID]; preemptor != nil { // or the input had the eviction under way
			preemptor.Evictions = append(preemptor.Evictions, eviction)
		}
		if victim := byPod[eviction.UID]; victim != nil {
			victim.EvictedFrom = e.Node
			victim.Message = "placed, then " + eviction.String()
		}
	}
}
