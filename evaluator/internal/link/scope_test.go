package link_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// scopedPods returns a pod that is in the scope of scopedSet's policy, one outside its share, and one in another namespace.
func scopedPods() (enforced, audited, passedOver *corev1.Pod) {
	enforced, audited, passedOver = ct.Pod("api", "", "cpu=1"), ct.Pod("web", "", "cpu=1"), ct.Pod("api", "", "cpu=1")
	enforced.Namespace, audited.Namespace = "trial", "trial"
	return enforced, audited, passedOver
}

// scopedSet takes the rules of the policy x, and further files as a name and a text each.
func scopedSet(t *testing.T, rules string, files ...string) *evaluator.PolicySet {
	t.Helper()
	files = append(files, "x.rego", "package scheduler.x\n\n"+rules,
		"settings.yaml", "settings: {x: {percent: 50, namespace_selector: {stage: test}}}")
	source := evaluator.Source{Name: "own"}
	for i := 0; i < len(files); i += 2 {
		source.Files = append(source.Files, evaluator.File{Name: files[i], Data: []byte(files[i+1])})
	}
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), source)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// inBothModes calls check with the caches and without them.
func inBothModes(set *evaluator.PolicySet, check func(*evaluator.Evaluator), objects ...runtime.Object) {
	trial := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "trial", Labels: map[string]string{"stage": "test"}}}
	for _, plain := range []bool{false, true} {
		cluster := evaluator.NewCluster(append(objects, trial, ct.Node("a", ""))...)
		e := evaluator.New(cluster, evaluator.Options{Plain: plain})
		e.Use(set)
		check(e)
	}
}

func TestScopeOfAFilter(t *testing.T) {
	const closed = "applies if input.requests.cpu > 0\n\ndeny contains \"closed\"\n"
	const fed = "applies if count(data.fed) > 0\n\ndeny contains \"closed\"\n"
	var kept evaluator.Handover
	terms := evaluator.HandoverTerms{Keep: func(evaluator.KeptFilter) bool { return true }}
	kept.Next(scopedSet(t, closed), terms)
	withheld := evaluator.HandoverTerms{Withheld: []evaluator.WithheldData{{Source: "broken", Keys: []string{"fed"}}}}

	for want, set := range map[string]*evaluator.PolicySet{
		"closed":         scopedSet(t, closed),
		"not been read":  scopedSet(t, fed, "x.feed.yaml", "fed: {objects: {apiVersion: v1, kind: Node}}"),
		"that is broken": new(evaluator.Handover).Next(scopedSet(t, fed), withheld).Set,
		"grace period":   kept.Next(scopedSet(t, "score := 1\n"), terms).Set,
	} {
		inBothModes(set, func(e *evaluator.Evaluator) {
			enforced, audited, passedOver := scopedPods()
			if d := e.Decide(t.Context(), enforced); d.Node != "" || !strings.Contains(d.Message, want) {
				t.Errorf("%s: in the scope, got %+v", want, d)
			}
			if d := e.Decide(t.Context(), audited); d.Node == "" || want == "closed" && len(d.Audits) != 1 {
				t.Errorf("%s: outside the share, got %+v", want, d)
			}
			if d := e.Decide(t.Context(), passedOver); d.Node == "" || len(d.Audits)+len(d.Errors) > 0 {
				t.Errorf("%s: in another namespace, got %+v", want, d)
			}
		})
	}
}

func TestScopeOfAGangRule(t *testing.T) {
	inBothModes(scopedSet(t, `gang := {"name": "g", "min": 2}`), func(e *evaluator.Evaluator) {
		enforced, audited, passedOver := scopedPods()
		for pod, waits := range map[*corev1.Pod]bool{enforced: true, audited: false, passedOver: false} {
			if d := e.Decide(t.Context(), pod); (d.Node == "") != waits {
				t.Errorf("%s/%s: got %+v", pod.Namespace, pod.Name, d)
			}
		}
	})
}

func TestPodsOnEitherSideOfAShareAreRecheckedApart(t *testing.T) {
	inBothModes(scopedSet(t, `deny contains "closed"`), func(e *evaluator.Evaluator) {
		enforced, audited, _ := scopedPods()
		if e.Decide(t.Context(), enforced).Wait.Class() == e.Decide(t.Context(), audited).Wait.Class() {
			t.Error("a pod that only waits for room shares its rechecks with one that the policy refuses")
		}
	}, ct.On("a", ct.Pod("filler", "", "cpu=4")))
}

// The places of a pod in scopedSet's scope, in the order of scopedPods.
const (
	inShare = iota
	outOfShare
	elsewhere
)

// workloadAt returns a controller's pod that fills most of a node, and that has a place in the scope.
func workloadAt(place int, name string) *corev1.Pod {
	for i := 0; ; i++ {
		pod := ct.Pod(name, "", "cpu=3")
		pod.OwnerReferences = ct.Controller("apps/v1", "ReplicaSet", fmt.Sprint(name, i))
		if place != elsewhere {
			pod.Namespace = "trial"
		}
		if (facts.WorkloadBucket(pod) < 50) == (place != outOfShare) {
			return pod
		}
	}
}

// eachPair calls check for a pending pod and a running one, in each pair of places.
func eachPair(check func(pod, victim *corev1.Pod, podAt, victimAt int)) {
	for podAt := range 3 {
		for victimAt := range 3 {
			check(workloadAt(podAt, "pod"), ct.On("a", workloadAt(victimAt, "victim")), podAt, victimAt)
		}
	}
}

