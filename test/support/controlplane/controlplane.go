// Package controlplane runs a real etcd and kube-apiserver on loopback, for
// tests and the demo. There is no kubelet, and no controller runs unless
// StartControllers asks for it.
package controlplane

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	loopback = "127.0.0.1"
	// startLimit is generous because several API servers may start at once on a small machine.
	startLimit    = 3 * time.Minute
	startAttempts = 3
)

// ControlPlane is a running etcd and kube-apiserver. Its fields are read-only.
// Stop and RestartAPIServer must not run concurrently with other methods.
type ControlPlane struct {
	// Dir is a temporary folder with the servers' data and logs. Stop removes it.
	Dir string
	// Kubeconfig is the path of a kubeconfig for a cluster administrator.
	Kubeconfig string
	// Config has the same credentials and no rate limit. Copy it before changing it.
	Config *rest.Config
	// Client is built from Config.
	Client kubernetes.Interface

	etcd, apiserver *Process
	etcdURL         string
	port            string
	flags           []string
}

// Start returns once the API server is ready. ctx bounds only the start; the
// caller must call Stop. A program that is not installed gives ErrNotInstalled.
// flags are added to the API server's.
func Start(ctx context.Context, flags ...string) (*ControlPlane, error) {
	for attempt := 1; ; attempt++ {
		dir, err := os.MkdirTemp("", "controlplane-")
		if err != nil {
			return nil, fmt.Errorf("start the control plane: %w", err)
		}
		cp := &ControlPlane{Dir: dir, flags: flags}
		if err = cp.start(ctx); err == nil {
			return cp, nil
		}
		cp.Stop()
		// Another process can take a port between FreePorts and the server's bind.
		if attempt == startAttempts || !strings.Contains(err.Error(), "address already in use") {
			return nil, fmt.Errorf("start the control plane: %w", err)
		}
	}
}

// Stop kills the servers and removes Dir. It may be called more than once.
func (cp *ControlPlane) Stop() {
	cp.apiserver.Kill()
	cp.etcd.Kill()
	_ = os.RemoveAll(cp.Dir) // at worst a temporary folder stays behind
}

// RestartAPIServer kills the API server and starts it again with the same
// address, credentials and data. It returns once the server is ready.
func (cp *ControlPlane) RestartAPIServer(ctx context.Context) error {
	cp.apiserver.Kill()
	return cp.startAPIServer(ctx)
}

// StartControllers runs the named kube-controller-manager controllers, such as
// "job-controller", with the API server's feature gates. The caller must kill the process.
func (cp *ControlPlane) StartControllers(names ...string) (*Process, error) {
	args := []string{
		"--kubeconfig=" + cp.Kubeconfig,
		"--controllers=" + strings.Join(names, ","),
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=500",
		"--kube-api-burst=500",
		"--flex-volume-plugin-dir=" + cp.path("flex"),
	}
	return cp.run("kube-controller-manager", append(args, cp.gateFlags()...)...)
}

// StartKubeScheduler runs kube-scheduler, with the API server's feature gates. The caller must kill the process.
func (cp *ControlPlane) StartKubeScheduler() (*Process, error) {
	args := []string{"--kubeconfig=" + cp.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	return cp.run("kube-scheduler", append(args, cp.gateFlags()...)...)
}

func (cp *ControlPlane) gateFlags() (flags []string) {
	for _, flag := range cp.flags {
		if strings.HasPrefix(flag, "--feature-gates=") {
			flags = append(flags, flag)
		}
	}
	return flags
}

func (cp *ControlPlane) start(ctx context.Context) error {
	ports, err := FreePorts(3)
	if err != nil {
		return err
	}
	cp.port = strconv.Itoa(ports[0])
	cp.etcdURL = fmt.Sprintf("http://%s:%d", loopback, ports[1])
	peerURL := fmt.Sprintf("http://%s:%d", loopback, ports[2])
	if err := cp.writeCredentials(); err != nil {
		return err
	}
	cp.etcd, err = cp.run("etcd",
		"--data-dir="+cp.path("etcd"),
		"--unsafe-no-fsync",
		"--quota-backend-bytes=8589934592", // the largest benchmark can outgrow the default of 2 GiB
		"--listen-client-urls="+cp.etcdURL,
		"--advertise-client-urls="+cp.etcdURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL)
	if err != nil {
		return err
	}
	return cp.startAPIServer(ctx)
}

func (cp *ControlPlane) startAPIServer(ctx context.Context) (err error) {
	const disable = "--disable-admission-plugins="
	flags := cp.flags
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, disable) }) {
		// Each of these plugins leaves work for a controller, and none is running.
		flags = append(slices.Clip(flags), disable+"ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection")
	}
	cp.apiserver, err = cp.run("kube-apiserver", append([]string{
		"--etcd-servers=" + cp.etcdURL,
		"--bind-address=" + loopback,
		"--advertise-address=" + loopback,
		"--secure-port=" + cp.port,
		"--endpoint-reconciler-type=none",
		"--tls-cert-file=" + cp.path(certFile),
		"--tls-private-key-file=" + cp.path(keyFile),
		"--token-auth-file=" + cp.path(tokensFile),
		"--authorization-mode=RBAC",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged",
		"--service-account-issuer=https://localhost",
		"--service-account-key-file=" + cp.path(signingKeyFile),
		"--service-account-signing-key-file=" + cp.path(signingKeyFile),
	}, flags...)...)
	if err != nil {
		return err
	}
	return Eventually(ctx, startLimit, cp.ready, cp.etcd, cp.apiserver)
}

func (cp *ControlPlane) ready(ctx context.Context) error {
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"} {
		if err := cp.Client.CoreV1().RESTClient().Get().AbsPath(path).Timeout(5 * time.Second).Do(ctx).Error(); err != nil {
			return fmt.Errorf("get %s: %w", path, err)
		}
	}
	return nil
}

func (cp *ControlPlane) run(program string, args ...string) (*Process, error) {
	binary, err := FindBinary(program)
	if err != nil {
		return nil, err
	}
	return StartProcess(cp.path(program+".log"), binary, args...)
}

func (cp *ControlPlane) path(name string) string { return filepath.Join(cp.Dir, name) }

// FreePorts returns n distinct loopback ports that are unused right now.
func FreePorts(n int) ([]int, error) {
	ports := make([]int, n)
	for i := range ports {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close() // held until the end, so that the ports differ
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}
