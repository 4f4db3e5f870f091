package binder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
)

// ErrMayNotEvict is the cause of an eviction for which the scheduler lacks the right.
var ErrMayNotEvict = errors.New("the scheduler has no right to evict pods")

// movesKey is that of the record of moves in its ConfigMap.
const movesKey = "moves"

// Uncertain reports whether a write that ended with err may have taken effect, or may yet.
func Uncertain(err error) bool { return !errors.Is(err, ErrMayNotEvict) && uncertain(err) }

// EvictPolitely asks the Eviction API for a pod, which heeds its disruption budgets. It asks once, since the reasons
// for an eviction may not last, and never falls back to a delete. It calls done once, as Bind does.
func (b *Binder) EvictPolitely(pod *corev1.Pod, done func(error)) {
	var answer error
	b.perform(pod.Namespace, func(err error) { done(errors.Join(err, answer)) }, func(ctx context.Context) error {
		body, _ := json.Marshal(policyv1.Eviction{ // API types always encode
			TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		})
		request := onPod(b.pods.Post(), pod).SubResource("eviction").SetHeader("Content-Type",
			runtime.ContentTypeJSON).Body(body)
		switch err := b.timing.send(ctx, request).Error(); {
		case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `"pods/eviction"`):
			answer = ErrMayNotEvict
		case err != nil:
			answer = fmt.Errorf("the eviction of pod %s failed: %w", pod.Name, err)
		}
		return nil
	})
}

// SaveMoves stores a record in the ConfigMap that Options.Moves names. An empty record deletes that.
// It calls done once, as Bind does.
func (b *Binder) SaveMoves(record []byte, done func(error)) {
	b.perform(b.moves.Namespace, done, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, b.timing.request)
		defer cancel()
		configMaps := b.client.CoreV1().ConfigMaps(b.moves.Namespace)
		if len(record) > 0 {
			content := applycorev1.ConfigMap(b.moves.Name,
				b.moves.Namespace).WithData(map[string]string{movesKey: string(record)})
			_, err = configMaps.Apply(ctx, content, metav1.ApplyOptions{FieldManager: "policy-scheduler", Force: true})
		} else if err = configMaps.Delete(ctx, b.moves.Name, metav1.DeleteOptions{}); apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("store the moves in ConfigMap %s: %w", b.moves, err)
		}
		return nil
	})
}

// LoadMoves reads what SaveMoves has stored, which may be nothing. It calls done once.
func (b *Binder) LoadMoves(done func(record []byte, err error)) {
	var record []byte
	b.perform(b.moves.Namespace, func(err error) { done(record, err) }, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, b.timing.request)
		defer cancel()
		// The scheduler may list its ConfigMaps, but not get them.
		found, err := b.client.CoreV1().ConfigMaps(b.moves.Namespace).List(ctx,
			metav1.ListOptions{FieldSelector: "metadata.name=" + b.moves.Name})
		if err != nil {
			return fmt.Errorf("read the moves in ConfigMap %s: %w", b.moves, err)
		}
		for _, stored := range found.Items {
			record = []byte(stored.Data[movesKey])
		}
		return nil
	})
}
