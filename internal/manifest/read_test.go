package manifest

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/yamljson"
)

const (
	yamlPod  = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n  - name: c\n"
	jsonPod  = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":{"containers":[{"name":"c"}]}}`
	jsonNode = `{"apiVersion":"v1","kind":"Node","metadata":{"name":"n"},"status":{"capacity":{"pods":9}}}`
	flowNode = `{kind: Node, metadata: {name: n, namespace: ignored}, status: {capacity: {pods: 9}}}`
)

// forms are ways to write one pod and one node.
var forms = map[string]string{
	"documents":              "# head\n---\n" + yamlPod + "--- # node\n" + flowNode + "\n---\n# nothing\n---\n",
	"directives":             "%YAML 1.2\n---\n" + yamlPod + "...\n%YAML 1.2\n--- " + flowNode + "\n...\n",
	"Windows and cat":        strings.ReplaceAll("\ufeff"+yamlPod+"\ufeff---\n"+flowNode, "\n", "\r\n"),
	"JSON stream":            jsonPod + "\n" + jsonNode + "\n",
	"JSON documents":         jsonPod + "\n---\n" + jsonNode,
	"JSON array":             "[\n\t" + jsonPod + ",\n\t" + jsonNode + "]",
	"List":                   `{"apiVersion":"v1","items":[` + jsonPod + "," + jsonNode + `],"kind":"List"}`,
	"nested List":            "kind: List\nitems:\n- " + jsonPod + "\n- {kind: List, items: [" + flowNode + "]}\n- {kind: List, items: null}",
	"typed list, kind last":  `{"items":[{"metadata":{"name":"a"},"spec":{"containers":[{"name":"c"}]}},` + jsonNode + `],"kind":"PodList"}`,
	"JSON with a last comma": jsonPod[:len(jsonPod)-1] + ",}\n---\n" + flowNode,
	"old Mac line ends":      strings.ReplaceAll(yamlPod+"---\n"+flowNode, "\n", "\r"),
	"typed list":             "apiVersion: v1\nkind: PodList\nitems:\n- {metadata: {name: a}, spec: {containers: [{name: c}]}}\n---\n" + flowNode,
	"anchors and merge":      "kind: List\nbase: &base {kind: Pod, metadata: {name: b}, spec: {containers: [{name: c}]}}\nitems:\n- {metadata: {name: a}, <<: *base}\n- " + flowNode,
}

func TestForms(t *testing.T) {
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			result := load(t, text)
			wantEqual(t, keys(result), "Pod default/a, Node n")
			wantEqual(t, only[*corev1.Pod](t, result), only[*corev1.Pod](t, load(t, yamlPod)))
			wantEqual(t, result.Warnings, nil)
		})
	}
}

func TestScalarsReadAsKubectlReadsThem(t *testing.T) {
	pod := only[*corev1.Pod](t, load(t, `
kind: Pod
metadata: {name: a, creationTimestamp: null, labels: {day: 2024-01-02, sha: "12e45678", 7: seven}}
spec:
  hostNetwork: yes
  priority: 1e3
  volumes: [{name: v, secret: {defaultMode: 0644}}]
  containers: [{name: c, resources: {requests: {cpu: .5, memory: 1e9, ephemeral-storage: 1_000, x/y: 0.0001}}}]`))
	wantEqual(t, pod.Labels, map[string]string{"day": "2024-01-02", "sha": "12e45678", "7": "seven"})
	wantEqual(t, []any{pod.Spec.HostNetwork, *pod.Spec.Priority, *pod.Spec.Volumes[0].Secret.DefaultMode}, []any{true, int32(1000), int32(0o644)})
	wantYAML(t, pod.Spec.Containers[0].Resources.Requests, `{cpu: 500m, memory: 1G, ephemeral-storage: 1k, x/y: 1m}`)
}

