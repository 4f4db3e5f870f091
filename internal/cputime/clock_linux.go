package cputime

import (
	"time"

	"golang.org/x/sys/unix"
)

// clock is the ID of a CPU clock.
type clock int32

// threadClock returns the calling thread's clock, in a form that other threads can read.
// The ID is made as pthread_getcpuclockid(3) makes it.
func threadClock() clock {
	const perThread, schedulerTime = 4, 2
	return clock(^unix.Gettid()<<3 | perThread | schedulerTime)
}

func (c clock) read() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(int32(c), &now); err != nil {
		// A sandbox may lack the clock. Limits must still hold there, so they go by the wall clock.
		return time.Since(processStart)
	}
	return time.Duration(now.Nano())
}

var processStart = time.Now()
