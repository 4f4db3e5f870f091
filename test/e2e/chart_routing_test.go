package e2e

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const (
	routedNamespace = "shop"
	daemonPod       = `{metadata: {generateName: agent-,
		ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: a, controller: true}]}}`
)

// checkRouting turns routing on, and asks the API server which scheduler each kind of pod gets.
func (in *installation) checkRouting() {
	in.create(`{kind: Namespace, metadata: {name: shop}}`)
	in.kubectl("", "label", "namespace", routedNamespace, "kube-system", installed, "policy-scheduler/route=true")
	in.upgrade("--set", "routing.enabled=true")
	in.expectRouted(routedNamespace, `{metadata: {name: web}}`, true)
	in.checkWhatIsRouted()

	var all []string
	for i := range 300 {
		all = append(all, fmt.Sprint("app-", i))
	}
	half := in.lowerPercent(50, all, all)
	in.checkWorkloadsStayTogether(all[:10], half)
	in.checkRoutingFollowsWebhooks(all[:10], half)
	tenth := in.lowerPercent(10, all, half)
	// Each range is three standard deviations of a fair draw.
	if len(half) < 124 || len(half) > 176 || len(tenth) < 15 || len(tenth) > 45 {
		in.t.Errorf("of %d workloads, %d are routed at 50 percent and %d at 10", len(all), len(half), len(tenth))
	}
	for _, name := range tenth {
		if !slices.Contains(half, name) {
			in.t.Errorf("%s is routed at 10 percent, but not at 50", name)
		}
	}
	if left := in.lowerPercent(0, tenth, tenth); len(left) > 0 {
		in.t.Errorf("%q are routed at 0 percent", left)
	}

	in.upgrade("--set", "routing.percent=100,routing.daemonSets=true")
	in.expectRouted(routedNamespace, daemonPod, true)
	in.expectRouted(routedNamespace, `{metadata: {name: web}}`, true)
}

func (in *installation) checkWhatIsRouted() {
	const plain = `{metadata: {name: web}}`
	for _, namespace := range []string{"default", "kube-system", installed} {
		in.expectRouted(namespace, plain, false)
	}
	for pod, routed := range map[string]bool{
		`{metadata: {generateName: web-}}`:                                                             true,
		`{metadata: {name: web, labels: {policy-scheduler/route: "true"}}}`:                            true,
		`{metadata: {name: web, annotations: {scheduling.k8s.io/group-name: "É 'x"}}}`:                 true,
		`{metadata: {name: web}, spec: {schedulerName: default-scheduler}}`:                            true,
		`{metadata: {name: web, labels: {policy-scheduler/route: "false"}}}`:                           false,
		`{metadata: {name: web}, spec: {nodeName: n1}}`:                                                false,
		`{metadata: {name: web}, spec: {schedulerName: volcano}}`:                                      false,
		`{metadata: {name: web, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: n1}}`: false,
	} {
		in.expectRouted(routedNamespace, pod, routed)
	}
	in.expectRouted(routedNamespace, daemonPod, false)

	// schedulerName cannot change, so the policy must leave an update alone.
	in.create(`{kind: Pod, metadata: {name: old, namespace: shop, labels: {policy-scheduler/route: "false"}},
		spec: {schedulerName: default-scheduler}}`)
	in.kubectl("", "-n", routedNamespace, "label", "pod", "old", "policy-scheduler/route-")
}

