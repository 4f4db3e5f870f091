package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const (
	chartFolder      = projectRoot + "/deploy/chart"
	installedAccount = "system:serviceaccount:" + installed + ":" + installed
)

// admissionPolicyFlags make Kubernetes 1.34 serve and run MutatingAdmissionPolicies.
var admissionPolicyFlags = []string{
	"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
}

// chartValues has one feed for the whole cluster and one for a namespace. Its rule needs both.
const chartValues = `
policies:
  upkeep.feed.yaml: |
    windows: {objects: {apiVersion: ops.example.com/v1, kind: Window}}
    notices: {objects: {apiVersion: v1, kind: ConfigMap, namespace: ops}}
  rules/upkeep.rego: |
    package scheduler.upkeep

    applies if input.pod.metadata.labels.careful

    deny contains data.notices["ops/upkeep"].data.text if count(data.windows) > 0
config:
  profiles: [{schedulerName: policy-scheduler}, {schedulerName: second}]
monitoring:
  scrapers: [{name: prometheus, namespace: ops}]
  serviceMonitor: {enabled: true}
  alerts: {enabled: true}
  dashboard: {enabled: true}
`

// TestChart takes one release through shadow mode, an upgrade, routing and removal.
func TestChart(t *testing.T) {
	t.Parallel()
	// Reset does not remove what helm made, so this cluster is not shared.
	own, err := scenario.StartCluster(t.Context(), admissionPolicyFlags...)
	must(t, err)
	t.Cleanup(own.Stop)
	in := &installation{cluster: &cluster{own, t}, dir: t.TempDir(), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	in.prepareForChart()
	values := filepath.Join(in.dir, "values.yaml")
	writeFile(t, values, chartValues)

	in.helm("install", installed, chartFolder, "--values", values, "--set", "shadow=true,monitoring.publicMetrics=true")
	must(t, in.WriteKubeconfig(in.kubeconfig, in.token(installed, installed)))
	in.expectOtherVerbs()
	shadow := in.startRelease()
	in.expectStatus(shadow, "/metrics", "", http.StatusOK)
	shadow.checkNothingForbidden(t)
	in.expectStatus(shadow, "/debug/pprof/", "", http.StatusInternalServerError) // it cannot ask who may read this
	shadow.Kill()

	in.upgrade("--set", "monitoring.publicMetrics=false")
	in.expectOtherVerbs("create subjectaccessreviews", "create tokenreviews")
	shadow = in.startRelease()
	in.expectStatus(shadow, "/metrics", "", http.StatusForbidden)
	in.expectStatus(shadow, "/metrics", in.token("ops", "prometheus"), http.StatusOK)
	shadow.checkNothingForbidden(t)
	shadow.Kill()

	in.upgrade("--set", "shadow=false")
	in.checkRights(installedAccount)
	leader := in.startRelease()
	in.placePods()
	in.checkLeasePriority()
	in.expectStatus(leader, "/metrics", in.token("ops", "prometheus"), http.StatusOK)
	in.expectStatus(leader, "/metrics", in.token(installed, installed+"-scraper"), http.StatusOK)
	in.checkFeeds()
	in.editChartPolicies()
	leader.checkNothingForbidden(t)
	leader.Kill()

	in.checkSecondRelease()
	in.checkRouting()
	in.uninstall()
}

// checkSecondRelease installs a shadow of the same name in another namespace. It also has the largest policies that
// the chart accepts, in the form that Helm stores worst, and a variable that the chart sets too.
func (in *installation) checkSecondRelease() {
	chart := in.t.TempDir()
	must(in.t, os.CopyFS(chart, os.DirFS(chartFolder)))
	noise := make([]byte, 399<<10/4*3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	writeFile(in.t, filepath.Join(chart, "policies/noise.yaml"), "noise: "+base64.StdEncoding.EncodeToString(noise))
	in.helm("install", installed, chart, "--namespace=second", "--create-namespace", "--values", filepath.Join(in.dir, "values.yaml"),
		"--set", "shadow=true,extraEnv[0].name=GOMEMLIMIT,extraEnv[0].value=1GiB")
	in.helm("uninstall", installed, "--namespace=second")
}

// prepareForChart makes what the release expects to find: its namespace, the CRDs, and the objects that are fed.
func (in *installation) prepareForChart() {
	const definition = `{kind: CustomResourceDefinition, metadata: {name: %[2]ss.%[3]s},
		spec: {group: %[3]s, scope: %[4]s, names: {kind: %[1]s, plural: %[2]ss}, versions: [{name: v1, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	in.create(fmt.Sprintf(definition, "Window", "window", "ops.example.com", "Cluster"),
		fmt.Sprintf(definition, "ServiceMonitor", "servicemonitor", "monitoring.coreos.com", "Namespaced"),
		fmt.Sprintf(definition, "PrometheusRule", "prometheusrule", "monitoring.coreos.com", "Namespaced"),
		`{kind: Namespace, metadata: {name: ops}}`,
		`{kind: ServiceAccount, metadata: {name: prometheus, namespace: ops}}`,
		`{kind: ConfigMap, metadata: {name: upkeep, namespace: ops}, data: {text: node(s) were under maintenance}}`)
	in.kubectl("", "apply", "-f", projectRoot+"/deploy/access/namespace.yaml")
	in.kubectl("", "wait", "--for=condition=Established", "--timeout=2m", "customresourcedefinitions", "--all")
	in.kubectl(`{"apiVersion": "ops.example.com/v1", "kind": "Window", "metadata": {"name": "firmware"}}`, "create", "-f", "-")
}

// runHelm returns what helm printed. It cannot find the developer's own cluster or settings.
func runHelm(t *testing.T, kubeconfig string, args ...string) (string, error) {
	t.Helper()
	program, err := controlplane.FindBinary("helm")
	must(t, err)
	cmd := exec.CommandContext(t.Context(), program, append([]string{"--namespace=" + installed}, args...)...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + kubeconfig}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (in *installation) helm(args ...string) string {
	in.t.Helper()
	output, err := runHelm(in.t, in.Kubeconfig, args...)
	if err != nil {
		in.t.Fatalf("helm %v: %v\n%s", args, err, output)
	}
	return output
}

func (in *installation) upgrade(args ...string) {
	in.t.Helper()
	in.helm(append([]string{"upgrade", installed, chartFolder, "--reuse-values"}, args...)...)
}

func (in *installation) deployment() *appsv1.Deployment {
	in.t.Helper()
	deployment, err := in.Client.AppsV1().Deployments(installed).Get(in.t.Context(), installed, metav1.GetOptions{})
	must(in.t, err)
	return deployment
}

// startRelease runs the Deployment's container, with a folder in place of each ConfigMap that it mounts.
func (in *installation) startRelease() deployedReplica {
	in.t.Helper()
	pod := in.deployment().Spec.Template.Spec
	in.admit(installed, pod)
	container := pod.Containers[0]
	for _, mount := range container.VolumeMounts {
		volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		files, err := in.Client.CoreV1().ConfigMaps(installed).Get(in.t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		must(in.t, err)
		dir := in.t.TempDir()
		for name, text := range files.Data {
			writeFile(in.t, filepath.Join(dir, name), text)
		}
		for i, arg := range container.Args {
			container.Args[i] = strings.Replace(arg, mount.MountPath, dir, 1)
		}
	}
	return in.startReplica(container)
}

// expectOtherVerbs waits until the account may do just these things besides get, list and watch.
// It asks about the release's namespace, where both the Role and the ClusterRoles count.
func (in *installation) expectOtherVerbs(want ...string) {
	in.t.Helper()
	config := rest.CopyConfig(in.Config)
	config.Impersonate.UserName = installedAccount
	client, err := kubernetes.NewForConfig(config)
	must(in.t, err)
	eventually(in.t, func(ctx context.Context) error {
		review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: installed}}
		review, err := client.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		var reads, others []string
		for _, rule := range review.Status.ResourceRules {
			for _, verb := range rule.Verbs {
				if slices.Contains([]string{"get", "list", "watch"}, verb) {
					reads = append(reads, rule.Resources...)
				} else if !strings.HasPrefix(rule.Resources[0], "selfsubject") { // every user may ask about itself
					others = append(others, verb+" "+strings.Join(rule.Resources, ","))
				}
			}
		}
		slices.Sort(others)
		if !slices.Contains(reads, "pods") || !slices.Equal(others, want) {
			return fmt.Errorf("the account may read %q, and may %q; want it to read pods, and only %q", reads, others, want)
		}
		return nil
	})
}

// checkFeeds also uses the second profile, which only the mounted configuration has.
func (in *installation) checkFeeds() {
	in.create(`{kind: Pod, metadata: {name: careful, labels: {careful: "true"}}, spec: {schedulerName: second}}`)
	in.expect(`{pod: careful, pending: [were under maintenance]}`)
	in.kubectl("", "delete", "windows.ops.example.com", "firmware")
	in.expect(`{pod: careful, node: [n1]}`)
}

// editChartPolicies adds a policy from a file, and rolls back over a hand edit. Neither may replace the pods.
func (in *installation) editChartPolicies() {
	before := in.deployment().Generation
	in.upgrade("--set-file", `policies.example\.rego=`+projectRoot+"/deploy/policies/example.rego")
	in.expectLoaded("example.rego")
	in.create(examplePod("waiting"))
	in.expect(`{pod: waiting, pending: [example label]}`)
	in.kubectl("", "-n", installed, "patch", "configmap", "policies", "-p", `{"data": {"upkeep.feed.yaml": "# by hand"}}`)
	in.helm("rollback", installed, "--force-conflicts")
	in.expect(`{pod: waiting, node: [n1]}`, installedStatus(`"status":"ok"`))
	if after := in.deployment().Generation; after != before {
		in.t.Errorf("a change to the policies took the Deployment from generation %d to %d", before, after)
	}
}

// expectLoaded waits for the event that names a changed file.
func (in *installation) expectLoaded(file string) {
	in.t.Helper()
	eventually(in.t, func(ctx context.Context) error {
		list, err := in.Client.EventsV1().Events(installed).List(ctx, metav1.ListOptions{FieldSelector: "reason=PoliciesLoaded"})
		if err != nil {
			return err
		}
		for _, event := range list.Items {
			if strings.Contains(event.Note, file) {
				return nil
			}
		}
		return fmt.Errorf("no event says that %s was loaded", file)
	})
}

// uninstall expects every object that Helm made to go.
func (in *installation) uninstall() {
	const kinds = "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,secrets,configmaps,services,deployments," +
		"poddisruptionbudgets,priorityclasses,flowschemas,servicemonitors,prometheusrules," +
		"mutatingadmissionpolicies,mutatingadmissionpolicybindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
	kubectl, err := controlplane.FindBinary("kubectl")
	must(in.t, err)
	list := func() []string {
		cmd := exec.Command(kubectl, "get", kinds, "--all-namespaces", "--selector=app.kubernetes.io/managed-by=Helm", "--output=name")
		cmd.Env = append(os.Environ(), "HOME="+in.t.TempDir(), "KUBECONFIG="+in.Kubeconfig)
		output, err := cmd.Output()
		must(in.t, err)
		return strings.Fields(string(output))
	}
	made := strings.Count(in.helm("get", "manifest", installed), "\nkind: ")
	if found := list(); len(found) != made {
		in.t.Errorf("the release has %d objects, but the cluster has %q", made, found)
	}
	in.helm("uninstall", installed)
	if left := list(); len(left) > 0 {
		in.t.Errorf("these outlived the release: %q", left)
	}
	in.expectRouted(routedNamespace, `{metadata: {name: web}}`, false)
}
