//go:build unix && !linux

package cputime

import (
	"time"

	"golang.org/x/sys/unix"
)

// clock is the CPU clock of the whole process, since without cgo one thread cannot read another's here.
// A pause and other processes do not count, but the process's other goroutines do.
type clock struct{}

func threadClock() clock { return clock{} }

func (clock) read() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
