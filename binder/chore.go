package binder

import (
	"context"
	"errors"
	"time"
)

const (
	choreWorkers  = 8
	choreAttempts = 6
	choreTimeout  = time.Minute
)

// chore is a series of writes that is safe to repeat from its start.
type chore struct {
	work     func(context.Context) error
	done     func(error)
	failures int
}

// finalError is our own finding, which trying again cannot change.
type finalError string

func (e finalError) Error() string { return string(e) }

// chore runs work in the background, again after a transient error, and calls done exactly once.
func (b *Binder) chore(done func(error), work func(context.Context) error) {
	if !b.chores.add(&chore{work: work, done: done}) {
		go done(ErrStopped)
	}
}

func (b *Binder) tryChore(ctx context.Context, c *chore) time.Duration {
	limited, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	err := c.work(limited)
	if err != nil && ctx.Err() != nil {
		err = ErrStopped
	} else if c.failures++; transient(err) && !errors.As(err, new(finalError)) && c.failures < choreAttempts {
		return b.timing.backoff(c.failures, err)
	}
	c.done(err)
	return finished
}
