package simulate

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhatARuleReadsAndTheInputLacks(t *testing.T) {
	replica := podsOn("a", "ReplicaSet", asking("1"), "")
	const (
		namespace  = `{kind: Namespace, metadata: {name: default}}`
		freeze     = `{apiVersion: example.com/v1, kind: Freeze, metadata: {name: b}}`
		definition = `{kind: CustomResourceDefinition, metadata: {name: d}, spec: {group: example.com, names: {kind: Freeze}}}`
		byKind     = `input.owners[_].kind == "CronJob"`
		byLabel    = `input.owners[_].labels.tier == "db"`
		byFeed     = `data.freezes[input.node.metadata.name]`
		selecting  = `, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: ` +
			`[{topologyKey: host, labelSelector: {}, namespaceSelector: {matchLabels: {team: x}}}]}}`
	)
	scheduled := strings.Replace(podsOn("a", "Job", asking("1"), ""), "Job, name: web", "Job, name: web-29000000", 1)
	for name, tc := range map[string]struct {
		condition string
		documents []string
		want      string
	}{
		"labels of a namespace":     {`input.pod_namespace.metadata.labels.pci`, []string{replica}, MissingNamespace},
		"which is there":            {`input.pod_namespace.metadata.labels.pci`, []string{replica, namespace}, ""},
		"only its name":             {`input.pod_namespace.metadata.name == "x"`, []string{replica}, ""},
		"a pod selects namespaces":  {`false`, []string{podsOn("a", "ReplicaSet", asking("1")+selecting, "")}, MissingNamespace},
		"kinds above a ReplicaSet":  {byKind, []string{replica}, MissingOwner},
		"kinds above a Deployment":  {byKind, []string{replicaSetOf("Deployment", "a", asking("1"))}, ""},
		"labels of that Deployment": {byLabel, []string{replicaSetOf("Deployment", "a", asking("1"))}, MissingOwner},
		"all owners are there":      {byLabel, []string{deployed("a", asking("1"))}, ""},
		"an owner that is not fed":  {byLabel, []string{podsOn("a", "Cluster", asking("1"), "")}, ""},
		"owners of neighbours":      {`input.neighbors[_].owners[_].labels.x`, []string{replica}, MissingOwner},
		"the shipped rules":         {`false`, []string{replica}, ""},
		"and a CronJob's pod":       {`false`, []string{scheduled}, MissingOwner},
		"a feed":                    {byFeed, []string{replica}, MissingFeed},
		"with an object":            {byFeed, []string{replica, freeze}, ""},
		"with its definition":       {byFeed, []string{replica, definition}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := fromFiles(t, map[string]string{
				"own.rego":    "package scheduler.own\n\ndeny contains \"no\" if " + tc.condition + "\n",
				"f.feed.yaml": "freezes: {objects: {apiVersion: example.com/v1, kind: Freeze}}",
			}, append(tc.documents, nodesOf("ab"))...)
			audit, err := w.Audit(t.Context(), AuditScope{})
			if err != nil {
				t.Fatal(err)
			}
			repacked, err := w.Simulate(t.Context(), Questions{Moves: Moves{Repack: true}})
			if err != nil {
				t.Fatal(err)
			}
			got := ""
			for _, omission := range audit.LeftOut {
				got += omission.Reason
			}
			if got != tc.want || audit.Incomplete() != (got != "") || repacked.Incomplete() != (got != "") {
				t.Errorf("audit leaves out %v, and simulate %v; want %q", audit.LeftOut, repacked.LeftOut, tc.want)
			}
		})
	}
}

func TestARuleForSomeNamespacesNeedsThem(t *testing.T) {
	w := fromFiles(t, map[string]string{
		"own.rego":      "package scheduler.own\n\ndeny contains \"no\" if input.node.metadata.labels.closed\n",
		"settings.yaml": "settings: {own: {namespace_selector: {matchLabels: {pci: audited}}}}",
	}, deployed("a", asking("1")), nodesOf("ab"))
	var pods []*corev1.Pod
	for _, object := range w.Objects {
		if pod, isPod := object.(*corev1.Pod); isPod {
			pods = append(pods, pod)
		}
	}
	missing := w.missingReads(w.Policies, pods, func(string) bool { return true })
	if len(missing) != 1 || missing[0].Reason != MissingNamespace {
		t.Errorf("got %+v", missing)
	}
}
