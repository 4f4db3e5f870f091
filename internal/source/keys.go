package source

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const (
	// Label marks a ConfigMap of policies, with the value "true".
	Label = "policy-scheduler/policies"
	// StatusAnnotation says whether a ConfigMap's content is in force.
	StatusAnnotation = "policy-scheduler/status"
	// pathsAnnotation maps keys, which cannot hold a slash, to paths in sub-folders.
	pathsAnnotation = "policy-scheduler/paths"
)

// IsPolicyConfigMap reports whether a ConfigMap has the label of a source.
func IsPolicyConfigMap(object *corev1.ConfigMap) bool { return object.Labels[Label] == "true" }

func sourceName(object *corev1.ConfigMap) string { return "configmap/" + object.Name }

// readConfigMap returns a ConfigMap's policy and data files, sorted by name.
func readConfigMap(object *corev1.ConfigMap) (evaluator.Source, error) {
	src := evaluator.Source{Name: sourceName(object)}
	var paths map[string]string
	if text, ok := object.Annotations[pathsAnnotation]; ok {
		if err := json.Unmarshal([]byte(text), &paths); err != nil {
			return src, fmt.Errorf("%s: the annotation %s must be a JSON map of keys to paths: %w", src.Name, pathsAnnotation, err)
		}
	}
	add := func(key string, data []byte) {
		if name := cmp.Or(paths[key], key); !skipped(key) && (evaluator.IsPolicyFile(key) || evaluator.IsPolicyFile(name)) {
			src.Files = append(src.Files, evaluator.File{Name: name, Data: data})
		}
	}
	for key, text := range object.Data {
		add(key, []byte(text))
	}
	for key, data := range object.BinaryData {
		add(key, data)
	}
	if len(src.Files) > maxFiles {
		return src, fmt.Errorf("%s: the ConfigMap has more than %d policy and data files", src.Name, maxFiles)
	}
	slices.SortFunc(src.Files, func(a, b evaluator.File) int { return strings.Compare(a.Name, b.Name) })
	for i, file := range src.Files {
		if !fs.ValidPath(file.Name) || !evaluator.IsPolicyFile(file.Name) {
			return src, fmt.Errorf("%s: %q is not the relative path of a policy or data file; see the annotation %s", src.Name, file.Name, pathsAnnotation)
		}
		if i > 0 && file.Name == src.Files[i-1].Name {
			return src, fmt.Errorf("%s: two keys give the file %s", src.Name, file.Name)
		}
	}
	return src, nil
}
