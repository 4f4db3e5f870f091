package feed

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// Change gathers an update to one feed. It is for one goroutine.
type Change struct {
	update  loop.Fed
	deleted map[string]bool
	cut     map[string]bool // the keys of the objects that Set found too deep
}

// NewChange returns a change that leaves the feed's other entries as they are.
func NewChange(f evaluator.Feed) *Change {
	c := &Change{deleted: map[string]bool{}, cut: map[string]bool{}}
	c.update.Feed = f
	c.update.Set = map[string]evaluator.FeedEntry{}
	c.update.Owners = map[string]*evaluator.FedOwner{}
	return c
}

// NewContent returns a change that gives the whole feed.
func NewContent(f evaluator.Feed) *Change {
	c := NewChange(f)
	c.update.Replace = true
	return c
}

// Set adds or replaces an object's entry, and returns its size as JSON. It does not change the object.
//
// What is nested too deep becomes null. The rest of the object still counts, or whoever can edit it could hide it
// from the rules.
func (c *Change) Set(object *unstructured.Unstructured) (size int, err error) {
	key := KeyOf(object)
	fields, wasCut := cutBelow(withoutManagedFields(object.Object), evaluator.MaxFeedDepth)
	text, err := json.Marshal(fields)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", key, err)
	}
	entry, err := evaluator.NewFeedEntry(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", key, err)
	}
	owner := &evaluator.FedOwner{}
	if err := json.Unmarshal(text, owner); err != nil {
		return 0, fmt.Errorf("%s: %w", key, err)
	}
	c.update.Set[key] = entry
	c.update.Owners[key] = owner
	delete(c.deleted, key)
	mark(c.cut, key, wasCut)
	return len(text), nil
}

// Delete removes the entry that has a key.
func (c *Change) Delete(key string) {
	delete(c.update.Set, key)
	delete(c.update.Owners, key)
	delete(c.cut, key)
	if !c.update.Replace {
		c.deleted[key] = true
	}
}

// Update returns what has been gathered. The Change must not be used afterwards.
func (c *Change) Update() loop.Fed {
	c.update.Delete = slices.Sorted(maps.Keys(c.deleted))
	return c.update
}

func withoutManagedFields(object map[string]any) map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	if _, has := metadata["managedFields"]; !has {
		return object
	}
	metadata = maps.Clone(metadata)
	delete(metadata, "managedFields")
	object = maps.Clone(object)
	object["metadata"] = metadata
	return object
}

// cutBelow replaces the objects and lists below some levels of them by null, and reports whether there were any.
// It copies what it changes.
func cutBelow(value any, levels int) (result any, wasCut bool) {
	switch v := value.(type) {
	case map[string]any:
		if levels == 0 {
			return nil, true
		}
		for key, member := range v {
			if shorter, cut := cutBelow(member, levels-1); cut {
				if !wasCut {
					value, wasCut = maps.Clone(v), true
				}
				value.(map[string]any)[key] = shorter
			}
		}
	case []any:
		if levels == 0 {
			return nil, true
		}
		for i, item := range v {
			if shorter, cut := cutBelow(item, levels-1); cut {
				if !wasCut {
					value, wasCut = slices.Clone(v), true
				}
				value.([]any)[i] = shorter
			}
		}
	}
	return value, wasCut
}

func mark(set map[string]bool, key string, in bool) {
	if in {
		set[key] = true
	} else {
		delete(set, key)
	}
}

// KeyOf returns the key of an object's entry: NAME, or NAMESPACE/NAME.
func KeyOf(object metav1.Object) string {
	if object.GetNamespace() == "" {
		return object.GetName()
	}
	return object.GetNamespace() + "/" + object.GetName()
}

// Reads reports whether a feed reads objects of a kind.
func Reads(f evaluator.Feed, kind schema.GroupVersionKind) bool {
	return f.Objects != nil && kindOf(f.Objects) == kind
}

// selects reports whether an object of a feed's kind has the namespace and the labels that the feed asks for.
func selects(f evaluator.Feed, object metav1.Object) bool {
	selector, err := labels.Parse(f.Objects.Selector)
	inNamespace := f.Objects.Namespace == "" || f.Objects.Namespace == object.GetNamespace()
	return err == nil && inNamespace && selector.Matches(labels.Set(object.GetLabels()))
}

func kindOf(f *evaluator.ObjectFeed) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(f.APIVersion, f.Kind)
}
