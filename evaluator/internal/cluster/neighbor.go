package cluster

import (
	"encoding/binary"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// refreshNeighbors drops the lists of neighbors that have an affected pod. Where no policy reads them there are none.
func (s *Nodes) refreshNeighbors(affected func(*Pod) bool) {
	for _, n := range s.slots {
		if n == nil || n.neighbors == nil {
			continue
		}
		for _, pod := range n.pods {
			if affected(pod) {
				n.neighbors = nil
				s.nodeLog.record(n.slot)
				break
			}
		}
	}
}

// neighborsOn lists a node's pods, and keeps the list until they change.
func (s *State) neighborsOn(n *node) []facts.Neighbor {
	if n.neighbors == nil {
		neighbors := make([]facts.Neighbor, len(n.pods))
		for i, pod := range n.pods {
			neighbors[i] = s.neighbor(pod, pod.needs)
		}
		n.neighbors = neighbors
	}
	return n.neighbors
}

// Neighbor describes a placed pod as a victim, but for what policies say of it. Its requests include the claims that
// count for another pod, since those are freed only if it goes too.
func (s *State) Neighbor(pod *Pod) facts.Neighbor {
	if s.Devices.Shares(pod.UID) {
		return s.neighbor(pod, pod.specified.with(s.Devices.Amounts(pod.UID, true)))
	}
	return s.neighbor(pod, pod.needs)
}

// neighbor describes a pod with these needs. Pods that are alike share the maps and lists in the result.
func (s *State) neighbor(pod *Pod, n needs) facts.Neighbor {
	above := s.Owners.lineage(pod.controller)
	return facts.Neighbor{
		Name: pod.Name, Namespace: pod.Namespace, Labels: pod.Labels, Annotations: pod.annotations,
		Owners: above.owners, OwnerKinds: above.kinds,
		Priority: int64(pod.Priority), Requests: s.sharedRequests(n), Ready: pod.ready, StartTime: pod.StartTime,
	}
}

// sharedRequests returns one map for all pods that request the same.
func (s *State) sharedRequests(n needs) facts.Amounts {
	key := make([]byte, 0, 128)
	for _, need := range n {
		key = binary.AppendVarint(facts.AppendText(key, need.name), need.of[requests])
	}
	amounts, known := s.requests.Get(key)
	if !known {
		amounts = n.amounts(requests)
		s.requests.Put(key, amounts)
	}
	return amounts
}

// DecisionAnnotation is documented in package evaluator. It differs for each pod, so it would make alike neighbors differ.
const DecisionAnnotation = "policy-scheduler/decision"

// withoutRecords leaves out kubectl's copy of the whole object, and the scheduler's decision. It does not change the map.
func withoutRecords(annotations map[string]string) map[string]string {
	return without(without(annotations, corev1.LastAppliedConfigAnnotation), DecisionAnnotation)
}

func without(annotations map[string]string, key string) map[string]string {
	if _, found := annotations[key]; found {
		annotations = maps.Clone(annotations)
		delete(annotations, key)
	}
	return annotations
}
