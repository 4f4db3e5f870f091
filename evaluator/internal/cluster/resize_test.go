package cluster

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestAResizeHoldsTheLargestOfItsStages(t *testing.T) {
	requesting := func(amounts string) *corev1.ResourceRequirements {
		return &corev1.ResourceRequirements{Requests: ct.Resources(amounts)}
	}
	levels := map[string]func(pod *corev1.Pod, wanted, allocated, applied string){
		"pod": func(pod *corev1.Pod, wanted, allocated, applied string) {
			pod.Spec.Resources = requesting(wanted)
			pod.Status.AllocatedResources = ct.Resources(allocated + " memory=1")
			pod.Status.Resources = requesting(applied)
		},
		"init container": func(pod *corev1.Pod, wanted, allocated, applied string) {
			pod.Spec.InitContainers = []corev1.Container{{Name: "init", Resources: *requesting(wanted)}}
			pod.Status.InitContainerStatuses = []corev1.ContainerStatus{
				{Name: "init", AllocatedResources: ct.Resources(allocated), Resources: requesting(applied)},
			}
		},
	}
	for name, c := range map[string]struct {
		wanted, allocated, applied string
		pending                    string
		want                       int64
	}{
		"shrink not yet allocated": {"cpu=2", "cpu=7", "cpu=2", "", 7000},
		"shrink not yet applied":   {"cpu=2", "cpu=2", "cpu=7", "", 7000},
		"deferred growth":          {"cpu=7", "cpu=1", "cpu=1", corev1.PodReasonDeferred, 7000},
		"infeasible growth":        {"cpu=100", "cpu=1", "cpu=1", corev1.PodReasonInfeasible, 1000},
	} {
		for level, resize := range levels {
			pod := ct.On("n", ct.Pod("p", "", "memory=5"))
			resize(pod, c.wanted, c.allocated, c.applied)
			if c.pending != "" {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: c.pending}}
			}
			const toPlace = false
			Slim(pod, toPlace)
			s := New()
			s.Set(ct.Node("n", ""))
			s.Set(pod)
			_, requested := s.Usage("n")
			if requested[cpu] != c.want || requested[memory] != 5 {
				t.Errorf("%s, %s: the node has %v, want %d of cpu and 5 of memory", level, name, requested, c.want)
			}
		}
	}
}
