// Command policy-scheduler is a Kubernetes scheduler whose placement rules are
// Rego and CEL files that can be edited while it runs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/internal/logging"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
	"github.com/policyscheduler/policy-scheduler/internal/version"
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

func streamsOf(cmd *cobra.Command) streams {
	return streams{cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()}
}

func main() {
	logging.RelayKlog()
	root, args := commandFor(os.Args)
	os.Exit(execute(context.Background(), root, args, streams{os.Stdin, os.Stdout, os.Stderr}))
}

// execute returns the exit status. args does not include the program's name.
func execute(ctx context.Context, root *cobra.Command, args []string, std streams) int {
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
	root.SetIn(std.in)
	root.SetOut(std.out)
	root.SetErr(std.err)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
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

// newRootCommand returns the scheduler itself, with the other commands below it.
func newRootCommand() *cobra.Command {
	root := newServeCommand()
	addCommands(root)
	return root
}

func addCommands(root *cobra.Command) {
	root.AddCommand(
		newExplainCommand(),
		newSimulateCommand(),
		newReplayCommand(),
		newSnapshotCommand(),
		newAuditCommand(),
		newCheckCommand(),
		newTestCommand(),
		newConfigMapCommand(),
		newInitCommand(),
		newPoliciesCommand(),
		newUnmarkCommand(),
		newVersionCommand(),
	)
	root.SetHelpCommand(newHelpCommand())
	root.SilenceErrors = true // execute prints them
	root.SilenceUsage = true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// In "simulat -f FILE" the mistake is the command, and not the flag.
		if args := cmd.Flags().Args(); len(args) > 0 && cmd.HasSubCommands() {
			return unknownCommand(cmd, args[0])
		}
		return usageError(cmd, "%w", err)
	})
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 120 "))
	completeFlags(root)
}

// flagsOf returns the flags of cmd, which its help lists in the order that they are added.
func flagsOf(cmd *cobra.Command) *pflag.FlagSet {
	set := cmd.Flags()
	set.SortFlags = false
	return set
}

// usageError is a mistake on the command line. It points to the help of cmd.
func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%w; see '%s --help'", fmt.Errorf(format, args...), cmd.CommandPath())
}

// unknownCommand is the error for a name that is none of the commands below parent.
func unknownCommand(parent *cobra.Command, name string) error {
	if similar := similarCommands(parent, name); len(similar) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", name, strings.Join(similar, " or "))
	}
	return usageError(parent, "unknown command %q", name)
}

func similarCommands(parent *cobra.Command, name string) []string {
	parent.SuggestionsMinimumDistance = 2 // cobra's default, which SuggestionsFor does not apply itself
	return parent.SuggestionsFor(name)
}

// newHelpCommand replaces cobra's, which exits 0 when asked about a command that does not exist.
func newHelpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "help [COMMAND]",
		Short: "Show the help of a command",
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 && topic.HasSubCommands() {
				return unknownCommand(topic, rest[0])
			}
			return topic.Help()
		},
	}
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
	}
	var output dataFlag
	output.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !output.wanted() {
			return printVersion("true", streamsOf(cmd))
		}
		return output.print(cmd.OutOrStdout(), struct {
			Version   string `json:"version"`
			GoVersion string `json:"goVersion"`
			Platform  string `json:"platform"`
		}{version.Version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH})
	}
	return cmd
}
