package binder

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func refusal(pod *corev1.Pod, message string) Refusal {
	return Refusal{Pod: pod, Reason: corev1.PodReasonUnschedulable, Message: message}
}

func (h *harness) wantRefused(message, nominated string) {
	h.t.Helper()
	got := statusOf(h.pod("web"))
	c := got.scheduled
	if c.Status != corev1.ConditionFalse || c.Reason != "Unschedulable" || c.Message != message || c.LastTransitionTime.IsZero() || got.nominated != nominated {
		h.t.Errorf("got %+v, want message %q and nomination %q", got, message, nominated)
	}
}

func TestRefuseWritesConditionAndEvent(t *testing.T) {
	h := newHarness(t, nil)
	message := "0/3 nodes are available: \"<b>\"\n" + strings.Repeat("é", 1000)
	h.Refuse(refusal(h.createPod("web"), message))
	h.stop()
	h.wantRefused(message, "")
	if got := statusOf(h.pod("web")).scheduled.ObservedGeneration; got != 1 {
		t.Errorf("got observedGeneration %d, want 1", got)
	}
	e := h.onlyEvent()
	if got := fmt.Sprint(e.Type, " ", e.Reason, " ", e.Action, " ", e.ReportingController); got != "Warning FailedScheduling Scheduling ours" {
		t.Errorf("got event %s", got)
	}
	if kept, ok := strings.CutSuffix(e.Note, " ..."); !ok || len(e.Note) < maxNote-1 || !strings.HasPrefix(message, kept) {
		t.Errorf("got note %q", e.Note)
	}
}

func TestRefusePatchesOnlyChanges(t *testing.T) {
	h := newHarness(t, nil)
	original := h.createPod("web")
	refuse := func(r Refusal, patches int) {
		t.Helper()
		h.Refuse(r)
		h.settle()
		h.wantCount(patchStatus, patches)
	}
	refuse(refusal(original, "a"), 1)
	showingA := h.pod("web")
	refuse(refusal(original, "a"), 1) // the caller has not seen our patch
	refuse(refusal(showingA, "a"), 1)
	refuse(refusal(original, "b"), 2)
	refuse(refusal(showingA, "a"), 3) // the caller's pod only looks right
	h.wantRefused("a", "")
	h.Forget(original.UID)
	refuse(refusal(h.pod("web"), "a"), 3)
	refuse(refusal(h.pod("web"), ""), 4)
	h.wantRefused("", "")
	h.wantCount(getPod, 0)
}

func TestRefuseKeepsWhatOthersWrote(t *testing.T) {
	h := newHarness(t, nil)
	old := h.createPod("web")
	_, err := plane.Client.CoreV1().Pods(h.namespace).Patch(t.Context(), "web", types.MergePatchType, []byte(`{"status":{"conditions":[
		{"type":"example.com/Other","status":"True"},
		{"type":"PodScheduled","status":"False","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`), metav1.PatchOptions{}, "status")
	must(t, err)
	h.Refuse(refusal(old, "full"))
	h.stop()
	h.wantRefused("full", "")
	if pod := h.pod("web"); len(pod.Status.Conditions) != 2 || statusOf(pod).scheduled.LastTransitionTime.UTC().Year() != 2020 {
		t.Errorf("got %v, want both conditions and the old transition time", pod.Status.Conditions)
	}
}

func TestNewerRefusalReplacesQueuedOne(t *testing.T) {
	gate := make(chan struct{})
	h := newHarness(t, map[string]fault{patchStatus: until(gate)})
	pod := h.createPod("web")
	h.Refuse(refusal(pod, "in flight"))
	h.await("the first patch", func() bool { return h.count(patchStatus) == 1 })
	h.Refuse(Refusal{Pod: pod, Reason: "Unschedulable", Message: "replaced", NominatedNode: new("node-a")})
	h.Refuse(refusal(pod, "newest"))
	close(gate)
	h.settle()
	h.wantRefused("newest", "node-a")
	h.wantCount(patchStatus, 2)

	h.Refuse(refusal(pod, "leaves it"))
	h.settle()
	h.wantRefused("leaves it", "node-a")
	h.Refuse(Refusal{Pod: pod, Reason: "Unschedulable", Message: "leaves it", NominatedNode: new("")})
	h.settle()
	h.wantRefused("leaves it", "")
}

