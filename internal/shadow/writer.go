package shadow

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/binder"
)

// OwnerReader is the part of a loop.Writer that only reads.
type OwnerReader interface {
	LookUpOwner(ctx context.Context, namespace string, ref metav1.OwnerReference, done func(runtime.Object, error))
}

// readOwner gives the state an owner that the watch has not delivered, and then calls done on the loop's goroutine.
func (s *Shadow) readOwner(ctx context.Context, namespace string, ref metav1.OwnerReference, done func(error)) {
	s.owners.LookUpOwner(ctx, namespace, ref, func(owner runtime.Object, err error) {
		s.loop.Post(func() {
			if err == nil {
				s.state.Owners.LookedUp(ref.UID, owner)
			}
			done(err)
		})
	})
}

var errNoWrites = errors.New("shadow mode writes nothing")

// noWrites is the Writer of a shadow's loop. It drops events. A loop that does not lead asks for no other write.
type noWrites struct{ OwnerReader }

func (noWrites) Refuse(binder.Refusal)                           {}
func (noWrites) Forget(types.UID)                                {}
func (noWrites) Event(_, _ runtime.Object, _, _, _, _, _ string) {}

func (noWrites) Bind(_ binder.Binding, done func(error))        { done(errNoWrites) }
func (noWrites) Prepare(_ binder.Preparation, done func(error)) { done(errNoWrites) }

func (noWrites) Unreserve(_ *corev1.Pod, _ []*resourcev1.ResourceClaim, done func(error)) {
	done(errNoWrites)
}

func (noWrites) EvictBecause(_, _ *corev1.Pod, _, _ string, done func(error)) { done(errNoWrites) }
func (noWrites) MarkWithGang(_, _ *corev1.Pod, done func(error))              { done(errNoWrites) }
func (noWrites) DeleteMarked(_, _ *corev1.Pod, _, _ string, done func(error)) { done(errNoWrites) }

func (noWrites) EvictPolitely(_ *corev1.Pod, done func(error)) { done(errNoWrites) }
func (noWrites) SaveMoves(_ []byte, done func(error))          { done(errNoWrites) }
func (noWrites) LoadMoves(done func([]byte, error))            { done(nil, nil) }
