package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/policyscheduler/policy-scheduler/internal/config"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/serving"
)

// openPorts serves health and metrics until the function that it returns is called.
func (s *server) openPorts(ctx context.Context, settings config.Config, effective *schedulerv1.KubeSchedulerConfiguration) (closePorts func(), err error) {
	if !settings.Serving.Enabled() {
		return func() {}, nil
	}
	s.metrics.Watch(metrics.Gauges{
		Census: s.scheduler.Census, Loaded: s.scheduler.Loaded, Policies: s.policies.Stats, Lease: settings.Election.ResourceName, Leading: s.leading.Load,
	})
	disabled := settings.Serving.DisabledMetrics
	ports, err := serving.Start(ctx, serving.Options{
		Serving: settings.Serving, Connection: settings.Connection, Config: effective,
		Metrics: s.metrics.Handler(disabled), Resources: metrics.Resources(s.podsIfLeading, disabled),
		Lease: s.election.Watchdog, Loaded: s.scheduler.Loaded, Stopping: s.stopping, Log: s.log,
		Held: func() bool { return s.policies.Stats().Held },
	})
	if err != nil {
		return nil, err
	}
	return ports.Close, nil
}

// podsIfLeading keeps a sum over the replicas from counting each pod twice.
func (s *server) podsIfLeading() []*corev1.Pod {
	if !s.leading.Load() {
		return nil
	}
	return s.scheduler.Pods()
}
