package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestUnmarkSaysWhatItRemovedAndWhere(t *testing.T) {
	mux := http.NewServeMux()
	for pattern, answer := range map[string]string{
		"DELETE /api/v1/namespaces/right/pods":              `"PodList", "items": [{"metadata": {"name": "request"}}]`,
		"DELETE /api/v1/namespaces/wrong/pods":              `"PodList"`,
		"DELETE /api/v1/namespaces/right/configmaps/{name}": `"Status", "status": "Success"`,
		"GET /api/v1/nodes":                                 `"NodeList"`,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": `+answer+`}`)
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	succeed(t, os.WriteFile(kubeconfig, []byte(`current-context: test
contexts: [{name: test, context: {cluster: test}}]
clusters: [{name: test, cluster: {server: "`+server.URL+`"}}]`), 0o600))

	for namespace, want := range map[string]string{
		"right": `pod/request deleted
configmap/policy-scheduler-seen-pools deleted
Scheduler policy-scheduler: nodes unmarked: 0; objects deleted in namespace right: 2.
`,
		"wrong": `Scheduler policy-scheduler: nodes unmarked: 0; objects deleted in namespace wrong: 0.
If the scheduler ran in another namespace, name that with --policy-namespace.
`,
	} {
		var out, stderr strings.Builder
		args := []string{"unmark", "--kubeconfig", kubeconfig, "--policy-namespace", namespace}
		if status := run(t.Context(), args, streams{nil, &out, &stderr}); status != 0 || out.String() != want {
			t.Errorf("in %s: got status %d, %q and %q", namespace, status, &out, &stderr)
		}
	}
}
