// Package lookup has the small indexes that the parts of the cluster state share.
package lookup

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Name names a namespaced object.
type Name = types.NamespacedName

// In returns the Name of an object in a namespace.
func In(namespace, name string) Name { return Name{Namespace: namespace, Name: name} }

// NameOf returns an object's Name.
func NameOf(object metav1.Object) Name { return In(object.GetNamespace(), object.GetName()) }

// ControllerOf returns the UID of an object's controller, or "".
func ControllerOf(object metav1.Object) types.UID {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		return ref.UID
	}
	return ""
}

// Put stores value under key, or deletes key if the value does not exist.
func Put[K comparable, V any](m map[K]V, key K, value V, exists bool) {
	if exists {
		m[key] = value
	} else {
		delete(m, key)
	}
}

// Add puts item in the set under key.
func Add[K, T comparable](sets map[K]map[T]struct{}, key K, item T) {
	if sets[key] == nil {
		sets[key] = map[T]struct{}{}
	}
	sets[key][item] = struct{}{}
}

// Remove undoes Add, and leaves no empty set.
func Remove[K, T comparable](sets map[K]map[T]struct{}, key K, item T) {
	delete(sets[key], item)
	if len(sets[key]) == 0 {
		delete(sets, key)
	}
}
