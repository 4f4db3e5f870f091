package kube

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/policyscheduler/policy-scheduler/internal/kinds"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
)

const (
	// versionInterval is how often the server is asked for its version, to follow an upgrade.
	versionInterval = time.Minute
	// versionRetry is the pause after a failure, until the version has been read once.
	versionRetry = 2 * time.Second
	// versionTimeout bounds one request.
	versionTimeout = 10 * time.Second
)

// followVersion tells the loop which release the server is. It counts as synced once the server has been
// asked. A server that will not say holds up no pod: until it does, policies follow the newest kubelet.
func (s *Scheduler) followVersion(ctx context.Context) cache.InformerSynced {
	var asked atomic.Bool
	s.background.Go(func() {
		var known kubeversion.Version
		for {
			version, err := s.readVersion(ctx)
			switch {
			case ctx.Err() != nil:
				return
			case err != nil && !asked.Load():
				s.log.Warn("Cannot read the server's version; following the newest kubelet until it can be", "error", err)
			case err == nil && version != known:
				known = version
				s.log.Info("Following the server's release of Kubernetes", "version", version.String())
				s.loop.SetKubernetesVersion(version)
				s.recorder.SetKubernetesVersion(version.String())
			}
			asked.Store(true)
			pause := versionInterval
			if known == (kubeversion.Version{}) {
				pause = versionRetry
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
		}
	})
	return asked.Load
}

func (s *Scheduler) readVersion(ctx context.Context) (kubeversion.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	return kinds.ServerVersion(ctx, s.client)
}
