package binder

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// maxMessage is the API's limit for the message of a standard condition.
const maxMessage = 32 * 1024

// errNotPending means that the pod was bound, deleted or recreated.
var errNotPending = errors.New("the pod is no longer pending")

// Refusal says why a pod stays pending.
type Refusal struct {
	Pod *corev1.Pod
	// Reason is Unschedulable or SchedulerError. Message is cut to 32 KiB.
	Reason, Message string
	// NominatedNode sets status.nominatedNodeName. "" clears it, and nil leaves it.
	NominatedNode *string
}

// Refuse sets the pod's condition PodScheduled=False, if that changes anything,
// and records a FailedScheduling event. A refusal replaces one of the same pod
// that is not yet written, keeping its nomination if it has none of its own.
// It never lands on a pod that has since been bound or recreated. Transient
// errors are retried until Bind or Forget is called for the pod.
func (b *Binder) Refuse(refusal Refusal) {
	refusal.Message = cut(refusal.Message, maxMessage)
	b.refusals.add(&refusal)
}

// Forget drops what is kept about a pod, including a refusal not yet written.
// Call it when a pod that was refused is deleted, or bound by someone else.
// It also cancels the pod's evictions that have not begun, unless Bind was called for it.
func (b *Binder) Forget(uid types.UID) {
	b.refusals.forget(uid)
	b.preemptors.settle(uid, true)
}

// refusedPod is in the queue at most once, which orders the writes about it.
type refusedPod struct {
	// Guarded by refuser.mu.
	next   *Refusal // the newest refusal, until it is written or forgotten
	queued bool

	// Owned by the worker that has the job.
	known    podStatus // as of our last read or write
	stale    bool      // the server may hold something newer than known
	failures int
	denials  int // those of the failures that were a 403
}

type refuser struct {
	client rest.Interface
	events *recorder
	timing *timing
	log    *slog.Logger
	queue  *pool[*refusedPod]

	mu   sync.Mutex // guards pods
	pods map[types.UID]*refusedPod
}

func newRefuser(client rest.Interface, events *recorder, t *timing, log *slog.Logger) *refuser {
	return &refuser{client: client, events: events, timing: t, log: log, queue: newPool[*refusedPod](), pods: map[types.UID]*refusedPod{}}
}

func (r *refuser) add(refusal *Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod := r.pods[refusal.Pod.UID]
	if pod == nil {
		pod = &refusedPod{}
		r.pods[refusal.Pod.UID] = pod
	}
	if pod.next != nil {
		refusal.NominatedNode = cmp.Or(refusal.NominatedNode, pod.next.NominatedNode)
	}
	pod.next = refusal
	if !pod.queued {
		pod.queued = r.queue.add(refusal.Pod.Namespace, pod)
	}
}

func (r *refuser) forget(uid types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pod := r.pods[uid]; pod != nil {
		pod.next = nil
		delete(r.pods, uid)
	}
}

// advance marks written as done with and returns the refusal to write next.
// If there is none, the pod leaves the queue.
func (r *refuser) advance(pod *refusedPod, written *Refusal) *Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pod.next == written {
		pod.next = nil
	}
	pod.queued = pod.next != nil
	return pod.next
}

func (r *refuser) try(ctx context.Context, pod *refusedPod) time.Duration {
	for refusal := r.advance(pod, nil); refusal != nil; refusal = r.advance(pod, refusal) {
		err := r.write(ctx, pod, refusal)
		if apierrors.IsForbidden(err) {
			pod.denials++
		}
		switch {
		case ctx.Err() != nil:
			return finished
		case errors.Is(err, errNotPending) || apierrors.IsNotFound(err):
			r.forget(refusal.Pod.UID)
			continue
		case transient(err), apierrors.IsConflict(err), apierrors.IsForbidden(err) && pod.denials < deniedAttempts:
			pod.failures++
			r.log.Debug("Status update will be retried", "pod", podName(refusal.Pod), "err", err)
			return r.timing.backoff(pod.failures, err)
		case err != nil:
			r.log.Error("Cannot update the pod's status", "pod", podName(refusal.Pod), "err", err)
		}
		pod.failures = 0
		pod.denials = 0
		r.events.record(occurrence{
			regarding: podReference(refusal.Pod), controller: schedulerName(refusal.Pod),
			eventType: corev1.EventTypeWarning, reason: "FailedScheduling", action: "Scheduling", note: refusal.Message,
		})
	}
	return finished
}

// write patches the status. If our copy of the pod turns out to be old, it
// reads the pod and tries once more.
func (r *refuser) write(ctx context.Context, pod *refusedPod, refusal *Refusal) error {
	if !pod.stale {
		if given := statusOf(refusal.Pod); !given.olderThan(pod.known) {
			pod.known = given
		}
		err := r.patch(ctx, pod, refusal)
		if !apierrors.IsConflict(err) && !apierrors.IsInvalid(err) {
			return err
		}
	}
	current, err := r.timing.readPod(ctx, r.client, refusal.Pod)
	if err != nil {
		return err
	}
	if current.UID != refusal.Pod.UID {
		return errNotPending
	}
	pod.known = statusOf(current)
	pod.stale = false
	return r.patch(ctx, pod, refusal)
}

func (r *refuser) patch(ctx context.Context, pod *refusedPod, refusal *Refusal) error {
	if pod.known.bound {
		return errNotPending
	}
	if pod.known.shows(refusal) {
		return nil
	}
	body, err := pod.known.patchFor(refusal)
	if err != nil {
		return err
	}
	var patched corev1.Pod
	request := onPod(r.client.Patch(types.StrategicMergePatchType), refusal.Pod).SubResource("status").Body(body)
	if err := r.timing.send(ctx, request).Into(&patched); err != nil {
		pod.stale = true
		return err
	}
	pod.known = statusOf(&patched)
	return nil
}
