package rego

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func TestPageListsTheAllowedBuiltins(t *testing.T) {
	page, err := os.ReadFile("../../../docs/limits.md")
	if err != nil {
		t.Fatal(err)
	}
	lists := regexp.MustCompile("```text\n([^`]*)```").FindAllStringSubmatch(string(page), -1)
	if len(lists) != 2 {
		t.Fatalf("the page has %d lists, want 2", len(lists))
	}
	for i, names := range [][]string{slices.Sorted(maps.Keys(unlimited)), slices.Sorted(maps.Keys(limits))} {
		names = slices.DeleteFunc(names, func(name string) bool {
			return ast.BuiltinMap[name].Infix != "" || strings.HasPrefix(name, "internal.")
		})
		if got := strings.Fields(lists[i][1]); !slices.Equal(got, names) {
			t.Errorf("the page lists %v\nwant %v", got, names)
		}
	}
}

func TestCompileGivesUpAtTheDeadline(t *testing.T) {
	files := []policy.File{{Name: "late.rego", Text: []byte("package scheduler.late\nscore := 1")}}
	if _, err := compileWithin(0, files, nil); err == nil || !strings.HasPrefix(err.Error(), "late.rego:1:1: this file and the Rego files beside it took more than 0s") {
		t.Errorf("got %v", err)
	}
}

func TestOrdinarySourcesAreWithinLimits(t *testing.T) {
	brackets := strings.Repeat("(", 2*MaxNesting)
	mustCompile(t, "score := count([\""+brackets+"\", `\n"+brackets+"`]) # "+brackets)
	mustCompile(t, "score := count("+strings.Repeat("[", MaxLoopDepth)+"1"+strings.Repeat(" | true]", MaxLoopDepth)+")")
	table := `table := {"big": [` + strings.Repeat("[1, 2], ", 500) + `], "small": 1}`
	mustCompile(t, table+"\nrow := ["+strings.Repeat("table.big[0], ", 40)+"]\nscore := count(["+strings.Repeat("row, ", 40)+"])")
}
