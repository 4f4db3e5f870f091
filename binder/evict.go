package binder

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// errNotNeeded ends an eviction that had not begun when its preemptor went.
const errNotNeeded = finalError("the preemptor no longer waits for room")

// preemptors has the evictions that can still be cancelled, by preemptor.
type preemptors struct {
	mu      sync.Mutex // guards waiting, and the counts in it
	waiting map[types.UID]*evictions
}

// evictions are those of one preemptor that have not ended.
type evictions struct {
	count     int
	cancelled atomic.Bool
}

func (p *preemptors) begin(uid types.UID) *evictions {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		p.waiting = map[types.UID]*evictions{}
	}
	if p.waiting[uid] == nil {
		p.waiting[uid] = &evictions{}
	}
	p.waiting[uid].count++
	return p.waiting[uid]
}

func (p *preemptors) end(uid types.UID, e *evictions) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.count--; e.count == 0 && p.waiting[uid] == e {
		delete(p.waiting, uid)
	}
}

// settle decides a preemptor's evictions for good: those that have not begun are cancelled, or all go ahead.
func (p *preemptors) settle(uid types.UID, cancel bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.waiting[uid]; e != nil {
		e.cancelled.Store(cancel)
		delete(p.waiting, uid)
	}
}

// placed is called when a pod gets its node. Its evictions go ahead, since a spread may have counted its victims as gone.
func (b *Binder) placed(uid types.UID) {
	b.refusals.forget(uid)
	b.preemptors.settle(uid, false)
}

// WithGang ends the message of the condition that MarkWithGang sets.
const WithGang = "; its gang goes whole if it falls below its minimum"

// EvictBecause deletes victim, with its own grace period, to make room for preemptor on node. The victim first gets
// the condition DisruptionTarget, and then an event, whose note ends with cause unless that is empty. It calls done
// once, as Bind does. A victim that is already gone is no error. If Forget is called for the preemptor before the
// first write, and before any Bind of it, nothing is evicted, and done gets an error.
func (b *Binder) EvictBecause(victim, preemptor *corev1.Pod, node, cause string, done func(error)) {
	b.markThen(victim, preemptor, "", done, func(ctx context.Context) error {
		return b.deleteVictim(ctx, victim, preemptor, node, cause)
	})
}

// MarkWithGang is the first half of EvictBecause, for a member of a gang that goes whole. If all members are marked
// before any is deleted, those that an interruption leaves running can be told by MarkedWithGang.
func (b *Binder) MarkWithGang(victim, preemptor *corev1.Pod, done func(error)) {
	b.markThen(victim, preemptor, WithGang, done, func(context.Context) error { return nil })
}

// DeleteMarked is the second half, which Forget does not cancel. If the preemptor is not known, pass the victim for it.
func (b *Binder) DeleteMarked(victim, preemptor *corev1.Pod, node, cause string, done func(error)) {
	b.perform(victim.Namespace, done, func(ctx context.Context) error {
		return b.unlessGone(ctx, victim, b.deleteVictim(ctx, victim, preemptor, node, cause))
	})
}

// MarkedWithGang reports whether a pod has the condition that MarkWithGang sets.
func MarkedWithGang(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && strings.HasSuffix(c.Message, WithGang)
	})
}

// markThen marks a victim and takes the next step, unless its preemptor is forgotten first.
func (b *Binder) markThen(victim, preemptor *corev1.Pod, suffix string, done func(error), next func(context.Context) error) {
	open := b.preemptors.begin(preemptor.UID)
	ended := func(err error) {
		b.preemptors.end(preemptor.UID, open)
		done(err)
	}
	marked := false
	b.perform(victim.Namespace, ended, func(ctx context.Context) error {
		if !marked && open.cancelled.Load() {
			return errNotNeeded
		}
		err := b.markVictim(ctx, victim, purposeOf(victim, preemptor)+suffix)
		if err == nil {
			marked = true
			err = next(ctx)
		}
		return b.unlessGone(ctx, victim, err)
	})
}

func purposeOf(victim, preemptor *corev1.Pod) string {
	purpose := ": preempting to accommodate a higher priority pod"
	switch priority := victim.Spec.Priority; {
	case victim.UID == preemptor.UID:
		purpose = ": finishing a preemption"
	case priority != nil && preemptor.Spec.Priority != nil && *priority == *preemptor.Spec.Priority:
		purpose = ": preempting to accommodate a pod of equal priority, as a policy allows"
	}
	return schedulerName(preemptor) + purpose
}

func (b *Binder) markVictim(ctx context.Context, victim *corev1.Pod, message string) error {
	var patch struct {
		Metadata struct {
			UID types.UID `json:"uid"` // cannot change, so it spares a new pod of the same name
		} `json:"metadata"`
		Status struct {
			Conditions []corev1.PodCondition `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.UID = victim.UID
	patch.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler,
		Message: message, LastTransitionTime: metav1.Now(), ObservedGeneration: victim.Generation,
	}}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return b.timing.send(ctx, onPod(b.pods.Patch(types.StrategicMergePatchType), victim).SubResource("status").Body(body)).Error()
}

func (b *Binder) deleteVictim(ctx context.Context, victim, preemptor *corev1.Pod, node, cause string) error {
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(victim.UID))}
	if err := b.timing.send(ctx, onPod(b.pods.Delete(), victim).UseProtobufAsDefault().Body(options)).Error(); err != nil {
		return err
	}
	note := "Preempted on node " + node
	var related runtime.Object
	if preemptor.UID != victim.UID {
		note = fmt.Sprintf("Preempted by pod %s on node %s", preemptor.UID, node)
		if preemptor.Namespace == victim.Namespace { // the victim's namespace must not learn the names of another's pods
			related = preemptor
		}
	}
	if cause != "" {
		note += ": " + cause
	}
	b.Event(victim, related, schedulerName(preemptor), corev1.EventTypeNormal, "Preempted", "Preempting", note)
	return nil
}

// unlessGone returns the error of a write to a victim, or nil if there is none or the victim no longer exists.
func (b *Binder) unlessGone(ctx context.Context, victim *corev1.Pod, err error) error {
	if err == nil {
		return nil
	}
	current, readErr := b.timing.readPod(ctx, b.pods, victim)
	if apierrors.IsNotFound(readErr) || readErr == nil && current.UID != victim.UID {
		return nil
	}
	return fmt.Errorf("evict pod %s: %w", podName(victim), err)
}
