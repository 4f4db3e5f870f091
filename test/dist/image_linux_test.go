package dist

import (
	"crypto/x509"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func TestImageIsPushedPulledAndRun(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/policy-scheduler"
	run(t, checkout(t), []string{"STATIC=0", "DOCKER_CONFIG=" + t.TempDir()},
		"make", "image", "IMAGE="+repository, "VERSION="+version, "DIST="+t.TempDir(), "PLATFORMS=linux/"+runtime.GOARCH)

	tag, err := name.NewTag(repository + ":" + version)
	must(t, err)
	image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	must(t, err)
	file, err := image.ConfigFile()
	must(t, err)
	// The kubelet can check runAsNonRoot only against a number.
	if file.Config.User != "65532:65532" {
		t.Errorf("the user is %q, want 65532:65532", file.Config.User)
	}

	root := t.TempDir()
	unpack := exec.CommandContext(t.Context(), "tar", "-xpf", "-", "-C", root)
	unpack.Stdin = mutate.Extract(image)
	output, err := unpack.CombinedOutput()
	if err != nil {
		t.Fatalf("tar: %v\n%s", err, output)
	}
	program := filepath.Join(root, file.Config.Entrypoint[0])
	info, err := os.Stat(program)
	must(t, err)
	if info.Mode().Perm() != 0o755 {
		t.Errorf("the entry point's mode is %v, want one that lets any user run it", info.Mode())
	}
	checkProgram(t, program, version)

	roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	must(t, err)
	if !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Error("the image has no CA certificate")
	}
}
