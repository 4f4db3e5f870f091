package binder

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	operationWorkers  = 8
	operationAttempts = 6
	operationTimeout  = time.Minute
)

// operation is a series of writes that is safe to repeat from its start.
type operation struct {
	work func(context.Context) error
	done func(error)
	// persistent is for an operation that undoes another. It outlasts an outage of any length.
	persistent        bool
	failures, denials int
}

// finalError is our own finding, which trying again cannot change.
type finalError string

func (e finalError) Error() string { return string(e) }

// perform runs work in the background, again after a transient error, and calls done exactly once.
func (b *Binder) perform(namespace string, done func(error), work func(context.Context) error) {
	b.addOperation(namespace, &operation{work: work, done: done})
}

func (b *Binder) addOperation(namespace string, c *operation) {
	if !b.operations.add(namespace, c) {
		go c.done(ErrStopped)
	}
}

func (b *Binder) tryOperation(ctx context.Context, c *operation) time.Duration {
	limited, cancel := context.WithTimeout(ctx, operationTimeout)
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
func (c *operation) retries(err error) bool {
	c.failures++
	if c.persistent && apierrors.IsForbidden(err) {
		c.denials++
		return c.denials < deniedAttempts
	}
	if !transient(err) || errors.As(err, new(finalError)) {
		return false
	}
	return c.persistent || c.failures < operationAttempts || toldToWait(err)
}
