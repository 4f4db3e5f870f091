package memcluster

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
)

// The verbs of autoscale.Writer.
const (
	CreatePlaceholder Verb = "CreatePlaceholder"
	DeletePlaceholder Verb = "DeletePlaceholder"
	PatchNode         Verb = "PatchNode"
	Remember          Verb = "Remember"
)

// autoscaleWriter implements autoscale.Writer.
type autoscaleWriter struct{ writer }

// connectAutoscaler gives the loop's options for an autoscaler, if it has any, this cluster to write to.
func (c *Cluster) connectAutoscaler() {
	if given := c.opts.Loop.Autoscaler; given != nil {
		c.opts.Loop.Autoscaler = new(*given)
		c.opts.Loop.Autoscaler.Writer = autoscaleWriter{writer{c}}
		if c.opts.Market != nil {
			c.market = newMarket(c)
			c.opts.Loop.Autoscaler.Market = c.market
		}
	}
}

func (w autoscaleWriter) CreatePlaceholder(pod *corev1.Pod, done func(error)) {
	w.submit(CreatePlaceholder, pod.Namespace, done, func() error {
		w.Set(pod)
		return nil
	})
}

func (w autoscaleWriter) DeletePlaceholder(pod *corev1.Pod, done func(error)) {
	w.submit(DeletePlaceholder, pod.Namespace, done, func() error {
		w.Delete(pod)
		return nil
	})
}

func (w autoscaleWriter) PatchNode(node *corev1.Node, patch autoscale.NodePatch, done func(error)) {
	w.submit(PatchNode, "", done, func() error {
		stored := current(w.Cluster, node)
		if stored == nil || stored.ResourceVersion != node.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("nodes"), node.Name, errConflict)
		}
		stored = shallowCopy(stored)
		stored.Labels, stored.Annotations = patched(stored.Labels, patch.Labels),
			patched(stored.Annotations, patch.Annotations)
		w.Set(stored)
		return nil
	})
}

func patched(values map[string]string, patch map[string]*string) map[string]string {
	result := map[string]string{}
	maps.Copy(result, values)
	for key, value := range patch {
		if delete(result, key); value != nil {
			result[key] = *value
		}
	}
	return result
}

func (w autoscaleWriter) Remember(seen []autoscale.Seen, done func(error)) {
	w.submit(Remember, "", done, func() error {
		w.opts.Loop.Autoscaler.Seen = seen // for the loop after a Restart
		return nil
	})
}
