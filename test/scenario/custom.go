package scenario

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/restmapper"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const crdKind = "CustomResourceDefinition"

// customKind is what a CustomResourceDefinition defines, in its first version.
type customKind struct {
	apiVersion, kind string
	namespaced       bool
}

func definedBy(crd Object) customKind {
	k := customKind{kind: crd.text("spec", "names", "kind"), namespaced: crd.text("spec", "scope") == "Namespaced"}
	if versions, _ := crd.get("spec", "versions").([]any); len(versions) > 0 {
		k.apiVersion = crd.text("spec", "group") + "/" + Object(versions[0].(map[string]any)).text("name")
	}
	return k
}

// awaitKind waits until the server lists the kind of a new CustomResourceDefinition.
func (c *Cluster) awaitKind(ctx context.Context, crd Object) error {
	return controlplane.Eventually(ctx, StartLimit, func(ctx context.Context) error {
		groups, err := restmapper.GetAPIGroupResources(c.Client.Discovery())
		if err != nil {
			return err
		}
		c.mapper = restmapper.NewDiscoveryRESTMapper(groups)
		mapping, err := c.mapping(definedBy(crd).kind)
		if err == nil {
			_, err = c.dynamic.Resource(mapping.Resource).List(ctx, metav1.ListOptions{})
		}
		return err
	})
}

// awaitRemoval waits until the server has removed a deleted CustomResourceDefinition, and so its objects.
func (c *Cluster) awaitRemoval(ctx context.Context, crd Object) error {
	return controlplane.Eventually(ctx, StartLimit, func(ctx context.Context) error {
		_, err := c.Get(ctx, crd)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return fmt.Errorf("%s is still there (error: %w)", crd, err)
	})
}

// storedKind returns the name by which the cluster in memory knows a kind.
func (m *memory) storedKind(kind string) string {
	for _, object := range memcluster.List[*unstructured.Unstructured](m.Cluster) {
		if object.GetKind() == kind {
			return memcluster.CustomKind(object.GetAPIVersion(), kind)
		}
	}
	return kind
}

// createCustom stores a CustomResourceDefinition or one of its objects, and reports whether o is either.
func (m *memory) createCustom(o Object) bool {
	kinds := []customKind{{apiVersion: "apiextensions.k8s.io/v1", kind: crdKind}}
	for _, object := range memcluster.List[*unstructured.Unstructured](m.Cluster) {
		if object.GetKind() == crdKind {
			kinds = append(kinds, definedBy(object.Object))
		}
	}
	for _, k := range kinds {
		if k.kind != o.kind() {
			continue
		}
		o.fill(k.apiVersion, "apiVersion")
		if k.namespaced {
			o.fill(metav1.NamespaceDefault, "metadata", "namespace")
		}
		m.created++
		m.Advance(time.Millisecond)
		object := &unstructured.Unstructured{Object: o}
		object.SetUID(types.UID(fmt.Sprint("created-", m.created)))
		object.SetCreationTimestamp(metav1.NewTime(m.Now()))
		m.Set(object)
		return true
	}
	return false
}

func isCustom(object runtime.Object) bool {
	_, custom := object.(*unstructured.Unstructured)
	return custom
}
