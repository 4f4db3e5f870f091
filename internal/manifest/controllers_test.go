package manifest

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func workloadOf(kind, spec string) string {
	return fmt.Sprintf(`{kind: %s, metadata: {name: w}, spec: {%s, %s}}`, kind, template, spec)
}

func runningPod(metadata string) string {
	return `{kind: Pod, metadata: {name: running, ` + metadata + `}, spec: {nodeName: n}}`
}

func jobWithStatus(spec, status string) string {
	return fmt.Sprintf(`{kind: Job, metadata: {name: j}, spec: {%s, %s}, status: {%s}}`, template, spec, status)
}

const (
	selectX    = `selector: {matchLabels: {app: x}}`
	cronJob    = `{kind: CronJob, metadata: {name: w}, spec: {jobTemplate: {spec: {parallelism: 2, ` + template + `}}}}`
	replicaSet = `{kind: ReplicaSet, metadata: {name: rs, ownerReferences: [{kind: Deployment, name: w}]}, spec: {replicas: %d, ` + template + `}}`
)

var expansions = map[string]struct {
	documents []string
	pods      int // that wait for a node
}{
	"one replica by default":    {[]string{workloadOf("Deployment", selectX)}, 1},
	"paused":                    {[]string{workloadOf("Deployment", "paused: true")}, 0},
	"Job of another controller": {[]string{jobWithStatus("managedBy: example.com/other", "")}, 0},
	"scaled to zero":            {[]string{workloadOf("Deployment", "replicas: 0")}, 0},
	"ReplicaSet":                {[]string{workloadOf("ReplicaSet", "replicas: 3")}, 3},
	"ReplicationController":     {[]string{workloadOf("ReplicationController", "replicas: 2")}, 2},
	"StatefulSet":               {[]string{workloadOf("StatefulSet", "replicas: 2, volumeClaimTemplates: [{metadata: {name: d}}]")}, 2},
	"DaemonSet":                 {[]string{workloadOf("DaemonSet", selectX), flowNode}, 1},
	"being deleted":             {[]string{`{kind: Deployment, metadata: {name: w, deletionTimestamp: "2024-01-01T00:00:00Z"}}`}, 0},
	"with its ReplicaSet":       {[]string{fmt.Sprintf(replicaSet, 3), workloadOf("Deployment", "replicas: 3")}, 3},
	"with an old ReplicaSet":    {[]string{fmt.Sprintf(replicaSet, 0), workloadOf("Deployment", "replicas: 3")}, 3},
	"with its pods":             {[]string{runningPod("ownerReferences: [{kind: ReplicaSet, name: rs}]"), fmt.Sprintf(replicaSet, 1), workloadOf("Deployment", selectX)}, 0},
	"pods but no ReplicaSet":    {[]string{workloadOf("Deployment", selectX), runningPod("labels: {pod-template-hash: h}, ownerReferences: [{kind: ReplicaSet, name: w-h, uid: u}]")}, 0},
	"a similar name's pods":     {[]string{workloadOf("Deployment", selectX), runningPod("ownerReferences: [{kind: ReplicaSet, name: w-api-h}]")}, 1},
	"another namespace":         {[]string{workloadOf("ReplicaSet", selectX), runningPod("namespace: other, ownerReferences: [{kind: ReplicaSet, name: w}]")}, 1},
	"adopts an orphan":          {[]string{workloadOf("ReplicaSet", selectX), runningPod("labels: {app: x}")}, 0},
	"adopts no bare pod":        {[]string{workloadOf("Deployment", selectX), runningPod("labels: {app: x}")}, 1},
	"Job":                       {[]string{jobWithStatus("completions: 5", "")}, 1},
	"Job near its end":          {[]string{jobWithStatus("parallelism: 4, completions: 5", "succeeded: 3")}, 2},
	"indexed Job":               {[]string{jobWithStatus("parallelism: 4, completions: 3, completionMode: Indexed", "")}, 3},
	"drained work queue":        {[]string{jobWithStatus("parallelism: 4", "succeeded: 1")}, 0},
	"suspended Job":             {[]string{jobWithStatus("suspend: true", "")}, 0},
	"failed Job":                {[]string{jobWithStatus("parallelism: 1", `conditions: [{type: Failed, status: "True"}]`)}, 0},
	"CronJob":                   {[]string{cronJob}, 2},
	"suspended CronJob":         {[]string{`{kind: CronJob, metadata: {name: w}, spec: {suspend: true}}`}, 0},
	"CronJob with its Job":      {[]string{cronJob, `{kind: Job, metadata: {name: j, ownerReferences: [{kind: CronJob, name: w}]}}`}, 1},
	"CronJob with its pods":     {[]string{cronJob, runningPod("ownerReferences: [{kind: Job, name: w-29000000}]")}, 0},
}

func TestExpansion(t *testing.T) {
	for name, tc := range expansions {
		t.Run(name, func(t *testing.T) {
			waiting := 0
			for _, pod := range all[*corev1.Pod](load(t, tc.documents...)) {
				if pod.Spec.NodeName == "" {
					waiting++
				}
			}
			wantEqual(t, waiting, tc.pods)
		})
	}
}

