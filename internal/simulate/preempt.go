package simulate

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Eviction is a pod that would be preempted.
type Eviction struct {
	UID       types.UID `json:"-"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Node      string    `json:"node"`
	// For is the NAMESPACE/NAME of the pod that needs the room.
	For string `json:"for"`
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

// makeRoom does what the scheduler would for a refused pod, and lets it take effect.
// It reports whether it did anything. That always uses up a pod or an allocation, so it cannot go on for ever.
func (r *run) makeRoom(it *item, d evaluator.Decision) (changed bool) {
	switch {
	case d.Deallocate != nil:
		changed = r.deallocate(d.Deallocate)
	case d.Preemption != nil:
		r.preempt(it, d.Preemption)
		changed = true
	case d.AwaitsVictims:
		changed = r.outwaitVictims(it)
	}
	if changed {
		r.epoch++
	}
	return changed
}

func (r *run) makeRoomForGang(members []*item, d evaluator.GangDecision) (changed bool) {
	for i, it := range members {
		if d.Preempts || d.Members[i].Deallocate != nil {
			changed = r.makeRoom(it, d.Members[i]) || changed
		}
	}
	for i, it := range members {
		if node := d.Members[i].Node; changed && d.Preempts && node != "" {
			r.nominate(it, node)
		}
	}
	return changed
}

func (r *run) preempt(it *item, p *evaluator.Preemption) {
	r.nominate(it, p.Node)
	for i, eviction := range r.charge(it.Pod, p) {
		r.remove(p.Victims[i])
		it.Evictions, r.evictedFor[family(it.Pod)] = append(it.Evictions, eviction), true
		if victim := r.items[eviction.UID]; victim != nil {
			victim.Node, victim.EvictedFrom, victim.Message = "", p.Node, "placed, then "+eviction.String()
			r.keepVolumes(victim.reservation)
		}
	}
}

// outwaitVictims lets the pods go that the cluster is evicting already from the pod's nominated node.
func (r *run) outwaitVictims(it *item) bool {
	slot, exists := r.state.Slot(r.state.Nomination(evaluator.PodID(it.Pod)))
	if !exists {
		return false
	}
	removed := false
	for _, pod := range slices.Clone(r.state.PodsOn(slot)) {
		if pod.Preempted {
			r.remove(pod.Object)
			removed = true
		}
	}
	return removed
}

// nominate holds room for a pod on a node, or with "" on none. Less important nominees there lose theirs.
func (r *run) nominate(it *item, node string) {
	if r.state.Nomination(evaluator.PodID(it.Pod)) == node {
		return
	}
	for _, other := range r.state.Nominees(node) {
		if other.Priority < schedulinghelpers.PodPriority(it.Pod) {
			r.state.Nominate(other.Object, "")
		}
	}
	// Only the end of a nomination is news by itself: one begins just where room has been made.
	if r.state.Nominate(it.Pod, node); node == "" {
		r.epoch++
	}
}
