// Package cputime measures and limits work by the CPU time of the goroutine that does it.
// Time in which the process is stopped, throttled or waiting for a core does not count.
//
// Go has no clock for a goroutine, so the goroutine is locked to its thread and the thread's clock is read.
// Work that it hands to other goroutines is not counted; give each of them a Stopwatch or a Budget of its own.
package cputime

import (
	"context"
	"runtime"
	"time"
)

// brief is a time too short to hold a pause that matters. The wall clock then serves, which saves a system call.
const brief = 50 * time.Microsecond

// A Stopwatch measures the goroutine that started it. Stopwatches may nest.
type Stopwatch struct {
	clock    clock
	cpu      time.Duration // the clock's reading at the start
	began    time.Time
	wallOnly bool
}

// Start starts a Stopwatch. The same goroutine must call Stop, once.
func Start() Stopwatch {
	runtime.LockOSThread()
	c := threadClock()
	return Stopwatch{clock: c, began: time.Now(), cpu: c.read()}
}

// Elapsed returns the CPU time so far. Any goroutine may call it until Stop.
func (s Stopwatch) Elapsed() time.Duration {
	wall := time.Since(s.began)
	if s.wallOnly || wall < brief {
		return wall
	}
	// One goroutine cannot use more than the wall clock shows, though a clock for the whole process can.
	return min(s.clock.read()-s.cpu, wall)
}

// Stop returns the CPU time since Start.
func (s Stopwatch) Stop() time.Duration {
	defer runtime.UnlockOSThread()
	return s.Elapsed()
}

type wallClockKey struct{}

// CountWallTime returns a context under which Budgets count the wall clock.
// It is for tests under testing/synctest, where a sleep stands for work.
func CountWallTime(ctx context.Context) context.Context {
	return context.WithValue(ctx, wallClockKey{}, true)
}