func wantControlledBy(t *testing.T, chain ...metav1.Object) {
	t.Helper()
	for i, owner := range chain[1:] {
		if !metav1.IsControlledBy(chain[i], owner) {
			t.Errorf("%s is not controlled by %s: %v", chain[i].GetName(), owner.GetName(), chain[i].GetOwnerReferences())
		}
	}
}

func TestDeploymentPodsDescendFromAReplicaSet(t *testing.T) {
	result := load(t, workloadOf("Deployment", selectX))
	pod, set := only[*corev1.Pod](t, result), only[*appsv1.ReplicaSet](t, result)
	wantControlledBy(t, pod, set, only[*appsv1.Deployment](t, result))
	wantEqual(t, set.Name, "w-"+pod.Labels["pod-template-hash"])
	wantEqual(t, set.Spec.Selector.MatchLabels, pod.Labels)
	wantEqual(t, len(pod.Spec.Tolerations), 2) // admission has run
}

func TestCronJobPodsDescendFromAJob(t *testing.T) {
	result := load(t, cronJob)
	pod, job := all[*corev1.Pod](result)[0], only[*batchv1.Job](t, result)
	wantControlledBy(t, pod, job, only[*batchv1.CronJob](t, result))
	wantEqual(t, pod.Labels[batchv1.JobNameLabel], job.Name)
}

func TestOwnersAreFoundByName(t *testing.T) {
	result := load(t,
		runningPod("ownerReferences: [{kind: Job, name: j, uid: exported, controller: true}]"),
		`{kind: Job, metadata: {name: j, ownerReferences: [{kind: CronJob, name: c}]}}`,
		`{kind: CronJob, metadata: {name: c, uid: given}}`)
	wantControlledBy(t, only[*corev1.Pod](t, result), only[*batchv1.Job](t, result), only[*batchv1.CronJob](t, result))
}

func TestStatefulSetPodsGetClaims(t *testing.T) {
	result := load(t,
		workloadOf("StatefulSet", "replicas: 2, ordinals: {start: 4}, volumeClaimTemplates: [{metadata: {name: data}}]"),
		`{kind: PersistentVolumeClaim, metadata: {name: data-w-4}}`, `{kind: StorageClass, metadata: {name: unused}}`)
	wantEqual(t, keys(result), "StatefulSet default/w, Pod default/w-4, PersistentVolumeClaim default/data-w-5, Pod default/w-5, PersistentVolumeClaim default/data-w-4, StorageClass unused")
	wantYAML(t, all[*corev1.Pod](result)[1].Spec.Volumes[0], `{name: data, persistentVolumeClaim: {claimName: data-w-5}}`)
}

func TestDaemonSetPodsArePinnedToEligibleNodes(t *testing.T) {
	node := func(name, pool, taint string) string {
		return fmt.Sprintf(`{kind: Node, metadata: {name: %s, labels: {pool: %s}}, spec: {taints: [%s]}}`, name, pool, taint)
	}
	pod := only[*corev1.Pod](t, load(t,
		`{kind: DaemonSet, metadata: {name: d}, spec: {template: {spec: {nodeSelector: {pool: a}}}}}`,
		node("other-pool", "b", ""),
		node("tainted", "a", "{key: gpu, effect: NoSchedule}"),
		node("cordoned", "a", "{key: node.kubernetes.io/unschedulable, effect: NoSchedule}")))
	wantYAML(t, pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		`nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [cordoned]}]}]`)
	wantEqual(t, len(pod.Spec.Tolerations), 6)
}

func TestIndexedJobSkipsCompletedIndexes(t *testing.T) {
	var indexes []string
	for _, pod := range all[*corev1.Pod](load(t, jobWithStatus("completionMode: Indexed, parallelism: 3, completions: 9", `succeeded: 4, completedIndexes: "0-2,4"`))) {
		indexes = append(indexes, pod.Labels[batchv1.JobCompletionIndexAnnotation])
	}
	wantEqual(t, indexes, []string{"3", "5", "6"})
}

func TestPodsGetClaimsFromTemplates(t *testing.T) {
	result := load(t,
		`{kind: Pod, metadata: {name: p}, spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: t}], volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {}}}]}}`,
		`{kind: ResourceClaimTemplate, metadata: {name: t}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}}`)
	pod, devices, volume := only[*corev1.Pod](t, result), only[*resourcev1.ResourceClaim](t, result), only[*corev1.PersistentVolumeClaim](t, result)
	wantControlledBy(t, devices, pod)
	wantControlledBy(t, volume, pod)
	wantEqual(t, volume.Name, "p-tmp")
	wantEqual(t, *pod.Status.ResourceClaimStatuses[0].ResourceClaimName, devices.Name)
	wantYAML(t, devices.Spec.Devices.Requests[0].Exactly, `{deviceClassName: gpu, allocationMode: ExactCount, count: 1}`)
}
