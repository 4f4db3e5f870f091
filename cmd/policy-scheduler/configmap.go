package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/config"
	"github.com/policyscheduler/policy-scheduler/internal/kinds"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const configMapHelp = `Print a ConfigMap that puts the policies, settings, data and tests of some folders in force.
Nothing is printed unless they compile, and their Rego tests and table cases (*_test.cel.yaml) pass.
The scheduler runs the same tests. Cluster cases (*_test.cluster.yaml) are neither run nor included:
run 'policy-scheduler test' for those. Warnings go to standard error.

Without -n, it asks the kubeconfig's cluster which namespace the installed scheduler reads.
If there is no kubeconfig, the namespace is kube-system.

Exit status: 0 on success, 2 on bad input or usage.`

const configMapExamples = `  # Ship a folder to the installed scheduler.
  policy-scheduler configmap team-rules ./my-policies | kubectl apply --server-side -f -

  # See whether it is in force.
  kubectl -n policy-scheduler describe configmap team-rules`

// statusRoom is what the scheduler's status may need of a ConfigMap's annotations.
const statusRoom = 20 << 10

// namespaceTimeout bounds each request in the search for the installed scheduler.
const namespaceTimeout = 10 * time.Second

type configMapFlags struct {
	namespace     string
	output        string
	builtin       bool
	dataElsewhere []string
	config        config.Flags
	set           *pflag.FlagSet
}

func newConfigMapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "configmap NAME DIR...",
		Short:   "Print a ConfigMap that puts folders of policies in force",
		Long:    configMapHelp,
		Example: configMapExamples,
	}
	var flags configMapFlags
	set := flagsOf(cmd)
	flags.set = set
	set.StringVarP(&flags.namespace, "namespace", "n", "",
		"`namespace` of the ConfigMap; empty leaves it to kubectl (default: the one that the installed scheduler reads)")
	set.StringVar(&flags.namespace, "policy-namespace", "", "the same `namespace`, as the other commands call it")
	flags.config.RegisterProfiles(set)
	set.StringVarP(&flags.output, "output", "o", "yaml", "yaml or json")
	set.BoolVar(&flags.builtin, "builtin-policies", true, "check on top of the shipped policies")
	registerDataElsewhere(set, &flags.dataElsewhere)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) < 2 {
			return usageError(cmd, "give the ConfigMap's name and at least one folder")
		}
		return runConfigMap(cmd.Context(), &flags, args[0], args[1:], streamsOf(cmd))
	}
	return cmd
}

func runConfigMap(ctx context.Context, flags *configMapFlags, name string, dirs []string, std streams) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a ConfigMap's name; use up to 253 lower-case letters, digits, dashes and dots", name)
	}
	if !report.Format(flags.output).IsData() {
		return fmt.Errorf("--output: %q is not supported; use yaml or json", flags.output)
	}
	if flags.namespace != "" {
		if err := checkNamespace("--namespace", flags.namespace); err != nil {
			return err
		}
	}
	object, skipped, err := configmap.Pack(flags.namespace, name, dirs)
	if err != nil {
		return err
	}
	warnings, err := checkConfigMap(ctx, object, dirs, flags)
	if err != nil {
		return err
	}
	warnings = append(warnings, skippedWarnings(ctx, skipped)...)
	if !flags.set.Changed("namespace") && !flags.set.Changed("policy-namespace") {
		if object.Namespace, err = flags.findNamespace(ctx, std); err != nil {
			return err
		}
	}
	text, err := yaml.Marshal(object)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		fmt.Fprintf(std.err, "%s: warning: %s\n", program, textfile.Printable(warning))
	}
	if report.Format(flags.output) == report.JSON {
		return printed(report.Data(std.out, report.JSON, object))
	}
	_, err = std.out.Write(text)
	return err
}

// findNamespace returns the namespace that the cluster's scheduler reads. A ConfigMap can be made without a cluster,
// so one that cannot be reached gives the default and a warning.
func (f *configMapFlags) findNamespace(ctx context.Context, std streams) (string, error) {
	settings, err := f.config.Load()
	if err != nil {
		return "", err
	}
	connection := settings.Connection
	named := connection.Kubeconfig != "" || connection.Context != ""
	if !named && noKubeconfig() {
		return metav1.NamespaceSystem, nil
	}
	server, err := connect(connection, namespaceTimeout)
	if err == nil {
		_, err = kinds.ServerVersion(ctx, server.client)
	}
	if err != nil && !named {
		const format = "cannot look for the scheduler, so the namespace is %s; set it with -n: %v"
		report.Warnings(std.err, []string{fmt.Sprintf(format, metav1.NamespaceSystem, err)})
		return metav1.NamespaceSystem, nil
	}
	var place policyPlace
	if err == nil {
		place, err = server.policyPlace(ctx, f.set)
	}
	if err != nil {
		return "", fmt.Errorf("find the scheduler's namespace, which -n would give: %w", err)
	}
	fmt.Fprintln(std.err, textfile.Printable(fmt.Sprintf("Namespace: %s (%s)", place.namespace, place.reason)))
	report.Warnings(std.err, place.warnings)
	return place.namespace, nil
}

// skippedWarnings says why each file that looks like a policy was left out.
func skippedWarnings(ctx context.Context, skipped []evaluator.File) []string {
	src := evaluator.Source{Name: "skipped", Files: skipped}
	set, err := evaluator.Compile(ctx, nil, src)
	if err != nil {
		return []string{err.Error()}
	}
	var warnings []string
	for _, warning := range set.WarningDetails() {
		if warning.Source == src.Name {
			warnings = append(warnings, warning.String())
		}
	}
	return warnings
}

// checkConfigMap loads a ConfigMap as the scheduler would, and returns its warnings.
func checkConfigMap(ctx context.Context, object *corev1.ConfigMap, dirs []string, flags *configMapFlags) ([]string, error) {
	settings, err := flags.config.Load()
	if err != nil {
		return nil, err
	}
	asConfigMap := source.Options{Builtin: flags.builtin, Profiles: settings.Profiles}
	asFolder := asConfigMap
	asConfigMap.ConfigMapObjects, asFolder.Dirs = []*corev1.ConfigMap{object}, dirs
	registry, err := source.Open(ctx, asConfigMap)
	if err != nil {
		if len(dirs) == 1 { // the same errors, under paths that an editor can open
			if _, dirErr := source.Open(ctx, asFolder); dirErr != nil {
				err = dirErr
			}
		}
		return nil, errors.Join(err, errors.New("no ConfigMap was printed"))
	}
	var warnings []string
	for _, warning := range policytest.Unexplained(registry.Current().WarningDetails(), flags.dataElsewhere) {
		warnings = append(warnings, warning.String())
	}
	// Client-side apply keeps the whole object, as JSON, in one of its annotations.
	lastApplied, err := json.Marshal(object)
	size := len(lastApplied) + statusRoom
	for _, value := range object.Annotations {
		size += len(value)
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		warnings = append(warnings, "the ConfigMap is too large for a plain 'kubectl apply', which copies it into 256 KiB of annotations; use 'kubectl apply --server-side'")
	}
	return warnings, err
}
