package simulate

import (
	"fmt"
	"strings"
	"testing"
)

// deployed returns a Deployment, its ReplicaSet and its pods, as they run.
func deployed(nodes, podSpec string) string {
	replicas := fmt.Sprint("replicas: ", len(nodes))
	stored := strings.Replace(workload("Deployment", podSpec, replicas), "name: web}", `name: web, resourceVersion: "1"}`, 1)
	return stored + "\n---\n" + replicaSetOf("Deployment", nodes, podSpec)
}

func replicaSetOf(kind, nodes, podSpec string) string {
	set := workload("ReplicaSet", podSpec, fmt.Sprint("replicas: ", len(nodes)))
	set = strings.Replace(set, "name: web}", "name: web, ownerReferences: [{kind: "+kind+", name: web}]}", 1)
	return set + "\n---\n" + podsOn(nodes, "ReplicaSet", podSpec, "")
}

// groupSet returns the LeaderWorkerSet web, whose groups are of two pods. more is a part of its spec.
func groupSet(podSpec, more string) string {
	return `{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: web}, ` +
		`spec: {leaderWorkerTemplate: {size: 2, workerTemplate: {spec: {` + podSpec + `}}}, ` + more + `}}`
}

func groupLimits(limits string) string {
	return "rolloutStrategy: {rollingUpdateConfiguration: {" + limits + "}}"
}

// groupsOn returns what runs of groupSet: the StatefulSet of its leaders, and a group on each node that a letter names.
func groupsOn(nodes, podSpec string) string {
	leaders := strings.Replace(workload("StatefulSet", podSpec, fmt.Sprint("replicas: ", len(nodes))),
		"name: web}", `name: web, resourceVersion: "1", ownerReferences: [{kind: LeaderWorkerSet, name: web}]}`, 1)
	documents := []string{leaders}
	for group, node := range nodes {
		const pod = `{kind: Pod, metadata: {name: %s, labels: {%[2]sname: web, %[2]sgroup-index: "%d", %[2]sworker-index: "%[4]d"}, ` +
			`ownerReferences: [{kind: StatefulSet, name: %s}]}, spec: {nodeName: %c, %s}}`
		const prefix = "leaderworkerset.sigs.k8s.io/"
		leader := fmt.Sprint("web-", group)
		documents = append(documents,
			fmt.Sprintf(pod, leader, prefix, group, 0, "web", node, podSpec), fmt.Sprintf(pod, leader+"-1", prefix, group, 1, leader, node, podSpec))
	}
	return strings.Join(documents, "\n---\n")
}

