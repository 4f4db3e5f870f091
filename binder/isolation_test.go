package binder

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestHangingBindsHoldUpNoOtherNamespace(t *testing.T) {
	var hanging atomic.Int32
	hangIfGuarded := func(n int, request *http.Request, send sender) (*http.Response, error) {
		if !strings.Contains(request.URL.Path, "/namespaces/guarded/") {
			return send(request)
		}
		hanging.Add(1)
		return until(nil)(n, request, send)
	}
	h := newHarness(t, map[string]fault{postBinding: hangIfGuarded}, func(b *Binder) { b.timing.request = time.Hour })
	var stuck []func() error
	for i := range 5 * defaultWorkers {
		pod := h.unsavedPod(i)
		pod.Namespace = "guarded"
		stuck = append(stuck, h.bind(pod))
	}
	h.await("every worker to hang", func() bool { return hanging.Load() >= defaultWorkers })
	for i := range 3 {
		must(t, h.bind(h.createPod(fmt.Sprint("web-", i)))())
	}
	if got := hanging.Load(); got != defaultWorkers {
		t.Errorf("%d requests hang, want %d", got, defaultWorkers)
	}
	h.Abort()
	for _, answer := range stuck {
		if err := answer(); !errors.Is(err, ErrStopped) {
			t.Errorf("got %v, want ErrStopped", err)
		}
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	waits := timing{retry: 100 * time.Millisecond, maxRetry: 5 * time.Second}
	for seconds, want := range map[int]time.Duration{0: 5 * time.Second, 30: 30 * time.Second, 86400: maxRetryAfter} {
		got := waits.backoff(20, apierrors.NewTooManyRequests("busy", seconds))
		if got < want || got > want+want/5 {
			t.Errorf("after Retry-After: %d the wait is %v, want %v and at most a fifth more", seconds, got, want)
		}
	}
}
