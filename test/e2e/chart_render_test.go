package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// rendering holds the objects that helm template printed, by "Kind/name" or "Kind/namespace/name".
type rendering map[string]string

func templateChart(t *testing.T, chart, values string, args ...string) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "values.yaml")
	writeFile(t, file, values)
	return runHelm(t, "", append([]string{"template", installed, chart, "--values", file}, args...)...)
}

func render(t *testing.T, chart, values string, args ...string) rendering {
	t.Helper()
	output, err := templateChart(t, chart, values, args...)
	if err != nil {
		t.Fatalf("helm template: %v\n%s", err, output)
	}
	objects := rendering{}
	for _, document := range strings.Split("\n"+output, "\n---\n")[1:] {
		var object metav1.PartialObjectMetadata
		must(t, yaml.Unmarshal([]byte(document), &object))
		objects[filepath.Join(object.Kind, object.Namespace, object.Name)] = document
	}
	return objects
}

func rendered[T any](t *testing.T, objects rendering, key string) T {
	t.Helper()
	if objects[key] == "" {
		t.Fatalf("%s is not among %q", key, slices.Sorted(maps.Keys(objects)))
	}
	return parseAll[T](t, []string{objects[key]})[0]
}

func TestManifestsComeFromTheChart(t *testing.T) {
	t.Parallel()
	helm, err := controlplane.FindBinary("helm")
	must(t, err)
	dir := t.TempDir()
	cmd := exec.Command(projectRoot+"/hack/manifests.sh", dir)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(helm)+":"+os.Getenv("PATH"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	must(t, os.CopyFS(filepath.Join(dir, "monitoring"), os.DirFS(chartFolder+"/monitoring")))
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		want, err := os.ReadFile(filepath.Join(dir, path))
		must(t, err)
		got, err := os.ReadFile(filepath.Join(projectRoot, "deploy", path))
		if string(got) != string(want) {
			t.Errorf("deploy/%s differs from the chart; edit the chart, and run make manifests", path)
		}
		return err
	}))
}

func TestChartKeepsPolicyTextExact(t *testing.T) {
	t.Parallel()
	const awkward = "  # {{ fail \"run\" }} <no value> $(HOME) \\n 'é' \"😀\"\r\n---\n\tkind: Secret\n\n\n"
	chart := t.TempDir()
	must(t, os.CopyFS(chart, os.DirFS(chartFolder)))
	for _, name := range []string{"folder.rego", "prices/aws.json", "replaced.yaml", ".hidden/a.rego", "notes.txt"} {
		writeFile(t, filepath.Join(chart, "policies", name), awkward)
	}
	objects := render(t, chart, `policies: {replaced.yaml: "a: 1", 1.yml: ""}`,
		"--set-file", `policies.flag\.cel\.yaml=`+filepath.Join(chart, "policies/notes.txt"))

	got := rendered[corev1.ConfigMap](t, objects, "ConfigMap/policy-scheduler/policies")
	want := map[string]string{
		"folder.rego": awkward, "prices__aws.json": awkward, "flag.cel.yaml": awkward, "replaced.yaml": "a: 1", "1.yml": "",
	}
	if !maps.Equal(got.Data, want) {
		t.Errorf("got %q, want %q", got.Data, want)
	}
	if paths := got.Annotations["policy-scheduler/paths"]; paths != `{"prices__aws.json":"prices/aws.json"}` {
		t.Errorf("got the paths %s", paths)
	}
}

