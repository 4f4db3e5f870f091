package loop_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// worker fills a node. Its gang is the first letter of its name. annotations are such as "within=rack".
func worker(name string, minimum int, annotations string) *corev1.Pod {
	pod := ct.InGang(name[:1], minimum, ct.Pod(name, "", "cpu=4"))
	for key, value := range ct.Labels(annotations) {
		pod.Annotations[ct.GangLabel+"-"+key] = value
	}
	return pod
}

// racks returns nodes with names such as "xa1": in zone x and rack a.
func racks(names string) (nodes []runtime.Object) {
	for name := range strings.FieldsSeq(names) {
		nodes = append(nodes, ct.Node(name, fmt.Sprintf("zone=%c rack=%c", name[0], name[1])))
	}
	return nodes
}

func (r *rig) addGang(gang string, size int, annotations string) {
	for i := range size {
		r.Set(worker(fmt.Sprint(gang, i), size, annotations))
	}
	r.run(3 * time.Second)
}

func (r *rig) fill(nodes string) {
	for node := range strings.FieldsSeq(nodes) {
		r.Set(ct.On(node, ct.Pod("on-"+node, "", "cpu=4")))
	}
}

// wantGang checks the nodes that a gang's members are bound to, and those where they are promised room.
func (r *rig) wantGang(gang, bound, nominated string) {
	r.t.Helper()
	var on, held []string
	for _, pod := range r.pods() {
		if pod.Labels[ct.GangLabel] == gang {
			on = append(on, strings.Fields(pod.Spec.NodeName)...)
			promise := r.State().Ledger.Of(pod.UID)
			if promise != nil {
				held = append(held, promise.Node)
			}
			if pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != promise.Nominated() {
				r.t.Errorf("pod %s is nominated to %q, and promised %+v", pod.Name, pod.Status.NominatedNodeName, promise)
			}
		}
	}
	slices.Sort(on)
	slices.Sort(held)
	if strings.Join(on, " ") != bound || strings.Join(held, " ") != nominated {
		r.t.Fatalf("gang %s is on %q and nominated to %q, want %q and %q; it was told %q",
			gang, on, held, bound, nominated, r.told(gang+"0"))
	}
}

func (r *rig) wantTold(pod, text string) {
	r.t.Helper()
	if !strings.Contains(r.told(pod), text) {
		r.t.Fatalf("pod %s was told %q, want %q", pod, r.told(pod), text)
	}
}

func (r *rig) succeed(name string) {
	pod := r.pod(name)
	pod.Status.Phase = corev1.PodSucceeded
	r.Set(pod)
}

func TestAGangTakesTheNarrowestDomainThatFits(t *testing.T) {
	const annotations = "within=zone prefer-within=rack"
	for size, want := range map[int]string{2: "yc1 yc2", 3: "yc1 yc2 yd1", 4: "xa1 xb1 xe1 xf1", 5: ""} {
		r := newRig(t, racks("xa1 xb1 xe1 xf1 yc1 yc2 yd1")...)
		r.addGang("g", size, annotations)
		r.wantGang("g", want, "")
		if want == "" {
			r.wantTold("g0", "only 4 of the 5 members that it needs have room in zone=x")
		}
	}
}

func TestALaterMemberFollowsItsGang(t *testing.T) {
	const annotations = "within=zone prefer-within=rack"
	r := newRig(t, racks("xa1 xa2")...)
	r.addGang("g", 2, annotations)
	r.Set(racks("xb1 xa3 yc1")...)
	r.Restart()
	for i, want := range []string{"xa3", "xb1", ""} {
		name := fmt.Sprint("g-later", i)
		r.Set(worker(name, 2, annotations))
		r.run(2 * time.Second)
		r.wantNode(name, want)
	}
	r.wantTold("g-later2", "1 node(s) were outside the gang's domain zone=x")
}

func TestAGangOfOneChoosesADomainToo(t *testing.T) {
	r := newRig(t, racks("xa1 xa2 xb1")...)
	r.addGang("g", 1, "within=rack")
	r.wantGang("g", "xb1", "")
	r.addGang("h", 1, "within=row")
	r.wantTold("h0", "no node has the label row")
}

