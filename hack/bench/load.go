package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// loadFeed replaces node_load's own. A backlog is gone within 15 seconds, so it polls three times as often.
const loadFeed = "load: {prometheus: {query: node_load_percent, key: node, every: 5s}}\n"

// serveLoad starts a Prometheus that has a new load for every node at each scrape, too high on one node in twenty.
// It returns the flags that put node_load in force over it.
func (c *cluster) serveLoad(ctx context.Context) (flags []string, stop func(), err error) {
	root, rootErr := controlplane.ProjectRoot()
	dir, dirErr := os.MkdirTemp(c.Dir, "load")
	if err := errors.Join(rootErr, dirErr); err != nil {
		return nil, nil, err
	}
	feeds := filepath.Join(dir, "feeds")
	if err := errors.Join(os.Mkdir(feeds, 0o700), os.WriteFile(filepath.Join(feeds, "load.feed.yaml"), []byte(loadFeed), 0o600)); err != nil {
		return nil, nil, err
	}
	var scrapes atomic.Int64
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		scrapes.Add(1)
		var text []byte
		for i := range c.nodes {
			text = fmt.Appendf(text, "node_load_percent{node=\"node-%d\"} %v\n", i, 84*rand.Float64())
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_, _ = w.Write(text) // Prometheus scrapes again
	}))
	prometheus, err := controlplane.StartPrometheus(ctx, dir, exporter.Listener.Addr().String())
	if err != nil {
		exporter.Close()
		return nil, nil, err
	}
	stop = func() {
		prometheus.Kill()
		exporter.Close()
	}
	err = controlplane.Eventually(ctx, time.Minute, func(context.Context) error {
		if scrapes.Load() < 2 {
			return errors.New("the first scrape has not been stored")
		}
		return nil
	}, prometheus.Process)
	if err != nil {
		stop()
		return nil, nil, err
	}
	policy := filepath.Join(root, "examples", "policies", "node_load")
	return []string{"--prometheus-url=" + prometheus.URL, "--policy-dir=" + policy, "--policy-dir=" + feeds}, stop, nil
}
