package simulate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/quota"
)

// stage is where drains, repacks and rollouts take pods away and add others. It does what kubelets and the
// controllers of volumes and budgets then would, in no time: a pod is gone at once, and ready once it has a node.
type stage struct {
	cluster  *memcluster.Cluster
	outcomes *outcomeList
	volumes  volumes
	budgets  *budgets
	quotas   *quota.Ledger
	now      metav1.Time

	attachments map[string][]*storagev1.VolumeAttachment // by volume
	claimUsers  map[types.NamespacedName][]*corev1.Pod
	arriving    []runtime.Object // to be created once the removed pods are gone
	starting    []*corev1.Pod    // bound, and not ready yet

	refused []*corev1.Pod            // not admitted yet by their quotas, or by the node that they name
	refusal func(*corev1.Pod) string // see kubeletRefusal; only a rollout needs it
}

func newStage(r *run) *stage {
	s := &stage{
		cluster: r.cluster, outcomes: &r.outcomes, volumes: volumes{r.cluster}, quotas: r.quotas,
		now:         metav1.NewTime(r.Options.Now()).Rfc3339Copy(),
		budgets:     newBudgets(r.cluster, r.Objects),
		attachments: map[string][]*storagev1.VolumeAttachment{}, claimUsers: map[types.NamespacedName][]*corev1.Pod{},
	}
	for _, attachment := range objectsOf[*storagev1.VolumeAttachment](r.Objects) {
		if volume := attachment.Spec.Source.PersistentVolumeName; volume != nil {
			s.attachments[*volume] = append(s.attachments[*volume], attachment)
		}
	}
	for _, pod := range podsOf(r.Objects) {
		s.noteClaims(pod)
		if r.overQuota[pod] != nil {
			s.refused = append(s.refused, pod)
		}
	}
	return s
}

func (s *stage) noteClaims(pod *corev1.Pod) {
	lasting, _ := s.volumes.claimsOf(pod)
	for _, claim := range lasting {
		s.claimUsers[keyOf(claim)] = append(s.claimUsers[keyOf(claim)], pod)
	}
}

// current returns a pod as the cluster has it now, or nil if it is gone. pod may be nil.
func (s *stage) current(pod *corev1.Pod) *corev1.Pod {
	if pod == nil {
		return nil
	}
	stored := memcluster.Get[*corev1.Pod](s.cluster, pod.Namespace, pod.Name)
	if stored == nil || stored.UID != evaluator.PodID(pod) {
		return nil
	}
	return stored
}

// available reports whether a pod serves: it runs on a node, and does not say that it is not ready.
func (s *stage) available(pod *corev1.Pod) bool {
	pod = s.current(pod)
	return pod != nil && isRunning(pod) && unreadiness(pod) == nil
}

