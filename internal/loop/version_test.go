package loop_test

import (
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestAnUpgradeWakesAPodThatWaitsForIt(t *testing.T) {
	const from136 = `package scheduler.from_1_36
deny contains "too old" if input.kubernetes_version.minor < 36
`
	opts := memcluster.Options{Policies: compile(t, from136), InstantSteps: true}
	opts.Loop.Evaluator.Timeout = time.Hour
	r := newRigWith(t, opts, ct.Node("n", ""), ct.Pod("p", "", ""))
	r.run(time.Minute)
	r.wantNode("p", "")

	upgraded := ct.Node("cordoned", "")
	upgraded.Spec.Unschedulable = true
	upgraded.Status.NodeInfo.KubeletVersion = "v1.36.0"
	r.Set(upgraded)
	r.run(15 * time.Second)
	r.wantNode("p", "n")
}

func TestInstallingARequiredDriverWakesThePod(t *testing.T) {
	driver := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: ct.Driver}}
	driver.Spec.PreventPodSchedulingIfMissing = new(true)
	r := newRig(t, ct.Node("n", ""), driver, ct.Class("dynamic"), ct.Claim("data", "dynamic"),
		ct.WithClaim("data", ct.Pod("p", "", "")))
	r.run(time.Minute)
	if len(r.chosen) > 0 {
		t.Fatal("the pod was given a node without the driver")
	}

	csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
	csiNode.Spec.Drivers = []storagev1.CSINodeDriver{{Name: ct.Driver}}
	r.Set(csiNode)
	r.run(15 * time.Second)
	if len(r.chosen) != 1 {
		t.Fatalf("the pod was told %q", r.told("p"))
	}
}
