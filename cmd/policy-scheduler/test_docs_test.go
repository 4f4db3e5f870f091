package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var exampleFile = regexp.MustCompile("(?ms)^```\\w+ file=(\\S+)\n(.*?)^```$")

func TestTheManualsExamples(t *testing.T) {
	for page, want := range map[string]struct{ command, summary string }{
		"policies.md": {"check", "OK: 7 policies\n"},
		"feeds.md":    {"check", "OK: 1 policy\n"},
		"batch.md":    {"check", "OK: 1 policy\n"},
		"moves.md":    {"check", "OK: 1 policy\n"},
		"devices.md":  {"check", "OK: 1 policy\n"},
		"eviction.md": {"check", "OK: 2 policies\n"},
		"testing.md":  {"test", "PASS: 3 tests\n"},
	} {
		text, err := os.ReadFile(filepath.Join("../../docs", page))
		if err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		for _, match := range exampleFile.FindAllSubmatch(text, -1) {
			if err := os.WriteFile(filepath.Join(dir, string(match[1])), match[2], 0o600); err != nil {
				t.Fatal(err)
			}
		}
		var out strings.Builder
		if run(t.Context(), []string{want.command, dir}, streams{out: &out, err: &out}) != 0 || !strings.HasSuffix(out.String(), want.summary) {
			t.Errorf("%s: want %sgot:\n%s", page, want.summary, &out)
		}
	}
}
