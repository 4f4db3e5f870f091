// Package rego compiles Rego policies, works out what each rule can read, and
// runs the rules within limits: as compiled code, or else on OPA's interpreter.
package rego

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	_ "time/tzdata" // rules name time zones, and a host may have no zone files

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Bundle is one compiled source. It is read-only and safe for concurrent use.
type Bundle struct {
	Policies []*policy.Policy // by name
	// DataRoots lists the first segments under data that packages occupy, sorted.
	DataRoots []string
	Findings  Findings

	parsed map[string]*ast.Module // by file name
	texts  map[string][]byte
	tests  []test
	// copies lists the shipped libraries that the source has its own files of, as stock OPA needs.
	copies []ast.Ref
	fast   *ast.Compiler
	plain  func() (*ast.Compiler, error) // without the recording of keys
}

// Compile compiles a source's files, tests included. A library is left out if
// the source defines its package. Every error is a *policy.Error, or a join of them.
func Compile(files, libraries []policy.File) (*Bundle, error) {
	if len(files) == 0 {
		return &Bundle{}, nil
	}
	return compileWithin(policy.CompileTimeout, files, libraries)
}

func compileFiles(ctx context.Context, files, libraries []policy.File) (b *Bundle, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			b, err = nil, startOf(files[0].Name).Errorf("OPA failed on this file or one beside it: %v", cause)
		}
	}()
	b = &Bundle{parsed: map[string]*ast.Module{}, texts: map[string][]byte{}}
	if err := b.parse(ctx, files, libraries); err != nil {
		return nil, err
	}
	b.fast, err = b.compile(ctx, inputSchema(), b.findPolicies)
	if errors.Is(err, errSchemaMisfit) {
		b.fast, err = b.compile(ctx, nil, b.findPolicies)
	}
	if err != nil {
		return nil, err
	}
	b.plain = sync.OnceValues(func() (*ast.Compiler, error) {
		return b.compile(context.WithoutCancel(ctx), nil, b.refuseEmptyPaths)
	})
	return b, nil
}

var capabilities = sync.OnceValue(func() *ast.Capabilities {
	all := ast.CapabilitiesForThisVersion()
	all.AllowNet = []string{}
	for _, builtin := range privateBuiltins() {
		all.Builtins = append(all.Builtins, builtin.Decl)
	}
	slices.SortFunc(all.Builtins, func(a, b *ast.Builtin) int { return strings.Compare(a.Name, b.Name) })
	return all
})

var inputSchema = sync.OnceValue(func() *ast.SchemaSet {
	var schema any
	if err := json.Unmarshal(facts.JSONSchema(), &schema); err != nil {
		panic(err) // it was marshalled a moment ago
	}
	set := ast.NewSchemaSet()
	set.Put(ast.SchemaRootRef, schema)
	return set
})

func (b *Bundle) parse(ctx context.Context, files, libraries []policy.File) error {
	var errs []error
	own := map[string]bool{}
	for i, file := range slices.Concat(files, libraries) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		module, err := parseFile(file)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		name, path := file.Name, module.Package.Path
		if i < len(files) {
			own[path.String()] = true
			b.findTests(module)
			b.Findings.own = append(b.Findings.own, path)
		} else if own[path.String()] {
			b.copies = append(b.copies, path)
			continue
		}
		for b.parsed[name] != nil { // a file may share its name with a library of another package
			name += "'"
		}
		b.parsed[name] = module
		b.texts[file.Name] = append(b.texts[file.Name], file.Text...)
		b.DataRoots = append(b.DataRoots, segment(path, 1))
	}
	slices.Sort(b.DataRoots)
	b.DataRoots = slices.Compact(b.DataRoots)
	return errors.Join(errs...)
}

func parseFile(file policy.File) (*ast.Module, error) {
	if err := checkNesting(file); err != nil {
		return nil, err
	}
	options := ast.ParserOptions{ProcessAnnotation: true, RegoVersion: ast.RegoV1, Capabilities: capabilities()}
	module, err := ast.ParseModuleWithOpts(file.Name, string(file.Text), options)
	if err != nil {
		return nil, fromOPA(err, startOf(file.Name))
	}
	if module == nil {
		return nil, startOf(file.Name).Errorf("the file is empty; start it with a package line")
	}
	if err := checkRuleLengths(module); err != nil {
		return nil, err
	}
	return module, checkNumbers(module)
}

// dropUnusedCopies takes the copies that no policy uses off the source's own packages. They need no warning and no
// test.
func (b *Bundle) dropUnusedCopies(reached map[*ast.Module]bool) {
	unused := b.copies
	for module := range reached {
		unused = slices.DeleteFunc(slices.Clone(unused), func(path ast.Ref) bool { return path.Equal(module.Package.Path) })
	}
	b.Findings.own = slices.DeleteFunc(b.Findings.own, func(path ast.Ref) bool {
		return slices.ContainsFunc(unused, func(other ast.Ref) bool { return path.Equal(other) })
	})
}

