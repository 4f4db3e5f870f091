package binder

import (
	"context"
	"sync"
	"time"
)

// finished is the answer of a handler whose job needs no further try.
const finished time.Duration = 0

// pool runs jobs in order of arrival on a fixed number of workers. A job is
// open from add until its handler finishes it. A job that waits for a retry
// holds no worker.
type pool[T any] struct {
	mu     sync.Mutex // guards all fields
	wake   sync.Cond
	ready  []T
	open   int
	closed bool
}

func newPool[T any]() *pool[T] {
	p := &pool[T]{}
	p.wake.L = &p.mu
	return p
}

// add queues job, unless the pool is closed.
func (p *pool[T]) add(job T) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	p.open++
	p.ready = append(p.ready, job)
	p.wake.Signal()
	return true
}

// size returns the number of open jobs.
func (p *pool[T]) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open
}

func (p *pool[T]) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.wake.Broadcast()
}

// run returns when the pool is closed and no job is open. handle returns the
// wait before the job's next try, and must return finished once ctx has ended.
func (p *pool[T]) run(ctx context.Context, workers int, handle func(context.Context, T) time.Duration) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for job, ok := p.take(); ok; job, ok = p.take() {
				if wait := handle(ctx, job); wait != finished {
					running.Go(func() { p.retry(ctx, job, wait) })
				} else {
					p.finish()
				}
			}
		})
	}
	running.Wait()
}

func (p *pool[T]) take() (T, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var job T
	for len(p.ready) == 0 {
		if p.closed && p.open == 0 {
			return job, false
		}
		p.wake.Wait()
	}
	job, p.ready[0] = p.ready[0], job
	p.ready = p.ready[1:]
	return job, true
}

func (p *pool[T]) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open--; p.open == 0 && p.closed {
		p.wake.Broadcast()
	}
}

func (p *pool[T]) retry(ctx context.Context, job T, wait time.Duration) {
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready = append(p.ready, job)
	p.wake.Signal()
}
