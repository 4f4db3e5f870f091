package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// timeouts collects what ran out of time while a command worked out its answer. It is safe for concurrent use.
type timeouts struct {
	mu   sync.Mutex
	seen map[string]bool
}

func (t *timeouts) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen == nil {
		t.seen = map[string]bool{}
	}
	t.seen[what] = true
}

// err fails a command whose answer a faster machine might not give. It is nil if all ended in time.
func (t *timeouts) err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.seen) == 0 {
		return nil
	}
	return failureError{fmt.Errorf("the answer may be wrong, because time ran out for %s; --policy-timeout gives rules more",
		strings.Join(slices.Sorted(maps.Keys(t.seen)), ", and for "))}
}
