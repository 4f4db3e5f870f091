package manifest

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
)

func TestPodLevelDefaultsFollowTheRelease(t *testing.T) {
	const limitRange = `{apiVersion: v1, kind: LimitRange, metadata: {name: l},
  spec: {limits: [{type: Container, default: {cpu: 2}, defaultRequest: {cpu: 1}}]}}`
	for _, c := range []struct{ kubelet, written, want string }{
		{"v1.36.0", `{limits: {cpu: 4}}`, `{limits: {cpu: 4}, requests: {cpu: 4}}`},
		{"v1.37.0", `{limits: {cpu: 4}}`, `{limits: {cpu: 4}, requests: {cpu: 1}}`},
		{"v1.36.0", `{requests: {memory: 1Gi}}`, `{requests: {memory: 1Gi}}`},
		{"v1.37.0", `{requests: {memory: 1Gi}}`, `{limits: {cpu: 2}, requests: {cpu: 1, memory: 1Gi}}`},
		{"v1.37.0", `{requests: {cpu: 3}}`, `{limits: {cpu: 3}, requests: {cpu: 3}}`},
	} {
		result := load(t, limitRange,
			`{apiVersion: v1, kind: Node, metadata: {name: a}, status: {nodeInfo: {kubeletVersion: `+c.kubelet+`}}}`,
			`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c}], resources: `+c.written+`}}`)
		wantYAML(t, only[*corev1.Pod](t, result).Spec.Resources, c.want)
	}
}

func TestPodGroupsOfOtherVersionsAndProjects(t *testing.T) {
	group := func(apiVersion, name string) string {
		return `{apiVersion: ` + apiVersion + `, kind: PodGroup, metadata: {name: ` + name + `},
  spec: {schedulingPolicy: {gang: {minCount: 3}}}}`
	}
	result := load(t, group("scheduling.k8s.io/v1alpha3", "read"), group("scheduling.k8s.io/v1alpha2", "old"),
		group("scheduling.volcano.sh/v1beta1", "foreign"))
	wantEqual(t, only[*schedulingv1beta1.PodGroup](t, result).Spec.SchedulingPolicy.Gang.MinCount, 3)
	for _, skipped := range []string{"v1alpha2", "volcano"} {
		if !strings.Contains(strings.Join(result.Warnings, "\n"), skipped) {
			t.Errorf("no warning names %s: %q", skipped, result.Warnings)
		}
	}
}

func TestDaemonSetsCompareTaintValues(t *testing.T) {
	node := func(name, value string) string {
		return `{apiVersion: v1, kind: Node, metadata: {name: ` + name + `},
  spec: {taints: [{key: sla, value: "` + value + `", effect: NoSchedule}]}}`
	}
	result := load(t, node("good", "950"), node("poor", "800"), `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: d},
  spec: {selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}},
    spec: {containers: [{name: c}], tolerations: [{key: sla, operator: Gt, value: "900"}]}}}}`)
	required := only[*corev1.Pod](t, result).Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	wantEqual(t, required.NodeSelectorTerms[0].MatchFields[0].Values, []string{"good"})
}
