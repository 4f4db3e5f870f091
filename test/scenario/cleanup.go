package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// inventory knows what a new API server holds, and so what has been added since, by whatever program.
type inventory struct {
	client    metadata.Interface
	resources []schema.GroupVersionResource
	original  map[storedName]bool
}

type storedName struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func newInventory(ctx context.Context, config *rest.Config, groups []*restmapper.APIGroupResources) (*inventory, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{} // some kinds are deprecated
	inv := &inventory{client: metadata.NewForConfigOrDie(config), original: map[storedName]bool{}}
	for _, group := range groups {
		version := schema.GroupVersion{Group: group.Group.Name, Version: group.Group.PreferredVersion.Version}
		for _, r := range group.VersionedResources[version.Version] {
			if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") && r.Name != "events" {
				inv.resources = append(inv.resources, version.WithResource(r.Name))
			}
		}
	}
	names, err := inv.added(ctx)
	for _, name := range names {
		inv.original[name] = true
	}
	return inv, err
}

func (inv *inventory) added(ctx context.Context) ([]storedName, error) {
	var names []storedName
	for _, resource := range inv.resources {
		list, err := inv.client.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		for _, item := range list.Items {
			name := storedName{resource, item.Namespace, item.Name}
			// The API server writes these a moment after it is ready.
			itsOwn := item.Namespace == metav1.NamespaceSystem && strings.Contains(item.Name, "apiserver")
			if !inv.original[name] && !itsOwn {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

func (inv *inventory) remove(ctx context.Context, o storedName) error {
	client := inv.client.Resource(o.resource).Namespace(o.namespace)
	clearField := func(field string) error {
		_, err := client.Patch(ctx, o.name, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {%q: null}}`, field), metav1.PatchOptions{})
		return err
	}
	if o.resource.Resource == "namespaces" {
		return clearField("labels")
	}
	options := metav1.NewDeleteOptions(0)
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	if err := client.Delete(ctx, o.name, *options); err != nil {
		return err
	}
	return clearField("finalizers") // not found, unless a finalizer holds the object
}

// Reset removes every object that has been added to the cluster. Stop the programs that write to it first.
// Namespaces stay, without their labels, because only a controller can finish deleting one.
func (c *Cluster) Reset(ctx context.Context) error {
	names, err := c.inventory.added(ctx)
	if err != nil {
		return fmt.Errorf("reset the cluster: %w", err)
	}
	names = append(names, storedName{schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, "", metav1.NamespaceDefault})
	for _, o := range slices.Backward(names) {
		if o.resource.Resource == "customresourcedefinitions" {
			err = c.Delete(ctx, reference(crdKind, "", o.name)) // its finalizer removes its objects
		} else {
			err = c.inventory.remove(ctx, o)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("reset the cluster: remove %s %s: %w", o.resource.Resource, o.name, err)
		}
	}
	return c.Client.CoreV1().Events(metav1.NamespaceDefault).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}
