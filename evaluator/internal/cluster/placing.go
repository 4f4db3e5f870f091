package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

func (s *State) setPod(object *corev1.Pod) {
	known := s.pods[PodID(object)]
	switch {
	case Finished(object):
		s.depart(PodID(object))
		s.Succeeded.note(object)
	case object.Spec.NodeName != "":
		s.release(PodID(object))
		s.place(newPod(object), object.Spec.NodeName)
	case known != nil && known.assumed:
		s.Assume(object, known.node.name)
	}
}

// Assume counts pod as being on a node before the API server says so. The
// reservation lasts until Set shows the pod bound, or until Forget or Delete.
func (s *State) Assume(pod *corev1.Pod, node string) {
	assumed := newPod(pod)
	assumed.assumed = true
	s.place(assumed, node)
}

// Forget takes back an assumption. It does nothing if the pod is bound or gone.
func (s *State) Forget(uid types.UID) {
	if s.Assumed(uid) {
		s.removePod(uid)
	}
}

// Assumed reports whether a pod holds a reservation.
func (s *State) Assumed(uid types.UID) bool { return s.pods[uid] != nil && s.pods[uid].assumed }

// place puts a pod on a node, in place of any earlier version of it.
func (s *State) place(pod *Pod, nodeName string) {
	s.Ledger.Remove(pod.UID)
	if known := s.pods[pod.UID]; known != nil {
		pod.Preempted = pod.Preempted || known.Preempted
		if known.node.name == nodeName && known.same(pod) {
			// Taking the new copy's parts lets the old one be freed.
			known.assumed = pod.assumed
			known.Object = pod.Object
			known.Labels = pod.Labels
			known.annotations = pod.annotations
			known.terms = pod.terms
			return
		}
		s.unplace(known)
	}
	pod.needs = pod.specified.with(s.Devices.Amounts(pod.UID, false))
	pod.node = s.claimSlot(nodeName)
	s.pods[pod.UID] = pod
	pod.node.add(pod)
	s.account(pod, +1)
}

func (s *State) removePod(uid types.UID) {
	s.Ledger.Remove(uid)
	s.release(uid)
	if pod := s.pods[uid]; pod != nil {
		s.unplace(pod)
	}
}

func (s *State) unplace(pod *Pod) {
	delete(s.pods, pod.UID)
	pod.node.remove(pod)
	s.account(pod, -1)
	s.releaseIfUnused(pod.node)
}

// account updates every index after pod came (+1) or went (-1).
func (s *State) account(pod *Pod, sign int) {
	s.tallies.account(s, pod, sign)
	s.terms.account(pod, sign)
	if sign > 0 {
		s.Volumes.Arrive(pod.volumes, pod.node.name)
	} else {
		s.Volumes.Leave(pod.volumes, pod.node.name)
	}
	s.Owners.countReplica(pod, sign)
	if pod.Terminating || pod.Preempted {
		lookup.Put(s.Leaving, pod.UID, true, sign > 0)
	}
	if pod.slim {
		s.slimPods += sign
	}
	s.priorities[pod.Priority] += sign
	lookup.Put(s.priorities, pod.Priority, s.priorities[pod.Priority], s.priorities[pod.Priority] > 0)
	s.nodeLog.record(pod.node.slot)
}

// depart removes a pod that has ended or was deleted.
func (s *State) depart(uid types.UID) {
	if pod := s.pods[uid]; pod != nil && !pod.assumed {
		s.Devices.Depart(uid, pod.node.name)
	}
	s.removePod(uid)
}

// edit changes a placed pod in a way that shows in sums or counts.
func (s *State) edit(pod *Pod, change func()) {
	pod.node.remove(pod)
	s.account(pod, -1)
	change()
	pod.node.add(pod)
	s.account(pod, +1)
}

// AnySlim reports whether some pod on a node has been through Slim.
func (s *State) AnySlim() bool { return s.slimPods > 0 }

// Placed returns a pod that is on a node, or nil.
func (s *State) Placed(uid types.UID) *Pod { return s.pods[uid] }

// Suspend takes a pod off its node, and frees the claims that only it uses, until restore is called.
// It is a step of a what-if.
func (s *State) Suspend(uid types.UID) (restore func()) {
	pod := s.pods[uid]
	if pod == nil {
		return s.Devices.Free(uid)
	}
	node := pod.node.name
	s.unplace(pod)
	restoreClaims := s.Devices.Free(uid)
	return func() {
		restoreClaims()
		s.place(pod, node)
	}
}