func aliasBomb() string {
	text := "kind: Pod\na0: &a0 " + strings.Repeat("x", 10_000) + "\n"
	for i := 1; i < 10; i++ {
		text += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text
}

var malformed = map[string]struct{ text, want string }{
	"indentation":         {yamlPod + "---\n" + yamlPod + " image: x\n  y: z\n", "document 2, line 16: invalid YAML: did not find expected key"},
	"tab":                 {"kind: Pod\nmetadata:\n\tname: a\n", `line 3: invalid YAML: found character that cannot start any token, in "\tname: a"`},
	"unknown anchor":      {yamlPod + "    image: *nowhere\n", "line 8: invalid YAML: unknown anchor"},
	"control code":        {yamlPod + "---\nkind: \x1b\n", "document 2, line 9: invalid YAML: control characters"},
	"Latin-1":             {"kind: Pod\n# caf\xe9\n", "line 2: the text is not valid UTF-8"},
	"trailing value":      {flowNode + "\n" + flowNode, "document 1, line 2: invalid YAML"},
	"missing ---":         {yamlPod + yamlPod, `line 8: "apiVersion" appears twice; is a --- line missing`},
	"template":            {"kind: Pod\nmetadata:\n  name: {{ .Values.name }}\n", "line 3: a key must be text; if this is a template"},
	"JSON syntax":         {jsonPod + "\n{\n\"kind\": \"Pod\"\n\"metadata\": {}}", "document 2, line 4: invalid JSON: invalid character '\"' after object value"},
	"JSON syntax in item": {jsonNode + "{\"items\": [\n" + jsonPod + ",\n{\"kind\":\n\nPod}]}", "line 5: invalid JSON: invalid character 'P'"},
	"JSON item, no comma": {jsonNode + "[\n" + jsonPod + "\n\n{}]", "line 4: invalid JSON: invalid character '{'"},
	"JSON field's type":   {"[" + jsonNode + ",\n\n" + `{"kind": "Pod", "spec": {"priority": "1"}}]`, "line 3: Pod: spec.priority: want a whole number"},
	"JSON in Latin-1":     {jsonPod + "\n{\"kind\":\n\"caf\xe9\"}", "line 3: the text is not valid UTF-8"},
	"JSON cut short":      {jsonPod[:40], "document 1, line 1: invalid JSON: the file ends"},
	"not an object":       {"NAME   READY\nweb    1/1\n", "line 1: want a Kubernetes object, found the text"},
	"no kind":             {yamlPod + "---\nmetadata: {name: b}", "document 2, line 9: the object has no kind"},
	"not a kind":          {`kind: "Node "`, `"Node " is not a kind`},
	"line break in name":  {`{kind: Pod, metadata: {name: "a\nb"}, spec: 1}`, `Pod default/a\nb: spec: want a mapping`},
	"no name":             {"kind: Pod", "the Pod has no metadata.name"},
	"kind's case":         {"kind: pod", `did you mean "Pod"?`},
	"old version":         {"apiVersion: batch/v1beta1\nkind: CronJob", `CronJob needs apiVersion batch/v1, not "batch/v1beta1"`},
	"items":               {"kind: List\nitems: 3", "line 2: items: want a list"},
	"quantity":            {yamlPod + "    resources:\n      limits: {memory: 2GB}", `line 1: Pod default/a: spec.containers[0].resources.limits.memory: want a quantity such as 2, 500m or 4Gi, found the text "2GB"`},
	"negative":            {yamlPod + "    resources: {limits: {cpu: -1}}", "not negative"},
	"huge exponent":       {yamlPod + "    resources: {limits: {cpu: 1e-999999999}}", "an exponent of at most 100"},
	"item of a YAML list": {"kind: List\nitems:\n- " + flowNode + "\n\n- kind: Pod\n  spec: []", "line 5: Pod: spec: want a mapping"},
	"unquoted label":      {yamlPod + "  nodeSelector: {gpu: true}", "spec.nodeSelector.gpu: want text, found the boolean true; put it in quotes"},
	"integer overflow":    {yamlPod + "  priority: 4294967297", "spec.priority: want a whole number of at most 32 bits"},
	"mapping for list":    {yamlPod + "  tolerations: {key: a}", "spec.tolerations: want a list, found a mapping"},
	"timestamp":           {"kind: Pod\nmetadata:\n  deletionTimestamp: soon", "line 1: Pod: metadata.deletionTimestamp: want a time such as"},
	"alias cycle":         {"kind: Pod\nspec: &s {a: *s}", `line 2: anchor "s" contains itself`},
	"alias bomb":          {aliasBomb(), "aliases expand to more than the limit"},
	"deep YAML":           {"a: " + strings.Repeat("[", 500) + strings.Repeat("]", 500), "nested deeper than the limit"},
	"deep JSON":           {strings.Repeat("[", 500) + strings.Repeat("]", 500), "nested deeper than the limit"},
	"replicas":            {"{kind: Deployment, metadata: {name: d}, spec: {replicas: -1}}", "Deployment default/d: asks for -1 pods"},
	"too many pods":       {"{kind: Deployment, metadata: {name: d}, spec: {replicas: 2000000000}}", "Deployment default/d: with its 2000000000 pods, workloads expand to more than the limit of 150000"},
	"too many bytes":      {"{kind: Job, metadata: {name: j}, spec: {parallelism: 99999, template: {spec: {hostname: " + strings.Repeat("x", 9000) + "}}}}", "limit of 512 MiB"},
}

func TestErrorsNameThePlaceAndTheCause(t *testing.T) {
	for name, tc := range malformed {
		t.Run(name, func(t *testing.T) {
			_, err := loadText(tc.text)
			if err == nil || !strings.HasPrefix(err.Error(), "standard input: ") || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("error = %v\nwant %s", err, tc.want)
			}
		})
	}
}

