package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// installed is the name of the namespace, and of nearly all that deploy puts in it.
const installed = "policy-scheduler"

// installation is a cluster with the manifests of deploy applied.
type installation struct {
	*cluster
	dir        string // a copy of deploy, for editing
	kubeconfig string // the service account's
	replicas   []deployedReplica
}

// deployedReplica stands in for a container, since there is no kubelet.
type deployedReplica struct {
	*controlplane.Process
	url string
}

func TestDeploy(t *testing.T) {
	t.Parallel()
	// Reset does not remove what kubectl made, so this cluster is not shared.
	own, err := scenario.StartCluster(t.Context())
	must(t, err)
	t.Cleanup(own.Stop)
	in := &installation{cluster: &cluster{own, t}, dir: t.TempDir(), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	must(t, os.CopyFS(in.dir, os.DirFS(projectRoot+"/deploy")))
	in.apply()
	must(t, in.WriteKubeconfig(in.kubeconfig, in.token(installed, installed)))
	deployment, err := in.Client.AppsV1().Deployments(installed).Get(t.Context(), installed, metav1.GetOptions{})
	must(t, err)
	in.admit(installed, deployment.Spec.Template.Spec)
	in.checkRights("system:serviceaccount:" + installed + ":" + installed)

	container := deployment.Spec.Template.Spec.Containers[0]
	leader := in.startReplica(container)
	in.placePods()
	in.checkNominees(deployment.Spec.Template.Spec)
	in.checkLeasePriority()
	in.startReplica(container)
	in.checkScraping()
	in.editPolicies()

	// The standby takes over while the ConfigMap is broken, and the static pod after it.
	in.handOver(leader, "second")
	standby := in.replicas[1]
	in.startReplica(in.staticPod())
	in.handOver(standby, "third")

	in.kubectl("", "-n", installed, "delete", "configmap", "policies")
	in.expect(`{pod: second-refused, node: [n1]}`)
	eventually(t, func(ctx context.Context) error {
		left, err := in.Client.CoreV1().ConfigMaps(installed).List(ctx,
			metav1.ListOptions{FieldSelector: "metadata.name!=" + installed + "-filters"})
		if err == nil && len(left.Items) > 0 {
			return fmt.Errorf("%s is still there", left.Items[0].Name)
		}
		return err
	})
	for _, replica := range in.replicas {
		replica.checkNothingForbidden(t)
	}
}

func (r deployedReplica) checkNothingForbidden(t *testing.T) {
	t.Helper()
	if line := regexp.MustCompile(`(?i).*forbidden.*`).FindString(r.Log()); line != "" {
		t.Errorf("the account lacks a permission: %s", line)
	}
}

// apply fails on a warning too, which is how a Deployment breaks its namespace's Pod Security level.
func (in *installation) apply() {
	in.t.Helper()
	in.kubectl("", "apply", "--warnings-as-errors", "-k", in.dir)
}

func (in *installation) admit(namespace string, spec corev1.PodSpec) {
	in.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: installed}, Spec: spec}
	_, err := in.Client.CoreV1().Pods(namespace).Create(in.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	must(in.t, err)
}

