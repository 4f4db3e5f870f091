package cluster

import (
	"encoding/binary"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// GangNamer finds the gangs of pods that are on nodes. Policies define gangs, so the engine supplies it.
type GangNamer struct {
	// ID is equal for namers that give equal names.
	ID string
	// Name returns "" for a pod that is in no gang. It must not change the state.
	Name func(*Pod) string
	// ReadsCluster tells that a name can depend on more than the pod, such as on its owners.
	ReadsCluster bool
	// ForNeighbors asks for names in the lists of neighbors, and not only for victims.
	ForNeighbors bool
}

// gangName is a pod's gang, as of one namer and one moment.
type gangName struct {
	name  string
	epoch uint64 // see State.gangEpoch; 0 until it is asked for
}

// NameGangs replaces the namer. If the new one may give other names, every node counts as changed.
func (s *State) NameGangs(namer GangNamer) {
	before := s.gangs
	s.gangs = namer
	if before.ID == namer.ID && before.ForNeighbors == namer.ForNeighbors {
		return
	}
	s.gangEpoch++
	if before.ForNeighbors || namer.ForNeighbors {
		s.refreshNeighbors(func(*Pod) bool { return true })
	}
}

// GangNamerID returns the ID of the namer in use.
func (s *State) GangNamerID() string { return s.gangs.ID }

// gangsMayDiffer follows a change to an owner or a namespace.
func (s *State) gangsMayDiffer() {
	if s.gangs.ReadsCluster {
		s.gangEpoch++
	}
}

// GangOf returns the name of a placed pod's gang, or "".
func (s *State) GangOf(pod *Pod) string {
	if pod.gang.epoch != s.gangEpoch && s.gangs.Name != nil {
		pod.gang = gangName{s.gangs.Name(pod), s.gangEpoch}
	}
	return pod.gang.name
}

// refreshNeighbors drops the lists of neighbors that have an affected pod. Where no policy reads them there are none.
func (s *State) refreshNeighbors(affected func(*Pod) bool) {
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
			neighbors[i] = s.Neighbor(pod)
			if s.gangs.ForNeighbors {
				neighbors[i].Gang = s.GangOf(pod)
			}
		}
		n.neighbors = neighbors
	}
	return n.neighbors
}

// Neighbor describes a placed pod, but for its gang. Pods that are alike share the maps and lists in it.
func (s *State) Neighbor(pod *Pod) facts.Neighbor {
	above := s.owners.lineage(pod.controller)
	return facts.Neighbor{
		Name: pod.Name, Namespace: pod.Namespace, Labels: pod.Labels, Annotations: pod.annotations,
		Owners: above.owners, OwnerKinds: above.kinds,
		Priority: int64(pod.Priority), Requests: s.sharedRequests(pod), Ready: pod.ready, StartTime: pod.StartTime,
	}
}

// sharedRequests returns one map for all pods that request the same.
func (s *State) sharedRequests(pod *Pod) facts.Amounts {
	key := make([]byte, 0, 128)
	for _, need := range pod.needs {
		key = binary.AppendVarint(facts.AppendText(key, need.name), need.of[requests])
	}
	amounts, known := s.requests.Get(key)
	if !known {
		amounts = pod.needs.amounts(requests)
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
