package simulate

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// ReadFeeds fills a set's feeds from the servers and from the files, of which there may be none.
// Call it for each set that the world will run. It returns the state of each feed that is incomplete
// or stays unread, and an error only for an object of the files that is not valid.
func (w *World) ReadFeeds(ctx context.Context, set *evaluator.PolicySet, servers feed.Servers, files *manifest.Result,
) ([]feed.Status, error) {
	feeds := set.Feeds()
	for _, f := range feeds {
		if f.Objects == nil || files == nil {
			continue
		}
		objects, err := files.Take(schema.FromAPIVersionAndKind(f.Objects.APIVersion, f.Objects.Kind), f.Objects.Namespace != "")
		if err != nil {
			return nil, err
		}
		w.Feeds.Objects = append(w.Feeds.Objects, objects...)
	}
	nodes := map[string]bool{}
	for _, object := range w.Objects {
		if node, isNode := object.(*corev1.Node); isNode {
			nodes[node.Name] = true
		}
	}
	w.Feeds.IsNode = func(name string) bool { return nodes[name] || len(nodes) == 0 }
	if files != nil {
		w.Feeds.Kinds = files.UnusedKinds()
	}
	troubled := w.Feeds.Read(ctx, servers, feeds)
	if files != nil {
		inventory.LinkFedOwners(w.Feeds.AllObjects(), w.Objects)
	}
	return troubled, nil
}

// NewEvaluator returns one that has the world's policies, and its feeds as they are at the start.
func (w World) NewEvaluator(state *evaluator.Cluster) *evaluator.Evaluator {
	e := evaluator.New(state, w.Options)
	e.Use(w.Policies)
	for _, content := range w.Feeds.Contents(w.Policies, w.Objects) {
		e.UpdateFeed(content.FeedUpdate)
	}
	return e
}