func (in *installation) token(namespace, account string) string {
	in.t.Helper()
	token, err := in.Client.CoreV1().ServiceAccounts(namespace).CreateToken(in.t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(in.t, err)
	return token.Status.Token
}

// checkRights covers what the user must not do, and the calls that only a fault or a long wait brings about.
func (in *installation) checkRights(user string) {
	in.t.Helper()
	type request = authorizationv1.ResourceAttributes
	const leases = "coordination.k8s.io"
	for allowed, requests := range map[bool][]request{
		true: {
			{Verb: "get", Resource: "pods", Namespace: "default"},
			{Verb: "get", Resource: "persistentvolumes"},
			{Verb: "watch", Group: "scheduling.k8s.io", Resource: "podgroups"},
			{Verb: "get", Resource: "persistentvolumeclaims", Namespace: "default"},
			{Verb: "patch", Group: "events.k8s.io", Resource: "events", Namespace: "default"},
			{Verb: "update", Group: leases, Resource: "leases", Namespace: installed, Name: installed},
		},
		false: {
			{Verb: "get", Resource: "secrets", Namespace: installed},
			{Verb: "list", Resource: "configmaps", Namespace: "kube-system"},
			{Verb: "create", Resource: "configmaps", Namespace: "default"},
			{Verb: "patch", Resource: "configmaps", Namespace: "kube-system", Name: "extension-apiserver-authentication"},
			{Verb: "create", Resource: "pods", Namespace: "default"},
			{Verb: "update", Resource: "pods", Namespace: installed},
			{Verb: "patch", Resource: "pods", Namespace: installed},
			{Verb: "patch", Resource: "pods", Namespace: "default"},
			{Verb: "create", Resource: "pods", Subresource: "exec", Namespace: "default"},
			{Verb: "patch", Resource: "nodes"},
			{Verb: "delete", Resource: "persistentvolumes"},
			{Verb: "update", Group: "apps", Resource: "deployments", Namespace: installed},
			{Verb: "update", Group: leases, Resource: "leases", Namespace: "kube-system", Name: "kube-scheduler"},
			{Verb: "update", Group: leases, Resource: "leases", Namespace: installed, Name: "another"},
		},
	} {
		for _, r := range requests {
			eventually(in.t, func(ctx context.Context) error {
				review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &r}}
				review, err := in.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
				if err == nil && review.Status.Allowed != allowed {
					return fmt.Errorf("%s: %+v: got allowed=%t", user, r, !allowed)
				}
				return err
			})
		}
	}
}

// checkNominees has a pod of another scheduler evicted, whose nominee must be admitted. A pod that could run must not be.
func (in *installation) checkNominees(runnable corev1.PodSpec) {
	t := in.t
	in.create(`{kind: PriorityClass, metadata: {name: contender}, value: 1000}`,
		`{kind: Pod, metadata: {name: theirs, labels: {linger: "true"}}, spec: {schedulerName: default-scheduler, nodeName: n1,
			containers: [{name: main, image: none, ports: [{containerPort: 80, hostPort: 80}]}]}}`,
		`{kind: Pod, metadata: {name: contender}, spec: {priorityClassName: contender,
			containers: [{name: main, image: none, ports: [{containerPort: 80, hostPort: 80}]}]}}`)
	expectNominees := func(want int) {
		eventually(t, func(ctx context.Context) error {
			pods, err := in.Client.CoreV1().Pods(installed).List(ctx, metav1.ListOptions{FieldSelector: "status.nominatedNodeName=n1"})
			if err == nil && len(pods.Items) != want {
				return fmt.Errorf("there are %d nominees, want %d", len(pods.Items), want)
			}
			return err
		})
	}
	expectNominees(1)
	in.kubectl("", "delete", "pod", "contender", "theirs", "--force")
	expectNominees(0)

	config, err := clientcmd.BuildConfigFromFlags("", in.kubeconfig)
	must(t, err)
	pods := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(installed)
	eventually(t, func(ctx context.Context) error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "runnable"}, Spec: runnable}
		_, err := pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !strings.Contains(fmt.Sprint(err), "only pods that have a scheduling gate") {
			return fmt.Errorf("a pod with no gate got the answer %q", fmt.Sprint(err))
		}
		return nil
	})
}

// startReplica runs a container's arguments, and returns once its probes pass.
// Only the address and the way to the credentials differ from a pod's.
func (in *installation) startReplica(container corev1.Container) deployedReplica {
	in.t.Helper()
	ports, err := controlplane.FreePorts(1)
	must(in.t, err)
	args := strings.Fields(strings.ReplaceAll(strings.Join(container.Args, " "), "$(POD_NAMESPACE)", installed))
	args = append(args, "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", ports[0]),
		"--kubeconfig="+in.kubeconfig, "--authentication-kubeconfig="+in.kubeconfig, "--authorization-kubeconfig="+in.kubeconfig)
	replica := deployedReplica{in.startSchedulerWith(nil, args...), fmt.Sprint("https://127.0.0.1:", ports[0])}
	in.replicas = append(in.replicas, replica)
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		port := probe.HTTPGet.Port.IntVal
		for _, named := range container.Ports {
			if named.Name == probe.HTTPGet.Port.StrVal {
				port = named.ContainerPort
			}
		}
		if probe.HTTPGet.Scheme != corev1.URISchemeHTTPS || !strings.Contains(strings.Join(container.Args, " "), fmt.Sprint("--secure-port=", port, " ")) {
			in.t.Errorf("the probe %v misses the secure port", probe.HTTPGet)
		}
		in.expectStatus(replica, probe.HTTPGet.Path, "", http.StatusOK)
	}
	return replica
}

