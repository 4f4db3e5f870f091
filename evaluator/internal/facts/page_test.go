package facts

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var updatePage = flag.Bool("update", false, "rewrite docs/input.md")

const pageHead = `<!-- Generated from evaluator/internal/facts by: go test ./evaluator/internal/facts -run TestInputPage -update -->
# Input

A rule reads each field as 'input.<field>' in Rego, and as a variable '<field>' in CEL. To see the document for one pod and node,
run 'policy-scheduler explain POD --node NODE --input'. 'policy-scheduler policies schema' prints its JSON schema.

- Amounts are integers: CPU in millicores, the rest in base units. Within Kubernetes objects, quantities and times stay strings.
- Facts include pods that have been given a node and are not yet bound.
- Labels and annotations are never absent, only empty. An absent field is undefined in Rego; in CEL it reads as its zero value, and 'has' tells.
- What changes without meaning is left out: 'resourceVersion', 'managedFields', heartbeat times and the 'PodScheduled' condition.
`

// page lists each of this package's types once, after its first use.
type page struct {
	strings.Builder
	types []*Type
}

func (p *page) name(t *Type) string {
	switch own, isOwn := strings.CutPrefix(t.Name, "facts."); {
	case t.Kind == List, t.Kind == Map:
		return t.Kind.String() + " of " + p.name(t.Elem)
	case t.Kind != Object:
		return t.Kind.String()
	case isOwn:
		if !slices.Contains(p.types, t) {
			p.types = append(p.types, t)
		}
		return fmt.Sprintf("[%s](#%s)", own, strings.ToLower(own))
	}
	return "Kubernetes " + t.Name[strings.LastIndex(t.Name, ".")+1:]
}

func (p *page) table(t *testing.T, heading string, fields []*Field) {
	fmt.Fprintf(p, "\n%s\n\n| Field | Type | Content |\n|---|---|---|\n", heading)
	for _, f := range fields {
		if f.Doc == "" {
			t.Errorf("field %s has no doc tag", f.Name)
		}
		doc := strings.NewReplacer("|", `\|`, "<", "&lt;").Replace(f.Doc)
		if f.ScoreOnly {
			doc += " Only `score` can read it."
		}
		kind := p.name(f.Type)
		if f.Optional {
			kind += ", optional"
		}
		fmt.Fprintf(p, "| `%s` | %s | %s |\n", f.Name, kind, doc)
	}
}

func TestInputPage(t *testing.T) {
	var p page
	p.WriteString(strings.NewReplacer(" '", " `", "' ", "` ", "'.", "`.", "',", "`,").Replace(pageHead))
	for scope, heading := range []string{
		PodScope:   "## About the pod\n\nEvery rule can read these.",
		NodeScope:  "## About the node\n\nOnly the rules that are asked about a node can read these.",
		PairScope:  "## About both\n\nOnly the rules that are asked about a node can read these.",
		ExtraScope: "## For one kind of rule\n\nNo other rule can read these.",
	} {
		p.table(t, heading, slices.DeleteFunc(slices.Clone(Schema.Fields), func(f *Field) bool { return int(f.Scope) != scope }))
	}
	p.table(t, "## Questions\n\nEach entry of a policy's [`counts`](policies.md#counts) has these fields. "+
		"`selector`, `namespace_selector` and\n`node_selector` may also be plain maps of labels.", QuestionSchema.Fields)
	p.WriteString("\n## Types\n")
	for i := 0; i < len(p.types); i++ {
		p.table(t, "### "+strings.TrimPrefix(p.types[i].Name, "facts."), p.types[i].Fields)
	}

	const path = "../../../docs/input.md"
	if *updatePage {
		if err := os.WriteFile(path, []byte(p.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if saved, err := os.ReadFile(path); err != nil || string(saved) != p.String() {
		t.Errorf("docs/input.md is out of date (%v); run: go test ./evaluator/internal/facts -run TestInputPage -update", err)
	}
}
