package loop_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func rigUnder(t *testing.T, set *evaluator.PolicySet, objects ...runtime.Object) *rig {
	opts := memcluster.Options{Policies: set, InstantSteps: true, Start: time.Unix(6000, 0)}
	opts.Loop.Evaluator.Timeout = time.Hour
	return newRigWith(t, opts, objects...)
}

// catalogue returns the shipped policies with files of examples/policies, and quotas for three teams.
func catalogue(t *testing.T, paths ...string) *evaluator.PolicySet {
	t.Helper()
	quotas := evaluator.File{Name: "quotas.yaml", Data: []byte("quotas: {t0: 4000, t1: 4000, t2: 4000}")}
	source := evaluator.Source{Name: "dir", Files: []evaluator.File{quotas}}
	for _, path := range paths {
		name, _, _ := strings.Cut(path, ".")
		text, err := os.ReadFile("../../examples/policies/" + name + "/" + path)
		must(t, err)
		source.Files = append(source.Files, evaluator.File{Name: path, Data: text})
	}
	builtin, err := shipped()
	must(t, err)
	own, err := evaluator.Load(t.Context(), source, nil)
	must(t, err)
	set, err := evaluator.Link([]*evaluator.Bundle{builtin, own}, nil)
	must(t, err)
	return set
}

func ownedBy(owner string, pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = ct.Controller("example.com/v1", "Workload", owner)
	return pod
}

// replace makes a pending pod in place of a victim, as its controller would.
func (r *rig) replace(victim *corev1.Pod) {
	name := fmt.Sprint(victim.Name, "-again")
	pod := ct.Pod(name, "", "")
	pod.Labels = victim.Labels
	pod.OwnerReferences = victim.OwnerReferences
	pod.Spec.Priority = victim.Spec.Priority
	pod.Spec.Containers = victim.Spec.Containers
	r.Set(pod)
}

// untilEvictionsEnd replaces each victim, after check has seen it, and fails if that goes on and on.
func (r *rig) untilEvictionsEnd(check func(memcluster.Eviction)) {
	r.t.Helper()
	seen := len(r.Evictions())
	replaced := map[string]bool{}
	for round, quiet := 0, 0; quiet < 2; round++ {
		if round > 40 {
			r.t.Fatalf("evictions do not end: %v", r.evicted())
		}
		r.run(2 * time.Second)
		quiet++
		for _, eviction := range r.Evictions()[seen:] {
			seen++
			quiet = 0
			if !replaced[eviction.Victim.Name] { // a terminating victim can serve a second pod
				replaced[eviction.Victim.Name] = true
				check(eviction)
				r.replace(eviction.Victim)
			}
		}
		r.control()
	}
}

// cpuOf returns the millicores of a team's pods that are on nodes and are not leaving.
func (r *rig) cpuOf(team string) (sum int64) {
	for _, pod := range r.pods() {
		if pod.Labels["team"] == team && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
			sum += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
	}
	return sum
}

func TestProtectionsAndQuotasHoldAndEvictionsEnd(t *testing.T) {
	const protection = "karpenter.sh/do-not-disrupt"
	set := catalogue(t, "team_quota.rego", "min_run_time.rego", "least_served.cel.yaml", "least_work_lost.cel.yaml")
	evictions := 0
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 13))
		r := rigUnder(t, set, ct.Node("a", ""), ct.Node("b", ""), ct.Node("c", ""), ct.Node("d", ""))
		for wave := range 3 {
			// One priority for each team, since a team may always evict its own lesser pods.
			priority := int32(random.IntN(2))
			team := fmt.Sprint("t", wave)
			for i := range 6 + random.IntN(6) {
				pod := ct.Pod(fmt.Sprint(team, "-", i), "team="+team, fmt.Sprint("cpu=", 1+random.IntN(2)))
				if random.IntN(5) == 0 {
					pod.Annotations = map[string]string{protection: "true"}
				}
				r.Set(ownedBy(fmt.Sprint(team, "-", i%2), ct.WithPriority(priority, pod)))
			}
			r.untilEvictionsEnd(func(e memcluster.Eviction) {
				evictions++
				if e.Victim.Annotations[protection] != "" {
					t.Errorf("seed %d: the protected pod %s was evicted", seed, e.Victim.Name)
				}
				if left := r.cpuOf(e.Victim.Labels["team"]); left < 4000 {
					t.Errorf("seed %d: evicting %s left its team %d millicores", seed, e.Victim.Name, left)
				}
			})
		}
	}
	if evictions < 20 {
		t.Errorf("only %d evictions, which proves little", evictions)
	}
}

