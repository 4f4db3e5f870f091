package main

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []*junitSuite `xml:"testsuite"`
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"` // always 0, but readers require it
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Line    int           `xml:"line,attr,omitempty"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Type    string `xml:"type,attr"` // test or load
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (c *junitCounts) count(test junitCase) {
	c.Tests++
	if test.Failure != nil {
		c.Failures++
	}
}

// add starts a suite unless the last one has that name.
func (r *junitReport) add(suiteName string, test junitCase) {
	suiteName = textfile.Printable(suiteName)
	if len(r.Suites) == 0 || r.Suites[len(r.Suites)-1].Name != suiteName {
		r.Suites = append(r.Suites, &junitSuite{Name: suiteName})
	}
	suite := r.Suites[len(r.Suites)-1]
	suite.Cases = append(suite.Cases, test)
	suite.count(test)
	r.count(test)
}

// writeJUnit makes each error a failed test case, so that the report cannot look green without the tests that did not run.
func (r *testReport) writeJUnit(out io.Writer) error {
	var all junitReport
	for _, t := range r.Tests {
		file := textfile.Printable(t.File)
		test := junitCase{Name: textfile.Printable(t.Name), Class: file, File: file, Line: t.Line, Seconds: t.Seconds}
		test.Output = printableLines(t.Output)
		if !t.Passed {
			lines := strings.Split(t.Message, "\n")
			test.Failure = &junitProblem{Type: "test", Message: textfile.Printable(lines[0]), Text: printableLines(lines)}
		}
		all.add(t.Suite, test)
	}
	for i, finding := range r.Errors {
		file := textfile.Printable(finding.File)
		test := junitCase{Name: fmt.Sprintf("error %d", i+1), Class: cmp.Or(file, program), File: file, Line: finding.Line}
		test.Failure = &junitProblem{Type: "load", Message: textfile.Printable(finding.Message), Text: finding.String()}
		all.add("loading", test)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	return err
}

func printableLines(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(textfile.Printable(line) + "\n")
	}
	return text.String()
}
