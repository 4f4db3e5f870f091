package cputime

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitingIsFree(t *testing.T) {
	const limit = 50 * time.Millisecond
	budget := Limit(t.Context(), limit)
	select {
	case <-budget.Done():
	case <-time.After(3 * limit):
	}
	if err, used := budget.Err(), budget.Stop(); err != nil || used >= limit {
		t.Errorf("after a sleep the error is %v, and %v are used", err, used)
	}
	if <-budget.Done(); !errors.Is(budget.Err(), context.Canceled) {
		t.Errorf("after Stop the error is %v", budget.Err())
	}
}

func TestWorkUsesUpABudget(t *testing.T) {
	const limit = 20 * time.Millisecond
	for name, work := range map[string]func(context.Context) error{
		"asking Err": func(ctx context.Context) error {
			for ctx.Err() == nil {
			}
			return ctx.Err()
		},
		"inside a larger budget": func(ctx context.Context) error {
			inner := Limit(ctx, time.Hour)
			defer inner.Stop()
			for inner.Err() == nil {
			}
			return inner.Err()
		},
		"under a derived context": func(ctx context.Context) error {
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			for derived.Err() == nil {
			}
			return derived.Err()
		},
	} {
		budget := Limit(t.Context(), limit)
		err := work(budget)
		<-budget.Done()
		if used := budget.Stop(); !errors.Is(err, context.DeadlineExceeded) || used < limit {
			t.Errorf("%s: the error is %v after %v", name, err, used)
		}
	}
}

func TestABudgetEndsWithItsParent(t *testing.T) {
	parent, cancel := context.WithCancel(t.Context())
	budget := Limit(parent, time.Hour)
	defer budget.Stop()
	done := budget.Done()
	cancel()
	if <-done; !errors.Is(budget.Err(), context.Canceled) {
		t.Errorf("the error is %v", budget.Err())
	}
}

func TestCountWallTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := Limit(CountWallTime(t.Context()), time.Minute)
		<-budget.Done()
		if err, used := budget.Err(), budget.Stop(); !errors.Is(err, context.DeadlineExceeded) || used != time.Minute {
			t.Errorf("the error is %v after %v", err, used)
		}
	})
}

// BenchmarkLimit compares a Budget with a limit on the wall clock.
func BenchmarkLimit(b *testing.B) {
	b.Run("cpu", func(b *testing.B) {
		for b.Loop() {
			Limit(b.Context(), time.Second).Stop()
		}
	})
	b.Run("wall", func(b *testing.B) {
		for b.Loop() {
			began := time.Now()
			_, cancel := context.WithTimeout(b.Context(), time.Second)
			cancel()
			_ = time.Since(began)
		}
	})
}
