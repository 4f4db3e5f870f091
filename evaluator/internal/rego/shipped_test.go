package rego

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func shippedFiles(t testing.TB, folders ...string) (files []policy.File) {
	t.Helper()
	for _, folder := range folders {
		names, err := filepath.Glob(filepath.Join("../../..", folder, "*.rego"))
		if err != nil || len(names) == 0 {
			t.Fatalf("no Rego in %s: %v", folder, err)
		}
		for _, name := range names {
			text, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, policy.File{Name: filepath.Base(name), Text: text})
		}
	}
	return files
}

func shipped(t testing.TB) map[string]*policy.Policy {
	t.Helper()
	b, err := Compile(shippedFiles(t, "policies"), nil)
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string]*policy.Policy{}
	for _, p := range b.Policies {
		byName[p.Name] = p
	}
	return byName
}

// readSet merges the reads that keep accepts.
func readSet(rule *policy.Rule, keep func(policy.Read) bool) *facts.Reads {
	set := &facts.Reads{}
	for _, read := range rule.Reads {
		if keep(read) {
			set.Add(read.Path, read.Whole)
		}
	}
	return set
}

func TestShippedTestsPass(t *testing.T) {
	b, err := Compile(shippedFiles(t, "policies", "test/policies"), nil)
	if err != nil {
		t.Fatal(err)
	}
	results := b.Test(t.Context(), nil)
	if len(results) == 0 {
		t.Error("no tests ran")
	}
	for _, result := range results {
		if result.Err != nil {
			t.Error(result.Err)
		}
	}
}

func TestShippedPoliciesReadLittleOfTheNode(t *testing.T) {
	const (
		selector = "node.metadata.labels[key] node.metadata[key]"
		taints   = "node.spec.taints[*].effect node.spec.taints[*].key node.spec.taints[*].value"
	)
	policies := shipped(t)
	for _, c := range []struct {
		name string
		kind policy.Kind
		want string
	}{
		{"unschedulable", policy.Deny, "node.spec.unschedulable?"},
		{"taints", policy.Deny, taints},
		{"taints", policy.Score, taints},
		{"node_affinity", policy.Applies, ""},
		{"node_affinity", policy.NodeNames, ""},
		{"node_affinity", policy.Deny, selector},
		{"node_affinity", policy.Score, selector},
		{"host_ports", policy.Deny, "used_ports[*].ip used_ports[*].port used_ports[*].protocol"},
		{"cronjob_isolation", policy.Deny, `counts.dedicated.nodes node.metadata.labels["policy-scheduler/dedicated"]?`},
	} {
		got := readSet(policies[c.name].Rules[c.kind], func(read policy.Read) bool {
			return read.Data || len(read.Path) == 0 || facts.Schema.Field(read.Path[0].Name).Scope != facts.PodScope
		})
		if got := got.String(); got != c.want {
			t.Errorf("%s.%s reads %s, want %s", c.name, c.kind, got, c.want)
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	files := shippedFiles(b, "policies", "test/policies")
	for b.Loop() {
		if _, err := Compile(files, nil); err != nil {
			b.Fatal(err)
		}
	}
}
