package source

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

const brokenPolicy = "package scheduler.a\n\ndeny contains if {{\n"

// policy returns a rule with one param.
func policy(name, param string, score int) string {
	return fmt.Sprintf("# METADATA\n# custom:\n#   params: {%s: 1}\npackage scheduler.%s\n\nscore := %d + input.params.%[1]s\n", param, name, score)
}

func setParam(name, param string) string {
	return fmt.Sprintf("settings: {%s: {params: {%s: 2}}}\n", name, param)
}

// layered is a Registry over the folders one, two and three, updated step by step.
type layered struct {
	disk
	*Registry
	output    bytes.Buffer
	published int
	folders   *manualFolders
}

func options() Options {
	return Options{Dirs: []string{"one", "two", "three"}, Profiles: []evaluator.Profile{{Name: "ours"}}}
}

func newLayered(t *testing.T) *layered {
	l := &layered{disk: newDisk(t)}
	l.write("one/a.rego", policy("a", "x", 1))
	l.write("two/settings.yaml", setParam("a", "x"))
	l.write("three/c.rego", policy("c", "x", 1))
	l.folders = &manualFolders{dirs: options().Dirs, layers: map[string]*layers.Layer{}, following: make(chan struct{})}
	opts := layers.Options{Profiles: options().Profiles, Log: slog.New(slog.NewTextHandler(&l.output, nil))}
	var err error
	l.Registry, err = layers.Open(t.Context(), opts, l.folders)
	l.must(err)
	background(t, func(ctx context.Context) { l.Watch(ctx, func(*evaluator.PolicySet) { l.published++ }) })
	<-l.folders.following
	return l
}

// manualFolders is a kind of source whose folders are reloaded only when a test says so.
type manualFolders struct {
	dirs      []string
	layers    map[string]*layers.Layer
	slot      *layers.Slot
	following chan struct{}
}

