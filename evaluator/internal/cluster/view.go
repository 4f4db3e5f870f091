package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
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
	s := &Subject{pod: pod}
	for i := range catalog.facts {
		if fill := catalog.facts[i].fillOwn; fill != nil {
			fill(&s.input, pod)
		}
	}
	return s
}

// shown leaves out what the scheduler itself writes, so that a refusal is no change to the pod.
func shown(object *corev1.Pod) *corev1.Pod {
	pod := *object
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	pod.Status.NominatedNodeName = ""
	pod.Status.ObservedGeneration = 0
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

// View is the cluster as one pod sees it. It is valid until the state changes,
// and can then be reset for the next pod, which reuses its memory.
type View struct {
	// Input has the pod-scope fields filled, but for params.
	Input facts.Input
	// DeviceTimeout bounds the CPU time of the search for devices, over all nodes.
	DeviceTimeout time.Duration
	// Repelling lists the nodes whose taints keep the pod off, as policies judge. honor_taints leaves them out.
	Repelling []int32
	// InGang tells that the pod is being placed together with the other members of its gang.
	InGang bool

	// Now is the time of the decision.
	Now time.Time
	// Devices looks for the pod's devices.
	Devices devices.Search

	ctx     context.Context
	state   *State
	pod     *Pod
	volumes volumes.Request

	expected []*Entry // see Expecting

	shared       sharing
	sharingKnown bool

	selected     bool // whether selections and termVersions have been worked out for this pod
	selections   []termSum
	termVersions []uint64

	arena []int64 // scratch space; see zeros
	used  int     // how much of arena has been given out
}

// Reset points the view at a pod. ctx bounds the facts that are derived on demand.
func (v *View) Reset(ctx context.Context, s *State, subject *Subject, now time.Time) {
	s.tallies.trim()
	v.ctx = ctx
	v.state = s
	v.pod = subject.pod
	v.Now = now
	v.Input = subject.input
	v.Repelling = nil
	v.InGang = false
	v.used = 0
	v.selected = false
	v.shared, v.sharingKnown = sharing{}, false
	for i := range catalog.facts {
		if fill := catalog.facts[i].fillPod; fill != nil {
			fill(v)
		}
	}
}

func (v *View) fillImages() {
	for _, name := range imageNames(v.Input.Pod) {
		v.Input.Images = append(v.Input.Images, facts.Image{Name: name, Nodes: v.state.imageNodes[name]})
	}
}

func (v *View) fillClaims() {
	v.volumes = v.state.Volumes.Request(v.pod.volumes)
	v.Input.Claims = v.volumes.Claims
}

// Attaches reports whether the pod needs an attach slot or a device, which another pod gives up only after it has gone.
func (v *View) Attaches() bool { return v.volumes.Attaches() || len(v.Input.DeviceClaims) > 0 }

// Settling reports whether pods that have left a node still take up such things that the pod may need.
func (v *View) Settling(slot int32) bool {
	name := v.state.Name(slot)
	return v.volumes.Detaching(name) || len(v.Input.DeviceClaims) > 0 && len(v.state.Devices.Departed(name)) > 0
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

// Zeros returns scratch space that lasts until the next Reset.
func (v *View) Zeros(n int) []int64 {
	if v.used+n > len(v.arena) {
		v.arena = make([]int64, 2*(len(v.arena)+n))
		v.used = 0
	}
	space := v.arena[v.used : v.used+n : v.used+n]
	v.used += n
	clear(space)
	return space
}
