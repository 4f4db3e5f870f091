package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/report"
)

const testHelp = `Runs three kinds of test: Rego tests (*_test.rego), table cases (*_test.cel.yaml)
and whole-cluster cases (*_test.cluster.yaml). A failed test shows what it printed.

` + pathsHelp + `
The exit status is 1 if a test fails, a file does not compile or no test is found,
and 2 if a path cannot be read.`

const testExamples = `  policy-scheduler test my-policies
  policy-scheduler test policies test/policies --run taints -v
  policy-scheduler test my-policies --coverage -o junit > report.xml`

type testFlags struct {
	pathFlags
	pattern  string
	verbose  bool
	output   string
	coverage bool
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
	set.StringVarP(&flags.pattern, "run", "r", "", "run only the tests whose names match this `regexp`")
	set.BoolVarP(&flags.verbose, "verbose", "v", false, "list the tests that pass too")
	set.StringVarP(&flags.output, "output", "o", "text", "text, json, yaml or junit")
	set.BoolVar(&flags.coverage, "coverage", false, "report the lines of Rego that the tests ran; CEL has no line coverage")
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
	if !slices.Contains([]string{"text", "json", "yaml", "junit"}, flags.output) {
		return fmt.Errorf("--output: %q is not supported; use text, json, yaml or junit", flags.output)
	}
	outcome := &testReport{Tests: []testRecord{}, Errors: []policytest.Finding{}}
	suites, err := flags.open(ctx, paths)
	if err != nil {
		outcome.addError(err.Error())
		return errors.Join(err, flags.writeReport(outcome, std))
	}
	if flags.coverage {
		outcome.Coverage = policytest.NewCoverage()
	}
	for _, suite := range suites {
		flags.runSuite(ctx, suite, wanted, outcome, std)
	}

	summary := outcome.summary()
	if len(outcome.Tests)+len(outcome.Errors) == 0 {
		problem := "no tests found; they belong in *_test.rego, *_test.cel.yaml and *_test.cluster.yaml"
		if flags.pattern != "" {
			problem = fmt.Sprintf("no test matches %q", flags.pattern)
		}
		outcome.addError(problem)
		summary = "FAIL: " + problem
	}
	outcome.OK = outcome.Failed+len(outcome.Errors) == 0
	if flags.output == "text" {
		if flags.coverage {
			fmt.Fprint(std.out, coverageText(outcome.Coverage))
		}
		fmt.Fprintln(std.out, summary)
	}
	err = flags.writeReport(outcome, std)
	if err == nil && !outcome.OK {
		return errFindings
	}
	return err
}

// runSuite adds to outcome. As text, results are printed as they come.
func (f *testFlags) runSuite(ctx context.Context, suite *policytest.Suite, wanted *regexp.Regexp, outcome *testReport, std streams) {
	text := std.out
	if f.output != "text" {
		text = io.Discard
	}
	if suite.Err != nil {
		for _, finding := range suite.Findings() {
			outcome.Errors = append(outcome.Errors, finding)
			fmt.Fprintln(text, finding)
		}
		return
	}
	suite.Coverage = outcome.Coverage
	began := time.Now()
	suite.Test(ctx, evaluator.Options{}, wanted.MatchString, func(result evaluator.TestResult) {
		record := outcome.add(suite.Source.Name, result, time.Since(began))
		record.print(text, f.verbose)
		began = time.Now()
	})
}

// writeReport prints the formats that are for programs. JUnit has no place for coverage, which then goes to standard error.
func (f *testFlags) writeReport(outcome *testReport, std streams) error {
	switch f.output {
	case "text":
		return nil
	case "junit":
		if outcome.Coverage != nil {
			fmt.Fprint(std.err, coverageText(outcome.Coverage))
		}
		return printed(outcome.writeJUnit(std.out))
	}
	return printed(report.Data(std.out, report.Format(f.output), outcome))
}
