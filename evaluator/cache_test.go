package evaluator

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// metered is an evaluator on 300 nodes that differ in their names and little else.
type metered struct {
	*Evaluator
	t     *testing.T
	state *Cluster
}

func newMetered(t *testing.T, bundles ...*Bundle) metered {
	m := metered{t: t, state: NewCluster()}
	for i := range 300 {
		node := ct.Node(fmt.Sprint("n", i), fmt.Sprint("zone=", i%3))
		if i%10 == 0 {
			node.Spec.Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
		}
		m.state.Set(node)
	}
	m.Evaluator = New(m.state, patient)
	m.Use(setOf(t, bundles...))
	return m
}

func (m metered) expect(what string, pod *corev1.Pod, most uint64) Decision {
	m.t.Helper()
	before := m.cache.Evaluations()
	d := m.Decide(m.t.Context(), pod)
	if spent := m.cache.Evaluations() - before; spent > most || d.Node == "" || len(d.Errors) > 0 {
		m.t.Errorf("%s took %d evaluations, want at most %d: %+v", what, spent, most, d)
	}
	return d
}

func TestShippedPoliciesRunOnceForEachDistinctValue(t *testing.T) {
	m := newMetered(t, builtin(t))
	first := ct.Pod("first", "app=a", "cpu=1")
	m.state.Assume(first, m.expect("the first pod", first, 40).Node)
	second := ct.Pod("second", "app=b", "cpu=1") // arithmetic is cached only for a pod that comes again
	m.state.Assume(second, m.expect("the second pod", second, 9).Node)
	m.expect("a pod after a bind", ct.Pod("third", "app=c", "cpu=1"), 3)
	m.expect("a pod after no change", ct.Pod("fourth", "app=d", "cpu=1"), 0)

	picky := ct.Pod("picky", "", "cpu=1")
	picky.Spec.NodeSelector = ct.Labels("zone=1")
	m.expect("a selector, which is a computed key", picky, 12)

	daemon := ct.Pod("daemon", "", "cpu=1")
	daemon.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{"n7"}}},
		}}},
	}}
	m.expect("a DaemonSet's pod", daemon, 8)
}

func TestArithmeticRunsOnColumnsWhateverItsName(t *testing.T) {
	var shipped string
	for _, file := range Builtin().Files {
		if file.Name == "resources.rego" {
			shipped = string(file.Data)
		}
	}
	reworded := strings.NewReplacer(
		"scheduler.resources", "scheduler.room_check", "_fits", "_has_room", "100 * part", "part * 100", "request > 0", "0 < request",
	).Replace(shipped) + "\n"
	var chosen []string
	for _, text := range []string{shipped, reworded} {
		m := newMetered(t, load(t, source("p.rego", text)))
		for i := range 300 {
			m.state.Set(ct.On(fmt.Sprint("n", i), ct.Pod(fmt.Sprint("resident", i), "", fmt.Sprintf("cpu=%dm", 10*i))))
		}
		chosen = append(chosen, m.expect("a pod on nodes that all differ", ct.Pod("pod", "", "cpu=2"), 3).Node)
	}
	if chosen[0] != chosen[1] {
		t.Errorf("the pod went to %q", chosen)
	}
}

func TestAKeyFirstUsedOnColumnsTellsNodesApart(t *testing.T) {
	set := setOf(t, load(t, source("p.cel.yaml", `p:
  params: {key: pool}
  counts: {peers: "{'selector': {'app': 'web'}}"}
  deny:
  - when: counts.peers.total > 0 && requested.cpu >= 0 && node.metadata.labels[?params.key].orValue('') != 'big'
    message: small`)))
	state := NewCluster()
	for i, pool := range append(slices.Repeat([]string{"a"}, 11), "big") {
		state.Set(ct.Node(fmt.Sprint("n", i), "pool="+pool))
		state.Set(ct.On(fmt.Sprint("n", i), ct.Pod(fmt.Sprint("resident", i), "", fmt.Sprint("cpu=", i+1))))
	}
	e := New(state, patient)
	e.Use(set)
	first := ct.Pod("first", "app=web", "")
	state.Assume(first, e.Decide(t.Context(), first).Node)
	if d := e.Decide(t.Context(), ct.Pod("second", "app=web", "")); d.Node != "n11" {
		t.Errorf("got %+v, want n11", d)
	}
}

func TestAHeartbeatRunsOnlyRulesThatReadIt(t *testing.T) {
	m := newMetered(t, builtin(t), load(t, source("p.rego", "package scheduler.p\n"+
		`deny contains "unwell" if { some c in input.node.status.conditions; c.status != "True" }`)))
	report := func(at int64, ready corev1.ConditionStatus) {
		node := ct.Node("n1", "zone=1")
		node.ResourceVersion = fmt.Sprint(at)
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastHeartbeatTime: metav1.Unix(at, 0)}}
		m.state.Set(node)
	}
	pod := ct.Pod("pod", "", "cpu=1")
	report(1, corev1.ConditionTrue)
	for range 2 {
		m.Decide(t.Context(), pod)
	}
	report(2, corev1.ConditionTrue)
	m.expect("a heartbeat", pod, 0)
	report(3, corev1.ConditionFalse)
	m.expect("a condition that one rule reads", pod, 1)
}

