// Package replay plays a cluster's history on the real scheduling loop, with a clock
// that jumps, and measures how long pods wait and how full the nodes are.
package replay

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/recording"
)

// History is what happens to a cluster whichever scheduler it has. Playing it does not change it.
type History struct {
	start time.Time
	end   time.Time // the least time up to which utilisation is measured
	first []runtime.Object
	// events are in no order, but those of one time happen in the order that they have here.
	events []event
	pods   int // how many of first and of the created pods need a node
	// stops is how long pods were seen to take from their deletion until they were gone.
	stops map[types.UID]time.Duration
	// completions is how many more pods each Job makes than are in the history. A recorded Job makes none.
	completions map[types.UID]int
}

// event has one of create, packed, edit, remove and feed.
type event struct {
	at                   time.Time
	create, edit, remove runtime.Object
	feed                 *recording.FeedChange
	// ifRestarted limits remove to a pod that has started over.
	ifRestarted bool
	// packed is a pod to create, as protobuf. That is a tenth of its size, and nothing for the garbage collector
	// to read.
	packed []byte
}

func (e *event) pack() {
	if pod, isPod := e.create.(*corev1.Pod); isPod {
		e.packed, _ = pod.Marshal() // generated code that cannot fail
		e.create = nil
	}
}

// created returns the object that the event creates, or nil.
func (e *event) created() runtime.Object {
	if e.packed == nil {
		return e.create
	}
	pod := &corev1.Pod{}
	_ = pod.Unmarshal(e.packed) // what Marshal gave
	if pod.CreationTimestamp.Unix() == e.at.Unix() {
		pod.CreationTimestamp.Time = e.at // with the fraction of the second
	}
	return pod
}

func metaOf(object runtime.Object) metav1.Object { return object.(metav1.Object) }

// FirstArrival returns when the first pod that needs a node is created. It is zero if none says.
func FirstArrival(objects []runtime.Object) (first time.Time) {
	inheritCreation(objects)
	for _, object := range objects {
		pod, _ := object.(*corev1.Pod)
		if !memcluster.Waits(pod) || pod.CreationTimestamp.IsZero() {
			continue
		}
		if created := pod.CreationTimestamp.Time; first.IsZero() || created.Before(first) {
			first = created
		}
	}
	return first
}

// NewHistory returns one in which nothing happens yet.
func NewHistory(start time.Time) *History {
	return &History{start: start, completions: map[types.UID]int{}}
}

// Add takes over objects. Each appears at its creationTimestamp, or at the start if it has none or an earlier one.
func (h *History) Add(objects []runtime.Object) error {
	inheritCreation(objects)
	h.countCompletions(objects)
	for _, object := range objects {
		meta := metaOf(object)
		if pod, isPod := object.(*corev1.Pod); isPod {
			if _, _, err := memcluster.RunsFor(pod); err != nil {
				return fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
			}
			if memcluster.Waits(pod) {
				h.pods++
			}
		}
		created := meta.GetCreationTimestamp().Time
		if created.IsZero() {
			meta.SetCreationTimestamp(metav1.NewTime(h.start))
		}
		if created.After(h.start) {
			h.events = append(h.events, event{at: created, create: object})
			h.events[len(h.events)-1].pack()
		} else {
			h.first = append(h.first, object)
		}
	}
	return nil
}

func (h *History) countCompletions(objects []runtime.Object) {
	for _, object := range objects {
		if job, isJob := object.(*batchv1.Job); isJob && job.Spec.Completions != nil {
			if _, recorded := h.completions[job.UID]; !recorded {
				h.completions[job.UID] = int(*job.Spec.Completions - job.Status.Succeeded)
			}
		}
	}
	for _, object := range objects {
		if pod, isPod := object.(*corev1.Pod); isPod && !evaluator.Finished(pod) {
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && h.completions[owner.UID] > 0 {
				h.completions[owner.UID]--
			}
		}
	}
}

// inheritCreation gives an object with no creationTimestamp its controller's, so that a Job's pods arrive with the Job.
// An object comes after its controller if it was made from that one's template.
func inheritCreation(objects []runtime.Object) {
	undated := func(object runtime.Object) bool {
		return metaOf(object).GetCreationTimestamp().Time.IsZero() && len(metaOf(object).GetOwnerReferences()) > 0
	}
	if !slices.ContainsFunc(objects, undated) {
		return
	}
	created := make(map[types.UID]metav1.Time, len(objects))
	for _, object := range objects {
		meta := metaOf(object)
		if owner := metav1.GetControllerOfNoCopy(meta); owner != nil && undated(object) {
			meta.SetCreationTimestamp(created[owner.UID])
		}
		created[meta.GetUID()] = meta.GetCreationTimestamp()
	}
}

// linger says how long a terminating pod keeps its room. Nearly every pod has the default grace period
// and stops at once when told to. One that has chosen another period is taken to need it.
func (h *History) linger(pod *corev1.Pod, grace time.Duration) time.Duration {
	if seen, known := h.stops[memcluster.FirstUID(pod.UID)]; known {
		return seen
	}
	if grace == corev1.DefaultTerminationGracePeriodSeconds*time.Second {
		return 0
	}
	return grace
}
