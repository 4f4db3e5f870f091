package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const (
	indent    = "   "
	waitLimit = 90 * time.Second
)

func heading(text string) { fmt.Printf("\n%s\n\n", text) }

// show prints indented lines.
func show(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Println(strings.TrimRight(indent+line, " "))
	}
}

func showTable(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, indent+strings.Join(row, "\t"))
	}
	return table.Flush()
}

func (d *demo) showNodes(ctx context.Context) error {
	nodes, err := d.cp.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	rows := [][]string{{"NODE", "CPU", "TAINTS", "LABELS"}}
	for _, node := range nodes.Items {
		var taints []string
		for _, taint := range node.Spec.Taints {
			taints = append(taints, taint.ToString())
		}
		labels := metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: node.Labels})
		rows = append(rows, []string{node.Name, node.Status.Allocatable.Cpu().String(), orDash(strings.Join(taints, ",")), labels})
	}
	return showTable(rows)
}

// showPlacement waits until every pod is bound or refused, and says why the refused ones wait.
func (d *demo) showPlacement(ctx context.Context) error {
	pods, err := d.waitForPods(ctx, func(pod corev1.Pod) bool { return bound(pod) || refusal(pod) != "" })
	if err != nil {
		return err
	}
	if err := showPods(pods); err != nil {
		return err
	}
	waiting := slices.DeleteFunc(pods, bound)
	if len(waiting) == 0 {
		return errors.New("every pod was bound, but one should have had to wait")
	}
	for _, pod := range waiting {
		show("\n" + pod.Name + " waits:")
		show(strings.NewReplacer("available: ", "available:\n"+indent, ", ", ",\n"+indent, ". ", ".\n").Replace(refusal(pod)))
	}
	return nil
}

// showRecovery waits until every pod is bound.
func (d *demo) showRecovery(ctx context.Context, edited time.Time) error {
	pods, err := d.waitForPods(ctx, bound)
	if err != nil {
		return err
	}
	elapsed := time.Since(edited)
	if err := showPods(pods); err != nil {
		return err
	}
	show(fmt.Sprintf("\nEvery pod has a node, %.1f s after the edit and without a restart.", elapsed.Seconds()))
	return nil
}

func (d *demo) waitForPods(ctx context.Context, done func(corev1.Pod) bool) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	err := controlplane.Eventually(ctx, waitLimit, func(ctx context.Context) error {
		list, err := d.cp.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("list pods: %w", err)
		}
		pods = list.Items
		for _, pod := range pods {
			if !done(pod) {
				return fmt.Errorf("pod %s still waits (%q); the scheduler's log:\n%s", pod.Name, refusal(pod), d.scheduler.Log())
			}
		}
		return nil
	}, d.scheduler)
	return pods, err
}

func showPods(pods []corev1.Pod) error {
	rows := [][]string{{"POD", "OWNER", "CPU", "NODE"}}
	for _, pod := range pods {
		owner, node := "", pod.Spec.NodeName
		if ref := metav1.GetControllerOf(&pod); ref != nil {
			owner = ref.Kind + "/" + ref.Name
		}
		if node == "" {
			node = "(waiting)"
		}
		rows = append(rows, []string{pod.Name, orDash(owner), pod.Spec.Containers[0].Resources.Requests.Cpu().String(), node})
	}
	return showTable(rows)
}

func bound(pod corev1.Pod) bool { return pod.Spec.NodeName != "" }

// refusal returns the scheduler's reason for leaving a pod pending, if it has given one.
func refusal(pod corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return condition.Message
		}
	}
	return ""
}

func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}
