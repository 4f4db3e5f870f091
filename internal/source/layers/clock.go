package layers

import (
	"sync"
	"time"
)

// clockTick is how often an awakeClock must be read.
const clockTick = 250 * time.Millisecond

// awakeClock stands still while the process is paused. Otherwise a grace period could end during a pause,
// with the edit that it waits for still unread.
type awakeClock struct {
	mu     sync.Mutex
	last   time.Time // of the latest reading
	paused time.Duration
}

func (c *awakeClock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if !c.last.IsZero() {
		c.paused += max(now.Sub(c.last)-2*clockTick, 0)
	}
	c.last = now
	return now.Add(-c.paused)
}
