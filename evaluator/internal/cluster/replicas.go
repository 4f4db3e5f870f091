package cluster

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// Replicas counts the pods of one controller that are on nodes and not leaving.
type Replicas struct{ Ready, Unready int32 }

func (o *Owners) countReplica(pod *Pod, sign int) {
	if pod.controller.uid == "" || pod.Terminating || pod.Preempted {
		return
	}
	count := o.replicas[pod.controller.uid]
	if pod.ready {
		count.Ready += int32(sign)
	} else {
		count.Unready += int32(sign)
	}
	lookup.Put(o.replicas, pod.controller.uid, count, count != Replicas{})
}

// ReplicasOf returns the controllers from one upwards, and the pods that the first has. The list is empty if that
// controller is not known.
func (o *Owners) ReplicasOf(controller types.UID) ([]facts.Owner, Replicas) {
	found, _ := o.find(controller)
	if found == nil {
		return nil, o.replicas[controller]
	}
	return o.chain(ownerRef{found.APIVersion, found.Kind, found.Name, controller}), o.replicas[controller]
}

// SharesPods reports whether a controller's own controller has another that wants pods, as during a rollout.
func (o *Owners) SharesPods(controller types.UID) bool {
	own := o.watched[controller]
	if own == nil || own.controller.uid == "" {
		return false
	}
	for _, other := range o.watched {
		if other != own && other.controller.uid == own.controller.uid && other.Replicas != nil && *other.Replicas > 0 {
			return true
		}
	}
	return false
}

// isUpdating reports whether a StatefulSet has pods left to replace in a rolling update.
func isUpdating(set *appsv1.StatefulSet) bool {
	strategy, wanted := set.Spec.UpdateStrategy, ptr.Deref(set.Spec.Replicas, 1)
	if strategy.RollingUpdate != nil {
		wanted -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	return strategy.Type != appsv1.OnDeleteStatefulSetStrategyType && set.Status.UpdateRevision != "" &&
		set.Status.UpdatedReplicas < wanted
}

// Updating reports whether a controller is replacing its pods one by one. It deletes the next once all are Ready.
func (o *Owners) Updating(controller types.UID) bool {
	own := o.watched[controller]
	return own != nil && own.updating
}

// PinnedTo returns the node that a controller's template names, or "". No scheduler places the pods that it makes.
func (o *Owners) PinnedTo(controller types.UID) string {
	own := o.watched[controller]
	if own == nil {
		return ""
	}
	switch spec := own.spec.(type) {
	case *appsv1.ReplicaSetSpec:
		return spec.Template.Spec.NodeName
	case *appsv1.StatefulSetSpec:
		return spec.Template.Spec.NodeName
	case *batchv1.JobSpec:
		return spec.Template.Spec.NodeName
	case *corev1.ReplicationControllerSpec:
		return ptr.Deref(spec.Template, corev1.PodTemplateSpec{}).Spec.NodeName
	}
	return ""
}

// Controller returns the UID of the pod's controller, or "".
func (pod *Pod) Controller() types.UID { return pod.controller.uid }

// Fullness is the largest share of any resource that an existing node's pods request.
func (s *Nodes) Fullness(slot int32) (share float64) {
	n := s.slots[slot]
	for name, offered := range n.allocatable {
		if offered > 0 {
			share = max(share, float64(n.sums[requests][name])/float64(offered))
		}
	}
	return share
}
