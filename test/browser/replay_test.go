package browser

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/replay"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// Four pods of an hour each want half a node. The candidate runs them one at a time.
func TestReplayPlotsTheQueueAndUtilisation(t *testing.T) {
	objects := []runtime.Object{ct.Node("n", "")}
	for _, name := range []string{"a", "b", "c", hostile} {
		pod := ct.Pod(name, "", "cpu=2")
		pod.Labels["team"] = name
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, memcluster.RunsForAnnotation, "1h")
		objects = append(objects, pod)
	}
	history := replay.NewHistory(time.Date(2030, 1, 1, 8, 0, 0, 0, time.UTC))
	if err := history.Add(objects); err != nil {
		t.Fatal(err)
	}
	play := func(rule string) *replay.Run {
		file := evaluator.File{Name: "own.rego", Data: []byte("package scheduler.own\n\n" + rule)}
		set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(),
			evaluator.Source{Name: "test", Files: []evaluator.File{file}})
		if err != nil {
			t.Fatal(err)
		}
		run, err := history.Play(t.Context(), replay.Options{Policies: set, By: "team"})
		if err != nil {
			t.Fatal(err)
		}
		return run
	}
	var page bytes.Buffer
	present, candidate := play("score := 0"), play(`deny contains "busy" if count(input.neighbors) > 0`)
	if err := report.Replay(&page, report.Options{Format: report.HTML, Candidate: hostile}, present,
		candidate); err != nil {
		t.Fatal(err)
	}

	// The present run is over after half the time, and has no line from there.
	want := []plot{
		{Title: "Pods waiting", Top: "3", Lines: [][]int{{67, 0, -1, -1}, {100, 67, 33, 0}}},
		{Title: "Utilisation of cpu", Top: "100%", Lines: [][]int{{100, 100, -1, -1}, {50, 50, 50, 50}}},
	}
	near := func(got, want int) bool { return got == want || got >= 0 && want >= 0 && max(got-want, want-got) <= 2 }
	sameLine := func(got, want []int) bool { return slices.EqualFunc(got, want, near) }
	for _, scheme := range []string{"light", "dark"} {
		v := open(t, page.Bytes(), scheme, "")
		if len(v.Plots) != 3 {
			t.Fatalf("got the plots %+v", v.Plots)
		}
		for i, want := range want {
			got := v.Plots[i]
			if got.Title != want.Title || got.Top != want.Top || !slices.EqualFunc(got.Lines, want.Lines, sameLine) {
				t.Errorf("got %+v, want %+v", got, want)
			}
			if times := strings.Join(got.Times, " "); times != "08:00 09:00 10:00 11:00 12:00" {
				t.Errorf("got the times %s", times)
			}
		}
		if !slices.Contains(v.Totals, "Mean wait 30m00s 1h30m +1h00m") {
			t.Errorf("got the totals %q", v.Totals)
		}
		if v.Scripts != 1 || slices.Contains(v.Tags, "img") || !strings.Contains(v.Text, hostile) {
			t.Errorf("%d scripts, tags %v, text %s", v.Scripts, v.Tags, v.Text)
		}
	}
}
