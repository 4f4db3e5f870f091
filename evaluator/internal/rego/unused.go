package rego

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Findings is what a source's Rego files hold that is probably a slip, and what the linker needs to find more.
type Findings struct {
	Warnings []*policy.Error
	// RulePaths lists the rules of libraries and policies, such as data.lib.tolerations.tolerate.
	RulePaths []string
	// DataRefs holds the constant start of each reference into data that is written out, outside tests.
	DataRefs map[string]bool
	// Conditions holds the references into data that are used as booleans.
	Conditions map[string]bool

	mistakes []*policy.Error // what is sure to be wrong, and so refuses the source
	own      []ast.Ref       // the packages of the source's own files
}

// usage records which rules refer to which.
type usage struct {
	byCode, byTests map[*ast.Rule]bool
}

// lint fills b.Findings. reached holds the compiled modules that some policy's rule can reach.
func (b *Bundle) lint(c *ast.Compiler, reached map[*ast.Module]bool) {
	b.Findings = Findings{DataRefs: map[string]bool{}, Conditions: map[string]bool{}, own: b.Findings.own}
	f := &b.Findings
	for _, module := range sortedModules(b.parsed) {
		f.findConditions(module)
		if segment(module.Package.Path, 1) == policyRoot && !isTestPackage(module.Package.Path) {
			f.lintMetadata(module, b.texts[module.Package.Location.File])
		}
	}
	used := f.findUses(c)
	packages := map[string][]*ast.Module{}
	for _, module := range sortedModules(c.Modules) {
		name := module.Package.Path.String()
		packages[name] = append(packages[name], module)
	}
	for _, own := range f.own {
		modules := packages[own.String()]
		delete(packages, own.String())
		switch {
		case len(modules) == 0: // an earlier file had the same package
		case isTestPackage(own):
			f.lintTestPackage(modules)
		case isPolicyPackage(own):
			f.lintPolicy(modules, used)
		default:
			f.lintLibrary(modules, used, reached)
		}
	}
}

// findConditions notes the references that stand alone in a body, or are compared with true or false.
func (f *Findings) findConditions(parsed *ast.Module) {
	ast.WalkExprs(parsed, func(expr *ast.Expr) bool {
		tested, _ := expr.Terms.(*ast.Term)
		isComparison := expr.IsCall() && slices.Contains([]string{"eq", "equal", "neq"}, expr.Operator().String())
		if isComparison && len(expr.Operands()) == 2 {
			if _, isBoolean := expr.Operand(1).Value.(ast.Boolean); isBoolean {
				tested = expr.Operand(0)
			}
		}
		if tested == nil {
			return false
		}
		if ref, ok := tested.Value.(ast.Ref); ok && ref.HasPrefix(ast.DefaultRootRef) {
			f.Conditions[ref.StringPrefix().String()+strings.Repeat("[*]", len(ref)-len(ref.StringPrefix()))] = true
		}
		return false
	})
}

func (f *Findings) findUses(c *ast.Compiler) usage {
	used := usage{byCode: map[*ast.Rule]bool{}, byTests: map[*ast.Rule]bool{}}
	for _, module := range sortedModules(c.Modules) {
		for _, rule := range module.Rules {
			users := used.byTests
			if !isTestCode(rule) {
				users = used.byCode
				f.RulePaths = append(f.RulePaths, module.Package.Path.String()+"."+ruleName(rule))
			}
			ast.WalkRefs(rule, func(ref ast.Ref) bool {
				if !ref.HasPrefix(ast.DefaultRootRef) {
					return false
				}
				if !isTestCode(rule) {
					f.DataRefs[ref.StringPrefix().String()] = true
				}
				for _, target := range c.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true}) {
					users[target] = true
				}
				return false
			})
		}
	}
	return used
}

func isPolicyPackage(path ast.Ref) bool {
	return len(path) == 3 && segment(path, 1) == policyRoot && !isTestPackage(path)
}

// isTestCode is true of tests, also those that are still to do, and of all else in their files and packages.
func isTestCode(rule *ast.Rule) bool {
	return isTestPackage(rule.Module.Package.Path) || isTest(rule) || inTestFile(rule)
}

func isTest(rule *ast.Rule) bool {
	name := rule.Head.Ref().String()
	return strings.HasPrefix(name, "test_") || strings.HasPrefix(name, "todo_test_") || strings.Contains(name, ".test_")
}

