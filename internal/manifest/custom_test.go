package manifest

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

func customOf(kind, annotations, spec string) string {
	apiVersion := inventory.CustomKinds[kind].GroupVersion()
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: w, annotations: {%s}}, spec: {%s}}`, apiVersion, kind, annotations, spec)
}

const (
	twoJobs = `replicatedJobs: [{name: driver, template: {spec: {` + template + `}}}, ` +
		`{name: workers, replicas: 2, template: {spec: {parallelism: 3, completions: 3, ` + template + `}}}]`
	twoGroups = `replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: {spec: {containers: [{name: worker}]}}, ` +
		`leaderTemplate: {spec: {containers: [{name: leader}]}}, subGroupPolicy: {subGroupSize: 1}}`
)

func TestCustomWorkloads(t *testing.T) {
	byReference := customOf("Rollout", "", "replicas: 2, workloadRef: {kind: Deployment, name: w}")
	leader := runningPod(`labels: {leaderworkerset.sigs.k8s.io/name: w}, ownerReferences: [{kind: StatefulSet, name: w}]`)
	for name, tc := range map[string]struct {
		documents     []string
		pods, leftOut int
	}{
		"JobSet":                {[]string{customOf("JobSet", "", twoJobs)}, 7, 0},
		"suspended JobSet":      {[]string{customOf("JobSet", "", twoJobs+", suspend: true")}, 0, 0},
		"JobSet with its Job":   {[]string{customOf("JobSet", "", twoJobs), `{kind: Job, metadata: {name: j, ownerReferences: [{kind: JobSet, name: w}]}}`}, 1, 0},
		"LeaderWorkerSet":       {[]string{customOf("LeaderWorkerSet", "", twoGroups)}, 6, 0},
		"with only some pods":   {[]string{customOf("LeaderWorkerSet", "", twoGroups), leader}, 1, 1},
		"Rollout":               {[]string{customOf("Rollout", "", "replicas: 3, strategy: {canary: {steps: [{pause: {}}]}}, "+template)}, 3, 0},
		"by reference":          {[]string{byReference, workloadOf("Deployment", "replicas: 0")}, 2, 0},
		"to a missing template": {[]string{byReference}, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			result := load(t, tc.documents...)
			wantEqual(t, []int{len(all[*corev1.Pod](result)), len(result.LeftOut)}, []int{tc.pods, tc.leftOut})
			if said := strings.Join(result.Warnings, "\n"); strings.Contains(said, "unknown field") || strings.Contains(said, "skipped") {
				t.Error(said)
			}
		})
	}
}

func TestJobSetPods(t *testing.T) {
	result := load(t, customOf("JobSet", "alpha.jobset.sigs.k8s.io/exclusive-topology: rack", twoJobs))
	pod, job := all[*corev1.Pod](result)[6], all[*batchv1.Job](result)[2]
	wantControlledBy(t, pod, job)
	wantEqual(t, metav1.GetControllerOf(job).APIVersion, "jobset.x-k8s.io/v1alpha2")
	wantEqual(t, pod.Spec.Hostname+"."+pod.Spec.Subdomain, "w-workers-1-2.w")
	wantEqual(t, pod.Labels["jobset.sigs.k8s.io/job-global-index"], "2")
	together := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
	wantEqual(t, together.TopologyKey, "rack")
	wantEqual(t, together.LabelSelector.MatchExpressions[0].Values, []string{job.Labels["jobset.sigs.k8s.io/job-key"]})
}

func TestLeaderWorkerSetPods(t *testing.T) {
	result := load(t, customOf("LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/exclusive-topology: rack", twoGroups))
	var got []string
	pods := all[*corev1.Pod](result)
	for _, pod := range pods {
		label := func(name string) string { return pod.Labels["leaderworkerset.sigs.k8s.io/"+name+"-index"] }
		got = append(got, pod.Name+" "+pod.Spec.Containers[0].Name+" "+label("group")+label("worker")+label("subgroup"))
	}
	wantEqual(t, got, []string{"w-0 leader 000", "w-1 leader 100", "w-0-1 worker 010", "w-0-2 worker 021", "w-1-1 worker 110", "w-1-2 worker 121"})
	sets := all[*appsv1.StatefulSet](result)
	wantControlledBy(t, pods[5], sets[2], pods[1], sets[0])
	wantEqual(t, pods[5].Spec.Affinity, pods[1].Spec.Affinity)
}

func TestFeedsStillReadCustomWorkloads(t *testing.T) {
	taken, err := load(t, customOf("Rollout", "", template)).Take(schema.FromAPIVersionAndKind("argoproj.io/v1alpha1", "Rollout"), false)
	if err != nil || len(taken) != 1 || taken[0].GetNamespace() != "default" {
		t.Errorf("got %v, %v", taken, err)
	}
}

func TestBadCustomWorkloads(t *testing.T) {
	for text, want := range map[string]string{
		customOf("Rollout", "", "replicas: many"):                           "spec.replicas: want a whole number",
		customOf("LeaderWorkerSet", "", "leaderWorkerTemplate: {size: -1}"): "size is -1",
		customOf("JobSet", "", "replicatedJobs: [{replicas: 2000000000}]"):  "replicas is 2000000000",
	} {
		if _, err := loadText(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
