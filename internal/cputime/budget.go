package cputime

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Budget is a context that ends with context.DeadlineExceeded once its goroutine has used an amount of CPU time.
//
// CPU time cannot pass faster than the wall clock, so Err reads the CPU clock, which takes a system call, only when
// the wall clock says that the budget may be used up. There is no timer unless Done is called.
type Budget struct {
	context.Context
	watch Stopwatch
	limit time.Duration
	// safeUntil is the wall time, from the start, before which the limit cannot be reached. It is 0 once err is set.
	safeUntil atomic.Int64

	mu     sync.Mutex
	err    error
	done   <-chan struct{}
	cancel context.CancelFunc // closes done
	timer  *time.Timer
}

// Limit gives the calling goroutine a Budget. The same goroutine must call Stop, once.
func Limit(parent context.Context, limit time.Duration) *Budget {
	b := &Budget{Context: parent, watch: Start(), limit: limit}
	b.watch.wallOnly = parent.Value(wallClockKey{}) != nil
	b.safeUntil.Store(int64(limit))
	return b
}

// Stop ends the context, and returns the CPU time that was used.
func (b *Budget) Stop() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end(context.Canceled)
	return b.watch.Stop()
}

// Err implements context.Context.
func (b *Budget) Err() error {
	if time.Since(b.watch.began) < time.Duration(b.safeUntil.Load()) && b.Context.Err() == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.check()
	return b.err
}

// Done implements context.Context.
func (b *Budget) Done() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done == nil {
		signal, cancel := context.WithCancel(b.Context)
		b.done, b.cancel = signal.Done(), cancel
		b.checkUntilEnded()
	}
	return b.done
}

// checkUntilEnded is check, again and again, at the earliest times at which the budget can be used up.
func (b *Budget) checkUntilEnded() {
	const leastWait = time.Millisecond // a goroutine that is blocked with almost no time left must not cause a spin
	left := b.check()
	if b.err != nil {
		b.cancel()
		return
	}
	b.timer = time.AfterFunc(max(left, leastWait), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.checkUntilEnded()
	})
}

// check ends the context if its parent has ended or its time is used up. Otherwise it returns the time that is left.
func (b *Budget) check() (left time.Duration) {
	if err := b.Context.Err(); err != nil {
		b.end(err)
	}
	if b.err != nil {
		return 0
	}
	wall := time.Since(b.watch.began)
	if left = b.limit - b.watch.Elapsed(); left <= 0 {
		b.end(context.DeadlineExceeded)
		return 0
	}
	b.safeUntil.Store(int64(wall + left))
	return left
}

func (b *Budget) end(err error) {
	if b.err != nil {
		return
	}
	b.err = err
	b.safeUntil.Store(0)
	if b.cancel != nil {
		b.cancel()
	}
	if b.timer != nil {
		b.timer.Stop()
	}
}