func TestRollout(t *testing.T) {
	one, two, three, huge := asking("1"), asking("2"), asking("3"), asking("64")
	next := func(spec string) string { return strings.Replace(spec, "image: app", "image: next", 1) }
	rolling := func(surge, unavailable string) string {
		return fmt.Sprintf("rollingUpdate: {maxSurge: %s, maxUnavailable: %s}", surge, unavailable)
	}
	argo := func(podSpec, more string) string {
		return strings.Replace(workload("Rollout", podSpec, more), "{", "{apiVersion: argoproj.io/v1alpha1, ", 1)
	}
	apart := one + `, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: ` +
		`[{topologyKey: host, labelSelector: {matchLabels: {app: web}}}]}}`
	const disk = `{kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}`
	onDisk := three + `, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`
	const scratch = `, volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce]}}}}]`
	const gpus = `{kind: DeviceClass, metadata: {name: gpu}}
---
{kind: ResourceSlice, metadata: {name: a}, spec: {driver: d, nodeName: a, pool: {name: a, resourceSliceCount: 1}, devices: [{name: g}]}}
---
{kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}}
---
{kind: ResourceClaim, metadata: {name: held}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}},
 status: {allocation: {devices: {results: [{request: r, driver: d, pool: a, device: g}]}}}}`
	onGPU := deployed("a", one+", resourceClaims: [{name: g, resourceClaimName: held}]")
	wantsGPU := one + ", resourceClaims: [{name: g, resourceClaimTemplateName: gpu}]"
	tainted := func(effect string) string {
		return strings.Replace(nodesOf("t"), "status:", "spec: {taints: [{key: k, effect: "+effect+"}]}, status:", 1)
	}
	spelledOut := strings.Replace(one, "image: app", "image: app, imagePullPolicy: Always", 1) + ", dnsPolicy: ClusterFirst"

	for name, tc := range map[string]struct {
		documents []string
		want      string // empty for no rollout
	}{
		"unchanged but for defaults": {[]string{deployed("ab", spelledOut), workload("Deployment", asking("1000m"), "")}, ""},
		"more CPU":                   {[]string{deployed("ab", one), workload("Deployment", two, "")}, "2 of 2 ready, 0 old"},
		"too much": {
			[]string{deployed("ab", one), workload("Deployment", huge, "")}, "0 of 2 ready, 2 old, 1 pending: finds no node",
		},
		"written before the export": {
			[]string{workload("Deployment", huge, ""), deployed("ab", one)}, "0 of 2 ready, 2 old, 1 pending: finds no node",
		},
		"too much, known from the ReplicaSet": {
			[]string{replicaSetOf("Deployment", "aabb", one), workload("Deployment", huge, "replicas: 4")},
			"0 of 4 ready, 3 old, 2 pending: finds no node",
		},
		"room for the first only": {
			[]string{deployed("aab", one), workload("Deployment", three, "")}, "2 of 3 ready, 1 old, 1 pending: finds no node",
		},
		"no room for the surge": {
			[]string{deployed("ab", three), workload("Deployment", next(three), "")}, "0 of 2 ready, 2 old, 1 pending: finds no node",
		},
		"unavailability makes room": {
			[]string{deployed("ab", three), workload("Deployment", next(three), "strategy: {"+rolling("0", "1")+"}")}, "2 of 2 ready, 0 old",
		},
		"so does Recreate": {
			[]string{deployed("ab", three), workload("Deployment", next(three), "strategy: {type: Recreate}")}, "2 of 2 ready, 0 old",
		},
		"one on each node already": {
			[]string{deployed("ab", apart), workload("Deployment", next(apart), "")}, "0 of 2 ready, 2 old, 1 pending: finds no node",
		},
		"a disk that the old pod holds": {
			[]string{disk, deployed("a", onDisk), workload("Deployment", next(onDisk), "")},
			"0 of 1 ready, 1 old: is not ready: the volume of claim data is attached to a for web-0",
		},
		"a device that the old pod holds": {
			[]string{gpus, onGPU, workload("Deployment", wantsGPU, "")}, "0 of 1 ready, 1 old, 1 pending: finds no node",
		},
		"and gives back": {[]string{gpus, onGPU, workload("Deployment", wantsGPU, "strategy: {type: Recreate}")}, "1 of 1 ready, 0 old"},
		"paused":         {[]string{deployed("ab", one), workload("Deployment", huge, "paused: true")}, ""},
		"scaled up":      {[]string{deployed("ab", two), workload("Deployment", two, "replicas: 5")}, "2 of 3 ready, 0 old, 1 pending: finds no node"},
		"scaled down, for another pod": {
			[]string{deployed("ab", three), workload("Deployment", three, "replicas: 1"), `{kind: Pod, metadata: {name: p}, spec: {` + three + `}}`},
			"0 of 0 ready, 0 old",
		},
		"pinned to a node": {[]string{deployed("ab", one), workload("Deployment", one+", nodeName: a", "")}, "2 of 2 ready, 0 old"},
		"that does not exist": {
			[]string{deployed("ab", one), workload("Deployment", one+", nodeName: gone", "")},
			"0 of 2 ready, 2 old, 1 pending: cannot start: node gone does not exist",
		},
		"that holds only one": {
			[]string{deployed("bb", one), workload("Deployment", three+", nodeName: a", "strategy: {type: Recreate}")},
			"1 of 2 ready, 0 old, 1 pending: cannot start: the kubelet of a refuses it: Insufficient cpu",
		},
		"that has room once the old pods are gone": {
			[]string{deployed("aa", two), workload("Deployment", two+", nodeName: a", "strategy: {"+rolling("1", "1")+"}")},
			"2 of 2 ready, 0 old",
		},
		"that is closed to schedulers only": {
			[]string{tainted("NoSchedule"), deployed("a", one), workload("Deployment", one+", nodeName: t", "")}, "1 of 1 ready, 0 old",
		},
		"that is closed to all": {
			[]string{tainted("NoExecute"), deployed("a", one), workload("Deployment", one+", nodeName: t", "")},
			"0 of 1 ready, 1 old, 1 pending: cannot start: the kubelet of t refuses it: untolerated taint k:NoExecute",
		},
		"beside a terminating pod": {
			[]string{deployed("a", one), terminatingCache, workload("Deployment", one+nearCache, "")},
			"0 of 1 ready, 1 old, 1 pending: finds no node",
		},
		"StatefulSet": {
			[]string{podsOn("ab", "StatefulSet", three+scratch, ""), workload("StatefulSet", asking("4")+scratch, "replicas: 2")},
			"2 of 2 ready, 0 old",
		},
		"StatefulSet, too much": {
			[]string{podsOn("ab", "StatefulSet", one, ""), workload("StatefulSet", huge, "replicas: 2")},
			"0 of 2 ready, 1 old, 1 pending: finds no node",
		},
		"StatefulSet with a partition": {
			[]string{podsOn("aab", "StatefulSet", two, ""), workload("StatefulSet", three, "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}")},
			"1 of 1 ready, 0 old",
		},
		"StatefulSet with a broken pod": {
			[]string{podsOn("a", "StatefulSet", one, notReady), workload("StatefulSet", two, "")}, "0 of 1 ready, 1 old: is not ready",
		},
		"which parallel management replaces": {
			[]string{podsOn("a", "StatefulSet", one, notReady), workload("StatefulSet", two, "podManagementPolicy: Parallel")},
			"1 of 1 ready, 0 old",
		},
		"StatefulSet that grows by one pod at a time": {
			[]string{podsOn("a", "StatefulSet", three, ""), workload("StatefulSet", three, "replicas: 1"), workload("StatefulSet", three, "replicas: 4")},
			"1 of 3 ready, 0 old, 1 pending: finds no node",
		},
		"and not past a broken pod": {
			[]string{podsOn("a", "StatefulSet", one, notReady), workload("StatefulSet", one, "replicas: 1"), workload("StatefulSet", one, "replicas: 2")},
			"0 of 1 ready, 0 old: is not ready",
		},
		"StatefulSet on delete": {
			[]string{podsOn("a", "StatefulSet", one, ""), workload("StatefulSet", huge, "updateStrategy: {type: OnDelete}")}, "0 of 0 ready, 0 old",
		},
		"DaemonSet": {[]string{podsOn("ab", "DaemonSet", two, ""), workload("DaemonSet", three, "")}, "2 of 2 ready, 0 old"},
		"DaemonSet, too much": {
			[]string{podsOn("ab", "DaemonSet", two, ""), workload("DaemonSet", huge, "")}, "0 of 2 ready, 1 old, 1 pending: finds no node",
		},
		"DaemonSet with a surge": {
			[]string{podsOn("ab", "DaemonSet", one, ""), workload("DaemonSet", three, "updateStrategy: {"+rolling("1", "0")+"}")},
			"2 of 2 ready, 0 old",
		},
		"and no room for it": {
			[]string{podsOn("ab", "DaemonSet", two, ""), workload("DaemonSet", three, "updateStrategy: {"+rolling("1", "0")+"}")},
			"0 of 2 ready, 2 old, 1 pending: finds no node",
		},
		"DaemonSet on fewer nodes": {
			[]string{podsOn("ab", "DaemonSet", one, ""), workload("DaemonSet", one+", nodeSelector: {host: a}", "")}, "1 of 1 ready, 0 old",
		},
		"Argo canary": {
			[]string{replicaSetOf("Rollout", "aabb", two), argo(next(two), "replicas: 4, strategy: {canary: {}}")}, "4 of 4 ready, 0 old",
		},
		"Argo scaled up": {
			[]string{replicaSetOf("Rollout", "ab", two), argo(two, "replicas: 5")}, "2 of 3 ready, 0 old, 1 pending: finds no node",
		},
		"Argo with no replicas keeps its own": {[]string{replicaSetOf("Rollout", "ab", one), argo(two, "")}, "2 of 2 ready, 0 old"},
		"LeaderWorkerSet, unchanged":          {[]string{groupsOn("ab", two), groupSet(two, "")}, ""},
		"LeaderWorkerSet":                     {[]string{groupsOn("ab", one), groupSet(two, "")}, "4 of 4 ready, 0 old"},
		"LeaderWorkerSet, too much": {
			[]string{groupsOn("ab", one), groupSet(huge, "")}, "0 of 4 ready, 2 old, 2 pending: finds no node",
		},
		"LeaderWorkerSet with a partition": {[]string{groupsOn("ab", one), groupSet(two, groupLimits("partition: 1"))}, "2 of 2 ready, 0 old"},
		"LeaderWorkerSet with a surge": {
			[]string{groupsOn("ab", one), groupSet(next(one), groupLimits("maxSurge: 1, maxUnavailable: 0"))}, "4 of 4 ready, 0 old",
		},
		"and no room for that group": {
			[]string{groupsOn("ab", two), groupSet(next(two), groupLimits("maxSurge: 1, maxUnavailable: 0"))},
			"0 of 4 ready, 4 old, 2 pending: finds no node",
		},
		"LeaderWorkerSet scaled up": {
			[]string{groupsOn("ab", two), groupSet(two, "replicas: 3")}, "0 of 2 ready, 0 old, 2 pending: finds no node",
		},
		"Argo blue-green": {
			[]string{replicaSetOf("Rollout", "aabb", two), argo(next(two), "replicas: 4, strategy: {blueGreen: {}}")},
			"0 of 4 ready, 4 old, 4 pending: finds no node",
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := fromFiles(t, nil, append(tc.documents, nodesOf("ab"))...).Simulate(t.Context(), Questions{})
			if err != nil {
				t.Fatal(err)
			}
			if got := describeRollout(result); got != tc.want || passes(result) == strings.Contains(tc.want, ":") {
				t.Errorf("got %q, want %q; passes: %t\n%v", got, tc.want, passes(result), result.LeftOut)
			}
		})
	}
}

