package cluster

import (
	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// podGroupName is the source of the pod_group fact.
var podGroupName = &source{identity: func(key []byte, s *Subject) []byte {
	return facts.AppendText(key, groupNamedBy(s.Object()))
}}

// groupNamedBy returns the name of a pod's PodGroup, or "".
func groupNamedBy(pod *corev1.Pod) string {
	if pod.Spec.SchedulingGroup == nil || pod.Spec.SchedulingGroup.PodGroupName == nil {
		return ""
	}
	return *pod.Spec.SchedulingGroup.PodGroupName
}

// updatePodGroup reports whether the object is a PodGroup, in either version of its API.
func (s *State) updatePodGroup(object runtime.Object, exists bool) bool {
	var name lookup.Name
	var group *facts.PodGroup
	switch o := object.(type) {
	case *schedulingv1beta1.PodGroup:
		name = lookup.NameOf(o)
		group = betaPodGroup(o)
	case *schedulingv1alpha3.PodGroup:
		name = lookup.NameOf(o)
		group = alphaPodGroup(o)
	default:
		return false
	}
	if exists && facts.Same(s.podGroups[name], group) {
		return true
	}
	lookup.Put(s.podGroups, name, group, exists)
	s.contexts.PodGroups++
	s.world++
	return true
}

func betaPodGroup(object *schedulingv1beta1.PodGroup) *facts.PodGroup {
	group := &facts.PodGroup{Name: object.Name, Found: true}
	group.DisruptAll = object.Spec.DisruptionMode != nil && object.Spec.DisruptionMode.All != nil
	if gang := object.Spec.SchedulingPolicy.Gang; gang != nil {
		group.MinCount = new(int64(gang.MinCount))
	}
	if constraints := object.Spec.SchedulingConstraints; constraints != nil {
		for _, topology := range constraints.Topology {
			group.TopologyKeys = append(group.TopologyKeys, topology.Key)
		}
	}
	return group
}

func alphaPodGroup(object *schedulingv1alpha3.PodGroup) *facts.PodGroup {
	group := &facts.PodGroup{Name: object.Name, Found: true}
	group.DisruptAll = object.Spec.DisruptionMode != nil && object.Spec.DisruptionMode.All != nil
	if gang := object.Spec.SchedulingPolicy.Gang; gang != nil {
		group.MinCount = new(int64(gang.MinCount))
	}
	if constraints := object.Spec.SchedulingConstraints; constraints != nil {
		for _, topology := range constraints.Topology {
			group.TopologyKeys = append(group.TopologyKeys, topology.Key)
		}
	}
	return group
}

func (v *View) fillPodGroup() {
	name := groupNamedBy(v.Input.Pod)
	if name == "" {
		return
	}
	v.Input.PodGroup = v.state.podGroups[lookup.In(v.pod.Namespace, name)]
	if v.Input.PodGroup == nil {
		v.Input.PodGroup = &facts.PodGroup{Name: name}
	}
}
