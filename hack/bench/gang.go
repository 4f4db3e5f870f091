package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

// timeGang makes the pods one gang, within one of 4 halls. A gang is decided on before its
// first bind, so the clock starts when its last member is created, with the others waiting.
func (c *cluster) timeGang(ctx context.Context, t trial, pods []*corev1.Pod) (m measurement, err error) {
	for _, pod := range pods {
		clustertest.InGang("training", len(pods), pod)
		pod.Annotations[clustertest.GangLabel+"-within"] = workload.HallLabel
	}
	last := len(pods) - 1
	if err := c.createPods(ctx, pods[:last]); err != nil {
		return m, err
	}
	scheduler, err := c.start(t)
	if err != nil {
		return m, err
	}
	defer scheduler.Kill()
	if err := c.awaitRefusals(ctx, scheduler, last); err != nil {
		return m, err
	}
	binds, err := c.watchBinds(ctx, "measured")
	if err != nil {
		return m, err
	}
	defer binds.Stop()
	since := markNow(scheduler)
	if err := c.createPod(ctx, pods[last]); err != nil {
		return m, err
	}
	return timeBinds(ctx, scheduler, binds, len(pods), time.Now(), since, func(*corev1.Pod) {})
}
