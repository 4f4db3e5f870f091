package loop

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// autoscaleHost implements autoscale.Host.
type autoscaleHost struct{ *core }

func (h autoscaleHost) State() *evaluator.Cluster                { return h.state }
func (h autoscaleHost) Evaluator() *evaluator.Evaluator          { return h.evaluator }
func (h autoscaleHost) Policies() (*evaluator.PolicySet, uint64) { return h.policies, h.rules }
func (h autoscaleHost) Trying() bool                             { return h.queue.Count(queue.Active) > 0 }
func (h autoscaleHost) PolicyTime() time.Time                    { return h.opts.Evaluator.Now() }
func (h autoscaleHost) Now() time.Time                           { return h.now() }
func (h autoscaleHost) Then(next func(error)) func(error)        { return h.then(next) }

func (h autoscaleHost) Serves(pod *corev1.Pod) bool {
	return len(h.opts.Names) == 0 || slices.Contains(h.opts.Names, pod.Spec.SchedulerName)
}

func (h autoscaleHost) Timed(work func(elapsed func() time.Duration)) time.Duration {
	watch := startStopwatch(h.workClock)
	work(watch.elapsed)
	return watch.stop()
}

func (h autoscaleHost) Waiting() (all []evaluator.WaitingPods) {
	for _, group := range h.queue.Waiting() {
		var waiting evaluator.WaitingPods
		switch record := group.Record.(type) {
		case *waitingGang:
			if waiting.Gang = true; record.reason == ReasonWaitingForMembers {
				continue
			}
		case *waitingPods:
			if record.wait.Failed() {
				continue
			}
		}
		for _, item := range group.All() {
			if h.state.Placed(item.Pod.UID) == nil {
				waiting.Pods = append(waiting.Pods, item.Pod)
			}
		}
		if len(waiting.Pods) > 0 {
			all = append(all, waiting)
		}
	}
	return all
}

func (h autoscaleHost) Retell(pod types.UID) {
	if item := h.queue.Get(pod); item != nil && item.Told != "" {
		h.report.tell(item, item.ToldReason, item.Told)
	}
}

// hiddenNote is the event of a pod that only custom filters refuse, if no autoscaler is named.
const hiddenNote = "Only custom policies refuse this pod, so an autoscaler thinks that it fits and adds no node. " +
	"If the cluster has one, start the scheduler with --autoscaler."

// noteHidden records that event, if the pod's message is news. Call it before tell.
func (r *reporter) noteHidden(item *queue.Item, wait *evaluator.Wait) {
	if r.autoscaler == nil && wait != nil && wait.OnlyCustom() && item.Told != wait.Message() {
		r.event(item.Pod, corev1.EventTypeNormal, "HiddenFromAutoscaler", hiddenNote)
	}
}
