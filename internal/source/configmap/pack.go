package configmap

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// maxPathsSize leaves room, within the 256 KiB of annotations, for the status and others'.
const maxPathsSize = 192 << 10

// Pack returns a labelled ConfigMap that means what the folders would if they
// were one. It neither compiles nor tests them. skipped holds the files that it left out
// although they look like policies; loading them gives a warning for each.
func Pack(namespace, name string, dirs []string) (object *corev1.ConfigMap, skipped []evaluator.File, err error) {
	object = &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: map[string]string{Label: "true"}},
		Data:       map[string]string{},
	}
	origins, paths := map[string]string{}, map[string]string{}
	for _, dir := range dirs {
		src, err := folder.Read(dir)
		if err != nil {
			return nil, nil, err
		}
		if !folder.HasPolicyFiles(src.Files) {
			return nil, nil, fmt.Errorf("%s: the folder has no .rego, .yaml, .yml or .json files", src.Name)
		}
		for _, file := range src.Files {
			if !evaluator.IsPolicyFile(file.Name) {
				file.Root = src.Name
				skipped = append(skipped, file)
				continue
			}
			origin := filepath.Join(src.Name, file.Name)
			key := strings.ReplaceAll(file.Name, "/", "__")
			if first, taken := origins[key]; taken {
				return nil, nil, fmt.Errorf("%s and %s would both be the key %s; rename one, or make two ConfigMaps",
					first, origin, key)
			}
			object.Data[key], err = keyValue(key, file)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %w", origin, err)
			}
			origins[key] = origin
			if key != file.Name {
				paths[key] = file.Name
			}
		}
	}
	if len(paths) > 0 {
		text, _ := json.Marshal(paths) // strings always encode
		if len(text) > maxPathsSize {
			return nil, nil, errors.New("the paths of the files in sub-folders are too long for one ConfigMap; make several")
		}
		object.Annotations = map[string]string{pathsAnnotation: string(text)}
	}
	return object, skipped, checkSize(object, origins)
}

func keyValue(key string, file evaluator.File) (string, error) {
	if len(validation.IsConfigMapKey(key)) > 0 {
		return "", errors.New("a ConfigMap's key takes only letters, digits, '-', '_' and '.', " +
			"up to 253 of them; rename the file or its folder")
	}
	text, err := textfile.Decode(file.Data)
	return string(text), err
}

func checkSize(object *corev1.ConfigMap, origins map[string]string) error {
	total, largest := 0, ""
	for key, text := range object.Data {
		total += len(text)
		if len(text) > len(object.Data[largest]) {
			largest = key
		}
	}
	if total > corev1.MaxSecretSize {
		return fmt.Errorf("the files add up to %d bytes, and a ConfigMap holds %d; make several (the largest file is %s, with %d)",
			total, corev1.MaxSecretSize, origins[largest], len(object.Data[largest]))
	}
	return nil
}
