package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigMapSizes(t *testing.T) {
	for _, c := range []struct {
		size, status int
		stderr       string
	}{
		{300 << 10, 0, "use 'kubectl apply --server-side'"},
		{1 << 20, exitBadInput, "big.json, with 1048585"},
	} {
		dir := t.TempDir()
		succeed(t, os.WriteFile(filepath.Join(dir, "big.json"), []byte(`{"a": "`+strings.Repeat("x", c.size)+`"}`), 0o600))
		var out, stderr strings.Builder
		status := run(t.Context(), []string{"configmap", "big", dir}, streams{nil, &out, &stderr})
		if status != c.status || !strings.Contains(stderr.String(), c.stderr) || (out.Len() > 0) != (status == 0) {
			t.Errorf("%d bytes: got status %d, %d bytes of output and %q", c.size, status, out.Len(), &stderr)
		}
	}
}

func TestOwnNamespace(t *testing.T) {
	file := filepath.Join(t.TempDir(), "namespace")
	succeed(t, os.WriteFile(file, []byte("scheduling\n"), 0o600))
	for _, c := range []struct{ host, file, want string }{
		{"", file, "kube-system"},
		{"api.test", file, "scheduling"},
		{"api.test", file + "-absent", "kube-system"},
	} {
		t.Setenv("KUBERNETES_SERVICE_HOST", c.host)
		if got := ownNamespace(c.file); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
