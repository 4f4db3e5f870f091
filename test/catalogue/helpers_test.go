// Package catalogue tests the example policies, and the page of shipped ones.
package catalogue

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
)

const (
	projectRoot = "../.."
	examplesDir = projectRoot + "/examples/policies"
)

// examples returns the names of the catalogue's folders.
func examples(t *testing.T) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(examplesDir)
	must(t, err)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	if len(names) == 0 {
		t.Fatalf("%s has no folders", examplesDir)
	}
	return names
}

func readExample(t *testing.T, name string) evaluator.Source {
	t.Helper()
	example, err := folder.Read(filepath.Join(examplesDir, name))
	must(t, err)
	return example
}

// compile layers sources over the shipped policies.
func compile(t *testing.T, profiles []evaluator.Profile, sources ...evaluator.Source) *evaluator.PolicySet {
	t.Helper()
	set, err := evaluator.Compile(t.Context(), profiles, append([]evaluator.Source{evaluator.Builtin()}, sources...)...)
	must(t, err)
	return set
}

func withParams(policy string, params map[string]any) []evaluator.Profile {
	return []evaluator.Profile{{Name: "policy-scheduler", Settings: map[string]evaluator.Settings{policy: {Params: params}}}}
}

// read returns a file by its path from the project's root.
func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(projectRoot, path))
	must(t, err)
	return string(text)
}

func wantParts(t *testing.T, where, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q", where, part)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
