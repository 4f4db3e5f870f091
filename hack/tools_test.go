// Package hack tests the scripts in this folder.
package hack

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Stand-ins for the installers, so that no test reaches the network. Each
// program that they install prints where it came from.
const (
	fakeConda = `while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin"; echo "echo conda" >"$2/bin/etcd"; chmod +x "$2/bin/etcd"`
	fakeEnvtest = `mkdir -p "$4"; echo "echo envtest" >"$4/etcd"; chmod +x "$4/etcd"; printf %s "$4"`
	fakeGo      = `[ "$1" = install ] || exit 0
mkdir -p "$GOBIN"; echo "echo go" >"$GOBIN/opa"; chmod +x "$GOBIN/opa"`
	released = "echo release\n"
)

func fakeCurl(checksummed string) string {
	return fmt.Sprintf(`case "$*" in *.sha256) echo %x; exit; esac
while [ "$1" != -o ]; do shift; done; printf %%s '%s' >"$2"`, sha256.Sum256([]byte(checksummed)), released)
}

func TestToolsTriesSourcesInOrder(t *testing.T) {
	const manager = "kube-controller-manager"
	type programs map[string]string
	for name, test := range map[string]struct {
		tool   string
		onPath programs
		want   string
		fails  bool
	}{
		"PATH":               {tool: "etcd", onPath: programs{"etcd": "echo path", "conda": fakeConda}, want: "path"},
		"conda":              {tool: "etcd", onPath: programs{"conda": fakeConda, "setup-envtest": fakeEnvtest}, want: "conda"},
		"no conda":           {tool: "etcd", onPath: programs{"setup-envtest": fakeEnvtest}, want: "envtest"},
		"conda fails":        {tool: "etcd", onPath: programs{"mamba": "exit 1", "setup-envtest": fakeEnvtest}, want: "envtest"},
		"go install":         {tool: "opa", onPath: programs{"go": fakeGo}, want: "go"},
		"release":            {tool: manager, onPath: programs{"go": fakeGo, "uname": "echo Linux", "curl": fakeCurl(released)}, want: "release"},
		"corrupt release":    {tool: manager, onPath: programs{"go": fakeGo, "uname": "echo Linux", "curl": fakeCurl("other")}, want: "checksum", fails: true},
		"no release for Mac": {tool: manager, onPath: programs{"uname": "echo Darwin", "curl": fakeCurl(released)}, want: "could not install " + manager, fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			script := isolate(t, root, test.onPath)
			cmd := exec.Command(filepath.Join(root, "bin", "bash"), "-c", `"$0" install "$1" && "$0" run "$1"`, script, test.tool)
			cmd.Env = []string{"HOME=" + root, "PATH=" + filepath.Join(root, "bin")}
			out, err := cmd.CombinedOutput()
			printed := strings.HasSuffix("\n"+string(out), "\n"+test.want+"\n")
			if test.fails {
				printed = strings.Contains(string(out), test.want)
			}
			if !printed || (err != nil) != test.fails {
				t.Errorf("want %q and failure %t; got error %v and:\n%s", test.want, test.fails, err, out)
			}
		})
	}
}

// isolate copies tools.sh under root and returns its path. root/bin gets basic
// utilities and the given scripts, and nothing that could install a real program.
func isolate(t *testing.T, root string, scripts map[string]string) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	bin, script := filepath.Join(root, "bin"), filepath.Join(root, "hack", "tools.sh")
	must(os.Mkdir(bin, 0o700))
	must(os.Mkdir(filepath.Dir(script), 0o700))
	content, err := os.ReadFile("tools.sh")
	must(err)
	must(os.WriteFile(script, content, 0o700))
	for _, name := range strings.Fields("bash chmod cut dirname ln mkdir mv rm touch sha256sum") {
		path, err := exec.LookPath(name)
		if err != nil && name == "sha256sum" { // older macOS
			must(os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n/usr/bin/shasum -a 256\n"), 0o700))
			continue
		}
		must(err)
		must(os.Symlink(path, filepath.Join(bin, name)))
	}
	for name, body := range scripts {
		must(os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	}
	return script
}
