package source_test

import (
	"fmt"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/source"
)

// formatOne holds each kind of file that users stored for the first release. It must never change.
const formatOne = "testdata/format1"

func TestFormatOneFolderStillOpens(t *testing.T) {
	r, err := source.Open(t.Context(), source.Options{Dirs: []string{formatOne}})
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, p := range r.Current().Policies("") {
		s := p.Settings
		got += fmt.Sprintln(p.Name, s.Mode, *s.Order, *s.Weight, s.Normalize, s.Params)
	}
	const want = "guard enforce 20 1 none map[also_closed:[legacy]]\nbudget enforce 1000 3 max_reversed map[most:50]\n"
	if got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	const released = "a7d1c49a6744" // the revision that the first release gives it
	if revision := r.Current().Revision(); revision != released {
		t.Errorf("got revision %s, want %s", revision, released)
	}
}

func TestFormatOneTestsStillPass(t *testing.T) {
	suites, err := policytest.Open(t.Context(), []string{formatOne}, nil)
	if err != nil || suites[0].Err != nil {
		t.Fatal(err, suites)
	}
	ran := 0
	suites[0].Test(t.Context(), evaluator.Options{}, func(string) bool { return true }, func(result evaluator.TestResult) {
		ran++
		if result.Err != nil {
			t.Errorf("%s: %v", result.Name, result.Err)
		}
	})
	if ran != 3 {
		t.Errorf("%d tests ran, want one in Rego, one table case and one cluster case", ran)
	}
}
