package configmap

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// restoreWindow is how long before its source a copy may be restored from a backup.
const restoreWindow = 10 * time.Minute

// copies holds the stored copies of a namespace, by name.
type copies map[string]*storedCopy

// isCopy is stricter than the label, since a copy may be deleted.
func isCopy(object *corev1.ConfigMap) bool {
	return !IsSource(object) && strings.Contains(object.Name, copyInfix)
}

// backupOf returns the copy that came back from a backup together with a source, or nil. The source has a new UID,
// so the copy is known by the name alone. One that is much older was left by a namesake that has been deleted.
func (all copies) backupOf(source *corev1.ConfigMap) *storedCopy {
	var best *storedCopy
	for _, name := range slices.Sorted(maps.Keys(all)) {
		c := all[name]
		created := c.object.CreationTimestamp
		if name == copyName(source) || !c.namedFor(source) || source.CreationTimestamp.Sub(created.Time) > restoreWindow {
			continue
		}
		if best == nil || c.hasContent() && (!best.hasContent() || best.object.CreationTimestamp.Before(&created)) {
			best = c
		}
	}
	return best
}

// namedFor reports whether the copy was stored for a ConfigMap of a source's name.
func (s *storedCopy) namedFor(source *corev1.ConfigMap) bool {
	if owners := s.object.OwnerReferences; len(owners) > 0 {
		return owners[0].Name == source.Name
	}
	return s.object.Name[:strings.LastIndex(s.object.Name, copyInfix)] == source.Name
}

// lastGood chooses between a source's own copy and that of a backup. Either may be nil.
func lastGood(own, backup *storedCopy) *storedCopy {
	if own == nil || own.isEmpty() && backup.hasContent() {
		return backup
	}
	return own
}

// isEmpty reports whether there is a copy, and it records that no content of its source was ever in force.
func (s *storedCopy) isEmpty() bool {
	return s != nil && s.err == nil && len(s.files) == 0 && s.version == ""
}

func (s *storedCopy) hasContent() bool { return s != nil && s.err == nil && !s.isEmpty() }
