package main

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// Compiling the scheduler for another platform takes minutes, so these tests pack an empty program. test/dist packs the real one.
func TestImage(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	binaries := []string{emptyProgram(t, "amd64"), emptyProgram(t, "arm64")}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/team/scheduler"

	t.Run("each platform is pulled by its name", func(t *testing.T) {
		must(t, run(t.Context(), options{t.TempDir(), repository, "v1.0.0+1", binaries}, io.Discard))
		tag, err := name.NewTag(repository + ":v1.0.0_1")
		must(t, err)
		for _, architecture := range []string{"amd64", "arm64"} {
			image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
			must(t, err)
			config, err := image.ConfigFile()
			must(t, err)
			if config.Architecture != architecture {
				t.Errorf("asked for %s, got %s", architecture, config.Architecture)
			}
		}
	})

	t.Run("a second build replaces the first, with the same digest", func(t *testing.T) {
		var first, second strings.Builder
		opts := options{t.TempDir(), "", "v1", binaries}
		must(t, run(t.Context(), opts, &first))
		must(t, run(t.Context(), opts, &second))
		if first.String() != second.String() {
			t.Errorf("got %q, and then %q", &first, &second)
		}
		index, err := layout.ImageIndexFromPath(opts.folder)
		must(t, err)
		must(t, validate.Index(index))
		manifest, err := index.IndexManifest()
		must(t, err)
		if len(manifest.Manifests) != 1 {
			t.Errorf("the layout names %d images, want 1", len(manifest.Manifests))
		}
	})

	t.Run("a failed push is reported and the layout is kept", func(t *testing.T) {
		refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
		defer refusing.Close()
		for push, want := range map[string]string{
			refusing.Listener.Addr().String() + "/scheduler:v2": "403",
			repository + "/Upper Case":                          "is not REGISTRY/REPOSITORY",
		} {
			folder := t.TempDir()
			err := run(t.Context(), options{folder, push, "v1", binaries}, io.Discard)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want an error with %q", push, err, want)
			}
			_, err = layout.FromPath(folder)
			must(t, err)
		}
	})
}

func emptyProgram(t *testing.T, architecture string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\n\nfunc main() {}\n"), 0o600))
	build := exec.CommandContext(t.Context(), "go", "build", "-o", "program", "main.go")
	build.Dir = dir
	build.Env = append(build.Environ(), "GOFLAGS=", "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture)
	output, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(dir, "program")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
