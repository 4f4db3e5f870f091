package main

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/internal/starter"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const initHelp = `Usage: policy-scheduler init DIR [flags]

Writes a starter policy, its tests, and the input's JSON schema for editors and
opa check -s. If one of those files exists, it writes nothing and exits 2.

Examples:
  policy-scheduler init my-policies
  policy-scheduler init my-policies --language cel
`

func initCommand(_ context.Context, args []string, std streams) error {
	set := pflag.NewFlagSet(program+" init", pflag.ContinueOnError)
	language := set.String("language", "rego", "`name` of the policy's language: rego or cel")
	if err := parseFlags(set, args, initHelp, std); err != nil {
		return err
	}
	if set.NArg() != 1 || set.Arg(0) == "" {
		return fmt.Errorf("name one folder; see '%s --help'", set.Name())
	}
	written, err := starter.Write(set.Arg(0), *language)
	if err != nil {
		return err
	}
	for _, name := range written {
		fmt.Fprintln(std.out, "wrote", textfile.Printable(name))
	}
	fmt.Fprintf(std.out, "Next: %s test %s\n", program, textfile.Printable(set.Arg(0)))
	return nil
}
