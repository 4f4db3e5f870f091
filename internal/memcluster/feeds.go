package memcluster

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// FeedContents returns what a set's feeds hold at this moment, leaving out those that are unread.
func (c *Cluster) FeedContents(set *evaluator.PolicySet) []loop.Fed {
	if len(set.Feeds()) == 0 {
		return nil
	}
	held := make([]runtime.Object, 0, len(c.objects))
	for _, object := range c.objects {
		held = append(held, object)
	}
	return c.opts.Feeds.Contents(set, held)
}

// usePolicies gives the loop the cluster's policies, and the content of their feeds.
func (c *Cluster) usePolicies() (podsAgain bool) {
	contents := c.FeedContents(c.opts.Policies)
	c.feeds = nil
	for _, content := range contents {
		c.feeds = append(c.feeds, content.Feed)
	}
	return c.loop.SetPolicies(c.opts.Policies, contents...)
}

// Feed changes what a feed holds, until the next Restart or SetPolicies. The loop takes it in at its next step.
func (c *Cluster) Feed(update loop.Fed) { c.loop.Feed(update) }

// deliverToFeeds plays the watch of each feed that reads the changed object's kind.
func (c *Cluster) deliverToFeeds(ch change) {
	object := cmp.Or(ch.after, ch.before)
	for _, f := range c.feeds {
		if !feed.Reads(f, feed.KindOf(object)) {
			continue
		}
		update := feed.NewChange(f)
		if ch.after == nil {
			update.Delete(feed.KeyOf(metaOf(object)))
		} else if update.Observe(object) != nil {
			continue // a feed that fails keeps its last values
		}
		c.loop.Feed(update.Update())
	}
}

// owner returns the stored object that a reference names, as the loop takes it, or nil.
func (w writer) owner(namespace string, ref metav1.OwnerReference) runtime.Object {
	for _, f := range w.feeds {
		if f.Objects == nil || f.Objects.Kind != ref.Kind {
			continue
		}
		kind := CustomKind(f.Objects.APIVersion, ref.Kind)
		object := cmp.Or(w.Lookup(kind, namespace, ref.Name), w.Lookup(kind, metav1.NamespaceNone, ref.Name))
		update := feed.NewChange(f)
		if object == nil || update.Observe(object) != nil {
			continue
		}
		if found := update.Update().Owners[feed.KeyOf(metaOf(object))]; found != nil && found.UID == ref.UID {
			return found
		}
	}
	return w.Lookup(ref.Kind, namespace, ref.Name)
}

// CustomKind is the name by which Lookup, Deliver and Lagging know the kind of an *unstructured.Unstructured.
// Only feeds see such objects.
func CustomKind(apiVersion, kind string) string { return apiVersion + "/" + kind }
