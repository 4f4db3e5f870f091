package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
	"github.com/policyscheduler/policy-scheduler/test/workload"
)

const (
	schedulerName  = "policy-scheduler"
	fillersPerNode = 8
)

var (
	create    = metav1.CreateOptions{}
	deleteNow = *metav1.NewDeleteOptions(0)
)

type cluster struct {
	*controlplane.ControlPlane
	options
	scene  scene
	owners map[string]types.UID // ReplicaSets, by name

	baselines []measurement // of the scene largest, by run
}

func startCluster(ctx context.Context, s scene, opts options) (*cluster, error) {
	cp, err := controlplane.Start(ctx)
	if err != nil {
		return nil, err
	}
	c := &cluster{ControlPlane: cp, options: opts, scene: s}
	if s == lifelike {
		c.nodes = opts.realNodes
	}
	if _, err = cp.Client.SchedulingV1().PriorityClasses().Create(ctx, workload.UrgentClass, create); err == nil {
		err = inParallel(c.nodes, func(i int) error { return c.createNode(ctx, i) })
	}
	if err == nil && s == largest {
		err = c.storeResidents(ctx)
	}
	if err != nil {
		c.stop()
		return nil, err
	}
	return c, nil
}

func (c *cluster) stop() {
	if c != nil {
		c.Stop()
	}
}

func inParallel(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (c *cluster) createNode(ctx context.Context, i int) error {
	node, pods := workload.Node(i), []*corev1.Pod{workload.Resident(i, 0, 1)}
	switch c.scene {
	case full:
		pods = workload.Fillers(node, fillersPerNode)
	case largest:
		node, pods = workload.RealNode(i), nil
	case lifelike:
		node, pods = workload.RealNode(i), nil
		for k := range c.perNode {
			pods = append(pods, c.realResident(i, k))
		}
	case plain:
	}
	_, err := c.Client.CoreV1().Nodes().Create(ctx, node, create)
	for _, pod := range pods {
		if err == nil {
			err = c.createPod(ctx, pod)
		}
	}
	return err
}

func (c *cluster) createPod(ctx context.Context, pod *corev1.Pod) error {
	pod.UID, pod.Spec.SchedulerName = "", schedulerName
	for i, ref := range pod.OwnerReferences {
		pod.OwnerReferences[i].UID = c.owners[ref.Name]
	}
	_, err := c.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, create)
	return err
}

func (c *cluster) deletePod(ctx context.Context, name string) error {
	if err := c.Client.CoreV1().Pods("default").Delete(ctx, name, deleteNow); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// createOwners gives the workload "users" its namespace and controllers, once.
func (c *cluster) createOwners(ctx context.Context) error {
	if c.owners != nil {
		return nil
	}
	c.owners = map[string]types.UID{}
	if _, err := c.Client.CoreV1().Namespaces().Update(ctx, workload.Namespace(), metav1.UpdateOptions{}); err != nil {
		return err
	}
	for app := range workload.Apps {
		deployment, set := workload.Owners(app)
		deployment, err := c.Client.AppsV1().Deployments("default").Create(ctx, deployment, create)
		if err != nil {
			return err
		}
		set.OwnerReferences[0].UID = deployment.UID
		if set, err = c.Client.AppsV1().ReplicaSets("default").Create(ctx, set, create); err != nil {
			return err
		}
		c.owners[set.Name] = set.UID
	}
	return nil
}

// refill puts back the pods that a preemption run evicted, so that the next starts from the same cluster.
func (c *cluster) refill(ctx context.Context) error {
	left, err := c.Client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for i := range left.Items {
		present[left.Items[i].Name] = true
	}
	return inParallel(c.nodes, func(i int) error {
		for _, pod := range workload.Fillers(workload.Node(i), fillersPerNode) {
			if present[pod.Name] {
				continue
			}
			if err := c.createPod(ctx, pod); err != nil {
				return err
			}
		}
		return nil
	})
}

// heartbeat has each node report in every 10 seconds, until ctx ends.
func (c *cluster) heartbeat(ctx context.Context) {
	tick := time.NewTicker(10 * time.Second / time.Duration(c.nodes))
	defer tick.Stop()
	for i := 0; ctx.Err() == nil; i++ {
		patch := fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, (<-tick.C).UTC().Format(time.RFC3339))
		_, _ = c.Client.CoreV1().Nodes().PatchStatus(ctx, fmt.Sprint("node-", i%c.nodes), []byte(patch)) // a missed beat only lightens the load
	}
}
