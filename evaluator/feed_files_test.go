package evaluator

import (
	"reflect"
	"strings"
	"testing"
	"time"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const (
	loadFeed    = "load: {prometheus: {query: busy, key: node}}\n"
	windowsFeed = "windows: {objects: {apiVersion: ops.example.com/v1, kind: Window}}\n"
)

func TestFeedFilesAreRead(t *testing.T) {
	set := setOf(t, load(t, source(
		"a.feed.yaml", "load: {prometheus: {query: busy, key: node, every: 15s}}",
		"team/B.Feed.YML", `windows: {objects: {apiVersion: ops.example.com/v1, kind: Window, namespace: ops, selector: "a in (b)"}}`,
		"empty.feed.yaml", "# none yet\n",
	)))
	want := []Feed{
		{Key: "load", File: "dir/a.feed.yaml", Prometheus: &PrometheusFeed{Query: "busy", Key: "node"}, Every: 15 * time.Second},
		{
			Key: "windows", File: "dir/team/B.Feed.YML", Every: 30 * time.Second,
			Objects: &ObjectFeed{APIVersion: "ops.example.com/v1", Kind: "Window", Namespace: "ops", Selector: "a in (b)"},
		},
	}
	if got := set.Feeds(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMistakesInFeedFiles(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"w:\n  object: {apiVersion: v1, kind: Pod}", `2:3: unknown key "object"; did you mean objects?`},
		{"w:\n  prometeus: {query: up, key: node}", `2:3: unknown key "prometeus"; did you mean prometheus?`},
		{"w:\n  watch: {apiVersion: v1, kind: Pod}", `2:3: unknown key "watch"; use objects, prometheus`},
		{"w:\n  objects:\n    apiversion: v1\n    kind: Pod", `3:5: unknown key "apiversion"; did you mean apiVersion?`},
		{"w: {prometheus: {query: up, key: n, interval: 5s}}", "did you mean every?"},
		{"w: {objects: {apiVersion: v1, kind: Pod, labelSelector: a}}", "did you mean selector?"},
		{"w: {objects: {apiVersion: v1}}", "1:5: objects needs kind"},
		{"w: {prometheus: {query: up, key: node}, default: 0}", "1:41: default must be a map"},
		{"w: {prometheus: {query: up, key: node, default: {}}}", "default goes beside prometheus"},
		{loadFeed + "w: {default: {}}", "feed w needs objects or prometheus"},
		{"w: {objects: }", "objects needs apiVersion"},
		{"w: {prometheus: {query: up}}", "prometheus needs key"},
		{"w: {prometheus: up}", "prometheus must be a map of query, key, every"},
		{"w: {apiVersion: v1, kind: Pod}", "apiVersion goes under objects"},
		{"w: {prometheus: {query: up, key: n}, every: 5s}", "every goes under objects or prometheus"},
		{"objects: {apiVersion: v1, kind: Pod}", "the feed has no name"},
		{"- w: {objects: {apiVersion: v1, kind: Pod}}", "a feed file is a map"},
		{loadFeed + "limit: 5", "2:1: feed limit needs objects or prometheus"},
		{"w: {objects: {apiVersion: v1, kind: Pod}, prometheus: {query: up, key: n}}", "has both"},
		{"w: {objects: {apiVersion: v1, kind: Secret}}", "1:31: Secrets cannot be fed"},
		{"w: {objects: {apiVersion: v1, kind: secrets}}", "Secrets cannot be fed"},
		{"w: {objects: {apiVersion: /v1, kind: Secret}}", "Secrets cannot be fed"},
		{"w: {objects: {apiVersion: a/b/c, kind: Pod}}", "write GROUP/VERSION"},
		{"w: {objects: {apiVersion: ops.example.com, kind: Window}}", "write GROUP/VERSION"},
		{"w: {objects: {apiVersion: v1, kind: pods/log}}", `kind is "pods/log"`},
		{"w: {objects: {apiVersion: v1, kind: Pod, namespace: a/b}}", "name one namespace"},
		{"w: {objects: {apiVersion: v1, kind: Pod, selector: 'a b'}}", "selector is not a label selector"},
		{"w: {objects: {apiVersion: v1, kind: Pod, selector: {a: b}}}", "selector must be text"},
		{"w: {prometheus: {query: up, key: n, url: 'http://localhost'}}", "come only from flags"},
		{"w: {prometheus: {query: up, key: n, bearerToken: x}}", "come only from flags"},
		{"w: {prometheus: {query: up, key: n, every: 10ms}}", "the least is 1s"},
		{"w: {prometheus: {query: up, key: n, every: 30}}", "with its unit"},
		{"w: {prometheus: {key: n, query: " + strings.Repeat("x", 20000) + "}}", "the limit is 16 KiB"},
	} {
		_, err := Load(t.Context(), source("x.feed.yaml", c.text), nil)
		if err == nil || !strings.HasPrefix(err.Error(), "dir/x.feed.yaml:") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100s\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestOneSourceDefinesAFedKeyOnce(t *testing.T) {
	others := [][2]string{{"a.yaml", "load: {a: 1}"}, {"z.yaml", "load: {a: 1}"}, {"z.feed.yaml", loadFeed}, {"load/z.yaml", "a: 1"}}
	for _, other := range others {
		_, err := Load(t.Context(), source("b.feed.yaml", loadFeed, other[0], other[1]), nil)
		if err == nil || !strings.Contains(err.Error(), "data.load is already defined; see dir/") {
			t.Errorf("with %s: %v", other[0], err)
		}
	}
}

func TestALaterSourceReplacesAFedKey(t *testing.T) {
	fed, written := load(t, source("a.feed.yaml", loadFeed)), load(t, source("a.yaml", "load: {a: 1}"))
	if feeds := setOf(t, fed, written).Feeds(); len(feeds) != 0 {
		t.Errorf("a data file left %v", feeds)
	}
	if feeds := setOf(t, written, fed).Feeds(); len(feeds) != 1 {
		t.Errorf("a feed over a data file gave %v", feeds)
	}
}

func TestADataFileNamedLikeFeedsStaysData(t *testing.T) {
	const rule = "package scheduler.p\n\ndeny contains \"listed\" if input.node.metadata.name in data.rss.nodes\n"
	set := setOf(t, builtin(t), load(t, source("p.rego", rule, "news.feed.yaml", "rss: {nodes: [a, b], objects: 3, prometheus: {retention: 2}}")))
	d := evaluatorOf(set, patient, threeNodes()...).Decide(t.Context(), ct.Pod("p", "", ""))
	warnings := set.Warnings()
	if d.Node != "c" || len(set.Feeds()) > 0 || len(warnings) != 1 || !strings.Contains(warnings[0], "is read as data") {
		t.Errorf("node %q, feeds %v, warnings %v", d.Node, set.Feeds(), warnings)
	}
}

func TestFeedsUnderAnotherNameGetAWarning(t *testing.T) {
	for _, name := range []string{"feed.yaml", "load.feeds.yaml", "team/load-feed.yml"} {
		warnings := setOf(t, builtin(t), load(t, source(name, loadFeed))).Warnings()
		if len(warnings) != 1 || !strings.Contains(warnings[0], "so name it *.feed.yaml") {
			t.Errorf("%s: %v", name, warnings)
		}
	}
}

func TestAFedKeyCountsAsDefined(t *testing.T) {
	const rule = "package scheduler.p\n\ndeny contains \"frozen\" if data.windows.freeze.spec.active\n"
	bundle := load(t, source("p.rego", rule, "a.feed.yaml", windowsFeed))
	set := setOf(t, builtin(t), bundle)
	if _, keys := bundle.Defines(); len(set.Warnings()) > 0 || !reflect.DeepEqual(keys, []string{"windows"}) {
		t.Errorf("keys %v, warnings %v", keys, set.Warnings())
	}
	typo := strings.Replace(rule, "windows", "window", 1)
	misspelled := setOf(t, builtin(t), load(t, source("p.rego", typo, "a.feed.yaml", windowsFeed)))
	if warnings := misspelled.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "did you mean windows?") {
		t.Errorf("warnings %v", warnings)
	}
	unmet := new(Handover).Next(set, HandoverTerms{Required: []string{"data.windows", "data.windows.freeze"}}).Unmet
	if len(unmet) != 1 || !strings.Contains(unmet[0], "entries cannot be required") {
		t.Errorf("unmet: %v", unmet)
	}
}

func TestTestsSupplyFedValuesAsData(t *testing.T) {
	results := load(t, source(
		"a.feed.yaml", loadFeed,
		"p.rego", "package scheduler.p\n\ndeny contains \"busy\" if count(data.load) > 0\n",
		"p_test.rego", "package scheduler.p_test\n\nimport data.scheduler.p\n\n"+
			"test_empty if count(p.deny) == 0\n\ntest_given if p.deny == {\"busy\"} with data.load as {\"a\": {}}\n",
		"p_test.cel.yaml", "p_test:\n- {name: empty, expect: {deny: []}}\n- {name: given, data: {load: {a: {}}}, expect: {deny: [busy]}}\n",
	)).Test(t.Context())
	for _, result := range results {
		if result.Err != nil {
			t.Error(result.Err)
		}
	}
	if len(results) != 4 {
		t.Errorf("%d tests ran", len(results))
	}
}
