package loop

import (
	"time"

	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// stopwatch measures the loop's own work, wherever that decides who goes first. It counts CPU time, so that a pause
// or a busy machine changes no order. A loop that was given Options.Now goes by that clock alone.
type stopwatch struct {
	cpu   cputime.Stopwatch
	now   func() time.Time // nil for CPU time
	began time.Time
}

// startStopwatch starts one. Call stop, once.
func startStopwatch(now func() time.Time) stopwatch {
	if now == nil {
		return stopwatch{cpu: cputime.Start()}
	}
	return stopwatch{now: now, began: now()}
}

func (s stopwatch) elapsed() time.Duration {
	if s.now == nil {
		return s.cpu.Elapsed()
	}
	return s.now().Sub(s.began)
}

func (s stopwatch) stop() time.Duration {
	if s.now == nil {
		return s.cpu.Stop()
	}
	return s.elapsed()
}