func describeRollout(result *Result) (text string) {
	for _, r := range result.Rollouts {
		text += fmt.Sprintf("%d of %d ready, %d old", r.Ready, r.New, r.Old)
		if result.Summary.Pending > 0 {
			text += fmt.Sprintf(", %d pending", result.Summary.Pending)
		}
		if _, why, _ := strings.Cut(r.Message, ", which "); r.Stalls {
			text += ": " + why
		}
	}
	return text
}

func TestRolloutDuringADrain(t *testing.T) {
	w := fromFiles(t, nil, nodesOf("abc"), deployed("aab", asking("1")), workload("Deployment", asking("2"), ""), budget("x", "maxUnavailable: 1", ""))
	result, err := w.Simulate(t.Context(), Questions{Moves: Moves{Drain: []string{"a"}}})
	if err != nil {
		t.Fatal(err)
	}
	if got := describeRollout(result); got != "3 of 3 ready, 0 old" || result.Summary.Placed != 3 || !passes(result) {
		t.Errorf("got %q and %+v", got, result.Summary)
	}
}

func TestUnknownSchedulers(t *testing.T) {
	one := asking("1")
	running := deployed("a", one+", schedulerName: running")
	for name, want := range map[string]int{"typo": 1, "profile": 0, "running": 0, "default-scheduler": 0} {
		changed := fromFiles(t, nil, nodesOf("a"), running, workload("Deployment", asking("2")+", schedulerName: "+name, ""))
		added := fromFiles(t, nil, nodesOf("a"), running, `{kind: Pod, metadata: {name: p}, spec: {schedulerName: `+name+`, `+one+`}}`)
		if got := added.UnknownSchedulers(nil); len(got) > 0 {
			t.Errorf("%s: got %q for a new pod without a cluster", name, got)
		}
		added.Gaps.Any = false
		for _, w := range []World{changed, added} {
			if got := w.UnknownSchedulers([]string{"profile"}); len(got) != want {
				t.Errorf("%s: got %q, want %d warnings", name, got, want)
			}
		}
	}
}

