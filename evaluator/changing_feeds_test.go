package evaluator

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const changingFeeds = "fed: {prometheus: {query: a, key: node}}\nextra: {prometheus: {query: b, key: node}}\n"

// fedScore is a score over data.fed. byNode tells that it reads only the node's own entry.
type fedScore struct {
	text   string
	byNode bool
}

// In these, NAME is the node's name and CPU the pod's request.
var (
	regoFedScores = []fedScore{
		{`score := data.fed[NAME].value * CPU`, true},
		{`score := object.get(data.fed, NAME, {"value": 3}).value + CPU`, true},
		{`score := object.get(data.fed, [NAME, "value"], 3) * (CPU + input.requested.cpu)`, true},
		{"_own := _all[name] if name := NAME\n_all := data.fed\nscore := _own.value * CPU if input.now - _own.time < 100", true},
		{"_of(all, name) := all[name].value\nscore := _of(data.fed, NAME) * CPU", true},
		{`score := count([part | some part in data.fed[NAME].parts; part * 40 > CPU])`, true},
		{`score := CPU * count([n | some n in input.neighbors; n.requests.cpu > data.fed[NAME].value * 30])`, true},
		{`score := sum([CPU | some n in input.neighbors; n.requests.cpu + data.fed[NAME].time > CPU])`, true},
		{`score := (data.fed[NAME].value + data.extra[NAME].value) * CPU`, true},
		{`score := (data.fed[NAME].value + count(data.extra)) * CPU`, true},
		{`score := CPU + sum([n | walk(data.fed[NAME].parts, [_, n]); is_number(n)])`, true}, // OPA's interpreter runs this
		{`score := data.fed[NAME].value * count(data.fed) * CPU`, false},
		{`score := (data.fed[NAME].value + data.fed.n1.value) * CPU`, false},
		{`score := data.fed[data.fed[NAME].peer].value * CPU`, false},
		{"_name := \"n1\" if { input.node.metadata.labels.pool == \"a\" } else := NAME\nscore := data.fed[_name].value * CPU", false},
		{"_own := data.fed[NAME].value\nscore := v * CPU if v := _own with NAME as \"n1\"", false},
	}
	celFedScores = []fedScore{
		{`double(data.fed[NAME].value) * double(CPU)`, true},
		{`NAME in data.fed ? double(data.fed[NAME].value) * double(CPU + requested.cpu) : 0.0`, true},
		{`cel.bind(name, NAME, now - data.?fed[?name].?time.orValue(0)) + CPU`, true},
		{`size(data.fed) * CPU + data.fed[?NAME].?time.orValue(0)`, false},
		{`data.fed[?(node.metadata.labels.pool == 'a' ? 'n1' : NAME)].?time.orValue(0) * CPU`, false},
		{`data.fed.filter(name, data.fed[name].peer == NAME).size() * CPU`, false},
	}
)

// fedFilter refuses by the node's own entry, in a way that an eviction can lift.
const fedFilter = `package scheduler.fed_filter

deny contains "busy" if data.fed[input.node.metadata.name].value * count(input.neighbors) > 5
`

// fedCELFilter refuses by any entry.
const fedCELFilter = `named: {deny: [{when: "data.extra.exists(name, data.extra[name].peer == node.metadata.name)", message: named}]}`

// fedScoreFiles makes a policy of each score, and tells by policy which read only the node's own entry.
func fedScoreFiles() (files map[string]string, byNode map[string]bool) {
	files, byNode = map[string]string{}, map[string]bool{}
	for i, score := range regoFedScores {
		name := fmt.Sprint("rego", i)
		text := spellFedScore(score.text, "input.")
		files[name+".rego"] = fmt.Sprintf("# METADATA\n# custom: {normalize: range}\npackage scheduler.%s\n%s\n", name, text)
		byNode[name] = score.byNode
	}
	for i, score := range celFedScores {
		name := fmt.Sprint("cel", i)
		files[name+".cel.yaml"] = fmt.Sprintf("%s: {normalize: range, score: %q}", name, spellFedScore(score.text, ""))
		byNode[name] = score.byNode
	}
	return files, byNode
}

func spellFedScore(text, root string) string {
	return strings.NewReplacer("NAME", root+"node.metadata.name", "CPU", root+"requests.cpu").Replace(text)
}

func (w *changingWorld) nodeName() string { return fmt.Sprint("n", w.IntN(changingNodes+2)) }

func (w *changingWorld) fedEntry() FeedEntry {
	value := w.oneOf("1", "2", "2.5", "7", "0.125", "9", "4", `"high"`)
	text := fmt.Sprintf(`{"value": %s, "time": %d, "parts": [%d, %d], "peer": %q}`,
		value, w.now.Unix()-int64(w.IntN(200)), w.IntN(9), w.IntN(9), w.nodeName())
	return entries(w.t, "", text)[""]
}

func (w *changingWorld) updateFeed(update FeedUpdate) {
	w.fast.UpdateFeed(update)
	w.plain.UpdateFeed(update)
}

func (w *changingWorld) replaceFeed(feed Feed) {
	update := FeedUpdate{Feed: feed, Replace: true, Set: map[string]FeedEntry{}}
	for range changingNodes {
		update.Set[w.nodeName()] = w.fedEntry()
	}
	w.updateFeed(update)
}

