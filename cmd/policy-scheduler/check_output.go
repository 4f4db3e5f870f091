package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/internal/report"
)

// dataFlag is the value of -o for commands that print text, JSON or YAML. It is empty for text.
type dataFlag report.Format

func (f *dataFlag) register(set *pflag.FlagSet) { set.VarP(f, "output", "o", "text, json or yaml") }

func (*dataFlag) Type() string { return "format" }

func (f *dataFlag) String() string {
	if f.wanted() {
		return string(*f)
	}
	return "text"
}

func (f *dataFlag) Set(name string) error {
	switch {
	case name == "text" || name == "table":
		*f = ""
	case report.Format(name).IsData():
		*f = dataFlag(name)
	default:
		return errors.New("want text, json or yaml")
	}
	return nil
}

// wanted reports whether the user asked for JSON or YAML.
func (f *dataFlag) wanted() bool { return *f != "" }

func (f *dataFlag) print(out io.Writer, value any) error {
	return printed(report.Data(out, report.Format(*f), value))
}

func countOf(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
