package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const configMapHelp = `Print a ConfigMap that puts the policies, settings, data and tests of some folders in force.
Nothing is printed unless they compile and their tests pass.

Usage:
  policy-scheduler configmap NAME DIR... [flags]

Examples:
  # Ship a folder to a scheduler that reads kube-system.
  policy-scheduler configmap team-rules ./my-policies | kubectl apply --server-side -f -

  # See whether it is in force.
  kubectl -n kube-system describe configmap team-rules

Exit status: 0 on success, 2 on bad input or usage.
`

// statusRoom is what the scheduler's status may need of a ConfigMap's annotations.
const statusRoom = 20 << 10

func configMapCommand(ctx context.Context, args []string, std streams) error {
	set := pflag.NewFlagSet(program+" configmap", pflag.ContinueOnError)
	namespace := set.StringP("namespace", "n", metav1.NamespaceSystem, "the scheduler's --policy-namespace; empty leaves the `namespace` to kubectl")
	builtin := set.Bool("builtin-policies", true, "check on top of the shipped policies")
	if err := parseFlags(set, args, configMapHelp, std); err != nil {
		return err
	}
	if set.NArg() < 2 {
		return fmt.Errorf("give the ConfigMap's name and at least one folder; see '%s --help'", set.Name())
	}
	if len(validation.IsDNS1123Subdomain(set.Arg(0))) > 0 {
		return fmt.Errorf("%q is not a ConfigMap's name; use up to 253 lower-case letters, digits, dashes and dots", set.Arg(0))
	}
	if *namespace != "" {
		if err := checkNamespace("--namespace", *namespace); err != nil {
			return err
		}
	}
	dirs := set.Args()[1:]
	object, err := source.Pack(*namespace, set.Arg(0), dirs)
	if err != nil {
		return err
	}
	warnings, err := checkConfigMap(ctx, object, dirs, *builtin)
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(object)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		fmt.Fprintf(std.err, "%s: warning: %s\n", program, textfile.Printable(warning))
	}
	_, err = std.out.Write(text)
	return err
}

// checkConfigMap loads a ConfigMap as the scheduler would, and returns its warnings.
func checkConfigMap(ctx context.Context, object *corev1.ConfigMap, dirs []string, builtin bool) ([]string, error) {
	registry, err := source.Open(ctx, source.Options{Builtin: builtin, ConfigMapObjects: []*corev1.ConfigMap{object}})
	if err != nil {
		if len(dirs) == 1 { // the same errors, under paths that an editor can open
			if _, dirErr := source.Open(ctx, source.Options{Builtin: builtin, Dirs: dirs}); dirErr != nil {
				err = dirErr
			}
		}
		return nil, errors.Join(err, errors.New("no ConfigMap was printed"))
	}
	warnings := registry.Current().Warnings()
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
