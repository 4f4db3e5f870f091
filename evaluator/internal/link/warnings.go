package link

import (
	"path"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lint"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Warning is something that is allowed, but is probably a slip.
type Warning = lint.Warning

// SniffSize is how much of the start of a file LooksLikePolicy needs.
const SniffSize = lint.SniffSize

// LooksLikePolicy reports whether a file that Load skips was probably meant to be read, by its name or its start.
func LooksLikePolicy(name string, start []byte) bool { return adviceOnSkipped(name, start) != "" }

func adviceOnSkipped(name string, start []byte) string {
	base := path.Base(name)
	isClusterCases := strings.Contains(strings.ToLower(base), "_test.cluster.") && IsDataFile("x"+path.Ext(base))
	if IsPolicyFile(base) || isClusterCases {
		return ""
	}
	return lint.AdviceOnName(base, start)
}

func (b *Bundle) noteSkipped(name string, start []byte) {
	if advice := adviceOnSkipped(name, start); advice != "" {
		b.warnings = append(b.warnings, policy.Pos{File: name}.Findingf("the file is skipped: %s", advice))
	}
}

// lint adds the warnings that are not about one policy's settings.
func (l *linker) lint(profile *Profile) {
	linted := &lint.Profile{Name: profile.Name, Data: l.data.root}
	for layer, b := range l.bundles {
		for _, warning := range b.warnings {
			l.warn(layer, warning.Pos, "%s", warning.Message)
		}
		linted.Sources = append(linted.Sources, b.forLint())
	}
	for _, p := range profile.Policies {
		one := lint.Policy{Policy: p.Compiled, Source: linted.Sources[l.definitions[p.Name].layer], Mode: p.Mode}
		one.Scoped = p.Scoped()
		for kind, rule := range p.Rules {
			one.Runs[kind] = rule != nil
		}
		linted.Policies = append(linted.Policies, one)
	}
	l.warnings = append(l.warnings, linted.Warnings()...)
}

func (b *Bundle) forLint() *lint.Source {
	source := &lint.Source{Name: b.name, Policies: b.policies, Misfiled: b.misfiled, Rego: b.rego}
	for _, o := range b.overrides {
		source.Overrides = append(source.Overrides, lint.Override{Policy: o.policy, Settings: o.settings, Pos: o.pos})
	}
	for _, file := range b.files {
		if IsDataFile(file.Name) {
			source.DataFiles = append(source.DataFiles, file.Name)
		}
	}
	return source
}

// warn records a warning about the bundle at layer, or about none if that is -1.
func (l *linker) warn(layer int, pos policy.Pos, format string, args ...any) {
	source := ""
	if layer >= 0 {
		source = l.bundles[layer].name
	}
	l.warnings = append(l.warnings, lint.Warnf(source, pos, format, args...))
}

// sortedWarnings drops the repeats that several profiles give.
func (l *linker) sortedWarnings() []Warning { return lint.Sorted(l.warnings) }
