package loop_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// awaitingDevice has a pod "p" that waits for the binding condition of the only device, which an extended resource got it.
func awaitingDevice(t *testing.T) *rig {
	slice := ct.Slice("n")
	slice.Spec.Devices[0].BindingConditions = []string{"Attached"}
	r := newRig(t, ct.Node("n", ""), ct.DeviceClass(), slice, ct.Pod("p", "", resourcev1.ResourceDeviceClassPrefix+"gpu=1"))
	r.run(time.Minute)
	r.wantNode("p", "")
	if got := r.pod("p").Status.NominatedNodeName; got != "n" {
		t.Fatalf("the pod is nominated to %q", got)
	}
	return r
}

func (r *rig) deviceClaims() []*resourcev1.ResourceClaim {
	return memcluster.List[*resourcev1.ResourceClaim](r.Cluster)
}

func TestAWaitForADeviceOutlastsARestart(t *testing.T) {
	r := awaitingDevice(t)
	before := r.deviceClaims()[0].Name
	r.Restart()
	r.run(time.Minute)
	r.wantNode("p", "")
	r.control()
	r.run(3 * time.Second)
	r.wantNode("p", "n")
	if claims := r.deviceClaims(); len(claims) != 1 || claims[0].Name != before {
		t.Errorf("the claims are %v, want only %s", claims, before)
	}
}

func TestAWaitForADeviceTimesOutFromItsAllocation(t *testing.T) {
	r := awaitingDevice(t)
	r.Delete(ct.Slice("n"))
	r.run(8 * time.Minute)
	r.Restart()
	r.run(2 * time.Minute)
	timedOut := false
	for _, event := range r.Events() {
		timedOut = timedOut || strings.Contains(event.Note, "device binding timeout")
	}
	if !timedOut || len(r.deviceClaims()) > 0 || r.pod("p").Status.NominatedNodeName != "" {
		t.Errorf("timed out: %t; claims: %d; status: %+v", timedOut, len(r.deviceClaims()), r.pod("p").Status)
	}
}

func TestAShareCountsOnceAfterALostReply(t *testing.T) {
	r := newRig(t, ct.Node("n", ""), ct.DeviceClass(), ct.SharedSlice("n", "80Gi"))
	r.Stuck = func(w *memcluster.Write) bool { return w.Verb == memcluster.Prepare }
	for _, name := range []string{"a", "b", "c"} {
		r.Set(ct.Share(name, "40Gi"), ct.WithDevice(name, ct.Pod(name, "", "")))
	}
	r.run(3 * time.Second)
	if len(r.Writes()) != 2 {
		t.Fatalf("%d shares are being written, want 2", len(r.Writes()))
	}
	r.LoseReply(r.Writes()[0], errors.New("connection reset"))
	r.Stuck = nil
	r.run(time.Minute)
	bound, allocated := 0, 0
	for _, pod := range r.pods() {
		if pod.Spec.NodeName != "" {
			bound++
		}
		if r.poolOf(pod.Name) != "" {
			allocated++
		}
	}
	if bound != 2 || allocated != 2 {
		t.Errorf("%d pods are bound and %d shares allocated, want 2 of each", bound, allocated)
	}
}
