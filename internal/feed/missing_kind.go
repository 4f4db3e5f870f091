package feed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// explainMissing tells a kind that the server may come to have from a slip. A group's kinds are installed together,
// so only a group that is not there yet can be awaited.
// absence describes what the server lacks.
func (c *Cluster) explainMissing(ctx context.Context, want schema.GroupVersionKind, absence string) error {
	groups, err := c.discovery.ServerGroupsWithContext(ctx)
	if err != nil {
		return outage{c.limits.explain("the API server", fmt.Errorf("discover the API groups: %w", err))}
	}
	for _, group := range groups.Groups {
		if group.Name != want.Group && !resembles(group.Name, want.Group) {
			continue
		}
		for _, version := range group.Versions {
			served, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, version.GroupVersion)
			if err != nil {
				continue // its server is down, so nothing is known of its kinds
			}
			switch meant := kindMeant(served.APIResources, want.Kind); {
			case meant == "":
			case version.GroupVersion == want.GroupVersion().String():
				return fmt.Errorf("%s; did you mean %s?", absence, meant)
			default:
				return fmt.Errorf("%s; did you mean %s of %s?", absence, meant, version.GroupVersion)
			}
		}
	}
	if slices.ContainsFunc(groups.Groups, func(group metav1.APIGroup) bool { return group.Name == want.Group }) {
		return fmt.Errorf("%s, though that group is installed", absence)
	}
	if !strings.Contains(want.Group, ".") {
		return fmt.Errorf("%s, and no CustomResourceDefinition can add to that group", absence)
	}
	return outage{fmt.Errorf("%s; install its CustomResourceDefinition or its server", absence)}
}

// kindMeant returns the kind that a name resembles, or "".
func kindMeant(resources []metav1.APIResource, name string) string {
	var kinds []string
	for _, r := range resources {
		if !strings.Contains(r.Name, "/") {
			kinds = append(kinds, r.Kind)
		}
	}
	return textfile.Closest(name, kinds)
}

func resembles(a, b string) bool { return textfile.Closest(a, []string{b}) != "" }
