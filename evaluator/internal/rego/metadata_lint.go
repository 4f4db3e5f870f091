package rego

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

// lintMetadata refuses settings that OPA's parser drops without a word. module is as it was parsed from text.
func (f *Findings) lintMetadata(module *ast.Module, text []byte) {
	blocks, loose := splitComments(module.Comments)
	for _, block := range blocks {
		f.lintBlock(module, block)
	}
	lines := strings.Split(string(text), "\n")
	for _, comment := range loose {
		line := lines[min(comment.Location.Row, len(lines))-1]
		abovePackage := comment.Location.Row < module.Package.Location.Row
		name := settingIn(line)
		// Further down, a comment such as "weight: 2" is more likely to explain a rule.
		if name == "" || !abovePackage && name != "custom" && name != "mode" {
			continue
		}
		f.refuse(comment.Location, "%s is ignored: %s", name, whyLoose(comment, blocks, module, lines))
		return
	}
}

// splitComments finds the METADATA blocks as OPA does: each runs on for as long as the next line starts with #.
func splitComments(comments []*ast.Comment) (blocks [][]*ast.Comment, loose []*ast.Comment) {
	nextRow := 0
	for _, comment := range comments {
		switch {
		case ast.IsMetadataComment(comment):
			blocks = append(blocks, []*ast.Comment{comment})
		case comment.Location.Col == 1 && comment.Location.Row == nextRow:
			blocks[len(blocks)-1] = append(blocks[len(blocks)-1], comment)
		default:
			loose = append(loose, comment)
			continue
		}
		nextRow = comment.Location.Row + 1
	}
	return blocks, loose
}

// settingIn returns the name of the setting that a whole line of comment holds, or custom, or "".
func settingIn(line string) string {
	if !strings.HasPrefix(strings.TrimSpace(line), "#") || !strings.Contains(line, ":") {
		return ""
	}
	document, err := yamldoc.Parse(policy.File{Text: []byte(strings.TrimLeft(line, "# \t"))})
	if err != nil {
		return ""
	}
	members, _ := document.Value().(map[string]any)
	for name, value := range members {
		_, isMap := value.(map[string]any)
		// A capital starts a sentence, as in "Weight: 2", but "Mode: audit" is meant as a setting.
		isProse := name != strings.ToLower(name) && !strings.EqualFold(name, "mode")
		if !isProse && (name == "custom" && (isMap || value == nil) || isSetting(name, value)) {
			return name
		}
	}
	return ""
}

// isSetting reports whether an entry would be a valid setting, but for its letter case.
func isSetting(name string, value any) bool {
	if text, ok := value.(string); ok {
		value = strings.ToLower(text)
	}
	return new(policy.Settings).Set(strings.ToLower(name), value) == nil
}

func whyLoose(comment *ast.Comment, blocks [][]*ast.Comment, module *ast.Module, lines []string) string {
	if comment.Location.Row > module.Package.Location.Row {
		return "settings go under custom, in a # METADATA block above the package line"
	}
	for _, block := range slices.Backward(blocks) {
		last := block[len(block)-1].Location.Row
		switch {
		case last > comment.Location.Row:
		case strings.TrimSpace(lines[last]) == "":
			return "the METADATA block ends at the empty line above; put a # on that line"
		default:
			return "the METADATA block ends at an indented line; start each of its lines with #, with no space before"
		}
	}
	return "OPA reads only the comments that follow a line with just # METADATA, in capitals and not indented"
}

var customInText = regexp.MustCompile(`(?m)(^|\s)custom:(\s*$|\s+\{|\s+(` + strings.Join(policy.SettingNames, "|") + `):)`)

func (f *Findings) lintBlock(module *ast.Module, block []*ast.Comment) {
	// With spaces for the marks, the YAML keeps its lines and columns.
	text := []byte(strings.Repeat("\n", block[0].Location.Row))
	for _, comment := range block[1:] {
		text = fmt.Appendf(text, "  %s\n", bytes.TrimPrefix(comment.Text, []byte(" ")))
	}
	document, err := yamldoc.Parse(policy.File{Name: module.Package.Location.File, Text: text})
	if err != nil { // OPA has accepted it
		return
	}
	if heading := string(block[0].Text); strings.Contains(heading, "custom:") || strings.Contains(heading, "mode:") {
		f.refuse(block[0].Location, "the rest of the METADATA line is ignored; start a new line")
	}
	entries, _ := document.Entries()
	for _, entry := range entries {
		f.lintBlockEntry(module, entry)
	}
	f.Warnings = append(f.Warnings, document.Warnings()...)
}

func (f *Findings) lintBlockEntry(module *ast.Module, entry yamldoc.Entry) {
	value := entry.Value.Value()
	text, _ := value.(string)
	var message string
	switch {
	case entry.Key == "custom" && isPolicyPackage(module.Package.Path):
		f.Warnings = append(f.Warnings, entry.Value.ParamWarnings()...)
	case entry.Key == "custom" && holdsSetting(value):
		message = "settings have no effect here; put them in the METADATA of each package scheduler.<name>"
	case entry.Key == "custom":
	case isSetting(entry.Key, value) || entry.Key == policy.AllowedKey || entry.Key == "mode":
		message = entry.Key + " is ignored here; indent it under custom"
	case holdsSetting(value) && entry.Key != "labels":
		message = "the settings under " + entry.Key + " are ignored; put them under custom"
	case customInText.MatchString(text):
		message = "custom has become part of the " + entry.Key + "; indent it no further than " + entry.Key
	}
	if message != "" {
		f.mistakes = append(f.mistakes, entry.Pos.Findingf("%s", message))
	}
}

// holdsSetting reports whether a map has a setting, at any depth.
func holdsSetting(value any) bool {
	members, _ := value.(map[string]any)
	for name, member := range members {
		if isSetting(name, member) || holdsSetting(member) {
			return true
		}
	}
	return false
}
