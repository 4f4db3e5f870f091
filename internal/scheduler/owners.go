package scheduler

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/kinds"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

const lookupTimeout = 30 * time.Second

// lookUpOwner holds a pod back while its owner is fetched. A new Job's pod can arrive before
// the Job does, and must not pass for one that has no CronJob.
func (s *Scheduler) lookUpOwner(ctx context.Context, item *queue.Item, ref metav1.OwnerReference) {
	s.queue.Settle(item)
	namespace, underWay := item.Pod.Namespace, s.lookups[ref.UID] != nil
	if s.lookups[ref.UID] = append(s.lookups[ref.UID], item.Pod.UID); underWay {
		return
	}
	s.background.Go(func() {
		owner, err := s.getOwner(ctx, namespace, ref)
		s.inbox.post(func() { s.ownerFound(ref.UID, owner, err) })
	})
}

// getOwner returns nil if there is no such object.
func (s *Scheduler) getOwner(ctx context.Context, namespace string, ref metav1.OwnerReference) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, kind := range kinds.All(s.opts.Client) {
		if kind.Resource != strings.ToLower(ref.Kind)+"s" {
			continue
		}
		request := kind.Client.Get().Namespace(namespace).Resource(kind.Resource).Name(ref.Name)
		if request.Error() != nil { // no object can have that name
			break
		}
		owner, err := request.Do(ctx).Get()
		if apierrors.IsNotFound(err) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("look up %s %s/%s: %w", ref.Kind, namespace, ref.Name, err)
		}
		return owner, nil
	}
	return nil, nil
}

func (s *Scheduler) ownerFound(uid types.UID, owner runtime.Object, err error) {
	if err == nil {
		s.state.LookedUp(uid, owner)
	}
	for _, waiting := range s.lookups[uid] {
		switch item := s.queue.Get(waiting); {
		case item == nil:
		case err != nil:
			s.abandon(item.Pod, err)
		default:
			s.queue.Activate(item, "OwnerFound")
		}
	}
	delete(s.lookups, uid)
}
