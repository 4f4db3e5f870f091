package binder

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Evict deletes victim, with its own grace period, to make room for preemptor on node. The
// victim first gets the condition DisruptionTarget, and then an event. Evict calls done
// once, as Bind does. A victim that is already gone is no error.
func (b *Binder) Evict(victim, preemptor *corev1.Pod, node string, done func(error)) {
	b.EvictBecause(victim, preemptor, node, "", done)
}

// EvictBecause is Evict with a cause, which ends the note of the victim's event unless it is empty.
func (b *Binder) EvictBecause(victim, preemptor *corev1.Pod, node, cause string, done func(error)) {
	note := fmt.Sprintf("Preempted by pod %s on node %s", preemptor.UID, node)
	if cause != "" {
		note += ": " + cause
	}
	purpose := ": preempting to accommodate a higher priority pod"
	priority := victim.Spec.Priority
	if priority != nil && preemptor.Spec.Priority != nil && *priority == *preemptor.Spec.Priority {
		purpose = ": preempting to accommodate a pod of equal priority, as a policy allows"
	}
	b.perform(victim.Namespace, done, func(ctx context.Context) error {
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
			Message: schedulerName(preemptor) + purpose, LastTransitionTime: metav1.Now(),
		}}
		body, err := json.Marshal(patch)
		if err == nil {
			err = b.timing.send(ctx, onPod(b.pods.Patch(types.StrategicMergePatchType), victim).SubResource("status").Body(body)).Error()
		}
		if err == nil {
			options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(victim.UID))}
			err = b.timing.send(ctx, onPod(b.pods.Delete(), victim).UseProtobufAsDefault().Body(options)).Error()
		}
		if err == nil {
			b.Event(victim, preemptor, schedulerName(preemptor), corev1.EventTypeNormal, "Preempted", "Preempting", note)
			return nil
		}
		current, readErr := b.timing.readPod(ctx, b.pods, victim)
		if apierrors.IsNotFound(readErr) || readErr == nil && current.UID != victim.UID {
			return nil
		}
		return fmt.Errorf("evict pod %s: %w", podName(victim), err)
	})
}
