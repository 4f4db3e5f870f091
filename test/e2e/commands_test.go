package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const decisionAnnotation = "policy-scheduler/decision"

// pluginUser runs the commands through the real kubectl.
type pluginUser struct {
	t       *testing.T
	kubectl string
	env     []string
}

// newPluginUser's kubeconfig also has the context "shop", for that namespace, and "guest", for the account default/guest.
func newPluginUser(c *cluster) *pluginUser {
	t, dir := c.t, c.t.TempDir()
	kubectl, err := controlplane.FindBinary("kubectl")
	must(t, err)
	for _, name := range []string{"kubectl-policy_scheduler", "kubectl_complete-policy_scheduler"} {
		must(t, os.Symlink(schedulerBinary, filepath.Join(dir, name)))
	}
	c.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: guest}}`)
	accounts := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	token, err := accounts.CreateToken(t.Context(), "guest", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	must(t, err)
	current := config.Contexts[config.CurrentContext]
	config.AuthInfos["guest"] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	config.Contexts["guest"] = &clientcmdapi.Context{Cluster: current.Cluster, AuthInfo: "guest"}
	config.Contexts["shop"] = &clientcmdapi.Context{Cluster: current.Cluster, AuthInfo: current.AuthInfo, Namespace: "shop"}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, kubeconfig))
	return &pluginUser{t, kubectl, append(os.Environ(), "PATH="+dir, "HOME="+dir, "KUBECONFIG="+kubeconfig, "KUBERNETES_SERVICE_HOST=")}
}

// expect runs kubectl. Each pattern must match a line of its standard output or error.
func (u *pluginUser) expect(status int, args string, patterns ...string) {
	u.t.Helper()
	cmd := exec.CommandContext(u.t.Context(), u.kubectl, strings.Fields(args)...)
	cmd.Env = u.env
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		u.t.Errorf("kubectl %s: %v, want status %d\n%s", args, err, status, out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).Match(out) {
			u.t.Errorf("kubectl %s: nothing matches %q in:\n%s", args, pattern, out)
		}
	}
}

func schedulerDeployment(namespace, args string) string {
	return fmt.Sprintf(`{kind: Deployment, metadata: {name: placer, namespace: %s, labels: {app.kubernetes.io/name: policy-scheduler}},
spec: {selector: {matchLabels: {app: placer}}, template: {metadata: {labels: {app: placer}}, spec: {containers: [{name: scheduler,
args: [%s], env: [{name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]}]}}}}`, namespace, args)
}

func TestCommandsFindTheInstallation(t *testing.T) {
	c := newCluster(t)
	const policies = `{kind: ConfigMap, metadata: {name: team, namespace: %s, labels: {policy-scheduler/policies: "true"}},
data: {closed.rego: %q}}`
	c.create(
		`{kind: Namespace, metadata: {name: placing}}`, `{kind: Namespace, metadata: {name: shop}}`,
		`{kind: Node, metadata: {name: a}}`, `{kind: Node, metadata: {name: b}}`,
		`{kind: Pod, metadata: {name: web}}`, `{kind: Pod, metadata: {name: web, namespace: shop}}`,
		fmt.Sprintf(policies, "placing", closeNode("a")))
	u := newPluginUser(c)
	// The shipped policies take a while to compile, and play no part here.
	const list, explain = "policy-scheduler policies list --builtin-policies=false", "policy-scheduler explain --builtin-policies=false"

	u.expect(0, list, `^Policies: ConfigMap team in placing \(the only namespace with policies`, `^closed `)
	c.create(fmt.Sprintf(policies, "shop", closeNode("b")))
	u.expect(2, list, `several namespaces have policies; choose with --policy-namespace: placing, shop$`)

	c.create(schedulerDeployment("placing", `"--policy-namespace=$(POD_NAMESPACE)", --policy-dir, /etc/rules`))
	u.expect(0, explain+" pod/web", `^Policies: ConfigMap team in placing \(read by Deployment placing/placer\) at https://`,
		`^warning: Deployment placing/placer runs with --policy-dir=/etc/rules, which cannot be seen`, `^Pod: +default/web$`, `^Winner: +b,`)
	u.expect(0, explain+" web --context shop --policy-namespace shop", `^Pod: +shop/web$`, `^Winner: +a,`)

	c.create(schedulerDeployment("default", `--scheduler-name=other, --policy-namespace, shop`))
	u.expect(2, explain+" web", `several installations.*Deployment default/placer reads shop; Deployment placing/placer reads placing$`)
	u.expect(0, explain+" web --scheduler-name other --context shop -n default", `^Pod: +default/web$`, `^Winner: +a,`)

	u.expect(2, list+" --context guest", `^warning: cannot look for the scheduler.*set --policy-namespace: deployments.apps is forbidden`,
		`list the ConfigMaps of policies in kube-system.*forbidden`)
	u.expect(2, list+" --user guest", `is forbidden: User "system:serviceaccount:default:guest"`)
	u.expect(2, list+" --as ann --request-timeout 1m", `is forbidden: User "ann"`)
	u.expect(0, "policy-scheduler audit --builtin-policies=false --policy-namespace shop -n shop -A")

	u.expect(0, "policy-scheduler", `^  kubectl policy-scheduler \[command\]$`)
	u.expect(0, "__complete policy-scheduler explain -n shop pod/", `^pod/web$`)
	u.expect(0, "__complete policy-scheduler explain -n sh", `^shop$`)
	u.expect(0, "__complete policy-scheduler explain --as ann -n sh", `^Completion ended.*\n:4$`)
}

func TestDecisionIsExplainedAndCanBeTurnedOff(t *testing.T) {
	c := newCluster(t)
	c.create(
		`{kind: Node, metadata: {name: large}, status: {allocatable: {cpu: "64", memory: 128Gi}}}`, `{kind: Node, metadata: {name: small}}`,
		`{kind: Pod, metadata: {name: recorded}, spec: {requests: {cpu: "2", memory: 4Gi}}}`)
	scheduler := c.startScheduler()
	c.expect(`{pod: recorded, node: [large]}`)
	scheduler.Kill()
	newWhatIf(c).expect([]string{"explain", "recorded"},
		`^Recorded: +large, with a total of \d+, of 2 feasible nodes; the runner-up was small, with \d+$`, `^resources +96 +50$`)

	c.startScheduler("--record-decisions=false")
	c.create(`{kind: Pod, metadata: {name: unrecorded}}`)
	c.expect(`{pod: unrecorded, node: [large, small]}`)
	if annotations := c.pod("unrecorded").Annotations; annotations[decisionAnnotation] != "" || annotations[revisionAnnotation] == "" {
		t.Errorf("the annotations are %v", annotations)
	}
}
