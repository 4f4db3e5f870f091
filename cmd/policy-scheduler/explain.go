package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

const explainHelp = `Asks every policy about every node for one pod, and prints the reasons, the
scores and the winner. It changes nothing. A pod that has a node is judged as if
it were placed now, with its own room given back. A workload's name stands for
one of its pods. If only one pod or workload is pending, it need not be named.

With -f it reads only files. Without, it reads the kubeconfig's cluster and the
installed scheduler's ConfigMaps. With -f and --live it lays the files over the cluster.

The exit status is 0 on an answer, also when no node fits, and 2 on bad input.`

const explainExamples = `  policy-scheduler explain shop/web
  policy-scheduler explain job/nightly -n shop -o yaml
  policy-scheduler explain --live -f new-pod.yaml -o html > why.html

  # Run a rule by hand on exactly what it saw.
  policy-scheduler explain shop/web --node worker-1 --input --policy databases |
    opa eval --stdin-input -d databases.rego data.scheduler.databases.deny`

type explainFlags struct {
	worldFlags
	pod, node, policy string
	input             bool
}

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain [NAMESPACE/ | KIND/]NAME [-f PATH]...",
		Short:   "Show every policy's verdict on every node for one pod",
		Long:    explainHelp,
		Example: explainExamples,

		ValidArgsFunction: completePods,
	}
	f := &explainFlags{}
	set := flagsOf(cmd)
	set.StringVar(&f.node, "node", "", "list only the node of this `name`")
	set.BoolVar(&f.report.All, "all", false, "list every node apart, and leave none out")
	set.BoolVar(&f.input, "input", false, "print the input document for --node, as JSON or YAML")
	set.StringVar(&f.policy, "policy", "", "`name` of the policy whose params and counts --input holds")
	f.autoscaler.Register(set, "judge as a scheduler with this autoscaler does")
	f.register(set)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.complete(set); err != nil {
			return err
		}
		return runExplain(cmd.Context(), f, streamsOf(cmd))
	}
	return cmd
}

// complete takes the arguments from the parsed set, and checks that the flags go together.
func (f *explainFlags) complete(set *pflag.FlagSet) error {
	args := set.Args()
	if len(args) == 2 && simulate.IsKind(args[0]) {
		args = []string{args[0] + "/" + args[1]}
	}
	if len(args) > 1 {
		return fmt.Errorf("unexpected argument %q; name one pod, and put -f before each file", args[1])
	}
	f.pod = strings.Join(args, "")
	if f.input && f.report.Format == report.HTML {
		return errors.New("--input prints JSON, so it cannot go with -o html")
	}
	return cmp.Or(needs(set, "input", "node"), needs(set, "policy", "input"))
}

func runExplain(ctx context.Context, flags *explainFlags, std streams) error {
	world, err := flags.load(ctx, std)
	if err != nil {
		return err
	}
	pod, err := world.pod(flags.pod, "name the pod to explain")
	if err != nil {
		return err
	}
	if flags.input {
		document, err := world.Input(ctx, pod, flags.node, flags.policy)
		if err != nil {
			return err
		}
		return cmp.Or(printed(report.Data(std.out, flags.report.Format, json.RawMessage(document))), world.timeouts.err())
	}
	for _, condition := range pod.Status.Conditions {
		if name := evaluator.KeptPolicyIn(condition.Message); name != "" && pod.Spec.NodeName == "" {
			report.Warnings(std.err, []string{keptWarning("policy "+name) + ", and the pod's status says that they bear on it"})
		}
	}
	x := world.Explain(ctx, pod)
	if flags.node != "" && !slices.ContainsFunc(x.Nodes, func(n evaluator.NodeVerdict) bool { return n.Name == flags.node }) {
		return fmt.Errorf("there is no node %q", flags.node)
	}
	return cmp.Or(printed(report.Explanation(std.out, flags.report, x, flags.node)), world.timeouts.err())
}
