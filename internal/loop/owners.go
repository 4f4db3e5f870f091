package loop

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// lookUpOwner holds a pod back while its owner is fetched. A new Job's pod can arrive before
// the Job does, and must not pass for one that has no CronJob.
func (l *Loop) lookUpOwner(ctx context.Context, item *queue.Item, ref metav1.OwnerReference) {
	l.queue.Settle(item)
	underWay := len(l.lookups[ref.UID]) > 0
	l.lookups[ref.UID] = append(l.lookups[ref.UID], item.Pod.UID)
	if underWay {
		return
	}
	l.writer.LookUpOwner(ctx, item.Pod.Namespace, ref, func(owner runtime.Object, err error) {
		l.inbox.post(func() { l.ownerFound(ref.UID, owner, err) })
	})
}

func (l *Loop) ownerFound(uid types.UID, owner runtime.Object, err error) {
	if err == nil {
		l.state.Owners.LookedUp(uid, owner)
	}
	for _, waiting := range l.lookups[uid] {
		item := l.queue.Get(waiting)
		switch {
		case item == nil:
		case err != nil:
			l.abandon(item.Pod, err)
		default:
			l.queue.Activate(item, "OwnerFound")
		}
	}
	delete(l.lookups, uid)
}

func (l *Loop) awaitNamespace(item *queue.Item) {
	l.queue.Settle(item)
	if waiting := l.early[item.Pod.Namespace]; !slices.Contains(waiting, item.Pod.UID) {
		l.early[item.Pod.Namespace] = append(waiting, item.Pod.UID)
	}
}

func (l *Loop) namespaceArrived(name string) {
	for _, waiting := range l.early[name] {
		if item := l.queue.Get(waiting); item != nil {
			l.queue.Activate(item, "NamespaceArrived")
		}
	}
	delete(l.early, name)
}
