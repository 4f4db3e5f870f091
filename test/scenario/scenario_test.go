package scenario

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestLoadRefusesWhatCouldNotFail(t *testing.T) {
	for text, want := range map[string]string{
		`steps: [{wait: 1}]`:                                     "expects nothing",
		`steps: [{expect: [{pod: p, nodes: [a]}]}]`:              `unknown field "nodes"`,
		`steps: [{expect: [{pod: p}]}]`:                          "step 1: an expectation needs pod, with",
		`steps: [{expect: [{node: [a]}]}]`:                       "step 1: an expectation needs pod, with",
		`steps: [{expect: [{pod: p, gone: true, event: E}]}]`:    "either gone or",
		`steps: [{}, {expect: [{pods: a=b}]}]`:                   "step 2: an expectation needs pods, with some of perNode",
		`steps: [{expect: [{}]}]`:                                "exactly one of",
		`steps: [{expect: [{pods: a, perNode: {}, node: [a]}]}]`: "exactly one of",
	} {
		path := filepath.Join(t.TempDir(), "case.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want the file's name and %q", text, err, want)
		}
	}
}

func TestContains(t *testing.T) {
	stored := parse(t, `{name: web-1, replicas: 2, ports: [{port: 80, name: http}, {port: 443}]}`)
	for want, matches := range map[string]bool{
		`{name: web-1, replicas: 2}`:         true,
		`{name: web}`:                        false,
		`{name: "~web"}`:                     true,
		`{absent: "~"}`:                      false,
		`{absent: null}`:                     true,
		`{name: null}`:                       false,
		`{ports: [{port: 443}, {port: 80}]}`: true,
		`{ports: [{port: 443, name: http}]}`: false,
	} {
		if err := contains(stored, parse(t, want), "object"); (err == nil) != matches {
			t.Errorf("%s: got %v, want a match: %t", want, err, matches)
		}
	}
}

func parse(t *testing.T, text string) (value any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}
