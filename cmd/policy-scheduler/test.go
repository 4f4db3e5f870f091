package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const testHelp = `Runs three kinds of test: Rego tests (*_test.rego), table cases (*_test.cel.yaml)
and whole-cluster cases (*_test.cluster.yaml). A failed test shows what it printed.

` + pathsHelp + `
The exit status is 1 if a test fails, a file does not compile or no test is found,
and 2 if a path cannot be read.`

const testExamples = `  policy-scheduler test my-policies
  policy-scheduler test policies test/policies --run taints -v`

type testFlags struct {
	pathFlags
	pattern string
	verbose bool
}

func newTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "test PATH...",
		Short:   "Run the tests of policies",
		Long:    testHelp,
		Example: testExamples,
	}
	var flags testFlags
	set := flagsOf(cmd)
	set.StringVarP(&flags.pattern, "run", "r", "", "report only the tests whose names match this `regexp`")
	set.BoolVarP(&flags.verbose, "verbose", "v", false, "list the tests that pass too")
	flags.register(set)
	cmd.Args = needPaths
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		return runTest(cmd.Context(), &flags, paths, streamsOf(cmd))
	}
	return cmd
}

func runTest(ctx context.Context, flags *testFlags, paths []string, std streams) error {
	wanted, err := regexp.Compile(flags.pattern)
	if err != nil {
		return fmt.Errorf("--run: %w", err)
	}
	suites, err := flags.open(ctx, paths)
	if err != nil {
		return err
	}
	tally := testTally{out: std.out, verbose: flags.verbose}
	for _, suite := range suites {
		if suite.Err == nil {
			suite.Test(ctx, evaluator.Options{}, wanted.MatchString, tally.add)
			continue
		}
		for _, finding := range suite.Findings() {
			tally.errors++
			fmt.Fprintln(std.out, finding)
		}
	}
	return tally.finish(flags.pattern)
}

type testTally struct {
	out                    io.Writer
	verbose                bool
	passed, failed, errors int
}

func (t *testTally) add(result evaluator.TestResult) {
	verdict, lines := "FAIL", result.Output
	if result.Err == nil {
		t.passed++
		verdict = "PASS"
	} else {
		t.failed++
		lines = append(strings.Split(result.Err.Error(), "\n"), lines...)
	}
	if result.Err == nil && !t.verbose {
		// A misspelled field in a manifest may be why the case passes.
		lines = warningsAmong(lines)
		if len(lines) == 0 {
			return
		}
	}
	fmt.Fprintln(t.out, verdict, textfile.Printable(result.Name))
	for _, line := range lines {
		fmt.Fprintln(t.out, "    "+textfile.Printable(line))
	}
}

func warningsAmong(lines []string) (warnings []string) {
	for _, line := range lines {
		if strings.HasPrefix(line, policytest.Warning+": ") {
			warnings = append(warnings, line)
		}
	}
	return warnings
}

func (t *testTally) finish(pattern string) error {
	switch total := t.passed + t.failed; {
	case t.errors > 0:
		fmt.Fprintf(t.out, "FAIL: %s in the files; %d passed, %d failed\n", countOf(t.errors, "error", "errors"), t.passed, t.failed)
	case t.failed > 0:
		fmt.Fprintf(t.out, "FAIL: %d passed, %d failed\n", t.passed, t.failed)
	case total == 0 && pattern != "":
		fmt.Fprintf(t.out, "FAIL: no test matches %q\n", pattern)
	case total == 0:
		fmt.Fprintln(t.out, "FAIL: no tests found; they belong in *_test.rego, *_test.cel.yaml and *_test.cluster.yaml")
	default:
		fmt.Fprintf(t.out, "PASS: %s\n", countOf(total, "test", "tests"))
		return nil
	}
	return errFindings
}