func TestChartGrantsWhatFeedsList(t *testing.T) {
	t.Parallel()
	objects := render(t, chartFolder, `
feeds:
  extraRules: [{apiGroups: [ops.example.com], resources: [people]}]
policies:
  data.yaml: "not_a_feed: {objects: {apiVersion: v1, kind: Secret}}"
  empty.feed.yaml: "# nothing yet"
  sub/all.feed.yaml: |
    a: {objects: {apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics}}
    b: {objects: {apiVersion: metrics.k8s.io/v1beta1, kind: PodMetrics}}
    c: {objects: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}}
    d: {objects: {apiVersion: networking.k8s.io/v1, kind: Ingress}}
    e: {objects: {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway}}
    f: {objects: {apiVersion: v1, kind: Endpoints}}
    g: {objects: {apiVersion: v1, kind: Endpoints, selector: a=b}}
    h: {objects: {apiVersion: ops.example.com/v1, kind: Switch}}
    i: {objects: {apiVersion: v1, kind: ConfigMap, namespace: "007"}}
    j: {prometheus: {query: up, key: node}}
`)
	granted := func(key string) (resources []string) {
		for _, rule := range rendered[rbacv1.Role](t, objects, key).Rules {
			resources = append(resources, fmt.Sprint(rule.Resources[0], ".", rule.APIGroups[0]))
			if !slices.Equal(rule.Verbs, []string{"get", "list", "watch"}) {
				t.Errorf("%s grants %v", key, rule)
			}
		}
		return resources
	}
	for key, want := range map[string][]string{
		"ClusterRole/policy-scheduler-feeds": {
			"nodes.metrics.k8s.io", "pods.metrics.k8s.io", "networkpolicies.networking.k8s.io", "ingresses.networking.k8s.io",
			"gateways.gateway.networking.k8s.io", "endpoints.", "switches.ops.example.com", "people.ops.example.com",
		},
		"Role/007/policy-scheduler-feeds": {"configmaps."},
	} {
		if got := granted(key); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	feed := func(text string) string { return fmt.Sprintf(`policies: {x.feed.yaml: %q}`, text) }
	const routing = "routing: {enabled: true, apiVersion: v1}\n"
	for values, want := range map[string]string{
		`shadwo: true`:                                           "shadwo",
		`routing: {percent: 101}`:                                "percent",
		`schedulerName: "a'b"`:                                   "schedulerName",
		`policies: {spot: {rego: text}}`:                         "spot",
		`policies: {../a.rego: text}`:                            "../a.rego",
		`policies: {a/b.rego: x, a__b.rego: x}`:                  "a/b.rego and a__b.rego would both be the key",
		`policies: {a.json: "{\0}\0"}`:                           "a.json has a NUL byte",
		`extraArgs: [--shadow]`:                                  "set the value shadow",
		`feeds: {prometheusURL: "http://u:p@a"}`:                 "prometheusURL",
		`routing: {enabled: true}`:                               "does not serve MutatingAdmissionPolicy",
		routing + `shadow: true`:                                 "shadow mode places no pod",
		routing + `replicas: 0`:                                  "replicas is 0",
		routing + `config: {profiles: [{schedulerName: other}]}`: "serves [other] but not",

		`policies: {big.yaml: ` + strings.Repeat("x", 1<<20+1) + `}`: "a ConfigMap holds 1 MiB",
		`policies: {big.yaml: ` + strings.Repeat("x", 401<<10) + `}`: "over the 400 KiB of policiesMaxKiB",
		`require: ["a,b"]`: "require",

		`feeds: {extraRules: [{apiGroups: [""], resources: [secrets]}]}`: "extraRules[0]: Secrets cannot be fed",
		`feeds: {extraRules: [{apiGroups: [""], resources: ["*"]}]}`:     "resources",
		feed(`a: {objects: {apiVersion: v1, kind: Secret}}`):             "x.feed.yaml: a: Secrets cannot be fed",
		feed(`a: {objects: {apiVersion: v1, kind: "*"}}`):                "x.feed.yaml: a: objects.kind",
		feed(`a: {objects: {apiVersion: "*/v1", kind: Secret}}`):         "x.feed.yaml: a: objects.apiVersion",
		feed(`a: {objects: []}`):                                         "x.feed.yaml: a: objects must have",
		feed("a: 1\nb: {"):                                               "x.feed.yaml: error converting YAML to JSON: yaml: line 2",
	} {
		output, err := templateChart(t, chartFolder, values)
		if err == nil || !strings.Contains(output, want) {
			t.Errorf("%.200s: got %v and %.500q, want a failure with %q", values, err, output, want)
		}
	}
}

func TestChartRoutesWithTheNewestServedVersion(t *testing.T) {
	t.Parallel()
	for want, served := range map[string][]string{"v1beta1": {"v1beta1"}, "v1": {"v1beta1", "v1"}} {
		var args []string
		for _, version := range served {
			args = append(args, "--api-versions=admissionregistration.k8s.io/"+version+"/MutatingAdmissionPolicy")
		}
		objects := render(t, chartFolder, "routing: {enabled: true}", args...)
		for _, kind := range []string{"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"} {
			if got := objects[kind+"/policy-scheduler-routing"]; !strings.Contains(got, "apiVersion: admissionregistration.k8s.io/"+want+"\n") {
				t.Errorf("with %v served, want %s, got:\n%s", served, want, got)
			}
		}
	}
}

func TestChartLetsPodsBeCreatedOnlyWhereAPolicyConfinesThem(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]bool{"1.29.5-eks-1": false, "1.30.0-gke.1": true} {
		objects := render(t, chartFolder, "", "--kube-version="+version)
		_, confined := objects["ValidatingAdmissionPolicy/policy-scheduler"]
		if granted := strings.Contains(objects["Role/policy-scheduler/policy-scheduler"], "[pods]"); granted != want || confined != want {
			t.Errorf("on %s, creating pods is granted: %v, and confined: %v", version, granted, confined)
		}
	}
}

