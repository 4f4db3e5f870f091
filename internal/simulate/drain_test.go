package simulate

import (
	"fmt"
	"strings"
	"testing"
)

func budget(name, spec, status string) string {
	return fmt.Sprintf(`{kind: PodDisruptionBudget, metadata: {name: %s}, spec: {selector: {matchLabels: {app: web}}, %s}, status: {%s}}`,
		name, spec, status)
}

func TestDrain(t *testing.T) {
	one := asking("1")
	replicas := func(nodes string) string { return podsOn(nodes, "ReplicaSet", one, "") }
	job := func(spec string) string { return workload("Job", one, "parallelism: 3, "+spec) }
	jobPods := podsOn("aab", "Job", one, "")
	spread := one + `, topologySpreadConstraints: [{maxSkew: 1, topologyKey: host, whenUnsatisfiable: DoNotSchedule, ` +
		`labelSelector: {matchLabels: {app: web}}}]`
	leaving := strings.Replace(podsOn("a", "StatefulSet", asking("5"), ""), "labels:", `deletionTimestamp: "2030-01-01T00:00:00Z", labels:`, 1)
	limitRange := func(item string) string {
		return `{kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, ` + item + `}]}}`
	}
	exported := strings.NewReplacer("labels:", `resourceVersion: "1", labels:`).Replace
	const onEviction = `backoffLimit: 0, podFailurePolicy: {rules: [%s{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}`

	for name, tc := range map[string]struct {
		documents []string
		want      string
		passes    bool
	}{
		"one at a time": {[]string{replicas("aaa"), budget("x", "maxUnavailable: 1", "")}, "3 placed; x slows", true},
		"no disruption": {[]string{replicas("aa"), budget("x", "minAvailable: 2", "")}, "0 placed, 2 stuck; x blocks", false},
		"neither bound": {[]string{replicas("ab"), budget("x", "", "")}, "0 placed, 1 stuck; x blocks", false},
		"two budgets": {
			[]string{replicas("abb"), budget("x", "maxUnavailable: 1", ""), budget("z", "minAvailable: 1", "")},
			"0 placed, 1 stuck; x blocks; z blocks", false,
		},
		"a lone pod that is not ready": {
			[]string{podsOn("a", "ReplicaSet", one, notReady), budget("x", "maxUnavailable: 1", "")}, "0 placed, 1 stuck; x blocks", false,
		},
		"which the budget lets go": {
			[]string{podsOn("a", "ReplicaSet", one, notReady), budget("x", "minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow", "")},
			"1 placed", true,
		},
		"a pod that has not started": {
			[]string{podsOn("a", "ReplicaSet", one, "phase: Pending"), budget("x", "minAvailable: 1", "")}, "1 placed", true,
		},
		"a status that counts pods outside the input": {
			[]string{replicas("aa"), budget("x", "minAvailable: 9", "expectedPods: 10, currentHealthy: 10, desiredHealthy: 9, disruptionsAllowed: 1")},
			"2 placed; x slows", true,
		},
		"the only disruption is never given back": {
			[]string{podsOn("aa", "ReplicaSet", one+", nodeSelector: {host: a}", ""), budget("x", "maxUnavailable: 1", "")},
			"0 placed, 1 pending, 1 stuck; x blocks", false,
		},
		"nor would it be in another order": {
			[]string{podsOn("aa", "ReplicaSet", one+", nodeSelector: {host: a}", ""), replicas("a"), budget("x", "maxUnavailable: 1", "")},
			"1 placed, 1 pending; x blocks", false,
		},
		"a cordoned node is still a domain": {
			[]string{podsOn("aabbcc", "ReplicaSet", spread, ""), budget("x", "maxUnavailable: 1", "")},
			"0 placed, 1 pending, 1 stuck; x blocks", false,
		},
		"until it is deleted":        {[]string{podsOn("abc", "ReplicaSet", spread, "")}, "0 placed, 1 pending; 1 once deleted", false},
		"a terminating stateful pod": {[]string{workload("StatefulSet", asking("5"), ""), leaving}, "0 placed, 1 pending", false},
		"which is scaled away":       {[]string{workload("StatefulSet", asking("5"), "replicas: 0"), leaving}, "0 placed", true},
		"affinity to a terminating pod": {
			[]string{podsOn("a", "ReplicaSet", one+nearCache, ""), terminatingCache}, "0 placed, 1 pending", false,
		},
		"the room of a terminating pod": {[]string{podsOn("aa", "ReplicaSet", asking("4"), ""), terminatingCache}, "2 placed", true},
		"a stateful pod after one that is not ready": {
			[]string{workload("StatefulSet", one, "replicas: 2"), podsOn("ba", "StatefulSet", one, notReady)}, "0 placed, 1 lost", false,
		},
		"or before it": {[]string{workload("StatefulSet", one, "replicas: 2"), podsOn("ab", "StatefulSet", one, notReady)}, "1 placed", true},
		"or in any order": {
			[]string{workload("StatefulSet", one, "replicas: 2, podManagementPolicy: Parallel"), podsOn("ba", "StatefulSet", one, notReady)},
			"1 placed", true,
		},
		"emptyDir": {
			[]string{podsOn("a", "ReplicaSet", one+", volumes: [{name: v, emptyDir: {}}]", "")}, "1 placed; emptyDir of [default/web-0]", true,
		},
		"a LimitRange that came later": {[]string{replicas("a"), limitRange("max: {cpu: 500m}")}, "0 placed, 1 lost", false},
		"whose default a quota needs": {
			[]string{exported(replicas("a")), limitRange("default: {cpu: 1}"), quotaOf("limits.cpu: 1")}, "1 placed", true,
		},
		"whose earlier default it refuses": {
			[]string{exported(strings.Replace(replicas("a"), "labels:",
				`annotations: {kubernetes.io/limit-ranger: "LimitRanger plugin set: cpu, memory request for container c"}, labels:`, 1)),
				limitRange("max: {cpu: 500m}")}, "1 placed", true,
		},
		"a toleration that admission gave": {
			[]string{
				strings.Replace(nodesOf("t"), "status:", "spec: {taints: [{key: k, effect: NoSchedule}]}, status:", 1),
				podsOn("a", "StatefulSet", one+", tolerations: [{key: k, operator: Exists}]", ""),
				workload("StatefulSet", one+", nodeSelector: {host: t}", "updateStrategy: {type: OnDelete}"),
			}, "1 placed", true,
		},
		"a template that waits for a deletion": {
			[]string{podsOn("a", "StatefulSet", one, ""), workload("StatefulSet", asking("64"), "updateStrategy: {type: OnDelete}")},
			"0 placed, 1 pending", false,
		},
		"a Job with retries":      {[]string{jobPods, job("backoffLimit: 2")}, "2 placed", true},
		"a Job with too few":      {[]string{jobPods, job("backoffLimit: 1")}, "0 placed, 3 lost", false},
		"a Job that ignores them": {[]string{jobPods, job(fmt.Sprintf(onEviction, ""))}, "2 placed", true},
		"after a rule on exit codes": {
			[]string{jobPods, job(fmt.Sprintf(onEviction, "{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}, "))},
			"0 placed, 3 lost", false,
		},
		"an index without retries":   {[]string{jobPods, job("backoffLimitPerIndex: 0")}, "0 placed, 2 lost", false},
		"a Job that the input lacks": {[]string{jobPods}, "2 placed", false},
		"maxUnavailable over a Job":  {[]string{jobPods, job(""), budget("x", "maxUnavailable: 2", "")}, "0 placed, 2 stuck; x blocks", false},
	} {
		t.Run(name, func(t *testing.T) {
			w := fromFiles(t, nil, append(tc.documents, nodesOf("abc"))...)
			result, err := w.Simulate(t.Context(), Questions{Moves: Moves{Drain: []string{"a"}}})
			if err != nil {
				t.Fatal(err)
			}
			if got := describeDrain(result); got != tc.want || passes(result) != tc.passes {
				t.Errorf("got %q, passes: %t; want %q, %t\n%+v %v", got, passes(result), tc.want, tc.passes, result.Drain, result.LeftOut)
			}
		})
	}
}

