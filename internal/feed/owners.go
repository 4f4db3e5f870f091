package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// LookUpOwner reads an owner that a feed is about to deliver, since a pod can arrive before its owner does.
// It returns nil if no feed selects the owner, and an error if some feed cannot tell.
func (rs *Readers) LookUpOwner(ctx context.Context, namespace string, ref metav1.OwnerReference,
) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, ReadLimit)
	defer cancel()
	var failure error
	for _, r := range rs.readersOf(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()) {
		owner, err := r.findOwner(ctx, namespace, ref.Name)
		if err != nil {
			failure = fmt.Errorf("look up %s %s/%s in feed %s: %w", ref.Kind, namespace, ref.Name, r.feed.Key, err)
		} else if owner != nil {
			return owner, nil
		}
	}
	return nil, failure
}

// readersOf returns the readers of a kind whose feeds are in force.
func (rs *Readers) readersOf(kind schema.GroupKind) []*reader {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	var found []*reader
	for _, f := range rs.feeds {
		if f.Objects != nil && kindOf(f.Objects).GroupKind() == kind {
			found = append(found, rs.readers[definitionOf(f)])
		}
	}
	return found
}

// findOwner returns nil if the feed selects no object of that name.
func (r *reader) findOwner(ctx context.Context, namespace, name string) (*evaluator.FedOwner, error) {
	resource := r.resource.Load()
	if resource == nil {
		r.readers.mu.Lock()
		defer r.readers.mu.Unlock()
		return nil, errors.New(cmp.Or(r.status.Failure, "it has not been read yet"))
	}
	object, err := resource.find(ctx, namespace, name)
	if err != nil {
		return nil, resource.explain("list", err)
	}
	if object == nil {
		return nil, nil
	}
	change := NewChange(r.feed)
	_, err = change.Set(object)
	return change.Update().Owners[KeyOf(object)], err
}