func TestGangThatItsControllerNeverCompletes(t *testing.T) {
	inGang := func(least, document string) string {
		metadata := `metadata: {labels: {app: web, policy-scheduler/gang: g}, annotations: {policy-scheduler/gang-min: "` + least + `"}}, `
		return strings.NewReplacer("metadata: {labels: {app: web}}, ", metadata, "workerTemplate: {", "workerTemplate: {"+metadata).Replace(document)
	}
	one := asking("1")
	jobSet := func(second, more string) string {
		job := `template: {spec: {template: {metadata: {labels: {app: web}}, spec: {` + one + `}}}}`
		return `{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: web}, ` +
			`spec: {replicatedJobs: [{name: first, ` + job + `}, {name: second, ` + job + `, ` + second + `}], ` + more + `}}`
	}
	for name, tc := range map[string]struct {
		document string
		stalls   bool
	}{
		"an ordered StatefulSet":    {inGang("2", workload("StatefulSet", one, "replicas: 2")), true},
		"whose first pod is enough": {inGang("1", workload("StatefulSet", one, "replicas: 2")), false},
		"a parallel StatefulSet":    {inGang("2", workload("StatefulSet", one, "replicas: 2, podManagementPolicy: Parallel")), false},
		"a LeaderWorkerSet":         {inGang("2", groupSet(one, "")), false},
		"whose leader starts first": {inGang("2", groupSet(one, "startupPolicy: LeaderReady")), true},
		"a JobSet":                  {inGang("2", jobSet("", "")), false},
		"whose Jobs start in order": {inGang("2", jobSet("", "startupPolicy: {startupPolicyOrder: InOrder}")), true},
		"or depend on one another":  {inGang("2", jobSet("dependsOn: [{name: first, status: Ready}]", "")), true},
	} {
		result, err := fromFiles(t, nil, nodesOf("a"), tc.document).Simulate(t.Context(), Questions{})
		if err != nil {
			t.Fatal(err)
		}
		if result.RolloutStalls() != tc.stalls || passes(result) == tc.stalls {
			t.Errorf("%s: got %+v, %+v and %v", name, result.Rollouts, result.Summary, result.LeftOut)
		}
	}
}