func inTestFile(rule *ast.Rule) bool {
	file := rule.Module.Package.Location.File
	stem := strings.TrimSuffix(file, path.Ext(file))
	return strings.HasSuffix(stem, "_test") && !slices.Contains(policy.RuleNames(), ruleName(rule))
}

// lintPolicy reports the rules that the scheduler does not know and no other rule uses.
// One that resembles a kind of rule or a setting was meant to take effect, so it is a mistake.
func (f *Findings) lintPolicy(modules []*ast.Module, used usage) {
	if !hasKnownRule(modules...) { // that is an error of its own
		return
	}
	reported := map[string]bool{}
	for _, module := range modules {
		for _, rule := range module.Rules {
			name := ruleName(rule)
			if used.byCode[rule] || isTestCode(rule) || reported[name] || slices.Contains(policy.RuleNames(), name) {
				continue
			}
			// A test of a misspelt rule is usually misspelt alike, so only a rule that resembles none passes for a fixture.
			hint := hintForRule(rule)
			if hint == "" && used.byTests[rule] {
				continue
			}
			reported[name] = true
			if hint == "" {
				f.warn(rule.Location, "nothing uses the rule %s; the scheduler runs only %s",
					name, strings.Join(policy.RuleNames(), ", "))
			} else {
				f.refuse(rule.Location, "nothing uses the rule %s%s", name, hint)
			}
		}
	}
}

func hasKnownRule(modules ...*ast.Module) bool {
	for kind := range policy.Kinds {
		if len(rulesNamed(kind, modules...)) > 0 {
			return true
		}
	}
	return false
}

// hintForRule says what a rule's name was probably meant to be. A leading underscore marks a helper.
func hintForRule(rule *ast.Rule) string {
	name := ruleName(rule)
	kind, isNear := policy.NearMiss(name)
	switch {
	case strings.HasPrefix(name, "_"):
	case slices.Contains(policy.SettingNames, name) && rule.Head.RuleKind() == ast.SingleValue:
		return "; a setting goes under custom, in the METADATA above the package line"
	case isNear:
		return fmt.Sprintf("; did you mean %s?", kind)
	}
	return ""
}

// lintLibrary reports a package that no policy reaches, unless it only serves tests.
func (f *Findings) lintLibrary(modules []*ast.Module, used usage, reached map[*ast.Module]bool) {
	var rules []*ast.Rule
	for _, module := range modules {
		if reached[module] {
			return
		}
		rules = append(rules, module.Rules...)
	}
	rules = slices.DeleteFunc(rules, isTestCode)
	judges := slices.ContainsFunc(rules, func(rule *ast.Rule) bool { return slices.Contains(policy.RuleNames(), ruleName(rule)) })
	pkg := modules[0].Package
	name := strings.TrimPrefix(pkg.Path.String(), "data.")
	switch {
	case len(rules) == 0:
	case len(pkg.Path) == 3 && policy.Suggest(segment(pkg.Path, 1), []string{policyRoot}) != "":
		report := f.warn
		if judges {
			report = f.refuse
		}
		report(pkg.Location, "no policy uses the package %s; did you mean %s.%s?", name, policyRoot, segment(pkg.Path, 2))
	case judges:
		f.warn(pkg.Location, "the rules of the package %s never run; name a policy's package %s.<name>", name, policyRoot)
	case !slices.ContainsFunc(rules, func(rule *ast.Rule) bool { return used.byTests[rule] }):
		f.warn(pkg.Location, "no policy of this source uses the library %s; a policy's package is %s.<name>", name, policyRoot)
	}
}

// lintTestPackage reports a policy that is taken for tests because of its name, such as load_test.
func (f *Findings) lintTestPackage(modules []*ast.Module) {
	for _, module := range modules {
		if slices.ContainsFunc(module.Rules, isTest) {
			return
		}
	}
	for kind := range policy.Kinds {
		if rules := rulesNamed(kind, modules...); len(rules) > 0 {
			f.warn(rules[0].Location, "%s never runs: a package whose name ends in _test holds tests; rename the package", kind)
			return
		}
	}
}

func (f *Findings) warn(at *ast.Location, format string, args ...any) {
	f.Warnings = append(f.Warnings, posOf(at).Findingf(format, args...))
}

func (f *Findings) refuse(at *ast.Location, format string, args ...any) {
	f.mistakes = append(f.mistakes, posOf(at).Findingf(format, args...))
}