func unreadiness(pod *corev1.Pod) *corev1.PodCondition {
	for i, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status != corev1.ConditionTrue {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// remove deletes a pod, if it still exists, and frees its volumes. The cluster frees its devices.
func (s *stage) remove(pod *corev1.Pod) {
	if i := slices.Index(s.refused, pod); i >= 0 {
		s.refused = slices.Delete(s.refused, i, i+1)
		s.outcomes.drop(pod)
	}
	if pod = s.current(pod); pod == nil {
		return
	}
	s.cluster.Delete(pod)
	s.outcomes.drop(pod)
	s.budgets.touch(pod)
	s.quotas.Release(pod)
	lasting, ephemerals := s.volumes.claimsOf(pod)
	for _, claim := range slices.Concat(lasting, ephemerals) {
		// A pod that stays, and shares the volume, still counts it towards its node's limit.
		for _, attachment := range s.attachments[claim.Spec.VolumeName] {
			s.cluster.Delete(attachment)
		}
	}
	for _, claim := range ephemerals {
		s.volumes.renew(claim)
	}
}

// create adds a pod, and the claims that come with it, at the next flush. from is the node of the pod that it replaces.
func (s *stage) create(pod *corev1.Pod, from string, claims ...runtime.Object) {
	s.arriving = append(s.arriving, claims...)
	if pod.Spec.NodeName == "" {
		s.arriving = append(s.arriving, pod)
	} else {
		s.refused = append(s.refused, pod)
	}
	s.outcomes.expect(pod).From = from
	s.budgets.touch(pod)
	s.noteClaims(pod)
}

// replace takes a pod off its node. It keeps its name and its spec, and stands for the one that its
// controller would make.
func (s *stage) replace(pod *corev1.Pod) {
	s.remove(pod)
	fresh := memcluster.Unscheduled(pod)
	fresh.CreationTimestamp = s.now
	s.create(fresh, pod.Spec.NodeName)
}

// relocate is replace for a pod that keeps its share of its quotas, since only its node is in question.
func (s *stage) relocate(pod *corev1.Pod) {
	s.replace(pod)
	s.quotas.Charge(pod)
}

// flush lets the removed pods give back their devices, and then creates the new ones.
func (s *stage) flush() {
	s.cluster.Sync()
	s.quotas.AddClaims(s.arriving...)
	var refused []*corev1.Pod
	for _, object := range s.arriving {
		if pod, isPod := object.(*corev1.Pod); !isPod {
			s.cluster.Set(object)
		} else if !s.admit(pod) {
			refused = append(refused, pod)
		}
	}
	s.arriving = nil
	s.refused = append(slices.DeleteFunc(s.refused, s.admit), refused...)
}

// admit creates a pod if its quotas allow that, and the node that it may name takes it.
// A controller makes a refused pod again, so each flush tries anew.
func (s *stage) admit(pod *corev1.Pod) bool {
	outcome := s.outcomes.byPod[evaluator.PodID(pod)]
	pinned := pod.Spec.NodeName != ""
	if pinned {
		s.cluster.Sync()
		if outcome.Message = s.refusal(pod); outcome.Message != "" {
			return false
		}
	}
	if err := s.quotas.Admit(pod); err != nil {
		outcome.Message = err.Error()
		return false
	}
	outcome.Message = heldBack(pod)
	s.cluster.Set(pod)
	if pinned {
		s.starting = append(s.starting, pod)
	}
	return true
}

// finishDeletions lets the terminating pods go, so that no new pod relies on one. A pod whose replacement is yet to be
// made stays, and stands for that.
func (s *stage) finishDeletions(pods []*corev1.Pod) {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil && pod.Spec.NodeName != "" && !s.replacedOnceGone(pod) {
			s.remove(pod)
		}
	}
}

// startPods makes the pods ready that have been bound and can mount their volumes. It reports whether there were any.
func (s *stage) startPods() (started bool) {
	bound := s.starting
	s.starting = nil
	unmounted := map[types.UID]bool{}
	for _, pod := range bound {
		unmounted[pod.UID] = true
	}
	for _, pod := range bound {
		if pod = s.current(pod); pod == nil || !isRunning(pod) {
			continue
		}
		ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
		updated := *pod
		if ready.Message = s.attachedElsewhere(pod, unmounted); ready.Message != "" {
			ready.Status = corev1.ConditionFalse
			s.starting = append(s.starting, pod)
		} else {
			started = true
			delete(unmounted, pod.UID)
			updated.Status.Phase, updated.Status.StartTime = corev1.PodRunning, cmp.Or(pod.Status.StartTime, &s.now)
		}
		others := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool {
			return c.Type == ready.Type
		})
		updated.Status.Conditions = append(others, ready)
		s.cluster.Set(&updated)
		s.budgets.touch(pod)
	}
	return started
}

// attachedElsewhere says which pod on another node holds a volume that only one node can have at a time, if any does.
// No scheduler looks at that, and the pod then never starts.
func (s *stage) attachedElsewhere(pod *corev1.Pod, unmounted map[types.UID]bool) string {
	lasting, _ := s.volumes.claimsOf(pod)
	for _, claim := range lasting {
		if !s.volumes.attachesToOneNode(claim) {
			continue
		}
		for _, user := range s.claimUsers[keyOf(claim)] {
			if user = s.current(user); user != nil && isRunning(user) && !unmounted[user.UID] &&
				user.Spec.NodeName != pod.Spec.NodeName {
				return fmt.Sprintf("the volume of claim %s is attached to %s for %s", claim.Name, user.Spec.NodeName, user.Name)
			}
		}
	}
	return ""
}
