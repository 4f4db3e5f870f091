package manifest

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/diff"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// template is the smallest valid pod template, for use in flow-style YAML.
const template = `template: {metadata: {labels: {app: x}}, spec: {containers: [{name: c}]}}`

func loadText(text string) (*Result, error) {
	return Load([]string{Stdin}, strings.NewReader(text))
}

// load reads the documents as one stream.
func load(t *testing.T, documents ...string) *Result {
	t.Helper()
	result, err := loadText(strings.Join(documents, "\n---\n"))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func all[T inventory.Object](result *Result) []T {
	var found []T
	for _, obj := range result.Objects {
		if typed, ok := obj.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func only[T inventory.Object](t *testing.T, result *Result) T {
	t.Helper()
	found := all[T](result)
	if len(found) != 1 {
		t.Fatalf("found %d objects of type %T, want 1", len(found), found)
	}
	return found[0]
}

// keys lists the objects other than namespaces.
func keys(result *Result) string {
	var list []string
	for _, obj := range all[inventory.Object](result) {
		if _, isNamespace := obj.(*corev1.Namespace); !isNamespace {
			list = append(list, (&inventory.Entry{Object: obj}).Key().String())
		}
	}
	return strings.Join(list, ", ")
}

// wantYAML compares got with a value of its type that is written as YAML.
func wantYAML[T any](t *testing.T, got T, text string) {
	t.Helper()
	var want T
	if err := yaml.UnmarshalStrict([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, got, want)
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if err := difference(got, want); err != nil {
		t.Error(err)
	}
}

func difference(got, want any) error {
	if equality.Semantic.DeepEqual(got, want) {
		return nil
	}
	return fmt.Errorf("-want +got:\n%s", diff.Diff(want, got))
}
