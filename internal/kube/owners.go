package kube

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/kinds"
)

const lookupTimeout = 30 * time.Second

// LookUpOwner implements loop.Writer.
func (w writer) LookUpOwner(ctx context.Context, namespace string, ref metav1.OwnerReference,
	done func(runtime.Object, error),
) {
	w.scheduler.background.Go(func() { done(w.scheduler.getOwner(ctx, namespace, ref)) })
}

// FedOwnerFinder reads an owner of a kind that only a feed watches. It returns nil if no feed selects it.
type FedOwnerFinder func(ctx context.Context, namespace string, ref metav1.OwnerReference) (runtime.Object, error)

// FindFedOwnersWith must be called before Run, if the policies may have feeds.
func (s *Scheduler) FindFedOwnersWith(find FedOwnerFinder) { s.fedOwners = find }

// getOwner returns nil if there is no such object.
func (s *Scheduler) getOwner(ctx context.Context, namespace string, ref metav1.OwnerReference) (runtime.Object, error) {
	if !evaluator.WatchedOwner(ref) {
		return s.fedOwners(ctx, namespace, ref)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, kind := range kinds.All(s.client) {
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
