package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const pathsHelp = `A path is a file, or a folder with its sub-folders. Folders that each stand alone are
taken one by one; otherwise all paths form one source. The shipped policies lie underneath.
`

const checkHelp = `Compiles and type-checks policies, settings, data and tests, and says what each rule reads.
It warns of probable slips, such as a rule that nothing uses or data that no source defines.
A note never fails --strict.

--cost also runs each rule, and gives its CPU time as a ratio to that of all shipped rules, and the
expression that takes the time. It generates a cluster with 30 pods a node, or takes yours from -f or --live.

` + pathsHelp + `
The exit status is 1 if a file has an error, and 2 if a path cannot be read.`

const checkExamples = `  policy-scheduler check my-policies
  policy-scheduler check gpu.rego prices.yaml -o json
  policy-scheduler check my-policies --cost --live`

// pathFlags are the flags of the commands that take policies as arguments.
type pathFlags struct {
	dirs    []string
	builtin bool
}

func (f *pathFlags) register(set *pflag.FlagSet) {
	set.StringArrayVar(&f.dirs, "policy-dir", nil, "`folder` of other policies, settings and data to lay underneath; repeatable")
	set.BoolVar(&f.builtin, "builtin-policies", true, "lay the shipped policies underneath")
}

// needPaths checks the arguments of the commands that take policies as arguments.
func needPaths(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageError(cmd, "name a file or a folder")
	}
	return nil
}

func (f *pathFlags) open(ctx context.Context, paths []string) ([]*policytest.Suite, error) {
	return openSuites(ctx, paths, source.Options{Builtin: f.builtin, Dirs: f.dirs})
}

func openSuites(ctx context.Context, paths []string, sources source.Options) ([]*policytest.Suite, error) {
	underneath, err := source.Bundles(ctx, sources)
	if err != nil {
		return nil, err
	}
	return policytest.Open(ctx, paths, underneath)
}

type checkResult struct {
	Policies []evaluator.PolicyInfo `json:"policies"`
	Findings []policytest.Finding   `json:"findings"`
	Notes    []policytest.Finding   `json:"notes"`
	Costs    *costReport            `json:"costs,omitempty"`
}

type checkFlags struct {
	pathFlags
	output        dataFlag
	quiet, strict bool
	dataElsewhere []string
	cost          costFlags
}

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check PATH...",
		Short:   "Compile and type-check policies, and say what they read",
		Long:    checkHelp,
		Example: checkExamples,
	}
	var flags checkFlags
	set := flagsOf(cmd)
	flags.output.register(set)
	set.BoolVarP(&flags.quiet, "quiet", "q", false, "leave out what the rules read")
	set.BoolVar(&flags.strict, "strict", false, "exit 1 on a warning too")
	registerDataElsewhere(set, &flags.dataElsewhere)
	flags.register(set)
	flags.cost.register(set)
	cmd.Args = needPaths
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if err := flags.cost.complete(); err != nil {
			return err
		}
		return runCheck(cmd.Context(), &flags, paths, streamsOf(cmd))
	}
	return cmd
}

func registerDataElsewhere(set *pflag.FlagSet, keys *[]string) {
	set.StringSliceVar(keys, "external-data", nil, "`keys` of data that another source defines, such as data.prices, so that reading them is no slip")
}

func runCheck(ctx context.Context, flags *checkFlags, paths []string, std streams) error {
	settings, err := flags.cost.world.config.Load()
	if err != nil {
		return err
	}
	world, err := flags.cost.load(ctx, flags.pathFlags, std)
	if err != nil {
		return err
	}
	suites, err := openSuites(ctx, paths, world.sources)
	if err != nil {
		return err
	}
	result := checkResult{Policies: []evaluator.PolicyInfo{}, Findings: []policytest.Finding{}, Notes: []policytest.Finding{}}
	for _, suite := range suites {
		suite.CheckAgainst(settings.Profiles)
		result.Policies = append(result.Policies, suite.Policies()...)
		result.Findings = append(result.Findings, suite.Findings(dataOutside(suite, suites, flags.dataElsewhere)...)...)
		result.Notes = append(result.Notes, suite.Notes()...)
	}
	if flags.cost.wanted && result.count(policytest.Error) == 0 {
		if err := flags.cost.measure(ctx, world, suites, &result, std); err != nil {
			return err
		}
	}
	if flags.output.wanted() {
		err = flags.output.print(std.out, result)
	} else {
		result.print(std.out, flags.quiet)
	}
	if err == nil && (result.count(policytest.Error) > 0 || flags.strict && len(result.Findings) > 0) {
		return errFindings
	}
	return err
}

// dataOutside adds to named the keys that the other suites define, since all sources share their data.
func dataOutside(own *policytest.Suite, suites []*policytest.Suite, named []string) []string {
	for _, other := range suites {
		if other != own && other.Err == nil {
			_, keys := other.Bundle.Defines()
			named = slices.Concat(named, keys)
		}
	}
	return named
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
	if r.Costs != nil {
		r.Costs.print(out)
	}
	for _, finding := range slices.Concat(r.Notes, r.Findings) {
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
