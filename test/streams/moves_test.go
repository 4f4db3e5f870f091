package streams

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const (
	movingNodes, movingApps, mostMoves = 14, 9, 3
	movingRules                        = `
leave:
  move: [{when: "'leave' in node.metadata.labels", message: leave}]
retire:
  vacate: [{when: "'retire' in node.metadata.labels || requested.cpu <= 1000", message: retire}]
room:
  allow_move: victim.requests.cpu < requests.cpu
`
)

// services is a stream of changes to nodes under some ReplicaSets, whose pods only moves take away.
type services struct {
	world
	t      *testing.T
	random *rand.Rand
	wanted map[string]int // replicas, by app
}

func zonedNode(i int, labels string) *corev1.Node {
	return clustertest.Node(fmt.Sprint("n", i), fmt.Sprint("zone=z", i%5, " ", labels))
}

// relate gives some apps, and the lone pods that come later, rules about each other's zones.
func relate(pod *corev1.Pod, name string) *corev1.Pod {
	term := func(labels string) []corev1.PodAffinityTerm {
		return []corev1.PodAffinityTerm{{TopologyKey: "zone", LabelSelector: &metav1.LabelSelector{MatchLabels: clustertest.Labels(labels)}}}
	}
	shunning := func(labels string) *corev1.Affinity {
		return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term(labels)}}
	}
	switch name {
	case "app2", "app3", "spread":
		pod.Labels["tier"] = "data"
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: term("tier=data")[0].LabelSelector,
		}}
	case "app4":
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term("app=app5")}}
	case "app6":
		pod.Spec.Affinity = shunning("role=shunned")
	case "shy":
		pod.Spec.Affinity = shunning("app=app7")
	}
	return pod
}

func (s *services) objects() (objects []runtime.Object) {
	free := make([]int, movingNodes)
	for i := range free {
		objects, free[i] = append(objects, zonedNode(i, "")), 4
	}
	for i := range movingApps {
		app, nodes := fmt.Sprint("app", i), make([]string, 2+s.random.IntN(3))
		for j := 0; j < len(nodes); {
			if n := s.random.IntN(movingNodes); free[n] > 0 {
				nodes[j], free[n], j = fmt.Sprint("n", n), free[n]-1, j+1
			}
		}
		workload := clustertest.Replicas(app, "cpu=1", nodes...)
		for _, pod := range workload[1:] {
			relate(pod.(*corev1.Pod), app)
		}
		objects, s.wanted[app] = append(objects, workload...), len(nodes)
	}
	shared := metav1.LabelSelectorRequirement{Key: "app", Operator: metav1.LabelSelectorOpIn,
		Values: []string{"app0", "app1"}}
	return append(objects, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shared"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(1)),
			Selector:       &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{shared}},
		},
	})
}

// check looks at the stored pods alone.
func (s *services) check() (down int) {
	ready, used := map[string]int{}, map[string]int64{}
	for _, pod := range memcluster.List[*corev1.Pod](s.Cluster) {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			ready[pod.Labels["app"]]++
		}
		node := pod.Spec.NodeName
		if used[node] += pod.Spec.Containers[0].Resources.Requests.Cpu().Value(); node != "" && used[node] > 4 {
			s.t.Fatalf("node %s is overfilled", node)
		}
	}
	for app, wanted := range s.wanted {
		if down += wanted - ready[app]; wanted-ready[app] > 1 {
			s.t.Fatalf("%s has %d of %d replicas", app, ready[app], wanted)
		}
	}
	if down > mostMoves {
		s.t.Fatalf("%d replicas are down", down)
	}
	return down
}