func (in *installation) expectStatus(replica deployedReplica, path, token string, want int) {
	in.t.Helper()
	// Like the kubelet, it takes the self-signed certificate.
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	request, err := http.NewRequestWithContext(in.t.Context(), http.MethodGet, replica.url+path, nil)
	must(in.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	must(in.t, controlplane.Eventually(in.t.Context(), scenario.StartLimit, func(context.Context) error {
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != want {
			return fmt.Errorf("%s: got %s, want %d", path, response.Status, want)
		}
		return nil
	}, replica.Process))
}

func (in *installation) checkScraping() {
	in.create(`{kind: ServiceAccount, metadata: {name: scraper}}`,
		`{kind: ClusterRoleBinding, metadata: {name: scraper}, subjects: [{kind: ServiceAccount, name: scraper, namespace: default}],
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-scheduler-metrics-reader}}`)
	token := in.token("default", "scraper")
	for _, replica := range in.replicas {
		in.expectStatus(replica, "/metrics", "", http.StatusForbidden)
		in.expectStatus(replica, "/metrics", token, http.StatusOK)
		in.expectStatus(replica, "/debug/pprof/", token, http.StatusForbidden)
	}
}

// placePods makes the scheduler look up each kind of owner, and write all that placing a pod can take.
func (in *installation) placePods() {
	const claim = `{kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	in.create(`{kind: Node, metadata: {name: n1}}`,
		`{kind: PriorityClass, metadata: {name: high}, value: 1000}`,
		`{kind: StorageClass, metadata: {name: static}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`,
		`{kind: StorageClass, metadata: {name: dynamic}, provisioner: disk.example.com, volumeBindingMode: WaitForFirstConsumer}`,
		`{kind: PersistentVolume, metadata: {name: pv}, status: {phase: Available},
			spec: {storageClassName: static, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disk.example.com, volumeHandle: pv}}}`,
		fmt.Sprintf(claim, "static"), fmt.Sprintf(claim, "dynamic"),
		`{kind: DeviceClass, metadata: {name: gpu}}`,
		`{kind: ResourceSlice, metadata: {name: n1}, spec: {driver: gpu.example.com, nodeName: n1, pool: {name: n1, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-0}]}}`,
		`{kind: ResourceClaim, metadata: {name: gpu}, spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}`,
		`{kind: Pod, metadata: {name: victim}, spec: {nodeName: n1, requests: {cpu: "4"}}}`,
		`{kind: Pod, metadata: {name: urgent}, spec: {priorityClassName: high, requests: {cpu: "2"}}}`,
		`{kind: Pod, metadata: {name: device}, spec: {resourceClaims: [{name: gpu, resourceClaimName: gpu}]}}`,
		`{kind: Pod, metadata: {name: static}, spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: static}}]}}`,
		`{kind: Pod, metadata: {name: dynamic}, spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: dynamic}}]}}`)
	owners := map[string]string{
		"ReplicationController": "v1", "Job": "batch/v1", "CronJob": "batch/v1",
		"ReplicaSet": "apps/v1", "Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1",
	}
	for kind, version := range owners {
		in.create(fmt.Sprintf(`{kind: Pod, metadata: {name: of-%s, labels: {orphan: "true"},
			ownerReferences: [{apiVersion: %s, kind: %s, name: unseen, uid: %[1]s, controller: true}]}}`, strings.ToLower(kind), version, kind))
	}
	in.expect(fmt.Sprintf(`{pods: orphan=true, perNode: {n1: %d}}`, len(owners)),
		`{pod: urgent, node: [n1]}`, `{pod: urgent, event: Scheduled}`, `{pod: victim, gone: true}`, `{pod: device, node: [n1]}`,
		`{object: {kind: ResourceClaim, metadata: {name: gpu}, status: {reservedFor: [{name: device}]}}}`,
		`{object: {kind: PersistentVolume, metadata: {name: pv}, spec: {claimRef: {name: static}}}}`,
		`{object: {kind: PersistentVolumeClaim, metadata: {name: dynamic, annotations: {volume.kubernetes.io/selected-node: n1}}}}`)
	// What the volume controller would do.
	in.kubectl("", "patch", "pvc", "static", "-p", `{"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "pv"}}`)
	in.expect(`{pod: static, node: [n1]}`)
}

