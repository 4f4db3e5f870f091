package rego

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

const policyRoot = "scheduler"

// findPolicies fills b.Policies, and makes their rules record computed keys.
func (b *Bundle) findPolicies(c *ast.Compiler) error {
	packages := map[string][]*ast.Module{}
	var misplaced []*ast.Module
	for _, module := range sortedModules(c.Modules) {
		switch path := module.Package.Path; {
		case segment(path, 1) != policyRoot || isTestPackage(path):
		case len(path) == 3:
			packages[segment(path, 2)] = append(packages[segment(path, 2)], module)
		default:
			misplaced = append(misplaced, module)
		}
	}
	f := finder{bundle: b, compiler: c, sites: sites{}, reached: map[*ast.Module]bool{}}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		p, err := f.policy(name, packages[name])
		b.Policies, errs = append(b.Policies, p), append(errs, err)
	}
	for _, module := range misplaced {
		if judgesNodes(module) && !f.reached[module] {
			errs = append(errs, posOf(module.Package.Location).Errorf("the rules of %s would never run; name the package scheduler.<name>", module.Package))
		}
	}
	b.dropUnusedCopies(f.reached)
	b.lint(c, f.reached)
	for _, mistake := range b.Findings.mistakes {
		errs = append(errs, mistake)
	}
	f.sites.record(c)
	return errors.Join(errs...)
}

// judgesNodes reports whether a module has a rule named like one that is asked about nodes, such as deny.
func judgesNodes(module *ast.Module) bool {
	for kind := range policy.Kinds {
		if kind.SeesNode() && len(rulesNamed(kind, module)) > 0 {
			return true
		}
	}
	return false
}

// finder holds what the policies of one compilation share.
type finder struct {
	bundle   *Bundle
	compiler *ast.Compiler
	sites    sites
	reached  map[*ast.Module]bool // by any policy
	uses     map[*ast.Module]bool // those that the current policy reaches
}

func (f *finder) policy(name string, modules []*ast.Module) (*policy.Policy, error) {
	p := &policy.Policy{Name: name, Language: "rego", Pos: posOf(modules[0].Package.Location)}
	errs := []error{readMetadata(p, modules)}
	known := false
	f.uses = map[*ast.Module]bool{}
	for kind := range policy.Kinds {
		rules := rulesNamed(kind, modules...)
		if len(rules) == 0 {
			continue
		}
		known = true
		for _, rule := range rules {
			errs = append(errs, checkForm(kind, rule))
		}
		p.Rules[kind] = f.rule(p, modules[0].Package.Path.Append(ast.StringTerm(kind.String())), posOf(rules[0].Location))
	}
	if !known {
		errs = append(errs, noKnownRule(p, modules))
	}
	p.Libraries = f.libraries(modules[0].Package)
	p.Faults = questionFaults(f.compiler, rulesNamed(policy.Counts, modules...))
	p.CountNames = f.bundle.countNames(modules[0].Package.Path)
	return p, errors.Join(errs...)
}

func (f *finder) rule(of *policy.Policy, ref ast.Ref, pos policy.Pos) *policy.Rule {
	a := analyze(f.compiler, f.sites, ref, pos)
	of.Orderings = append(of.Orderings, a.orderings.untested()...)
	maps.Copy(f.reached, a.modules)
	maps.Copy(f.uses, a.modules)

	// Compiled rules will not do: their variables are numbered across the whole source.
	files := map[string]bool{}
	for module := range a.modules {
		files[module.Package.Location.File] = true
		if strings.Contains(string(f.bundle.texts[module.Package.Location.File]), "rego.metadata.") {
			for _, other := range f.compiler.Modules {
				if module.Package.Path.HasPrefix(other.Package.Path) {
					files[other.Package.Location.File] = true
				}
			}
		}
	}
	digest := sha256.New()
	digest.Write([]byte(ref.String()))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		digest.Write(fmt.Appendf(nil, "%q%x", name, sha256.Sum256(f.bundle.texts[name])))
	}
	identity := hex.EncodeToString(digest.Sum(nil))
	return &policy.Rule{Program: newProgram(f.bundle, ref, pos, a), Pos: pos, Identity: identity, Reads: a.reads, Entries: a.entries}
}

