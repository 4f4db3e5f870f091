package starter

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/rego"
	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// schemaFor returns the name of the schema that describes a file, or "".
func schemaFor(path string) string {
	for _, kind := range [][2]string{
		{"_test.cluster.yaml", "cluster-cases"}, {"_test.cel.yaml", "table-cases"}, {".cel.yaml", "cel"},
		{".feed.yaml", "feed"}, {"settings.yaml", "settings"},
	} {
		if strings.HasSuffix(path, kind[0]) {
			return kind[1] + schemaSuffix
		}
	}
	return ""
}

// violations runs the JSON Schema validator that is built into OPA.
func violations(t *testing.T, path string, text []byte) []any {
	t.Helper()
	all, err := schemas()
	must(t, err)
	var document any
	must(t, yaml.Unmarshal(text, &document))
	asJSON, err := json.Marshal(document)
	must(t, err)
	results, err := rego.New(
		rego.Query("json.match_schema(input[0], input[1])[1]"), rego.StrictBuiltinErrors(true),
		rego.Input([]string{string(asJSON), string(all[schemaFor(path)])})).Eval(t.Context())
	must(t, err)
	return results[0].Expressions[0].Value.([]any)
}

func TestTheProjectsFilesFitTheSchemas(t *testing.T) {
	checked := map[string]bool{}
	for _, folder := range []string{"policies", "examples", "test/policies", "internal/starter", "internal/source/testdata", "deploy"} {
		must(t, filepath.WalkDir("../../"+folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || schemaFor(path) == "" {
				return err
			}
			text, err := os.ReadFile(path)
			must(t, err)
			checked[schemaFor(path)] = true
			if found := violations(t, path, text); len(found) > 0 {
				t.Errorf("%s: %v", path, found)
			}
			return nil
		}))
	}
	if len(checked) != 5 {
		t.Errorf("some kind has no file; found %v", checked)
	}
}

// schemaNode is the part of a schema that names fields and values.
type schemaNode struct {
	Properties           map[string]*schemaNode
	AdditionalProperties json.RawMessage
	Items                *schemaNode
	Enum                 []any
}

// at follows a path of fields, in which * is any key of a map and [] any item of a list.
func (n *schemaNode) at(t *testing.T, path string) *schemaNode {
	t.Helper()
	for step := range strings.FieldsSeq(path) {
		switch step {
		case "*":
			next := &schemaNode{}
			must(t, json.Unmarshal(n.AdditionalProperties, next))
			n = next
		case "[]":
			n = n.Items
		default:
			n = n.Properties[step]
		}
	}
	return n
}

// A parser that meets an unknown key or value lists those that it knows.
var knownWords = regexp.MustCompile(`; use (?:one of \[)?([\w, ]+)`)

func TestSchemasAndParsersKnowTheSameFields(t *testing.T) {
	all, err := schemas()
	must(t, err)
	const unknown = "zzzzzzzzzzzzzzzzzzzz"
	for _, c := range []struct{ file, path, text string }{
		{"p.cel.yaml", "*", "p: {%s: 1}"},
		{"p.cel.yaml", "* variables []", "p: {score: '1', variables: [{name: a, expression: '1', %s: 1}]}"},
		{"p.cel.yaml", "* deny []", "p: {deny: [{message: m, %s: 1}]}"},
		{"p.cel.yaml", "* deny_eviction []", "p: {deny_eviction: [{message: m, %s: 1}]}"},
		{"settings.yaml", "settings *", "settings: {p: {%s: 1}}"},
		{"settings.yaml", "settings * mode", "settings: {p: {mode: %s}}"},
		{"settings.yaml", "settings * normalize", "settings: {p: {normalize: %s}}"},
		{"p.feed.yaml", "*", "f: {objects: {apiVersion: v1, kind: Node}, %s: 1}"},
		{"p.feed.yaml", "* objects", "f: {objects: {apiVersion: v1, kind: Node, %s: 1}}"},
		{"p.feed.yaml", "* prometheus", "f: {prometheus: {query: up, key: node, %s: 1}}"},
		{"p_test.cel.yaml", "* []", "p_test: [{name: a, expect: {score: 1}, %s: 1}]"},
		{"p_test.cel.yaml", "* [] expect", "p_test: [{name: a, expect: {%s: 1}}]"},
		{"p_test.cluster.yaml", "* []", "p_cluster_test: [{name: a, files: f, expect: [{pod: p, node: a}], %s: 1}]"},
		{"p_test.cluster.yaml", "* [] expect []", "p_cluster_test: [{name: a, files: f, expect: [{pod: p, %s: 1}]}]"},
	} {
		path, text := filepath.Join(t.TempDir(), c.file), fmt.Appendf(nil, c.text, unknown)
		must(t, os.WriteFile(path, text, 0o600))
		suites, err := policytest.Open(t.Context(), []string{path}, nil)
		must(t, err)
		match := knownWords.FindStringSubmatch(fmt.Sprint(suites[0].Err))
		if match == nil {
			t.Fatalf("%s: the parser says %v", text, suites[0].Err)
		}
		parser := slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(match[1], ",", "")))

		root := &schemaNode{}
		must(t, json.Unmarshal(all[schemaFor(path)], root))
		node := root.at(t, c.path)
		schema := slices.Collect(maps.Keys(node.Properties))
		for _, value := range node.Enum {
			schema = append(schema, fmt.Sprint(value))
		}
		slices.Sort(schema)
		if !slices.Equal(schema, parser) {
			t.Errorf("%s, at %s: the schema knows %v, and the parser %v", c.file, c.path, schema, parser)
		}
		if len(violations(t, path, text)) == 0 {
			t.Errorf("the schema lets %s through", text)
		}
	}
}

func TestStarterPointsToSchemasThatAreNeverPacked(t *testing.T) {
	dir := t.TempDir()
	written, err := Write(dir, "cel")
	must(t, err)
	var sources []string
	for _, path := range written {
		if schemaFor(path) == "" {
			continue
		}
		text, err := os.ReadFile(path)
		must(t, err)
		if !strings.HasPrefix(string(text), "# yaml-language-server: $schema=./"+schemaFor(path)+"\n") ||
			!slices.Contains(written, filepath.Join(dir, schemaFor(path))) {
			t.Errorf("%s does not point to its schema", path)
		}
		sources = append(sources, path)
	}
	packed, skipped, err := configmap.Pack("", "rules", []string{dir})
	must(t, err)
	keys := slices.Sorted(maps.Keys(packed.Data))
	if len(sources) != 3 || len(skipped) > 0 || !slices.Equal(keys, []string{"databases.cel.yaml", "databases_test.cel.yaml"}) {
		t.Errorf("of %v, packed %v and warned of %d", written, keys, len(skipped))
	}
}
