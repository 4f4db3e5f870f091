package memcluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestAPodThatArrivesBeforeItsFedOwnerWaitsForIt(t *testing.T) {
	const apiVersion, kind = "ml.example.com/v1", "Training"
	bundle, err := evaluator.Load(t.Context(), evaluator.Source{Name: "test", Files: []evaluator.File{
		{Name: "paused.rego", Data: []byte("package scheduler.paused\n\ndeny contains \"paused\" if input.owners[0].spec.paused")},
		{Name: "test.feed.yaml", Data: []byte("trainings: {objects: {apiVersion: " + apiVersion + ", kind: " + kind + "}}")},
	}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	set, err := evaluator.Link([]*evaluator.Bundle{bundle}, nil)
	if err != nil {
		t.Fatal(err)
	}
	c := New(Options{Policies: set, InstantSteps: true}, clustertest.Node("n", ""))
	c.Lagging = func(lagging string) bool { return lagging == CustomKind(apiVersion, kind) }
	pod := clustertest.Pod("p", "", "")
	pod.OwnerReferences = clustertest.Controller(apiVersion, kind, "llm")
	c.Set(pod, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "spec": map[string]any{"paused": true},
		"metadata": map[string]any{"namespace": pod.Namespace, "name": "llm", "uid": "llm"},
	}})
	if err := c.Settle(t.Context()); err != nil {
		t.Fatal(err)
	}
	got := Get[*corev1.Pod](c, pod.Namespace, pod.Name)
	if got.Spec.NodeName != "" || len(got.Status.Conditions) == 0 || !strings.Contains(got.Status.Conditions[0].Message, "paused") {
		t.Errorf("the pod is on %q, with the conditions %v", got.Spec.NodeName, got.Status.Conditions)
	}
}
