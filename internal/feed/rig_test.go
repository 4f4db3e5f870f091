package feed

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

// rig runs Readers in front of a real evaluator, whose one rule shows what it sees of data.
type rig struct {
	*testing.T
	readers *Readers

	mu        sync.Mutex // guards the fields below
	evaluator *evaluator.Evaluator
	firsts    []int // for each set that was put in force, how many updates came with it
	replaced  int   // updates that gave a whole feed
	log       strings.Builder
}

func isNode(name string) bool { return name == "n" }

func newRig(t *testing.T, servers Servers) *rig {
	r := &rig{T: t, evaluator: evaluator.New(evaluator.NewCluster(clustertest.Node("n", "")), evaluator.Options{Timeout: patience})}
	r.readers = New(Options{Servers: servers, Scheduler: r, IsNode: isNode, Log: slog.New(slog.NewTextHandler(r, nil))})
	r.readers.firstWait = patience
	var running sync.WaitGroup
	running.Go(func() { r.readers.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) SetPolicies(set *evaluator.PolicySet, first ...loop.Fed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.evaluator.Use(set)
	r.firsts = append(r.firsts, len(first))
	for _, update := range first {
		r.apply(update)
	}
}

func (r *rig) Feed(update loop.Fed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.apply(update)
}

func (r *rig) apply(update loop.Fed) {
	r.evaluator.UpdateFeed(update.FeedUpdate)
	if update.Replace {
		r.replaced++
	}
}

// use offers feeds, which are a file's text, and a rule that shows the value of a Rego expression.
func (r *rig) use(feeds, shown string) {
	r.Helper()
	r.readers.SetPolicies(compile(r.T, feeds, shown))
}

func compile(t *testing.T, feeds, shown string) *evaluator.PolicySet {
	t.Helper()
	bundle, err := evaluator.Load(t.Context(), evaluator.Source{Name: "test", Files: []evaluator.File{
		{Name: "show.rego", Data: []byte("package scheduler.show\n\ndeny contains sprintf(\"sees %s;\", [json.marshal(" + shown + ")])")},
		{Name: "test.feed.yaml", Data: []byte(feeds)},
	}}, nil)
	must(t, err)
	set, err := evaluator.Link([]*evaluator.Bundle{bundle}, nil)
	must(t, err)
	return set
}

// sees waits until the rule's expression has a value, given as JSON.
func (r *rig) sees(want string) {
	r.Helper()
	r.says("sees " + want + ";")
}

// says waits until a pod's message has a text.
func (r *rig) says(want string) {
	r.Helper()
	r.awaitText(want, func() string {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.firsts) == 0 {
			return "no policies"
		}
		return r.evaluator.Explain(r.Context(), clustertest.Pod("p", "", "")).Message
	})
}

// reports waits until the status of a feed has a text. One that is up and complete has "is fine".
func (r *rig) reports(key, want string) (found Status) {
	r.Helper()
	r.awaitText(want, func() string {
		for _, found = range r.readers.Status() {
			if found.Key == key && found.Up && found.Note == "" {
				return "is fine"
			} else if found.Key == key {
				return found.Problem()
			}
		}
		return "no such feed"
	})
	return found
}

func (r *rig) awaitText(want string, get func() string) {
	r.Helper()
	must(r.T, controlplane.Eventually(r.Context(), patience, func(context.Context) error {
		if got := get(); !strings.Contains(got, want) {
			return fmt.Errorf("got %q, want %q in it", got, want)
		}
		return nil
	}))
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) counts() (firsts string, replaced int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprint(r.firsts), r.replaced
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
