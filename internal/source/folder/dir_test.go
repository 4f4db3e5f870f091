package folder

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// disk edits the test's working directory.
type disk struct{ *testing.T }

func newDisk(t *testing.T) disk {
	t.Chdir(t.TempDir())
	return disk{t}
}

func (d disk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d disk) write(path, text string) {
	d.Helper()
	d.must(os.MkdirAll(filepath.Dir(path), 0o700))
	d.must(os.WriteFile(path, []byte(text), 0o600))
}

func (d disk) sparse(path string, size int64) {
	d.write(path, "")
	d.must(os.Truncate(path, size))
}

// link points path at target in one step, whatever was there.
func (d disk) link(path, target string) {
	d.Helper()
	d.must(os.MkdirAll(filepath.Dir(path), 0o700))
	temporary := filepath.Join(filepath.Dir(path), "..link_tmp")
	d.must(os.Symlink(target, temporary))
	d.must(os.Rename(temporary, path))
}

// mount writes a version of a ConfigMap to p, in the kubelet's order of steps.
func (d disk) mount(version int, names ...string) {
	for _, name := range names {
		d.write(fmt.Sprintf("p/..v%d/%s", version, name), fmt.Sprint(version))
	}
	d.link("p/..data", fmt.Sprint("..v", version))
	for _, name := range names {
		d.link("p/"+name, "..data/"+name)
	}
	d.must(os.RemoveAll(fmt.Sprint("p/..v", version-1)))
}

// describe returns "name=content" for each file, or the error.
func describe(src evaluator.Source, err error) string {
	if err != nil {
		return err.Error()
	}
	var files []string
	for _, file := range src.Files {
		files = append(files, file.Name+"="+string(file.Data))
	}
	return strings.Join(files, " ")
}

func TestRead(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(disk)
		want    string
	}{
		"nested and sorted": {func(d disk) {
			d.write("p/b/c.json", "3")
			d.write("p/b.cel.yaml", "2")
			d.write("p/a.rego", "1")
		}, "a.rego=1 b.cel.yaml=2 b/c.json=3"},
		"clutter": {func(d disk) {
			for _, name := range []string{"a.rego", "README.md", ".a.rego", ".git/a.rego", "a.rego~", "#a.rego#", "a.rego.bak", "old~/a.rego"} {
				d.write("p/"+name, "1")
			}
			d.link("p/.#a.rego", "editor@host.123")
			d.link("p/notes.txt", "absent")
		}, "a.rego=1"},
		"files that look like policies": {func(d disk) {
			d.write("p/a.rego.txt", "1")
			d.write("p/b", "package scheduler.b")
			d.write("p/notes.txt", "2")
		}, "a.rego.txt=1 b=package scheduler.b"},
		"links": {func(d disk) {
			d.write("shared/x.rego", "1")
			d.link("real/a.rego", "../shared/x.rego")
			d.link("real/lib", "../shared")
			d.link("real/self", ".")
			d.link("p", "real")
		}, "a.rego=1 lib/x.rego=1"},
		"ConfigMap with a stale link": {func(d disk) { d.mount(1, "a.rego", "b.rego"); d.mount(2, "a.rego") }, "a.rego=2"},
		"missing":                     {func(disk) {}, "p: no such file or directory"},
		"a file":                      {func(d disk) { d.write("p", "") }, "p: not a folder; name the folder that holds the policies"},
		"broken link":                 {func(d disk) { d.link("p/a.rego", "absent") }, "p/a.rego: no such file or directory"},
		"link loop":                   {func(d disk) { d.link("p/a.rego", "a.rego") }, "p/a.rego: its symbolic links form a loop"},
		"device":                      {func(d disk) { d.link("p/a.rego", os.DevNull) }, "p/a.rego: not a regular file"},
		"huge file":                   {func(d disk) { d.sparse("p/a.json", 1<<36) }, "p/a.json: " + errTooLarge.Error()},
		"too much": {func(d disk) {
			for i := range maxTotalSize/evaluator.MaxFileSize + 1 {
				d.sparse(fmt.Sprintf("p/%d.json", i), evaluator.MaxFileSize)
			}
		}, "p: the policy and data files add up to more than 64 MiB"},
		"too many": {func(d disk) {
			for i := range MaxFiles + 1 {
				d.write(fmt.Sprintf("p/%d.json", i), "")
			}
		}, "p: the folder has more than 2000 policy and data files"},
	} {
		t.Run(name, func(t *testing.T) {
			test.prepare(newDisk(t))
			if got := describe(Read("p/")); got != test.want {
				t.Errorf("\n got %s\nwant %s", got, test.want)
			}
		})
	}
}

// interrupter calls act at a chosen step of a read.
type interrupter struct {
	steps int
	act   func()
}

func (i *interrupter) folder(path string) { i.entry(path) }

func (i *interrupter) entry(string) {
	i.steps--
	if i.steps == 0 {
		i.act()
	}
}

func TestConfigMapSwappedAtEachStepOfARead(t *testing.T) {
	for step := 1; ; step++ {
		d := newDisk(t)
		d.mount(1, "a.rego", "b.rego")
		swap := &interrupter{step, func() { d.mount(2, "a.rego", "c.rego") }}
		got := describe(readDir("p", swap))
		if swap.steps > 0 {
			return
		}
		if got != "a.rego=2 c.rego=2" {
			t.Errorf("swapped at step %d: got %s", step, got)
		}
	}
}
