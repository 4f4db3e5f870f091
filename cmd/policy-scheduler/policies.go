package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/apiclient"
	"github.com/policyscheduler/policy-scheduler/internal/config"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/source"
)

const policiesHelp = `The sources are the shipped policies, each --policy-dir and, if there is a kubeconfig, its
installation's ConfigMaps. A scheduler's own folders and --config cannot be seen from here: repeat them.`

const policiesExamples = `  policy-scheduler policies list
  policy-scheduler policies show resources --policy-dir my-policies --policy-configmaps=false
  policy-scheduler policies list --config scheduler.yaml --profile batch`

// policiesTimeout bounds each request for ConfigMaps.
const policiesTimeout = 20 * time.Second

type policiesFlags struct {
	policyFlags
	config  config.Flags
	profile string
	output  dataFlag
	set     *pflag.FlagSet
}

func newPoliciesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "policies COMMAND",
		Short:   "List the policies in force, or show one",
		Long:    policiesHelp,
		Example: policiesExamples,
	}
	flags := &policiesFlags{}
	set := cmd.PersistentFlags()
	flags.set = set
	flags.output.register(set)
	set.StringVar(&flags.profile, "profile", "", "scheduler `name` of the profile in --config to describe (default: the first)")
	flags.config.RegisterProfiles(set)
	flags.registerForCommand(set)
	set.VarP(set.Lookup("policy-namespace").Value, "namespace", "n", "the same as --policy-namespace")
	// Nothing is evaluated here.
	set.Lookup("policy-timeout").Hidden = true
	set.Lookup("plain-evaluation").Hidden = true

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && len(similarCommands(cmd, args[0])) > 0 {
			return unknownCommand(cmd, args[0])
		}
		return policiesUsage(cmd)
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "list",
		Short: "Print the policies in force, in the order that they filter, with their sources",
		Long:  policiesHelp,
		Args:  policiesArgs(0),
		RunE:  flags.list,
	}, &cobra.Command{
		Use:   "show NAME",
		Short: "Print one policy's settings, what it reads, and its text",
		Long:  policiesHelp,
		Args:  policiesArgs(1),
		RunE:  flags.show,
	}, &cobra.Command{
		Use:   "schema",
		Short: "Print the input's JSON schema",
		Args:  policiesArgs(0),
		RunE:  flags.schema,
	})
	return cmd
}

func policiesUsage(cmd *cobra.Command) error {
	return usageError(cmd, "say list, show NAME or schema")
}

func policiesArgs(count int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != count {
			return policiesUsage(cmd.Parent())
		}
		return nil
	}
}

func (f *policiesFlags) schema(cmd *cobra.Command, _ []string) error {
	if report.Format(f.output) == report.YAML {
		return f.output.print(cmd.OutOrStdout(), json.RawMessage(evaluator.InputSchema()))
	}
	_, err := cmd.OutOrStdout().Write(evaluator.InputSchema())
	return err
}

func (f *policiesFlags) list(cmd *cobra.Command, _ []string) error {
	inForce, err := f.read(cmd.Context(), streamsOf(cmd))
	if err != nil {
		return err
	}
	list := policyList{inForce.Revision(), inForce.Policies(f.profile), listFeeds(inForce)}
	if f.output.wanted() {
		return f.output.print(cmd.OutOrStdout(), list)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n%sRevision %s\n", list.table(), list.feedLines(), list.Revision)
	return err
}

func (f *policiesFlags) show(cmd *cobra.Command, args []string) error {
	inForce, err := f.read(cmd.Context(), streamsOf(cmd))
	if err != nil {
		return err
	}
	list := policyList{Revision: inForce.Revision(), Policies: inForce.Policies(f.profile)}
	return list.show(cmd.OutOrStdout(), args[0], f.output)
}

// read says on standard error which sources it used.
func (f *policiesFlags) read(ctx context.Context, std streams) (*evaluator.PolicySet, error) {
	settings, err := f.config.Load()
	if err != nil {
		return nil, err
	}
	report.Warnings(std.err, settings.Warnings)
	if names := settings.Names(); f.profile != "" && !slices.Contains(names, f.profile) {
		return nil, fmt.Errorf("--profile: there is no profile %q; use %s", f.profile, strings.Join(names, " or "))
	}
	server, err := f.connect(settings.Connection)
	if err != nil {
		return nil, err
	}
	opts, err := f.sourceOptions(settings.Profiles, server.client)
	if err != nil {
		return nil, err
	}
	if server.client != nil {
		if err := server.findPolicies(ctx, &opts, f.set, std.err); err != nil {
			return nil, err
		}
	} else if f.configMaps {
		fmt.Fprintln(std.err, "There is no kubeconfig, so no ConfigMaps are read.")
	}
	registry, err := source.Open(ctx, opts)
	if err != nil {
		return nil, err
	}
	report.Warnings(std.err, slices.Concat(registry.Problems(), registry.Current().Warnings()))
	return registry.Current(), nil
}

// connect returns no client if ConfigMaps are unwanted, or no cluster is configured.
func (f *policiesFlags) connect(connection apiclient.Connection) (cluster, error) {
	if !f.configMaps {
		return cluster{}, nil
	}
	server, err := connect(connection, policiesTimeout)
	if err != nil && connection.Kubeconfig == "" && connection.Context == "" && noKubeconfig() {
		return cluster{}, nil
	}
	return server, err
}

func noKubeconfig() bool {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil // these would write to the home folder
	_, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	return clientcmd.IsEmptyConfig(err)
}

type policyList struct {
	Revision string                 `json:"revision"`
	Policies []evaluator.PolicyInfo `json:"policies"`
	Feeds    []listedFeed           `json:"feeds,omitempty"`
}

func (l policyList) table() string {
	rows := [][]string{{"NAME", "MODE", "ORDER", "WEIGHT", "LANGUAGE", "SOURCE", "DESCRIPTION"}}
	for _, p := range l.Policies {
		order, weight := "-", "-"
		for _, rule := range p.Rules {
			if rule.Name == "score" {
				weight = strconv.FormatInt(*p.Settings.Weight, 10)
			} else if *p.Settings.Filter && (rule.Name == "deny" || rule.Name == "node_names") {
				order = strconv.FormatInt(*p.Settings.Order, 10)
			}
		}
		summary, _, _ := strings.Cut(p.Description, "\n")
		rows = append(rows, []string{p.Name, modeAndScope(p.Settings), order, weight, p.Language, p.Source, summary})
	}
	return report.Columns(rows)
}

// modeAndScope gives, for example, "enforce 20% in stage=test".
func modeAndScope(s evaluator.Settings) string {
	text := string(s.Mode)
	if s.Percent != nil && s.Mode == evaluator.ModeEnforce {
		text += fmt.Sprintf(" %d%%", *s.Percent)
	}
	if selector := metav1.FormatLabelSelector(s.NamespaceSelector); selector != "<none>" {
		text += " in " + selector
	}
	return text
}
