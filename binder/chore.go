package binder

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	choreWorkers  = 8
	choreAttempts = 6
	choreTimeout  = time.Minute
)

// chore is a series of writes that is safe to repeat from its start.
type chore struct {
	work func(context.Context) error
	done func(error)
	// persistent is for a chore that undoes another. It outlasts an outage of any length.
	persistent        bool
	failures, denials int
}

// finalError is our own finding, which trying again cannot change.
type finalError string

func (e finalError) Error() string { return string(e) }

// chore runs work in the background, again after a transient error, and calls done exactly once.
func (b *Binder) chore(done func(error), work func(context.Context) error) {
	b.addChore(&chore{work: work, done: done})
}

func (b *Binder) addChore(c *chore) {
	if !b.chores.add(c) {
		go c.done(ErrStopped)
	}
}

func (b *Binder) tryChore(ctx context.Context, c *chore) time.Duration {
	limited, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	err := c.work(limited)
	if err != nil && ctx.Err() != nil {
		err = ErrStopped
	} else if c.retries(err) {
		return b.timing.backoff(c.failures, err)
	}
	c.done(err)
	return finished
}

// retries counts an attempt, and reports whether its error calls for another.
func (c *chore) retries(err error) bool {
	if c.failures++; c.persistent && apierrors.IsForbidden(err) {
		c.denials++
		return c.denials < deniedAttempts
	}
	return transient(err) && !errors.As(err, new(finalError)) && (c.persistent || c.failures < choreAttempts)
}