func TestAGangEvictsInOneDomainOnly(t *testing.T) {
	r := newRig(t, racks("xa1 xb1 xb2 xc1 xc2")...)
	r.fill("xb1 xc1 xc2")
	for _, name := range []string{"g0", "g1"} {
		r.Set(ct.WithPriority(10, worker(name, 2, "within=rack")))
	}
	r.run(5 * time.Second)
	r.wantGang("g", "", "xb1 xb2")
	r.control()
	r.run(5 * time.Second)
	r.wantGang("g", "xb1 xb2", "")
	if !slices.Equal(r.evicted(), []string{"on-xb1"}) {
		t.Errorf("evicted %v", r.evicted())
	}
}

func TestAGangEvictsOnlyOnceItsQueuedMembersHaveJoined(t *testing.T) {
	r := newRig(t, racks("xa1 xa2")...)
	r.fill("xa1")
	r.Set(ct.On("xa2", ct.Pod("half", "", "cpu=2")))
	r.Set(ct.On("xa2", ct.WithPriority(100, ct.Pod("vital", "", "cpu=2"))))
	for i, requests := range []string{"cpu=4", "cpu=2", "cpu=2"} {
		r.Set(ct.WithPriority(10, ct.InGang("g", 2, ct.Pod(fmt.Sprint("g", i), "", requests))))
	}
	r.run(5 * time.Second)
	if !slices.Equal(r.evicted(), []string{"on-xa1"}) {
		t.Errorf("evicted %v", r.evicted())
	}
}

func TestHoldsDoNotOverlapAndEvictNobody(t *testing.T) {
	r := newRig(t, racks("xa1 xa2 xa3 xa4")...)
	r.fill("xa1 xa2 xa3")
	r.Set(ct.On("xa4", ct.WithPriority(10, ct.Pod("important", "", "cpu=1"))))
	r.addGang("g", 2, "hold-after=0s")
	r.addGang("h", 2, "hold-after=0s")
	r.wantGang("g", "", "xa1 xa2")
	r.wantGang("h", "", "")
	r.Restart()
	r.run(5 * time.Second)
	r.wantGang("g", "", "xa1 xa2")

	// The hold moves to a node that frees first.
	r.Delete(r.pod("on-xa3"))
	r.run(3 * time.Second)
	r.wantGang("g", "", "xa1 xa3")
	r.Delete(r.pod("on-xa1"))
	r.run(3 * time.Second)
	r.wantGang("g", "xa1 xa3", "")
	r.wantGang("h", "", "xa1 xa2")
	if len(r.evicted()) > 0 {
		t.Errorf("evicted %v", r.evicted())
	}
}

func TestAHoldBeginsByTheClock(t *testing.T) {
	r := newRig(t, racks("xa1 xa2")...)
	r.fill("xa1")
	for _, name := range []string{"g0", "g1"} {
		pod := worker(name, 2, "hold-after=5m")
		pod.CreationTimestamp.Time = r.Now().Add(time.Second)
		r.Set(pod)
	}
	r.run(4 * time.Minute)
	r.wantGang("g", "", "")
	r.run(3 * time.Minute)
	r.wantGang("g", "", "xa1 xa2")
	r.wantTold("g1", "Room is held")
}

func TestSucceededMembersCountForTheirOwnRunOnly(t *testing.T) {
	r := newRig(t, racks("xa1 xa2")...)
	ofJob := func(job, name string) *corev1.Pod {
		pod := worker(name, 2, "")
		pod.OwnerReferences = ct.Controller("batch/v1", "Job", job)
		return pod
	}
	r.Set(ofJob("first", "g0"), ofJob("first", "g1"))
	r.run(time.Second)
	r.succeed("g0")
	r.succeed("g1")
	r.Restart()
	r.Set(ofJob("second", "g-next"))
	r.run(2 * time.Second)
	r.wantTold("g-next", "it has 1 of the 2 members")
	r.Delete(r.pod("g-next"))

	r.Set(ofJob("first", "g-last"))
	r.run(2 * time.Second)
	if r.pod("g-last").Spec.NodeName == "" {
		t.Fatalf("the Job's last pod was told %q", r.told("g-last"))
	}

	r.Delete(r.pod("g0"))
	r.Delete(r.pod("g1"))
	r.Delete(r.pod("g-last"))
	r.Set(ofJob("first", "g-afresh"))
	r.run(2 * time.Second)
	r.wantTold("g-afresh", "it has 1 of the 2 members")
}

