package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const (
	retiredNode  = "worker-2"
	retirePolicy = `package scheduler.retire

move contains "the node is being retired" if input.node.metadata.name == "` + retiredNode + `"
`
)

// showMoves adds a policy, and waits until the pods that it objects to have been replaced elsewhere.
func (d *demo) showMoves(ctx context.Context) error {
	path := filepath.Join(d.policyDir, "retire.rego")
	show(path + "\n\n" + retirePolicy)
	if err := os.WriteFile(path, []byte(retirePolicy), 0o600); err != nil {
		return err
	}
	var pods []corev1.Pod
	err := controlplane.Eventually(ctx, waitLimit, func(ctx context.Context) error {
		list, err := d.cp.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("list pods: %w", err)
		}
		pods = list.Items
		for i, pod := range pods {
			if err = errors.Join(err, d.tend(ctx, &pods[i])); !bound(pod) || pod.Spec.NodeName == retiredNode {
				err = errors.Join(err, fmt.Errorf("pod %s has yet to move", pod.Name))
			}
		}
		return err
	}, d.scheduler)
	if err != nil {
		return fmt.Errorf("%w\nthe scheduler's log:\n%s", err, d.scheduler.Log())
	}
	if err := showPods(pods); err != nil {
		return err
	}
	show("\nThe pods left " + retiredNode + " one at a time, each once room was held for its replacement.")
	return nil
}

// tend does for a pod what its kubelet and its ReplicaSet's controller would.
func (d *demo) tend(ctx context.Context, pod *corev1.Pod) error {
	pods := d.cp.Client.CoreV1().Pods(namespace)
	if pod.DeletionTimestamp == nil {
		if !bound(*pod) || pod.Status.Phase == corev1.PodRunning {
			return nil
		}
		const ready = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
		_, err := pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(ready), metav1.PatchOptions{},
			"status")
		return err
	}
	set, err := d.cp.Client.AppsV1().ReplicaSets(namespace).Get(ctx, metav1.GetControllerOf(pod).Name,
		metav1.GetOptions{})
	if err != nil {
		return err
	}
	kind := appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
	replacement := &corev1.Pod{ObjectMeta: childOf(set, kind, string(pod.UID[:5])), Spec: set.Spec.Template.Spec}
	replacement.Labels = set.Spec.Template.Labels
	if err := pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)); err != nil {
		return err
	}
	_, err = pods.Create(ctx, replacement, metav1.CreateOptions{})
	return err
}
