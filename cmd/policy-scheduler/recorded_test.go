package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

func TestNowWarnsOfASnapshotsPrometheusValues(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"status": "success",
			"data": {"resultType": "vector", "result": [{"metric": {"node": "calm"}, "value": [1768478400, "20"]}]}}`)
	}))
	defer server.Close()
	stderrOf := func(args ...string) string {
		var stderr strings.Builder
		if status := run(t.Context(), args, streams{nil, io.Discard, &stderr}); status != 0 {
			t.Fatalf("%v: got status %d and %q", args, status, &stderr)
		}
		return stderr.String()
	}
	saved := filepath.Join(t.TempDir(), "saved")
	stderrOf("snapshot", saved, "-f", "../../examples/clusters/node_load.yaml", "--policy-dir", "../../examples/policies/node_load",
		"--prometheus-url", server.URL, "--now", "2026-01-15T12:00:00.5Z")

	const warning = "feed load has the values recorded at 2026-01-15T12:00:00Z"
	if got := stderrOf("audit", "-f", saved); strings.Contains(got, warning) {
		t.Errorf("without --now: got %q", got)
	}
	if got := stderrOf("audit", "-f", saved, "--now", "2026-01-14T12:00:00Z"); !strings.Contains(got, warning) {
		t.Errorf("with --now: got %q", got)
	}
}
