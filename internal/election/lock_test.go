package election

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func TestTermEndsWhenTheLeaseRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term, end := context.WithCancelCause(t.Context())
		lock := guardedLock{timeout: time.Minute, lost: end}
		slowly := func(context.Context, resourcelock.LeaderElectionRecord) error {
			time.Sleep(time.Second)
			return nil
		}
		var sent time.Time
		for range 3 {
			time.Sleep(10 * time.Second)
			sent = time.Now()
			if err := lock.write(term, resourcelock.LeaderElectionRecord{LeaseDurationSeconds: 15}, slowly); err != nil {
				t.Fatal(err)
			}
		}
		<-term.Done()
		if got := time.Since(sent); got != 15*time.Second {
			t.Errorf("the term ended %s after the last renewal was sent, want 15s", got)
		}
	})
}
