package scenario

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/disruption"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// keepReplicas plays the kubelets, and the controllers of ReplicaSets, StatefulSets and disruption budgets, once.
func (m *memory) keepReplicas() {
	pods := memcluster.List[*corev1.Pod](m.Cluster)
	for _, pod := range pods {
		if m.note(pod); startsNow(pod) {
			pod = pod.DeepCopy()
			pod.Status.Phase = corev1.PodRunning
			pod.Status.Conditions = append(pod.Status.Conditions,
				corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
			m.Set(pod)
		}
	}
	for _, set := range memcluster.List[*appsv1.ReplicaSet](m.Cluster) {
		lacking := *set.Spec.Replicas
		for _, pod := range pods {
			if metav1.IsControlledBy(pod, set) && pod.DeletionTimestamp == nil {
				lacking--
			}
		}
		for ; lacking > 0 && m.runs("replicaset-controller"); lacking-- {
			m.makeReplica(set, "ReplicaSet", fmt.Sprint(set.Name, "-made-", m.created), set.Spec.Template)
		}
	}
	for _, set := range memcluster.List[*appsv1.StatefulSet](m.Cluster) {
		for i := range *set.Spec.Replicas {
			name := fmt.Sprint(set.Name, "-", i)
			if m.runs("statefulset-controller") && m.Lookup("Pod", set.Namespace, name) == nil {
				m.makeReplica(set, "StatefulSet", name, set.Spec.Template)
			}
		}
	}
	if m.runs("disruption-controller") {
		m.updateBudgets()
	}
}

func (m *memory) makeReplica(owner metav1.Object, kind, name string, template corev1.PodTemplateSpec) {
	m.created++
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta,
		Spec: template.Spec}
	pod.Namespace, pod.Name, pod.UID = owner.GetNamespace(), name, types.UID(fmt.Sprint("created-", m.created))
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner,
		appsv1.SchemeGroupVersion.WithKind(kind))}
	m.storeNew(pod)
}

func (m *memory) updateBudgets() {
	for _, budget := range memcluster.List[*policyv1.PodDisruptionBudget](m.Cluster) {
		pods := slices.DeleteFunc(memcluster.List[*corev1.Pod](m.Cluster), func(pod *corev1.Pod) bool {
			return !slices.Contains(m.Budgets(pod), budget)
		})
		if status := disruption.Status(budget, pods, m.Lookup); !equality.Semantic.DeepEqual(status, budget.Status) {
			budget = budget.DeepCopy()
			budget.Status = status
			m.Set(budget)
		}
	}
}
