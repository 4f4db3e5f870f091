package catalogue

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func TestEveryShippedPolicyHasItsSectionAndTests(t *testing.T) {
	const page = "docs/shipped-policies.md"
	sections := map[string]string{}
	for _, section := range strings.Split(read(t, page), "\n## ")[1:] {
		name, body, _ := strings.Cut(section, "\n")
		sections[name] = body
	}
	for _, file := range evaluator.Builtin().Files {
		name, extension, _ := strings.Cut(file.Name, ".")
		wantUnitTests(t, "test/policies", name, extension)
		if strings.HasPrefix(name, "lib_") {
			continue
		}
		where := page + ", section " + name
		wantParts(t, where, sections[name], "**Refused:**", "**Accepted:**", "**Reason:**", "**Exceptions:**", "**Settings:**")
		if strings.HasPrefix(strings.TrimSpace(sections[name]), "- ") {
			t.Errorf("%s does not start with its purpose", where)
		}
		delete(sections, name)
	}
	for name := range sections {
		t.Errorf("%s has a section %q, which is no shipped policy", page, name)
	}
}

func TestEveryExampleIsComplete(t *testing.T) {
	index := read(t, "examples/policies/README.md")
	for _, name := range examples(t) {
		t.Run(name, func(t *testing.T) {
			dir, sample := "examples/policies/"+name, "clusters/"+name+".yaml"
			wantParts(t, "the index", index, "["+name+"]("+name+")")
			wantParts(t, "README.md", read(t, dir+"/README.md"), "**Refused:**", "**Accepted:**", "**Settings:**",
				"policy-scheduler simulate -f examples/"+sample+" --policy-dir "+dir)
			wantParts(t, "the sample", read(t, "examples/"+sample), "kind: Node")
			wantParts(t, "the cluster test", read(t, dir+"/"+name+"_test.cluster.yaml"), name+"_cluster_test:", sample)

			extension := "rego"
			if _, err := fs.Stat(os.DirFS(projectRoot), dir+"/"+name+".rego"); err != nil {
				extension = "cel.yaml"
			}
			wantUnitTests(t, dir, name, extension)
		})
	}
}

func wantUnitTests(t *testing.T, dir, name, extension string) {
	t.Helper()
	path := dir + "/" + name + "_test." + extension
	mark := "\ntest_"
	if extension != "rego" {
		mark = "expect:"
	}
	wantParts(t, path, read(t, path), mark)
}
