// Command policy-scheduler is a Kubernetes scheduler whose placement rules are
// Rego and CEL files that can be edited while it runs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const program = "policy-scheduler"

// Exit statuses besides 0.
const (
	exitFailure  = 1 // a finding, or a failure while scheduling
	exitBadInput = 2
)

// errFindings ends a command that has already printed what it found.
var errFindings = errors.New("there are findings")

// failureError marks an error that is not the fault of the input or the flags.
type failureError struct{ error }

func (e failureError) Unwrap() error { return e.error }

// loggedError has gone to the log, so it is not printed again.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }

type streams struct {
	in       io.Reader
	out, err io.Writer
}

type command struct {
	name, summary string
	run           func(ctx context.Context, args []string, std streams) error
}

func commands() []command {
	return []command{
		{"explain", "Show every policy's verdict on every node for one pod", explainCommand},
		{"simulate", "Show where pending pods would go, how many fit, or what new policies would change", simulateCommand},
		{"check", "Compile and type-check policies, and say what they read", checkCommand},
		{"test", "Run the tests of policies", testCommand},
		{"configmap", "Print a ConfigMap that puts folders of policies in force", configMapCommand},
		{"init", "Write a starter policy and its tests", initCommand},
		{"policies", "List the policies in force, or show one", policiesCommand},
		{"help", "Show the help of a command", helpCommand},
	}
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr}))
}

// run returns the exit status. args does not include the program's name.
func run(ctx context.Context, args []string, std streams) int {
	err := dispatch(ctx, args, std)
	switch {
	case err == nil, errors.Is(err, pflag.ErrHelp):
		return 0
	case errors.Is(err, errFindings):
		return exitFailure
	}
	if !errors.As(err, &loggedError{}) {
		lines := strings.Split(err.Error(), "\n")
		for i, line := range lines {
			lines[i] = textfile.Printable(strings.ReplaceAll(line, "\t", "    "))
		}
		fmt.Fprintf(std.err, "%s: %s\n", program, strings.Join(lines, "\n"))
	}
	if errors.As(err, &failureError{}) {
		return exitFailure
	}
	return exitBadInput
}

func dispatch(ctx context.Context, args []string, std streams) error {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return serveCommand(ctx, args, std)
	}
	for _, c := range commands() {
		if c.name == args[0] {
			return c.run(ctx, args[1:], std)
		}
	}
	return fmt.Errorf("unknown command %q; see '%s --help'", args[0], program)
}

func helpCommand(ctx context.Context, args []string, std streams) error {
	if len(args) == 0 || args[0] == "help" || strings.HasPrefix(args[0], "-") {
		return dispatch(ctx, []string{"--help"}, std)
	}
	return dispatch(ctx, []string{args[0], "--help"}, std)
}

// parseFlags parses args into set, which is named after its command. For --help
// it prints help and the flags, and returns pflag.ErrHelp.
func parseFlags(set *pflag.FlagSet, args []string, help string, std streams) error {
	set.SortFlags = false
	set.SetOutput(io.Discard)
	set.Usage = func() {}
	err := set.Parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintf(std.out, "%s\nFlags:\n%s", help, set.FlagUsagesWrapped(120))
	} else if err != nil {
		return fmt.Errorf("%w; see '%s --help'", err, set.Name())
	}
	return err
}