// checkWorkloadsStayTogether expects each pod of a workload to go where the bare pod of the workload's name went.
func (in *installation) checkWorkloadsStayTogether(workloads, routed []string) {
	const owned = `{metadata: {%s, ownerReferences: [{apiVersion: v1, kind: Pod, name: bystander, uid: a},
		{apiVersion: apps/v1, kind: %s, name: %s, uid: b, controller: true}]}}`
	var pods []string
	for _, name := range workloads {
		want := slices.Contains(routed, name)
		for _, pod := range []string{
			`{metadata: {name: given, generateName: ` + name + `}}`,
			fmt.Sprintf(owned, "generateName: a-, labels: {pod-template-hash: 5d9c7b6f4}", "ReplicaSet", name+"-5d9c7b6f4"),
			fmt.Sprintf(owned, "generateName: b-, labels: {pod-template-hash: 77f8bd9c5d}", "ReplicaSet", name+"-77f8bd9c5d"),
			fmt.Sprintf(owned, "generateName: r-, labels: {rollouts-pod-template-hash: 6cb88c6bcf}", "ReplicaSet", name+"-6cb88c6bcf"),
			fmt.Sprintf(owned, "generateName: c-", "ReplicaSet", name),
			fmt.Sprintf(owned, "name: db-0", "StatefulSet", name),
			fmt.Sprintf(owned, "name: db-1", "StatefulSet", name),
			fmt.Sprintf(owned, "generateName: d-", "Job", name),
			fmt.Sprintf(owned, "generateName: e-", "Job", name+"-29970720"),
			fmt.Sprintf(owned, "generateName: f-, labels: {policy-scheduler/gang: "+name+"}", "Job", "launcher"),
			fmt.Sprintf(owned, "generateName: g-, labels: {scheduling.x-k8s.io/pod-group: "+name+"}", "Job", "workers"),
			fmt.Sprintf(owned, "generateName: h-, annotations: {scheduling.k8s.io/group-name: "+name+"}", "Job", "servers"),
		} {
			got, err := in.isRouted(in.t.Context(), routedNamespace, pod)
			must(in.t, err)
			if got != want {
				in.t.Errorf("routed is %t for %s, but %t for %s", want, name, got, pod)
			}
			pods = append(pods, pod)
		}
		pods = append(pods, `{metadata: {name: `+name+`}}`, `{metadata: {generateName: `+name+`-}}`,
			`{metadata: {name: odd, annotations: {scheduling.k8s.io/group-name: "É Z'`+name+`"}}}`,
			fmt.Sprintf(owned, `generateName: i-, labels: {policy-scheduler/gang: ""}`, "Job", name+"-123456789"))
	}
	in.checkPercentAgrees(pods)
}

// checkPercentAgrees expects a policy at 50 percent to be enforced for just the pods that are routed at 50 percent.
func (in *installation) checkPercentAgrees(pods []string) {
	source := evaluator.Source{Name: "half", Files: []evaluator.File{
		{Name: "half.cel.yaml", Data: []byte("half: {percent: 50, deny: [{message: closed}]}")},
	}}
	set, err := evaluator.Compile(in.t.Context(), nil, source)
	must(in.t, err)
	judge := evaluator.New(evaluator.NewCluster(clustertest.Node("a", "")), evaluator.Options{})
	judge.Use(set)
	for _, text := range pods {
		pod, err := in.dryRun(in.t.Context(), routedNamespace, text)
		must(in.t, err)
		if enforced := judge.Decide(in.t.Context(), pod).Node == ""; enforced != (pod.Spec.SchedulerName == installed) {
			in.t.Errorf("enforced is %t for %s, which goes to %s", enforced, text, pod.Spec.SchedulerName)
		}
	}
}

// lowerPercent returns which of the bare pods with these names are routed at a lower percentage. before holds those that were.
func (in *installation) lowerPercent(percent int, names, before []string) []string {
	in.t.Helper()
	in.upgrade("--set", fmt.Sprint("routing.percent=", percent))
	// The server takes a moment to adopt a policy. It has done so once a pod that was routed no longer is.
	sample := before[:min(8, len(before))]
	eventually(in.t, func(context.Context) error {
		if len(in.routedAmong(sample)) == len(sample) {
			return fmt.Errorf("%q are still routed at %d percent", sample, percent)
		}
		return nil
	})
	routed := in.routedAmong(names)
	in.t.Logf("%d of %d workloads are routed at %d percent", len(routed), len(names), percent)
	return routed
}

func (in *installation) routedAmong(names []string) (routed []string) {
	in.t.Helper()
	for _, name := range names {
		got, err := in.isRouted(in.t.Context(), routedNamespace, `{metadata: {name: `+name+`}}`)
		must(in.t, err)
		if got {
			routed = append(routed, name)
		}
	}
	return routed
}

func (in *installation) expectRouted(namespace, pod string, want bool) {
	in.t.Helper()
	eventually(in.t, func(ctx context.Context) error {
		got, err := in.isRouted(ctx, namespace, pod)
		if err == nil && got != want {
			return fmt.Errorf("in %s, routed is %t for %s", namespace, got, pod)
		}
		return err
	})
}

func (in *installation) isRouted(ctx context.Context, namespace, text string) (bool, error) {
	created, err := in.dryRun(ctx, namespace, text)
	return err == nil && created.Spec.SchedulerName == installed, err
}

// dryRun returns a pod as it would be stored. It meets the Pod Security level that the scheduler's namespace enforces.
func (in *installation) dryRun(ctx context.Context, namespace, text string) (*corev1.Pod, error) {
	pod := parseAll[corev1.Pod](in.t, []string{text})[0]
	pod.Spec.Containers = []corev1.Container{{Name: "main", Image: "pause", SecurityContext: &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}}}
	return in.Client.CoreV1().Pods(namespace).Create(ctx, &pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}