func TestEqualsDoNotEvictEachOtherForEver(t *testing.T) {
	r := rigUnder(t, compile(t, "package scheduler.own\nallow_eviction := true"), ct.Node("a", ""))
	for _, name := range []string{"x", "y", "z"} {
		r.Set(ownedBy(name, ct.Pod(name, "", "cpu=4")))
	}
	r.untilEvictionsEnd(func(memcluster.Eviction) {})
	before := len(r.Evictions())
	r.run(9 * time.Minute)
	if before == 0 || len(r.Evictions()) != before {
		t.Fatalf("evicted %v, the first %d of them at once", r.evicted(), before)
	}
	r.run(3 * time.Minute)
	if len(r.Evictions()) == before {
		t.Error("the bar did not end")
	}
}

func TestEvictionsOfEqualsAreRateLimited(t *testing.T) {
	node := ct.Node("a", "")
	node.Status.Allocatable = ct.Resources("cpu=301 pods=400")
	objects := []runtime.Object{node}
	for i := range 301 {
		objects = append(objects, ct.On("a", ownedBy("small", ct.Pod(fmt.Sprint("small-", i), "", "cpu=1"))))
	}
	const rules = "package scheduler.own\nallow_eviction if input.victim.requests.cpu == 1000"
	r := rigUnder(t, compile(t, rules), append(objects, ct.Pod("large", "", "cpu=300"))...)
	r.run(2 * time.Second)
	r.control()
	r.run(2 * time.Second)
	r.Set(ct.Pod("late", "", "cpu=1"))
	r.run(50 * time.Second)
	if len(r.Evictions()) != 300 || !strings.Contains(r.told("late"), "too many such pods were evicted") {
		t.Fatalf("%d evictions; the late pod was told %q", len(r.Evictions()), r.told("late"))
	}
	r.run(10 * time.Second)
	if len(r.Evictions()) != 301 {
		t.Errorf("%d evictions in the next minute", len(r.Evictions()))
	}
}

func TestAPodWakesWhenAMinimumRunTimeEnds(t *testing.T) {
	young := ct.On("a", ct.Pod("young", "", "cpu=4"))
	young.Status.StartTime = new(metav1.Unix(6000, 0))
	urgent := ct.WithPriority(10, ct.Pod("urgent", "", "cpu=4"))
	r := rigUnder(t, catalogue(t, "min_run_time.rego"), ct.Node("a", ""), young, urgent)
	r.run(9*time.Minute + 55*time.Second)
	if len(r.Evictions()) > 0 || !strings.Contains(r.told("urgent"), "within its minimum run time") {
		t.Fatalf("evicted %v; the pod was told %q", r.evicted(), r.told("urgent"))
	}
	r.run(10 * time.Second)
	if len(r.Evictions()) != 1 {
		t.Errorf("evicted %v after ten minutes", r.evicted())
	}
}

func TestAGangReclaimsOnlyOnce(t *testing.T) {
	r := rigUnder(t, catalogue(t, "team_quota.rego"), ct.Node("a", ""), ct.Node("b", ""))
	for i, node := range []string{"a", "a", "b", "b"} {
		r.Set(ct.On(node, ct.Pod(fmt.Sprint("borrower-", i), "team=other", "cpu=2")))
	}
	r.Set(ct.InGang("g", 2, ct.Pod("m1", "team=t0", "cpu=2")), ct.InGang("g", 2, ct.Pod("m2", "team=t0", "cpu=2")))
	r.run(10 * time.Second)
	r.control()
	r.run(3 * time.Second)
	if len(r.Evictions()) != 2 || r.cpuOf("t0") != 4000 {
		t.Errorf("evicted %v; a member was told %q", r.evicted(), r.told("m1"))
	}
}
