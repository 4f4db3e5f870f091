package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/policyscheduler/policy-scheduler/internal/starter"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const initHelp = `Writes a starter policy, its tests, and JSON Schemas: of the input, for opa check -s, and of CEL,
settings, feed and case files, for editors. With Rego, lib/ gets the shipped libraries, for opa test.
If one of those files exists, it writes nothing and exits 2.`

const initExamples = `  policy-scheduler init my-policies
  policy-scheduler init my-policies --language cel`

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init DIR",
		Short:   "Write a starter policy and its tests",
		Long:    initHelp,
		Example: initExamples,
	}
	language := flagsOf(cmd).String("language", "rego", "`name` of the policy's language: rego or cel")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return usageError(cmd, "name one folder")
		}
		return runInit(args[0], *language, streamsOf(cmd))
	}
	return cmd
}

func runInit(dir, language string, std streams) error {
	written, err := starter.Write(dir, language)
	if err != nil {
		return err
	}
	for _, name := range written {
		fmt.Fprintln(std.out, "wrote", textfile.Printable(name))
	}
	fmt.Fprintf(std.out, "Next: %s test %s\n", program, textfile.Printable(dir))
	return nil
}
