package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/internal/config"
	"github.com/policyscheduler/policy-scheduler/internal/live"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// cluster is a command's connection to an API server.
type cluster struct {
	client kubernetes.Interface
	server string
}

// policyPlace is the namespace whose ConfigMaps a command reads.
type policyPlace struct {
	namespace string
	reason    string              // how it was found
	readers   []live.Installation // the schedulers that are known to read it
	warnings  []string
}

// findPolicies points sources at the ConfigMaps of the cluster's scheduler, and says which sources the command uses.
// set holds the command's parsed flags.
func (c cluster) findPolicies(ctx context.Context, sources *source.Options, set *pflag.FlagSet, stderr io.Writer) error {
	var names []string
	if sources.Builtin {
		names = append(names, "the shipped ones")
	}
	for _, dir := range sources.Dirs {
		names = append(names, "folder "+dir)
	}
	var warnings []string
	if sources.ConfigMaps != nil {
		place, err := c.policyPlace(ctx, set)
		if err != nil {
			return fmt.Errorf("find the scheduler's policies: %w", err)
		}
		warnings = append(place.warnings, unseenFlags(place.readers, set)...)
		sources.ConfigMaps.Namespace = place.namespace
		found, err := c.policyConfigMaps(ctx, place.namespace)
		if err != nil {
			report.Warnings(stderr, warnings)
			const format = "list the ConfigMaps of policies in %s (--policy-configmaps=false does without them): %w"
			return fmt.Errorf(format, place.namespace, err)
		}
		list := "no ConfigMap"
		for i, meta := range found {
			for _, kept := range configmap.Kept(meta) {
				if warning := keptWarning(kept); !slices.Contains(warnings, warning) {
					warnings = append(warnings, warning)
				}
			}
			if i == 0 {
				list = "ConfigMap " + meta.Name
			} else {
				list += ", " + meta.Name
			}
		}
		names = append(names, fmt.Sprintf("%s in %s (%s) at %s", list, place.namespace, place.reason, c.server))
	}
	for _, object := range sources.ConfigMapObjects {
		names = append(names, "ConfigMap "+object.Name+" from the files")
	}
	fmt.Fprintln(stderr, "Policies:", textfile.Printable(cmp.Or(strings.Join(names, "; "), "none")))
	report.Warnings(stderr, warnings)
	return nil
}

// keptWarning tells of an old filter, which only the scheduler has in memory.
func keptWarning(filter string) string {
	return "the scheduler keeps the old rules of " + filter + " for a grace period; they are not shown here"
}

// policyPlace goes by --policy-namespace, or else the installation, or else where the labelled ConfigMaps are.
func (c cluster) policyPlace(ctx context.Context, set *pflag.FlagSet) (policyPlace, error) {
	installations, err := live.Installations(ctx, c.client)
	if err != nil && !apierrors.IsForbidden(err) {
		return policyPlace{}, err
	}
	if named := set.Lookup("policy-namespace").Value.String(); named != "" {
		// Whoever names the namespace needs no right to see the scheduler.
		others := func(in live.Installation) bool { return in.PolicyNamespace != named }
		return policyPlace{namespace: named, reason: "as named", readers: slices.DeleteFunc(installations, others)}, nil
	}
	if len(installations) > 0 {
		return placeOf(installations, set)
	}
	place, configMapErr := c.placeOfConfigMaps(ctx)
	if err != nil {
		const format = "cannot look for the scheduler, so it may read other policies than these; set --policy-namespace: %v"
		place.warnings = append(place.warnings, fmt.Sprintf(format, err))
	}
	return place, configMapErr
}

// placeOf returns the one namespace that the installations read. --scheduler-name chooses among them.
func placeOf(installations []live.Installation, set *pflag.FlagSet) (policyPlace, error) {
	if set.Changed("scheduler-name") {
		named := slices.DeleteFunc(slices.Clone(installations), func(in live.Installation) bool {
			return cmp.Or(in.Flag("scheduler-name"), config.DefaultName) != set.Lookup("scheduler-name").Value.String()
		})
		if len(named) > 0 {
			installations = named
		}
	}
	first := installations[0]
	var all []string
	agree := true
	for _, in := range installations {
		if in.PolicyNamespace == "" {
			return policyPlace{}, fmt.Errorf("%s has --policy-namespace=%s, whose value cannot be seen from here; set --policy-namespace",
				in.Object, in.Flag("policy-namespace"))
		}
		all = append(all, in.Object+" reads "+in.PolicyNamespace)
		agree = agree && in.PolicyNamespace == first.PolicyNamespace
	}
	if !agree {
		return policyPlace{}, fmt.Errorf("there are several installations; choose with --policy-namespace: %s", strings.Join(all, "; "))
	}
	return policyPlace{namespace: first.PolicyNamespace, reason: "read by " + first.Object, readers: installations}, nil
}

// placeOfConfigMaps is for a scheduler that cannot be seen, such as one that runs outside the cluster.
func (c cluster) placeOfConfigMaps(ctx context.Context) (policyPlace, error) {
	place := policyPlace{namespace: ownNamespace(podNamespaceFile), reason: "the default, since no installation was found"}
	found, err := c.policyConfigMaps(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		place.warnings = []string{fmt.Sprintf("cannot look for policies outside %s; set --policy-namespace: %v", place.namespace, err)}
		return place, nil
	}
	var namespaces []string
	for _, meta := range found {
		namespaces = append(namespaces, meta.Namespace)
	}
	slices.Sort(namespaces)
	namespaces = slices.Compact(namespaces)
	if len(namespaces) > 1 {
		return place, fmt.Errorf("no installation was found, and several namespaces have policies; choose with --policy-namespace: %s",
			strings.Join(namespaces, ", "))
	}
	if len(namespaces) == 1 {
		place = policyPlace{namespace: namespaces[0], reason: "the only namespace with policies; no installation was found"}
	}
	return place, err
}

func (c cluster) policyConfigMaps(ctx context.Context, namespace string) ([]metav1.ObjectMeta, error) {
	list, err := c.client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: configmap.Label + "=true"})
	if err != nil {
		return nil, err
	}
	var found []metav1.ObjectMeta
	for _, item := range list.Items {
		found = append(found, item.ObjectMeta)
	}
	return found, nil
}

// unseenFlags warns of each flag that changes a scheduler's policies, and that the command has and was not given.
func unseenFlags(installations []live.Installation, set *pflag.FlagSet) (warnings []string) {
	omitted := func(name string) bool { return set.Lookup(name) != nil && !set.Changed(name) }
	for _, in := range installations {
		for _, name := range []string{"policy-dir", "config"} {
			if value := in.Flag(name); value != "" && omitted(name) {
				const format = "%s runs with --%s=%s, which cannot be seen from here, so its policies may differ; pass a copy with --%[2]s"
				warnings = append(warnings, fmt.Sprintf(format, in.Object, name, value))
			}
		}
		const repeat = "%s runs with --%s=%s, so its answers may differ; repeat that flag"
		for _, name := range []string{"builtin-policies", "policy-configmaps"} {
			if in.TurnsOff(name) && omitted(name) {
				warnings = append(warnings, fmt.Sprintf(repeat, in.Object, name, "false"))
			}
		}
		if value := in.Flag("require"); value != "" && omitted("require") {
			warnings = append(warnings, fmt.Sprintf(repeat, in.Object, "require", value))
		}
	}
	return warnings
}