func TestScopeOfAProtectionGoesByTheVictim(t *testing.T) {
	const protect = `deny_eviction contains "spared"`
	var kept evaluator.Handover
	terms := evaluator.HandoverTerms{Keep: func(evaluator.KeptFilter) bool { return true }}
	kept.Next(scopedSet(t, protect), terms)
	for name, set := range map[string]*evaluator.PolicySet{
		"plain":   scopedSet(t, protect),
		"kept":    kept.Next(scopedSet(t, "score := 1\n"), terms).Set,
		"failing": scopedSet(t, "applies if count(data.fed) > 0\n\n"+protect, "x.feed.yaml", "fed: {objects: {apiVersion: v1, kind: Node}}"),
	} {
		eachPair(func(pod, victim *corev1.Pod, podAt, victimAt int) {
			inBothModes(set, func(e *evaluator.Evaluator) {
				d := e.Decide(t.Context(), ct.WithPriority(100, pod))
				audited := name != "kept" && victimAt == outOfShare
				if (d.Preemption == nil) != (victimAt == inShare) || (len(d.Audits) > 0) != audited {
					t.Errorf("%s, pod at %d, victim at %d: got %+v", name, podAt, victimAt, d)
				}
			}, victim)
		})
	}
}

func TestScopeOfACostGoesByTheVictim(t *testing.T) {
	set := scopedSet(t, "eviction_cost := -1\n")
	eachPair(func(pod, victim *corev1.Pod, podAt, victimAt int) {
		victim.Status.StartTime = &metav1.Time{Time: time.Unix(1, 0)}
		younger := ct.On("b", workloadAt(elsewhere, "younger"))
		younger.Status.StartTime = &metav1.Time{Time: time.Unix(2, 0)}
		inBothModes(set, func(e *evaluator.Evaluator) {
			if d := e.Decide(t.Context(), ct.WithPriority(100, pod)); (d.Preemption.Node == "a") != (victimAt == inShare) {
				t.Errorf("pod at %d, victim at %d: got %+v", podAt, victimAt, d.Preemption)
			}
		}, victim, younger, ct.Node("b", ""))
	})
}

func TestScopeOfAnOfferNeedsBothPods(t *testing.T) {
	reclaim := scopedSet(t, "allow_eviction := true\n")
	move := scopedSet(t, "allow_move := true\n", "own.cel.yaml", "movable: {filter: false, score: '0'}")
	eachPair(func(pod, victim *corev1.Pod, podAt, victimAt int) {
		enforced := podAt == inShare && victimAt == inShare
		audited := !enforced && podAt != elsewhere && victimAt != elsewhere
		inBothModes(reclaim, func(e *evaluator.Evaluator) {
			if d := e.Decide(t.Context(), pod); (d.Preemption != nil) != enforced || (len(d.Audits) > 0) != audited {
				t.Errorf("allow_eviction, pod at %d, victim at %d: got %+v", podAt, victimAt, d)
			}
		}, victim)

		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "a"}
		victim.Status = corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}
		inBothModes(move, func(e *evaluator.Evaluator) {
			if plan := e.Moves().MakeRoom(t.Context(), pod); (plan != nil) != enforced || (len(e.Moves().Audits) > 0) != audited {
				t.Errorf("allow_move, pod at %d, victim at %d: got %+v and %v", podAt, victimAt, plan, e.Moves().Audits)
			}
		}, victim, ct.OwnerOf(victim, 1), ct.Node("b", ""))
	})
}

func TestAGangDoesNotEvictAcrossAScope(t *testing.T) {
	set := scopedSet(t, `deny_eviction contains "spared"`)
	eachPair(func(pod, victim *corev1.Pod, podAt, victimAt int) {
		other := pod.DeepCopy()
		other.Name, other.UID = "other", "other"
		members := []*corev1.Pod{ct.WithPriority(100, ct.InGang("g", 2, pod)), ct.WithPriority(100, ct.InGang("g", 2, other))}
		inBothModes(set, func(e *evaluator.Evaluator) {
			if d := e.DecideGang(t.Context(), members, nil); (d.Outcome == evaluator.GangPreempts) == (victimAt == inShare) {
				t.Errorf("gang at %d, victim at %d: got %+v", podAt, victimAt, d)
			}
		}, victim, ct.Node("b", ""))
	})
}

func TestAPreemptorWakesWhenItsVictimLeavesTheScope(t *testing.T) {
	trial := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "trial", Labels: map[string]string{"stage": "test"}}}
	cluster := evaluator.NewCluster(trial, ct.Node("a", ""), ct.On("a", workloadAt(inShare, "victim")))
	e := evaluator.New(cluster, evaluator.Options{})
	e.Use(scopedSet(t, `deny_eviction contains "spared"`))
	d := e.Decide(t.Context(), ct.WithPriority(100, workloadAt(elsewhere, "pod")))
	if d.Preemption != nil || e.Recheck(t.Context(), d.Wait) {
		t.Fatalf("the victim is not protected: %+v", d)
	}
	cluster.Set(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "trial"}})
	if !e.Recheck(t.Context(), d.Wait) {
		t.Error("the pod still waits")
	}
}
