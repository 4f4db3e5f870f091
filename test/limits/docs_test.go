//go:build linux

package limits

import (
	"go/constant"
	"go/token"
	"go/types"
	"os"
	"regexp"
	"strings"
	"testing"
)

// constants gives, for each row of docs/limits.md, the file and the constant that it states.
var constants = map[string]string{
	"Policy, settings or case file":              "evaluator/internal/link/bundle.go MaxCodeSize",
	"Data file":                                  "evaluator/internal/link/bundle.go MaxFileSize",
	"Policy and data files in a folder":          "internal/source/dir.go maxFiles",
	"Total size of those files":                  "internal/source/dir.go maxTotalSize",
	"Entries of any kind in a folder":            "internal/source/dir.go maxEntries",
	"YAML or JSON nesting":                       "evaluator/internal/yamldoc/node.go MaxDepth",
	"Values that YAML aliases add":               "evaluator/internal/yamldoc/node.go MaxAliasedNodes",
	"Text that YAML aliases add":                 "evaluator/internal/yamldoc/node.go MaxAliasedBytes",
	"Compiling one CEL file, or a source's Rego": "evaluator/internal/policy/deadline.go CompileTimeout",
	"A policy's weight":                          "evaluator/internal/policy/settings.go MaxWeight",
	"A policy's time for one pod":                "evaluator/internal/engine/engine.go DefaultTimeout",
	"Rego: nested brackets":                      "evaluator/internal/rego/limits_source.go MaxNesting",
	"Rego: nested comprehensions and `every`":    "evaluator/internal/rego/limits_source.go MaxLoopDepth",
	"Rego: expressions and calls in one rule":    "evaluator/internal/rego/limits_source.go MaxRuleCalls",
	"Rego: parts of a literal, with the rules and variables in it written out":      "evaluator/internal/rego/limits_types.go MaxSpelledValues",
	"Rego: computed parts of one array, set or object":                              "evaluator/internal/rego/limits_values.go MaxLiteralBytes",
	"Rego: all that comprehensions and multi-value rules collect in one evaluation": "evaluator/internal/rego/limits_values.go MaxCollectedBytes",
	"Rego: a rule's result, a printed value, or what a built-in would build":        "evaluator/internal/rego/limits.go MaxValueBytes",
	"Rego: digits of a number":                                             "evaluator/internal/rego/limits.go MaxDigits",
	"Rego: regular expression or glob":                                     "evaluator/internal/rego/limits.go MaxPatternBytes",
	"Rego: a pattern's length times its text's":                            "evaluator/internal/rego/limits.go MaxMatchSteps",
	"Rego: text with aliases given to `yaml.unmarshal` or `yaml.is_valid`": "evaluator/internal/rego/limits.go MaxAliasedYAMLBytes",
	"Rego: time of one test":                                               "evaluator/internal/rego/tests.go TestTimeout",
	"Rego: lines that one test prints":                                     "evaluator/internal/rego/tests.go MaxPrintedLines",
	"CEL: length of an expression":                                         "evaluator/internal/cel/env.go MaxExpressionBytes",
	"CEL: nesting, or operators in a chain":                                "evaluator/internal/cel/env.go MaxNesting",
	"CEL: terms in an expression":                                          "evaluator/internal/cel/env.go MaxNodes",
	"CEL: lists and maps in an expression":                                 "evaluator/internal/cel/env.go MaxContainers",
	"CEL: variables in a policy":                                           "evaluator/internal/cel/env.go MaxVariables",
	"CEL: regular expression":                                              "evaluator/internal/cel/cost.go maxPatternBytes",
	"CEL: cost of one evaluation":                                          "evaluator/internal/cel/env.go MaxCost",
	"Size of a score or rank":                                              "evaluator/internal/policy/verdict.go MaxNumber",
	"Questions in `counts`":                                                "evaluator/internal/policy/verdict.go MaxQuestions",
	"One reason":                                                           "evaluator/internal/policy/verdict.go MaxReasonBytes",
	"Reasons from one policy for one node":                                 "evaluator/internal/policy/verdict.go MaxReasons",
	"Reasons listed in a pod's message":                                    "evaluator/internal/engine/filter.go maxListedReasons",
	"A failed rule's error":                                                "evaluator/internal/engine/evaluate.go maxErrorBytes",
	"Lines that one evaluation prints":                                     "evaluator/internal/engine/evaluate.go maxPrints",
	"Message in a pod's condition":                                         "binder/refuse.go maxMessage",
	"Message in an event":                                                  "binder/event.go maxNote",
	"Configuration file":                                                   "internal/config/file.go maxFileSize",
	"Manifests: all files":                                                 "internal/manifest/manifest.go MaxInputBytes",
	"Manifests: one YAML document":                                         "internal/manifest/manifest.go MaxYAMLBytes",
	"Manifests: nesting":                                                   "internal/manifest/manifest.go MaxDepth",
	"Manifests: values":                                                    "internal/manifest/manifest.go MaxValues",
	"Manifests: values that aliases add":                                   "internal/manifest/manifest.go MaxAliasValues",
	"Manifests: pods made from workloads":                                  "internal/manifest/manifest.go MaxExpandedPods",
	"Manifests: size of objects made from templates":                       "internal/manifest/manifest.go MaxExpandedBytes",
}

// asArithmetic turns a figure of the page, or a constant's expression, into plain Go.
var asArithmetic = strings.NewReplacer(",", "", " MiB", "<<20", " KiB", "<<10", " bytes", "", " s", "*1e9", "2^", "1<<", "time.Second", "1e9")

func TestPageStatesTheConstants(t *testing.T) {
	rows := regexp.MustCompile(`(?m)^\| (.+?) \| (\d.*?) \|`).FindAllStringSubmatch(read(t, "docs/limits.md"), -1)
	if len(rows) != len(constants) {
		t.Errorf("the page has %d limits, want %d", len(rows), len(constants))
	}
	for _, row := range rows {
		file, name, known := strings.Cut(constants[row[1]], " ")
		if !known {
			t.Errorf("%q has no constant", row[1])
			continue
		}
		// Most of the constants are private, so they are read from the source.
		declared := regexp.MustCompile(`(?m)^(?:const |\t)` + name + ` += ([^/\n]+)`).FindStringSubmatch(read(t, file))
		if declared == nil || !constant.Compare(evaluate(t, row[2]), token.EQL, evaluate(t, declared[1])) {
			t.Errorf("%s: the page says %s, but %s has %q", row[1], row[2], file, declared)
		}
	}
}

func evaluate(t *testing.T, figure string) constant.Value {
	t.Helper()
	result, err := types.Eval(token.NewFileSet(), nil, token.NoPos, asArithmetic.Replace(figure))
	if err != nil {
		t.Fatalf("%s: %v", figure, err)
	}
	return result.Value
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
