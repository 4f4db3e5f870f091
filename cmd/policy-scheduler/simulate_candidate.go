package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
)

// candidate compiles the set in which dirs take the place of the policy folders
// and of the named ConfigMaps. It also says in words what the set is made of.
func (w *loaded) candidate(ctx context.Context, dirs, replaced []string, std streams) (*evaluator.PolicySet, string, error) {
	names, err := w.configMapNames(ctx)
	if err != nil {
		return nil, "", err
	}
	opts := w.sources
	opts.Dirs, opts.Candidate = nil, dirs
	opts.ConfigMapObjects = slices.DeleteFunc(slices.Clone(opts.ConfigMapObjects), func(c *corev1.ConfigMap) bool { return slices.Contains(replaced, c.Name) })
	for _, name := range slices.Compact(slices.Sorted(slices.Values(replaced))) {
		if !slices.Contains(names, name) {
			return nil, "", fmt.Errorf("--replaces: no ConfigMap of policies is called %q; those in use are [%s]", name, strings.Join(names, " "))
		}
		if opts.ConfigMaps != nil { // an empty one hides the cluster's
			opts.ConfigMapObjects = append(opts.ConfigMapObjects, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: opts.ConfigMaps.Namespace, Name: name, Labels: map[string]string{configmap.Label: "true"}},
			})
		}
	}
	registry, err := source.Open(ctx, opts)
	if err != nil {
		return nil, "", fmt.Errorf("--compare: %w", err)
	}
	for _, warning := range registry.Current().Warnings() {
		if !slices.Contains(w.Policies.Warnings(), warning) {
			report.Warnings(std.err, []string{"candidate: " + warning})
		}
	}
	if err := w.readFeeds(ctx, registry.Current(), std); err != nil {
		return nil, "", err
	}
	w.warnOfSkippedKinds(std)

	var layers []string
	if opts.Builtin {
		layers = append(layers, "the shipped policies")
	}
	for _, name := range names {
		if !slices.Contains(replaced, name) {
			layers = append(layers, "ConfigMap "+name)
		}
	}
	return registry.Current(), strings.Join(append(layers, dirs...), ", then "), nil
}

// configMapNames returns, sorted, the ConfigMaps of policies in the files and the cluster.
func (w *loaded) configMapNames(ctx context.Context) ([]string, error) {
	var names []string
	for _, configMap := range w.sources.ConfigMapObjects {
		names = append(names, configMap.Name)
	}
	if cluster := w.sources.ConfigMaps; cluster != nil {
		list, err := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace).List(ctx, metav1.ListOptions{LabelSelector: configmap.Label + "=true"})
		if err != nil {
			return nil, fmt.Errorf("list the ConfigMaps of policies in %s: %w", cluster.Namespace, err)
		}
		for i := range list.Items {
			names = append(names, list.Items[i].Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
