package volumes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func userOf(claim string) *Use {
	pod := ct.Pod(claim, "", "")
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	return UseOf(pod.UID, pod)
}

func TestAPromisedVolumeGoesToNoOtherClaim(t *testing.T) {
	s, node := New(), ct.Node("a", "")
	for _, object := range []runtime.Object{ct.Class("local"), ct.Volume("v", "local", "a"), ct.Claim("one", "local"), ct.Claim("two", "local")} {
		s.Update(object, true)
	}
	matched := func(claim string, on *corev1.Node) bool {
		request := s.Request(userOf(claim))
		return request.Fits(on, false)[0].Matched
	}
	if !matched("two", node) || matched("two", ct.Node("b", "")) {
		t.Fatal("the volume must match on its own node only")
	}

	request := s.Request(userOf("one"))
	writes := request.Writes(node, false)
	s.Promise(&writes)
	if matched("two", node) || !matched("one", node) {
		t.Error("the volume is not kept for the first claim")
	}
	if bound, err := s.Bound(&writes, node); bound || err != nil {
		t.Errorf("before the binder acts: %t, %v", bound, err)
	}
	s.Withdraw(&writes)
	if !matched("two", node) {
		t.Error("the volume is still kept")
	}
	s.Update(ct.Claim("one", "local"), false)
	if _, err := s.Bound(&writes, node); err == nil {
		t.Error("a deleted claim is still awaited")
	}
}

func TestAVolumeKeepsItsSlotUntilItIsDetached(t *testing.T) {
	s := New()
	for _, name := range []string{"old", "new"} {
		volume := ct.Volume(name, "cloud", "a")
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "d", VolumeHandle: name}}
		s.Update(volume, true)
		s.Update(ct.BoundTo(name, ct.Claim(name, "cloud")), true)
	}
	attachment := &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: "old"}}
	attachment.Spec.NodeName, attachment.Spec.Source.PersistentVolumeName = "a", new("old")
	s.Update(attachment, true)
	old := userOf("old")
	s.Arrive(old, "a")
	s.Leave(old, "a")

	want := func(when string, inUse int64) {
		t.Helper()
		request := s.Request(userOf("new"))
		if got := request.Attachments("a")["d"]; got.InUse != inUse || got.New != 1 || request.Detaching("a") != (inUse > 0) {
			t.Errorf("%s: %+v", when, got)
		}
	}
	want("after its pod has left", 1)
	restore := s.DetachAll("a")
	want("in a what-if", 0)
	restore()
	want("after the what-if", 1)
	s.Update(attachment, false)
	want("once it is detached", 0)
}
