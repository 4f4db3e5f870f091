package controlplane

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
)

// Prometheus is a running server on loopback.
type Prometheus struct {
	*Process
	URL string

	dir, address string
}

// StartPrometheus returns once the server answers queries. It keeps its files in dir, and scrapes each
// of targets, which are such as 127.0.0.1:8080, several times a second. The caller must call Kill.
func StartPrometheus(ctx context.Context, dir string, targets ...string) (*Prometheus, error) {
	ports, err := FreePorts(1)
	if err != nil {
		return nil, err
	}
	config := "global: {scrape_interval: 500ms}\nscrape_configs:\n"
	for _, target := range targets {
		config += fmt.Sprintf("- {job_name: %q, honor_labels: true, static_configs: [{targets: [%[1]q]}]}\n", target)
	}
	if err := os.WriteFile(filepath.Join(dir, "prometheus.yaml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	p := &Prometheus{dir: dir, address: net.JoinHostPort(loopback, strconv.Itoa(ports[0]))}
	p.URL = "http://" + p.address
	return p, p.Start(ctx)
}

// Start runs the server again after Kill, at the same address.
func (p *Prometheus) Start(ctx context.Context) error {
	program, err := FindBinary("prometheus")
	if err != nil {
		return err
	}
	p.Process, err = StartProcess(filepath.Join(p.dir, "prometheus.log"), program, "--web.listen-address="+p.address,
		"--config.file="+filepath.Join(p.dir, "prometheus.yaml"), "--storage.tsdb.path="+filepath.Join(p.dir, "data"))
	if err != nil {
		return err
	}
	err = Eventually(ctx, startLimit, p.ready, p.Process)
	if err != nil {
		p.Kill()
	}
	return err
}

func (p *Prometheus) ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL+"/-/ready", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET /-/ready: %s", response.Status)
	}
	return nil
}