func TestAReloadTouchesOnlyWhatItChanges(t *testing.T) {
	version := func(price, weather, threshold string, previous *Bundle) *Bundle {
		bundle, err := Load(t.Context(), source(
			"prices.rego", "package scheduler.prices\nscore := data.prices[input.node.metadata.labels.zone]",
			"names.rego", "package scheduler.names\n"+`deny contains "no" if input.node.metadata.name == "n1"`,
			"small.cel.yaml", "small: {deny: [{when: requests.cpu > "+threshold+", message: big}]}",
			"data.yaml", `{prices: {"0": 1, "1": `+price+`, "2": 1}, weather: `+weather+`}`), previous)
		if err != nil {
			t.Fatal(err)
		}
		return bundle
	}
	bundle, pod := version("1", "dry", "5", nil), ct.Pod("pod", "", "")
	m := newMetered(t, bundle)
	m.expect("the first pod", pod, 5)
	m.expect("the second, from which results are cached for each name", pod, 1)
	for _, c := range []struct {
		what, price, weather, threshold string
		most                            uint64
	}{{"unread data", "1", "wet", "5", 0}, {"read data", "9", "wet", "5", 3}, {"one policy", "9", "wet", "6", 1}} {
		bundle = version(c.price, c.weather, c.threshold, bundle)
		m.Use(setOf(t, bundle))
		var number int
		_, _ = fmt.Sscanf(m.expect("a change of "+c.what, pod, c.most).Node, "n%d", &number)
		if c.price == "9" && number%3 != 1 {
			t.Errorf("after a change of %s the pod went to n%d, outside the best zone", c.what, number)
		}
	}
}

func TestKeysThatDifferOnEveryNodeAreStillRight(t *testing.T) {
	m := newMetered(t, load(t, source("p.rego", "package scheduler.p\n"+
		`deny contains "unmarked" if not input.node.metadata.labels[input.node.metadata.name]`)))
	m.state.Set(ct.Node("n250", "n250=yes"))
	m.state.Set(ct.Node("n251", "n250=yes"))
	if d := m.expect("the first pod", ct.Pod("pod", "", ""), 600); d.Node != "n250" {
		t.Errorf("the pod went to %q", d.Node)
	}
}

func TestStatsAccountForEveryVerdict(t *testing.T) {
	var got []PolicyStats
	opts := patient
	opts.Observe = func(s PolicyStats) { s.Time = min(s.Time, 1); got = append(got, s) }
	set := setOf(t, load(t, source("p.cel.yaml", `p: {applies: "true", deny: [{when: "int(node.metadata.labels.n) < 2", message: small}]}`)))
	e := evaluatorOf(set, opts, threeNodes()...)
	for range 2 {
		e.Decide(t.Context(), ct.Pod("pod", "", ""))
	}
	cold := PolicyStats{Policy: "p", Time: 1, Verdicts: 4, Evaluations: 4, Refusals: 2, Errors: 1}
	warm := cold
	warm.Evaluations = 0
	if len(got) != 2 || got[0] != cold || got[1] != warm {
		t.Errorf("got %+v, want %+v and %+v", got, cold, warm)
	}
}

func TestColumnsAreNoCacheHits(t *testing.T) {
	var got PolicyStats
	opts := patient
	opts.Observe = func(s PolicyStats) { got = s }
	set := setOf(t, load(t, source("p.cel.yaml", "p: {score: requested.cpu / 1000}")))
	e := New(newMetered(t).state, opts)
	e.Use(set)
	e.Decide(t.Context(), ct.Pod("pod", "", ""))
	if got.Verdicts != 300 || got.Evaluations != 300 {
		t.Errorf("got %+v, want 300 verdicts, all evaluated", got)
	}
}

func TestARuleRunsAgainEachMinuteOnlyIfItReadsTheTime(t *testing.T) {
	const rule = `package scheduler.p

applies if {
	input.pod.metadata.labels.nightly
	input.now < 120
}

deny contains "too early"
`
	state, opts, now := NewCluster(), patient, time.Unix(0, 0)
	state.Set(ct.Node("n", ""))
	opts.Now = func() time.Time { return now }
	m := metered{New(state, opts), t, state}
	m.Use(setOf(t, load(t, source("p.rego", rule))))
	for minute, most := range []uint64{1, 0, 0} {
		now = time.Unix(int64(60*minute), 0)
		m.expect("a pod for any time", ct.Pod("plain", "", ""), most)
		if d := m.Decide(t.Context(), ct.Pod("nightly", "nightly=true", "")); (d.Node != "") != (minute == 2) {
			t.Errorf("minute %d: %+v", minute, d)
		}
	}
}
