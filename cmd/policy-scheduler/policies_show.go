package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// show prints a policy, or a library that some policy uses. As text, that is its source under a few comments.
func (l policyList) show(out io.Writer, name string, output dataFlag) error {
	i := slices.IndexFunc(l.Policies, func(p evaluator.PolicyInfo) bool { return p.Name == name })
	if i < 0 {
		return l.showLibrary(out, name, output)
	}
	p := l.Policies[i]
	var libraries []evaluator.File
	for _, library := range slices.Sorted(maps.Keys(p.Libraries)) {
		libraries = append(libraries, p.Libraries[library]...)
	}
	if output.wanted() {
		return output.print(out, struct {
			evaluator.PolicyInfo
			Files     map[string]string `json:"files"`
			Libraries map[string]string `json:"libraries"`
		}{p, textsByName(p.Files), textsByName(libraries)})
	}
	var about strings.Builder
	fmt.Fprintf(&about, "Policy %s, from %s, at revision %s\n", p.Name, p.Source, l.Revision)
	// On lines of their own, settings would look like METADATA that OPA drops, and the file would not load.
	settings, err := json.Marshal(p.Settings)
	allowed, allowedErr := json.Marshal(p.Allowed)
	if err = errors.Join(err, allowedErr); err != nil {
		return failureError{err}
	}
	fmt.Fprintf(&about, "Settings in force: %s\n", settings)
	if len(p.Allowed) > 0 {
		fmt.Fprintf(&about, "Allowed values: %s\n", allowed)
	}
	if len(p.Libraries) > 0 {
		fmt.Fprintf(&about, "Libraries: %s\n", strings.Join(slices.Sorted(maps.Keys(p.Libraries)), ", "))
	}
	fmt.Fprintln(&about, "Rules:")
	printReads(&about, p)
	printLines(out, "# ", about.String())
	printFiles(out, p.Files)
	return nil
}

// showLibrary prints every version of a package that is in use, since each source may have its own.
func (l policyList) showLibrary(out io.Writer, name string, output dataFlag) error {
	library := strings.TrimPrefix(name, "data.")
	var users []string
	var files []evaluator.File
	for _, p := range l.Policies {
		if used := p.Libraries[library]; used != nil {
			users = append(users, p.Name)
			files = append(files, used...)
		}
	}
	if users == nil {
		return fmt.Errorf("there is no policy %q, and none uses such a library; see '%s policies list'", name, program)
	}
	if output.wanted() {
		return output.print(out, struct {
			Name   string            `json:"name"`
			UsedBy []string          `json:"usedBy"`
			Files  map[string]string `json:"files"`
		}{library, users, textsByName(files)})
	}
	printLines(out, "# ", fmt.Sprintf("Library data.%s, used by %s", library, strings.Join(users, ", ")))
	slices.SortFunc(files, func(a, b evaluator.File) int { return cmp.Compare(a.Name, b.Name) })
	printed := map[string]bool{}
	for _, file := range files {
		if !printed[string(file.Data)] {
			printed[string(file.Data)] = true
			printFiles(out, []evaluator.File{file})
		}
	}
	return nil
}

func textsByName(files []evaluator.File) map[string]string {
	texts := map[string]string{}
	for _, file := range files {
		texts[file.Name] = string(file.Data)
	}
	return texts
}

func printFiles(out io.Writer, files []evaluator.File) {
	for _, file := range files {
		printLines(out, "", "\n# "+file.Name+"\n"+string(file.Data))
	}
}

// printLines keeps line breaks and tabs, and escapes other controls.
func printLines(out io.Writer, indent, text string) {
	for line := range strings.Lines(text) {
		parts := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, part := range parts {
			parts[i] = textfile.Printable(part)
		}
		fmt.Fprintln(out, indent+strings.Join(parts, "\t"))
	}
}
