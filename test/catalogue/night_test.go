package catalogue

import (
	"strings"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestNightBatchWakesWhenTheWindowOpens(t *testing.T) {
	for name, test := range map[string]struct {
		zone          string
		opens         int64
		refused, want string
	}{
		"winter":                      {"Europe/Berlin", 22, "2026-01-15T12:00:00+01:00", "2026-01-15T21:00:00Z"},
		"summer":                      {"Europe/Berlin", 22, "2026-07-15T12:00:00+02:00", "2026-07-15T20:00:00Z"},
		"the opening hour is skipped": {"Europe/Berlin", 2, "2026-03-28T23:00:00+01:00", "2026-03-29T03:00:00+02:00"},
		"clocks go forward meanwhile": {"Europe/Berlin", 4, "2026-03-28T23:00:00+01:00", "2026-03-29T04:00:00+02:00"},
		"clocks go back meanwhile":    {"Europe/Berlin", 3, "2026-10-24T23:00:00+02:00", "2026-10-25T03:00:00+01:00"},
		"a half-hour offset":          {"Asia/Kolkata", 22, "2026-01-15T12:00:00Z", "2026-01-15T16:30:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			now, want := parseTime(t, test.refused), parseTime(t, test.want)
			e := evaluator.New(evaluator.NewCluster(clustertest.Node("a", "")), evaluator.Options{Now: func() time.Time { return now }})
			params := map[string]any{"time_zone": test.zone, "opens": test.opens}
			e.Use(compile(t, withParams("night_batch", params), readExample(t, "night_batch")))
			pod := clustertest.Pod("report", "workload=batch", "cpu=1")

			refusal := e.Decide(t.Context(), pod)
			if refusal.Wait == nil || !strings.Contains(refusal.Message, "closed to batch pods") {
				t.Fatalf("at %s: got %+v, want a refusal", now, refusal)
			}
			for ; now.Before(want); now = now.Add(time.Minute) {
				if e.Recheck(t.Context(), refusal.Wait) {
					t.Fatalf("woke at %s, want %s", now, want)
				}
			}
			if behind, _ := e.Behind(refusal.Wait); !behind || !e.Recheck(t.Context(), refusal.Wait) {
				t.Fatalf("still asleep at %s", now)
			}
			if decision := e.Decide(t.Context(), pod); decision.Node != "a" {
				t.Errorf("at %s: got %+v, want node a", now, decision)
			}
		})
	}
}

func parseTime(t *testing.T, text string) time.Time {
	t.Helper()
	moment, err := time.Parse(time.RFC3339, text)
	must(t, err)
	return moment
}