func examplePod(name string) string {
	return fmt.Sprintf(`{kind: Pod, metadata: {name: %s, labels: {policy-scheduler/example: blue}}}`, name)
}

func installedStatus(text string) string {
	return strings.Replace(statusHas("policies", text), "namespace: default", "namespace: "+installed, 1)
}

// editPolicies edits the folder and applies it, as an operator would. It leaves the ConfigMap broken.
func (in *installation) editPolicies() {
	t := in.t
	files, err := os.ReadDir(filepath.Join(in.dir, "policies"))
	must(t, err)
	for _, file := range files {
		in.expect(fmt.Sprintf(`{object: {kind: ConfigMap, metadata: {name: policies, namespace: %s}, data: {%s: "~"}}}`, installed, file.Name()))
	}
	edit := func(name, content string) {
		writeFile(t, filepath.Join(in.dir, "policies", name), content)
		in.apply()
	}
	in.create(examplePod("waiting"))
	in.expect(installedStatus(`"status":"ok"`), `{pod: waiting, pending: [example label]}`)
	edit("settings.yaml", "settings: {example: {mode: disabled}}")
	in.expect(`{pod: waiting, node: [n1]}`)

	status := func() string {
		object, err := in.Client.CoreV1().ConfigMaps(installed).Get(t.Context(), "policies", metav1.GetOptions{})
		must(t, err)
		return object.Annotations["policy-scheduler/status"]
	}
	disabled := in.pod("waiting").Annotations["policy-scheduler/revision"]
	in.expect(installedStatus(disabled))
	edit("settings.yaml", "settings: {}")
	eventually(t, func(context.Context) error {
		if got := status(); strings.Contains(got, disabled) || !strings.Contains(got, `"status":"ok"`) || strings.Contains(got, "warning") {
			return fmt.Errorf("got status %s", got)
		}
		return nil
	})
	edit("example.rego", "package scheduler.example\n\ndeny contains if {\n")
	in.expect(installedStatus("example.rego:"))

	versions := func() (all []string) {
		list, err := in.Client.CoreV1().ConfigMaps(installed).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		for _, object := range list.Items {
			all = append(all, object.Name+"@"+object.ResourceVersion)
		}
		return all
	}
	before := versions()
	in.apply()
	if after := versions(); len(after) != 3 || fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("applying again must leave the ConfigMap, its copy and the record of filters alone: got %v, from %v", after, before)
	}
	in.expect(`{object: {kind: Deployment, metadata: {name: policy-scheduler, namespace: policy-scheduler, generation: 1}}}`)
}

// handOver stops the leader, and expects its successor to enforce the last good policies.
func (in *installation) handOver(leader deployedReplica, prefix string) {
	in.t.Helper()
	ctx, cancel := context.WithTimeout(in.t.Context(), scenario.ExpectLimit)
	defer cancel()
	if code, err := leader.Terminate(ctx); code != 0 || err != nil {
		in.t.Fatalf("after SIGTERM: exit code %d, error %v", code, err)
	}
	in.create(examplePod(prefix+"-refused"), fmt.Sprintf(`{kind: Pod, metadata: {name: %s}}`, prefix))
	in.expect(fmt.Sprintf(`{pod: %s, node: [n1]}`, prefix), fmt.Sprintf(`{pod: %s-refused, pending: [example label]}`, prefix),
		`{object: {kind: Lease, metadata: {name: policy-scheduler, namespace: policy-scheduler}, spec: {holderIdentity: "~_"}}}`)
}

// staticPod applies the example's permissions, and returns its container.
func (in *installation) staticPod() corev1.Container {
	dir := filepath.Join(in.dir, "static-pod")
	in.kubectl("", "apply", "--warnings-as-errors", "-k", dir)
	in.checkRights(installed)
	text, err := os.ReadFile(filepath.Join(dir, "pod.yaml"))
	must(in.t, err)
	var pod corev1.Pod
	must(in.t, yaml.UnmarshalStrict(text, &pod))
	in.admit(pod.Namespace, pod.Spec)
	return pod.Spec.Containers[0]
}
