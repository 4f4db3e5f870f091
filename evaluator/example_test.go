package evaluator_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func Example() {
	ctx := context.Background()
	set, err := evaluator.Compile(ctx, nil, evaluator.Source{Name: "mine", Files: []evaluator.File{{
		Name: "spot.rego",
		Data: []byte(`package scheduler.spot
			deny contains "node(s) were spot nodes" if input.node.metadata.labels.pool == "spot"`),
	}}})
	if err != nil {
		log.Fatal(err)
	}
	e := evaluator.New(evaluator.NewCluster(
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "cheap", Labels: map[string]string{"pool": "spot"}}},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "steady"}},
	), evaluator.Options{})
	e.Use(set)
	fmt.Println(e.Decide(ctx, &corev1.Pod{}).Node)
	// Output: steady
}

func ExampleEvaluator_Recheck() {
	ctx := context.Background()
	profiles := []evaluator.Profile{{Name: "mine", Settings: map[string]evaluator.Settings{
		"resources": {Mode: evaluator.ModeDisabled}, // the nodes here offer nothing
	}}}
	set, err := evaluator.Compile(ctx, profiles, evaluator.Builtin())
	if err != nil {
		log.Fatal(err)
	}
	cluster := evaluator.NewCluster()
	e := evaluator.New(cluster, evaluator.Options{})
	e.Use(set)

	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}
	refused := e.Decide(ctx, pod)
	fmt.Println(refused.Message)

	cluster.Set(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new"}})
	if e.Recheck(ctx, refused.Wait) {
		placed := e.Decide(ctx, pod)
		cluster.Reserve(pod, placed.Node, placed.Reservation) // so that later decisions count the pod
		fmt.Println(placed.Node)
	}
	// Output:
	// no nodes available to schedule pods
	// new
}