func TestWarnings(t *testing.T) {
	const misspelt = "  nodeSelecter: {}\n"
	for name, tc := range map[string]struct{ text, want string }{
		"empty": {"# nothing\n", "standard input: found no documents"},
		"misspelt field": {
			yamlPod + misspelt + "---\n" + strings.Replace(yamlPod, "name: a", "name: b", 1) + misspelt,
			`document 1, line 1: Pod default/a: spec: unknown field "nodeSelecter" is ignored; did you mean "nodeSelector"? (and 1 more like it)`,
		},
		"repeated key": {yamlPod + "    name: d\n", `Pod default/a: spec.containers[0].name is set more than once`},
		"other kinds": {
			"kind: SecretList\nitems: [{}, {}]\n---\napiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nspec: 1",
			"does not use: 1 Job (batch.volcano.sh/v1alpha1), 2 Secret",
		},
		"beta devices":   {"apiVersion: resource.k8s.io/v1beta1\nkind: ResourceSlice", "skipped: ResourceSlice is read as resource.k8s.io/v1 only"},
		"same twice":     {yamlPod + "---\n" + jsonPod, "document 2, line 9: Pod default/a repeats the one at standard input: document 1, line 1"},
		"priority class": {yamlPod + "  priorityClassName: gold", `PriorityClass "gold" is not in the input`},
		"runtime class":  {yamlPod + "  runtimeClassName: kata", `RuntimeClass "kata" is not in the input`},
		"no pod slots":   {"{kind: Node, metadata: {name: n}, status: {allocatable: {cpu: 1}}}", "room for no pod"},
		"taint effect":   {"{kind: Node, metadata: {name: n}, spec: {taints: [{key: a, effect: noschedule}]}, status: {capacity: {pods: 1}}}", `unknown taint effect "noschedule"`},
		"over the limit": {yamlPod + "    resources: {requests: {cpu: 2}, limits: {cpu: 1}}", "requests more cpu than its limit"},
		"operator": {
			yamlPod + "  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: in}]}]}}}",
			`Unsupported value: "in"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := load(t, tc.text).Warnings; len(got) != 1 || !strings.Contains(got[0], tc.want) {
				t.Errorf("warnings = %q\nwant one with %s", got, tc.want)
			}
		})
	}
}

// endless repeats its text for ever.
type endless struct {
	text string
	read int
}

func (e *endless) Read(buffer []byte) (int, error) {
	n := copy(buffer, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestOversizedInputIsRefusedWithoutReadingItAll(t *testing.T) {
	for start, want := range map[string]string{
		"kind: List\nitems: [\n":      "limit of 64 MiB for one YAML document",
		`{"items": [{"containers": [`: "limit of 64 MiB for one object",
	} {
		rest := &endless{text: strings.Repeat(`"`+strings.Repeat("x", 1000)+"\",\n", 100)}
		_, err := Load([]string{Stdin}, io.MultiReader(strings.NewReader(start), rest))
		if err == nil || !strings.Contains(err.Error(), want) || rest.read > 65<<20 {
			t.Errorf("%s: after %d bytes, error = %v; want %s", start, rest.read, err, want)
		}
	}
}

// A list is a stream if a fault in an item is found before the list ends.
func TestListItemsAreDecodedAsTheyArrive(t *testing.T) {
	start := "{\"items\": [\n" + jsonNode + ",\n" + `{"kind": "Pod", "metadata": {"name": "b"}, "spec": 1},`
	_, err := Load([]string{Stdin}, io.MultiReader(strings.NewReader(start), &endless{text: jsonPod + ","}))
	if err == nil || !strings.Contains(err.Error(), "line 3: Pod default/b: spec: want a mapping") {
		t.Errorf("error = %v", err)
	}
}

func TestSharingMapsChangesNoPod(t *testing.T) {
	pod := func(name, resources string) string {
		return `{kind: Pod, metadata: {name: ` + name + `, resourceVersion: "1"}, spec: {containers: [{name: c, resources: ` + resources + `}]}}`
	}
	pods := all[*corev1.Pod](load(t, pod("a", "{requests: {cpu: 1}}"), pod("b", "{requests: {cpu: 1}, limits: {memory: 1Gi}}")))
	wantYAML(t, pods[0].Spec.Containers[0].Resources, `{requests: {cpu: 1}}`)
	wantYAML(t, pods[1].Spec.Containers[0].Resources, `{requests: {cpu: 1, memory: 1Gi}, limits: {memory: 1Gi}}`)
}

func TestOnlyExportedPodsWithANodeAreSlimmed(t *testing.T) {
	var slimmed []string
	_, err := Options{Slim: func(pod *corev1.Pod) { slimmed = append(slimmed, pod.Name) }, Stdin: strings.NewReader(`
- {kind: Pod, metadata: {name: running, resourceVersion: "1"}, spec: {nodeName: n}}
- {kind: Pod, metadata: {name: pending, resourceVersion: "2"}}
- {kind: Pod, metadata: {name: written}, spec: {nodeName: n}}`)}.Load([]string{Stdin})
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, slimmed, []string{"running"})
}

func TestLaterDefinitionReplacesEarlier(t *testing.T) {
	result := load(t, `{kind: Pod, metadata: {name: a, uid: first}}`, flowNode, yamlPod)
	pod := only[*corev1.Pod](t, result)
	wantEqual(t, []string{keys(result), string(pod.UID), pod.Spec.Containers[0].Name}, []string{"Pod default/a, Node n", "first", "c"})
	wantEqual(t, result.Warnings, []string{"standard input: document 3, line 5: Pod default/a replaces the one at standard input: document 1, line 1"})
}

func TestEveryObjectGetsItsOwnIdentity(t *testing.T) {
	documents := []string{
		`{kind: Pod, metadata: {generateName: p-}}`, `{kind: Pod, metadata: {generateName: p-}}`,
		`{kind: Pod, metadata: {name: original, uid: u}}`, `{kind: Pod, metadata: {name: copy, uid: u}}`,
	}
	seen := map[string]bool{"": true}
	for _, pod := range all[*corev1.Pod](load(t, documents...)) {
		seen[pod.Name], seen[string(pod.UID)] = true, true
	}
	wantEqual(t, len(seen), 1+2*len(documents))
	wantEqual(t, load(t, documents...).Objects, load(t, documents...).Objects)
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.YML": yamlPod, "sub/deep/n.json": jsonNode, "values.yaml": "replicas: 3",
		"README.md": "{", ".git/x.yaml": "{", ".#a.yaml": "{", "empty/notes.txt": "",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(dir, filepath.Join(dir, "sub", "loop")); err != nil {
		t.Fatal(err)
	}
	result, err := Load([]string{dir, filepath.Join(dir, "a.YML")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, keys(result), "Pod default/a, Node n")
	wantEqual(t, result.Warnings, []string{filepath.Join(dir, "values.yaml") + ": document 1, line 1: skipped: not a Kubernetes object"})

	if err := os.Truncate(filepath.Join(dir, "README.md"), MaxInputBytes+1); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"empty": "has no .yaml", "absent.yaml": "no such file", "values.yaml": "has no kind", "README.md": "limit of 4 GiB",
	} {
		if _, err := Load([]string{filepath.Join(dir, name)}, nil); err == nil || !strings.Contains(err.Error(), name+": ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", name, err, want)
		}
	}
}

// Every field of every kind must read back as the API's own encoder wrote it.
func TestDecodeInvertsTheEncoder(t *testing.T) {
	for _, k := range inventory.Kinds {
		t.Run(k.Kind, func(t *testing.T) {
			original := k.NewObject()
			randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Funcs(
				func(s *string, c randfill.Continue) { *s = fmt.Sprint("s", c.Intn(100)) },
				func(e *runtime.RawExtension, _ randfill.Continue) { e.Raw = []byte(`{"a":[1,0.5,true,null,"b"]}`) },
				func(f *metav1.FieldsV1, _ randfill.Continue) { _ = f.UnmarshalJSON([]byte(`{"f:a":{}}`)) },
			).Fill(original)
			encoded, err := json.Marshal(original)
			if err != nil {
				t.Fatal(err)
			}
			want := k.NewObject()
			if err := json.Unmarshal(encoded, want); err != nil {
				t.Fatal(err)
			}
			if _, ok := decodeFlawless(k, encoded); !ok {
				t.Error("the quick decoder refuses it")
			}
			asYAML, err := yaml.JSONToYAML(encoded)
			if err != nil {
				t.Fatal(err)
			}
			for _, text := range [][]byte{encoded, asYAML} {
				asJSON, fault := new(yamljson.Converter).Convert(text)
				if fault != nil {
					t.Fatal(fault)
				}
				tree, _ := parseValue(asJSON)
				tree, err := normalize(tree, k.GoType, nil)
				if err != nil {
					t.Fatal(err)
				}
				normalized, err := json.Marshal(tree)
				if err != nil {
					t.Fatal(err)
				}
				got, slips, err := decodeStrictly(k, normalized)
				if err != nil || slips != nil {
					t.Fatal(err, slips)
				}
				wantEqual(t, got, want)
			}
		})
	}
}

func FuzzLoad(f *testing.F) {
	for _, text := range forms {
		f.Add(text)
	}
	for _, tc := range malformed {
		if len(tc.text) < 1000 {
			f.Add(tc.text)
		}
	}
	for _, tc := range expansions {
		f.Add(strings.Join(tc.documents, "\n---\n"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		result, err := loadText(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "standard input: ") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		seen := map[inventory.Key]bool{}
		for _, obj := range all[inventory.Object](result) {
			id := (&inventory.Entry{Object: obj}).Key()
			if id.Kind == "" || id.Name == "" || obj.GetUID() == "" || seen[id] {
				t.Fatalf("%v with UID %q has no identity of its own", id, obj.GetUID())
			}
			seen[id] = true
		}
	})
}