func TestRefusalNeverLandsOnAPodThatMovedOn(t *testing.T) {
	for name, meanwhile := range map[string]func(*harness, *corev1.Pod){
		"bound by us":     func(h *harness, pod *corev1.Pod) { must(h.t, h.bind(pod)()) },
		"bound by others": func(h *harness, _ *corev1.Pod) { h.bindBehindItsBack("web", "node-b") },
		"recreated":       func(h *harness, _ *corev1.Pod) { h.deletePod("web"); h.createPod("web") },
	} {
		t.Run(name, func(t *testing.T) {
			gate := make(chan struct{})
			h := newHarness(t, map[string]fault{patchStatus: until(gate)})
			pod := h.createPod("web")
			h.Refuse(refusal(pod, "full"))
			h.await("the patch", func() bool { return h.count(patchStatus) == 1 })
			meanwhile(h, pod)
			version := h.pod("web").ResourceVersion
			close(gate)
			h.stop()
			if got := h.pod("web"); got.ResourceVersion != version {
				t.Errorf("the pod was changed: %v", got.Status)
			}
			for _, event := range h.listEvents() {
				if event.Reason != "Scheduled" {
					t.Errorf("got an event %s", event.Reason)
				}
			}
			if len(h.refusals.pods) != 0 {
				t.Errorf("still kept: %v", h.refusals.pods)
			}
		})
	}
}

func TestRefuseRetries(t *testing.T) {
	for name, f := range map[string]fault{"500": answer(500), "429": answer(429), "403": answer(403), "lost request": disconnect, "lost reply": applied(disconnect)} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, map[string]fault{patchStatus: first(3, f), getPod: first(2, disconnect)})
			h.Refuse(refusal(h.createPod("web"), "full"))
			h.stop()
			h.wantRefused("full", "")
			if series := h.onlyEvent().Series; series != nil {
				t.Errorf("retries were counted as repeats: %v", series)
			}
		})
	}
}

func TestRefusalUndoesAPatchWhoseReplyWasLost(t *testing.T) {
	faults := map[string]fault{}
	h := newHarness(t, faults)
	pod := h.createPod("web")
	faults[patchStatus] = func(n int, request *http.Request, send sender) (*http.Response, error) {
		if n != 2 {
			return send(request)
		}
		h.Refuse(refusal(pod, "a"))
		return applied(disconnect)(n, request, send)
	}
	h.Refuse(refusal(pod, "a"))
	h.settle()
	h.Refuse(refusal(pod, "b"))
	h.settle()
	h.wantRefused("a", "")
}

func TestForgetEndsRetries(t *testing.T) {
	h := newHarness(t, map[string]fault{patchStatus: answer(500)})
	pod := h.createPod("web")
	h.Refuse(refusal(pod, "full"))
	h.await("a retry", func() bool { return h.count(patchStatus) > 1 })
	h.Forget(pod.UID)
	h.settle()
	h.wantCount(postEvent, 0)
}

func TestForbiddenStatusStillGetsItsEvent(t *testing.T) {
	h := newHarness(t, map[string]fault{patchStatus: answer(403)})
	h.Refuse(refusal(h.createPod("web"), "full"))
	h.stop()
	h.wantCount(patchStatus, deniedAttempts)
	if note := h.onlyEvent().Note; note != "full" {
		t.Errorf("got note %q", note)
	}
}

func TestStuckReportsDoNotDelayBinds(t *testing.T) {
	h := newHarness(t, map[string]fault{patchStatus: until(nil), postEvent: until(nil)})
	for i := range 5000 {
		h.Refuse(refusal(h.unsavedPod(i), "full"))
		h.Event(h.unsavedPod(i), nil, "ours", "Normal", "Noted", "Test", "")
	}
	must(t, h.bind(h.createPod("web"))())
	if got := h.count(patchStatus); got > refusalWorkers {
		t.Errorf("the bind finished after %d patches, want it not to wait for any", got)
	}
}

func (h *harness) unsavedPod(i int) *corev1.Pod {
	name := fmt.Sprint("pod-", i)
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: h.namespace, Name: name, UID: types.UID(name)}}
}
