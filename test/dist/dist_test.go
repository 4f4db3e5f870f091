// Package dist tests that the program works away from its checkout, however it was installed.
//
// The builds keep the flags of the test run, because a static one would compile
// every dependency again. `make dist` tries its own static binary.
package dist

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

const (
	module  = "github.com/policyscheduler/policy-scheduler"
	version = "v1.2.3-rc.1"
)

func TestArchive(t *testing.T) {
	t.Parallel()
	root, dist := checkout(t), filepath.Join(t.TempDir(), "with space")
	run(t, root, []string{"STATIC=0", "VERSION=" + version, "DIST=" + dist, "PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH}, "hack/dist.sh")

	name := fmt.Sprintf("policy-scheduler_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(dist, name+".tar.gz"))
	must(t, err)
	checksums, err := os.ReadFile(filepath.Join(dist, "policy-scheduler_"+version+"_checksums.txt"))
	must(t, err)
	if want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name); string(checksums) != want {
		t.Errorf("checksums: got %q, want %q", checksums, want)
	}
	run(t, dist, nil, "tar", "-xzf", name+".tar.gz")
	program := filepath.Join(dist, name, "policy-scheduler")
	checkProgram(t, program, version)
	run(t, filepath.Join(dist, name), nil, program, "test", "deploy/policies")
	run(t, dist, nil, filepath.Join(dist, name, "kubectl-policy_scheduler"), "version")
	run(t, dist, nil, filepath.Join(dist, name, "kubectl_complete-policy_scheduler"), "expl")
}

func TestBadSettingsAreRefusedBeforeBuilding(t *testing.T) {
	for setting, want := range map[string]string{
		"VERSION=release/1":           `VERSION "release/1" may hold only`,
		"PLATFORMS=linux/amd64 linux": `PLATFORMS: "linux" is not`,
		"PLATFORMS= ":                 "PLATFORMS names no platform",
	} {
		dist := filepath.Join(t.TempDir(), "dist")
		cmd := exec.Command(filepath.Join(checkout(t), "hack/dist.sh"))
		cmd.Env = append(os.Environ(), "DIST="+dist, "VERSION=v1.0.0", setting)
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: got %v and %q, want a failure with %q", setting, err, output, want)
		}
		if _, err := os.Stat(dist); err == nil {
			t.Errorf("%s: the output folder was made", setting)
		}
	}
}

func TestGoInstall(t *testing.T) {
	t.Parallel()
	root, repository, bin := checkout(t), t.TempDir(), t.TempDir()
	version := fmt.Sprintf("v0.0.1-test.%d", time.Now().UnixNano())
	git := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	// The repository holds the files as they are now, committed or not.
	run(t, repository, git, "git", "init", "--bare")
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--message=Release"}, {"tag", version}} {
		options := []string{"--git-dir=" + repository, "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@example.com"}
		run(t, root, git, "git", append(options, args...)...)
	}

	// go install reads the go.mod of dependencies that a build does not need.
	run(t, root, nil, "go", "mod", "graph")
	forgetAfterwards(t, strings.TrimSpace(run(t, root, nil, "go", "env", "GOMODCACHE")), version)
	run(t, t.TempDir(), append(git,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GOPROXY=off", "GOPRIVATE="+module, "GONOPROXY="+module, "GONOSUMDB=*", "GOBIN="+bin,
	), "go", "install", module+"/cmd/policy-scheduler@"+version)
	checkProgram(t, filepath.Join(bin, "policy-scheduler"), version)
}

// forgetAfterwards takes the made-up version out of the module cache. A cache
// of the test's own would move the dependencies, and so compile them again.
func forgetAfterwards(t *testing.T, cache, version string) {
	t.Cleanup(func() {
		downloads := filepath.Join(cache, "cache/download", module, "@v")
		paths, _ := filepath.Glob(filepath.Join(downloads, version+".*"))
		paths = append(paths, filepath.Join(downloads, "list"), filepath.Join(cache, module+"@"+version))
		clones, _ := filepath.Glob(filepath.Join(cache, "cache/vcs/*.info"))
		for _, info := range clones {
			if origin, _ := os.ReadFile(info); strings.HasSuffix(string(origin), "https://"+module) {
				clone := strings.TrimSuffix(info, ".info")
				paths = append(paths, info, clone, clone+".lock")
			}
		}
		for _, path := range paths {
			_ = exec.Command("chmod", "-R", "u+w", path).Run() // Go makes modules read-only
			must(t, os.RemoveAll(path))
		}
	})
}

const cluster = `
apiVersion: v1
kind: Node
metadata: {name: roomy}
status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: small}
status: {allocatable: {cpu: "1", memory: 8Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: cordoned}
spec: {unschedulable: true}
status: {allocatable: {cpu: "64", memory: 8Gi, pods: "110"}}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  schedulerName: policy-scheduler
  containers: [{name: web, image: web, resources: {requests: {cpu: "2"}}}]
`

// checkProgram expects the verdicts of a shipped CEL policy and a shipped Rego one, in an empty folder.
func checkProgram(t *testing.T, program, version string) {
	t.Helper()
	dir := t.TempDir()
	env := []string{"HOME=" + dir, "KUBECONFIG=", "KUBERNETES_SERVICE_HOST="}
	if got := run(t, dir, env, program, "--version"); !strings.Contains(got, version) {
		t.Errorf("--version: got %q, want %s", got, version)
	}
	must(t, os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(cluster), 0o600))
	got := run(t, dir, env, program, "explain", "-f", "cluster.yaml", "web")
	for _, want := range []string{"roomy", "Insufficient cpu", "node(s) were unschedulable"} {
		if !strings.Contains(got, want) {
			t.Errorf("explain does not say %q:\n%s", want, got)
		}
	}
}

// checkout returns the project's root. It lists the sources, so that a change to them expires a cached result.
func checkout(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	must(t, err)
	for _, source := range []string{"go.mod", "binder", "cmd", "deploy", "evaluator", "hack", "internal", "policies"} {
		must(t, filepath.WalkDir(filepath.Join(root, source), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	return root
}

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
