package kube

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/policyscheduler/policy-scheduler/internal/kinds"
)

// watch starts the informers. The loop hears when all have delivered their first list.
func (s *Scheduler) watch(ctx context.Context) {
	synced := []cache.InformerSynced{s.followVersion(ctx)}
	for _, kind := range kinds.All(s.client) {
		if kind.Optional {
			synced = append(synced, s.watchIfServed(ctx, kind))
		} else {
			synced = append(synced, s.inform(ctx, kind))
		}
	}
	s.background.Go(func() {
		if cache.WaitForCacheSync(ctx.Done(), synced...) {
			s.recorder.Synced()
			s.intake.Synced()
			s.leadOnceCaughtUp(ctx)
		}
	})
}

// watchIfServed watches a kind that older servers lack. It counts as synced while
// the server does not have it, and is picked up after an upgrade.
func (s *Scheduler) watchIfServed(ctx context.Context, kind kinds.Kind) cache.InformerSynced {
	var absent atomic.Bool
	var informed atomic.Pointer[cache.InformerSynced]
	s.background.Go(func() {
		for {
			served, err := kind.Served(ctx)
			pause := time.Minute
			switch {
			case ctx.Err() != nil:
				return
			case err != nil:
				s.log.Warn("Cannot list a resource; will retry", "resource", kind.Resource, "error", err)
				pause = 2 * time.Second
			case served:
				synced := s.inform(ctx, kind)
				informed.Store(&synced)
				return
			case !absent.Load():
				absent.Store(true)
				s.log.Info("The server does not have a resource", "resource", kind.Resource)
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
		}
	})
	return func() bool {
		if synced := informed.Load(); synced != nil {
			return (*synced)()
		}
		return absent.Load()
	}
}

func (s *Scheduler) inform(ctx context.Context, kind kinds.Kind) cache.InformerSynced {
	_, isPods := kind.Example.(*corev1.Pod)
	source := kind.Source()
	if isPods {
		source = s.podLists.wrap(source)
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source, ObjectType: kind.Example, Transform: s.slim,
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
	if isPods {
		s.pods.Store(&store)
	} else if _, isNodes := kind.Example.(*corev1.Node); isNodes {
		s.nodes.Store(&nodeStore{store, informer.HasSynced})
	}
	s.background.Go(func() { informer.RunWithContext(ctx) })
	return informer.HasSynced
}

// slim lets the informers keep only what the loop needs.
func (s *Scheduler) slim(object any) (any, error) {
	if o, ok := object.(runtime.Object); ok {
		s.recorder.Set(o)
		s.intake.Slim(o)
	}
	return object, nil
}

// observe runs on an informer's goroutine. Either object may be nil.
func (s *Scheduler) observe(before, after any) {
	was, _ := before.(runtime.Object)
	is, _ := after.(runtime.Object)
	if _, isNode := is.(*corev1.Node); isNode {
		s.sawNode.Store(true)
	}
	s.intake.Observe(was, is)
	s.recorder.Observe(was, is)
	s.noteVersion(was, is)
}
