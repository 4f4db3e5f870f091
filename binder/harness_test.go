package binder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const patience = 30 * time.Second

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	var err error
	if plane, err = controlplane.Start(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer plane.Stop()
	m.Run()
}

// Kinds of request, as the harness counts them.
const (
	postBinding = "POST binding"
	patchStatus = "PATCH status"
	getPod      = "GET pod"
	postEvent   = "POST event"
	patchEvent  = "PATCH event"
)

// A fault answers the nth request of its kind, counting from 1. Calling send passes it to the server.
type fault func(n int, request *http.Request, send sender) (*http.Response, error)

type sender func(*http.Request) (*http.Response, error)

func (s sender) RoundTrip(request *http.Request) (*http.Response, error) { return s(request) }

// first applies f to the first count requests.
func first(count int, f fault) fault {
	return func(n int, request *http.Request, send sender) (*http.Response, error) {
		if n <= count {
			return f(n, request, send)
		}
		return send(request)
	}
}

func answer(code int) fault {
	return func(int, *http.Request, sender) (*http.Response, error) {
		return &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("injected"))}, nil
	}
}

// applied lets the server act, and then answers with f.
func applied(f fault) fault {
	return func(n int, request *http.Request, send sender) (*http.Response, error) {
		if response, err := send(request); err == nil {
			_ = response.Body.Close()
		}
		return f(n, request, send)
	}
}

func disconnect(int, *http.Request, sender) (*http.Response, error) {
	return nil, errors.New("injected: connection lost")
}

// until holds requests back while gate is open. A nil gate holds them for good.
func until(gate <-chan struct{}) fault {
	return func(_ int, request *http.Request, send sender) (*http.Response, error) {
		select {
		case <-gate:
			return send(request)
		case <-request.Context().Done():
			return nil, request.Context().Err()
		}
	}
}

// harness is a Binder with a namespace of its own and faults in its connection.
type harness struct {
	*Binder
	t         *testing.T
	namespace string
	faults    map[string]fault
	stop      func() // ends Run's context and waits for it

	mu     sync.Mutex
	counts map[string]int
}

func newHarness(t *testing.T, faults map[string]fault, tune ...func(*Binder)) *harness {
	t.Helper()
	namespace, err := plane.Client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	must(t, err)
	h := &harness{t: t, namespace: namespace.Name, faults: faults, counts: map[string]int{}}
	config := rest.CopyConfig(plane.Config)
	config.Wrap(h.intercept)
	h.Binder = New(kubernetes.NewForConfigOrDie(config), Options{Instance: "test-instance"})
	h.timing.retry, h.timing.maxRetry, h.timing.flush = time.Millisecond, 10*time.Millisecond, patience
	for _, f := range tune {
		f(h.Binder)
	}

	before := goleak.IgnoreCurrent()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := h.Run(ctx); err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	h.stop = func() { cancel(); running.Wait() }
	t.Cleanup(func() {
		h.Abort()
		h.stop()
		goleak.VerifyNone(t, before)
	})
	return h
}

func (h *harness) intercept(next http.RoundTripper) http.RoundTripper {
	return sender(func(request *http.Request) (*http.Response, error) {
		resource := "pod"
		for _, name := range []string{"binding", "status", "event"} {
			if strings.Contains(request.URL.Path, "/"+name) {
				resource = name
			}
		}
		kind := request.Method + " " + resource
		h.mu.Lock()
		h.counts[kind]++
		n := h.counts[kind]
		h.mu.Unlock()
		if f := h.faults[kind]; f != nil {
			return f(n, request, next.RoundTrip)
		}
		return next.RoundTrip(request)
	})
}

func (h *harness) count(kind string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.counts[kind]
}

func (h *harness) wantCount(kind string, want int) {
	h.t.Helper()
	if got := h.count(kind); got != want {
		h.t.Errorf("%s: got %d requests, want %d", kind, got, want)
	}
}

func (h *harness) await(what string, happened func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (h *harness) settle() {
	h.t.Helper()
	h.await("all writes", func() bool { return h.Backlog()+h.refusals.queue.size()+h.events.queue.size() == 0 })
}

func (h *harness) createPod(name string) *corev1.Pod {
	h.t.Helper()
	pod, err := plane.Client.CoreV1().Pods(h.namespace).Create(h.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{SchedulerName: "ours", Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	must(h.t, err)
	return pod
}

func (h *harness) pod(name string) *corev1.Pod {
	h.t.Helper()
	pod, err := plane.Client.CoreV1().Pods(h.namespace).Get(h.t.Context(), name, metav1.GetOptions{})
	must(h.t, err)
	return pod
}

func (h *harness) deletePod(name string) {
	h.t.Helper()
	must(h.t, plane.Client.CoreV1().Pods(h.namespace).Delete(h.t.Context(), name, *metav1.NewDeleteOptions(0)))
}

func (h *harness) bindBehindItsBack(name, node string) {
	h.t.Helper()
	must(h.t, plane.Client.CoreV1().Pods(h.namespace).Bind(h.t.Context(),
		&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: node}}, metav1.CreateOptions{}))
}

func (h *harness) listEvents() []eventsv1.Event {
	h.t.Helper()
	list, err := plane.Client.EventsV1().Events(h.namespace).List(h.t.Context(), metav1.ListOptions{})
	must(h.t, err)
	return list.Items
}

func (h *harness) onlyEvent() eventsv1.Event {
	h.t.Helper()
	events := h.listEvents()
	if len(events) != 1 {
		h.t.Fatalf("got %d events, want 1: %v", len(events), events)
	}
	return events[0]
}

// bind returns a function that waits for the answer.
func (h *harness) bind(pod *corev1.Pod) func() error {
	result := make(chan error, 1)
	var once sync.Mutex
	h.Bind(Binding{Pod: pod, Node: "node-a", Annotations: map[string]string{"revision": "r1"}}, func(err error) {
		if !once.TryLock() {
			h.t.Error("done was called twice")
			return
		}
		result <- err
	})
	return func() error {
		h.await("the bind's answer", func() bool { return len(result) > 0 })
		return <-result
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
