package policytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Finding is an error, a warning or a note. Line and Column count from 1, and are 0 if unknown.
type Finding struct {
	Severity string `json:"severity"` // error, warning or note
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Column   int    `json:"column,omitempty"`
	Message  string `json:"message"`
	Text     string `json:"text,omitempty"` // the line itself
}

// The severities.
const (
	Error   = "error"
	Warning = "warning"
	Note    = "note"
)

// Flatten returns the single errors within err, which may be nil.
func Flatten(err error) (all []error) {
	switch e := err.(type) { //nolint:errorlint // it takes the tree apart, level by level
	case nil:
	case *evaluator.SourceError:
		return Flatten(e.Err)
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			all = append(all, Flatten(inner)...)
		}
	default:
		all = []error{err}
	}
	return all
}

// Policies describes those that the suite itself defines.
func (s *Suite) Policies() []evaluator.PolicyInfo {
	if s.Err != nil {
		return nil
	}
	own, _ := s.Bundle.Defines()
	return slices.DeleteFunc(s.Set.Policies(""), func(p evaluator.PolicyInfo) bool { return !slices.Contains(own, p.Name) })
}

// CheckAgainst adds the findings that a scheduler with these profiles would have.
// Set stays as it is, with every policy serving.
func (s *Suite) CheckAgainst(profiles []evaluator.Profile) {
	if s.Err != nil {
		return
	}
	set, err := evaluator.Link(s.bundles, profiles)
	if err != nil {
		s.Bundle, s.Set, s.Err = nil, nil, err
		return
	}
	for _, warning := range set.WarningDetails() {
		same := func(known evaluator.Warning) bool { // but for the profile's name in front
			return known.Pos == warning.Pos && strings.HasSuffix(warning.Message, known.Message)
		}
		if !slices.ContainsFunc(s.warnings, same) {
			s.warnings = append(s.warnings, warning)
		}
	}
}

// Findings returns the suite's errors or, if it has none, its warnings. See Unexplained for dataElsewhere.
func (s *Suite) Findings(dataElsewhere ...string) (findings []Finding) {
	for _, err := range Flatten(s.Err) {
		findings = append(findings, s.locate(Error, err))
	}
	if s.Err != nil {
		return findings
	}
	for _, warning := range Unexplained(slices.Clone(s.warnings), dataElsewhere) {
		findings = append(findings, s.locate(Warning, &evaluator.FileError{Pos: warning.Pos, Message: warning.Message}))
	}
	return findings
}

// Notes returns what is worth knowing about the effects of the suite's rules. A right policy may have some.
func (s *Suite) Notes() (notes []Finding) {
	for _, p := range s.Policies() {
		for _, rule := range p.Rules {
			if rule.Liftable != nil {
				notes = append(notes, s.locate(Note, rule.Liftable))
			}
		}
	}
	return notes
}

// NoteAt returns a note with its line of the suite's files.
func (s *Suite) NoteAt(at *evaluator.FileError) Finding { return s.locate(Note, at) }

// ReplaceFeeds lets the data files of some bundles take the place of the suite's own feeds of the same keys.
func (s *Suite) ReplaceFeeds(given []*evaluator.Bundle) (err error) {
	for _, bundle := range given {
		s.bundles = append(s.bundles, bundle.ValuesFor(s.Bundle))
	}
	s.Set, err = evaluator.Link(s.bundles, nil)
	return err
}

// Only returns the set in which only the named policy and the shipped ones are on.
func (s *Suite) Only(ctx context.Context, policy string) (*evaluator.PolicySet, error) {
	var text strings.Builder
	shipped := evaluator.Builtin().Name
	for _, other := range s.Set.Policies("") {
		if other.Name != policy && other.Source != shipped {
			fmt.Fprintf(&text, "%q: {mode: disabled}, ", other.Name)
		}
	}
	file := evaluator.File{Name: "settings.yaml", Data: []byte("settings: {" + text.String() + "}")}
	off, err := evaluator.Load(ctx, evaluator.Source{Name: "only", Files: []evaluator.File{file}}, nil)
	if err != nil {
		return nil, err
	}
	return evaluator.Link(append(slices.Clone(s.bundles), off), nil)
}

// Unexplained drops the warnings about missing data that lies at or below one of the paths in dataElsewhere.
// A path is written as prices, or as data.prices.
func Unexplained(warnings []evaluator.Warning, dataElsewhere []string) []evaluator.Warning {
	return slices.DeleteFunc(warnings, func(warning evaluator.Warning) bool {
		missing := dottedPath(warning.MissingData)
		return warning.MissingData != "" && slices.ContainsFunc(dataElsewhere, func(path string) bool {
			given := dottedPath(path)
			return strings.HasPrefix(missing, given) || strings.HasPrefix(given, missing)
		})
	})
}

// dottedPath spells data.a["b-c"] as a.b-c., so that one path starts with another only if it lies below it.
func dottedPath(path string) string {
	path = strings.NewReplacer(`["`, ".", `"]`, "", "[*]", ".*").Replace(path)
	return strings.TrimPrefix(path, "data.") + "."
}

func (s *Suite) locate(severity string, err error) Finding {
	at, ok := errors.AsType[*evaluator.FileError](err)
	if !ok {
		return Finding{Severity: severity, Message: err.Error()}
	}
	return Finding{severity, at.Pos.File, at.Pos.Line, at.Pos.Column, at.Message, s.line(at.Pos.File, at.Pos.Line)}
}

func (s *Suite) line(name string, number int) string {
	for _, file := range slices.Concat(s.Source.Files, s.caseFiles) {
		if nameOf(file) != name {
			continue
		}
		text, _ := textfile.Decode(file.Data) // a file that cannot be decoded has no line to show
		for line := range bytes.Lines(text) {
			if number--; number == 0 {
				return strings.TrimSuffix(string(line), "\n")
			}
		}
	}
	return ""
}

// String gives the place, the message and the line with a caret, safe to print.
func (f Finding) String() string {
	place := f.File
	if f.Line > 0 {
		place = fmt.Sprintf("%s:%d:%d", f.File, f.Line, max(f.Column, 1))
	}
	head := textfile.Printable(strings.TrimPrefix(place+": "+f.Severity+": "+f.Message, ": "))
	if strings.TrimSpace(f.Text) == "" {
		return head
	}
	const reach = 100 // a JSON file may be one line
	line := []rune(f.Text)
	at := min(max(f.Column, 1)-1, len(line))
	before, after := show(line[max(0, at-reach):at]), show(line[at:min(len(line), at+reach)])
	if f.Column == 0 {
		return fmt.Sprintf("%s\n%5d | %s", head, f.Line, after)
	}
	return fmt.Sprintf("%s\n%5d | %s%s\n      | %s^", head, f.Line, before, after, strings.Repeat(" ", len([]rune(before))))
}

func show(text []rune) string {
	return textfile.Printable(strings.ReplaceAll(string(text), "\t", "    "))
}
