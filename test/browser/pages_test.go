package browser

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

const hostile = `</title></script><img src=/stolen onerror="document.title='x'"><script>document.title='x'</script>&lt;`

// rules refuse the nodes that have a reason, and score the others by a label.
const rules = `package scheduler.rules

deny contains input.node.metadata.labels.reason if input.node.metadata.labels.reason

score := to_number(input.node.metadata.labels.score)
`

func node(name string, labels map[string]string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4"), "pods": resource.MustParse("10")}},
	}
}

func world(t *testing.T, podName string, nodes ...runtime.Object) (simulate.World, *corev1.Pod) {
	t.Helper()
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Source{Name: "test", Files: []evaluator.File{{Name: "rules.rego", Data: []byte(rules)}}})
	if err != nil {
		t.Fatal(err)
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: podName}, Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}},
	}}}
	return simulate.World{Objects: append(nodes, pod), Policies: set}, pod
}

func explanation(t *testing.T, w simulate.World, pod *corev1.Pod) []byte {
	t.Helper()
	var page bytes.Buffer
	if err := report.Explanation(&page, report.Options{Format: report.HTML}, w.Explain(t.Context(), pod), ""); err != nil {
		t.Fatal(err)
	}
	return page.Bytes()
}

func TestHostileTextStaysText(t *testing.T) {
	w, pod := world(t, hostile, node(hostile, map[string]string{"score": "90"}), node("b\u202e", map[string]string{"reason": hostile}))
	result, err := w.Simulate(t.Context(), simulate.Questions{Samples: 1, Candidate: w.Policies, Replicas: &simulate.Replicas{Of: pod, Count: 1}})
	if err != nil {
		t.Fatal(err)
	}
	var simulation bytes.Buffer
	if err := report.Simulation(&simulation, report.Options{Format: report.HTML, Candidate: hostile}, result); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		title, scheme string
		page          []byte
	}{{"Pod default/" + hostile, "light", explanation(t, w, pod)}, {"Simulation", "dark", simulation.Bytes()}} {
		v := open(t, test.page, test.scheme, "")
		if v.Title != test.title || v.Scripts != 1 || slices.Contains(v.Tags, "img") {
			t.Errorf("title %q, %d scripts, tags %v", v.Title, v.Scripts, v.Tags)
		}
		want := [][]string{{hostile, "★ 90 winner", "90 raw 90"}, {`b\u202e`, "denied", "✕ " + hostile}}
		if !slices.EqualFunc(v.Rows, want, slices.Equal) {
			t.Errorf("the heat map is %q, want %q", v.Rows, want)
		}
		if !strings.Contains(v.Text, "0% → 25%") {
			t.Errorf("the utilisation is missing from %q", v.Text)
		}
	}
}

func TestFiveThousandNodesCanBeSearched(t *testing.T) {
	var nodes []runtime.Object
	for i := range 5000 {
		labels := map[string]string{"score": fmt.Sprint(i % 101)}
		if i >= 2500 {
			labels["reason"] = fmt.Sprint("a reason of its own, number ", i)
		}
		nodes = append(nodes, node(fmt.Sprintf("node-%04d", i), labels))
	}
	w, pod := world(t, "web", nodes...)
	page := explanation(t, w, pod)
	// One node is inside a group, and the other far down the table.
	for scheme, name := range map[string]string{"light": "node-2020", "dark": "node-4999"} {
		v := open(t, page, scheme, name)
		if len(v.Rows) != 25 || v.AfterMore != 100 || v.Rows[0][1] != "★ 100 winner" {
			t.Errorf("%d rows, then %d: %q", len(v.Rows), v.AfterMore, v.Rows)
		}
		if len(v.Found) != 1 || !strings.Contains(v.Found[0], name) {
			t.Errorf("a search for %s finds %q", name, v.Found)
		}
	}
}

func TestComparisonLeadsWithTotals(t *testing.T) {
	score := map[string]string{"score": "1"}
	w, pod := world(t, "web", node("a", score), node("b", score))
	bare := pod.DeepCopy()
	bare.Name = hostile
	bare.Spec.NodeName = "b"
	w.Objects = append(w.Objects, bare)
	frozen := evaluator.File{Name: "frozen.rego", Data: []byte("package scheduler.frozen\ndeny contains \"frozen\"")}
	candidate, err := evaluator.Compile(t.Context(), nil, evaluator.Source{Name: "test", Files: []evaluator.File{frozen}})
	if err != nil {
		t.Fatal(err)
	}
	result, err := w.Simulate(t.Context(), simulate.Questions{Samples: 1, Candidate: candidate, Moves: simulate.Moves{Drain: []string{"b"}}})
	if err != nil {
		t.Fatal(err)
	}
	var page bytes.Buffer
	if err := report.Simulation(&page, report.Options{Format: report.HTML}, result); err != nil {
		t.Fatal(err)
	}
	v := open(t, page.Bytes(), "dark", "")
	want := []string{
		"Totals Present Candidate Change",
		"Pods placed 1 0 -1", "Pods pending 0 1 +1", "Pods evicted 0 0 0", "Pods lost 1 1 0", "Nodes in use 1 0 -1",
	}
	if !slices.Equal(v.Totals, want) {
		t.Errorf("the page starts with %q, want %q", v.Totals, want)
	}
	if !strings.Contains(v.Text, hostile) || slices.Contains(v.Tags, "img") {
		t.Errorf("the lost pod is not shown as text in %q", v.Text)
	}
}