// Each workload holds both nodes, so another pod fits only if the change ends a pod.
func TestChangeThatGivesRoomBack(t *testing.T) {
	three := asking("3")
	const asArgo = "{apiVersion: argoproj.io/v1alpha1, "
	job := func(more string) string { return workload("Job", three, "parallelism: "+more) }
	running := job("2") + "\n---\n" + podsOn("ab", "Job", three, "")
	runOf := func(kind string) string {
		return strings.Replace(running, "name: web}, spec: {selector", "name: web, ownerReferences: [{kind: "+kind+", name: web}]}, spec: {selector", 1)
	}
	cronJob := func(policy string) string {
		return `{kind: CronJob, metadata: {name: web}, spec: {concurrencyPolicy: ` + policy + `, jobTemplate: {spec: {template: {spec: {` + asking("4") + `}}}}}}`
	}
	for name, tc := range map[string]struct {
		before, after string
		fits          bool
	}{
		"the same Job":             {running, job("2"), false},
		"less parallelism":         {running, job("1"), true},
		"a suspended Job":          {running, job("2, suspend: true"), true},
		"a suspended JobSet":       {runOf("JobSet"), jobSetOf(three, "suspend: true"), true},
		"a CronJob's parallel run": {runOf("CronJob"), cronJob("Allow"), false},
		"its next run":             {runOf("CronJob"), cronJob("Forbid"), true},
		"no next run":              {runOf("CronJob"), cronJob("Forbid, suspend: true"), false},
		"a smaller Argo Rollout":   {replicaSetOf("Rollout", "ab", three), strings.Replace(workload("Rollout", three, "replicas: 1"), "{", asArgo, 1), true},
	} {
		w := fromFiles(t, nil, nodesOf("ab"), tc.before, tc.after, `{kind: Pod, metadata: {name: p}, spec: {`+three+`}}`)
		result, err := w.Simulate(t.Context(), Questions{})
		if err != nil {
			t.Fatal(err)
		}
		if passes(result) != tc.fits || len(result.LeftOut) > 0 {
			t.Errorf("%s: got %+v and %v", name, result.Summary, result.LeftOut)
		}
	}
}

