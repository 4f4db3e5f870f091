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
func (s *State) Contexts() Contexts {
	contexts := s.contexts
	contexts.Owners = s.Owners.contexts
	return contexts
}

// ContextOf returns a pod's present context.
func (s *State) ContextOf(pod *Pod) Context {
	c := Context{namespace: s.namespaces[pod.Namespace]}
	if name := groupNamedBy(pod.Object); name != "" {
		c.podGroup = s.podGroups[lookup.In(pod.Namespace, name)]
	}
	for ref := pod.controller; ref.uid != "" && c.owners < maxOwners; c.owners++ {
		found, _ := s.Owners.find(ref.uid)
		if found == nil {
			break
		}
		c.changedAt = max(c.changedAt, found.changedAt)
		ref = found.controller
	}
	_, c.unread = s.Owners.UnreadOwner(pod)
	return c
}