func TestChartPassesValuesToThePod(t *testing.T) {
	t.Parallel()
	const values = `
image: {repository: registry.example.com/ps, tag: "1.0", pullPolicy: Always}
imagePullSecrets: [{name: login}]
feeds: {prometheusURL: "http://[fd00::1]:9090"}
config: {podMaxBackoffSeconds: 1000000}
extraArgs: [--logging-format=json]
require: [no_spot, data.pools]
extraEnv: [{name: GOMEMLIMIT, value: 1GiB}]
extraVolumes: [{name: token, secret: {secretName: token}}]
extraVolumeMounts: [{name: token, mountPath: /token}]
podLabels: {team: platform, app.kubernetes.io/name: other}
podSecurityContext: {runAsUser: null}
tolerations: [{operator: Exists}]
affinity: {nodeAffinity: {}}
priorityClassName: system-cluster-critical
`
	const key = "Deployment/policy-scheduler/policy-scheduler"
	objects := render(t, chartFolder, values)
	pod := rendered[appsv1.Deployment](t, objects, key).Spec.Template
	container := pod.Spec.Containers[0]
	changed := rendered[appsv1.Deployment](t, render(t, chartFolder, values, "--set=config.podMaxBackoffSeconds=5"), key).Spec.Template
	config := rendered[corev1.ConfigMap](t, objects, "ConfigMap/policy-scheduler/policy-scheduler-config").Data["config.yaml"]
	lastArgs := []string{"--prometheus-url=http://[fd00::1]:9090", "--logging-format=json"}
	for value, passed := range map[string]bool{
		"image":              container.Image == "registry.example.com/ps:1.0" && container.ImagePullPolicy == corev1.PullAlways,
		"imagePullSecrets":   len(pod.Spec.ImagePullSecrets) == 1,
		"the arguments":      slices.Equal(container.Args[len(container.Args)-2:], lastArgs),
		"config":             strings.Contains(config, "podMaxBackoffSeconds: 1000000"),
		"a change to config": !maps.Equal(pod.Annotations, changed.Annotations),
		"extraEnv":           len(container.Env) == 4 && container.Env[3].Value == "1GiB",
		"require":            slices.Contains(container.Args, "--require=no_spot,data.pools"),
		"extraVolumes":       len(pod.Spec.Volumes) == 2 && len(container.VolumeMounts) == 2,
		"podLabels":          maps.Equal(pod.Labels, map[string]string{"team": "platform", "app.kubernetes.io/name": installed}),
		"podSecurityContext": pod.Spec.SecurityContext.RunAsUser == nil && *pod.Spec.SecurityContext.RunAsNonRoot,
		"tolerations":        len(pod.Spec.Tolerations) == 1,
		"affinity":           pod.Spec.Affinity.NodeAffinity != nil && pod.Spec.Affinity.PodAntiAffinity == nil,
		"priorityClassName":  pod.Spec.PriorityClassName == "system-cluster-critical" && objects["PriorityClass/policy-scheduler"] == "",
	} {
		if !passed {
			t.Errorf("%s did not reach the pod:\n%s", value, objects[key])
		}
	}
}

func TestChartLabelsEveryObject(t *testing.T) {
	t.Parallel()
	for key, text := range render(t, chartFolder, chartValues+"routing: {enabled: true, apiVersion: v1}") {
		var object metav1.PartialObjectMetadata
		must(t, yaml.Unmarshal([]byte(text), &object))
		for _, label := range []string{"name", "instance", "version", "managed-by"} {
			if object.Labels["app.kubernetes.io/"+label] == "" || object.Labels["helm.sh/chart"] == "" {
				t.Errorf("%s has only the labels %v", key, object.Labels)
			}
		}
	}
}

func TestChartScrapesWithATokenOfItsOwn(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"{serviceMonitor: {enabled: true}}":                                 `{"key":"token","name":"policy-scheduler-scraper"}`,
		"{serviceMonitor: {enabled: true, tokenSecret: {name: a, key: b}}}": `{"key":"b","name":"a"}`,
		"{serviceMonitor: {enabled: true}, publicMetrics: true}":            "",
	} {
		objects := render(t, chartFolder, "monitoring: "+values)
		monitor := objects["ServiceMonitor/policy-scheduler/policy-scheduler"]
		_, got, _ := strings.Cut(monitor, "credentials: ")
		made := objects["Secret/policy-scheduler/policy-scheduler-scraper"] != ""
		if strings.TrimSpace(got) != want || strings.Contains(monitor, "bearerToken") || made != strings.Contains(want, "scraper") {
			t.Errorf("%s: want the credentials %q; got a Secret: %t, and:\n%s", values, want, made, monitor)
		}
	}
}