// jobSetOf returns the JobSet web, which has the one Job web-part-0. more is a part of its spec.
func jobSetOf(podSpec, more string) string {
	return `{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: web}, ` +
		`spec: {replicatedJobs: [{name: part, template: {spec: {template: {spec: {` + podSpec + `}}}}}], ` + more + `}}`
}

func TestChangeToACustomWorkloadIsNoticed(t *testing.T) {
	one, huge := asking("1"), asking("64")
	tainted := strings.ReplaceAll(nodesOf("ab"), "status:", "spec: {taints: [{key: k, effect: NoSchedule}]}, status:")
	tolerant := one + ", tolerations: [{key: k, operator: Exists}]"
	suspended := strings.Replace(workload("Job", tolerant, "suspend: true"),
		"name: web}", `name: web-part-0, resourceVersion: "1", ownerReferences: [{kind: JobSet, name: web}]}`, 1)
	referred := func(podSpec string) string { return workload("Deployment", podSpec, "replicas: 0") }
	byReference := replicaSetOf("Rollout", "ab", tolerant) + "\n---\n" + referred(tolerant)
	for name, tc := range map[string]struct {
		before, after string
		passes        bool
		placed        int
	}{
		"an unchanged LeaderWorkerSet":    {groupsOn("ab", tolerant), groupSet(tolerant, ""), true, 0},
		"that loses a toleration":         {groupsOn("ab", tolerant), groupSet(one, ""), false, 0},
		"that gains a claim":              {groupsOn("ab", tolerant), groupSet(tolerant+", resourceClaims: [{name: g, resourceClaimName: none}]", ""), false, 0},
		"a JobSet that stays suspended":   {suspended, jobSetOf(huge, "suspend: true"), true, 0},
		"that is resumed":                 {suspended, jobSetOf(tolerant, ""), true, 1},
		"and does not fit":                {suspended, jobSetOf(one, ""), false, 0},
		"the template of an Argo Rollout": {byReference, referred(tolerant), true, 0},
		"changed without the Rollout":     {byReference, referred(huge), false, 0},
	} {
		result, err := fromFiles(t, nil, tainted, tc.before, tc.after).Simulate(t.Context(), Questions{})
		if err != nil {
			t.Fatal(err)
		}
		if passes(result) != tc.passes || result.Summary.Placed != tc.placed {
			t.Errorf("%s: got %+v and %v", name, result.Summary, result.LeftOut)
		}
	}
}

func TestWorkloadIsMadeAgainWhileItsEarlierPodsStop(t *testing.T) {
	for _, kind := range []string{"StatefulSet", "ReplicaSet", "Job"} {
		stopping := strings.Replace(podsOn("a", kind, asking("1"), ""), "labels:", `deletionTimestamp: "2030-01-01T00:00:00Z", labels:`, 1)
		for cpu, fits := range map[string]bool{"3": true, "64": false} {
			result, err := fromFiles(t, nil, nodesOf("a"), stopping, workload(kind, asking(cpu), "")).Simulate(t.Context(), Questions{})
			if err != nil {
				t.Fatal(err)
			}
			if passes(result) != fits || len(result.Outcomes) != 1 {
				t.Errorf("%s with %s CPUs: got %+v", kind, cpu, result.Summary)
			}
		}
	}
}
