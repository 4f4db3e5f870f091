package binder

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// The harness counts a request about anything else under "pod".
const (
	putObject = "PUT pod"
	putStatus = "PUT status"
	deletePod = "DELETE pod"
)

// answerOf waits for a operation.
func (h *harness) answerOf(start func(done func(error))) error {
	h.t.Helper()
	result := make(chan error, 2)
	start(func(err error) { result <- err })
	h.await("the answer", func() bool { return len(result) > 0 })
	return <-result
}

func (h *harness) prepare(p Preparation) error {
	return h.answerOf(func(done func(error)) { h.Prepare(p, done) })
}

func (h *harness) unreserve(pod *corev1.Pod, claim *resourcev1.ResourceClaim) error {
	return h.answerOf(func(done func(error)) { h.Unreserve(pod, []*resourcev1.ResourceClaim{claim}, done) })
}

// createDeviceClaim stores the claim "gpu" unallocated, and returns it with the device of node-a.
func (h *harness) createDeviceClaim() *resourcev1.ResourceClaim {
	h.t.Helper()
	claim := ct.DeviceClaim("gpu", "")
	claim.ObjectMeta = metav1.ObjectMeta{Name: "gpu"}
	claim, err := plane.Client.ResourceV1().ResourceClaims(h.namespace).Create(h.t.Context(), claim, metav1.CreateOptions{})
	must(h.t, err)
	claim.Status = ct.DeviceClaim("gpu", "node-a").Status
	return claim
}

// wantConsumers also requires the claim to be allocated just if it has any.
func (h *harness) wantConsumers(want ...string) {
	h.t.Helper()
	claim, err := plane.Client.ResourceV1().ResourceClaims(h.namespace).Get(h.t.Context(), "gpu", metav1.GetOptions{})
	must(h.t, err)
	var got []string
	for _, consumer := range claim.Status.ReservedFor {
		got = append(got, consumer.Name)
	}
	if !slices.Equal(got, want) || (claim.Status.Allocation != nil) != (len(want) > 0) || len(want) > 0 && len(claim.Finalizers) != 1 {
		h.t.Errorf("want the consumers %v, got %v", want, claim)
	}
}

func allocating(pod *corev1.Pod, claim *resourcev1.ResourceClaim) Preparation {
	return Preparation{Pod: pod, Devices: []*resourcev1.ResourceClaim{claim}, Allocating: []string{claim.Name}}
}

// everyOther loses the reply to the first request, the third, and so on.
func everyOther(n int, request *http.Request, send sender) (*http.Response, error) {
	if n%2 == 1 {
		return applied(disconnect)(n, request, send)
	}
	return send(request)
}

func TestDevicesSurviveLostReplies(t *testing.T) {
	h := newHarness(t, map[string]fault{putObject: applied(disconnect), putStatus: applied(disconnect)})
	a, b, claim := h.createPod("a"), h.createPod("b"), h.createDeviceClaim()
	must(t, h.prepare(allocating(a, claim)))
	must(t, h.prepare(allocating(b, claim)))
	h.wantConsumers("a", "b")
	must(t, h.unreserve(a, claim))
	h.wantConsumers("b")
	must(t, h.unreserve(b, claim))
	h.wantConsumers()
}

func TestUnreserveOutlastsARestartOfTheServer(t *testing.T) {
	h := newHarness(t, map[string]fault{putStatus: func(n int, request *http.Request, send sender) (*http.Response, error) {
		switch {
		case n == 1, n > 3*operationAttempts:
			return send(request)
		case n > 3*operationAttempts-2:
			return answer(403)(n, request, send)
		}
		return disconnect(n, request, send)
	}})
	pod, claim := h.createPod("a"), h.createDeviceClaim()
	must(t, h.prepare(allocating(pod, claim)))
	must(t, h.unreserve(pod, claim))
	h.wantConsumers()
}

func TestOnlyABoundPodKeepsItsDevices(t *testing.T) {
	h := newHarness(t, nil)
	pod, claim := h.createPod("a"), h.createDeviceClaim()
	must(t, h.prepare(allocating(pod, claim)))
	h.bindBehindItsBack("a", "node-a")
	must(t, h.unreserve(pod, claim))
	h.wantConsumers("a")

	h.deletePod("a")
	h.createPod("a")
	h.bindBehindItsBack("a", "node-a")
	must(t, h.unreserve(pod, claim))
	h.wantConsumers()
}

