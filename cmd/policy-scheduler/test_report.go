package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// testReport is the outcome of the test command, as -o json prints it.
type testReport struct {
	OK     bool         `json:"ok"`
	Passed int          `json:"passed"`
	Failed int          `json:"failed"`
	Tests  []testRecord `json:"tests"`
	// Errors kept tests from running.
	Errors   []policytest.Finding `json:"errors"`
	Coverage *policytest.Coverage `json:"coverage,omitempty"`
}

type testRecord struct {
	Name    string   `json:"name"`
	Suite   string   `json:"suite"`
	File    string   `json:"file"`
	Line    int      `json:"line"`
	Passed  bool     `json:"passed"`
	Seconds float64  `json:"seconds"`
	Message string   `json:"message,omitempty"`
	Output  []string `json:"output,omitempty"`
}

func (r *testReport) add(suite string, result evaluator.TestResult, took time.Duration) testRecord {
	record := testRecord{Name: result.Name, Suite: suite, Passed: result.Err == nil, Output: result.Output}
	record.Seconds = float64(took.Milliseconds()) / 1000
	record.File, record.Line = splitPosition(result.Pos)
	if record.Passed {
		r.Passed++
	} else {
		r.Failed++
		record.Message = result.Err.Error()
	}
	r.Tests = append(r.Tests, record)
	return record
}

// splitPosition takes file:line:column, in which the file may have colons too.
func splitPosition(position string) (file string, line int) {
	parts := strings.Split(position, ":")
	if len(parts) < 3 {
		return position, 0
	}
	line, _ = strconv.Atoi(parts[len(parts)-2]) // 0 stands for unknown
	return strings.Join(parts[:len(parts)-2], ":"), line
}

func (r *testReport) addError(message string) {
	r.Errors = append(r.Errors, policytest.Finding{Severity: policytest.Error, Message: message})
}

// print shows a test that passed only if verbose is set, or it has warnings.
func (t testRecord) print(out io.Writer, verbose bool) {
	verdict, lines := "PASS", t.Output
	if !t.Passed {
		verdict = "FAIL"
		lines = append(strings.Split(t.Message, "\n"), lines...)
	} else if !verbose {
		// A misspelled field in a manifest may be why the case passes.
		lines = warningsAmong(lines)
		if len(lines) == 0 {
			return
		}
	}
	fmt.Fprintln(out, verdict, textfile.Printable(t.Name))
	for _, line := range lines {
		fmt.Fprintln(out, "    "+textfile.Printable(line))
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

func (r *testReport) summary() string {
	switch {
	case len(r.Errors) > 0:
		return fmt.Sprintf("FAIL: %s in the files; %d passed, %d failed", countOf(len(r.Errors), "error", "errors"), r.Passed, r.Failed)
	case r.Failed > 0:
		return fmt.Sprintf("FAIL: %d passed, %d failed", r.Passed, r.Failed)
	}
	return "PASS: " + countOf(r.Passed, "test", "tests")
}

func coverageText(coverage *policytest.Coverage) string {
	var text string
	if len(coverage.Files) > 0 {
		row := func(name string, lines policytest.Lines, uncovered []int) []string {
			return []string{name, fmt.Sprintf("%.1f%%", lines.Percent), fmt.Sprintf("%d/%d", lines.Covered, lines.Total), lineRanges(uncovered)}
		}
		rows := [][]string{{"FILE", "COVERAGE", "LINES", "UNCOVERED"}}
		for _, file := range coverage.Files {
			rows = append(rows, row(file.File, file.Lines, file.UncoveredLines))
		}
		text = report.Columns(append(rows, row("All Rego", coverage.Lines, nil)))
	}
	if len(coverage.NotMeasured) > 0 {
		text += "Not measured, since CEL has no line coverage: " + textfile.Printable(strings.Join(coverage.NotMeasured, ", ")) + "\n"
	}
	if text == "" {
		return "There is no Rego to cover.\n"
	}
	return text
}

// lineRanges writes ascending numbers as in "3-5, 9".
func lineRanges(lines []int) string {
	var ranges []string
	for len(lines) > 0 {
		n := 1
		for n < len(lines) && lines[n] == lines[0]+n {
			n++
		}
		text := strconv.Itoa(lines[0])
		if n > 1 {
			text += "-" + strconv.Itoa(lines[n-1])
		}
		ranges = append(ranges, text)
		lines = lines[n:]
	}
	return strings.Join(ranges, ", ")
}
