package election

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// guardedLock ends a term as soon as the lease runs out or shows another holder.
// client-go alone would go on for a whole renew deadline, so a leader that was
// paused past its lease would wake and schedule beside its successor.
//
// Only the elector's goroutine uses it while the elector runs.
type guardedLock struct {
	resourcelock.Interface
	timeout time.Duration // of one request, so that one that hangs leaves time for another
	lost    func(cause error)
	fence   *Fence      // may be nil
	expiry  *time.Timer // nil until the lease is won
	tried   bool        // a write was sent, so the lease may be ours
}

func (l *guardedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && l.expiry != nil && record.HolderIdentity != l.Identity() {
		l.lost(fmt.Errorf("its holder is now %q", record.HolderIdentity))
	}
	return record, raw, err
}

func (l *guardedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *guardedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *guardedLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	// Standbys count from when they see the write, which is later than this.
	expires := time.Now().Add(time.Duration(record.LeaseDurationSeconds) * time.Second)
	l.tried = true
	if err := send(ctx, record); err != nil {
		return err
	}
	l.disarm()
	l.fence.extend(expires)
	l.expiry = time.AfterFunc(time.Until(expires), func() { l.lost(errors.New("it expired")) })
	return nil
}

func (l *guardedLock) disarm() {
	if l.expiry != nil {
		l.expiry.Stop()
	}
}
