package evaluator

import (
	"slices"
	"strings"
	"testing"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// busyRules refuse the nodes whose load is over 5, for pods with the label fed.
var busyRules = map[string]string{
	"p.rego": `package scheduler.p

applies if input.pod.metadata.labels.fed

deny contains "busy" if data.load[input.node.metadata.name].value > 5
`,
	"p.cel.yaml": `p:
  applies: has(pod.metadata.labels.fed)
  deny: [{when: "data.load[?node.metadata.name].?value.orValue(0) > 5", message: busy}]
`,
}

// entries takes names and JSON values in turn.
func entries(t testing.TB, namesAndValues ...string) map[string]FeedEntry {
	t.Helper()
	set := map[string]FeedEntry{}
	for pair := range slices.Chunk(namesAndValues, 2) {
		entry, err := NewFeedEntry([]byte(pair[1]))
		if err != nil {
			t.Fatal(err)
		}
		set[pair[0]] = entry
	}
	return set
}

const busy, calm = `{"value": 9}`, `{"value": 1}`

func TestARuleFollowsItsFeed(t *testing.T) {
	for file, rule := range busyRules {
		t.Run(file, func(t *testing.T) {
			ctx, pod := t.Context(), ct.Pod("p", "fed=yes", "")
			set := setOf(t, load(t, source(file, rule, "a.feed.yaml", loadFeed)))
			e, feed := evaluatorOf(set, patient, threeNodes()...), set.Feeds()[0]

			e.UpdateFeed(FeedUpdate{Feed: feed, Set: entries(t, "a", calm)}) // a part of a feed is not the feed
			unread := e.Decide(ctx, pod)
			if !unread.Failed || !strings.Contains(unread.Message, "the feed data.load has not been read yet") {
				t.Fatalf("before the feed is read: %+v", unread)
			}
			if d := e.Decide(ctx, ct.Pod("other", "", "")); d.Node == "" {
				t.Errorf("a pod that the policy does not apply to is held up: %s", d.Message)
			}

			e.UpdateFeed(FeedUpdate{Feed: feed, Replace: true, Set: entries(t, "a", busy, "b", busy, "c", busy)})
			refused := e.Decide(ctx, pod)
			if !strings.Contains(refused.Message, "3 busy") || e.Recheck(ctx, unread.Wait) {
				t.Fatalf("with all nodes busy: %+v", refused)
			}
			e.UpdateFeed(FeedUpdate{Feed: feed, Set: entries(t, "a", `{"value": 8}`)})
			if e.Recheck(ctx, refused.Wait) {
				t.Error("a change that does not help woke the pod")
			}
			e.UpdateFeed(FeedUpdate{Feed: feed, Delete: []string{"b", "unknown"}})
			if behind, _ := e.Behind(refused.Wait); !behind || !e.Recheck(ctx, refused.Wait) || !e.Recheck(ctx, unread.Wait) {
				t.Error("a change that helps did not wake the pods")
			}
			if d := e.Decide(ctx, pod); d.Node != "b" {
				t.Errorf("after a deletion: %+v", d)
			}
			e.UpdateFeed(FeedUpdate{Feed: feed, Replace: true, Set: entries(t, "a", busy, "b", busy)})
			if d := e.Decide(ctx, pod); d.Node != "c" {
				t.Errorf("after a replacement: %+v", d)
			}
		})
	}
}

func TestValuesOutliveAReloadThatKeepsTheFeed(t *testing.T) {
	setWith := func(file, feeds string) *PolicySet {
		return setOf(t, load(t, source("p.rego", busyRules["p.rego"], file, feeds)))
	}
	pod, first := ct.Pod("p", "fed=yes", ""), setWith("a.feed.yaml", loadFeed)
	e := evaluatorOf(first, patient, threeNodes()...)
	update := FeedUpdate{Feed: first.Feeds()[0], Replace: true, Set: entries(t, "a", busy, "b", busy)}
	e.UpdateFeed(update)

	e.Use(setWith("moved.feed.yaml", windowsFeed+"load: {prometheus: {query: busy, key: node, every: 5m}}"))
	if d := e.Decide(t.Context(), pod); d.Node != "c" {
		t.Errorf("beside an unread feed, in another file and at another interval: %+v", d)
	}
	e.Use(setWith("a.feed.yaml", "load: {prometheus: {query: other, key: node}}"))
	e.UpdateFeed(update) // a late answer to the old query
	if d := e.Decide(t.Context(), pod); !d.Failed {
		t.Errorf("with another query: %+v", d)
	}
}

func TestAFeedThatAFilterReadsIsKept(t *testing.T) {
	const rule = "package scheduler.p\n\ndeny contains \"frozen\" if data.windows.freeze\n"
	var h Handover
	keep := HandoverTerms{Keep: func(KeptFilter) bool { return true }}
	with := h.Next(setOf(t, load(t, source("p.rego", rule, "a.feed.yaml", windowsFeed))), keep).Set
	e := evaluatorOf(with, patient, threeNodes()...)
	e.UpdateFeed(FeedUpdate{Feed: with.Feeds()[0], Replace: true, Set: entries(t, "freeze", "{}")})

	without := setOf(t, load(t, source("p.rego", rule)))
	outcome := h.Next(without, keep)
	e.Use(outcome.Set)
	d := e.Decide(t.Context(), ct.Pod("p", "", ""))
	if len(outcome.Kept) != 1 || !strings.Contains(d.Message, "3 frozen") {
		t.Errorf("kept %v, decision %+v", outcome.Kept, d)
	}
	if feeds := h.Next(without, HandoverTerms{}).Set.Feeds(); len(feeds) > 0 {
		t.Errorf("after the grace period: %v", feeds)
	}
}

func TestARankFollowsItsFeed(t *testing.T) {
	set := setOf(t, load(t, source("p.cel.yaml", "p: {queue_rank: data.load.a.value}", "a.feed.yaml", loadFeed)))
	e := evaluatorOf(set, patient, threeNodes()...)
	e.UpdateFeed(FeedUpdate{Feed: set.Feeds()[0], Replace: true, Set: entries(t, "a", calm)})
	if effect := e.UpdateFeed(FeedUpdate{Feed: set.Feeds()[0], Set: entries(t, "b", busy)}); effect != (FeedEffect{}) {
		t.Errorf("an entry that no rule reads had the effect %+v", effect)
	}
	effect := e.UpdateFeed(FeedUpdate{Feed: set.Feeds()[0], Set: entries(t, "a", busy)})
	if rank, errs := rankOf(t.Context(), e, ct.Pod("p", "", "")); rank != 9 || !effect.Ranks {
		t.Errorf("rank %v, errors %v, effect %+v", rank, errs, effect)
	}
}

func TestFeedEntriesMustBeJSON(t *testing.T) {
	for _, text := range []string{"", "a: b", `{"a": 1, "a": 2}`, strings.Repeat("[", 500) + strings.Repeat("]", 500)} {
		if _, err := NewFeedEntry([]byte(text)); err == nil {
			t.Errorf("%.20q is accepted", text)
		}
	}
}

func TestAFieldThatNoRuleReadsInvalidatesNothing(t *testing.T) {
	const rule = "package scheduler.p\n\ngang := {\"name\": \"g\", \"min\": data.windows[input.pod.metadata.name].spec.min}\n"
	set := setOf(t, load(t, source("p.rego", rule, "a.feed.yaml", windowsFeed)))
	e, pod := evaluatorOf(set, patient, threeNodes()...), ct.Pod("p", "", "")
	update := func(entry string) FeedEffect {
		return e.UpdateFeed(FeedUpdate{Feed: set.Feeds()[0], Replace: true, Set: entries(t, "p", entry)})
	}
	update(`{"spec": {"min": 2}}`)
	e.Decide(t.Context(), pod)
	before := e.cache.Evaluations()
	effect := update(`{"spec": {"min": 2}, "status": {"running": 1}}`)
	if d := e.Decide(t.Context(), pod); effect.Decisions || e.cache.Evaluations() > before || d.Gang.Min != 2 {
		t.Errorf("a new status had the effect %+v, and cost %d evaluations", effect, e.cache.Evaluations()-before)
	}
	effect = update(`{"spec": {"min": 3}}`)
	if d := e.Decide(t.Context(), pod); !effect.Decisions || d.Gang.Min != 3 {
		t.Errorf("a new minimum had the effect %+v, and gave %+v", effect, d.Gang)
	}
}
