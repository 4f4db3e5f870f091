package config

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	baseconfig "k8s.io/component-base/config/v1alpha1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
)

// Effective returns c, which Load gave, as a file that would give the same settings.
func (f *Flags) Effective(c Config) *schedulerv1.KubeSchedulerConfiguration {
	file := &schedulerv1.KubeSchedulerConfiguration{}
	if f.file != nil {
		file = f.file.DeepCopy()
	}
	file.TypeMeta = metav1.TypeMeta{APIVersion: schedulerv1.SchemeGroupVersion.String(), Kind: fileKind}
	if len(file.Profiles) == 0 {
		file.Profiles = make([]schedulerv1.KubeSchedulerProfile, 1)
	}
	for i, name := range c.Names() {
		file.Profiles[i].SchedulerName = &name
	}
	file.ClientConnection = baseconfig.ClientConnectionConfiguration{
		Kubeconfig: c.Connection.Kubeconfig, QPS: c.Connection.QPS, Burst: int32(c.Connection.Burst),
		ContentType: c.Connection.ContentType, AcceptContentTypes: c.Connection.AcceptContentTypes,
	}
	e := c.Election
	file.LeaderElection = baseconfig.LeaderElectionConfiguration{
		LeaderElect: &e.LeaderElect, ResourceLock: e.ResourceLock, ResourceName: e.ResourceName, ResourceNamespace: e.ResourceNamespace,
		LeaseDuration: e.LeaseDuration, RenewDeadline: e.RenewDeadline, RetryPeriod: e.RetryPeriod,
	}
	file.EnableProfiling, file.EnableContentionProfiling = &c.Serving.Profiling, &c.Serving.ContentionProfiling
	file.PodInitialBackoffSeconds, file.PodMaxBackoffSeconds = new(int64(c.InitialBackoff/time.Second)), new(int64(c.MaxBackoff/time.Second))
	return file
}
