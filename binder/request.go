package binder

import (
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// deniedAttempts is how often a write that must not be dropped is sent in spite of a 403.
// A restarting API server gives that answer until it has read its roles.
const deniedAttempts = 8

// maxRetryAfter is the longest Retry-After that is honoured in full.
const maxRetryAfter = 10 * time.Minute

// send makes one attempt at a request. Unlike the typed clients it leaves the
// reply undecoded, and it leaves retries to the pools, where waiting holds no
// worker. The time-out starts after client-side throttling, and the server
// enforces it too.
func (t *timing) send(ctx context.Context, request *rest.Request) rest.Result {
	return request.UseProtobufAsDefault().MaxRetries(0).Timeout(t.request).Do(ctx)
}

// backoff returns the wait after a job's given number of failures, of which err is the latest.
func (t *timing) backoff(failures int, err error) time.Duration {
	doublings := min(max(failures-1, 0), 16)
	delay := min(t.retry<<doublings, t.maxRetry)
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		retryAfter := min(time.Duration(seconds)*time.Second, maxRetryAfter)
		delay = max(delay, retryAfter)
	}
	return wait.Jitter(delay, 0.2)
}

// toldToWait reports whether the server is shedding load and has said when to come back. Giving
// up on such a write would only bring it back sooner, with the pod's next attempt.
func toldToWait(err error) bool {
	_, hasDelay := apierrors.SuggestsClientDelay(err)
	return hasDelay && apierrors.IsTooManyRequests(err)
}

// readPod returns the server's current pod of the same name as pod.
func (t *timing) readPod(ctx context.Context, client rest.Interface, pod *corev1.Pod) (*corev1.Pod, error) {
	current := &corev1.Pod{}
	return current, t.send(ctx, onPod(client.Get(), pod)).Into(current)
}

func onPod(request *rest.Request, pod *corev1.Pod) *rest.Request {
	return request.Namespace(pod.Namespace).Resource("pods").Name(pod.Name)
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// uncertain reports whether a write that returned err may have taken effect.
func uncertain(err error) bool {
	if err == nil {
		return false
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return true
	}
	code := status.Status().Code
	return code >= http.StatusInternalServerError || code == http.StatusRequestTimeout
}

// transient reports whether the same request could succeed later. A restarting
// API server answers 401 until its authenticators are ready.
func transient(err error) bool {
	return uncertain(err) || apierrors.IsTooManyRequests(err) || apierrors.IsUnauthorized(err)
}
