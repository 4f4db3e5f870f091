package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const auditHelp = `Lists the running pods that the policies in force refuse on their own node. Each
is judged as if it were the last to arrive there. It changes nothing.

It reads files, the cluster or both, as simulate does.

Some rules only govern arrival: a cordon, a NoSchedule taint or a spread's skew
refuses pods that Kubernetes lets run on. Leave those out with --skip-policy.

The exit status is 0 if no pod is refused; 1 if one is, a policy fails for one, or
the files lack objects that a policy reads; and 2 on bad input, or if the cluster
cannot be read. Policies in audit mode are listed apart, and do not change it.`

const auditExamples = `  policy-scheduler audit --skip-policy unschedulable,taints,topology_spread

  # Which pods of one namespace would a new rule refuse?
  policy-scheduler audit -n shop --policy-dir new/ --policy no_spot`

type auditFlags struct {
	worldFlags
	only, except []string
}

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit [-f PATH...]",
		Short:   "List the running pods that the policies refuse",
		Long:    auditHelp,
		Example: auditExamples,
	}
	f := &auditFlags{}
	set := flagsOf(cmd)
	set.StringSliceVar(&f.only, "policy", nil, "report only the policies of these `names`; repeatable")
	set.StringSliceVar(&f.except, "skip-policy", nil, "do not report the policies of these `names`; repeatable")
	f.register(set)
	set.Lookup("namespace").Usage = "judge only the pods of this `namespace`, which is also that of manifests that have none (default: all)"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.takePaths(set); err != nil {
			return err
		}
		return runAudit(cmd.Context(), f, streamsOf(cmd))
	}
	return cmd
}

func runAudit(ctx context.Context, flags *auditFlags, std streams) error {
	world, err := flags.load(ctx, std)
	if err != nil {
		return err
	}
	// A misspelt name would select nothing, and the audit would pass.
	enabled := world.enabledPolicies()
	err = cmp.Or(
		checkPolicyNames("--policy", flags.only, enabled),
		checkPolicyNames("--skip-policy", flags.except, enabled),
		checkEnabled(flags.only, enabled),
		world.checkHasNamespace(flags.namespace),
	)
	if err != nil {
		return err
	}
	audit, err := world.Audit(ctx, simulate.AuditScope{Namespace: world.scope.Only, Only: flags.only, Except: flags.except})
	world.progress.Clear()
	if err != nil {
		return failureError{err}
	}
	report.Warnings(std.err, simulate.MissingWarnings(audit.LeftOut))
	if err := cmp.Or(printed(report.Audit(std.out, flags.report, audit)), world.timeouts.err()); err != nil {
		return err
	}
	if len(audit.Violations) > 0 {
		return errFindings
	}
	if audit.Incomplete() {
		return failureError{errors.New("the answer is incomplete, because the input lacks what the policies read")}
	}
	return nil
}

// enabledPolicies tells for every policy whether some profile runs it.
func (w *loaded) enabledPolicies() map[string]bool {
	enabled := map[string]bool{}
	for _, profile := range w.sources.Profiles {
		for _, policy := range w.Policies.Policies(profile.Name) {
			enabled[policy.Name] = enabled[policy.Name] || policy.Settings.Mode != evaluator.ModeDisabled
		}
	}
	return enabled
}

func checkPolicyNames(flag string, names []string, enabled map[string]bool) error {
	for _, name := range names {
		if _, exists := enabled[name]; exists {
			continue
		}
		if closest := textfile.Closest(name, slices.Sorted(maps.Keys(enabled))); closest != "" {
			return fmt.Errorf("%s: there is no policy %q; did you mean %q?", flag, name, closest)
		}
		return fmt.Errorf("%s: there is no policy %q", flag, name)
	}
	return nil
}

func checkEnabled(names []string, enabled map[string]bool) error {
	for _, name := range names {
		if !enabled[name] {
			return fmt.Errorf("--policy: policy %s is disabled; to see what it would refuse, give it mode: audit", name)
		}
	}
	return nil
}

// checkHasNamespace returns an error if a name is given, and the input has no such namespace.
func (w *loaded) checkHasNamespace(name string) error {
	isNamed := func(object runtime.Object) bool {
		namespace, ok := object.(*corev1.Namespace)
		return ok && namespace.Name == name
	}
	if name != "" && !slices.ContainsFunc(w.Objects, isNamed) {
		return fmt.Errorf("--namespace: there is no namespace %q", name)
	}
	return nil
}
