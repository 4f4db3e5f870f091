package manifest

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestWorkloadsThatAServerRefuses(t *testing.T) {
	stored := func(document string) string {
		return strings.Replace(document, "{name: w}", `{name: w, resourceVersion: "1"}`, 1) + "\n---\n"
	}
	limits := func(surge, unavailable string) string {
		return fmt.Sprintf("rollingUpdate: {maxSurge: %s, maxUnavailable: %s}", surge, unavailable)
	}
	disk := func(size string) string {
		return workloadOf("StatefulSet", "volumeClaimTemplates: [{metadata: {name: d}, spec: {resources: {requests: {storage: "+size+"}}}}]")
	}
	set := workloadOf("StatefulSet", "serviceName: a")
	updated := func(strategy string) string { return workloadOf("StatefulSet", "updateStrategy: {"+strategy+"}") }
	defaulted := stored(updated("type: RollingUpdate, rollingUpdate: {partition: 0}"))
	partitioned := stored(updated("type: RollingUpdate, rollingUpdate: {partition: 2}"))
	driver := runningPod(`labels: {jobset.sigs.k8s.io/jobset-name: w, jobset.sigs.k8s.io/replicatedjob-name: driver, ` +
		`jobset.sigs.k8s.io/global-replicas: "3"}, ownerReferences: [{kind: Job, name: w-driver-0}]`)
	jobSet := func(old, changed string) string {
		return driver + "\n---\n" + customOf("JobSet", "", strings.Replace(twoJobs, old, changed, 1))
	}
	spread := func(action string) string {
		return "{kind: Pod, metadata: {name: p}, spec: {containers: [{name: c}], " +
			"topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: " + action + "}]}}"
	}
	for text, want := range map[string]string{
		workloadOf("Deployment", "selector: {matchLabels: {app: other}}"):            "does not match the labels",
		workloadOf("Deployment", "strategy: {type: Canary}"):                         `unknown strategy "Canary"`,
		workloadOf("Deployment", "strategy: {type: Recreate, "+limits("1", "1")+"}"): "takes no rollingUpdate",
		workloadOf("Deployment", "strategy: {"+limits("0%", "0")+"}"):                "are both 0",
		workloadOf("Deployment", "strategy: {"+limits("1", "0")+"}"):                 "",
		workloadOf("DaemonSet", "updateStrategy: {"+limits("1", "1")+"}"):            "exactly one",
		workloadOf("DaemonSet", "updateStrategy: {type: OnDelete}"):                  "",
		stored(set) + set: "",
		stored(set) + workloadOf("StatefulSet", "serviceName: b"):                                "cannot be changed",
		stored(set) + workloadOf("StatefulSet", "serviceName: a, podManagementPolicy: Parallel"): "cannot be changed",
		stored(disk("1Gi")) + disk("1024Mi"):                                                     "",
		stored(disk("1Gi")) + disk("2Gi"):                                                        "cannot be changed",
		jobSet("", ""):                                                                           "",
		jobSet("replicas: 2", "replicas: 3"):                                                     "cannot be changed",
		jobSet("name: driver", "name: chief"):                                                    "cannot be changed",

		workloadOf("Deployment", "strategy: {"+limits("200%", "100%")+"}"):   "",
		workloadOf("Deployment", "strategy: {"+limits("1", "101%")+"}"):      "at most 100%",
		workloadOf("DaemonSet", "updateStrategy: {"+limits("200%", "0")+"}"): "at most 100%",
		spread("ScheduleAnyway"): "",
		spread("DoNotSchedul"):   "whenUnsatisfiable must be",

		updated("type: OnDelete"):                                  "",
		updated("type: OnDelete, rollingUpdate: {partition: 1}"):   "takes no rollingUpdate",
		defaulted + updated("type: OnDelete"):                      "rollingUpdate: null",
		defaulted + updated("type: OnDelete, rollingUpdate: null"): "",
		partitioned + updated("type: OnDelete"):                    "",
	} {
		got := ""
		for _, omission := range load(t, text).LeftOut {
			got += omission.Reason + ": " + omission.Message
		}
		if (got == "") != (want == "") || !strings.Contains(got, want) || strings.HasPrefix(got, "refused") != (want != "") {
			t.Errorf("got %q, want %q for\n%s", got, want, text)
		}
	}
}

func TestOnlyALiveClusterShowsThatAClassIsMissing(t *testing.T) {
	for _, field := range []string{"priorityClassName", "runtimeClassName"} {
		for live, want := range map[bool]int{false: 0, true: 1} {
			pod := `{kind: Pod, metadata: {name: p}, spec: {` + field + `: typo, containers: [{name: c}]}}` +
				"\n---\n{kind: Namespace, metadata: {name: default}}"
			result, err := Options{Stdin: strings.NewReader(pod), WholeCluster: live}.Load([]string{Stdin})
			if err != nil {
				t.Fatal(err)
			}
			wantEqual(t, len(result.LeftOut), want)
		}
	}
}

func TestOnlyALiveClusterShowsThatANamespaceIsMissing(t *testing.T) {
	deployment := strings.Replace(workloadOf("Deployment", "replicas: 2"), "{name: w}", "{name: w, namespace: shop}", 1)
	shop := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	for name, tc := range map[string]struct {
		options Options
		more    string
		refused int
	}{
		"files alone":    {Options{}, "", 0},
		"nowhere":        {Options{WholeCluster: true}, "", 1},
		"in the cluster": {Options{WholeCluster: true, Live: []runtime.Object{shop}}, "", 0},
		"in the files":   {Options{WholeCluster: true}, "\n---\n{kind: Namespace, metadata: {name: shop}}", 0},
	} {
		tc.options.Stdin = strings.NewReader(deployment + tc.more)
		result, err := tc.options.Load([]string{Stdin})
		if err != nil {
			t.Fatal(err)
		}
		if strings.Count(fmt.Sprint(result.LeftOut), `Namespace "shop" does not exist`) != tc.refused {
			t.Errorf("%s: got %v, want %d refused", name, result.LeftOut, tc.refused)
		}
	}
}

func TestARunningJobGetsThePodsOfAHigherParallelism(t *testing.T) {
	job := func(parallelism string) string {
		return workloadOf("Job", "completionMode: Indexed, completions: 9, parallelism: "+parallelism)
	}
	running := runningPod(`annotations: {batch.kubernetes.io/job-completion-index: "1"}, ownerReferences: [{kind: Job, name: w}]`)
	for parallelism, want := range map[string]string{"1": "", "3": "02"} {
		text := strings.Join([]string{job("1"), running, job(parallelism)}, "\n---\n")
		result, err := Options{Stdin: strings.NewReader(text), Rollouts: true}.Load([]string{Stdin})
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, pod := range all[*corev1.Pod](result) {
			if pod.Spec.NodeName == "" {
				got += pod.Annotations["batch.kubernetes.io/job-completion-index"]
			}
		}
		wantEqual(t, got, want)
	}
}
