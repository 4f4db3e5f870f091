package source

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator"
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
}

func options() Options {
	return Options{Dirs: []string{"one", "two", "three"}, Profiles: []evaluator.Profile{{Name: "ours"}}}
}

func newLayered(t *testing.T) *layered {
	l := &layered{disk: newDisk(t)}
	l.write("one/a.rego", policy("a", "x", 1))
	l.write("two/settings.yaml", setParam("a", "x"))
	l.write("three/c.rego", policy("c", "x", 1))
	opts := options()
	opts.Log = slog.New(slog.NewTextHandler(&l.output, nil))
	var err error
	l.Registry, err = Open(t.Context(), opts)
	l.must(err)
	return l
}

// edit writes a file and reloads its folder.
func (l *layered) edit(path, text string) {
	l.write(path, text)
	for _, layer := range l.layers {
		if strings.HasPrefix(path, layer.name+"/") {
			src, err := ReadDir(layer.name)
			l.update(l.Context(), layer, src, err, func(*evaluator.PolicySet) { l.published++ })
		}
	}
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
	l := newLayered(t)
	revisions := make(chan string, 100)
	for score := 2; score <= 3; score++ {
		l.write("one/a.rego", policy("a", "x", score))
		if score == 2 {
			background(t, func(ctx context.Context) {
				l.Watch(ctx, func(set *evaluator.PolicySet) { revisions <- set.Revision() })
			})
		}
		fresh, err := Open(t.Context(), options())
		l.must(err)
		awaitOffer(t, revisions, fresh.Current().Revision())
	}
}
