package binder

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestBindCostsTwoRequests(t *testing.T) {
	h := newHarness(t, nil)
	pod := h.createPod("web")
	must(t, h.bind(pod)())
	h.stop()

	if got := h.pod("web"); got.Spec.NodeName != "node-a" || got.Annotations["revision"] != "r1" {
		t.Errorf("got node %q and annotations %v", got.Spec.NodeName, got.Annotations)
	}
	e := h.onlyEvent()
	got := fmt.Sprintln(e.Type, e.Reason, e.Action, e.ReportingController, e.ReportingInstance, e.Regarding.Kind, e.Regarding.UID, e.Note)
	if want := fmt.Sprintf("Normal Scheduled Binding ours test-instance Pod %s Successfully assigned %s/web to node-a\n", pod.UID, h.namespace); got != want {
		t.Errorf("event:\n got %swant %s", got, want)
	}
	if len(h.counts) != 2 || h.count(postBinding) != 1 || h.count(postEvent) != 1 {
		t.Errorf("got requests %v, want one binding and one event", h.counts)
	}
}

func TestBindSucceedsDespiteFaults(t *testing.T) {
	for name, faults := range map[string]map[string]fault{
		"lost request":                {postBinding: first(2, disconnect)},
		"lost reply":                  {postBinding: first(1, applied(disconnect))},
		"every reply lost":            {postBinding: applied(disconnect)},
		"500 after success":           {postBinding: first(1, applied(answer(500)))},
		"throttled":                   {postBinding: first(3, answer(429))},
		"long outage":                 {postBinding: first(3*bindAttempts, disconnect), getPod: disconnect},
		"reads fail a while":          {postBinding: first(1, applied(disconnect)), getPod: first(2*bindAttempts, answer(503))},
		"reads are forbidden a while": {postBinding: first(1, applied(disconnect)), getPod: first(3, answer(403))},
		"lost reply, then forbidden": {postBinding: func(n int, request *http.Request, send sender) (*http.Response, error) {
			if n == 1 {
				return applied(disconnect)(n, request, send)
			}
			return answer(403)(n, request, send)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, faults)
			must(t, h.bind(h.createPod("web"))())
			h.stop()
			if node := h.pod("web").Spec.NodeName; node != "node-a" || h.onlyEvent().Reason != "Scheduled" {
				t.Errorf("got node %q and event %v", node, h.onlyEvent())
			}
		})
	}
}

func TestBindThatTimesOutMayHaveSucceeded(t *testing.T) {
	h := newHarness(t, map[string]fault{postBinding: first(1, applied(until(nil)))}, func(b *Binder) { b.timing.request = time.Second })
	must(t, h.bind(h.createPod("web"))())
	if node := h.pod("web").Spec.NodeName; node != "node-a" {
		t.Errorf("got node %q", node)
	}
}

func TestBindFails(t *testing.T) {
	for name, test := range map[string]struct {
		fault  fault
		before func(h *harness)
		want   func(error) bool
	}{
		"deleted":         {before: func(h *harness) { h.deletePod("web") }, want: apierrors.IsNotFound},
		"bound elsewhere": {before: func(h *harness) { h.bindBehindItsBack("web", "node-b") }, want: apierrors.IsConflict},
		"recreated":       {before: func(h *harness) { h.deletePod("web"); h.createPod("web") }, want: apierrors.IsConflict},
		"recreated on the same node": {
			before: func(h *harness) { h.deletePod("web"); h.createPod("web"); h.bindBehindItsBack("web", "node-a") },
			want:   apierrors.IsConflict,
		},
		"forbidden":  {fault: answer(403), want: apierrors.IsForbidden},
		"always 500": {fault: answer(500), want: apierrors.IsInternalError},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, map[string]fault{postBinding: test.fault})
			pod := h.createPod("web")
			if test.before != nil {
				test.before(h)
			}
			if err := h.bind(pod)(); !test.want(err) {
				t.Errorf("got the wrong answer: %v", err)
			}
			h.stop()
			h.wantCount(postEvent, 0)
		})
	}
}

func TestWaitingRetryHoldsNoWorker(t *testing.T) {
	h := newHarness(t, map[string]fault{postBinding: first(1, answer(500))}, func(b *Binder) {
		b.workers, b.timing.retry, b.timing.maxRetry = 1, time.Hour, time.Hour
	})
	waiting := h.bind(h.createPod("unlucky"))
	must(t, h.bind(h.createPod("web"))())
	h.Abort()
	if err := waiting(); !errors.Is(err, ErrStopped) {
		t.Errorf("got %v, want ErrStopped", err)
	}
}

// blockedBinds returns a harness with two binds in flight and three queued.
func blockedBinds(t *testing.T, gate chan struct{}, drain time.Duration) (*harness, []func() error) {
	h := newHarness(t, map[string]fault{postBinding: until(gate)}, func(b *Binder) { b.workers, b.timing.drain = 2, drain })
	var answers []func() error
	for i := range 5 {
		answers = append(answers, h.bind(h.createPod(fmt.Sprint("web-", i))))
	}
	h.await("two binds", func() bool { return h.count(postBinding) >= 2 })
	h.wantCount(postBinding, 2)
	if got := h.Backlog(); got != 5 {
		t.Errorf("got a backlog of %d, want 5", got)
	}
	return h, answers
}

func TestShutdownDrains(t *testing.T) {
	gate := make(chan struct{})
	h, answers := blockedBinds(t, gate, patience)
	go h.stop()
	h.await("the drain to start", func() bool {
		h.binds.mu.Lock()
		defer h.binds.mu.Unlock()
		return h.binds.closed
	})
	if err := h.bind(h.createPod("late"))(); !errors.Is(err, ErrStopped) {
		t.Errorf("a late bind: got %v, want ErrStopped", err)
	}
	close(gate)
	h.stop()
	for _, answer := range answers {
		must(t, answer())
	}
	if events := len(h.listEvents()); events != 5 || h.Backlog() != 0 {
		t.Errorf("got %d events and a backlog of %d, want 5 and 0", events, h.Backlog())
	}
}

func TestUnfinishedBindsAreStopped(t *testing.T) {
	for name, end := range map[string]func(*harness){
		"by Abort":              func(h *harness) { h.Abort() },
		"by the drain's ending": func(h *harness) { h.stop() },
	} {
		t.Run(name, func(t *testing.T) {
			h, answers := blockedBinds(t, nil, time.Millisecond)
			end(h)
			h.Refuse(Refusal{Pod: h.createPod("late"), Reason: "Unschedulable"})
			h.Event(h.pod("late"), nil, "ours", "Normal", "Late", "Test", "")
			for _, answer := range answers {
				if err := answer(); !errors.Is(err, ErrStopped) {
					t.Errorf("got %v, want ErrStopped", err)
				}
			}
			h.stop()
			if len(h.counts) != 1 || h.count(postBinding) != 2 {
				t.Errorf("got requests %v, want only the two binds that were in flight", h.counts)
			}
		})
	}
}
