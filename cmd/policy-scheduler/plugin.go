package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// kubectl finds a plugin, and the program that completes its arguments, by these names on PATH.
const (
	pluginFile     = "kubectl-policy_scheduler"
	completionFile = "kubectl_complete-policy_scheduler"
	pluginName     = "kubectl " + program
)

const pluginHelp = `Explain, simulate and test the placement of pods by Rego and CEL policies.

The plugin never schedules. To start a scheduler, run the program under its own name, policy-scheduler.`

// commandFor returns the root command and its arguments, by the name under which the program was started.
func commandFor(argv []string) (*cobra.Command, []string) {
	switch filepath.Base(argv[0]) {
	case pluginFile:
		return newPluginCommand(), argv[1:]
	case completionFile:
		return newPluginCommand(), append([]string{cobra.ShellCompRequestCmd}, argv[1:]...)
	}
	return newRootCommand(), argv[1:]
}

// newPluginCommand returns all the commands but the scheduler itself.
func newPluginCommand() *cobra.Command {
	root := &cobra.Command{
		Use:         program,
		Long:        pluginHelp,
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: pluginName},
		Args:        cobra.ArbitraryArgs,
		// kubectl's own completion covers its plugins.
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	version := root.Flags().Bool("version", false, "print the version and exit")
	root.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 0:
			return unknownCommand(cmd, args[0])
		case *version:
			return printVersion("true", streamsOf(cmd))
		}
		return cmd.Help()
	}
	addCommands(root)
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, "  "+program+" ", "  "+pluginName+" ")
	}
	return root
}