func (s *services) disturb() {
	r := s.random
	var lagging string
	var hanging memcluster.Verb
	s.Lagging = func(kind string) bool { return kind == lagging }
	s.Stuck = func(w *memcluster.Write) bool { return w.Verb == hanging }
	failures := []error{
		errors.New("the server is unwell"), apierrors.NewTooManyRequests("budget", 0),
		apierrors.NewConflict(corev1.Resource("pods"), "", nil),
	}
	for i := range 30 {
		at := time.Duration(i)*20*time.Second + time.Duration(r.Int64N(int64(5*time.Second)))
		node := zonedNode(r.IntN(movingNodes), []string{"", "", "leave=true", "retire=true"}[r.IntN(4)])
		kind := []string{"Pod", "PodDisruptionBudget", "", ""}[r.IntN(4)]
		verb := []memcluster.Verb{memcluster.EvictPolitely, memcluster.SaveMoves, memcluster.Bind, ""}[r.IntN(4)]
		failure, fate := failures[r.IntN(3)], r.IntN(4)
		s.After(at, func() {
			s.Set(node)
			lagging, hanging = kind, verb
			if i%10 == 5 {
				s.Create(clustertest.Pod(fmt.Sprint("large", i), "", "cpu=4"))
			}
			if role := []string{"spread", "shy", "shunned"}[i%3]; i%4 == 1 {
				s.Create(relate(clustertest.Pod(fmt.Sprint(role, i), "role="+role, "cpu=0"), role))
			}
		})
		s.After(at+time.Duration(1+r.IntN(10))*time.Second, func() {
			lagging, hanging = "", ""
			switch writes := s.Writes(); {
			case fate == 0:
				s.Restart()
			case fate == 1 && len(writes) > 0:
				s.Answer(writes[0], failure)
			case fate == 2 && len(writes) > 0:
				s.LoseReply(writes[0], failures[0])
			}
		})
	}
}

func TestMoves(t *testing.T) {
	rules := evaluator.Source{Name: "site",
		Files: []evaluator.File{{Name: "rules.cel.yaml", Data: []byte(movingRules)}}}
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), rules)
	if err != nil {
		t.Fatal(err)
	}
	moved := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &services{t: t, random: rand.New(rand.NewPCG(seed, 3)), wanted: map[string]int{}}
			opts := memcluster.Options{
				Policies: set, InstantSteps: true, DropEvents: true, Start: time.Unix(86400, 0),
				Lifecycle: &memcluster.Lifecycle{StartDelay: 2 * time.Second, BudgetLag: 3 * time.Second,
					ReplaceDelay: 2 * time.Second},
			}
			opts.Loop.Evaluator, opts.Loop.Moves = evaluator.Options{Timeout: time.Hour, Seed: seed, RecordChoice: true},
				&loop.MoveOptions{Max: mostMoves, Landed: func(m loop.Moved) {
					if m.To == m.From {
						t.Errorf("pod %s lost its place, and came back to %s", m.Pod.Name, m.From)
					}
				}}
			s.world = world{memcluster.New(opts, s.objects()...)}
			s.Changed = func(_, _ runtime.Object) { s.check() }
			s.disturb()
			s.Run(t.Context(), time.Hour)
			settled := s.Moved()
			s.Run(t.Context(), time.Hour)
			if down := s.check(); down > 0 || s.Moved() > settled {
				t.Errorf("the cluster is not at rest: %d replicas are down, and %d more were moved", down,
					s.Moved()-settled)
			}
			if assumed, reserved, promised := s.State().Held(); assumed+reserved+promised > 0 {
				t.Errorf("%d pods are still assumed, %d have reservations and %d are promised room", assumed, reserved,
					promised)
			}
			for _, pod := range memcluster.List[*corev1.Pod](s.Cluster) {
				node := memcluster.Get[*corev1.Node](s.Cluster, "", pod.Spec.NodeName)
				asked := node != nil && node.Labels["leave"] != ""
				explained := slices.ContainsFunc(s.BlockedMoves(),
					func(b *evaluator.MoveBlock) bool { return b.Pod.UID == pod.UID })
				if asked && !explained {
					t.Errorf("pod %s stays on %s for no reason", pod.Name, pod.Spec.NodeName)
				}
			}
			moved += settled
		})
	}
	if t.Logf("%d moves", moved); moved < 5*int(*seeds) {
		t.Errorf("only %d pods were moved", moved)
	}
}
