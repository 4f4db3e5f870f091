package loop_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestOnlyTheLogQuotesAnotherNamespace(t *testing.T) {
	const (
		evicting = "# METADATA\n# custom: {preempt: true}\npackage scheduler.p\n\n"
		busy     = "deny contains \"busy\" if count(input.neighbors) > 0\n\n"
		gang     = "gang := {\"name\": \"g\", \"min\": to_number(input.pod.metadata.labels.size)}\n\n"
	)
	for name, test := range map[string]struct{ rules, mode string }{
		"a neighbor":          {rules: `deny contains "no" if to_number(input.neighbors[_].labels.size) > 1`},
		"a neighbor, audited": {rules: `deny contains "no" if to_number(input.neighbors[_].labels.size) > 1`, mode: "audit"},
		"a score":             {rules: `score := to_number(input.neighbors[0].labels.size)`},
		"a count's groups": {rules: `counts := {"all": {"namespace_selector": {}, "selector": {}, "group_by": "size"}}` + "\n\n" +
			`deny contains "no" if { some size, _ in input.counts.all.groups; to_number(size) > 1 }`},
		"a victim":          {rules: busy + `deny_eviction contains "no" if to_number(input.victim.labels.size) > 1`},
		"a victim's gang":   {rules: busy + gang},
		"a neighbor's gang": {rules: gang + `deny contains "no" if input.neighbors[_].gang == "g"`},
	} {
		t.Run(name, func(t *testing.T) {
			settings := ""
			if test.mode != "" {
				settings = "settings: {p: {mode: " + test.mode + "}}"
			}
			mine := ct.Pod("mine", "", "")
			mine.Spec.Priority = new(int32(100))
			objects := []runtime.Object{mine}
			for _, node := range []string{"a", "b"} {
				other := ct.On(node, ct.Pod("secret-"+node, "size=secret-value", ""))
				other.Namespace = "secret-namespace"
				objects = append(objects, ct.Node(node, ""), other)
			}
			var log strings.Builder
			opts := memcluster.Options{Policies: compileWith(t, evicting+test.rules+"\n", settings), InstantSteps: true}
			opts.Loop.Log = slog.New(slog.NewTextHandler(&log, nil))
			r := newRigWith(t, opts, objects...)
			r.run(time.Second)
			readable := r.told("mine")
			for _, event := range r.Events() {
				readable += fmt.Sprintln(event.Reason, event.Note)
			}
			if strings.Contains(readable, "secret") || !strings.Contains(readable, "the scheduler's log has the error") {
				t.Errorf("the pod's owner reads: %s", readable)
			}
			if !strings.Contains(log.String(), "secret-value") {
				t.Errorf("the log lacks the error: %s", &log)
			}
		})
	}
}

func TestAPodIsToldOfAnErrorAboutItself(t *testing.T) {
	set := compile(t, "package scheduler.p\n\ndeny contains \"no\" if to_number(input.pod.metadata.labels.size) > 1\n")
	r := rigUnder(t, set, ct.Node("n", ""), ct.Pod("mine", "size=large", ""))
	if r.run(time.Second); !strings.Contains(r.told("mine"), "large") {
		t.Errorf("the pod was told %q", r.told("mine"))
	}
}
