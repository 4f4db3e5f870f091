package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

var tutorialBlock = regexp.MustCompile("(?ms)^```(\\w*)(?: file=(\\S+))?\n(.*?)^```$")

// TestTutorial follows the page: it saves each block that names a file, and runs each
// command of a console block. In the output shown, ... stands for any text.
func TestTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(projectRoot + "/docs/tutorial.md")
	must(t, err)
	kubectl, err := controlplane.FindBinary("kubectl")
	must(t, err)
	// Not from the pool, which would not clean up after kubectl.
	c, err := scenario.StartCluster(t.Context())
	must(t, err)
	t.Cleanup(c.Stop)

	bin := t.TempDir()
	for name, program := range map[string]string{"kubectl": kubectl, "policy-scheduler": schedulerBinary} {
		program, err := filepath.Abs(program)
		must(t, err)
		must(t, os.Symlink(program, filepath.Join(bin, name)))
	}
	sh := terminal{t: t, dir: t.TempDir(), env: append(os.Environ(),
		"PATH="+bin+":"+os.Getenv("PATH"), "KUBECONFIG="+c.Kubeconfig, "HOME="+t.TempDir(), "KUBERNETES_SERVICE_HOST=")}

	blocks := tutorialBlock.FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 {
		t.Fatal("the tutorial has no blocks")
	}
	for _, block := range blocks {
		switch language, file, text := block[1], block[2], block[3]; {
		case file != "":
			writeFile(t, filepath.Join(sh.dir, file), text)
		case language == "console" && strings.HasPrefix(text, "$ "):
			for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(step, "\n")
				sh.run(command, shown)
			}
		default:
			t.Fatalf("this block is neither a file nor commands:\n%s", text)
		}
	}
}

type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func (sh terminal) command(line string) *exec.Cmd {
	cmd := exec.Command("bash", "-o", "pipefail", "-c", line)
	cmd.Dir, cmd.Env = sh.dir, sh.env
	return cmd
}

func (sh terminal) run(line, shown string) {
	sh.t.Helper()
	if background, ok := strings.CutSuffix(line, " &"); ok {
		start(sh.t, sh.command("exec "+background))
		return
	}
	want := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), `\.\.\.`, `.*`) + `$`)
	try := func(context.Context) error {
		out, err := sh.command(line).CombinedOutput()
		if err != nil || !want.MatchString(strings.TrimSpace(string(out))) {
			return fmt.Errorf("$ %s\nended with error %v and printed:\n%s\nthe tutorial shows:\n%s", line, err, out, shown) //nolint:errorlint // err may be nil
		}
		return nil
	}
	if strings.HasPrefix(line, "kubectl get ") { // a reader is slower than the scheduler; a test is not
		must(sh.t, controlplane.Eventually(sh.t.Context(), scenario.StartLimit, try))
	} else if err := try(sh.t.Context()); err != nil {
		sh.t.Error(err)
	}
}
