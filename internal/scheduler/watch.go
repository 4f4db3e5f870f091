package scheduler

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/kinds"
)

// watch starts the informers. The loop hears when all have delivered their first list.
func (s *Scheduler) watch(ctx context.Context) {
	var synced []cache.InformerSynced
	for _, kind := range kinds.All(s.opts.Client) {
		if kind.Optional {
			synced = append(synced, s.watchIfServed(ctx, kind))
		} else {
			synced = append(synced, s.inform(ctx, kind))
		}
	}
	s.background.Go(func() {
		if cache.WaitForCacheSync(ctx.Done(), synced...) {
			s.inbox.post(func() {
				s.synced = true
				s.log.Info("Cluster state is synced", "nodes", len(s.state.Live()))
			})
			s.leadOnceCaughtUp(ctx)
		}
	})
}

// watchIfServed watches a kind that older servers lack. It counts as synced while
// the server does not have it, and is picked up after an upgrade.
func (s *Scheduler) watchIfServed(ctx context.Context, kind kinds.Kind) cache.InformerSynced {
	var synced atomic.Pointer[cache.InformerSynced]
	s.background.Go(func() {
		for {
			served, err := kind.Served(ctx)
			pause := time.Minute
			switch {
			case err != nil && ctx.Err() == nil:
				s.log.Warn("Cannot list a resource; will retry", "resource", kind.Resource, "error", err)
				pause = 2 * time.Second
			case served:
				synced.Store(new(s.inform(ctx, kind)))
				return
			case err == nil && synced.Swap(new(cache.InformerSynced(func() bool { return true }))) == nil:
				s.log.Info("The server does not have a resource", "resource", kind.Resource)
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
		}
	})
	return func() bool { check := synced.Load(); return check != nil && (*check)() }
}

func (s *Scheduler) inform(ctx context.Context, kind kinds.Kind) cache.InformerSynced {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: kind.Source(), ObjectType: kind.Example, Transform: s.slim,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { s.observe(nil, object) },
			UpdateFunc: s.observe,
			DeleteFunc: func(object any) {
				if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = last.Obj
				}
				s.observe(object, nil)
			},
		},
	})
	if _, isPods := kind.Example.(*corev1.Pod); isPods {
		s.pods.Store(&store)
	}
	s.background.Go(func() { informer.RunWithContext(ctx) })
	return informer.HasSynced
}

// slim lets the informers keep only what is needed. Policies see all of a pod only while it is ours to place.
func (s *Scheduler) slim(object any) (any, error) {
	if o, ok := object.(runtime.Object); ok {
		pod, _ := o.(*corev1.Pod)
		evaluator.Slim(o, pod != nil && s.ours(pod))
	}
	return object, nil
}

func (s *Scheduler) ours(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !evaluator.Finished(pod) && slices.Contains(s.opts.Names, pod.Spec.SchedulerName)
}

// observe runs on an informer's goroutine. Either object may be nil.
func (s *Scheduler) observe(before, after any) {
	was, _ := before.(runtime.Object)
	is, _ := after.(runtime.Object)
	s.inbox.post(func() {
		before := s.state.Stamp()
		if s.apply(was, is); s.state.Stamp() != before {
			s.changed()
		}
	})
	s.noteVersion(was, is)
}

func (s *Scheduler) apply(before, after runtime.Object) {
	// After a gap in a watch, an object made again under its name arrives as an update.
	if before != nil && (after == nil || before.(metav1.Object).GetUID() != after.(metav1.Object).GetUID()) {
		s.state.Delete(before)
		if pod, ok := before.(*corev1.Pod); ok {
			s.drop(pod)
		}
	}
	if after == nil {
		return
	}
	s.state.Set(after)
	if pod, ok := after.(*corev1.Pod); ok && s.ours(pod) {
		item := s.queue.Get(pod.UID)
		changed, node := item != nil && !evaluator.SameSubject(item.Pod, pod), s.state.Nomination(pod.UID)
		// While we lead, our own memory of nominations is ahead of the watch.
		if (item == nil || !s.leading) && node != pod.Status.NominatedNodeName {
			s.state.Nominate(pod, pod.Status.NominatedNodeName)
		} else if changed && node != "" {
			s.state.Nominate(pod, node) // the room held is for the pod as it is now
		}
		s.queue.Add(pod, changed)
	} else if ok {
		s.drop(pod)
	}
}

// drop forgets a pod that is no longer ours to place.
func (s *Scheduler) drop(pod *corev1.Pod) {
	if s.queue.Get(pod.UID) != nil {
		s.queue.Remove(pod.UID)
		s.state.Nominate(pod, "")
		s.opts.Binder.Forget(pod.UID)
	}
}
