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
	"time"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

var tutorialBlock = regexp.MustCompile("(?ms)^```(\\w*)(?: file=(\\S+))?\n(.*?)^```$")

func TestTutorial(t *testing.T) {
	t.Parallel()
	// Not from the pool, which would not clean up after kubectl.
	c, err := scenario.StartCluster(t.Context())
	must(t, err)
	t.Cleanup(c.Stop)
	newTerminal(t, c.Kubeconfig, "kubectl").follow("docs/tutorial.md")
}

func TestProductionPage(t *testing.T) {
	t.Parallel()
	newTerminal(t, os.DevNull).follow("docs/production.md")
}

// newTerminal has an empty folder, and the scheduler and the named programs on its PATH.
func newTerminal(t *testing.T, kubeconfig string, names ...string) terminal {
	t.Helper()
	programs := map[string]string{"policy-scheduler": schedulerBinary}
	for _, name := range names {
		program, err := controlplane.FindBinary(name)
		must(t, err)
		programs[name] = program
	}
	bin := t.TempDir()
	for name, program := range programs {
		program, err := filepath.Abs(program)
		must(t, err)
		must(t, os.Symlink(program, filepath.Join(bin, name)))
	}
	return terminal{t: t, dir: t.TempDir(), meanwhile: func() {}, env: append(os.Environ(),
		"PATH="+bin+":"+os.Getenv("PATH"), "KUBECONFIG="+kubeconfig, "HOME="+t.TempDir(), "KUBERNETES_SERVICE_HOST=")}
}

// follow saves each block of a page that names a file, and runs each
// command of a console block. In the output shown, ... stands for any text.
func (sh terminal) follow(path string) {
	t := sh.t
	page, err := os.ReadFile(filepath.Join(projectRoot, path))
	must(t, err)
	blocks := tutorialBlock.FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 {
		t.Fatalf("%s has no blocks", path)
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
	// meanwhile is called again and again while a command runs.
	meanwhile func()
}

// lookingCommand matches the commands that change nothing, and so can be repeated.
var lookingCommand = regexp.MustCompile(`^kubectl (-n \S+ )?(get |logs |run .*--dry-run=server)|^sh loaded.sh$`)

func (sh terminal) command(line string) *exec.Cmd {
	cmd := exec.Command("bash", "-o", "pipefail", "-c", line)
	cmd.Dir, cmd.Env = sh.dir, sh.env
	return cmd
}

func (sh terminal) output(line string) ([]byte, error) {
	var out []byte
	ended := make(chan error, 1)
	go func() {
		var err error
		out, err = sh.command(line).CombinedOutput()
		ended <- err
	}()
	for {
		select {
		case err := <-ended:
			return out, err
		case <-time.After(100 * time.Millisecond):
			sh.meanwhile()
		}
	}
}

func (sh terminal) run(line, shown string) {
	sh.t.Helper()
	if background, ok := strings.CutSuffix(line, " &"); ok {
		start(sh.t, sh.command("exec "+background))
		return
	}
	want := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), `\.\.\.`, `.*`) + `$`)
	try := func(context.Context) error {
		sh.meanwhile()
		out, err := sh.output(line)
		if err != nil || !want.MatchString(strings.TrimSpace(string(out))) {
			return fmt.Errorf("$ %s\nended with error %v and printed:\n%s\nthe page shows:\n%s", line, err, out, shown) //nolint:errorlint // err may be nil
		}
		return nil
	}
	if lookingCommand.MatchString(line) { // a reader is slower than the scheduler; a test is not
		must(sh.t, controlplane.Eventually(sh.t.Context(), scenario.StartLimit, try))
	} else if err := try(sh.t.Context()); err != nil {
		sh.t.Error(err)
	}
}
