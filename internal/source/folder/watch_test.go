package folder

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const patience = 20 * time.Second

// onlyEvents leaves a watch no other way to learn of a change.
var onlyEvents = pace{quiet: 5 * time.Millisecond, maxWait: 50 * time.Millisecond, rehash: time.Hour, poll: time.Hour}

func newWatch(dir string, p pace) (*dirWatch, chan string) {
	offers := make(chan string, 1000)
	return &dirWatch{
		dir: dir, pace: p, log: slog.New(slog.DiscardHandler),
		offer: func(src evaluator.Source, err error) { offers <- describe(src, err) },
	}, offers
}

func background(t *testing.T, run func(context.Context)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		run(t.Context())
	}()
	t.Cleanup(func() { <-done })
}

func awaitOffer(t *testing.T, offers <-chan string, want string) {
	t.Helper()
	for got, limit := "nothing", time.After(patience); got != want; {
		select {
		case got = <-offers:
		case <-limit:
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestWatchSeesEachKindOfChange(t *testing.T) {
	type step struct {
		do   func(disk)
		want string
	}
	write := func(path, text, want string) step { return step{func(d disk) { d.write(path, text) }, want} }
	for name, test := range map[string]struct {
		dir   string
		steps []step
	}{
		"saves": {"p", []step{
			write("p/a.rego", "1", "a.rego=1"),
			write("p/a.rego", "2", "a.rego=2"),
			{func(d disk) { d.write("p/.tmp", "3"); d.must(os.Rename("p/.tmp", "p/a.rego")) }, "a.rego=3"},
			{func(d disk) { d.must(os.Rename("p/a.rego", "p/a.rego~")); d.write("p/a.rego", "4") }, "a.rego=4"},
			{func(d disk) { d.must(os.Remove("p/a.rego")) }, ""},
		}},
		"sub-folders": {"p", []step{
			write("p/a.rego", "1", "a.rego=1"),
			write("p/x/y/b.rego", "1", "a.rego=1 x/y/b.rego=1"),
			write("p/x/y/b.rego", "2", "a.rego=1 x/y/b.rego=2"),
			{func(d disk) { d.must(os.Rename("p/x", "p/z")) }, "a.rego=1 z/y/b.rego=2"},
			write("p/z/y/b.rego", "3", "a.rego=1 z/y/b.rego=3"),
		}},
		"folder replaced": {"p", []step{
			write("p/x/a.rego", "1", "x/a.rego=1"),
			{func(d disk) {
				d.write("new/x/a.rego", "2")
				d.must(os.Rename("p", "old"))
				d.must(os.Rename("new", "p"))
			}, "x/a.rego=2"},
			write("p/x/a.rego", "3", "x/a.rego=3"),
			{func(d disk) { d.must(os.RemoveAll("p")); d.write("p/x/a.rego", "4") }, "x/a.rego=4"},
			write("p/x/a.rego", "5", "x/a.rego=5"),
		}},
		"parent removed and restored": {"repo/p", []step{
			write("repo/p/a.rego", "1", "a.rego=1"),
			{func(d disk) { d.must(os.RemoveAll("repo")) }, "repo/p: no such file or directory"},
			write("repo/p/a.rego", "1", "a.rego=1"),
		}},
		"linked file": {"p", []step{
			{func(d disk) { d.write("other/x", "1"); d.link("p/a.rego", "../other/x") }, "a.rego=1"},
			write("other/x", "2", "a.rego=2"),
			{func(d disk) { d.must(os.Remove("other/x")) }, "p/a.rego: no such file or directory"},
			write("other/x", "3", "a.rego=3"),
		}},
		"link in the path swapped": {"current/p", []step{
			{func(d disk) { d.write("v1/p/a.rego", "1"); d.link("current", "v1") }, "a.rego=1"},
			{func(d disk) { d.write("v2/p/a.rego", "2"); d.link("current", "v2") }, "a.rego=2"},
			write("v2/p/a.rego", "3", "a.rego=3"),
		}},
		"ConfigMap": {"p", []step{
			{func(d disk) { d.mount(1, "a.rego", "b.rego") }, "a.rego=1 b.rego=1"},
			{func(d disk) { d.mount(2, "a.rego", "c.rego") }, "a.rego=2 c.rego=2"},
			{func(d disk) { d.mount(3, "a.rego") }, "a.rego=3"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			w, offers := newWatch(test.dir, onlyEvents)
			background(t, w.run)
			for _, step := range test.steps {
				step.do(d)
				awaitOffer(t, offers, step.want)
			}
		})
	}
}

func TestRehashFindsAChangeWithoutAnEvent(t *testing.T) {
	d := newDisk(t)
	d.write("p/a.rego", "1")
	d.write("far/away/.keep", "")
	d.must(os.Link("p/a.rego", "far/away/twin")) // a write by this name sends p no event
	p := onlyEvents
	p.rehash = 10 * time.Millisecond
	w, offers := newWatch("p", p)
	background(t, w.run)
	awaitOffer(t, offers, "a.rego=1")
	d.write("far/away/twin", "2")
	awaitOffer(t, offers, "a.rego=2")
}

func TestSettleWaitsForAPauseButNotForever(t *testing.T) {
	const gap = 7 * time.Millisecond
	for events, want := range map[int]time.Duration{0: defaultPace.quiet, 10: 10*gap + defaultPace.quiet, 1000: defaultPace.maxWait} {
		synctest.Test(t, func(t *testing.T) {
			changed := make(chan struct{}, events)
			background(t, func(context.Context) {
				for range events {
					time.Sleep(gap)
					changed <- struct{}{}
				}
			})
			start := time.Now()
			(&dirWatch{pace: defaultPace}).settle(t.Context(), changed)
			if got := time.Since(start); got != want {
				t.Errorf("%d events: waited %s, want %s", events, got, want)
			}
		})
	}
}

func TestRefreshOffersNeitherHalfASaveNorARepeat(t *testing.T) {
	d := newDisk(t)
	synctest.Test(t, func(t *testing.T) {
		w, offers := newWatch("p", defaultPace)
		for version := range 2 {
			d.write("p/a.rego", fmt.Sprint(version))
			w.refresh(t.Context())
			w.refresh(t.Context())
			d.write("p/a.rego", "")
			time.AfterFunc(time.Millisecond, func() { d.write("p/a.rego", "saved") })
			w.refresh(t.Context())
			if len(offers) != 2 || <-offers != fmt.Sprint("a.rego=", version) || <-offers != "a.rego=saved" {
				t.Fatal("want one offer before the save and one after it")
			}
		}
	})
}
