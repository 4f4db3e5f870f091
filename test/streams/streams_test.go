// Package streams plays seeded streams of batch jobs on the cluster in memory, with all the batch policies on.
package streams

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
	"github.com/policyscheduler/policy-scheduler/test/support/stream"
)

var (
	seeds     = flag.Uint64("seeds", 18, "how many streams to play")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first")
	varied    = flag.Bool("varied", false, "give every stream irregular gangs and shared devices, and not only half")
	trace     = flag.Bool("trace", false, "log each change to a pod or a node")
)

const (
	jobs       = 28
	variedJobs = 18 // their gangs take longer to search
	unit       = 4 * time.Minute
)

// policies returns those of a stream, with more folders of the catalogue and more files.
func policies(t *testing.T, more []string, files ...evaluator.File) *evaluator.PolicySet {
	t.Helper()
	return policiesAt(t, stream.Site, more, files...)
}

func policiesAt(t *testing.T, siteFiles map[string]string, more []string, files ...evaluator.File) *evaluator.PolicySet {
	t.Helper()
	sources := []evaluator.Source{evaluator.Builtin()}
	for _, name := range slices.Concat(stream.Policies, more) {
		source, err := folder.Read("../../examples/policies/" + name)
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, source)
	}
	site := evaluator.Source{Name: "site", Files: files}
	for name, text := range siteFiles {
		site.Files = append(site.Files, evaluator.File{Name: name, Data: []byte(text)})
	}
	set, err := evaluator.Compile(t.Context(), nil, append(sources, site)...)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// world is a stream.World in memory.
type world struct{ *memcluster.Cluster }

func (w world) After(d time.Duration, do func()) { w.At(w.Now().Add(d), do) }

func (w world) Create(object runtime.Object) {
	meta := object.(metav1.Object)
	meta.SetUID(types.UID(fmt.Sprintf("%T/%s", object, meta.GetName())))
	meta.SetCreationTimestamp(metav1.NewTime(w.Now().Truncate(time.Second)))
	w.Set(object)
}

// game is one stream being played.
type game struct {
	world
	player *stream.Player
	// exact tells that the scheduler sees each change at once, and that its writes land. Otherwise they lag and
	// fail, it is restarted, and only the checks that hold for a stale view are made.
	exact bool
	// victims are those of the step under way, by the name of the first pod that evicts.
	preemptor string
	victims   []string
}

func (g *game) planned(plan loop.Plan) {
	if plan.Outcome == evaluator.Bind && g.exact {
		g.player.Placing(plan.Pod.Name)
	}
	if plan.Outcome != evaluator.Preempt {
		return
	}
	if g.preemptor == "" {
		g.preemptor = plan.Pod.Name
		g.After(0, g.judgeEvictions) // a plan whose victims are all leaving already has no write
	}
	for _, victim := range plan.Decision.Preemption.Victims {
		g.victims = append(g.victims, victim.Name)
	}
}

// judgeEvictions is called before the first write of a step lands, when all of the step's plans are known.
func (g *game) judgeEvictions() {
	if g.preemptor == "" {
		return
	}
	if g.exact {
		g.player.Needed(g.preemptor, g.victims)
		g.player.Reclaiming(g.preemptor, g.victims)
	}
	g.player.Evicting(g.preemptor, g.victims)
	g.preemptor, g.victims = "", nil
}

func batchOptions(seed uint64, set *evaluator.PolicySet) memcluster.Options {
	opts := memcluster.Options{
		Policies: set, Controllers: memcluster.DeviceDrivers, InstantSteps: true, DropEvents: true, Start: time.Unix(86400, 0),
		Lifecycle: &memcluster.Lifecycle{StartDelay: 2 * time.Second, BudgetLag: 3 * time.Second, ReplaceDelay: 1000 * time.Hour},
	}
	opts.Loop.Evaluator = evaluator.Options{Timeout: time.Hour, Seed: seed, RecordChoice: true}
	return opts
}

func traceChange(t *testing.T, c *memcluster.Cluster, before, after runtime.Object) {
	if !*trace {
		return
	}
	now := c.Now().UTC().Format("15:04:05.000")
	switch o := cmp.Or(after, before).(type) {
	case *corev1.Pod:
		t.Logf("%s %s on %q, nominated %q, leaving %t, gone %t, promised %+v: %v", now, o.Name, o.Spec.NodeName,
			o.Status.NominatedNodeName, o.DeletionTimestamp != nil, after == nil, c.State().Ledger.Of(o.UID),
			o.Status.Conditions)
	case *corev1.Node:
		t.Logf("%s node %s, gone %t: %v %v", now, o.Name, after == nil, o.Labels, o.Annotations)
	}
}

