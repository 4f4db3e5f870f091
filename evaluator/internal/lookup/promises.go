package lookup

import "slices"

// Promises holds objects as they will be once some writes have landed. Each promise has a maker.
// Pods that share a claim promise the same thing. A list is replaced and never changed, so a caller may keep one.
type Promises[K, By comparable, V any] map[K][]Promise[By, V]

// Promise is one maker's version of an object.
type Promise[By comparable, V any] struct {
	By    By
	Value V
}

// Get returns the first value that is promised under key.
func (p Promises[K, By, V]) Get(key K) (value V, ok bool) {
	if len(p[key]) > 0 {
		return p[key][0].Value, true
	}
	return value, false
}

// MadeBy reports whether a maker has a promise under key.
func (p Promises[K, By, V]) MadeBy(key K, by By) bool {
	return slices.ContainsFunc(p[key], func(made Promise[By, V]) bool { return made.By == by })
}

// Add makes a promise.
func (p Promises[K, By, V]) Add(key K, by By, value V) {
	p[key] = append(slices.Clip(p[key]), Promise[By, V]{by, value})
}

// Remove ends a maker's promises under key, and reports whether there were any.
func (p Promises[K, By, V]) Remove(key K, by By) bool {
	return p.RemoveFunc(key, func(maker By) bool { return maker == by })
}

// RemoveFunc is Remove for the makers that match.
func (p Promises[K, By, V]) RemoveFunc(key K, match func(By) bool) bool {
	before := p[key]
	rest := slices.DeleteFunc(slices.Clone(before), func(made Promise[By, V]) bool { return match(made.By) })
	Put(p, key, rest, len(rest) > 0)
	return len(rest) < len(before)
}

// Makers calls visit for the maker of each promise.
func (p Promises[K, By, V]) Makers(visit func(By)) {
	for _, list := range p {
		for _, made := range list {
			visit(made.By)
		}
	}
}
