package memcluster

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/disruption"
)

// BlockedMoves returns the moves that the loop cannot make.
func (c *Cluster) BlockedMoves() []*evaluator.MoveBlock { return c.loop.BlockedMoves() }

// Moved counts the pods that the loop has evicted to move them.
func (c *Cluster) Moved() int { return c.moved }

// EvictPolitely answers as the Eviction API does.
func (w writer) EvictPolitely(asked *corev1.Pod, done func(error)) {
	w.submit(EvictPolitely, asked.Namespace, done, func() error {
		pods := schema.GroupResource{Resource: "pods"}
		pod := current(w.Cluster, asked)
		if pod == nil {
			return apierrors.NewNotFound(pods, asked.Name)
		}
		if pod.DeletionTimestamp != nil {
			return nil
		}
		covering := w.Budgets(pod)
		switch answer := disruption.Evict(pod, covering); {
		case answer == disruption.Spends:
			budget := shallowCopy(covering[0])
			budget.Status.DisruptionsAllowed--
			w.Set(budget)
		case answer == disruption.SeveralBudgets:
			return apierrors.NewInternalError(errors.New("the pod has more than one PodDisruptionBudget"))
		case !answer.Evicts():
			return apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		}
		w.moved++
		if w.Replace != nil {
			w.Replace(pod)
			return nil
		}
		if w.pods != nil {
			w.pods.replace(pod)
		}
		w.terminate(pod, "EvictionByEvictionAPI")
		return nil
	})
}

func (w writer) SaveMoves(record []byte, done func(error)) {
	w.submit(SaveMoves, "", done, func() error {
		w.moves = record
		return nil
	})
}

func (w writer) LoadMoves(done func([]byte, error)) {
	w.submit(LoadMoves, "", func(err error) { done(w.moves, err) }, func() error { return nil })
}
