package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/policyscheduler/policy-scheduler/internal/apiclient"
)

// completionTimeout is how long a press of Tab may wait for the cluster.
const completionTimeout = 5 * time.Second

// completeFlags lets a shell complete the values of the flags that cmd and the commands below it share with kubectl.
func completeFlags(cmd *cobra.Command) {
	completions := map[string]cobra.CompletionFunc{
		"output":           completeFormats,
		"context":          completeContexts,
		"namespace":        completeNames("namespaces"),
		"policy-namespace": completeNames("namespaces"),
		"node":             completeNames("nodes"),
	}
	for name, complete := range completions {
		_ = cmd.RegisterFlagCompletionFunc(name, complete) // it fails if cmd has no such flag of its own
	}
	for _, below := range cmd.Commands() {
		completeFlags(below)
	}
}

// completeFormats takes the formats from the help of -o, which is a list such as "text, json or yaml".
func completeFormats(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	list := strings.Replace(cmd.Flag("output").Usage, " or ", ", ", 1)
	return strings.Split(list, ", "), cobra.ShellCompDirectiveNoFileComp
}

func completeContexts(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return typedConnection(cmd).Contexts(), cobra.ShellCompDirectiveNoFileComp
}

func completeNames(resource string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return namesInCluster(cmd, resource, metav1.NamespaceAll), cobra.ShellCompDirectiveNoFileComp
	}
}

// completePods completes NAME and pod/NAME.
func completePods(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	namespace := cmp.Or(typedFlag(cmd, "namespace"), typedConnection(cmd).Namespace(), metav1.NamespaceDefault)
	names := namesInCluster(cmd, "pods", namespace)
	if strings.HasPrefix(typed, "pod/") {
		for i := range names {
			names[i] = "pod/" + names[i]
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// namesInCluster returns nothing if the command reads only files, or on an error, for which a shell has no room.
func namesInCluster(cmd *cobra.Command, resource, namespace string) (names []string) {
	if cmd.Flags().Changed("filename") && typedFlag(cmd, "live") != "true" {
		return nil
	}
	rest, err := typedConnection(cmd).RESTConfig()
	if err != nil {
		return nil
	}
	client, err := metadata.NewForConfig(rest)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	list, err := client.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

func typedConnection(cmd *cobra.Command) apiclient.Connection {
	connection := apiclient.Connection{Kubeconfig: typedFlag(cmd, "kubeconfig"), Context: typedFlag(cmd, "context")}
	overrides := pflag.NewFlagSet("", pflag.ContinueOnError)
	connection.RegisterOverrides(overrides)
	overrides.VisitAll(func(own *pflag.Flag) {
		typed := cmd.Flag(own.Name)
		if typed == nil || !typed.Changed {
			return
		}
		values := []string{typed.Value.String()}
		if list, isList := typed.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			_ = own.Value.Set(value) // the same kind of flag has accepted it
		}
	})
	return connection
}

// typedFlag returns "" if cmd has no such flag.
func typedFlag(cmd *cobra.Command, name string) string {
	if flag := cmd.Flag(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}
