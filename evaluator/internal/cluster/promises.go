package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
)

// Ledger lists the room that is promised to pending pods.
type Ledger = ledger.Ledger[*Pod]

// Entry is one promise. It ends when its pod is placed or deleted.
type Entry = ledger.Entry[*Pod]

// Promise enters room for a pending pod in the ledger, in place of any that it had. With nil it has none.
func (s *State) Promise(object *corev1.Pod, terms *ledger.Terms) {
	if terms == nil {
		s.Ledger.Remove(PodID(object))
		return
	}
	pod := newPod(object)
	pod.replaces = terms.Replaces != ""
	pod.needs = pod.specified.with(s.Devices.Wanted(s.asking(pod)))
	s.Ledger.Enter(&Entry{UID: pod.UID, Pod: pod, Terms: *terms})
}

// Nominate promises a pod the room that its victims leave on a node. An empty node name ends the promise.
func (s *State) Nominate(pod *corev1.Pod, node string) { s.Promise(pod, Nomination(pod, node, "")) }

// Nomination returns the terms for a preemptor, in the gang with this key or in none. It is nil for an empty node name.
func Nomination(pod *corev1.Pod, node, gang string) *ledger.Terms {
	if node == "" {
		return nil
	}
	rank := ledger.Rank{Priority: schedulinghelpers.PodPriority(pod), Standing: ledger.Preempting}
	return &ledger.Terms{Node: node, Rank: rank, Holder: gang}
}

// Succession returns the terms for the pod that replaces a moved one, or for its stand-in.
func Succession(pod *corev1.Pod, node string, moved types.UID) *ledger.Terms {
	terms := Nomination(pod, node, "")
	terms.Replaces = moved
	return terms
}

// Nomination returns what belongs in a pod's nominatedNodeName.
func (s *State) Nomination(uid types.UID) string { return s.Ledger.Of(uid).Nominated() }

// Held counts what exists only in memory. On a quiet cluster all are 0.
func (s *State) Held() (assumed, reservations, promised int) {
	for _, pod := range s.pods {
		if pod.assumed {
			assumed++
		}
	}
	holding := map[types.UID]bool{}
	for uid := range s.reservations {
		holding[uid] = true
	}
	s.Devices.Promised(func(uid types.UID) { holding[uid] = true })
	return assumed, len(holding), s.Ledger.Len()
}
