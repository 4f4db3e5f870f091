package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// foreignWorkload is an object that describes pods, of a kind that only its own controller can expand.
type foreignWorkload struct {
	at     inventory.Place
	key    inventory.Key
	owners []metav1.OwnerReference
	spec   *field.Path // of its first pod spec
}

// noteTemplates remembers an object of an unknown kind if it holds a pod template.
func (r *reader) noteTemplates(at inventory.Place, kind string, text []byte) {
	// A ControllerRevision is a record of a workload's earlier template, and makes no pods.
	if kind == "ControllerRevision" || !bytes.Contains(text, []byte(`"containers"`)) {
		return
	}
	var tree any
	_ = json.Unmarshal(text, &tree) // it is valid JSON
	spec := findPodSpec(tree, "", nil)
	if spec == nil {
		return
	}
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(text, &object) // a field of the wrong type stays empty, which is enough for a warning
	key := inventory.Key{
		Kind:      kind,
		Namespace: cmp.Or(object.Namespace, r.namespace, metav1.NamespaceDefault),
		Name:      cmp.Or(object.Name, object.GenerateName),
	}
	r.foreign = append(r.foreign, foreignWorkload{at: at, key: key, owners: object.OwnerReferences, spec: spec})
}

// findPodSpec returns the path of the first pod spec at any depth of value, or nil. name is the key that value is under.
func findPodSpec(value any, name string, path *field.Path) *field.Path {
	switch v := value.(type) {
	case map[string]any:
		if isPodSpec(v, name) {
			return cmp.Or(path, field.NewPath("containers"))
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if found := findPodSpec(v[key], key, path.Child(key)); found != nil {
				return found
			}
		}
	case []any:
		for i, item := range v {
			if found := findPodSpec(item, name, path.Index(i)); found != nil {
				return found
			}
		}
	}
	return nil
}

// isPodSpec tells a pod's containers from other lists of that name, such as that of PodMetrics.
// Some controllers fill in the image, so below a spec a container needs none.
func isPodSpec(members map[string]any, name string) bool {
	containers, _ := members["containers"].([]any)
	return slices.ContainsFunc(containers, func(container any) bool {
		fields, isMapping := container.(map[string]any)
		return isMapping && (name == "spec" || fields["image"] != nil)
	})
}

// warnOfTemplates reports the foreign workloads, but for those whose controller has already made pods or workloads of the input.
func (r *reader) warnOfTemplates() {
	if len(r.foreign) == 0 {
		return
	}
	expanded := map[inventory.Key]bool{}
	noteOwners := func(namespace string, owners []metav1.OwnerReference) {
		for _, owner := range owners {
			expanded[inventory.Key{Kind: owner.Kind, Namespace: namespace, Name: owner.Name}] = true
		}
	}
	for _, e := range r.inventory.Entries {
		_, isPod := e.Object.(*corev1.Pod)
		_, isWorkload := apiserver.AsWorkload(e.Object)
		if isPod || isWorkload || inventory.IsCustom(e.Object) {
			noteOwners(e.Object.GetNamespace(), e.Object.GetOwnerReferences())
		}
	}
	for _, w := range r.foreign {
		noteOwners(w.key.Namespace, w.owners)
	}
	for _, w := range r.foreign {
		if !expanded[w.key] {
			const format = "%s: %s has a pod template (%s), but this kind cannot be expanded, so its pods are left out"
			r.warnings.LeaveOut(inventory.PodTemplate, "template "+w.key.Kind, fmt.Sprintf(format, w.at, w.key, w.spec))
		}
	}
}