func TestARecreatedClaimIsLeftAlone(t *testing.T) {
	h := newHarness(t, nil)
	pod, old := h.createPod("a"), h.createDeviceClaim()
	must(t, plane.Client.ResourceV1().ResourceClaims(h.namespace).Delete(t.Context(), "gpu", metav1.DeleteOptions{}))
	claim := h.createDeviceClaim()
	if err := h.prepare(allocating(pod, old)); !errors.Is(err, errReplaced) {
		t.Errorf("got %v", err)
	}
	h.wantCount(getPod, 1) // trying again would not help
	must(t, h.prepare(allocating(pod, claim)))
	must(t, h.unreserve(pod, old))
	h.wantConsumers("a")
}

func TestVolumesSurviveLostRepliesAndAreNotTakenTwice(t *testing.T) {
	h := newHarness(t, map[string]fault{putObject: first(3, everyOther)})
	core, pod, claim := plane.Client.CoreV1(), h.createPod("a"), ct.Claim("data", "cloud")
	claim.ObjectMeta = metav1.ObjectMeta{Name: "data"}
	claim, err := core.PersistentVolumeClaims(h.namespace).Create(t.Context(), claim, metav1.CreateOptions{})
	must(t, err)
	volume, err := core.PersistentVolumes().Create(t.Context(), ct.Volume(h.namespace, "local", "node-a"), metav1.CreateOptions{})
	must(t, err)
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: h.namespace, Name: "other", UID: "1"}
	claim.Annotations = map[string]string{selectedNode: "node-a"}
	must(t, h.prepare(Preparation{Pod: pod, Volumes: []*corev1.PersistentVolume{volume}, Claims: []*corev1.PersistentVolumeClaim{claim}}))

	volume, claim = volume.DeepCopy(), claim.DeepCopy()
	volume.Spec.ClaimRef.UID, claim.Annotations[selectedNode] = "2", "node-b"
	if h.prepare(Preparation{Pod: pod, Volumes: []*corev1.PersistentVolume{volume}}) == nil {
		t.Error("the volume went to a second claim")
	}
	if h.prepare(Preparation{Pod: pod, Claims: []*corev1.PersistentVolumeClaim{claim}}) == nil {
		t.Error("the claim went to a second node")
	}
}