func TestDrainLosesAPodWhosePriorityClassIsGone(t *testing.T) {
	const class = `{kind: PriorityClass, metadata: {name: high}}`
	for _, tc := range []struct {
		more         string
		wholeCluster bool
		want         string
	}{
		{class, true, "1 placed"}, {"", false, "1 placed"}, {"", true, "0 placed, 1 lost"},
		{workload("ReplicaSet", asking("1")+", priorityClassName: high", ""), true, "0 placed, 1 lost"},
		{workload("ReplicaSet", asking("1"), ""), true, "1 placed"}, // the class was the default
	} {
		w := fromFiles(t, nil, nodesOf("ab"), podsOn("a", "ReplicaSet", asking("1")+", priorityClassName: high", ""), tc.more)
		w.Gaps.Any = !tc.wholeCluster
		result, err := w.Simulate(t.Context(), Questions{Moves: Moves{Drain: []string{"a"}}})
		if err != nil {
			t.Fatal(err)
		}
		if got := describeDrain(result); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func describeDrain(r *Result) string {
	text := fmt.Sprintf("%d placed", r.Summary.Placed)
	note := func(format string, count int) {
		if count > 0 {
			text += fmt.Sprintf(format, count)
		}
	}
	note(", %d pending", r.Summary.Pending)
	note(", %d lost", r.Summary.Lost)
	note(", %d stuck", r.Summary.Stuck)
	note("; %d once deleted", r.Drain.PlacedOnceDeleted)
	for _, b := range r.Drain.Budgets {
		text += "; " + b.Name + map[bool]string{true: " blocks", false: " slows"}[b.Blocks]
	}
	if len(r.Drain.EmptyDir) > 0 {
		text += fmt.Sprint("; emptyDir of ", r.Drain.EmptyDir)
	}
	return text
}

func TestDrainCanHangUnderTheCandidateAlone(t *testing.T) {
	documents := []string{nodesOf("ab"), podsOn("aa", "ReplicaSet", asking("1"), ""), budget("x", "maxUnavailable: 1", "")}
	closed := map[string]string{"closed.rego": "package scheduler.closed\n\ndeny contains \"closed\" if input.node.metadata.name == \"b\"\n"}
	q := Questions{Moves: Moves{Drain: []string{"a"}}, Candidate: fromFiles(t, closed, documents...).Policies}
	result, err := fromFiles(t, nil, documents...).Simulate(t.Context(), q)
	if err != nil {
		t.Fatal(err)
	}
	if result.Summary.Stuck != 0 || !result.DrainHangs() || !result.Comparison.Differs() {
		t.Errorf("present: %+v; candidate: %+v", result.Summary, result.Comparison.Summary)
	}
}
