package autoscale

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

// Cleaned names the objects that Clean has deleted, and the nodes that it has unmarked.
type Cleaned struct{ Placeholders, ConfigMaps, Nodes []string }

// Clean removes all that the scheduler of this name has left for autoscalers: its placeholders and remembered
// pools in a namespace, and its marks. It goes on after an error.
func Clean(ctx context.Context, client kubernetes.Interface, name, namespace string) (cleaned Cleaned, _ error) {
	core := client.CoreV1()
	var deleted corev1.PodList // the typed client drops this answer
	podsErr := core.RESTClient().Delete().Namespace(namespace).Resource("pods").
		Param("labelSelector", RequestLabel+"="+name).Do(ctx).Into(&deleted)
	for _, pod := range deleted.Items {
		cleaned.Placeholders = append(cleaned.Placeholders, pod.Name)
	}
	seenErr := core.ConfigMaps(namespace).Delete(ctx, seenName(name), metav1.DeleteOptions{})
	if seenErr == nil {
		cleaned.ConfigMaps = []string{seenName(name)}
	}
	errs := []error{podsErr, ignoreNotFound(seenErr)}

	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return cleaned, errors.Join(append(errs, err)...)
	}
	for _, listed := range nodes.Items {
		if patch := Unmark(&listed, name); patch.Annotations == nil && patch.Labels == nil {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			node, err := core.Nodes().Get(ctx, listed.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return patchNode(ctx, client, node, Unmark(node, name))
		})
		if errs = append(errs, ignoreNotFound(err)); err == nil {
			cleaned.Nodes = append(cleaned.Nodes, listed.Name)
		}
	}
	return cleaned, errors.Join(errs...)
}
