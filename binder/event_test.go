package binder

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (h *harness) wantSeries(count int32) {
	h.t.Helper()
	h.await("the series", func() bool {
		events := h.listEvents()
		return len(events) == 1 && events[0].Series != nil && events[0].Series.Count == count
	})
}

func TestRepeatsBecomeASeries(t *testing.T) {
	h := newHarness(t, nil)
	pod := h.createPod("web")
	repeat := func(times int) {
		for range times {
			h.Event(pod, nil, "ours", "Warning", "Noted", "Test", "again")
		}
		h.settle()
	}
	repeat(1)
	repeat(1)
	h.wantSeries(2)
	repeat(100)
	h.wantCount(patchEvent, 1)
	h.events.flush()
	h.wantSeries(102)

	must(t, plane.Client.EventsV1().Events(h.namespace).Delete(t.Context(), h.onlyEvent().Name, metav1.DeleteOptions{}))
	repeat(1)
	h.stop()
	h.wantSeries(103)
}

func TestSeriesIsUpdatedWithoutFurtherRepeats(t *testing.T) {
	h := newHarness(t, nil, func(b *Binder) { b.timing.series = 10 * time.Millisecond })
	for range 5 {
		h.Event(h.unsavedPod(0), nil, "ours", "Warning", "Noted", "Test", "again")
		h.settle()
	}
	h.wantSeries(5)
}

func TestEventIsWrittenOnceDespiteFaults(t *testing.T) {
	h := newHarness(t, map[string]fault{postEvent: first(2, applied(disconnect))})
	h.Event(h.unsavedPod(0), nil, "ours", "Normal", "Noted", "Test", "once")
	h.stop()
	if e := h.onlyEvent(); e.Series != nil {
		t.Errorf("got a series: %v", e.Series)
	}
	h.wantCount(postEvent, 3)
}

func TestEventsAboutOtherKindsAndAwkwardNames(t *testing.T) {
	h := newHarness(t, nil)
	long := h.createPod(strings.Repeat("a", maxNameBase-1) + ".b" + strings.Repeat("c", 16))
	h.Event(long, nil, "ours", "Normal", "Pod", "Test", "")
	h.Event(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: h.namespace, Name: "rules"}}, long, "ours", "Normal", "ConfigMap", "Test", "")
	h.Event(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: h.namespace, Name: "system:x"}}, nil, "ours", "Normal", "Role", "Test", "")
	h.stop()
	events := h.listEvents()
	if len(events) != 3 {
		t.Errorf("got %d events, want 3", len(events))
	}
	for _, e := range events {
		if related := e.Related != nil && e.Related.UID == long.UID; e.Regarding.Kind != e.Reason || related != (e.Reason == "ConfigMap") {
			t.Errorf("%s: got regarding %v and related %v", e.Reason, e.Regarding, e.Related)
		}
	}
}

func TestEventMemoryIsBounded(t *testing.T) {
	r := New(plane.Client, Options{}).events
	pods := harness{namespace: "default"}
	record := func(i int) {
		for range 3 {
			r.record(occurrence{regarding: podReference(pods.unsavedPod(i))})
		}
	}
	for i := range 3 * maxEvents { // a server that keeps up
		record(i)
		task, _ := r.queue.queue.Get()
		r.queue.begin(t.Context(), task, 1)
		task.job.pending = false
		r.queue.end(task, finished)
		r.queue.queue.Done(task)
		record(i)
	}
	for i := range 3 * maxEvents { // and one that does not
		record(-1 - i)
	}
	if r.queue.size() != maxEvents || r.recent.Len() != maxEvents || len(r.held) != maxEvents || r.dropped == 0 {
		t.Errorf("got %d queued, %d remembered, %d held and %d dropped", r.queue.size(), r.recent.Len(), len(r.held), r.dropped)
	}
}

func TestCut(t *testing.T) {
	for text, want := range map[string]string{
		"0123456789":  "0123456789",
		"01234567890": "012345 ...",
		"0123世界世界":    "0123 ...",
		"a\xffb":      "a\uFFFDb",
	} {
		if got := cut(text, 10); got != want {
			t.Errorf("cut(%q): got %q, want %q", text, got, want)
		}
	}
}
