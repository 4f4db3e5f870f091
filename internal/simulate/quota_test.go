package simulate

import (
	"fmt"
	"strings"
	"testing"
)

func quotaOf(hard string) string {
	return `{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {` + hard + `}}}`
}

func TestQuota(t *testing.T) {
	one := asking("1")
	next := strings.Replace(one, "image: app", "image: next", 1)
	const noSurge = "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"
	const overCPU = "exceeded quota: q, requested: cpu=1, used: cpu=2, limited: cpu=2"
	two, running := quotaOf("cpu: 2"), deployed("ab", one)
	pod := func(metadata, spec string) string {
		return `{kind: Pod, metadata: {name: p, ` + metadata + `}, spec: {` + spec + `}}`
	}
	const disk = `spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	const disks = `volumeClaimTemplates: [{metadata: {name: d}, ` + disk + `}]`
	const scratch = `, volumes: [{name: v, ephemeral: {volumeClaimTemplate: {` + disk + `}}}]`
	const scratchOfWeb = `{kind: PersistentVolumeClaim, metadata: {name: web-0-v, ownerReferences: [{kind: Pod, name: web-0}]}, ` + disk + `}`
	stored := func(object string) string {
		return strings.Replace(object, "metadata: {", `metadata: {resourceVersion: "1", `, 1)
	}
	cronJob := func(name, podSpec string) string {
		return `{kind: CronJob, metadata: {name: ` + name + `}, spec: {jobTemplate: {spec: {template: {spec: {` + podSpec + `}}}}}}`
	}
	full := stored(strings.Replace(two, "spec:", "status: {used: {cpu: 2}}, spec:", 1))
	podless := stored(workload("Deployment", one, "replicas: 2"))
	finished := stored(strings.Replace(workload("Job", one, ""), "spec:", `status: {conditions: [{type: Complete, status: "True"}]}, spec:`, 1))
	drain := Questions{Moves: Moves{Drain: []string{"a"}}}
	for name, tc := range map[string]struct {
		documents []string
		questions Questions
		placed    int
		refusal   string // empty if all is well
	}{
		"a new workload":                       {documents: []string{two, workload("Deployment", one, "replicas: 3")}, placed: 2, refusal: overCPU},
		"of another namespace":                 {documents: []string{quotaOf("pods: 0"), pod("namespace: other", one)}, placed: 1},
		"an open limit":                        {documents: []string{quotaOf("limits.cpu: 9"), pod("", one)}, refusal: "must specify limits.cpu for: c"},
		"a stored pod":                         {documents: []string{two, running, pod(`resourceVersion: "1"`, one)}, placed: 1},
		"written again":                        {documents: []string{two, running, pod(`resourceVersion: "1"`, one), pod("", one)}, placed: 1},
		"a terminating pod":                    {documents: []string{quotaOf("cpu: 1"), terminatingCache, pod("", one)}, placed: 1},
		"pods that the export lacks":           {documents: []string{full, pod("", one)}, refusal: overCPU},
		"under a quota that is written again":  {documents: []string{full, two, pod("", one)}, refusal: overCPU},
		"a finished Job that is written again": {documents: []string{full, finished, workload("Job", one, "")}},
		"a workload without its pods":          {documents: []string{full, podless}, placed: 2},
		"and that grows":                       {documents: []string{full, podless, workload("Deployment", one, "replicas: 3")}, placed: 2, refusal: overCPU},
		"from nothing": {
			documents: []string{full, stored(workload("Deployment", one, "replicas: 0")), workload("Deployment", one, "replicas: 1")}, refusal: overCPU,
		},
		"an exported CronJob":   {documents: []string{two, running, stored(cronJob("x", one))}, placed: 1},
		"applied again":         {documents: []string{two, running, stored(cronJob("x", one)), cronJob("x", one)}, placed: 1},
		"with another template": {documents: []string{two, running, stored(cronJob("x", one)), cronJob("x", next)}, refusal: overCPU},
		"runs and a surge take turns": {
			documents: []string{quotaOf("cpu: 3"), running, cronJob("x", one), cronJob("z", one), workload("Deployment", next, "")}, placed: 4,
		},
		"a surge":     {documents: []string{two, running, workload("Deployment", next, "")}, refusal: overCPU},
		"room for it": {documents: []string{quotaOf("cpu: 3"), running, workload("Deployment", next, "")}, placed: 2},
		"no surge":    {documents: []string{two, running, workload("Deployment", next, noSurge)}, placed: 2},
		"larger pods": {
			documents: []string{quotaOf("cpu: 3"), running, workload("Deployment", asking("2"), noSurge)}, placed: 1, refusal: "requested: cpu=2",
		},
		"room from a workload that shrinks": {documents: []string{two, running, pod("", one), workload("Deployment", one, "replicas: 1")}, placed: 1},
		"a StatefulSet's claims": {
			documents: []string{quotaOf("requests.storage: 1Gi"), workload("StatefulSet", one, "replicas: 2, "+disks)},
			placed:    1, refusal: "requested: requests.storage=1Gi",
		},
		"a claim that goes with its pod": {
			documents: []string{quotaOf("requests.storage: 1Gi"), scratchOfWeb, deployed("a", one+scratch), workload("Deployment", next+scratch, noSurge)},
			placed:    1,
		},
		"a drain": {documents: []string{two, running}, questions: drain, placed: 1},
		"a repack of pods older than the quota": {
			documents: []string{quotaOf("cpu: 1, limits.cpu: 9"), running}, questions: Questions{Moves: Moves{Repack: true}}, placed: 2,
		},
		"which keep their share": {
			documents: []string{two, running, pod("", one)}, questions: Questions{Moves: Moves{Repack: true}}, placed: 2, refusal: overCPU,
		},
		"a drain under a lowered quota": {documents: []string{two, deployed("abb", one)}, questions: drain, refusal: overCPU},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := fromFiles(t, nil, append(tc.documents, nodesOf("ab"))...).Simulate(t.Context(), tc.questions)
			if err != nil {
				t.Fatal(err)
			}
			messages := ""
			for _, o := range result.Outcomes {
				messages += o.Message
			}
			if result.Summary.Placed != tc.placed || passes(result) != (tc.refusal == "") || !strings.Contains(messages, tc.refusal) {
				t.Errorf("got %+v, %q and %v", result.Summary, messages, result.LeftOut)
			}
		})
	}
}

func TestQuotaBoundsTheCopies(t *testing.T) {
	for _, metadata := range []string{"", `resourceVersion: "1"`} {
		w := fromFiles(t, nil, nodesOf("a"), quotaOf("pods: 3, limits.cpu: 9"),
			`{kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {cpu: 1}}]}}`,
			fmt.Sprintf(`{kind: Pod, metadata: {name: p, %s}, spec: {%s}}`, metadata, asking("1")))
		result, err := w.Simulate(t.Context(), Questions{Replicas: &Replicas{Of: podsOf(w.Objects)[0], Count: 9}})
		if err != nil {
			t.Fatal(err)
		}
		if c := result.Capacity; c.Fit != 3 || !strings.HasPrefix(c.Message, "exceeded quota") {
			t.Errorf("%s: got %+v", metadata, c)
		}
	}
}

func TestMovedPodKeepsItsShareOfAQuota(t *testing.T) {
	rule := map[string]string{"out.rego": "package scheduler.out\nmove contains \"leave\" if input.node.metadata.name == \"a\""}
	pods := strings.ReplaceAll(deployed("ab", asking("1")+", schedulerName: policy-scheduler"),
		"labels: {app: web}, owner", `creationTimestamp: "2020-01-01T00:00:00Z", labels: {app: web}, owner`)
	result, err := fromFiles(t, rule, nodesOf("ab"), quotaOf("limits.cpu: 9"), pods).Simulate(t.Context(), Questions{Moves: Moves{Asked: true}})
	if err != nil {
		t.Fatal(err)
	}
	if len(result.Asked.Moves) != 1 || !passes(result) {
		t.Errorf("got %+v and %+v", result.Asked, result.Summary)
	}
}

func TestSampleOfARefusedPodNamesTheQuota(t *testing.T) {
	w := fromFiles(t, nil, nodesOf("a"), quotaOf("pods: 0"), workload("Deployment", asking("1"), ""))
	result, err := w.Simulate(t.Context(), Questions{Samples: 1})
	if err != nil {
		t.Fatal(err)
	}
	if held := result.Samples[0].Held; !strings.HasPrefix(held, "exceeded quota") {
		t.Errorf("got %q", held)
	}
}
