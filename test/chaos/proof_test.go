package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The test plays a bad scheduler, and removes each of its mistakes at once where that could hide it.
func TestCheckerCatchesBadScheduling(t *testing.T) {
	t.Parallel()
	r := &run{t: t, cp: takeControlPlane(t), checker: newChecker()}
	pods := r.cp.Client.CoreV1().Pods(namespace)
	r.create(newPod("first", room{}))
	r.background(func(ctx context.Context) error { r.checker.follow(ctx, r.cp.Client); return nil })
	await(t, func() error { return unless(len(r.checker.snapshot()) == 1, "the checker has not listed") })
	place := func(pod *corev1.Pod, revision, key, value string) {
		pod.Spec.NodeName, pod.Annotations[revisionAnnotation], pod.Labels[key] = nodeName(0), revision, value
		r.create(pod)
	}
	gang := newGang(1)
	place(gang[0], "r1", "guarded", "false")
	r.create(gang[1:]...)
	for _, mistake := range []struct {
		name                 string
		size                 room
		revision, key, value string
	}{
		{"cpu", room{cpu: 3251}, "r1", "guarded", "false"},
		{"memory", room{memory: 8192}, "r1", "guarded", "false"},
		{"guarded", room{}, "r1", "guarded", "true"},
		{"stranger", room{}, "r2", "guarded", "false"},
	} {
		place(newPod(mistake.name, mistake.size), mistake.revision, mistake.key, mistake.value)
		must(t, pods.Delete(t.Context(), mistake.name, *metav1.NewDeleteOptions(0)))
	}
	place(newPod("one", room{}), "r1", "apart", "0")
	place(newPod("other", room{}), "r1", "apart", "0")
	for _, name := range []string{"twin-1", "twin-2"} {
		claims := r.cp.Client.ResourceV1().ResourceClaims(namespace)
		claim, err := claims.Create(t.Context(), newClaim(name), metav1.CreateOptions{})
		must(t, err)
		claim.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{
			Results: []resourcev1.DeviceRequestAllocationResult{{Request: "gpu", Driver: driver, Pool: nodeName(0), Device: "gpu-0"}},
		}}
		_, err = claims.UpdateStatus(t.Context(), claim, metav1.UpdateOptions{})
		must(t, err)
		defer func() { must(t, deleteClaim(t.Context(), r.cp.Client, name)) }()
	}
	place(withDevice(newPod("bare", room{})), "r1", "guarded", "false")
	place(withVolume(newPod("diskless", room{})), "r1", "guarded", "false")
	rival := newPod("rival", capacityOf(nodeName(0)))
	rival.Spec.SchedulerName = corev1.DefaultSchedulerName
	place(rival, "", "guarded", "false")
	must(t, pods.Delete(t.Context(), rival.Name, *metav1.NewDeleteOptions(0)))
	preemptor := newPod("preemptor", capacityOf(nodeName(0)))
	preemptor.Spec.PriorityClassName = "urgent"
	r.create(preemptor)

	await(t, func() error {
		mistakes, races := r.checker.history(map[string]string{"r1": poolOf(nodeName(0))})
		now := r.checker.snapshot()
		found := fmt.Sprint(mistakes, unfinished(now, []corev1.Node{*newNode(nodeName(0))}, ""), unequipped(now, nil))
		errs := []error{unless(slices.Equal(races, []string{"rival"}), "the races are %v, want only rival", races)}
		for _, want := range []string{
			"cpu overfilled node-0", "memory overfilled node-0", "guarded is on node-0, which its revision refuses",
			"stranger has the unknown revision", "despite their anti-affinity", "gang-1 is partly bound: 1 of 4",
			"first is pending with no reason", "first is pending but placeable", "preemptor is pending but placeable",
			"share the device {node-0 gpu-0}", "bare has no device on node-0", "diskless is on node-0, and its volume",
		} {
			errs = append(errs, unless(strings.Contains(found, want), "%q is missing from %q", want, found))
		}
		return errors.Join(errs...)
	})
	must(t, pods.DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
}

func TestCheckerCatchesLeaks(t *testing.T) {
	clean := gauges{
		"go_goroutines": 100, "scheduler_pending_pods": 0,
		"policy_scheduler_assumed_pods": 0, "policy_scheduler_reservations": 0, "policy_scheduler_nominated_pods": 0,
	}
	must(t, leaks(clean, clean, 0))
	for name := range clean {
		leaky := maps.Clone(clean)
		if leaky[name] += spareGoroutines + 1; leaks(clean, leaky, 0) == nil {
			t.Errorf("a rise in %s passed", name)
		}
		if delete(leaky, name); leaks(clean, leaky, 0) == nil {
			t.Errorf("a missing %s passed", name)
		}
	}
}
