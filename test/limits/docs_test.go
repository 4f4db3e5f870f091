//go:build linux

package limits

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const projectRoot = "../.."

// constants gives, for each section and row of docs/limits.md, the constant that the row states.
// It may be in any file. Its name needs the package's only if several packages declare it.
var constants = map[string]map[string]string{
	"Policy files": {
		"Policy, settings or case file":              "MaxCodeSize",
		"Data file":                                  "link.MaxFileSize",
		"Policy and data files in a folder":          "folder.MaxFiles",
		"Total size of those files":                  "maxTotalSize",
		"Entries of any kind in a folder":            "maxEntries",
		"YAML or JSON nesting":                       "yamltree.MaxDepth",
		"Values that YAML aliases add":               "MaxAliasedNodes",
		"Text that YAML aliases add":                 "MaxAliasedBytes",
		"Compiling one CEL file, or a source's Rego": "CompileTimeout",
		"A policy's weight":                          "MaxWeight",
	},
	"Feeds": {
		"Entries": "feed.MaxEntries",
		"Its objects together as JSON, or one reply of a server": "feed.MaxBytes",
		"One query, or one list with all its pages":              "feed.ReadLimit",
	},
	"Rego": {
		"Nested brackets":                   "rego.MaxNesting",
		"Nested comprehensions and `every`": "MaxLoopDepth",
		"Expressions and calls in one rule": "MaxRuleCalls",
		"Parts of a literal, once the rules and variables in it are expanded":     "MaxSpelledValues",
		"Computed parts of one array, set or object":                              "MaxLiteralBytes",
		"All that comprehensions and multi-value rules collect in one evaluation": "MaxCollectedBytes",
		"A rule's result, a printed value, or what a built-in would build":        "MaxValueBytes",
		"Digits of a number":                                             "MaxDigits",
		"Regular expression or glob":                                     "MaxPatternBytes",
		"A pattern's length times its text's":                            "MaxMatchSteps",
		"Text with aliases given to `yaml.unmarshal` or `yaml.is_valid`": "MaxAliasedYAMLBytes",
		"Time of one test":                                               "TestTimeout",
	},
	"CEL": {
		"Length of an expression":          "MaxExpressionBytes",
		"Nesting, or operators in a chain": "cel.MaxNesting",
		"Terms in an expression":           "MaxNodes",
		"Lists and maps in an expression":  "MaxContainers",
		"Variables in a policy":            "MaxVariables",
		"Regular expression":               "maxPatternBytes",
		"Cost of one evaluation":           "MaxCost",
	},
	"Results of rules": {
		"A policy's CPU time for one pod": "DefaultTimeout",
		"Size of a score or rank":         "MaxNumber",
		"Questions in `counts`":           "MaxQuestions",
	},
	"Messages": {
		"One reason":                           "MaxReasonBytes",
		"Reasons from one policy for one node": "MaxReasons",
		"Reasons listed in a pod's message":    "maxListedReasons",
		"A failed rule's error":                "maxErrorBytes",
		"Lines that one evaluation prints":     "MaxPrints",
		"Lines that one test prints":           "MaxPrintedLines",
		"Message in a pod's condition":         "binder.maxMessage",
		"Message in an event":                  "binder.maxNote",
	},
	"Input of commands": {
		"Configuration file":                          "config.maxFileSize",
		"All manifests together":                      "MaxInputBytes",
		"Objects in them":                             "manifest.MaxObjects",
		"One JSON object, or one item of a JSON list": "MaxObjectBytes",
		"One YAML document, even if it is a list":     "MaxYAMLBytes",
		"Nesting of YAML":                             "yamltree.MaxDepth",
		"Values that YAML aliases repeat":             "MaxAliasValues",
		"Pods made from workloads":                    "controllers.MaxExpandedPods",
		"Size of objects made from templates":         "MaxExpandedBytes",
	},
}

// asArithmetic turns a figure of the page, or a constant's expression, into plain Go.
var asArithmetic = strings.NewReplacer(",", "", " GiB", "<<30", " MiB", "<<20", " KiB", "<<10", " bytes", "", " s", "*1e9", "2^", "1<<", "time.Second", "1e9")

var limitRow = regexp.MustCompile(`(?m)^\| (.+?) \| (\d.*?) \|`)

func TestPageStatesTheConstants(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(projectRoot, "docs", "limits.md"))
	if err != nil {
		t.Fatal(err)
	}
	declared := declaredConstants(t)
	stated := map[string]bool{}
	for section := range strings.SplitSeq(string(page), "\n## ") {
		heading, _, _ := strings.Cut(section, "\n")
		for _, row := range limitRow.FindAllStringSubmatch(section, -1) {
			limit, figure := row[1], row[2]
			stated[heading+limit] = true
			name := constants[heading][limit]
			values := declared[name]
			if len(values) != 1 {
				t.Errorf("%s: %s: found %d constants named %q, want 1", heading, limit, len(values), name)
			} else if !constant.Compare(evaluate(t, figure), token.EQL, evaluate(t, values[0])) {
				t.Errorf("%s: %s: the page says %s, but %s is %s", heading, limit, figure, name, values[0])
			}
		}
	}
	for heading, limits := range constants {
		for limit := range limits {
			if !stated[heading+limit] {
				t.Errorf("%s: %s is not on the page", heading, limit)
			}
		}
	}
}

// declaredConstants returns the expressions of the project's top-level constants, under both
// NAME and PACKAGE.NAME. Most of them are private, so they are read from the source.
func declaredConstants(t *testing.T) map[string][]string {
	t.Helper()
	declared := map[string][]string{}
	err := fs.WalkDir(os.DirFS(projectRoot), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == "test" || path == "hack" || path != "." && path[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(projectRoot, path), nil, 0)
		if err == nil {
			addConstants(declared, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return declared
}

func addConstants(declared map[string][]string, file *ast.File) {
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || group.Tok != token.CONST {
			continue
		}
		for _, spec := range group.Specs {
			spec := spec.(*ast.ValueSpec)
			for i, value := range spec.Values {
				name := spec.Names[i].Name
				for _, key := range []string{name, file.Name.Name + "." + name} {
					declared[key] = append(declared[key], types.ExprString(value))
				}
			}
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
