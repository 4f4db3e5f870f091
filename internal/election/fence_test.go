package election

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func TestFenceStopsWritesWithoutTheTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		lock := guardedLock{timeout: time.Minute, lost: func(error) {}, fence: &Fence{}}
		writeAfter := func(wait time.Duration, want error) {
			t.Helper()
			time.Sleep(wait)
			if _, err := (fencedConn{near, lock.fence}).Write([]byte("x")); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		writeAfter(time.Hour, nil) // a standby
		for range 2 {
			accept := func(context.Context, resourcelock.LeaderElectionRecord) error { return nil }
			if err := lock.write(t.Context(), resourcelock.LeaderElectionRecord{LeaseDurationSeconds: 15}, accept); err != nil {
				t.Fatal(err)
			}
			writeAfter(14*time.Second, nil)
		}
		writeAfter(time.Second, ErrLost)
	})
}
