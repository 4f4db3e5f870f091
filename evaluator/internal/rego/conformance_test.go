package rego

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	opacases "github.com/open-policy-agent/opa/v1/test/cases"
	"github.com/open-policy-agent/opa/v1/test/cases/testdata"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/compiled"
	regovalue "github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// A case's input has no schema, so it is given to compiled code as data under this key.
const caseInput = "conformance_input"

func conformanceCases(t *testing.T) (all []opacases.TestCase) {
	err := fs.WalkDir(testdata.V1, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, ".yaml") {
			return err
		}
		text, err := fs.ReadFile(testdata.V1, name)
		if err != nil {
			return err
		}
		var set opacases.Set
		err = util.Unmarshal(text, &set)
		all = append(all, set.Cases...)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// caseModules returns the case's modules, and one whose rule lists the solutions of its query.
func caseModules(c opacases.TestCase) (map[string]*ast.Module, error) {
	options := ast.ParserOptions{
		RegoVersion: ast.RegoV1, ProcessAnnotation: true,
		Capabilities: ast.CapabilitiesForThisVersion(ast.CapabilitiesExperimentalKeywords(c.ExperimentalKeywords)),
	}
	query, err := ast.ParseBodyWithOpts(c.Query, options)
	if err != nil {
		return nil, err
	}
	variables := ast.NewVarVisitor().WithParams(ast.VarVisitorParams{SkipClosures: true, SkipRefCallHead: true})
	variables.Walk(query)
	var bindings []string
	for _, name := range variables.Vars().Sorted() {
		if !name.IsWildcard() && !ast.RootDocumentNames.Contains(ast.NewTerm(name)) {
			bindings = append(bindings, fmt.Sprintf("%q: %s", name, name))
		}
	}
	asking := fmt.Sprintf("package conformance_query\nsolutions := [{%s} |\n%s\n]", strings.Join(bindings, ", "), c.Query)
	modules := map[string]*ast.Module{}
	for i, text := range append(slices.Clone(c.Modules), asking) {
		name := fmt.Sprintf("test-%d.rego", i)
		if modules[name], err = ast.ParseModuleWithOpts(name, text, options); err != nil {
			return nil, err
		}
	}
	return modules, nil
}

func caseData(c opacases.TestCase) map[string]*ast.Term {
	data := map[string]*ast.Term{}
	if c.Data != nil {
		for key, free := range *c.Data {
			data[key] = ast.NewTerm(ast.MustInterfaceToValue(free))
		}
	}
	if c.InputTerm != nil {
		data[caseInput] = ast.MustParseTerm(*c.InputTerm)
	} else if c.Input != nil {
		data[caseInput] = ast.NewTerm(ast.MustInterfaceToValue(*c.Input))
	}
	return data
}

// runCompiled returns the solutions, or else why compiled code declined.
func runCompiled(t *testing.T, c opacases.TestCase) (solutions *ast.Array, declined string) {
	modules, err := caseModules(c)
	if err != nil {
		return nil, "the query is no rule body"
	}
	compiler, data := ast.NewCompiler().WithEnablePrintStatements(true), caseData(c)
	compiler.WithCapabilities(ast.CapabilitiesForThisVersion(ast.CapabilitiesExperimentalKeywords(c.ExperimentalKeywords)))
	if compiler.Compile(modules); compiler.Failed() {
		return nil, "the query is no rule body"
	}
	for _, module := range compiler.Modules {
		if data[segment(module.Package.Path, 1)] != nil {
			return nil, "data has the name of a package, which the scheduler refuses"
		}
		ast.WalkTerms(module, func(term *ast.Term) bool {
			if ref, ok := term.Value.(ast.Ref); ok && ref[0].Equal(ast.InputRootDocument) {
				term.Value = ast.DefaultRootRef.Append(ast.StringTerm(caseInput)).Concat(ref[1:])
			}
			return false
		})
	}
	if checkBuiltins(compiler) != nil {
		return nil, "a built-in that the scheduler does not allow"
	}
	program, obstacle := compiled.Compile(compiler, ast.MustParseRef("data.conformance_query.solutions"), compileOptions())
	if obstacle != nil {
		return nil, "not compiled"
	}
	bound := program.Bind(regovalue.NullValue, func(key string) regovalue.Value {
		if data[key] == nil {
			return regovalue.Value{}
		}
		return regovalue.OfTerm(data[key])
	})
	result, ok := bound.Eval(t.Context(), &policy.Call{Input: &facts.Input{Now: 1}})
	switch {
	case ok:
		return result.Term().Value.(*ast.Array), ""
	case c.WantError != nil || c.WantErrorCode != nil:
		return nil, "an error, as the case expects"
	}
	return nil, "left to OPA while running"
}

// asJSON converts as OPA's own runner does: sets become lists.
func asJSON(t *testing.T, free any, sortLists bool) *ast.Term {
	text, err := json.Marshal(free)
	if err != nil {
		t.Fatal(err)
	}
	solution, err := ast.ValueFromReader(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	solution.(ast.Object).Foreach(func(_, binding *ast.Term) {
		if list, ok := binding.Value.(*ast.Array); ok && sortLists {
			binding.Value = list.Sorted()
		}
	})
	return ast.MustParseTerm(solution.String())
}

func checkSolutions(t *testing.T, c opacases.TestCase, solutions *ast.Array) {
	switch {
	case c.WantError != nil || c.WantErrorCode != nil:
		t.Errorf("%s: got %v, want an error", c.Note, solutions)
	case c.WantResult != nil:
		got, want := ast.NewSet(), ast.NewSet()
		solutions.Foreach(func(solution *ast.Term) {
			got.Add(asJSON(t, ast.MustJSON(solution.Value), c.SortBindings))
		})
		for _, solution := range *c.WantResult {
			maps.DeleteFunc(solution, func(name string, _ any) bool { return ast.Var(name).IsWildcard() || ast.Var(name).IsGenerated() })
			want.Add(asJSON(t, solution, c.SortBindings))
		}
		if got.Compare(want) != 0 {
			t.Errorf("%s: got %v, want %v", c.Note, got, want)
		}
	case c.WantDefined != nil && *c.WantDefined != (solutions.Len() > 0):
		t.Errorf("%s: got %v, want defined: %v", c.Note, solutions, *c.WantDefined)
	}
}

// Each of the cases that OPA ships must give its result as compiled code, or be declined.
func TestOPAsConformanceCases(t *testing.T) {
	const ran = "the same result, compiled"
	all, outcomes := conformanceCases(t), map[string]int{}
	for _, c := range all {
		solutions, outcome := runCompiled(t, c)
		if solutions != nil {
			outcome = ran
			checkSolutions(t, c, solutions)
		}
		outcomes[outcome]++
	}
	for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
		t.Logf("%4d of %d: %s", outcomes[outcome], len(all), outcome)
	}
	if outcomes[ran] < len(all)/2 {
		t.Errorf("only %d of %d cases ran compiled", outcomes[ran], len(all))
	}
}
