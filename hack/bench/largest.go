package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

// storeResidents gives the nodes of the scene largest their pods. Creating them would take over 10 minutes of CPU.
func (c *cluster) storeResidents(ctx context.Context) error {
	pods := c.Client.CoreV1().Pods("default")
	model := c.realResident(0, 0)
	model.UID, model.Spec.SchedulerName = "", schedulerName
	model, err := pods.Create(ctx, model, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return err
	}
	err = inParallel(c.nodes, func(i int) error {
		var residents []*corev1.Pod
		for k := range c.perNode {
			residents = append(residents, asCreated(c.realResident(i, k), model))
		}
		return c.StorePods(ctx, residents)
	})
	if err != nil {
		return err
	}
	// The API server's cache has all pods once it has one that was created after them.
	last := c.realResident(0, c.perNode)
	if err := c.createPod(ctx, last); err != nil {
		return err
	}
	err = controlplane.Eventually(ctx, trialLimit, func(ctx context.Context) error {
		_, err := pods.Get(ctx, last.Name, metav1.GetOptions{ResourceVersion: "0"})
		return err
	})
	return errors.Join(err, c.deletePod(ctx, last.Name))
}

func (c *cluster) realResident(node, k int) *corev1.Pod {
	return workload.Real(workload.Resident(node, k, c.perNode), node+k)
}

// asCreated returns a resident with the defaults, status and managed fields that the API server gave to another.
func asCreated(resident, model *corev1.Pod) *corev1.Pod {
	pod := model.DeepCopy()
	pod.Name, pod.UID, pod.Labels, pod.Annotations = resident.Name, uuid.NewUUID(), resident.Labels, resident.Annotations
	pod.Spec.NodeName = resident.Spec.NodeName
	for i, volume := range resident.Spec.Volumes {
		pod.Spec.Volumes[i].Name, pod.Spec.Volumes[i].ConfigMap.Name = volume.Name, volume.ConfigMap.Name
	}
	to, from := &pod.Spec.Containers[0], &resident.Spec.Containers[0]
	to.Image, to.Resources, to.VolumeMounts = from.Image, from.Resources, from.VolumeMounts
	return pod
}
