package simulate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/quota"
)

// admitted charges the world's objects to their quotas, and returns them without the new pods that are refused.
func (r *run) admitted() []runtime.Object {
	if !r.script.quotas {
		r.quotas = quota.New(nil, nil)
		return r.Objects
	}
	r.overQuota = map[*corev1.Pod]error{}
	// What a quota's status may count already is charged with the stored objects and given back, so that it counts once.
	uncounted := maps.Clone(r.Uncreated)
	maps.DeleteFunc(uncounted, func(uid types.UID, _ bool) bool { return r.Demands[uid] == inventory.Counted })
	r.quotas = quota.New(slices.Concat(r.Objects, r.script.copied), uncounted)
	for _, pod := range podsOf(r.script.copied) {
		r.quotas.Release(pod)
	}
	var lasting []*corev1.Pod
	runs := map[types.UID][]*corev1.Pod{} // by family
	for _, pod := range podsOf(r.Objects) {
		switch demand := r.Demands[pod.UID]; {
		case !r.Uncreated[pod.UID] || !needsNode(pod) || demand == inventory.NoDemand:
		case demand == inventory.Passing:
			runs[family(pod)] = append(runs[family(pod)], pod)
		case demand == inventory.Counted:
			r.quotas.Release(pod)
			fallthrough
		default:
			lasting = append(lasting, pod)
		}
	}
	r.admit(lasting)
	for _, run := range slices.Sorted(maps.Keys(runs)) {
		r.admit(runs[run])
		for _, pod := range runs[run] {
			r.quotas.Release(pod)
		}
	}
	return slices.DeleteFunc(slices.Clone(r.Objects), func(object runtime.Object) bool {
		pod, isPod := object.(*corev1.Pod)
		return isPod && r.overQuota[pod] != nil
	})
}

func (r *run) admit(pods []*corev1.Pod) {
	for _, pod := range pods {
		if err := r.quotas.Admit(pod); err != nil {
			r.overQuota[pod] = err
		}
	}
}
