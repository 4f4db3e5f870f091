package binder

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// bindAttempts is how often a bind is sent before a pod that is still unbound counts as a failure.
const bindAttempts = 6

// Binding assigns a pod to a node.
type Binding struct {
	Pod  *corev1.Pod
	Node string
	// Annotations reach the pod in the same request.
	Annotations map[string]string
}

type bindJob struct {
	Binding
	done     func(error)
	failures int
	inDoubt  bool // an attempt may have succeeded without our hearing of it
}

// Bind binds the pod with binding.Pod's UID, records a Scheduled event, and
// drops any queued refusal of that pod.
//
// It calls done exactly once, on another goroutine; done must not block. The
// error is nil if the pod is on the node, whichever request put it there.
// After a lost reply, a time-out or a server error, Bind tries again, and
// reports failure only when it has read the pod and found it not on the node.
// While the API server is unreachable it keeps trying.
func (b *Binder) Bind(binding Binding, done func(error)) {
	b.placed(binding.Pod.UID)
	job := &bindJob{Binding: binding, done: done}
	if !b.binds.add(binding.Pod.Namespace, job) {
		go b.finishBind(job, ErrStopped)
	}
}

// Backlog returns the number of binds accepted and not finished. Bind queues
// without limit, so callers should pause while it is high. Binds that wait for a retry count too.
func (b *Binder) Backlog() int { return b.binds.size() }

func (b *Binder) tryBind(ctx context.Context, job *bindJob) time.Duration {
	err := b.postBinding(ctx, job.Binding)
	if err != nil && ctx.Err() == nil {
		job.failures++
		job.inDoubt = job.inDoubt || uncertain(err)
		switch b.outcome(ctx, job, err) {
		case bound:
			err = nil
		case unsettled:
			b.log.Debug("Bind will be retried", "pod", podName(job.Pod), "node", job.Node, "err", err)
			return b.timing.backoff(job.failures, err)
		case failed:
		}
	}
	if err != nil && ctx.Err() != nil {
		err = ErrStopped
	}
	b.finishBind(job, err)
	return finished
}

func (b *Binder) postBinding(ctx context.Context, binding Binding) error {
	pod := binding.Pod
	return b.timing.send(ctx, onPod(b.pods.Post(), pod).SubResource("binding").UseProtobufAsDefault().Body(&corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: binding.Annotations},
		Target:     corev1.ObjectReference{Kind: "Node", Name: binding.Node},
	})).Error()
}

type bindOutcome int

const (
	unsettled bindOutcome = iota
	bound
	failed
)

// outcome works out what became of a bind whose latest attempt returned err.
// Sending it again is the surest way, since only one binding can ever succeed:
// a read could miss a request that the server is still working on.
func (b *Binder) outcome(ctx context.Context, job *bindJob, err error) bindOutcome {
	if transient(err) && job.failures < bindAttempts || toldToWait(err) {
		return unsettled
	}
	if !job.inDoubt && !apierrors.IsConflict(err) {
		return failed
	}
	current, err := b.timing.readPod(ctx, b.pods, job.Pod)
	switch {
	case err == nil && current.UID == job.Pod.UID && current.Spec.NodeName == job.Node:
		return bound
	case transient(err):
		return unsettled
	case job.inDoubt && apierrors.IsForbidden(err): // as from a restarting server; giving the room back could overfill the node
		b.log.Warn("Cannot find out whether a bind succeeded; will retry", "pod", podName(job.Pod), "err", err)
		return unsettled
	}
	return failed
}

func (b *Binder) finishBind(job *bindJob, err error) {
	pod := job.Pod
	if err != nil {
		job.done(fmt.Errorf("bind pod %s to node %s: %w", podName(pod), job.Node, err))
		return
	}
	// A pod is scheduled once, so its event need not be remembered for a series.
	b.events.recordOnce(occurrence{
		regarding: podReference(pod), controller: schedulerName(pod),
		eventType: corev1.EventTypeNormal, reason: "Scheduled", action: "Binding",
		note: "Successfully assigned " + pod.Namespace + "/" + pod.Name + " to " + job.Node,
	})
	job.done(nil)
}
