package feed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// pageSize is how many objects one request for a list asks for.
const pageSize = 500

var errSecrets = errors.New("a feed cannot read Secrets")

// Cluster reads objects from an API server. It is safe for concurrent use.
type Cluster struct {
	discovery *discovery.DiscoveryClient
	dynamic   dynamic.Interface
	limits    limits
}

// NewCluster sends no request. Its requests have a rate limit of their own, so they delay no bind.
func NewCluster(config *rest.Config) (*Cluster, error) {
	c := &Cluster{limits: defaultLimits}
	config = dynamic.ConfigFor(config)
	config.Timeout = 0
	config.WarningHandlerWithContext = rest.NoWarnings{} // a poll would repeat each for ever
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return limitedReplies{next, &c.limits} })
	client, err := rest.HTTPClientFor(config)
	if err == nil {
		c.dynamic, err = dynamic.NewForConfigAndClient(config, client)
	}
	if err == nil {
		c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	}
	if err != nil {
		return nil, fmt.Errorf("create a client for feeds: %w", err)
	}
	return c, nil
}

// resource is a feed's kind as the server has it.
type resource struct {
	cluster    *Cluster
	feed       *evaluator.ObjectFeed
	name       schema.GroupVersionResource
	namespaced bool
	watchable  bool
}

// discover finds the resource that holds a feed's kind. It needs no rights.
func (c *Cluster) discover(ctx context.Context, f *evaluator.ObjectFeed) (*resource, error) {
	version, err := schema.ParseGroupVersion(f.APIVersion)
	// Both parts become steps of a path, which must not lead anywhere else.
	badGroup := version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0
	if err != nil || badGroup || len(validation.IsDNS1123Label(version.Version)) > 0 {
		return nil, fmt.Errorf("%q is not an apiVersion", f.APIVersion)
	}
	ctx, cancel := context.WithTimeout(ctx, c.limits.time)
	defer cancel()
	served, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, version.String())
	if apierrors.IsNotFound(err) {
		return nil, c.explainMissing(ctx, version.WithKind(f.Kind), fmt.Sprint("the cluster has no API ", version))
	}
	if err != nil {
		return nil, outage{c.limits.explain("the API server", fmt.Errorf("discover %s: %w", version, err))}
	}
	for _, r := range served.APIResources {
		isSubresource := strings.Contains(r.Name, "/")
		names := append([]string{r.Kind, r.Name}, r.ShortNames...)
		if isSubresource || !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, f.Kind) }) {
			continue
		}
		switch {
		case version.Group == "" && r.Name == "secrets":
			return nil, errSecrets
		case r.Kind != f.Kind:
			return nil, fmt.Errorf("%s has no kind %s; did you mean %s?", version, f.Kind, r.Kind)
		case !slices.Contains(r.Verbs, "list"):
			return nil, fmt.Errorf("%s objects cannot be listed", r.Kind)
		case f.Namespace != "" && !r.Namespaced:
			return nil, fmt.Errorf("%s objects are in no namespace; remove the feed's namespace", r.Kind)
		}
		watchable := slices.Contains(r.Verbs, "watch")
		return &resource{cluster: c, feed: f, name: version.WithResource(r.Name), namespaced: r.Namespaced, watchable: watchable}, nil
	}
	return nil, c.explainMissing(ctx, version.WithKind(f.Kind), fmt.Sprintf("%s has no kind %s", version, f.Kind))
}

func (r *resource) client() dynamic.ResourceInterface {
	return r.cluster.dynamic.Resource(r.name).Namespace(r.feed.Namespace)
}

// list shows visit each of the feed's objects, and returns the version to watch from. It stops at visit's first error.
func (r *resource) list(ctx context.Context, visit func(*unstructured.Unstructured) error) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.cluster.limits.time)
	defer cancel()
	options := metav1.ListOptions{LabelSelector: r.feed.Selector, Limit: pageSize}
	listed := 0
	for {
		page, err := r.client().List(ctx, options)
		if err != nil {
			return "", r.explain("list", err)
		}
		listed += len(page.Items)
		expected := listed
		if remaining := page.GetRemainingItemCount(); remaining != nil {
			expected += int(*remaining)
		}
		if err := r.cluster.limits.check(expected, 0); err != nil {
			return "", err
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return "", err
			}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

// find returns the feed's object of a name, or nil. It lists, so that a feed needs no right to get.
func (r *resource) find(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
	if !r.namespaced {
		namespace = metav1.NamespaceNone
	}
	if r.feed.Namespace != "" && r.feed.Namespace != namespace {
		return nil, nil
	}
	options := metav1.ListOptions{LabelSelector: r.feed.Selector, FieldSelector: metav1.SingleObject(metav1.ObjectMeta{Name: name}).FieldSelector}
	found, err := r.cluster.dynamic.Resource(r.name).Namespace(namespace).List(ctx, options)
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return &found.Items[0], nil
}

// explain words the failure of a request. For a missing right, it gives the whole rule that the feed needs.
func (r *resource) explain(verb string, err error) error {
	if !apierrors.IsForbidden(err) {
		return outage{r.cluster.limits.explain("the API server", fmt.Errorf("%s %s: %w", verb, r.name.GroupResource(), err))}
	}
	verbs, role := "list", "a ClusterRole"
	if r.watchable {
		verbs = "list, watch"
	}
	if r.feed.Namespace != "" {
		role = "a Role in namespace " + r.feed.Namespace
	}
	return fmt.Errorf("the right to %s %s is missing; grant {apiGroups: [%q], resources: [%s], verbs: [%s]} in %s",
		verb, r.name.GroupResource(), r.name.Group, r.name.Resource, verbs, role)
}
