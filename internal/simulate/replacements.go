package simulate

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/controllers"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// replacer makes the successors of drained pods. They can differ from those, since templates
// and the rules of admission change while a pod runs.
type replacer struct {
	limitRanges map[string][]*corev1.LimitRange                      // by namespace
	classes     map[types.NamespacedName]*schedulingv1.PriorityClass // nil if the input may lack some
}

func newReplacer(w World) replacer {
	r := replacer{limitRanges: map[string][]*corev1.LimitRange{}}
	for _, limits := range objectsOf[*corev1.LimitRange](w.Objects) {
		r.limitRanges[limits.Namespace] = append(r.limitRanges[limits.Namespace], limits)
	}
	if !w.Gaps.Any && w.Gaps.Recording == nil {
		r.classes = byName[*schedulingv1.PriorityClass](w.Objects)
	}
	return r
}

// successor returns what a controller, which may be nil, makes in a pod's place, or why a server refuses that.
func (r replacer) successor(pod *corev1.Pod, controller inventory.Object) (*corev1.Pod, error) {
	if set, ok := controller.(*appsv1.StatefulSet); ok {
		pod = controllers.OnDelete(set, pod)
	}
	class := pod.Spec.PriorityClassName
	if w, _ := apiserver.AsWorkload(controller); w.Template != nil && len(w.Template.Spec.Containers) > 0 {
		class = w.Template.Spec.PriorityClassName // the pod's may have been the cluster's default
	}
	if class != "" && r.classes != nil && r.classes[types.NamespacedName{Name: class}] == nil {
		return nil, fmt.Errorf("PriorityClass %q does not exist", class)
	}
	return apiserver.Limit(pod, r.limitRanges[pod.Namespace])
}
