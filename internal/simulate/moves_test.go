package simulate

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// twoNodes has the nodes a and b, the shipped policies and any others.
func twoNodes(t *testing.T, policies []evaluator.File, objects ...runtime.Object) World {
	t.Helper()
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), evaluator.Source{Name: "test", Files: policies})
	if err != nil {
		t.Fatal(err)
	}
	return World{Policies: set, Objects: append([]runtime.Object{ct.Node("a", ""), ct.Node("b", "")}, objects...)}
}

// replica runs on a node, and has a controller.
func replica(name, node string) *corev1.Pod {
	p := ct.On(node, ct.Pod(name, "", "cpu=1"))
	p.OwnerReferences = ct.Controller("apps/v1", "ReplicaSet", name)
	return p
}

// storage returns a bound claim and its volume, which only one node reaches or, with none, every node.
func storage(name, node string) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	claim, volume := ct.BoundTo(name, ct.Claim(name, "cloud")), ct.Volume(name, "cloud", node)
	volume.Annotations = map[string]string{volumehelpers.AnnDynamicallyProvisioned: ct.Driver}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: name, UID: claim.UID}
	volume.Status.Phase = corev1.VolumeBound
	if node == "" {
		volume.Spec.NodeAffinity = nil
	}
	return claim, volume
}

func attachment(volume, node string) *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: volume + node}, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: ct.Driver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
	}}
}

func oneAttachment(node string) *storagev1.CSINode {
	return &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: storagev1.CSINodeSpec{
		Drivers: []storagev1.CSINodeDriver{{Name: ct.Driver, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}}},
	}}
}

func reservedFor(claim *resourcev1.ResourceClaim, pods ...*corev1.Pod) *resourcev1.ResourceClaim {
	for _, p := range pods {
		consumer := resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: p.Name, UID: p.UID}
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, consumer)
	}
	return claim
}

func onlyOn(node string, p *corev1.Pod) *corev1.Pod {
	p.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	return p
}

// extendedGPU returns a class that backs an extended resource, a pod on b that asks for it, and the claim that was made for that.
func extendedGPU() []runtime.Object {
	class := ct.DeviceClass()
	class.Spec.ExtendedResourceName = new("example.com/gpu")
	p := replica("p", "b")
	p.Spec.Containers[0].Resources.Requests = ct.Resources("example.com/gpu=1")
	p.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: "extended"}
	claim := reservedFor(ct.DeviceClaim("extended", "b"), p)
	claim.Annotations = map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"}
	claim.OwnerReferences = ct.Controller("v1", "Pod", "p")
	return []runtime.Object{class, ct.Slice("a"), ct.Slice("b"), p, claim}
}

func TestMovesFreeWhatThePodsHeld(t *testing.T) {
	drainB, repack := Moves{Drain: []string{"b"}}, Moves{Repack: true}
	local, localVolume := storage("local", "b")
	one, oneVolume := storage("one", "")
	two, twoVolume := storage("two", "")
	scratch, scratchVolume := storage("p-scratch", "b")
	scratch.OwnerReferences = ct.Controller("v1", "Pod", "p")
	withScratch := replica("p", "b")
	withScratch.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
	selected := ct.Claim("selected", "cloud")
	selected.Annotations = map[string]string{volumehelpers.AnnSelectedNode: "b"}
	nominated := ct.Pod("p", "", "cpu=1")
	nominated.Status.NominatedNodeName = "b"
	onGPU := func(name, claim, node string) *corev1.Pod { return ct.WithDevice(claim, replica(name, node)) }
	sharer := ct.WithDevice("gpu", ct.On("b", ct.Pod("bare", "", "cpu=3")))

	for name, tc := range map[string]struct {
		moves   Moves
		objects []runtime.Object
		want    map[string]string
	}{
		"a bound volume keeps its affinity": {
			drainB, []runtime.Object{local, localVolume, ct.WithClaim("local", replica("p", "b"))}, map[string]string{"p": ""},
		},
		"a local volume makes its pod unmovable": {
			repack, []runtime.Object{local, localVolume, ct.WithClaim("local", replica("p", "b"))}, map[string]string{},
		},
		"an ephemeral volume is made anew": {
			drainB, []runtime.Object{ct.Class("cloud"), scratch, scratchVolume, withScratch}, map[string]string{"p": "a"},
		},
		"a volume that was to be made on the node is made elsewhere": {
			drainB, []runtime.Object{ct.Class("cloud"), selected, ct.WithClaim("selected", ct.Pod("p", "", ""))}, map[string]string{"p": "a"},
		},
		"a nomination to the node ends": {drainB, []runtime.Object{nominated}, map[string]string{"p": "a"}},
		"attachments go": {
			repack,
			[]runtime.Object{
				one, oneVolume, two, twoVolume, oneAttachment("a"), oneAttachment("b"), attachment("one", "a"), attachment("two", "b"),
				onlyOn("b", ct.WithClaim("one", replica("p", "a"))), onlyOn("a", ct.WithClaim("two", replica("q", "b"))),
			},
			map[string]string{"p": "b", "q": "a"},
		},
		"devices are free before the first pod is placed": {
			repack,
			[]runtime.Object{
				ct.DeviceClass(), ct.Slice("a"), ct.Slice("b"), onlyOn("b", onGPU("p", "one", "a")), onlyOn("a", onGPU("q", "two", "b")),
				reservedFor(ct.DeviceClaim("one", "a"), replica("p", "a")), ct.DeviceClaim("two", "b"),
			},
			map[string]string{"p": "b", "q": "a"},
		},
		"a claim that a staying pod shares keeps its device": {
			repack,
			[]runtime.Object{
				ct.DeviceClass(), ct.Slice("a"), ct.Slice("b"), sharer, onGPU("p", "gpu", "b"),
				reservedFor(ct.DeviceClaim("gpu", "b"), sharer, replica("p", "b")),
			},
			map[string]string{"p": "b"},
		},
		"a claim for extended resources is made anew": {drainB, extendedGPU(), map[string]string{"p": "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			world := twoNodes(t, nil, tc.objects...)
			var original []runtime.Object
			for _, object := range world.Objects {
				original = append(original, object.DeepCopyObject())
			}
			result, err := world.Simulate(t.Context(), Questions{Moves: tc.moves})
			if err != nil {
				t.Fatal(err)
			}
			got := map[string]string{}
			for _, o := range result.Outcomes {
				got[o.Pod.Name] = o.Node
				t.Log(o.Pod.Name, o.Message)
			}
			if !maps.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
			if !equality.Semantic.DeepEqual(world.Objects, original) {
				t.Error("the world's objects were changed")
			}
		})
	}
}
