package configmap

import (
	"maps"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// hashSuffixed matches a name from kustomize's configMapGenerator, which ends in ten characters
// of a hash: hexadecimal, with g, h, k, m and t in place of 0, 1, 3, a and e.
var hashSuffixed = regexp.MustCompile(`^(.+)-[2456789bcdfghkmt]{10}$`)

// successorWait is how long after a hash-suffixed ConfigMap is deleted a new one counts as its next version.
const successorWait = 5 * time.Second

// predecessors holds the content of hash-suffixed ConfigMaps that have just been deleted, by the name before
// the hash. Each edit makes a new such ConfigMap, which has no last good content of its own. If it is broken,
// it inherits the content of the one that it replaced, and the leader stores that as its copy.
type predecessors map[string]predecessor

type predecessor struct {
	content *storedCopy
	deleted time.Time
}

// baseName returns a name without its hash, or "" if it has none.
func baseName(object *corev1.ConfigMap) string {
	match := hashSuffixed.FindStringSubmatch(object.Name)
	if match == nil {
		return ""
	}
	return match[1]
}

// add notes that a ConfigMap has gone, with good in force. good may be nil.
func (p predecessors) add(object *corev1.ConfigMap, good *layers.Content) {
	base := baseName(object)
	if base != "" && good != nil {
		content := &storedCopy{object: object, files: good.Files, version: good.Version}
		p[base] = predecessor{content: content, deleted: time.Now()}
	}
}

// replacedBy notes that a ConfigMap has content in force, so that none older need be inherited.
func (p predecessors) replacedBy(object *corev1.ConfigMap) { delete(p, baseName(object)) }

func (p predecessor) precedes(e *entry) bool {
	return baseName(e.object) == baseName(p.content.object) && e.appeared.Before(p.deleted.Add(successorWait))
}

// take returns the content that a ConfigMap inherits, once, or nil.
func (p predecessors) take(e *entry) *storedCopy {
	base := baseName(e.object)
	found, ok := p[base]
	if !ok || !found.precedes(e) {
		return nil
	}
	delete(p, base)
	return found.content
}

// forget drops the content that nothing can inherit any more: no successor can still appear, and none is compiling.
func (p predecessors) forget(entries map[types.UID]*entry) {
	maps.DeleteFunc(p, func(_ string, old predecessor) bool {
		for _, e := range entries {
			if e.job != nil && old.precedes(e) {
				return false
			}
		}
		return time.Since(old.deleted) > successorWait
	})
}
