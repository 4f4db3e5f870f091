package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/config"
)

// connectAutoscaler returns the loop's options for --autoscaler, and their client. Both are nil without the flag.
func (f *serveFlags) connectAutoscaler(ctx context.Context, settings config.Config, client kubernetes.Interface,
	log *slog.Logger,
) (*autoscale.Options, *autoscale.Client, error) {
	opts, err := f.autoscaler.Options()
	if opts == nil || settings.Shadow {
		return nil, nil, err
	}
	opts.Name = settings.Names()[0]
	opts.Namespace, opts.Owner = f.home()
	return opts, autoscale.Connect(ctx, client, opts, log), nil
}

// home returns the namespace of the objects that the scheduler makes, and its own pod if that can own them.
func (f *serveFlags) home() (namespace string, owner *metav1.OwnerReference) {
	own := ownNamespace(podNamespaceFile)
	namespace = cmp.Or(f.policies.namespace, own)
	if name, uid := os.Getenv("POD_NAME"), os.Getenv("POD_UID"); name != "" && uid != "" && namespace == own {
		owner = &metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: name, UID: types.UID(uid)}
	}
	return namespace, owner
}

const unmarkHelp = `Removes what a scheduler with --autoscaler has left in the cluster: its marks against
scale-down, its placeholder pods and its memory of pools. Marks that others set stay.
Run it after turning the flag off. The chart runs it then, and at an uninstall.

The exit status is 0 on success, 1 if something could not be removed, and 2 on bad input.`

func newUnmarkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unmark",
		Short:   "Remove the marks and placeholders that --autoscaler has left",
		Long:    unmarkHelp,
		Example: "  policy-scheduler unmark --policy-namespace policy-scheduler",
		Args:    cobra.NoArgs,
	}
	var flags config.Flags
	set := flagsOf(cmd)
	flags.RegisterProfiles(set)
	namespace := set.String("policy-namespace", "",
		"the scheduler's `namespace` (default: this pod's own, or kube-system outside a cluster)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := flags.Load()
		if err != nil {
			return err
		}
		clients, err := settings.Connection.Clients(slog.New(slog.DiscardHandler), func(*rest.Config) {})
		if err != nil {
			return err
		}
		name, where := settings.Names()[0], cmp.Or(*namespace, ownNamespace(podNamespaceFile))
		cleaned, err := autoscale.Clean(cmd.Context(), clients.Main, name, where)
		printCleaned(cmd.OutOrStdout(), cleaned, name, where)
		if err != nil {
			return failureError{err}
		}
		return nil
	}
	return cmd
}

func printCleaned(out io.Writer, cleaned autoscale.Cleaned, scheduler, namespace string) {
	for _, name := range cleaned.Placeholders {
		fmt.Fprintf(out, "pod/%s deleted\n", name)
	}
	for _, name := range cleaned.ConfigMaps {
		fmt.Fprintf(out, "configmap/%s deleted\n", name)
	}
	for _, name := range cleaned.Nodes {
		fmt.Fprintf(out, "node/%s unmarked\n", name)
	}
	fmt.Fprintf(out, "Scheduler %s: nodes unmarked: %d; objects deleted in namespace %s: %d.\n", scheduler,
		len(cleaned.Nodes), namespace, len(cleaned.Placeholders)+len(cleaned.ConfigMaps))
	if len(cleaned.Placeholders)+len(cleaned.ConfigMaps) == 0 {
		fmt.Fprintln(out, "If the scheduler ran in another namespace, name that with --policy-namespace.")
	}
}

// readPools gives a world the options of --autoscaler, with the pools that its cluster and its files know of.
// client is nil without a cluster.
func (f *worldFlags) readPools(ctx context.Context, w *loaded, settings config.Config, client kubernetes.Interface,
	std streams,
) error {
	opts, err := f.autoscaler.Options()
	if w.Autoscaler.PoolLabels = f.autoscaler.PoolLabels; opts == nil {
		return err
	}
	var nodePools []autoscale.NodePool
	if client != nil && w.sources.ConfigMaps != nil {
		opts.Name, opts.Namespace = settings.Names()[0], w.sources.ConfigMaps.Namespace
		autoscale.Connect(ctx, client, opts, slog.New(slog.NewTextHandler(std.err, nil)))
		nodePools = opts.NodePools()
	}
	if w.files != nil && opts.Kind == autoscale.Karpenter {
		kind := schema.FromAPIVersionAndKind("karpenter.sh/v1", "NodePool")
		objects, err := w.files.Take(kind, false)
		if err != nil {
			return err
		}
		for _, object := range append(objects, w.Feeds.Objects...) { // a feed may have taken them
			if object.GroupVersionKind() != kind {
				continue
			}
			var pool autoscale.NodePool
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pool); err != nil {
				return fmt.Errorf("NodePool %s: %w", object.GetName(), err)
			}
			nodePools = append(nodePools, pool)
		}
	}
	opts.NodePools = func() []autoscale.NodePool { return nodePools }
	w.Autoscaler = *opts
	return nil
}
