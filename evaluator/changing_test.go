package evaluator

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cel/celgen"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/regogen"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// changingNodes is past the numbers from which the engine uses columns, skips its caches and repeats a last run.
const changingNodes = 72

// splitCEL has a part of each kind that CEL keeps: of data alone, of the node alone, and of the node for each team.
const splitCEL = `kept:
  normalize: range
  params: {factor: 1}
  variables:
  - {name: steps, expression: "data.steps.map(step, double(step)).sum()"}
  - {name: size, expression: "double(node.metadata.labels.size)"}
  deny:
  - {when: "node.metadata.name in data.listed && now % 120 == 0", message: listed}
  - {when: "node.metadata.labels[pod.metadata.labels.key] == pod.metadata.labels.team && requests.cpu > 150", message: own pool}
  score: >-
    neighbors.filter(n, n.labels.team == pod.metadata.labels.team).map(n, n.requests.cpu).sum() * params.factor +
    int(variables.size * variables.steps) + requested.cpu * requests.cpu`

// changingWorld is a cluster whose nodes, pods, policies, params, data, feeds and time all change.
type changingWorld struct {
	*rand.Rand
	t           *testing.T
	state       *Cluster
	fast, plain *Evaluator
	now         time.Time
	files       map[string]string
	bundle      *Bundle
	feeds       []Feed
	pods        []*corev1.Pod
}

func (w *changingWorld) oneOf(options ...string) string { return options[w.IntN(len(options))] }

func (w *changingWorld) changeNode(i int) {
	node := ct.Node(fmt.Sprint("n", i), "pool="+w.oneOf("a", "spot", "b")+" size="+w.oneOf("1", "2.5", "7"))
	node.Status.Allocatable = ct.Resources(fmt.Sprintf("cpu=%dm memory=%d pods=110", 1000+w.IntN(4000), 1+w.IntN(5000)))
	w.state.Set(node)
}

func (w *changingWorld) newPod() *corev1.Pod {
	labels := "team=" + w.oneOf("a", "spot") + " key=" + w.oneOf("pool", "size")
	pod := ct.Pod(fmt.Sprint("p", len(w.pods)), labels, "cpu="+w.oneOf("100m", "250m")+" memory=3")
	w.pods = append(w.pods, pod)
	return pod
}

func (w *changingWorld) changePolicy() {
	for {
		w.files["p.rego"] = regogen.Ordinary(w.Rand, "p")
		// OPA's type checker refuses a few, and so does the check of how data is compared.
		if _, err := Compile(w.t.Context(), nil, source("p.rego", w.files["p.rego"], "data.yaml", regogen.OrdinaryData)); err == nil {
			break
		}
	}
	w.files["q.cel.yaml"] = celgen.ArithmeticPolicy(w.Rand, "q")
}

func (w *changingWorld) changeSettings() {
	w.files["settings.yaml"] = fmt.Sprintf("settings: {p: {filter: %v, params: {limit: %d}}, q: {filter: false}, kept: {params: {factor: %d}}}",
		w.IntN(3) == 0, w.IntN(500), w.IntN(3))
}

func (w *changingWorld) changeData() {
	changes := strings.NewReplacer("0.5", w.oneOf("0.5", "0.25", "3"), "n1", w.oneOf("n1", "n7"))
	w.files["data.yaml"] = changes.Replace(regogen.OrdinaryData)
}

func (w *changingWorld) reload() {
	var namesAndTexts []string
	for name, text := range w.files {
		namesAndTexts = append(namesAndTexts, name, text)
	}
	var err error
	if w.bundle, err = Load(w.t.Context(), source(namesAndTexts...), w.bundle); err != nil {
		w.t.Fatal(err)
	}
	set := setOf(w.t, w.bundle)
	w.feeds = set.Feeds()
	w.fast.Use(set)
	w.plain.Use(set)
}

func (w *changingWorld) change() {
	switch w.IntN(9) {
	case 0:
		w.changePolicy()
	case 1:
		w.changeSettings()
	case 2:
		w.changeData()
	case 3:
		w.now = w.now.Add(time.Minute)
	case 4:
		w.changeNode(w.IntN(changingNodes + 2))
	case 5:
		w.state.Delete(ct.Node(fmt.Sprint("n", w.IntN(changingNodes)), ""))
	case 6:
		w.state.Delete(w.pods[w.IntN(len(w.pods))])
	}
	w.reload()
}

func (w *changingWorld) compare(pod *corev1.Pod) {
	fast, plain := w.fast.Decide(w.t.Context(), pod), w.plain.Decide(w.t.Context(), pod)
	plain.Wait = fast.Wait
	if !reflect.DeepEqual(fast, plain) {
		w.t.Fatalf("the decisions differ:\n cached %+v\n  plain %+v\n%v", fast, plain, w.files)
	}
	if fast.Node != "" {
		w.state.Assume(pod, fast.Node)
	}
}

func newChangingWorld(t *testing.T, seed uint64, files map[string]string) *changingWorld {
	files["a.feed.yaml"] = changingFeeds
	w := &changingWorld{Rand: rand.New(rand.NewPCG(seed, 9)), t: t, state: NewCluster(), files: files}
	opts := Options{Seed: seed, Timeout: time.Hour, Now: func() time.Time { return w.now }}
	w.now, w.fast = time.Unix(0, 0), New(w.state, opts)
	opts.Plain = true
	w.plain = New(w.state, opts)
	for i := range changingNodes {
		w.changeNode(i)
		w.state.Set(ct.On(fmt.Sprint("n", w.IntN(changingNodes)), w.newPod()))
	}
	return w
}

func compareWhileAllChanges(t *testing.T, seed uint64) {
	w := newChangingWorld(t, seed, map[string]string{"kept.cel.yaml": splitCEL, "fed.rego": fedFilter, "fed.cel.yaml": fedCELFilter})
	w.changePolicy()
	w.changeSettings()
	w.changeData()
	w.reload()
	for _, feed := range w.feeds {
		w.replaceFeed(feed)
	}
	pod := w.newPod()
	for step := range 12 {
		replica := w.newPod()
		if step%6 > 0 {
			replica.Labels, replica.Spec = pod.Labels, pod.Spec
		}
		pod = replica
		w.compare(pod)
		w.change()
		w.changeFeed()
	}
	pod = w.newPod()
	if fast, plain := w.fast.Explain(t.Context(), pod), w.plain.Explain(t.Context(), pod); !reflect.DeepEqual(fast, plain) {
		t.Fatalf("the explanations differ:\n cached %+v\n  plain %+v\n%v", fast, plain, w.files)
	}
}

func TestCachedPathEqualsPlainPathWhileAllChanges(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareWhileAllChanges(t, seed) })
	}
}

func FuzzChangingWorld(f *testing.F) {
	f.Add(uint64(1000))
	f.Fuzz(compareWhileAllChanges)
}