// changeFeed mostly changes a few entries. n1 is one that some rules name.
func (w *changingWorld) changeFeed() {
	feed := w.feeds[min(w.IntN(4), 1)] // extra, or more often fed
	if w.IntN(8) == 0 {
		w.replaceFeed(feed)
		return
	}
	set := map[string]FeedEntry{w.nodeName(): w.fedEntry(), w.oneOf("n1", w.nodeName()): w.fedEntry()}
	w.updateFeed(FeedUpdate{Feed: feed, Set: set, Delete: []string{w.nodeName()}})
}

// compareWhileFeedsChange seldom reloads, so that columns and verdicts must outlive many updates.
func compareWhileFeedsChange(t *testing.T, seed uint64) {
	files, _ := fedScoreFiles()
	w := newChangingWorld(t, seed, files)
	w.reload()
	w.fast.Decide(t.Context(), w.newPod()) // its failures must not outlast the first values
	for _, feed := range w.feeds {
		w.replaceFeed(feed)
	}
	for step := range 12 {
		// A pod like no other is judged on columns, and a replica by cached verdicts.
		pods := []*corev1.Pod{ct.Pod(fmt.Sprint("unique", step), "", fmt.Sprintf("cpu=%dm", 101+step)), ct.Pod("replica", "", "cpu=120m")}
		for _, pod := range pods {
			fast := w.fast.Explain(t.Context(), pod)
			if step%4 != 3 { // plain evaluation is slow, and a stale result stays stale
				continue
			}
			if plain := w.plain.Explain(t.Context(), pod); !reflect.DeepEqual(fast, plain) {
				t.Fatalf("at step %d the explanations differ:\n cached %+v\n  plain %+v", step, fast, plain)
			}
		}
		w.state.Assume(pods[0], fmt.Sprint("n", step))
		w.changeFeed()
		w.changeNode(w.IntN(changingNodes + 2))
		if step == 8 {
			w.reload()
		}
	}
}

func TestCachedPathEqualsPlainPathWhileFeedsChange(t *testing.T) { compareWhileFeedsChange(t, 0) }

func FuzzChangingFeeds(f *testing.F) { f.Fuzz(compareWhileFeedsChange) }

func TestAChangeCostsOnlyTheNodesWhoseEntriesChanged(t *testing.T) {
	files, byNode := fedScoreFiles()
	files["static.rego"] = "package scheduler.static\nscore := count(input.node.metadata.name)\n"
	w := newChangingWorld(t, 0, files)
	evaluated := map[string]int{}
	w.fast = New(w.state, Options{Timeout: patient.Timeout, Now: func() time.Time { return w.now }, Observe: func(s PolicyStats) {
		evaluated[s.Policy] += s.Evaluations
	}})
	w.reload()
	const entry = `{"value": %d, "time": 0, "parts": [1], "peer": "n1"}`
	all := map[string]FeedEntry{}
	for i := range changingNodes {
		maps.Copy(all, entries(t, fmt.Sprint("n", i), fmt.Sprintf(entry, 1)))
	}
	pod := ct.Pod("p", "", "cpu=100m")
	decideAfter := func(updates ...FeedUpdate) {
		for _, update := range updates {
			w.fast.UpdateFeed(update)
		}
		clear(evaluated)
		w.fast.Decide(t.Context(), pod)
	}
	whole := FeedUpdate{Feed: w.feeds[1], Replace: true, Set: all}
	decideAfter(whole, FeedUpdate{Feed: w.feeds[0], Replace: true, Set: all})
	decideAfter() // verdicts are cached for a pod that comes again

	w.reload()
	decideAfter(whole)
	if slices.Max(slices.Collect(maps.Values(evaluated))) > 0 {
		t.Errorf("a reload and an update that change nothing cost %v", evaluated)
	}
	decideAfter(FeedUpdate{Feed: w.feeds[1], Set: entries(t, "n1", fmt.Sprintf(entry, 2), "n5", `{"value": 3, "time": 1, "peer": "n2"}`)})
	for name, only := range byNode {
		if only && evaluated[name] != 2 {
			t.Errorf("two changed entries cost %s %d evaluations", name, evaluated[name])
		}
	}
	if evaluated["static"] > 0 {
		t.Errorf("a policy that reads no feed ran %d times", evaluated["static"])
	}
}

func TestPreemptionFollowsAFeed(t *testing.T) {
	const evicting = "# METADATA\n# custom: {preempt: true}\n" + fedFilter
	set := setOf(t, load(t, source("p.rego", evicting, "a.feed.yaml", changingFeeds)))
	low, urgent := ct.On("a", ct.Pod("low", "", "")), ct.Pod("urgent", "", "")
	other := ct.On("a", ct.Pod("other", "", ""))
	urgent.Spec.Priority, other.Spec.Priority = new(int32(5)), new(int32(9))
	e := evaluatorOf(set, patient, ct.Node("a", ""), low, other)

	e.UpdateFeed(FeedUpdate{Feed: set.Feeds()[1], Replace: true, Set: entries(t, "a", `{"value": 6}`)})
	refused := e.Decide(t.Context(), urgent)
	if refused.Node != "" || refused.Preemption != nil {
		t.Fatalf("where an eviction cannot help: %+v", refused)
	}
	e.UpdateFeed(FeedUpdate{Feed: set.Feeds()[1], Set: entries(t, "a", `{"value": 4}`)})
	if !e.Recheck(t.Context(), refused.Wait) || e.Decide(t.Context(), urgent).Preemption == nil {
		t.Error("the pod does not preempt, although an eviction has come to help")
	}
}
