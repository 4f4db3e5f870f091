package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const pathsHelp = `A path is a file, or a folder with its sub-folders. Folders that each stand alone are
taken one by one; otherwise all paths form one source. The shipped policies lie underneath.
`

const checkHelp = `Usage: policy-scheduler check PATH... [flags]

Compiles and type-checks policies, settings, data and tests, and says what each rule reads.
It warns of a rule that must run afresh for every node.

` + pathsHelp + `
The exit status is 1 if a file has an error, and 2 if a path cannot be read.

Examples:
  policy-scheduler check my-policies
  policy-scheduler check gpu.rego prices.yaml -o json
`

// pathFlags are the flags of the commands that take policies as arguments.
type pathFlags struct {
	dirs    []string
	builtin bool
}

func (f *pathFlags) register(set *pflag.FlagSet) {
	set.StringArrayVar(&f.dirs, "policy-dir", nil, "`folder` of other policies, settings and data to lay underneath; repeatable")
	set.BoolVar(&f.builtin, "builtin-policies", true, "lay the shipped policies underneath")
}

func (f *pathFlags) open(ctx context.Context, set *pflag.FlagSet) ([]*policytest.Suite, error) {
	if set.NArg() == 0 {
		return nil, fmt.Errorf("name a file or a folder; see '%s --help'", set.Name())
	}
	var sources []evaluator.Source
	if f.builtin {
		sources = append(sources, evaluator.Builtin())
	}
	for _, dir := range f.dirs {
		src, err := source.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		sources = append(sources, src)
	}
	underneath := make([]*evaluator.Bundle, len(sources))
	for i, src := range sources {
		var err error
		if underneath[i], err = evaluator.Load(ctx, src, nil); err != nil {
			return nil, err
		}
	}
	return policytest.Open(ctx, set.Args(), underneath)
}

type checkResult struct {
	Policies []evaluator.PolicyInfo `json:"policies"`
	Findings []policytest.Finding   `json:"findings"`
}

func checkCommand(ctx context.Context, args []string, std streams) error {
	var flags pathFlags
	var asJSON jsonFlag
	set := pflag.NewFlagSet(program+" check", pflag.ContinueOnError)
	set.VarP(&asJSON, "output", "o", "text or json")
	quiet := set.BoolP("quiet", "q", false, "leave out what the rules read")
	strict := set.Bool("strict", false, "exit 1 on a warning too")
	flags.register(set)
	if err := parseFlags(set, args, checkHelp, std); err != nil {
		return err
	}
	suites, err := flags.open(ctx, set)
	if err != nil {
		return err
	}
	result := checkResult{Policies: []evaluator.PolicyInfo{}, Findings: []policytest.Finding{}}
	for _, suite := range suites {
		result.Policies, result.Findings = append(result.Policies, suite.Policies()...), append(result.Findings, suite.Findings()...)
	}
	if asJSON {
		err = printJSON(std.out, result)
	} else {
		result.print(std.out, *quiet)
	}
	if err == nil && (result.count(policytest.Error) > 0 || *strict && len(result.Findings) > 0) {
		return errFindings
	}
	return err
}

func (r checkResult) count(severity string) (n int) {
	for _, finding := range r.Findings {
		if finding.Severity == severity {
			n++
		}
	}
	return n
}

func (r checkResult) print(out io.Writer, quiet bool) {
	for _, p := range r.Policies {
		if !quiet {
			fmt.Fprintln(out, textfile.Printable(fmt.Sprintf("%s (%s)", p.Name, p.Pos)))
			printReads(out, p)
		}
	}
	for _, finding := range r.Findings {
		fmt.Fprintln(out, finding)
	}
	summary := "OK: " + countOf(len(r.Policies), "policy", "policies")
	if n := r.count(policytest.Error); n > 0 {
		summary = "FAIL: " + countOf(n, "error", "errors")
	}
	if n := r.count(policytest.Warning); n > 0 {
		summary += ", " + countOf(n, "warning", "warnings")
	}
	fmt.Fprintln(out, summary)
}

func printReads(out io.Writer, p evaluator.PolicyInfo) {
	const width = 110
	for _, rule := range p.Rules {
		line := fmt.Sprintf("  %s reads", rule.Name)
		indent := strings.Repeat(" ", len(line))
		if len(rule.Reads) == 0 {
			line += " nothing"
		}
		for i, path := range rule.Reads {
			if i > 0 {
				line += ","
			}
			if i > 0 && len(line)+len(path) > width {
				fmt.Fprintln(out, line)
				line = indent
			}
			line += " " + textfile.Printable(path)
		}
		fmt.Fprintln(out, line)
	}
}
