package evaluator

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestHonorTaintsAgreesWithTheFilter(t *testing.T) {
	const counter = `x:
  order: 1
  counts: {open: "{'honor_taints': true}"}
  deny: [{messageExpression: "'open=' + string(counts.open.nodes)"}]`
	const onlySLA = `package scheduler.taints
deny contains "no" if { input.node.spec.taints[_].key == "sla"; not input.pod.spec.tolerations }`
	tainted := func(name, key, value string, effect corev1.TaintEffect) *corev1.Node {
		node := ct.Node(name, "")
		node.Spec.Taints = []corev1.Taint{{Key: key, Value: value, Effect: effect}}
		return node
	}
	cron := tainted("cron", "policy-scheduler/dedicated", "cronjob", corev1.TaintEffectNoSchedule)
	sla := tainted("sla", "sla", "950", corev1.TaintEffectNoExecute)
	soft := tainted("soft", "spot", "", corev1.TaintEffectPreferNoSchedule)
	settings := func(taints string) []string { return []string{"settings.yaml", "settings: {taints: " + taints + "}"} }
	above900 := []corev1.Toleration{{Key: "sla", Operator: corev1.TolerationOpGt, Value: "900"}}

	for name, test := range map[string]struct {
		files       []string
		apiVersion  string // of the CronJob that owns the pod, if one does
		tolerations []corev1.Toleration
		want        string
	}{
		"no toleration":           {want: "open=2"},
		"its own":                 {tolerations: above900, want: "open=3"},
		"an implied one":          {apiVersion: "batch/v1", want: "open=3"},
		"another group's CronJob": {apiVersion: "example.com/v1", want: "open=2"},
		"implied by settings": {
			files:      settings("{params: {implied_tolerations: {CronJob.example.com: [{operator: Exists}]}}}"),
			apiVersion: "example.com/v1", want: "open=4",
		},
		"the user's filter":    {files: []string{"taints.rego", onlySLA}, want: "open=3"},
		"no filter":            {files: settings("{mode: disabled}"), apiVersion: "batch/v1", want: "open=2"},
		"no filter, tolerated": {files: settings("{mode: audit}"), tolerations: above900, want: "open=3"},
	} {
		set := setOf(t, builtin(t), load(t, source(append(test.files, "x.cel.yaml", counter)...)))
		pod := ct.Pod("pod", "", "")
		pod.Spec.Tolerations = test.tolerations
		if test.apiVersion != "" {
			pod.OwnerReferences = ct.Controller(test.apiVersion, "CronJob", "etl")
		}
		e := evaluatorOf(set, patient, ct.Node("plain", ""), cron, sla, soft)
		if d := e.Decide(t.Context(), pod); !strings.Contains(d.Message, "4 "+test.want) {
			t.Errorf("%s: the message is %q, want %s", name, d.Message, test.want)
		}
	}
}
