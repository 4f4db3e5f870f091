package kube

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// relister makes an informer list its kind again. It ends the informer's watch and
// answers the next one as expired, which is how a server asks for the same.
type relister struct {
	mu      sync.Mutex // guards the fields below
	wanted  bool
	current watch.Interface
}

// wrap returns a source whose watches the relister can end.
func (r *relister) wrap(source *cache.ListWatch) *cache.ListWatch {
	wrapped := *source
	wrapped.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		changes, err := source.WatchWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		wanted := r.wanted
		r.wanted = false
		// A streaming list delivers every object by itself.
		if wanted && options.SendInitialEvents == nil {
			changes.Stop()
			return nil, apierrors.NewResourceExpired("the policies need fields that were not kept")
		}
		r.current = changes
		return changes, nil
	}
	return &wrapped
}

func (r *relister) relist() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted = true
	if r.current != nil {
		r.current.Stop()
	}
}