func TestChartAsksForServerSideApplyOfLargePolicies(t *testing.T) {
	t.Parallel()
	// A quote takes two bytes in the copy that client-side apply makes.
	for quotes, want := range map[int]string{100 << 10: "", 130 << 10: "ServerSideApply=true"} {
		objects := render(t, chartFolder, `policies: {big.yaml: '`+strings.Repeat(`"`, quotes)+`'}`)
		policies := rendered[corev1.ConfigMap](t, objects, "ConfigMap/policy-scheduler/policies")
		if got := policies.Annotations["argocd.argoproj.io/sync-options"]; got != want {
			t.Errorf("%d quotes: got the options %q, want %q", quotes, got, want)
		}
	}
}

// TestChartBesideAnotherRelease renders a shadow for a second namespace, as when rules are tried beside those in force.
func TestChartBesideAnotherRelease(t *testing.T) {
	t.Parallel()
	const values = "monitoring: {alerts: {enabled: true}, dashboard: {enabled: true}, scrapers: [{name: a, namespace: b}]}"
	first := render(t, chartFolder, values)
	second := render(t, chartFolder, values, "--namespace=trial", "--set=fullnameOverride=trial,shadow=true")
	for key := range second {
		if first[key] != "" {
			t.Errorf("both releases have %s", key)
		}
	}
	if replicas := *rendered[appsv1.Deployment](t, second, "Deployment/trial/trial").Spec.Replicas; replicas != 1 {
		t.Errorf("the shadow has %d replicas", replicas)
	}
	if alerts := first["PrometheusRule/policy-scheduler/policy-scheduler"]; !strings.Contains(alerts, "PolicySchedulerNoLeader") {
		t.Errorf("the alert for the leader is missing:\n%s", alerts)
	}
	alerts := second["PrometheusRule/trial/trial"]
	if !strings.Contains(alerts, `job="trial"`) || strings.Contains(alerts, `job="policy-scheduler"`) || strings.Contains(alerts, "NoLeader") {
		t.Errorf("the shadow's alerts must be about its own job, and expect no leader:\n%s", alerts)
	}
	namesake := render(t, chartFolder, chartValues, "--namespace=trial")
	if alerts := namesake["PrometheusRule/trial/policy-scheduler"]; !strings.Contains(alerts, `namespace="trial"`) {
		t.Errorf("the alerts of a release of the same name must be about its own namespace:\n%s", alerts)
	}
	dashboard, err := os.ReadFile(chartFolder + "/monitoring/dashboard.json")
	must(t, err)
	if rendered[corev1.ConfigMap](t, second, "ConfigMap/trial/trial-dashboard").Data["policy-scheduler.json"] != string(dashboard) {
		t.Error("the ConfigMap does not hold the dashboard")
	}
}

// TestRoutingPagePatchesTemplates runs the kustomization that the page gives for clusters without admission policies.
func TestRoutingPagePatchesTemplates(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(projectRoot + "/docs/routing.md")
	must(t, err)
	_, patches, _ := strings.Cut(string(page), "```yaml\n")
	patches, _, _ = strings.Cut(patches, "```")
	sh := newTerminal(t, os.DevNull, "kubectl")
	writeFile(t, filepath.Join(sh.dir, "kustomization.yaml"), "resources: [workloads.yaml]\n"+patches)
	writeFile(t, filepath.Join(sh.dir, "workloads.yaml"), `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {template: {spec: {containers: []}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: b}, spec: {jobTemplate: {spec: {template: {spec: {containers: []}}}}}}
`)
	sh.run("kubectl kustomize . | grep -c 'schedulerName: policy-scheduler'", "2")
}

func TestChartGrantsWhatAnAutoscalerNeedsAndCleansUp(t *testing.T) {
	t.Parallel()
	output, err := templateChart(t, chartFolder, "autoscaler: {name: karpenter, poolLabels: [example.com/pool]}")
	must(t, err)
	for _, want := range []string{
		"--autoscaler=karpenter", "--pool-label=example.com/pool", "name: POD_UID", "resources: [nodepools, nodeclaims]",
		"- unmark",
	} {
		if !strings.Contains(output, want) {
			t.Errorf("the chart lacks %q", want)
		}
	}
}
