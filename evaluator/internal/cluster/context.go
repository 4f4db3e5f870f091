package cluster

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Context stands for the objects around a pod that its facts come from. While it is equal, so are those facts.
type Context struct {
	namespace *corev1.Namespace
	podGroup  *facts.PodGroup
	owners    int    // how many are known
	unread    bool   // the next is in a feed that has not been read
	changedAt uint64 // when one of them last changed
}

// Contexts counts the changes to each kind of object that a Context covers.
type Contexts struct{ Owners, Namespaces, PodGroups uint64 }

// Contexts returns the present counts.
func (s *State) Contexts() Contexts { return s.contexts }

// ContextOf returns a pod's present context.
func (s *State) ContextOf(pod *Pod) Context {
	c := Context{namespace: s.namespaces[pod.Namespace]}
	if name := groupNamedBy(pod.Object); name != "" {
		c.podGroup = s.podGroups[lookup.In(pod.Namespace, name)]
	}
	for ref := pod.controller; ref.uid != "" && c.owners < maxOwners; c.owners++ {
		found, _ := s.owners.find(ref.uid)
		if found == nil {
			break
		}
		c.changedAt = max(c.changedAt, found.changedAt)
		ref = found.controller
	}
	_, c.unread = s.UnreadOwner(pod)
	return c
}

// Workload identifies what a pod was made for: its highest controller, or "" if it has none.
// Each Job of a CronJob is a workload of its own.
func (s *State) Workload(pod *Pod) string {
	workload := ""
	for _, owner := range s.owners.chain(pod.controller) {
		if owner.Kind != "CronJob" {
			workload = owner.UID
		}
	}
	return workload
}

// TopOwner names a pod's topmost known controller. A pod without one stands for itself, by name.
func (s *State) TopOwner(pod *Pod) string {
	owners := s.owners.chain(pod.controller)
	if len(owners) == 0 {
		return pod.Namespace + "/" + pod.Name
	}
	return owners[len(owners)-1].UID
}
