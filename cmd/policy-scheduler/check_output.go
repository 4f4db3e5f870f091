package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/policyscheduler/policy-scheduler/internal/report"
)

// jsonFlag is the value of -o for commands that print text or JSON.
type jsonFlag bool

func (*jsonFlag) Type() string { return "format" }

func (f *jsonFlag) String() string {
	if *f {
		return "json"
	}
	return "text"
}

func (f *jsonFlag) Set(name string) error {
	if name != "text" && name != "table" && name != "json" {
		return errors.New("want text or json")
	}
	*f = name == "json"
	return nil
}

func printJSON(out io.Writer, value any) error {
	if err := report.Value(out, value); err != nil {
		return failureError{fmt.Errorf("print the result: %w", err)}
	}
	return nil
}

func countOf(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