func play(t *testing.T, seed uint64, set *evaluator.PolicySet, s *stream.Stream) *stream.Checker {
	r := rand.New(rand.NewPCG(seed, 2))
	g := &game{exact: seed%2 == 0}
	opts := batchOptions(seed, set)
	opts.Loop.Planned = g.planned
	g.world = world{memcluster.New(opts, s.Objects()...)}
	g.player = s.Play(g.world, time.Second)
	g.player.WritesLand = g.exact
	g.Changed = func(before, after runtime.Object) {
		traceChange(t, g.Cluster, before, after)
		g.player.Observe(before, after)
	}
	g.Stuck = func(*memcluster.Write) bool {
		g.judgeEvictions()
		return false
	}
	span := jobs * unit / 4
	for range jobs / 4 {
		victim := r.IntN(100)
		g.After(time.Duration(r.Int64N(int64(span))), func() { g.player.Fail(victim) })
	}
	if g.exact {
		g.Rested = g.player.AtRest
	} else {
		g.misbehave(r, span)
	}

	if _, err := g.Play(t.Context(), g.Now().Add(jobs*2*unit)); err != nil {
		t.Fatal(err)
	}
	for _, job := range g.player.Unfinished() {
		t.Errorf("did not finish: %s", job)
	}
	if assumed, reserved, promised := g.State().Held(); assumed+reserved+promised > 0 {
		t.Errorf("%d pods are still assumed, %d have reservations and %d are promised room", assumed, reserved, promised)
	}
	return g.player.Checker
}

// misbehave has watches lag, writes hang and fail, and the scheduler restart, for a while.
func (g *game) misbehave(r *rand.Rand, span time.Duration) {
	var lagging string
	var hanging memcluster.Verb
	g.Lagging = func(kind string) bool { return kind == lagging }
	g.Stuck = func(w *memcluster.Write) bool {
		g.judgeEvictions()
		return w.Verb == hanging
	}
	for range jobs {
		at := time.Duration(r.Int64N(int64(span)))
		kind := []string{"Pod", "ResourceClaim", "PodDisruptionBudget", ""}[r.IntN(4)]
		verb := []memcluster.Verb{memcluster.Prepare, memcluster.Evict, ""}[r.IntN(3)]
		if verb == memcluster.Evict && at%3 == 0 {
			verb = memcluster.Mark
		}
		fails, restarts := r.IntN(2) == 0, r.IntN(8) == 0
		g.After(at, func() { lagging, hanging = kind, verb })
		g.After(at+time.Duration(1+r.IntN(10))*time.Second, func() {
			lagging, hanging = "", ""
			if writes := g.Writes(); fails && len(writes) > 0 {
				g.Answer(writes[0], errors.New("the server is unwell"))
			}
			if restarts {
				g.Restart()
			}
		})
	}
}

func TestStreams(t *testing.T) {
	sets := []*evaluator.PolicySet{policies(t, nil), policies(t, []string{"backfill"}), policiesAt(t, stream.GPUSite, nil)}
	checked := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, set := stream.New(seed, jobs, unit), sets[0]
			if seed%4 >= 2 || *varied {
				s = stream.New(seed, variedJobs, unit)
				s.Vary(seed)
			}
			switch seed % 9 {
			case 7, 8:
				s.AnyGangHolds, set = true, sets[1]
			case 2, 3, 6:
				s.QuotaInGPUs, set = true, sets[2]
			}
			checker := play(t, seed, set, s)
			for _, fault := range checker.Faults[:min(len(checker.Faults), 5)] {
				t.Error(fault)
			}
			for kind, times := range checker.Checked {
				checked[kind] += times
			}
		})
	}
	t.Logf("checked %v", checked)
	for _, kind := range []string{"bind", "eviction", "needed", "quota", "order", "rest", "could evict"} {
		if *seeds >= 18 && checked[kind] < 20 {
			t.Errorf("the check %q had only %d cases", kind, checked[kind])
		}
	}
}
