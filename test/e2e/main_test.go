// Package e2e tests the policy-scheduler binary against real API servers.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
)

const (
	projectRoot = "../.."
	// defaultParallel is also the number of control planes. The tests mostly
	// wait, so it does not follow the number of cores.
	defaultParallel = "4"
)

// schedulerBinary is the program under test. TestMain sets it.
var schedulerBinary string

// idle holds the empty clusters that no test is using.
var idle = clusterPool{clusters: map[string][]*scenario.Cluster{}}

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	// Set before the flags are parsed, so that -parallel overrides it.
	if err := flag.Set("test.parallel", defaultParallel); err != nil {
		return err
	}
	if schedulerBinary = os.Getenv("E2E_SCHEDULER"); schedulerBinary == "" {
		dir, err := os.MkdirTemp("", "e2e-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		schedulerBinary = filepath.Join(dir, "policy-scheduler")
		if out, err := exec.Command("go", "build", "-o", schedulerBinary, projectRoot+"/cmd/policy-scheduler").CombinedOutput(); err != nil {
			return fmt.Errorf("build the scheduler: %w\n%s", err, out)
		}
	}
	defer idle.stopAll()
	m.Run() // the test binary exits with its result once TestMain returns
	return nil
}

// clusterPool lets tests reuse control planes, which take seconds to start.
type clusterPool struct {
	mu       sync.Mutex                     // guards clusters
	clusters map[string][]*scenario.Cluster // by the API server's extra flags
}

// take returns nil if the pool has no cluster with these flags.
func (p *clusterPool) take(flags []string) *scenario.Cluster {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := strings.Join(flags, " ")
	if len(p.clusters[key]) == 0 {
		return nil
	}
	c := p.clusters[key][0]
	p.clusters[key] = p.clusters[key][1:]
	return c
}

func (p *clusterPool) put(flags []string, c *scenario.Cluster) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := strings.Join(flags, " ")
	p.clusters[key] = append(p.clusters[key], c)
}

func (p *clusterPool) stopAll() {
	for _, clusters := range p.clusters {
		for _, c := range clusters {
			c.Stop()
		}
	}
}
