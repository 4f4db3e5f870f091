package loop

import "sync"

// inbox carries work to the loop, in order, without ever blocking the sender.
type inbox struct {
	signal chan struct{} // holds a token when there may be work

	mu      sync.Mutex // guards pending
	pending []func()
}

func (in *inbox) post(work func()) {
	in.mu.Lock()
	in.pending = append(in.pending, work)
	in.mu.Unlock()
	select {
	case in.signal <- struct{}{}:
	default:
	}
}

// drain does the pending work, and reports whether there was any.
func (in *inbox) drain() bool {
	in.mu.Lock()
	batch := in.pending
	in.pending = nil
	in.mu.Unlock()
	for _, work := range batch {
		work()
	}
	return len(batch) > 0
}

// waiting reports whether there is work to drain.
func (in *inbox) waiting() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.pending) > 0
}
