package cluster

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
)

// release is what is known of the cluster's version of Kubernetes.
type release struct {
	stated   kubeversion.Version // zero unless SetKubernetesVersion gave one
	kubelets kubeversion.Kubelets
}

// SetKubernetesVersion names the release whose defaults policies follow. Until it is
// called, and after a call with zeros, that is the release of the newest kubelet, or else 1.34.
func (s *State) SetKubernetesVersion(major, minor int64) {
	stated := kubeversion.Version{Major: major, Minor: minor}
	if stated != s.kubernetes.stated {
		s.kubernetes.stated = stated
		s.world++
	}
}

// countKubelet follows a change to a Node object. Either object may be nil.
func (s *State) countKubelet(before, after *corev1.Node) {
	was := s.kubernetes.version()
	s.kubernetes.kubelets.Remove(before)
	s.kubernetes.kubelets.Add(after)
	if s.kubernetes.version() != was {
		s.world++
	}
}

func (r release) version() kubeversion.Version {
	if r.stated != (kubeversion.Version{}) {
		return r.stated
	}
	return r.kubelets.Newest()
}

func (v *View) fillKubernetesVersion() {
	v.Input.KubernetesVersion = facts.KubernetesVersion(v.state.kubernetes.version())
}
