package streams

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/stream"
)

// cloudWorld is a stream.CloudWorld in memory.
type cloudWorld struct{ world }

func (w cloudWorld) Nodes() []*corev1.Node    { return memcluster.List[*corev1.Node](w.Cluster) }
func (w cloudWorld) Pods() []*corev1.Pod      { return memcluster.List[*corev1.Pod](w.Cluster) }
func (w cloudWorld) Update(node *corev1.Node) { w.Set(node) }

// TestAutoscaling plays streams whose pools start with one node each, and go to zero whenever they can.
func TestAutoscaling(t *testing.T) {
	set := policies(t, nil, evaluator.File{Name: "spot.cel.yaml", Data: []byte(stream.CloudRule)})
	checked := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+(*seeds+2)/3; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			checker := playInCloud(t, seed, set)
			for _, fault := range checker.Faults[:min(len(checker.Faults), 5)] {
				t.Error(fault)
			}
			for kind, times := range checker.Checked {
				checked[kind] += times
			}
		})
	}
	t.Logf("checked %v", checked)
	for _, kind := range []string{"bind", "purchase", "removal", "wait"} {
		if *seeds >= 18 && checked[kind] < 20 {
			t.Errorf("the check %q had only %d cases", kind, checked[kind])
		}
	}
}

func playInCloud(t *testing.T, seed uint64, set *evaluator.PolicySet) *stream.Checker {
	const jobs = 12
	r := rand.New(rand.NewPCG(seed, 4))
	s := stream.New(seed, jobs, unit)
	s.Racks = [][]string{{"a1"}, {"b1"}}
	for _, job := range s.Jobs {
		job.Arrives *= 5 // so that pools go to zero in between
	}
	exact, karpenter := seed%2 == 0, seed%4 < 2
	autoscaler := autoscale.Options{
		Kind: autoscale.ClusterAutoscaler, PoolLabels: []string{stream.PoolLabel}, Limit: []int{50, 50, 4}[r.IntN(3)],
		Name: "ours", Namespace: "system",
	}
	if karpenter {
		autoscaler.Kind = autoscale.Karpenter
	}
	opts := batchOptions(seed, set)
	opts.Loop.Autoscaler = &autoscaler
	objects := append(s.Objects(), stream.SpotNode())
	for _, object := range objects {
		object.(metav1.Object).SetCreationTimestamp(metav1.NewTime(opts.Start.Add(-time.Hour)))
	}
	w := cloudWorld{world{memcluster.New(opts, objects...)}}
	player := s.Play(w, time.Second)
	cloud := stream.NewCloud(player, w, karpenter, r)
	cloud.Limit = autoscaler.Limit
	w.Changed = func(before, after runtime.Object) {
		traceChange(t, w.Cluster, before, after)
		if pod, isPod := cmp.Or(after, before).(*corev1.Pod); !isPod || pod.Namespace != autoscaler.Namespace {
			player.Observe(before, after)
		}
	}
	span := jobs * unit / 2
	for range jobs / 4 {
		victim := r.IntN(100)
		w.After(time.Duration(r.Int64N(int64(span))), func() { player.Fail(victim) })
	}
	if exact {
		w.Rested = cloud.AtRest
	} else {
		w.misbehave(r, span)
	}

	if _, err := w.Play(t.Context(), w.Now().Add(jobs*2*unit)); err != nil {
		t.Fatal(err)
	}
	for _, job := range player.Unfinished() {
		t.Errorf("did not finish: %s", job)
	}
	for _, left := range cloud.Leftovers() {
		t.Errorf("left behind: %s", left)
	}
	return player.Checker
}

// misbehave has watches lag, writes for the autoscaler hang, fail and lose their replies, and the scheduler restart.
func (w cloudWorld) misbehave(r *rand.Rand, span time.Duration) {
	var lagging string
	var hanging memcluster.Verb
	w.Lagging = func(kind string) bool { return kind == lagging }
	w.Stuck = func(write *memcluster.Write) bool { return write.Verb == hanging }
	failure := errors.New("the server is unwell")
	for range 30 {
		at := time.Duration(r.Int64N(int64(span)))
		kind := []string{"Pod", "Node", "ResourceSlice", ""}[r.IntN(4)]
		verb := []memcluster.Verb{
			memcluster.CreatePlaceholder, memcluster.DeletePlaceholder, memcluster.PatchNode, "",
		}[r.IntN(4)]
		fate := r.IntN(4)
		w.After(at, func() { lagging, hanging = kind, verb })
		w.After(at+time.Duration(1+r.IntN(10))*time.Second, func() {
			lagging, hanging = "", ""
			switch writes := w.Writes(); {
			case fate == 0:
				w.Restart()
			case fate == 1 && len(writes) > 0:
				w.Answer(writes[0], failure)
			case fate == 2 && len(writes) > 0:
				w.LoseReply(writes[0], failure)
			}
		})
	}
}
