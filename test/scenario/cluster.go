package scenario

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// Cluster is a control plane that takes Objects and can be emptied for the
// next test. It is for one goroutine at a time.
type Cluster struct {
	*controlplane.ControlPlane
	census

	dynamic    dynamic.Interface
	mapper     meta.RESTMapper
	inventory  *inventory
	stopReaper func()
}

// StartCluster starts a control plane, and a stand-in for kubelets that
// finishes the deletion of pods. The caller must call Stop. flags are added to the API server's.
func StartCluster(ctx context.Context, flags ...string) (*Cluster, error) {
	cp, err := controlplane.Start(ctx, flags...)
	if err != nil {
		return nil, err
	}
	groups, err := restmapper.GetAPIGroupResources(cp.Client.Discovery())
	if err != nil {
		cp.Stop()
		return nil, fmt.Errorf("discover the API: %w", err)
	}
	original, err := newInventory(ctx, cp.Config, groups)
	if err != nil {
		cp.Stop()
		return nil, err
	}
	return &Cluster{
		ControlPlane: cp,
		inventory:    original,
		dynamic:      dynamic.NewForConfigOrDie(cp.Config), // cp.Client was built from the same
		mapper:       restmapper.NewDiscoveryRESTMapper(groups),
		stopReaper:   startReaper(cp.Client),
	}, nil
}

// Stop ends everything that StartCluster started.
func (c *Cluster) Stop() {
	c.stopReaper()
	c.ControlPlane.Stop()
}

// Get returns the stored object with the kind and name of o.
func (c *Cluster) Get(ctx context.Context, o Object) (Object, error) {
	client, o, err := c.resolve(o)
	if err != nil {
		return nil, err
	}
	stored, err := client.Get(ctx, o.name(), metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", o, err)
	}
	return stored.Object, nil
}

// Create stores o with its defaults, and then its status.
func (c *Cluster) Create(ctx context.Context, o Object) error {
	client, o, err := c.resolve(o)
	if err != nil {
		return err
	}
	o.fillDefaults()
	if err := fillOwners(ctx, c, o); err != nil {
		return err
	}
	body := &unstructured.Unstructured{Object: o}
	_, err = client.Create(ctx, body, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if o.kind() == "Namespace" && apierrors.IsAlreadyExists(err) { // namespaces outlive Reset
		_, err = client.Update(ctx, body, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("create %s: %w", o, err)
	}
	if o.kind() == crdKind {
		return c.awaitKind(ctx, o)
	}
	if o["status"] == nil || o.kind() == "Node" { // a node's status is stored on creation
		return nil
	}
	ref := reference(o.kind(), o.namespace(), o.name())
	return c.Patch(ctx, Object{"kind": o.kind(), "metadata": ref["metadata"], "status": o["status"]})
}

// Patch merges o into the stored object, through the status subresource if o has a status.
func (c *Cluster) Patch(ctx context.Context, o Object) error {
	client, o, err := c.resolve(o)
	if err != nil {
		return err
	}
	var subresource []string
	if o["status"] != nil {
		subresource = []string{"status"}
	}
	body, err := json.Marshal(o)
	if err == nil {
		_, err = client.Patch(ctx, o.name(), types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	}
	if err != nil {
		return fmt.Errorf("patch %s: %w", o, err)
	}
	return nil
}

// Delete removes the object with no grace period.
func (c *Cluster) Delete(ctx context.Context, o Object) error {
	return c.delete(ctx, o, *metav1.NewDeleteOptions(0))
}

func (c *Cluster) delete(ctx context.Context, o Object, options metav1.DeleteOptions) error {
	client, o, err := c.resolve(o)
	if err != nil {
		return err
	}
	// Any other policy adds a finalizer for the garbage collector, which is not running.
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	if err := client.Delete(ctx, o.name(), options); err != nil {
		return fmt.Errorf("delete %s: %w", o, err)
	}
	if o.kind() == crdKind {
		return c.awaitRemoval(ctx, o)
	}
	return nil
}

// resolve returns the client for o, and a copy of o with its apiVersion and namespace.
func (c *Cluster) resolve(o Object) (dynamic.ResourceInterface, Object, error) {
	mapping, err := c.mapping(o.kind())
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", o, err)
	}
	o = runtime.DeepCopyJSON(o)
	o.fill(mapping.GroupVersionKind.GroupVersion().String(), "apiVersion")
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return c.dynamic.Resource(mapping.Resource), o, nil
	}
	o.fill(metav1.NamespaceDefault, "metadata", "namespace")
	return c.dynamic.Resource(mapping.Resource).Namespace(o.namespace()), o, nil
}

func (c *Cluster) mapping(kind string) (*meta.RESTMapping, error) {
	gvk, err := c.mapper.KindFor(schema.GroupVersionResource{Resource: strings.ToLower(kind)})
	if err != nil {
		return nil, err
	}
	return c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
}

// fillOwners completes the owner references that give only a kind and name.
func fillOwners(ctx context.Context, c reader, o Object) error {
	owners, _ := o.get("metadata", "ownerReferences").([]any)
	for _, entry := range owners {
		ref := Object(entry.(map[string]any))
		if ref["uid"] != nil {
			continue
		}
		owner, err := c.Get(ctx, reference(ref.text("kind"), o.namespace(), ref.text("name")))
		if err != nil {
			return fmt.Errorf("owner of %s: %w", o, err)
		}
		ref["uid"], ref["apiVersion"] = owner.text("metadata", "uid"), owner["apiVersion"]
		ref.fill(true, "controller")
	}
	return nil
}
