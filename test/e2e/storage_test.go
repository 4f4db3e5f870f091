package e2e

import (
	"fmt"
	"testing"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
)

func TestManyPodsWaitForVolumesWhileOthersBind(t *testing.T) {
	const waiting = 80 // more than the binder's workers, and than the binds that the loop may be ahead
	c := newCluster(t)
	c.create(`{kind: Node, metadata: {name: n1}}`,
		`{kind: StorageClass, metadata: {name: disk}, provisioner: disk.example.com, volumeBindingMode: WaitForFirstConsumer}`)
	var selected []string
	for i := range waiting {
		c.create(
			fmt.Sprintf(`{kind: PersistentVolumeClaim, metadata: {name: c%d}, spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, i),
			fmt.Sprintf(`{kind: Pod, metadata: {name: p%d, labels: {app: db}}, spec: {volumes: [{name: v0, persistentVolumeClaim: {claimName: c%[1]d}}]}}`, i))
		selected = append(selected, fmt.Sprintf(`{object: {kind: PersistentVolumeClaim, metadata: {name: c%d, annotations: {volume.kubernetes.io/selected-node: n1}}}}`, i))
	}
	must(t, c.WaitUntilServing(t.Context(), scenario.SchedulerName, c.startSchedulerWith(nil, "--config="+c.writeConfig(nil))))
	c.expect(selected...)
	c.create(`{kind: Pod, metadata: {name: plain}}`)
	c.expect(`{pod: plain, node: [n1]}`, fmt.Sprintf(`{pods: app=db, perNode: {undecided: %d}}`, waiting))
}

func TestAServerWithoutDevices(t *testing.T) {
	t.Parallel()
	own, err := scenario.StartCluster(t.Context(), "--runtime-config=resource.k8s.io/v1=false", "--feature-gates=DynamicResourceAllocation=false")
	must(t, err)
	t.Cleanup(own.Stop)
	c := &cluster{Cluster: own, t: t}
	c.create(`{kind: Node, metadata: {name: n1}}`, `{kind: Pod, metadata: {name: plain}}`)
	waitForLog(t, c.startScheduler(), `The server does not have a resource.*resourceclaims`)
	c.expect(`{pod: plain, node: [n1]}`)
}
