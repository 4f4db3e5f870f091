package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// kubelet stands in for the kubelets of all nodes. It runs the pods in the scheduler's namespace as processes, with their own
// arguments and service account, and serves their logs. It reports any other pod that has a node as running.
type kubelet struct {
	*cluster
	mu       sync.Mutex                 // guards replicas
	replicas map[string]deployedReplica // by pod name, including those that have ended
}

// startKubelet registers the nodes. Pods start and stop only in calls to sync.
func (c *cluster) startKubelet(nodes ...string) *kubelet {
	k := &kubelet{cluster: c, replicas: map[string]deployedReplica{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if replica, started := k.replicas[r.PathValue("pod")]; started {
			_, _ = io.WriteString(w, replica.Log()) // the reader sees what is missing
		}
	})
	server := httptest.NewTLSServer(mux)
	c.t.Cleanup(server.Close)
	address := server.Listener.Addr().(*net.TCPAddr)
	for _, name := range nodes {
		c.create(fmt.Sprintf(`{kind: Node, metadata: {name: %s, labels: {kubernetes.io/os: linux}},
			status: {addresses: [{type: InternalIP, address: "%s"}], daemonEndpoints: {kubeletEndpoint: {Port: %d}}}}`,
			name, address.IP, address.Port))
	}
	return k
}

// sync starts the pods that have been given a node, and stops those that have been deleted.
func (k *kubelet) sync() {
	k.t.Helper()
	pods, err := k.Client.CoreV1().Pods("").List(k.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	must(k.t, err)
	present := map[string]bool{}
	for _, pod := range pods.Items {
		present[pod.Name] = pod.DeletionTimestamp == nil
		if pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil {
			k.run(pod)
		}
	}
	for name, replica := range k.replicas {
		if present[name] {
			must(k.t, replica.Alive())
		} else {
			k.stop(replica.Process)
		}
	}
}

func (k *kubelet) run(pod corev1.Pod) {
	k.t.Helper()
	if pod.Namespace == installed {
		in := &installation{cluster: k.cluster, kubeconfig: filepath.Join(k.t.TempDir(), "kubeconfig")}
		must(k.t, k.WriteKubeconfig(in.kubeconfig, in.token(pod.Namespace, pod.Spec.ServiceAccountName)))
		replica := in.startReplica(pod.Spec.Containers[0])
		k.mu.Lock()
		k.replicas[pod.Name] = replica
		k.mu.Unlock()
	}
	const running = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	pods := k.Client.CoreV1().Pods(pod.Namespace)
	_, err := pods.Patch(k.t.Context(), pod.Name, types.StrategicMergePatchType, []byte(running), metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsNotFound(err) {
		k.t.Fatal(err)
	}
}

func (k *kubelet) stop(process *controlplane.Process) {
	k.t.Helper()
	if process.Alive() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(k.t.Context(), scenario.StartLimit)
	defer cancel()
	_, err := process.Terminate(ctx)
	must(k.t, err)
}
