package breaker

import (
	"slices"
	"testing"
	"time"
)

const (
	full  = 2 * time.Second
	short = 10 * time.Millisecond
)

var (
	filter = Rule{Policy: "p", Kind: "deny", Required: true}
	score  = Rule{Policy: "p", Kind: "score"}
)

type rig struct {
	*Set
	t      *testing.T
	time   time.Time
	opened []bool
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.Set = NewSet(full, func() time.Time { return r.time }, func(c Change) { r.opened = append(r.opened, c.Open) })
	return r
}

func (r *rig) timeOut(rule Rule, namespace, workload string) {
	pod := Pod{Namespace: namespace, Workload: workload}
	r.TimedOut(rule, pod, r.Time(rule, pod))
}

func (r *rig) expect(rule Rule, namespace, workload string, want time.Duration) {
	r.t.Helper()
	if got := r.Time(rule, Pod{Namespace: namespace, Workload: workload}); got != want {
		r.t.Errorf("%s has %v for %s/%s, want %v", rule.Kind, got, namespace, workload, want)
	}
}

func TestAnOptionalRule(t *testing.T) {
	r := newRig(t)
	r.expect(score, "a", "w1", full/2)
	r.timeOut(score, "a", "w1")
	r.expect(score, "a", "w1", 0)
	r.expect(score, "b", "w2", short)
	r.expect(filter, "a", "w1", full)
	r.CloseExpired(r.time.Add(Pause - 1))
	r.expect(score, "a", "w1", 0)
	r.CloseExpired(r.time.Add(Pause))
	r.expect(score, "a", "w1", full/2)
	if !slices.Equal(r.opened, []bool{true, false}) {
		t.Errorf("the changes are %v", r.opened)
	}
}

func TestAFiltersRation(t *testing.T) {
	r := newRig(t)
	r.timeOut(filter, "a", "w1")
	r.expect(filter, "a", "w1", 0)
	r.expect(filter, "a", "w2", full)
	r.timeOut(filter, "a", "w2")
	r.expect(filter, "a", "w3", short)
	r.timeOut(filter, "a", "w3")
	r.expect(filter, "b", "w4", full)
	r.timeOut(filter, "b", "w4")
	r.expect(filter, "c", "w5", short)
	r.time = r.time.Add(rationPeriod)
	r.expect(filter, "a", "w3", full)
	r.expect(filter, "a", "w1", 0)
}

func TestSlowRunsOpenOnlyAnOptionalRulesBreaker(t *testing.T) {
	r := newRig(t)
	for range 4 {
		if !r.AllClosed() {
			t.Fatal("a breaker opened early")
		}
		r.WasSlow(filter, Pod{}, full)
		r.WasSlow(score, Pod{}, full/8)
	}
	r.CloseEdited([]Rule{score})
	r.expect(score, "a", "w", short)
	r.CloseEdited([]Rule{filter})
	r.expect(score, "a", "w", full/2)
}
