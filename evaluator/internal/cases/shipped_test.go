package cases_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cases"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego"
)

// load parses every file that matches a pattern below the repository's root.
func load[T any](t *testing.T, pattern string, parse func(policy.File) ([]T, error)) (all []T) {
	t.Helper()
	names, err := filepath.Glob("../../../" + pattern)
	if err != nil || len(names) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := parse(policy.File{Name: filepath.Base(name), Text: text})
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, parsed...)
	}
	return all
}

func shippedPolicies(t *testing.T) map[string]*policy.Policy {
	bundle, err := rego.Compile(load(t, "policies/*.rego", func(file policy.File) ([]policy.File, error) { return []policy.File{file}, nil }), nil)
	if err != nil {
		t.Fatal(err)
	}
	policies := map[string]*policy.Policy{}
	for _, p := range append(load(t, "policies/*.cel.yaml", cel.Compile), bundle.Policies...) {
		policies[p.Name] = p
	}
	return policies
}

func TestShippedPolicies(t *testing.T) {
	policies := shippedPolicies(t)
	tested := map[string]bool{}
	for _, c := range load(t, "test/policies/*"+cases.Suffix, cases.Parse) {
		tested[c.Policy] = true
		t.Run(c.Policy+"/"+c.Name, func(t *testing.T) {
			if policies[c.Policy] == nil {
				t.Fatalf("%s: there is no such policy", c.Pos)
			}
			if err := c.Run(t.Context(), policies[c.Policy], nil); err != nil {
				t.Error(err)
			}
		})
	}
	for name, p := range policies {
		if p.Language == "cel" && !tested[name] {
			t.Errorf("policy %s has no cases", name)
		}
	}
}
