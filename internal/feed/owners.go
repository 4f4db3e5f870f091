package feed

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// lookUpLimit is how long a pod waits for an owner that its feed has not delivered.
const lookUpLimit = 5 * time.Second

// LookUpOwner reads an owner that a feed is about to deliver, since a pod can arrive before its owner does.
// It returns nil if no feed selects the owner. It also does if the feed fails, which must hold no pod up.
func (rs *Readers) LookUpOwner(ctx context.Context, namespace string, ref metav1.OwnerReference) runtime.Object {
	ctx, cancel := context.WithTimeout(ctx, lookUpLimit)
	defer cancel()
	for _, r := range rs.working(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()) {
		object, err := r.resource.Load().find(ctx, namespace, ref.Name)
		if err != nil || object == nil {
			continue
		}
		change := NewChange(r.feed)
		if _, err := change.Set(object); err == nil {
			return change.Update().Owners[KeyOf(object)]
		}
	}
	return nil
}

// working returns the readers of a kind whose feeds are in force and up.
func (rs *Readers) working(kind schema.GroupKind) []*reader {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	var found []*reader
	for _, f := range rs.feeds {
		r := rs.readers[definitionOf(f)]
		if f.Objects != nil && kindOf(f.Objects).GroupKind() == kind && r.status.Up {
			found = append(found, r)
		}
	}
	return found
}
