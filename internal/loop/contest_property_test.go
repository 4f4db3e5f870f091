package loop_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// beside plays another scheduler that heeds nominees as kube-scheduler does, and always gets to free room first.
// It also plays that scheduler's workloads, which replace each victim at once.
type beside struct {
	*nominating
	random   *rand.Rand
	nodes    []string
	replaced int // evictions
	serial   int
}

// Each node has room for one of our pods, once the other scheduler's pods there are gone.
func TestPreemptorsStartBesideAnotherScheduler(t *testing.T) {
	edits := []*evaluator.PolicySet{compile(t, ""), compile(t, "package scheduler.own\ndeny contains \"closed\" if input.node.metadata.labels.closed")}
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b := &beside{nominating: newNominating(t, "", ct.DeviceClass()), random: rand.New(rand.NewPCG(seed, 0))}
			ours := b.populate()
			refusedUntil, restartAt := b.random.IntN(400)*b.random.IntN(2), b.random.IntN(40)
			for tick := 0; tick < 2000 && slices.ContainsFunc(ours, b.pending); tick++ {
				if b.refusal = nil; tick < refusedUntil {
					b.refusal = errors.New("forbidden")
				}
				if tick == restartAt {
					b.Restart()
				}
				if b.random.IntN(30) == 0 {
					b.SetPolicies(edits[b.random.IntN(len(edits))])
				}
				b.run(250 * time.Millisecond)
				b.checkNodes()
				b.replaceVictims()
				if b.random.IntN(4) == 0 {
					b.control()
				}
				b.schedule()
			}
			if i := slices.IndexFunc(ours, b.pending); i >= 0 {
				t.Fatalf("after %d evictions, pod %s was told %q", b.replaced, ours[i], b.told(ours[i]))
			}
			// A pod has one round for each Fill, before and after the restart.
			rounds := map[types.UID]map[time.Time]bool{}
			for _, e := range b.Evictions() {
				if rounds[e.Preemptor.UID] == nil {
					rounds[e.Preemptor.UID] = map[time.Time]bool{}
				}
				if rounds[e.Preemptor.UID][e.At] = true; len(rounds[e.Preemptor.UID]) > 6 {
					t.Fatalf("pod %s evicted at %v", e.Preemptor.Name, rounds[e.Preemptor.UID])
				}
			}
			b.refusal = nil
			b.run(time.Minute)
			b.wantNominees()
		})
	}
}

func (b *beside) pending(name string) bool { return b.pod(name).Spec.NodeName == "" }

// populate returns the names of our pods.
func (b *beside) populate() (ours []string) {
	for i := range 1 + b.random.IntN(4) {
		node := ct.Node(fmt.Sprint("node-", i), "")
		node.Status.Allocatable = ct.Resources("cpu=4 memory=8Gi pods=12")
		b.Set(node, ct.Slice(node.Name))
		b.nodes = append(b.nodes, node.Name)
	}
	for range 3 * len(b.nodes) {
		b.addTheirs(b.needing(ct.Pod("", "", []string{"", "", "cpu=100m", "cpu=2"}[b.random.IntN(4)])))
	}
	b.schedule()
	gang := b.random.IntN(len(b.nodes) + 1)
	for i := range b.nodes {
		pod := b.needing(urgent(fmt.Sprint("ours-", i)))
		if i < gang {
			pod = ct.InGang("job", gang, pod)
		}
		b.add(pod)
		ours = append(ours, pod.Name)
	}
	return ours
}

// needing gives a pod the port, a device or neither.
func (b *beside) needing(pod *corev1.Pod) *corev1.Pod {
	switch b.random.IntN(3) {
	case 0:
		return withPort(pod)
	case 1:
		return ct.WithDevice("", pod)
	}
	return pod
}

func (b *beside) addTheirs(pod *corev1.Pod) {
	b.serial++
	pod.Name, pod.Spec.SchedulerName = fmt.Sprint("theirs-", b.serial), corev1.DefaultSchedulerName
	pod.UID = types.UID(pod.Name)
	b.add(pod)
}

// add gives a pod that needs a device a claim of its own name.
func (b *beside) add(pod *corev1.Pod) {
	if len(pod.Spec.ResourceClaims) > 0 {
		pod.Spec.ResourceClaims = nil
		pod = ct.WithDevice(pod.Name, pod)
		b.Set(ct.DeviceClaim(pod.Name, ""))
	}
	b.Set(pod)
}

func (b *beside) replaceVictims() {
	for _, e := range b.Evictions()[b.replaced:] {
		b.replaced++
		pod := ct.Pod("", "", "")
		pod.Spec = *e.Victim.Spec.DeepCopy()
		pod.Spec.NodeName = ""
		b.addTheirs(pod)
	}
}

// use is what some pods take of a node.
type use struct{ pods, cpu, ports, devices int64 }

func (b *beside) useOf(node string, withNominees bool) (u use) {
	for _, pod := range b.pods() {
		if pod.Spec.NodeName == node || withNominees && nominee.Is(pod) && pod.Status.NominatedNodeName == node {
			u.pods++
			u.cpu += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
			u.ports += int64(len(pod.Spec.Containers[0].Ports))
		}
	}
	for _, claim := range memcluster.List[*resourcev1.ResourceClaim](b.Cluster) {
		if b.poolOf(claim.Name) == node {
			u.devices++
		}
	}
	return u
}

func (b *beside) checkNodes() {
	for _, node := range b.nodes {
		if u := b.useOf(node, false); u.pods > 12 || u.cpu > 4000 || u.ports > 1 || u.devices > 1 {
			b.t.Fatalf("node %s is overfilled: %+v", node, u)
		}
	}
}

func (b *beside) schedule() {
	for _, pod := range b.pods() {
		if pod.Spec.SchedulerName != corev1.DefaultSchedulerName || !memcluster.Waits(pod) {
			continue
		}
		main, wantsDevice := pod.Spec.Containers[0], len(pod.Spec.ResourceClaims) > 0
		cpu := main.Resources.Requests.Cpu().MilliValue()
		fit := slices.IndexFunc(b.nodes, func(node string) bool {
			u := b.useOf(node, true)
			return u.pods < 12 && (cpu == 0 || u.cpu+cpu <= 4000) && (main.Ports == nil || u.ports == 0) && (!wantsDevice || u.devices == 0)
		})
		switch {
		case fit >= 0 && wantsDevice:
			claim := ct.DeviceClaim(pod.Name, b.nodes[fit])
			claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
			b.Set(claim)
			fallthrough
		case fit >= 0:
			b.Set(ct.On(b.nodes[fit], pod))
		case len(pod.Status.Conditions) == 0:
			b.Set(refusedByThem(pod.DeepCopy()))
		}
	}
}
