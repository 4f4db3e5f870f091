package starter

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func TestStockOPAAcceptsTheStarter(t *testing.T) {
	opa, err := controlplane.FindBinary("opa")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if _, err := Write(dir, "rego"); err != nil {
		t.Fatal(err)
	}
	const importing = `package scheduler.importing_test

import data.lib.tolerations

test_tolerated if tolerations.tolerate([{"operator": "Exists"}], {"key": "a", "effect": "NoSchedule"})
`
	if err := (file{filepath.Join(dir, "importing_test.rego"), []byte(importing)}).create(); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"test"}, {"fmt", "--fail"}, {"check", "--strict", "-s", filepath.Join(dir, SchemaFile)}} {
		if out, err := exec.CommandContext(t.Context(), opa, append(args, dir)...).CombinedOutput(); err != nil {
			t.Errorf("opa %s: %v\n%s", args, err, out)
		}
	}
	typo := file{filepath.Join(dir, "typo.rego"), []byte("package scheduler.typo\n\nscore := input.alocatable.cpu\n")}
	if err := typo.create(); err != nil {
		t.Fatal(err)
	}
	if exec.CommandContext(t.Context(), opa, "check", "-s", filepath.Join(dir, SchemaFile), dir).Run() == nil {
		t.Error("the schema lets a misspelled field through")
	}
}