func TestNoMemberIsBoundWhileANeededOneLacksItsVolume(t *testing.T) {
	r := newRig(t, append(racks("xa1 xa2 xa3 xa4"), ct.Class("cloud"), ct.Claim("c0", "cloud"), ct.Claim("c1", "cloud"))...)
	r.Set(ct.WithClaim("c0", worker("g0", 3, "")), ct.WithClaim("c1", worker("g1", 3, "")), worker("g2", 3, ""))
	r.run(2 * time.Second)
	r.Set(worker("g-later", 3, ""))
	r.run(time.Minute) // the wait for the volumes times out, and starts again
	r.wantTold("g2", "its gang cannot start, because of pod g")
	if slices.ContainsFunc(r.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
		t.Fatal("a member was bound")
	}
	for range 5 {
		r.control()
		r.run(10 * time.Second)
	}
	r.wantGang("g", "xa1 xa2 xa3 xa4", "")
}

func TestAPartlyBoundGangIsReportedOnEveryMember(t *testing.T) {
	r := newRig(t, racks("xa1 xa2 xa3")...)
	r.Stuck = func(w *memcluster.Write) bool { return w.Verb == memcluster.Bind }
	r.addGang("g", 3, "")
	r.Land(r.Writes()[0])
	r.Land(r.Writes()[0])
	for range 10 {
		for _, w := range r.Writes() {
			r.Answer(w, errors.New("denied by a webhook"))
		}
		r.run(time.Second)
	}
	reports := map[string]int{}
	for _, event := range r.Events() {
		if event.Reason == "GangPartlyBound" && strings.Contains(event.Note, "denied by a webhook") {
			reports[string(event.Regarding)]++
		}
	}
	if !maps.Equal(reports, map[string]int{"g0": 1, "g1": 1, "g2": 1}) {
		t.Errorf("got the reports %v", reports)
	}
}

func TestAGangThatLacksMembersAsksForNoNodes(t *testing.T) {
	r := newRig(t, racks("xa1")...)
	// An autoscaler adds nodes for pods that are Unschedulable and do not fit.
	for i, want := range []string{"Unschedulable", loop.ReasonWaitingForMembers, "Unschedulable"} {
		r.Set(worker(fmt.Sprint("g", i), 3, ""))
		r.run(3 * time.Second)
		for _, pod := range r.pods() {
			if got := pod.Status.Conditions[0].Reason; got != want {
				t.Errorf("with %d members, %s has the reason %s, want %s", i+1, pod.Name, got, want)
			}
		}
	}
}

func TestAGangWaitsForAPartThatIsStillInTheQueue(t *testing.T) {
	objects := racks("xa1 xa2 xa3 xa4")
	for _, name := range []string{"g0", "g1", "g2", "g3"} {
		objects = append(objects, ct.WithPriority(10, worker(name, 4, "part=prefill part-min=2")))
	}
	r := newRig(t, append(objects, worker("g4", 4, "part=decode part-min=2"), worker("g5", 4, "part=decode part-min=2"))...)
	r.run(3 * time.Second)
	if r.pod("g4").Spec.NodeName == "" || r.pod("g5").Spec.NodeName == "" {
		t.Errorf("the gang started without decode: %s", r.told("g4"))
	}
}

func TestOneOfferedMemberTakesItsWholeGangAlong(t *testing.T) {
	const rule = "package scheduler.p\n\nallow_eviction if input.victim.name == \"g0\"\n"
	r := newRigWith(t, memcluster.Options{Policies: compile(t, rule), InstantSteps: true}, racks("xa1 xa2")...)
	r.Set(ct.On("xa1", worker("g0", 2, "evict=whole")))
	r.Set(ct.On("xa2", worker("g1", 2, "evict=whole")))
	r.Set(ct.Pod("owner", "", "cpu=4"))
	r.run(time.Second)
	if evictions := r.Evictions(); len(evictions) != 2 || evictions[0].Node == evictions[1].Node {
		t.Errorf("evicted %v; the pod was told %q", r.evicted(), r.told("owner"))
	}
}
