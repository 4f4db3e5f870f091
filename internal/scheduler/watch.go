package scheduler

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/policyscheduler/policy-scheduler/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/internal/kinds"
)

// watch starts the informers. The loop hears when all have delivered their first list.
func (s *Scheduler) watch(ctx context.Context) error {
	var synced []cache.InformerSynced
	for _, kind := range kinds.All(s.opts.Client) {
		informer := cache.NewSharedInformer(kind.Source(), kind.Example, 0)
		if err := informer.SetTransform(s.slim); err != nil {
			return fmt.Errorf("watch %s: %w", kind.Resource, err)
		}
		handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { s.observe(nil, object) },
			UpdateFunc: s.observe,
			DeleteFunc: func(object any) {
				if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = last.Obj
				}
				s.observe(object, nil)
			},
		})
		if err != nil {
			return fmt.Errorf("watch %s: %w", kind.Resource, err)
		}
		synced = append(synced, handler.HasSynced)
		s.background.Go(func() { informer.RunWithContext(ctx) })
	}
	s.background.Go(func() {
		if cache.WaitForCacheSync(ctx.Done(), synced...) {
			s.inbox.post(func() {
				s.synced = true
				s.log.Info("Cluster state is synced", "nodes", len(s.state.Live()))
			})
		}
	})
	return nil
}

// slim lets the informers keep only what is needed. Policies see all of a pod only while it is ours to place.
func (s *Scheduler) slim(object any) (any, error) {
	if o, ok := object.(runtime.Object); ok {
		pod, _ := o.(*corev1.Pod)
		cluster.Slim(o, pod != nil && s.ours(pod))
	}
	return object, nil
}

func (s *Scheduler) ours(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !cluster.Finished(pod) && slices.Contains(s.opts.Names, pod.Spec.SchedulerName)
}

// observe runs on an informer's goroutine. Either object may be nil.
func (s *Scheduler) observe(before, after any) {
	was, _ := before.(runtime.Object)
	is, _ := after.(runtime.Object)
	s.inbox.post(func() { s.apply(was, is) })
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
		s.queue.Add(pod, item != nil && !cluster.SameSubject(item.Pod, pod))
	} else if ok {
		s.drop(pod)
	}
}

// drop forgets a pod that is no longer ours to place.
func (s *Scheduler) drop(pod *corev1.Pod) {
	if s.queue.Get(pod.UID) != nil {
		s.queue.Remove(pod.UID)
		s.opts.Binder.Forget(pod.UID)
	}
}
