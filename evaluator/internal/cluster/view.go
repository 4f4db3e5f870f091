package cluster

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Subject is a pod to be placed, with the facts that follow from it alone.
type Subject struct {
	pod   *Pod
	input facts.Input
}

// NewSubject prepares a pod. It does not change the object.
func NewSubject(object *corev1.Pod) *Subject { return newPod(object).Subject() }

// Subject lets policies be asked about a pod that is on a node already.
func (pod *Pod) Subject() *Subject {
	return &Subject{pod: pod, input: facts.Input{
		Pod: shown(pod.Object), HostPorts: pod.ports, Disks: pod.disks,
		Requests: pod.needs.amounts(requests), Limits: pod.needs.amounts(limits), ScoringRequests: pod.needs.amounts(scoring),
	}}
}

// shown leaves out what the scheduler itself writes, so that a refusal is no change to the pod.
func shown(object *corev1.Pod) *corev1.Pod {
	pod := *object
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	pod.Status.NominatedNodeName, pod.Status.ObservedGeneration = "", 0
	pod.Status.Conditions = slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled
	})
	return &pod
}

// SameSubject reports whether two versions of a pod look the same to policies.
func SameSubject(a, b *corev1.Pod) bool { return facts.Same(shown(a), shown(b)) }

// Object returns the pod as policies see it.
func (s *Subject) Object() *corev1.Pod { return s.input.Pod }

// Pod returns the pod as it would be on a node.
func (s *Subject) Pod() *Pod { return s.pod }

// AppendIdentity appends all that facts other than the pod object itself are
// derived from. Subjects with equal identities get equal such facts in any cluster.
func (s *Subject) AppendIdentity(key []byte) []byte {
	pod := s.input.Pod
	key = facts.AppendText(facts.AppendText(key, pod.Namespace), string(s.pod.controller.uid))
	key = facts.AppendText(facts.AppendText(key, s.pod.controller.kind), s.pod.controller.name)
	key = binary.AppendVarint(key, int64(s.pod.Priority))
	if len(s.pod.claims)+len(s.pod.disks)+len(s.pod.inline)+len(pod.Spec.ResourceClaims) > 0 {
		return facts.AppendText(key, string(s.pod.UID))
	}
	key = facts.AppendWhole(key, facts.Of(&metav1.LabelSelector{MatchLabels: pod.Labels}))
	key = appendTolerations(appendNodeAffinity(key, pod), pod)
	for _, name := range imageNames(pod) {
		key = facts.AppendText(key, name)
	}
	return intrinsic.AppendKey(key, s.input.Value())
}

var intrinsic = func() *facts.Reads {
	var reads facts.Reads
	for _, name := range []string{"requests", "limits", "scoring_requests", "host_ports"} {
		reads.Add(facts.Path{{Name: name}}, true)
	}
	return &reads
}()

// View is the cluster as one pod sees it. It is valid until the state changes,
// and can then be reset for the next pod, which reuses its memory.
type View struct {
	// Input has the pod-scope fields filled, but for params.
	Input facts.Input
	// DeviceTimeout bounds the search for devices, over all nodes.
	DeviceTimeout time.Duration

	ctx     context.Context
	state   *State
	pod     *Pod
	handles handles // the pod's volumes
	search  deviceSearch

	selected     bool // whether the next two are known
	selections   []termSum
	termVersions []uint64

	arena []int64
	used  int
}

// Reset points the view at a pod. ctx bounds the facts that are derived on demand.
func (v *View) Reset(ctx context.Context, s *State, subject *Subject, now time.Time) {
	s.tallies.trim()
	v.ctx, v.state, v.pod, v.Input, v.used = ctx, s, subject.pod, subject.input, 0
	v.handles, v.search, v.selected = nil, deviceSearch{}, false
	in := &v.Input
	in.PodNamespace, in.Owners = s.namespace(v.pod.Namespace), s.owners.chain(v.pod.controller)
	in.ClusterNodes, in.Now, in.SpreadSelector = int64(len(s.live)), Minute(now), s.spreadSelector(in.Pod, in.Owners)
	for _, name := range imageNames(in.Pod) {
		in.Images = append(in.Images, facts.Image{Name: name, Nodes: s.imageNodes[name]})
	}
	in.DeviceClaims, v.search.claims = s.devices.claimsFor(in.Pod)
	if len(v.pod.claims)+len(v.pod.inline) > 0 {
		in.Claims, v.handles = s.storage.claimFacts(v.pod), handles{}
		s.storage.addHandles(v.handles, v.pod)
	}
}

// Minute is the time as policies see it.
func Minute(now time.Time) int64 { return now.Truncate(time.Minute).Unix() }

func imageNames(pod *corev1.Pod) []string {
	var names []string
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			name := containers[i].Image
			if strings.LastIndexByte(name, ':') <= strings.LastIndexByte(name, '/') {
				name += ":latest"
			}
			names = append(names, name)
		}
	}
	return names
}

// zeros returns scratch space that lasts until the next Reset.
func (v *View) zeros(n int) []int64 {
	if v.used+n > len(v.arena) {
		v.arena, v.used = make([]int64, 2*(len(v.arena)+n)), 0
	}
	space := v.arena[v.used : v.used+n : v.used+n]
	v.used += n
	clear(space)
	return space
}