func TestEvictSurvivesLostReplies(t *testing.T) {
	h := newHarness(t, map[string]fault{patchStatus: first(1, applied(disconnect)), deletePod: first(1, applied(disconnect))})
	victim, urgent := h.createPod("victim"), h.createPod("urgent")
	h.bindBehindItsBack("victim", "node-a")
	must(t, h.answerOf(func(done func(error)) { h.EvictBecause(victim, urgent, "node-a", "", done) }))
	h.settle()
	victim = h.pod("victim")
	told := slices.ContainsFunc(victim.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
	if victim.DeletionTimestamp == nil || !told || h.onlyEvent().Reason != "Preempted" {
		t.Errorf("the victim is %v", victim)
	}
}

func TestNominatedPodIsSafeToCreateAndDeleteAgain(t *testing.T) {
	h := newHarness(t, map[string]fault{patchStatus: first(1, answer(http.StatusInternalServerError))})
	model := h.createPod("model")
	pod := &corev1.Pod{Spec: model.Spec, Status: corev1.PodStatus{NominatedNodeName: "node-a"}}
	pod.Namespace, pod.Name = model.Namespace, "nominee"
	create := func(done func(error)) { h.CreateNominated(pod, done) }
	if err := h.answerOf(create); err == nil {
		t.Fatal("a pod that was not nominated gave no error")
	}
	must(t, h.answerOf(create))
	if got := h.pod(pod.Name).Status.NominatedNodeName; got != "node-a" {
		t.Errorf("the pod is nominated to %q", got)
	}
	for range 2 {
		must(t, h.answerOf(func(done func(error)) { h.DeleteNominated(pod.Namespace, pod.Name, done) }))
	}
}

func TestAMarkedPodIsDeletedThoughItsPreemptorHasGone(t *testing.T) {
	h := newHarness(t, nil)
	victim, urgent := h.createPod("victim"), h.createPod("urgent")
	h.bindBehindItsBack("victim", "node-a")
	must(t, h.answerOf(func(done func(error)) { h.MarkWithGang(victim, urgent, done) }))
	if marked := h.pod("victim"); !MarkedWithGang(marked) || marked.DeletionTimestamp != nil {
		t.Errorf("once marked, the victim is %v", marked)
	}
	h.Forget(urgent.UID)
	must(t, h.answerOf(func(done func(error)) { h.DeleteMarked(victim, urgent, "node-a", "", done) }))
	h.settle()
	if victim = h.pod("victim"); victim.DeletionTimestamp == nil || h.onlyEvent().Reason != "Preempted" {
		t.Errorf("the victim is %v", victim)
	}
}

func TestEvictSparesARecreatedPod(t *testing.T) {
	for _, held := range []string{patchStatus, deletePod} {
		t.Run(held, func(t *testing.T) {
			gate := make(chan struct{})
			h := newHarness(t, map[string]fault{held: until(gate)})
			victim, urgent := h.createPod("victim"), h.createPod("urgent")
			must(t, h.answerOf(func(done func(error)) {
				h.EvictBecause(victim, urgent, "node-a", "", done)
				h.await(held, func() bool { return h.count(held) > 0 })
				h.deletePod("victim")
				h.createPod("victim")
				close(gate)
			}))
			if again := h.pod("victim"); again.DeletionTimestamp != nil || len(again.Status.Conditions) > 0 {
				t.Errorf("the new pod is %v", again)
			}
		})
	}
}

func TestAnEvictionThatHasNotBegunEndsWithItsPreemptor(t *testing.T) {
	gate := make(chan struct{})
	h := newHarness(t, map[string]fault{patchStatus: until(gate)})
	busy, victim, urgent, other := h.createPod("busy"), h.createPod("victim"), h.createPod("urgent"), h.createPod("other")
	for range operationWorkers {
		h.EvictBecause(busy, other, "node-a", "", func(error) {})
	}
	err := h.answerOf(func(done func(error)) {
		h.await("every worker to be busy", func() bool { return h.count(patchStatus) == operationWorkers })
		h.EvictBecause(victim, urgent, "node-a", "", done)
		h.Forget(urgent.UID)
		close(gate)
	})
	if after := h.pod("victim"); !errors.Is(err, errNotNeeded) || after.DeletionTimestamp != nil || len(after.Status.Conditions) > 0 {
		t.Errorf("got %v, and the victim is %v", err, after)
	}
}

func TestEvictionsGoAheadOnceTheirPreemptorIsBound(t *testing.T) {
	gate := make(chan struct{})
	h := newHarness(t, map[string]fault{patchStatus: until(gate)})
	busy, victim, urgent, other := h.createPod("busy"), h.createPod("victim"), h.createPod("urgent"), h.createPod("other")
	for range operationWorkers {
		h.EvictBecause(busy, other, "node-a", "", func(error) {})
	}
	must(t, h.answerOf(func(done func(error)) {
		h.await("every worker to be busy", func() bool { return h.count(patchStatus) == operationWorkers })
		h.EvictBecause(victim, urgent, "node-a", "", done)
		h.Bind(Binding{Pod: urgent, Node: "node-a"}, func(error) {})
		h.Forget(urgent.UID) // as the loop does when it sees the bind
		close(gate)
	}))
	if patches := h.count(patchStatus); patches != operationWorkers+1 {
		t.Errorf("%d pods were marked, want %d", patches, operationWorkers+1)
	}
}

func TestAVictimsEventNamesNoPreemptorOfAnotherNamespace(t *testing.T) {
	h := newHarness(t, nil)
	victim, urgent := h.createPod("victim"), ct.Pod("secret-name", "", "")
	urgent.UID = "1234"
	must(t, h.answerOf(func(done func(error)) { h.EvictBecause(victim, urgent, "node-a", "", done) }))
	h.settle()
	if event := h.onlyEvent(); strings.Contains(fmt.Sprint(event.Note, event.Related), "secret-name") {
		t.Errorf("the event is %v", event)
	}
}