// libraries returns the files of the packages, other than its own, that the current policy reaches.
func (f *finder) libraries(own *ast.Package) map[string][]policy.File {
	libraries := map[string][]policy.File{}
	for _, module := range sortedModules(f.compiler.Modules) {
		if f.uses[module] && !module.Package.Equal(own) {
			name := strings.TrimPrefix(module.Package.Path.String(), "data.")
			file := module.Package.Location.File
			libraries[name] = append(libraries[name], policy.File{Name: file, Text: f.bundle.texts[file]})
		}
	}
	return libraries
}

func ruleName(rule *ast.Rule) string { return rule.Head.Ref()[0].String() }

func rulesNamed(kind policy.Kind, modules ...*ast.Module) (rules []*ast.Rule) {
	for _, module := range modules {
		for _, rule := range module.Rules {
			if ruleName(rule) == kind.String() {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

func noKnownRule(p *policy.Policy, modules []*ast.Module) error {
	known := policy.RuleNames()
	for _, module := range modules {
		for _, rule := range module.Rules {
			if hint := hintForRule(rule); hint != "" {
				return posOf(rule.Location).Errorf("policy %s has no known rule, only %s%s", p.Name, ruleName(rule), hint)
			}
		}
	}
	return p.Pos.Errorf("policy %s has no known rule; define one of %s, or move a library out of the scheduler package", p.Name, strings.Join(known, ", "))
}

// checkForm refuses a definition that can never give what its kind must.
func checkForm(kind policy.Kind, rule *ast.Rule) error {
	head, pos := rule.Head, posOf(rule.Location)
	isMap, isSet := len(head.Ref()) > 1, head.RuleKind() == ast.MultiValue
	switch {
	case len(head.Args) > 0:
		return pos.Errorf("%s is a function; write %s", kind, kind.Example())
	case isMap && kind.Form().Type != facts.Map:
		return pos.Errorf("%s is a map; write %s", kind, kind.Example())
	case isMap:
		return nil
	case isSet && kind.Form().Type != facts.List:
		return pos.Errorf("%s is a set; write %s", kind, kind.Example())
	}
	term := head.Value
	if isSet {
		term = ast.SetTerm(head.Key)
	}
	if !ast.IsConstant(term.Value) {
		return nil
	}
	result, err := toResult(term.Value)
	if err == nil {
		_, err = kind.Convert(result)
	}
	switch {
	case err == nil:
		return nil
	case result == true:
		return pos.Errorf("%s is true or undefined; write %s", kind, kind.Example())
	}
	return pos.Errorf("%v", err)
}

// countNames looks at the rules as they were written, where heads still hold their literals.
func (b *Bundle) countNames(path ast.Ref) []string {
	var keys []*ast.Term
	for _, module := range b.parsed {
		if !module.Package.Path.Equal(path) {
			continue
		}
		for _, rule := range rulesNamed(policy.Counts, module) {
			for ; rule != nil; rule = rule.Else {
				if ref := rule.Head.Ref(); len(ref) > 1 {
					keys = append(keys, ref[1])
				} else if object, ok := literalObject(rule.Head.Value); ok {
					keys = append(keys, object.Keys()...)
				} else {
					return nil
				}
			}
		}
	}
	var names []string
	for i := range keys {
		if segment(keys, i) == "" {
			return nil
		}
		names = append(names, segment(keys, i))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func literalObject(term *ast.Term) (ast.Object, bool) {
	if term == nil {
		return nil, false
	}
	object, ok := term.Value.(ast.Object)
	return object, ok
}
