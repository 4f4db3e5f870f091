package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

func folderWith(t *testing.T, content string) (dir, path string) {
	t.Helper()
	dir = t.TempDir()
	path = filepath.Join(dir, "file.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir, path
}

func TestOtherFilesAreSkippedOnlyInAFolder(t *testing.T) {
	for name, content := range map[string]string{
		"array":               `[{"name": "apps"}, {"name": "batch"}]`,
		"items with no kind":  `{"metadata": {}, "items": [{"metadata": {"name": "a"}, "spec": {}}]}`,
		"schema":              `{"type": "array", "items": {"type": "string"}}`,
		"chart":               "apiVersion: v2\nname: shop",
		"values with a kind":  "kind: DaemonSet\nreplicas: 2",
		"values with a label": "metadata: {team: shop}",
		"scalar":              "some notes",
		"JSON with comments":  "{\n\t// strict\n\t\"strict\": true,\n}",
		"broken YAML":         "a: [1, 2",
		"binary":              "\x89PNG\x00\xff\xfe",
	} {
		t.Run(name, func(t *testing.T) {
			dir, path := folderWith(t, content)
			result, err := Load([]string{dir}, nil)
			if err != nil {
				t.Fatal(err)
			}
			if len(result.Warnings) != 1 || !strings.HasPrefix(result.Warnings[0], path+": ") {
				t.Fatalf("warnings = %q, want one that names the file", result.Warnings)
			}
			wantEqual(t, result.LeftOut, []inventory.Omission{{Reason: inventory.NotAManifest, Message: result.Warnings[0]}})
			if _, err := Load([]string{path}, nil); err == nil {
				t.Error("no error when the file itself is named")
			}
		})
	}
}

func TestBrokenManifestsInAFolderAreErrors(t *testing.T) {
	for name, content := range map[string]string{
		"no kind":           "apiVersion: v1\nmetadata: {name: p}",
		"no type at all":    "metadata: {name: p}\nspec: {containers: []}",
		"no name":           "apiVersion: v1\nkind: Pod",
		"bad field":         "{kind: Pod, metadata: {name: p}, spec: {priority: high}}",
		"bad syntax":        "apiVersion: v1\nkind: Pod\nmetadata: {name: p",
		"cut short":         `{"apiVersion": "v1", "items": [{"meta`,
		"list with no kind": `{"items": [{"kind": "Pod", "metadata": {"name": "p"}}]}`,
		"item with no kind": `{"kind": "List", "items": [{"metadata": {"name": "p"}}]}`,
		"template":          "kind: Pod\nmetadata:\n  {{- include \"meta\" . }}\n  name: p",
		"not UTF-8":         "# caf\xe9\nkind: Pod\nmetadata: {name: p}",
	} {
		dir, path := folderWith(t, content)
		if _, err := Load([]string{dir}, nil); err == nil || !strings.HasPrefix(err.Error(), path+": ") {
			t.Errorf("%s: error = %v, want one that names the file", name, err)
		}
	}
}

func TestWhatIsLeftOut(t *testing.T) {
	const rollout = `{apiVersion: example.com/v1, kind: Rollout, metadata: {name: web}, spec: {` + template + `}}`
	const itsPod = `{kind: Pod, metadata: {name: p, ownerReferences: [{kind: Rollout, name: web}]}, spec: {containers: [{name: c}]}}`
	for name, tc := range map[string]struct {
		documents    []string
		reason, text string
	}{
		"template": {[]string{rollout}, inventory.PodTemplate, "Rollout default/web has a pod template (spec.template.spec)"},
		"deep in lists": {
			[]string{`{kind: JobSet, metadata: {name: j}, spec: {jobs: [{}, {template: {spec: {` + template + `}}}]}}`},
			inventory.PodTemplate, "(spec.jobs[1].template.spec.template.spec)",
		},
		"containers with no spec around them": {
			[]string{`{kind: Runner, metadata: {name: r}, spec: {pod: {containers: [{image: app}]}}}`}, inventory.PodTemplate, "(spec.pod)",
		},
		"a known name in another group": {
			[]string{`{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: j}, spec: {tasks: [{` + template + `}]}}`},
			inventory.PodTemplate, "Job default/j",
		},
		"only a Service of it": {
			[]string{rollout, `{kind: Service, metadata: {name: s, ownerReferences: [{kind: Rollout, name: web}]}}`},
			inventory.PodTemplate, "Rollout",
		},
		"some pods of a workload": {
			[]string{
				`{kind: ReplicaSet, metadata: {name: web}, spec: {replicas: 3, ` + template + `}}`,
				strings.Replace(itsPod, "Rollout", "ReplicaSet", 1),
			},
			inventory.NotExpanded, "1 of its 3 pods",
		},
		"earlier version": {
			[]string{`{apiVersion: resource.k8s.io/v1beta1, kind: ResourceClaim, metadata: {name: c}}`}, inventory.UnreadVersion, "v1beta1",
		},
		"its pods are there": {documents: []string{rollout, itsPod}},
		"metrics":            {documents: []string{`{kind: PodMetrics, metadata: {name: p}, containers: [{name: c, usage: {cpu: 1}}]}`}},
		"history":            {documents: []string{`{kind: ControllerRevision, metadata: {name: r}, data: {spec: {` + template + `}}}`}},
		"schema": {
			documents: []string{`{kind: CustomResourceDefinition, metadata: {name: d}, spec: {containers: {type: array}, required: [containers]}}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := load(t, tc.documents...)
			if tc.reason == "" {
				wantEqual(t, result.LeftOut, nil)
				return
			}
			if len(result.LeftOut) != 1 || result.LeftOut[0].Reason != tc.reason || !strings.Contains(result.LeftOut[0].Message, tc.text) {
				t.Errorf("left out %q, want %s with %q", result.LeftOut, tc.reason, tc.text)
			}
		})
	}
}
