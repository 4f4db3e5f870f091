package configmap

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
)

const (
	// Label marks a ConfigMap of policies, with the value "true".
	Label = "policy-scheduler/policies"
	// StatusAnnotation says whether a ConfigMap's content is in force.
	StatusAnnotation = "policy-scheduler/status"
	// pathsAnnotation maps keys, which cannot hold a slash, to paths in sub-folders.
	pathsAnnotation = "policy-scheduler/paths"
)

// IsSource reports whether a ConfigMap has the label of a source.
func IsSource(object *corev1.ConfigMap) bool { return object.Labels[Label] == "true" }

func sourceName(object *corev1.ConfigMap) string { return "configmap/" + object.Name }

// read returns a ConfigMap's policy and data files, sorted by name.
// As folder.Read does, it adds the start of each other file that looks like a policy.
func read(object *corev1.ConfigMap) (evaluator.Source, error) {
	src := evaluator.Source{Name: sourceName(object)}
	var paths map[string]string
	if text, ok := object.Annotations[pathsAnnotation]; ok {
		if err := json.Unmarshal([]byte(text), &paths); err != nil {
			return src, fmt.Errorf("%s: the annotation %s must be a JSON map of keys to paths: %w",
				src.Name, pathsAnnotation, err)
		}
	}
	var lookalikes []evaluator.File
	add := func(key string, data []byte) {
		name := cmp.Or(paths[key], key)
		start := data[:min(len(data), evaluator.SniffSize)]
		switch {
		case folder.Skipped(key):
		case evaluator.IsPolicyFile(key) || evaluator.IsPolicyFile(name):
			src.Files = append(src.Files, evaluator.File{Name: name, Data: data})
		case evaluator.LooksLikePolicy(key, start):
			lookalikes = append(lookalikes, evaluator.File{Name: key, Data: start})
		}
	}
	for key, text := range object.Data {
		add(key, []byte(text))
	}
	for key, data := range object.BinaryData {
		add(key, data)
	}
	if len(src.Files) > folder.MaxFiles {
		return src, fmt.Errorf("%s: the ConfigMap has more than %d policy and data files", src.Name, folder.MaxFiles)
	}
	slices.SortFunc(src.Files, byName)
	for i, file := range src.Files {
		if !fs.ValidPath(file.Name) || !evaluator.IsPolicyFile(file.Name) {
			return src, fmt.Errorf("%s: %q is not the relative path of a policy or data file; see the annotation %s",
				src.Name, file.Name, pathsAnnotation)
		}
		if i > 0 && file.Name == src.Files[i-1].Name {
			return src, fmt.Errorf("%s: two keys give the file %s", src.Name, file.Name)
		}
	}
	slices.SortFunc(lookalikes, byName)
	src.Files = append(src.Files, lookalikes[:min(len(lookalikes), maxLookalikes)]...)
	slices.SortFunc(src.Files, byName)
	return src, nil
}

// maxLookalikes keeps the files that only give a warning from filling a stored copy.
const maxLookalikes = 100

func byName(a, b evaluator.File) int { return strings.Compare(a.Name, b.Name) }