func (m *manualFolders) Open(ctx context.Context, slot *layers.Slot) error {
	m.slot = slot
	for _, dir := range m.dirs {
		src, err := folder.Read(dir)
		if err != nil {
			return err
		}
		m.layers[dir], err = slot.AddPermanent(ctx, src)
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *manualFolders) Follow(context.Context, *layers.Slot) { close(m.following) }

// edit writes a file and reloads its folder.
func (l *layered) edit(path, text string) {
	l.write(path, text)
	dir, _, _ := strings.Cut(path, "/")
	src, err := folder.Read(dir)
	l.folders.slot.Reload(l.Context(), l.folders.layers[dir], src, err)
}

// want checks that the set in force is what a fresh start would give, after putting back the files in lastGood.
func (l *layered) want(published int, lastGood map[string]string) {
	l.Helper()
	for path, text := range lastGood {
		l.write(path, text)
	}
	fresh, err := Open(l.Context(), options())
	l.must(err)
	if got, want := l.Current().Revision(), fresh.Current().Revision(); got != want || l.published != published {
		l.Errorf("got revision %s after %d sets, want %s after %d; log:\n%s", got, l.published, want, published, &l.output)
	}
}

func TestBrokenSourceKeepsItsLastGoodAndHoldsBackNoOther(t *testing.T) {
	l := newLayered(t)
	before := l.Current().Revision()
	l.edit("one/a.rego", brokenPolicy)
	if !strings.Contains(l.output.String(), "one/a.rego:3:") {
		t.Errorf("the log lacks the place:\n%s", &l.output)
	}
	l.edit("three/c.rego", policy("c", "x", 2))
	l.want(1, map[string]string{"one/a.rego": policy("a", "x", 1)})
	if l.Current().Revision() == before {
		t.Error("the revision did not change")
	}
	l.edit("one/a.rego", policy("a", "x", 3))
	l.want(2, nil)
}

func TestSourceThatDoesNotLinkIsRetriedWhenAnotherChanges(t *testing.T) {
	l := newLayered(t)
	l.edit("two/settings.yaml", setParam("c", "y"))
	l.edit("one/a.rego", policy("a", "x", 2))
	if errors := strings.Count(l.output.String(), "level=ERROR"); errors != 1 || l.published != 1 {
		t.Errorf("got %d errors and %d sets, want one of each:\n%s", errors, l.published, &l.output)
	}
	l.edit("three/c.rego", policy("c", "y", 1))
	l.want(2, nil)
}

func TestChangesThatNeedEachOtherLandTogether(t *testing.T) {
	l := newLayered(t)
	l.edit("one/a.rego", policy("a", "renamed", 1))
	l.edit("two/settings.yaml", setParam("a", "renamed"))
	l.want(1, nil)
}

func TestWaitingContentIsDroppedByANewerBrokenEdit(t *testing.T) {
	l := newLayered(t)
	l.edit("two/settings.yaml", setParam("c", "y"))
	l.edit("two/settings.yaml", "{")
	l.edit("three/c.rego", policy("c", "y", 1))
	l.want(1, map[string]string{"two/settings.yaml": setParam("a", "x")})
}

func TestOpenRefusesABrokenFolder(t *testing.T) {
	for want, prepare := range map[string]func(disk){
		"one/a.rego:3:":     func(d disk) { d.write("one/a.rego", brokenPolicy) },
		"two/settings.yaml": func(d disk) { d.write("two/settings.yaml", setParam("a", "absent")) },
		"three: no such":    func(d disk) { d.must(os.RemoveAll("three")) },
	} {
		prepare(newLayered(t).disk)
		if _, err := Open(t.Context(), options()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWatchPublishesEditsSinceOpen(t *testing.T) {
	d := newDisk(t)
	d.write("p/a.rego", policy("a", "x", 1))
	opts := Options{Dirs: []string{"p"}}
	r, err := Open(t.Context(), opts)
	d.must(err)
	var published atomic.Value
	for score := 2; score <= 3; score++ {
		d.write("p/a.rego", policy("a", "x", score))
		if score == 2 {
			background(t, func(ctx context.Context) {
				r.Watch(ctx, func(set *evaluator.PolicySet) { published.Store(set.Revision()) })
			})
		}
		fresh, err := Open(t.Context(), opts)
		d.must(err)
		d.await(fresh.Current().Revision(), func() string { return fmt.Sprint(published.Load()) })
	}
}

func TestPackedFolderHasTheFoldersRevision(t *testing.T) {
	d := newDisk(t)
	d.write("p/a.rego", "\ufeff"+strings.ReplaceAll(policy("a", "x", 1), "\n", "\r\n"))
	d.write("p/prices/aws/spot.yaml", "small: 2\n")
	d.write("p/not__nested.json", `{"flat": 1}`)
	object, _, err := configmap.Pack("", "p", []string{"p"})
	d.must(err)
	packed, err := Open(t.Context(), Options{ConfigMapObjects: []*corev1.ConfigMap{object, {Data: map[string]string{"unlabelled.rego": "{"}}}})
	d.must(err)
	folder, err := Open(t.Context(), Options{Dirs: []string{"p"}})
	d.must(err)
	if got, want := packed.Current().Revision(), folder.Current().Revision(); got != want {
		t.Errorf("got revision %s, want %s", got, want)
	}

	for paths, want := range map[string]string{
		"[":                                "must be a JSON map",
		`{"a.rego": "../a.rego"}`:          "is not the relative path",
		`{"a.rego": "not__nested.json"}`:   "two keys give the file",
		`{"a.rego": "nested/broken.json"}`: "configmap/p/nested/broken.json:",
	} {
		object.Annotations["policy-scheduler/paths"] = paths
		if _, err := Open(t.Context(), Options{ConfigMapObjects: []*corev1.ConfigMap{object}}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCandidateComesAfterConfigMaps(t *testing.T) {
	d := newDisk(t)
	d.write("old/a.rego", policy("a", "x", 1))
	d.write("new/a.rego", policy("a", "y", 1))
	d.write("new/settings.yaml", setParam("a", "y")) // links only if new's policy wins
	object, _, err := configmap.Pack("", "old", []string{"old"})
	d.must(err)
	objects := []*corev1.ConfigMap{object}
	_, err = Open(t.Context(), Options{ConfigMapObjects: objects, Candidate: []string{"new"}})
	d.must(err)
	if _, err := Open(t.Context(), Options{ConfigMapObjects: objects, Dirs: []string{"new"}}); err == nil {
		t.Error("a folder came after the ConfigMap")
	}
}

func TestFailingTestKeepsAFoldersLastGood(t *testing.T) {
	l := newLayered(t)
	l.edit("one/a_test.rego", "package scheduler.a_test\n\ntest_never if false\n")
	if problems := l.Problems(); l.published != 0 || !strings.Contains(fmt.Sprint(problems), "one/a_test.rego:3:1: ") {
		t.Errorf("got %d sets and the problems %q", l.published, problems)
	}
	if _, err := Open(t.Context(), options()); !strings.Contains(fmt.Sprint(err), "test_never") {
		t.Errorf("got %v at the start", err)
	}
	l.edit("one/a_test.rego", "package scheduler.a_test\n\ntest_always if true\n")
	l.want(1, nil)
	revision := l.Current().Revision()
	if got, want := l.Stats(), (Stats{Ready: true, Revision: revision, SourcesRevision: revision, Reloads: 1, Failures: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
