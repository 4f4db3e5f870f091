package binder

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// finished is the answer of a handler whose job needs no further try.
const finished time.Duration = 0

// hangAfter is how long a try may keep its worker from other namespaces' jobs.
const hangAfter = 250 * time.Millisecond

// pool runs jobs from a work queue, and keeps one namespace's jobs from holding up another's.
// A job is open from add until its handler finishes it. One that waits for a retry holds no worker.
//
// A webhook that hangs would take every worker. So the worker of a try that lasts longer than
// hangAfter is replaced, and no namespace has more tries under way than the pool has workers.
type pool[T any] struct {
	queue workqueue.TypedInterface[*task[T]]

	mu       sync.Mutex // guards the fields below
	open     map[*task[T]]struct{}
	running  map[string]int        // tries under way, by namespace
	overflow map[string][]*task[T] // the tasks whose turn came while their namespace was at its limit
	closed   bool
}

// task is a job in a pool.
type task[T any] struct {
	job       T
	namespace string
}

// handler makes one try at a job, and returns the wait before the next. It must return finished once ctx has ended.
type handler[T any] func(ctx context.Context, job T) time.Duration

func newPool[T any]() *pool[T] {
	return &pool[T]{
		queue:    workqueue.NewTyped[*task[T]](),
		open:     map[*task[T]]struct{}{},
		running:  map[string]int{},
		overflow: map[string][]*task[T]{},
	}
}

// add queues a job, unless the pool is closed.
func (p *pool[T]) add(namespace string, job T) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	t := &task[T]{job: job, namespace: namespace}
	p.open[t] = struct{}{}
	p.queue.Add(t)
	return true
}

// size returns the number of open jobs.
func (p *pool[T]) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.open)
}

func (p *pool[T]) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.shutDownIfDrained()
}

// shutDownIfDrained needs the lock.
func (p *pool[T]) shutDownIfDrained() {
	if p.closed && len(p.open) == 0 {
		p.queue.ShutDown()
	}
}

// run returns when the pool is closed and no job is open.
func (p *pool[T]) run(ctx context.Context, workers int, handle handler[T]) {
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[*task[T]]{Queue: p.queue})
	defer delaying.ShutDown()
	stop := context.AfterFunc(ctx, p.endWaits)
	defer stop()
	c := &crew[T]{pool: p, delaying: delaying, handle: handle, limit: workers}
	for range workers {
		c.workers.Go(func() { c.work(ctx) })
	}
	c.workers.Wait()
}

// endWaits queues every open task at once, so that those which wait for a retry get their answer.
func (p *pool[T]) endWaits() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t := range p.open {
		p.queue.Add(t)
	}
}

// begin reports whether a task may have a try now. If its namespace is at the limit, it waits for one of those tries to end.
func (p *pool[T]) begin(ctx context.Context, t *task[T], limit int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, open := p.open[t]; !open {
		return false // endWaits queued it during its last try
	}
	if p.running[t.namespace] >= limit && ctx.Err() == nil {
		p.overflow[t.namespace] = append(p.overflow[t.namespace], t)
		return false
	}
	p.running[t.namespace]++
	return true
}

// end follows a try whose handler returned wait.
func (p *pool[T]) end(t *task[T], wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running[t.namespace]--
	if p.running[t.namespace] == 0 {
		delete(p.running, t.namespace)
	}
	if waiting := p.overflow[t.namespace]; len(waiting) > 0 {
		p.queue.Add(waiting[0])
		p.overflow[t.namespace] = waiting[1:]
	} else {
		delete(p.overflow, t.namespace)
	}
	if wait == finished {
		delete(p.open, t)
		p.shutDownIfDrained()
	}
}

// crew is the workers of a running pool.
type crew[T any] struct {
	*pool[T]
	delaying workqueue.TypedDelayingInterface[*task[T]]
	handle   handler[T]
	limit    int // on one namespace's tries
	workers  sync.WaitGroup
}

// work is one worker. It returns when the queue shuts down, or after a try during which it was replaced.
func (c *crew[T]) work(ctx context.Context) {
	for {
		t, shutDown := c.queue.Get()
		if shutDown {
			return
		}
		replaced := c.begin(ctx, t, c.limit) && c.try(ctx, t)
		c.queue.Done(t)
		if replaced {
			return
		}
	}
}

// try runs the handler once, and reports whether that took so long that another worker has started.
func (c *crew[T]) try(ctx context.Context, t *task[T]) (replaced bool) {
	c.workers.Add(1)
	replacement := time.AfterFunc(hangAfter, func() {
		defer c.workers.Done()
		c.work(ctx)
	})
	wait := c.handle(ctx, t.job)
	c.end(t, wait)
	if wait != finished {
		c.delaying.AddAfter(t, wait)
	}
	inTime := replacement.Stop()
	if inTime {
		c.workers.Done()
	}
	return !inTime
}
