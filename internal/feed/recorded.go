package feed

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// Decode returns an update to a feed from entries that were stored as JSON.
func Decode(f evaluator.Feed, replace bool, set map[string]json.RawMessage, deleted []string) (loop.Fed, error) {
	update := loop.Fed{FeedUpdate: evaluator.FeedUpdate{Feed: f, Replace: replace, Delete: deleted}}
	update.Set = make(map[string]evaluator.FeedEntry, len(set))
	if f.Objects != nil {
		update.Owners = make(map[string]*evaluator.FedOwner, len(set))
	}
	for name, text := range set {
		var err error
		if update.Set[name], err = evaluator.NewFeedEntry(text); err != nil {
			return update, fmt.Errorf("%s: %w", name, err)
		}
		if owner := new(evaluator.FedOwner); f.Objects != nil && json.Unmarshal(text, owner) == nil {
			update.Owners[name] = owner
		}
	}
	return update, nil
}

// Put gives a feed entries that were stored as JSON, in the place of a server's. Call it before Read.
func (s *Snapshot) Put(f evaluator.Feed, entries map[string]json.RawMessage) error {
	if s.read == nil {
		s.read = map[definition]*reading{}
	}
	r := &reading{}
	s.read[definitionOf(f)] = r
	if f.Objects == nil {
		content, err := Decode(f, true, entries, nil)
		r.query = answer{entries: content.Set}
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		object := &unstructured.Unstructured{}
		if err := utiljson.Unmarshal(entries[name], &object.Object); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		r.objects = append(r.objects, object)
		r.namespaced = r.namespaced || object.GetNamespace() != ""
	}
	return nil
}
