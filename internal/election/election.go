// Package election decides which replica schedules.
package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/component-base/config"
)

// releaseTimeout bounds shutdown. A lease that is not released only expires.
const releaseTimeout = 3 * time.Second

// ErrLost means that another replica may be leading. The caller must stop writing.
var ErrLost = errors.New("lost the leader lease")

// Options describe one candidate.
type Options struct {
	Client   kubernetes.Interface
	Lease    config.LeaderElectionConfiguration
	Identity string // unique among replicas
	Log      *slog.Logger
	// Fence, if set, is told when the lease runs out.
	Fence *Fence
	// Lead is called at most once, when the lease is won. It must not block.
	Lead func()
	// Watchdog, if set, fails once this replica has been the last known holder for too long without renewing.
	Watchdog *leaderelection.HealthzAdaptor
}

// Run campaigns for the lease and keeps renewing it. It returns ErrLost as soon
// as the lease is lost. When ctx ends it releases the lease and returns nil, so
// end ctx only after the last write.
func Run(ctx context.Context, opts Options) error {
	ctx = logr.NewContext(ctx, logr.FromSlogHandler(opts.Log.Handler()))
	term, end := context.WithCancelCause(ctx)
	defer end(nil)
	lease := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: opts.Lease.ResourceNamespace, Name: opts.Lease.ResourceName},
		Client:     opts.Client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: opts.Identity},
	}
	lock := &guardedLock{Interface: lease, timeout: opts.Lease.RenewDeadline.Duration / 2, lost: end, fence: opts.Fence}
	won := make(chan struct{})
	// ReleaseOnCancel stays off: with it client-go also tries to release after a
	// failed renewal, and reports the loss only when that attempt has timed out.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: opts.Lease.ResourceName, Lock: lock,
		LeaseDuration: opts.Lease.LeaseDuration.Duration,
		RenewDeadline: opts.Lease.RenewDeadline.Duration,
		RetryPeriod:   opts.Lease.RetryPeriod.Duration,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(won) },
			OnStoppedLeading: func() { end(errors.New("it could not be renewed in time")) },
		},
	})
	if err != nil {
		return fmt.Errorf("set up leader election: %w", err)
	}

	if opts.Watchdog != nil {
		opts.Watchdog.SetLeaderElection(elector)
	}

	var running sync.WaitGroup
	running.Go(func() { elector.Run(term) })
	select {
	case <-won:
		opts.Lead()
	case <-term.Done():
	}
	running.Wait()
	lock.disarm()
	if ctx.Err() == nil {
		return fmt.Errorf("%w %s: %w", ErrLost, lease.Describe(), context.Cause(term))
	}
	if lock.tried {
		if err := release(context.WithoutCancel(ctx), lease); err != nil {
			opts.Log.Warn("Cannot release the leader lease; it will expire", "lease", lease.Describe(), "err", err)
		}
	}
	return nil
}

// AwaitTurn is for a replica that would lead worse than others, for as long as yields says so. It returns when
// that has ended, or nobody else is going to take the lease: it does not exist, or has long been left alone.
// It fails only if ctx ends.
func AwaitTurn(ctx context.Context, opts Options, yields func() bool) error {
	leases := opts.Client.CoordinationV1().Leases(opts.Lease.ResourceNamespace)
	version, since := "", time.Now()
	due := func(ctx context.Context) (bool, error) {
		if !yields() {
			return true, nil
		}
		ctx, cancel := context.WithTimeout(ctx, opts.Lease.RenewDeadline.Duration)
		defer cancel()
		lease, err := leases.Get(ctx, opts.Lease.ResourceName, metav1.GetOptions{})
		if err != nil {
			return apierrors.IsNotFound(err), nil
		}
		if lease.ResourceVersion != version {
			version, since = lease.ResourceVersion, time.Now()
		}
		return time.Since(since) > 2*opts.Lease.LeaseDuration.Duration, nil // one to run out, one for others to take it
	}
	return wait.PollUntilContextCancel(ctx, opts.Lease.RetryPeriod.Duration, true, due)
}

// release clears the holder, if it is us, so that a standby need not wait.
func release(ctx context.Context, lease resourcelock.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := lease.Get(ctx)
		if err != nil || record.HolderIdentity != lease.Identity() {
			return err
		}
		record.HolderIdentity, record.LeaseDurationSeconds, record.RenewTime = "", 1, metav1.Now()
		return lease.Update(ctx, *record)
	})
}
