package lookup

import (
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Compile gives a selector that matches nothing if it is absent or malformed.
func Compile(selector *metav1.LabelSelector) labels.Selector {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return compiled
}

// Label is a key and its value.
type Label struct{ Key, Value string }

// Anchors returns the labels to index a selector under. Any object that it matches has exactly one
// of them: for "app in (a, b)" they are app=a and app=b. There are none if it demands no particular value.
func Anchors(selector labels.Selector) []Label {
	requirements, _ := selector.Requirements()
	var best []Label
	for _, r := range requirements {
		op := r.Operator()
		if op != selection.In && op != selection.Equals && op != selection.DoubleEquals {
			continue
		}
		values := r.Values()
		if best == nil || len(values) < len(best) {
			best = nil
			for value := range values {
				best = append(best, Label{r.Key(), value})
			}
		}
	}
	return best
}

// Selectors finds the selectors that may match a set of labels, without trying all.
// Those with no anchors are kept under the zero Label.
type Selectors[T comparable] map[Label]map[T]struct{}

func orUnanchored(anchors []Label) []Label {
	if len(anchors) == 0 {
		return []Label{{}}
	}
	return anchors
}

// Add indexes an item under its selector's anchors.
func (x Selectors[T]) Add(item T, anchors []Label) {
	for _, anchor := range orUnanchored(anchors) {
		Add(x, anchor, item)
	}
}

// Remove undoes Add.
func (x Selectors[T]) Remove(item T, anchors []Label) {
	for _, anchor := range orUnanchored(anchors) {
		Remove(x, anchor, item)
	}
}

// Candidates yields the items that may match these labels. The caller must still test each.
func (x Selectors[T]) Candidates(objectLabels map[string]string) iter.Seq[T] {
	return func(yield func(T) bool) {
		visit := func(anchor Label) bool {
			for item := range x[anchor] {
				if !yield(item) {
					return false
				}
			}
			return true
		}
		if len(x) == 0 || !visit(Label{}) {
			return
		}
		for key, value := range objectLabels {
			if key != "" && !visit(Label{key, value}) {
				return
			}
		}
	}
}
