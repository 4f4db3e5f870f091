package loop

import (
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// core is what the parts of a loop share. But for the inbox, it belongs to the loop's goroutine.
type core struct {
	opts      Options
	writer    Writer
	log       *slog.Logger
	now       func() time.Time
	workClock func() time.Time // see startStopwatch
	inbox     inbox
	report    *reporter
	nominator *nominator

	state     *evaluator.Cluster
	evaluator *evaluator.Evaluator
	queue     *queue.Queue
	policies  *evaluator.PolicySet
	// autoscaler is nil unless Options name one.
	autoscaler *autoscale.Controller

	rules uint64 // counts the changes to the policies and their feeds
	frees uint64 // counts the calls of roomFreed
	// The waker clears these.
	changed bool // something has happened that a waiting pod may care about
	freed   bool // and it may have made room
}

// roomFreed has the waiting pods rechecked before any pod that they may outrank is tried.
func (c *core) roomFreed() {
	c.changed, c.freed = true, true
	c.frees++
}

func (c *core) rulesChanged() {
	c.rules++
	c.roomFreed()
}

// then returns a callback for the Writer that runs next on the loop's goroutine.
func (c *core) then(next func(error)) func(error) {
	return func(err error) {
		c.inbox.post(func() { next(err) })
	}
}

// abandon gives a pod's room back after an error, and retries the pod unless it is bound or gone.
func (c *core) abandon(pod *corev1.Pod, err error) {
	c.state.Forget(pod.UID)
	c.roomFreed()
	switch item := c.queue.Get(pod.UID); {
	case item == nil, errors.Is(err, binder.ErrStopped):
	case errors.Is(err, errRoomTaken):
		c.queue.Activate(item, "RoomTaken")
	default:
		c.log.Warn("Cannot schedule a pod; will retry", "pod", nameOf(pod), "error", err)
		c.report.tell(item, corev1.PodReasonSchedulerError, err.Error())
		c.queue.Retry(item)
	}
}

// refuses reports whether the filters would now refuse a pod the node that it has been given.
func (c *core) refuses(ctx context.Context, pod *corev1.Pod, node string) bool {
	without := evaluator.NewWhatIf(c.state)
	defer without.Close()
	without.Remove(pod.UID)
	review, _ := c.evaluator.Review(ctx, pod, node)
	return len(review.Denials) > 0
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
