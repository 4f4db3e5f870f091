package loop

import "github.com/policyscheduler/policy-scheduler/internal/kubeversion"

// SetKubernetesVersion names the release whose defaults policies follow. Any goroutine may call it.
func (l *Loop) SetKubernetesVersion(version kubeversion.Version) {
	l.inbox.post(func() {
		l.state.SetKubernetesVersion(version.Major, version.Minor)
	})
}