// errSchemaMisfit says that the schema's only objections are to code that
// makes up its own input.
var errSchemaMisfit = errors.New("the schema does not fit")

// compile runs OPA's compiler. rewrite sees the checked rules before they are
// indexed, and may change their bodies.
//
// OPA's indexes stay unused, on the plain path too. They look at every entry of
// a map where a rule names one, and so change which errors a rule meets.
func (b *Bundle) compile(ctx context.Context, schema *ast.SchemaSet, rewrite func(*ast.Compiler) error) (*ast.Compiler, error) {
	stage := func(c *ast.Compiler) error {
		if c.Failed() {
			return nil
		}
		if err := checkBuiltins(c); err != nil {
			return err
		}
		if err := rewrite(c); err != nil {
			return err
		}
		markTestCases(c)
		limitValues(c)
		limitBuiltins(c)
		return nil
	}
	c := ast.NewCompiler().
		WithCapabilities(capabilities()).
		WithSchemas(schema).
		WithSkipStages(ast.StageBuildComprehensionIndices).
		WithEnablePrintStatements(true)
	stopWith(ctx, c)
	addStage(c, ast.StageCheckRecursion, "TypeSizes", checkTypeSizes)
	addStage(c, ast.StageCheckDeprecatedBuiltins, "Scheduler", stage)
	switch own := runStages(c, b.parsed); {
	case own != nil:
		return nil, own
	case !c.Failed():
		return c, nil
	case schema != nil && !slices.ContainsFunc(c.Errors, b.standsWithSchema):
		return nil, errSchemaMisfit
	}
	return nil, fromOPA(c.Errors, posOf(sortedModules(b.parsed)[0].Package.Location))
}

// standsWithSchema is false for a type error in a file that may replace the input.
func (b *Bundle) standsWithSchema(err *ast.Error) bool {
	if err.Code != ast.TypeErr || err.Location == nil {
		return err.Location != nil
	}
	module := b.parsed[err.Location.File]
	if module == nil {
		return true
	}
	replaces := isTestPackage(module.Package.Path)
	ast.WalkWiths(module, func(*ast.With) bool { replaces = true; return true })
	return !replaces
}

func sortedModules(modules map[string]*ast.Module) []*ast.Module {
	var sorted []*ast.Module
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		sorted = append(sorted, modules[name])
	}
	return sorted
}

// segment returns a part of a reference as text, or "" if it is no constant string.
func segment(ref ast.Ref, i int) string {
	if i >= len(ref) {
		return ""
	}
	text, _ := ref[i].Value.(ast.String)
	return string(text)
}

func isTestPackage(path ast.Ref) bool { return strings.HasSuffix(segment(path, len(path)-1), "_test") }

func startOf(file string) policy.Pos { return policy.Pos{File: file, Line: 1, Column: 1} }

func posOf(location *ast.Location) policy.Pos {
	if location == nil {
		return policy.Pos{}
	}
	return policy.Pos{File: location.File, Line: max(location.Row, 1), Column: max(location.Col, 1)}
}

// posOr is posOf for a location that may be missing.
func posOr(location *ast.Location, fallback policy.Pos) policy.Pos {
	if location == nil || location.File == "" {
		return fallback
	}
	return posOf(location)
}

// fromOPA turns the parser's or compiler's errors into one line each.
func fromOPA(err error, fallback policy.Pos) error {
	list, ok := errors.AsType[ast.Errors](err)
	if one, isOne := errors.AsType[*ast.Error](err); !ok && isOne {
		list = ast.Errors{one}
	}
	if len(list) == 0 {
		return fallback.Errorf("%s", policy.Tidy(err.Error(), maxMessageBytes))
	}
	var errs []error
	for _, e := range list {
		if e.Location != nil || len(errs) == 0 { // the note that there are more errors has no place
			errs = append(errs, posOr(e.Location, fallback).Errorf("%s", policy.Tidy(e.Message+details(e), maxMessageBytes)))
		}
	}
	return errors.Join(errs...)
}

func details(e *ast.Error) string {
	switch d := e.Details.(type) {
	case nil, *ast.ParserErrorDetail, *ast.RefErrUnsupportedDetail:
		return ""
	case *ast.RefErrInvalidDetail:
		var known []string
		for _, option := range d.OneOf {
			if name, ok := option.(ast.String); ok {
				known = append(known, string(name))
			}
		}
		if name := segment(d.Ref, d.Pos); name != "" {
			return fmt.Sprintf(": there is no field %q%s", name, policy.Suggest(name, known))
		}
		return ""
	}
	return ": " + strings.Join(strings.Fields(strings.Join(e.Details.Lines(), "; ")), " ")
}
