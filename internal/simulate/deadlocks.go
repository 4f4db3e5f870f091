package simulate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// gatherings follows the pods that wait for their gangs. A simulation has all of a new workload's pods
// from the start, where the controller may create some only once others have started.
type gatherings struct {
	all   []*gathering
	byKey map[string]*gathering
	of    map[types.UID]*gathering
}

type gathering struct {
	gang    evaluator.Gang // as its first pending member found it
	members []*corev1.Pod
}

func (gs *gatherings) join(pod *corev1.Pod, gang *evaluator.Gang) {
	if gs.of == nil {
		gs.byKey, gs.of = map[string]*gathering{}, map[types.UID]*gathering{}
	}
	g := gs.byKey[gang.Key()]
	if g == nil {
		g = &gathering{gang: *gang}
		gs.all, gs.byKey[gang.Key()] = append(gs.all, g), g
	}
	if gs.of[pod.UID] == nil {
		gs.of[pod.UID], g.members = g, append(g.members, pod)
	}
}

// deadlocks returns a stalled rollout for each gang that needs a pod which is created only after a member has started.
func (gs *gatherings) deadlocks(after map[types.UID]*corev1.Pod) (stalled []Rollout) {
	for _, g := range gs.all {
		late := slices.DeleteFunc(slices.Clone(g.members), func(pod *corev1.Pod) bool {
			return after[pod.UID] == nil || gs.of[after[pod.UID].UID] != g
		})
		if len(late) == 0 || g.gang.Placed+len(g.members)-len(late) >= g.gang.Min {
			continue
		}
		pod := late[0]
		owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{})
		stalled = append(stalled, Rollout{
			Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, New: len(g.members), Stalls: true,
			Message: fmt.Sprintf("%s is created only once %s has started, which waits for it in gang %s",
				pod.Name, after[pod.UID].Name, g.gang.Name),
		})
	}
	return stalled
}
