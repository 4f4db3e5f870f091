package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// longLease outlasts every wait, so that only a release can hand it over.
const longLease = 3 * waitLimit

// replica is a scheduler behind a proxy of its own.
type replica struct {
	*controlplane.Process
	t     *testing.T
	proxy *proxy
	url   string
	start gauges
}

// startReplica returns once the replica is ready. A lease of 0 turns the election off.
func (r *run) startReplica(lease time.Duration, extraFlags ...string) *replica {
	t := r.t
	ports, err := controlplane.FreePorts(1)
	must(t, err)
	s := &replica{t: t, proxy: startProxy(t, r.cp), url: fmt.Sprintf("http://127.0.0.1:%d", ports[0])}
	flags := []string{
		"--kubeconfig=" + s.proxy.kubeconfig, "--policy-dir=" + r.policyDir, "--kube-api-qps=-1", "--policy-timeout=1m",
		"--secure-port=0", "--bind-address=127.0.0.1", fmt.Sprint("--port=", ports[0]), fmt.Sprint("--leader-elect=", lease > 0),
	}
	if lease > 0 {
		flags = append(flags, fmt.Sprint("--leader-elect-resource-name=", r.leaseName),
			fmt.Sprint("--leader-elect-lease-duration=", lease), fmt.Sprint("--leader-elect-renew-deadline=", lease*2/3),
			fmt.Sprint("--leader-elect-retry-period=", currentScale().lease*2/15))
	}
	s.Process = startProcess(t, schedulerBinary, append(flags, extraFlags...)...)
	await(t, func() error {
		if _, err := s.get("/readyz"); err != nil {
			return err
		}
		return s.logged("Cluster state is synced")
	}, s.Process)
	s.start = s.gauges()
	return s
}

// startProcess runs a program until the test ends. A data race in it fails the test.
func startProcess(t *testing.T, program string, args ...string) *controlplane.Process {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"HOME=" + t.TempDir()} // so that it cannot find the developer's own cluster
	p, err := controlplane.StartCommand(filepath.Join(t.TempDir(), "log"), cmd)
	must(t, err)
	t.Cleanup(func() {
		p.Kill()
		log := p.Log()
		if at := strings.Index(log, "WARNING: DATA RACE"); at >= 0 {
			t.Errorf("%s has a data race:\n%s", program, log[at:])
		} else if t.Failed() {
			t.Logf("last output of %s:\n%s", cmd, log[max(0, len(log)-3000):])
		}
	})
	return p
}

func (s *replica) logged(text string) error {
	return unless(strings.Contains(s.Log(), text), "the log does not have %q", text)
}

func (s *replica) get(path string) (string, error) {
	client := http.Client{Timeout: waitLimit, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(s.url + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	return string(body), unless(response.StatusCode == http.StatusOK, "%s: %s", path, response.Status)
}

func (s *replica) gauges() gauges {
	text, err := s.get("/metrics")
	must(s.t, err)
	sums := gauges{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] != "#" {
			name, _, _ := strings.Cut(fields[0], "{")
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			must(s.t, err)
			sums[name] += value
		}
	}
	return sums
}

func (s *replica) awaitLead() {
	s.t.Helper()
	await(s.t, func() error {
		return unless(s.gauges()["leader_election_master_status"] == 1, "the replica does not lead")
	}, s.Process)
}

// awaitFate waits until at least n requests have met a fate.
func (s *replica) awaitFate(f fate, n int) {
	s.t.Helper()
	await(s.t, func() error {
		got, _ := s.proxy.met(f)
		return unless(got >= n, "%d requests were %s, want %d", got, f, n)
	}, s.Process)
}

// awaitBinds is awaitFate for binds alone.
func (s *replica) awaitBinds(f fate, n int) {
	s.t.Helper()
	await(s.t, func() error {
		_, got := s.proxy.met(f)
		return unless(got >= n, "%d binds were %s, want %d", got, f, n)
	}, s.Process)
}

func (s *replica) exitCode() int {
	ctx, cancel := context.WithTimeout(s.t.Context(), waitLimit)
	defer cancel()
	code, err := s.Wait(ctx)
	must(s.t, err)
	return code
}
