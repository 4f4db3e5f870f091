package evaluator

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// puzzle is a small cluster and a gang, in plain numbers, so that brute force can solve it without the engine.
type puzzle struct {
	nodes   []puzzleNode
	members []puzzleMember
	min     int
	within  bool // all members share a rack
}

type puzzleNode struct {
	cpu, memory int
	rack        int
	ssd         bool
}

type puzzleMember struct {
	cpu, memory int
	needsSSD    bool
	alone       bool // no other member may share its node
	follows     bool // it must share a rack with a leader
	leads       bool
}

func randomMember(r *rand.Rand) puzzleMember {
	return puzzleMember{cpu: 1 + r.IntN(5), memory: 1 + r.IntN(5), needsSSD: r.IntN(6) == 0, alone: r.IntN(6) == 0}
}

func randomPuzzle(r *rand.Rand) puzzle {
	p := puzzle{within: r.IntN(3) == 0}
	for range 3 + r.IntN(4) {
		node := puzzleNode{cpu: 2 + r.IntN(9), memory: 2 + r.IntN(9), rack: r.IntN(2), ssd: r.IntN(2) == 0}
		p.nodes = append(p.nodes, node)
	}
	for range 2 + r.IntN(6) {
		p.members = append(p.members, randomMember(r))
	}
	if r.IntN(4) == 0 {
		for i := range p.members {
			p.members[i].follows = true
		}
		last := &p.members[len(p.members)-1]
		last.follows = false
		last.leads = true
	}
	p.min = max(2, len(p.members)-r.IntN(4)/3)
	return p
}

// alikePuzzle has members that are all the same. Some such gangs have affinity to themselves.
func alikePuzzle(r *rand.Rand) puzzle {
	p := randomPuzzle(r)
	member := randomMember(r)
	member.follows = r.IntN(3) == 0
	member.leads = member.follows
	p.members = slices.Repeat([]puzzleMember{member}, len(p.members))
	return p
}

// fits checks each member's node, or -1 for none, against all but the rules that need the whole gang.
func (p puzzle) fits(nodeOf []int) bool {
	left := slices.Clone(p.nodes)
	for i, n := range nodeOf {
		if n < 0 {
			continue
		}
		m := p.members[i]
		left[n].cpu -= m.cpu
		left[n].memory -= m.memory
		if left[n].cpu < 0 || left[n].memory < 0 || m.needsSSD && !left[n].ssd {
			return false
		}
		for j, other := range nodeOf[:i] {
			crowds := other == n && (m.alone || p.members[j].alone)
			oneRack := p.within || m.leads && p.members[j].leads
			if crowds || other >= 0 && oneRack && p.nodes[other].rack != p.nodes[n].rack {
				return false
			}
		}
	}
	return true
}

func (p puzzle) solvedBy(nodeOf []int) bool {
	placed := 0
	led := map[int]bool{} // by rack
	for i, n := range nodeOf {
		if n >= 0 && p.members[i].leads {
			led[p.nodes[n].rack] = true
		}
	}
	for i, n := range nodeOf {
		if n < 0 {
			continue
		}
		if p.members[i].follows && !led[p.nodes[n].rack] {
			return false
		}
		placed++
	}
	return placed >= p.min && p.fits(nodeOf)
}

func (p puzzle) bruteForce(nodeOf []int, spare int) bool {
	if spare < 0 || !p.fits(nodeOf) {
		return false
	}
	if len(nodeOf) == len(p.members) {
		return p.solvedBy(nodeOf)
	}
	for n := range p.nodes {
		if p.bruteForce(append(nodeOf, n), spare) {
			return true
		}
	}
	return p.bruteForce(append(nodeOf, -1), spare-1)
}

func requiring(topologyKey, labels string) []corev1.PodAffinityTerm {
	selector := &metav1.LabelSelector{MatchLabels: ct.Labels(labels)}
	return []corev1.PodAffinityTerm{{TopologyKey: topologyKey, LabelSelector: selector}}
}

func (p puzzle) objects() (*Cluster, []*corev1.Pod) {
	state := NewCluster()
	for i, n := range p.nodes {
		node := ct.Node(fmt.Sprint(i), fmt.Sprintf("rack=%d ssd=%t", n.rack, n.ssd))
		node.Status.Allocatable = ct.Resources(fmt.Sprintf("cpu=%d memory=%dGi pods=110", n.cpu, n.memory))
		state.Set(node)
	}
	var pods []*corev1.Pod
	for i, m := range p.members {
		requests := fmt.Sprintf("cpu=%d memory=%dGi", m.cpu, m.memory)
		pod := ct.InGang("g", p.min, ct.Pod(fmt.Sprint("m", i), fmt.Sprint("leads=", m.leads), requests))
		pod.Spec.Affinity = &corev1.Affinity{}
		if p.within {
			pod.Annotations[ct.GangLabel+"-within"] = "rack"
		}
		if m.needsSSD {
			pod.Spec.NodeSelector = ct.Labels("ssd=true")
		}
		if m.alone {
			terms := requiring(corev1.LabelHostname, ct.GangLabel+"=g")
			pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
		}
		if m.follows {
			terms := requiring("rack", "leads=true")
			pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
		}
		pods = append(pods, pod)
	}
	return state, pods
}

func TestGangSearchAgainstBruteForce(t *testing.T) {
	set := setOf(t, builtin(t))
	kinds := []struct {
		name         string
		generate     func(*rand.Rand) puzzle
		leastPercent int
	}{{"alike", alikePuzzle, 100}, {"mixed", randomPuzzle, 99}}
	for _, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			placeable, found := 0, 0
			for seed := range uint64(400) {
				p := kind.generate(rand.New(rand.NewPCG(seed, 13)))
				state, pods := p.objects()
				e := New(state, patient)
				e.Use(set)
				d := e.DecideGang(t.Context(), pods, nil)
				if p.bruteForce(nil, len(p.members)-p.min) {
					placeable++
				}
				if d.Outcome != GangStarts {
					continue
				}
				found++
				nodeOf := make([]int, len(pods))
				for i, member := range d.Members {
					nodeOf[i] = -1
					if member.Node != "" {
						nodeOf[i] = int(member.Node[0] - '0')
					}
				}
				if !p.solvedBy(nodeOf) {
					t.Fatalf("seed %d: %v does not solve %+v", seed, nodeOf, p)
				}
			}
			t.Logf("found %d of %d placeable gangs", found, placeable)
			if placeable < 100 || 100*found < kind.leastPercent*placeable {
				t.Errorf("found %d of %d placeable gangs, want %d%%", found, placeable, kind.leastPercent)
			}
		})
	}
}
