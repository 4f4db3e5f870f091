package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// FedOwner is an object of a kind that a feed reads, as far as a chain of owners needs it.
// Few such objects own a pod, so the spec stays text until a pod's facts need it.
type FedOwner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
}

// DeepCopyObject implements runtime.Object.
func (f *FedOwner) DeepCopyObject() runtime.Object {
	return &FedOwner{TypeMeta: f.TypeMeta, ObjectMeta: *f.DeepCopy(), Spec: slices.Clone(f.Spec)}
}

// owner returns nil for an object that no reference can name, and for a kind that has a watch of its own.
func (f *FedOwner) owner() *owner {
	if f.UID == "" || (ownerRef{apiVersion: f.APIVersion, kind: f.Kind}).watched() {
		return nil
	}
	return &owner{controller: controllerOf(f), spec: f.Spec, Owner: facts.Owner{
		APIVersion: f.APIVersion, Kind: f.Kind, Name: f.Name, UID: string(f.UID),
		Labels: f.Labels, Annotations: f.Annotations, Resolved: true,
	}}
}

// WatchedOwner reports whether a reference names one of the built-in workloads, which resolve without a feed.
func WatchedOwner(ref metav1.OwnerReference) bool {
	return ownerRef{apiVersion: ref.APIVersion, kind: ref.Kind}.watched()
}

// parseSpec fills in the facts that come from a fed owner's spec. One that is no object counts as empty.
func (o *owner) parseSpec(text json.RawMessage) {
	if utiljson.Unmarshal(text, &o.Spec) != nil || o.Spec == nil {
		o.Spec = map[string]any{}
	}
	if replicas, ok := o.Spec["replicas"].(int64); ok {
		o.Replicas = &replicas
	}
}

// groupKind leaves the version out, since a reference may use any version of its owner's kind.
func (r ownerRef) groupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(r.apiVersion, r.kind).GroupKind()
}

// fedOwners records which feed holds which owner. Two feeds may hold the same one.
type fedOwners struct {
	kinds   map[string]schema.GroupKind     // by feed
	entries map[string]map[string]types.UID // by feed, then by the entry's key
	holders map[types.UID]int
	unread  map[string]schema.GroupKind // the part of kinds whose content has not come yet
	// met are the kinds that have been part of a chain. A change to an object of another kind outdates no fact.
	met map[schema.GroupKind]bool
}

func newFedOwners() *fedOwners {
	return &fedOwners{
		entries: map[string]map[string]types.UID{}, holders: map[types.UID]int{},
		unread: map[string]schema.GroupKind{}, met: map[schema.GroupKind]bool{},
	}
}

// feeds reports whether a feed reads the kind of a reference.
func (f *fedOwners) feeds(ref ownerRef) bool {
	for _, kind := range f.kinds {
		if kind == ref.groupKind() {
			return true
		}
	}
	return false
}

// SetFedKinds says which kind each feed reads, and forgets the owners of all other feeds.
func (o *Owners) SetFedKinds(kinds map[string]schema.GroupKind) {
	fed := o.fed
	for feed, kind := range fed.kinds {
		if kinds[feed] != kind {
			o.ReplaceFedOwners(feed, nil)
			delete(fed.entries, feed)
		}
	}
	for feed, kind := range kinds {
		if fed.kinds[feed] != kind {
			fed.unread[feed] = kind
			o.contexts++
		}
	}
	fed.kinds = kinds
}

// UnreadOwnerFeeds counts the feeds of objects whose content has not come yet.
func (o *Owners) UnreadOwnerFeeds() int { return len(o.fed.unread) }

// UnreadOwner returns the controller above a pod that is unknown because a feed of its kind has not been read.
// No rule can then judge the pod by its owners.
func (o *Owners) UnreadOwner(pod *Pod) (facts.Owner, bool) {
	if len(o.fed.unread) == 0 || pod.controller == (ownerRef{}) {
		return facts.Owner{}, false
	}
	chain := o.chain(pod.controller)
	top := chain[len(chain)-1]
	ref := ownerRef{apiVersion: top.APIVersion, kind: top.Kind}
	for _, kind := range o.fed.unread {
		if !top.Resolved && !ref.watched() && kind == ref.groupKind() {
			return top, true
		}
	}
	return facts.Owner{}, false
}

// ReplaceFedOwners makes objects, by the keys of their entries, all that a feed holds.
func (o *Owners) ReplaceFedOwners(feed string, objects map[string]*FedOwner) {
	if kind, first := o.fed.unread[feed]; first && o.fed.met[kind] {
		o.contexts++
		o.version++ // pods may be waiting for it, even if it does not hold their owners
	}
	delete(o.fed.unread, feed)
	held := slices.Collect(maps.Keys(o.fed.entries[feed]))
	o.UpdateFedOwners(feed, objects, slices.DeleteFunc(held, func(key string) bool { return objects[key] != nil }))
}

// UpdateFedOwners sets some of a feed's objects and deletes others, by the keys of their entries.
func (o *Owners) UpdateFedOwners(feed string, objects map[string]*FedOwner, deleted []string) {
	fed := o.fed
	if _, inForce := fed.kinds[feed]; !inForce {
		return
	}
	if fed.entries[feed] == nil {
		fed.entries[feed] = map[string]types.UID{}
	}
	entries := fed.entries[feed]
	for _, key := range deleted {
		o.releaseFedOwner(entries[key])
		delete(entries, key)
	}
	for key, object := range objects {
		next := object.owner()
		if next == nil {
			continue
		}
		if entries[key] != object.UID {
			o.releaseFedOwner(entries[key])
			entries[key] = object.UID
			fed.holders[object.UID]++
		}
		before, _ := o.find(object.UID)
		o.watched[object.UID] = next
		o.lookedUp.Delete([]byte(object.UID))
		o.fedOwnerChanged(before, next)
	}
}

// releaseFedOwner drops an owner once no feed holds it. uid may be empty.
func (o *Owners) releaseFedOwner(uid types.UID) {
	if uid == "" {
		return
	}
	holders := o.fed.holders
	holders[uid]--
	if holders[uid] > 0 {
		return
	}
	delete(holders, uid)
	before := o.watched[uid]
	delete(o.watched, uid)
	o.lookedUp.Put([]byte(uid), nil)
	o.fedOwnerChanged(before, nil)
}

func (o *Owners) fedOwnerChanged(before, after *owner) {
	changed := cmp.Or(after, before)
	if changed != nil && o.fed.met[ownerRef{apiVersion: changed.APIVersion, kind: changed.Kind}.groupKind()] {
		o.record(before, after)
	}
}
