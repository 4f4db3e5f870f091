package evaluator

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const (
	packageX = "package scheduler.x\n"
	denySpot = `deny contains "spot" if input.node.metadata.labels.pool == "spot"` + "\n"
	celSpot  = "x:\n  deny:\n  - when: node.spec.unschedulable\n    message: closed\n"
)

func regoX(rules string) []string { return []string{"x.rego", packageX + rules} }

func withHeader(comments string) []string { return []string{"x.rego", comments + packageX + denySpot} }

func withData(condition, data string) []string {
	return append(regoX(`deny contains "no" if `+condition), "pools.yaml", data)
}

func withParams(defaults, given string) []string {
	return []string{"x.cel.yaml", "x: {score: size(params), " + defaults + "}", "settings.yaml", "settings: {x: {params: " + given + "}}"}
}

func overBuiltin(t *testing.T, files []string) (*PolicySet, error) {
	t.Helper()
	bundle, err := Load(t.Context(), source(files...), nil)
	if err != nil {
		return nil, err
	}
	return Link([]*Bundle{builtin(t), bundle}, nil)
}

// startsLike reports whether text starts with pattern, in which * stands for any text.
func startsLike(text, pattern string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")).MatchString(text)
}

func TestSlipsGetOneWarning(t *testing.T) {
	for _, test := range []struct {
		want  string
		files []string
	}{
		{"x.rego:2:1: *leftover; the scheduler runs only applies", regoX("leftover(a) := a\nscore := 1")},
		{"x.rego:1:1: the rules of the package main never run", []string{"x.rego", "package main\n" + denySpot}},
		{"x.rego:1:1: the rules of the package scheduler.a.b never run", []string{"x.rego", "package scheduler.a.b\nqueue_rank := 1"}},
		{"x.rego:1:1: no policy of this source uses the library lib.x", []string{"x.rego", "package lib.x\nspot := 1"}},
		{"x.rego:2:1: deny never runs*_test", []string{"x.rego", "package scheduler.load_test\n" + denySpot}},

		{"x.rego.txt: the file is skipped: *.rego", []string{"x.rego.txt", ""}},
		{"x.rgo: the file is skipped", []string{"x.rgo", ""}},
		{"policy: the file is skipped: *.rego", []string{"policy", "\ufeff# Spot\r\n\r\n" + packageX + denySpot}},
		{"x.cel: the file is skipped: *.cel.yaml", []string{"x.cel", celSpot}},
		{"x.txt: the file is skipped: *.cel.yaml", []string{"x.txt", celSpot}},
		{"settings.yaml.txt: the file is skipped", []string{"settings.yaml.txt", ""}},
		{"x.yaml:1:1: *name it *.cel.yaml", []string{"x.yaml", celSpot}},
		{"team/x-cel.yml:1:1: *name it *.cel.yaml", []string{"team/x-cel.yml", "x: {score: 'allocatable.cpu / 1000'}"}},
		{"team/x.yaml:1:1: *name it *.rego", []string{"team/x.yaml", packageX + "score := 1"}},
		{"setting.yaml:1:1: *name it settings.yaml", []string{"setting.yaml", "settings: {taints: {weight: 2}}"}},
		{"tuning.yaml:1:1: *looks like settings", []string{"tuning.yaml", "taints: {mode: audit}"}},
		{"x_test.yaml:1:1: *_test.cel.yaml", []string{"x_test.yaml", "x_test: [{name: a, expect: {score: 1}}]"}},
		{"cm.yaml:2:1: *ConfigMap", []string{"cm.yaml", "apiVersion: v1\nkind: ConfigMap\ndata: {}"}},

		{"x.rego:2:*no source defines data.blokced; did you mean blocked?", withData(`"a" in data.blokced`, "blocked: [a]")},
		{"x.rego:2:*no source defines data.pools; the keys of dir/pools.yaml", withData(`"a" in data.pools.blocked`, "blocked: [a]")},
		{"x.rego:2:*no source defines data.limits.most", withData(`data.limits.most > 1`, "limits: {cpu: 2}")},
		{"x.rego:2:*data.pools[*].namee; did you mean name?", withData(`data.pools[_].namee == "a"`, "pools: [{name: a}]")},
		{"x.rego:2:*data.lib.a.clsoed; did you mean data.lib.a.closed?", append(regoX(`deny contains "no" if { data.lib.a.clsoed; data.lib.a.closed }`),
			"a.rego", "package lib.a\nclosed := true")},
		{"x.cel.yaml:1:*no source defines data.prices", []string{"x.cel.yaml", "x: {score: 'data.?prices.a.orValue(0)'}"}},
		{"pools.yaml:1:10: the key 1.10 is read as 1.1", withData(`data.barred[input.node.metadata.labels.gen]`, "barred: {1.10: true}")},
		{`x.rego:2:*data.frozen is the text "no"`, withData("data.frozen", "frozen: no")},
		{`x.rego:2:*data.closed[*] is the text "yes"`, withData("data.closed[input.node.metadata.name] == true", "closed: {a: yes}")},
		{"d.yaml:1:5: the key 010 is read as 8", []string{"d.yaml", "a: {010: b}"}},
		{"x.cel.yaml:1:*the key True is read as true", []string{"x.cel.yaml", "x: {score: '1', params: {a: {True: b}}}"}},

		{"x.rego:5:*a question has no field", []string{"x.rego", "# METADATA\n# custom: {mode: audit}\n" + packageX + denySpot + `counts.a := {"zone": "a"}`}},

		{"settings.yaml:1:*a[0] has the key wieght; did you mean weight?", withParams("params: {a: [{weight: 1}]}", "{a: [{wieght: 2}]}")},
		{"settings.yaml:1:*a has the key Cronjob; did you mean CronJob?", withParams("params: {a: {CronJob: 1}}", "{a: {Cronjob: 2}}")},
		{"settings.yaml:1:*use one of b", withParams("mode: disabled, params: {a: b}, allowed: {a: [b]}", "{a: c}")},
		{"x.rego:4:*the default of strict is the text \"no\"*write false", withHeader("# METADATA\n# custom:\n#   params:\n#     strict: no\n")},
		{"x.cel.yaml:1:*the default of a is the text \"On\"*write true", []string{"x.cel.yaml", "x: {score: '1', params: {a: On}}"}},

		{"settings.yaml:1:12: no enforced policy checks NoExecute taints", []string{"settings.yaml", "settings: {taints: {mode: audit}}"}},
		{"x.rego:1:1: no enforced policy checks NoExecute taints", []string{"x.rego", "package scheduler.taints\nscore := 1",
			"settings.yaml", "settings: {taints: {filter: false}}"}},
		{"x.rego:2:1: nothing uses the rule _score; the scheduler runs only", regoX("_score := 2\nscore := 1")},
	} {
		set, err := overBuiltin(t, test.files)
		if err != nil {
			t.Errorf("%s: does not load: %v", test.want, err)
			continue
		}
		got := set.WarningDetails()
		if len(got) != 1 || got[0].Source != "dir" || !startsLike(got[0].String(), "dir/"+test.want) {
			t.Errorf("got %q, want %s", set.Warnings(), test.want)
		}
	}
}

func TestSureFailuresAreErrors(t *testing.T) {
	counts := func(rules string) []string { return regoX(rules + "\nscore := 1") }
	celCounts := func(text string) []string { return []string{"x.cel.yaml", "x:\n  score: '1'\n  " + text} }
	for _, test := range []struct {
		want  string
		files []string
	}{
		{`x.rego:2:30: a question has no field "topologyKey"; did you mean topology_key?`, counts(`counts.a := {"selector": {}, "topologyKey": "zone"}`)},
		{`x.rego:2:*"labelSelector"; use all_of`, counts(`counts := {"a": {"labelSelector": input.pod.metadata.labels}}`)},
		{`x.rego:2:*"topologykey"`, counts(`counts.a.topologykey := "zone"`)},
		{`x.rego:3:*"Sum"`, counts("counts[k] := _ask(k) if some k in input.pod.metadata.labels\n_ask(k) := object.union({}, {\"Sum\": k})")},
		{`x.rego:2:*"zone"`, counts(`counts := {k: q | some k in input.pod.metadata.labels; q := {"zone": k}}`)},
		{`x.rego:3:*selector has no field "match_labels"`, counts("counts.a := {\"selector\": _s}\n_s := {\"match_labels\": {\"a\": input.pod.metadata.name}}")},
		{`x.rego:2:*operator is the string "in"`, counts(`counts.a := {"all_of": [{"selector": {"matchExpressions": [{"operator": "in"}]}}]}`)},
		{`x.rego:2:*namespaces is the string "a"; use a list`, counts(`counts.a := {"namespaces": "a"}`)},
		{`x.cel.yaml:3:*"topologyKey"`, celCounts(`counts: {a: "{'topologyKey': 'zone'}"}`)},
		{`x.cel.yaml:3:*"topologyKey"`, celCounts(`counts: "['a'].transformMapEntry(i, k, cel.bind(z, k, {k: {'topologyKey': z}}))"`)},
		{`x.cel.yaml:3:*"zone"`, celCounts("variables: [{name: q, expression: \"{'zone': 'a'}\"}]\n  counts: {a: \"has(pod.spec.affinity) ? variables.q : null\"}")},

		{`settings.yaml:1:25: policy x: a is the string "system"; use one of System, List; did you mean System?`,
			withParams("params: {a: List}, allowed: {a: [System, List]}", "{a: system}")},
		{`settings.yaml:1:*did you mean System?`, []string{"settings.yaml", "settings: {topology_spread: {params: {defaulting_type: system}}}"}},
		{`settings.yaml:1:*did you mean DoNotSchedule?`,
			[]string{"settings.yaml", "settings: {topology_spread: {params: {default_constraints: [{whenUnsatisfiable: doNotSchedule}]}}}"}},
		{`settings.yaml:1:*did you mean MostAllocated?`, []string{"settings.yaml", "settings: {resources: {params: {strategy: MostAlocated}}}"}},
		{`settings.yaml:1:*a.b is 3; use one of 1, 2`, withParams("params: {a: []}, allowed: {a.b: [1, 2]}", "{a: [{b: 1}, {b: 3}]}")},
		{`x.cel.yaml:1:*a is the string "c"; use one of b`, withParams("params: {a: c}, allowed: {a: [b]}", "{}")},
		{`x.rego:3:*allowed names stratgy*did you mean strategy?`, withHeader("# METADATA\n# custom:\n#   allowed: {stratgy: [a]}\n#   params: {strategy: a}\n")},
		{`settings.yaml:1:*only the policy itself`, []string{"settings.yaml", "settings: {taints: {allowed: {}}}"}},

		{"x.rego:3:1: nothing uses the rule denies; did you mean deny?", regoX("score := 1\ndenies contains \"a\"\ndenies contains \"b\"")},
		{"x.rego:2:1: nothing uses the rule apply; did you mean applies?", regoX("apply if _db\n_db if input.pod.metadata.labels.db\n" + denySpot)},
		{"x.rego:2:1: *violation; did you mean deny?", regoX("violation contains \"a\"\nscore := 1")},
		{"x.rego:2:1: *deny_spot; did you mean deny?", regoX("deny_spot contains \"a\"\nscore := 1")},
		{"x.rego:2:1: *queueRank; did you mean queue_rank?", regoX("queueRank := 1\nscore := 1")},
		{"x.rego:2:1: *mode; a setting goes under custom", regoX("mode := \"audit\"\nscore := 1")},
		{"x.rego:2:1: *Deny; did you mean deny?", append(regoX("Deny contains \"a\"\nscore := 1"),
			"x_test.rego", "package scheduler.x_test\ntest_a if data.scheduler.x.Deny")},
		{"x.rego:1:1: *schedular.x; did you mean scheduler.x?", []string{"x.rego", "package schedular.x\n" + denySpot}},
		{"x.rego:4:1: custom is ignored: *indented line", withHeader("# METADATA\n# title: a\n # description: b\n# custom:\n#   mode: audit\n")},
		{"x.rego:4:3: mode is ignored: *indented line", withHeader("# METADATA\n# custom:\n#   weight: 2\n  # mode: audit\n")},
		{"x.rego:4:1: custom is ignored: *empty line", withHeader("# METADATA\n# title: a\n\n# custom: {mode: audit}\n")},
		{"x.rego:1:1: custom is ignored: *# METADATA", withHeader("# custom:\n#   mode: audit\n")},
		{"x.rego:2:1: custom is ignored: *in capitals", withHeader("# Metadata\n# custom:\n#   mode: audit\n")},
		{"x.rego:2:1: custom is ignored", withHeader("## METADATA\n## custom:\n##   mode: audit\n")},
		{"x.rego:1:1: Mode is ignored", withHeader("# Mode: Audit\n")},
		{"x.rego:3:*mode is ignored here", withHeader("# METADATA\n# title: a\n#mode: audit\n")},
		{"x.rego:1:1: mode is ignored", withHeader("# mode: audit\n")},
		{"x.rego:2:1: custom is ignored: *above the package line", regoX("# custom:\n#   mode: audit\n" + denySpot)},
		{"x.rego:2:3: mode is ignored here; indent it under custom", withHeader("# METADATA\n# mode: audit\n")},
		{"x.rego:3:3: mode is ignored here", withHeader("# METADATA\n# custom:\n# mode: audit\n")},
		{"x.rego:2:3: the settings under costum are ignored", withHeader("# METADATA\n# costum:\n#   mode: audit\n")},
		{"x.rego:2:3: custom has become part of the description", withHeader("# METADATA\n# description: >\n#   a\n#   custom:\n#     mode: audit\n")},
		{"x.rego:1:1: the rest of the METADATA line", withHeader("# METADATA custom: {mode: audit}\n# title: a\n")},
		{"x.rego:5:1: mode is a param of policy x", withHeader("# METADATA\n# custom:\n#   params:\n#     mode: audit\n")},
		{"all.rego:3:3: settings have no effect here", append(regoX(denySpot),
			"all.rego", "# METADATA\n# scope: subpackages\n# custom: {mode: audit}\npackage scheduler\n")},
		{"settings.yaml:1:25: policy x: a is the string \"b\", but its default is a list; did you mean [b]?", withParams("params: {a: []}", "{a: b}")},
		{"settings.yaml:1:*ignored_resources is the string", []string{"settings.yaml", "settings: {resources: {params: {ignored_resources: a.com/x}}}"}},
		{"settings.yaml:1:*a is 1.1, but its default is a string; put it in quotes", withParams("params: {a: '1.9'}", "{a: 1.10}")},
		{"settings.yaml:1:*a is the string \"50%\", but its default is a number", withParams("params: {a: 1}", "{a: 50%}")},
		{"settings.yaml:1:*a is null, but its default is a boolean", withParams("params: {a: true}", "{a: }")},
		{"settings.yaml:1:*a[0] is the string \"cpu\", but its default is a map", withParams("params: {a: [{name: b}]}", "{a: [cpu]}")},
		{`settings.yaml:1:*a is the string "010"`, withParams("params: {a: 1}", "{a: '010'}")},
		{`settings.yaml:1:*a is the string "9223372036854775809"`, withParams("params: {a: 1}", "{a: '9223372036854775809'}")},
		{"x.rego:1:1: policy pod_affinity replaces the filter at builtin/", []string{"x.rego", "package scheduler.pod_affinity\nscore := 1"}},
		{"x.cel.yaml:1:1: policy movable replaces the protection at builtin/", []string{"x.cel.yaml", "movable: {score: '1'}"}},
		{"x.cel.yaml:1:1: policy taints replaces the filter", []string{"x.cel.yaml", "taints: {score: '1'}"}},
		{"x.rego:2:*input.node.status.allocatable.cpu is a string and is ordered", regoX(`deny contains "small" if input.node.status.allocatable.cpu < 16`)},
		{"x.rego:2:*data.most is a string and is ordered", withData("count(input.neighbors) >= data.most", "most: '2'")},

		{`x.rego:2:*rand.intn is not allowed`, regoX(`deny contains $"no {rand.intn("a", 2)}" if input.node.spec.unschedulable`)},
		{`x.yaml:1:1: *name it *.rego`, []string{"x.yaml", packageX + "score := 1"}},
	} {
		if _, err := overBuiltin(t, test.files); err == nil || !startsLike(err.Error(), "dir/"+test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestRightPoliciesGetNoFinding(t *testing.T) {
	for name, files := range map[string][]string{
		"the shipped ones": nil,
		"helpers and libraries": append(regoX("import data.lib.a\ndeny contains m if { _f(1); m := _m.text; every n in _all { n > a.least } }\n"+
			"_f(n) if n == 1\n_f(n) if n == 2\ndefault _all := []\n_all := [1] if input.now > 0 else := [2]\n_m.text := $\"a {_t}\"\n_t := 1"),
			"a.rego", "package lib.a\nleast := data.lib.b.one\nspare := 2", "b.rego", "package lib.b\none := 1"),
		"a mock": regoX("score := n if n := _f(1) with _f as _g\n_f(n) := n\n_g(_) := 2"),
		"fixtures": append(regoX(denySpot+"_node := {}\ntest_a if _node\ntodo_test_b if false"),
			"x_test.rego", packageX+"_spare := {}\ntest_c if data.fixtures.pod", "fixtures.rego", "package fixtures\npod := {}"),
		"prose":               withHeader("# Copyright: us\n# order: by name\n\n# METADATA\n# description: |\n#   A custom: rule.\n# owner: us\n# custom:\n#   # mode: audit\n#   weight: 2\n"),
		"a comment on a rule": regoX("# weight: 2\nscore := 1 # mode: audit"),
		"a param named mode":  {"x.cel.yaml", "x: {params: {mode: audit, level: 'off'}, score: size(params.mode)}"},
		"other files": {"README.md", packageX, "x.rego.bak", packageX, "x.rego.disabled", "", "Makefile", "a:\n", "main.go", "package main",
			"x_test.cluster.yaml", "", "notes.txt", "The package scheduler.x", "parcel.txt", "", "kustomization.yaml", "kind: Kustomization"},
		"data like a policy":   append(withData(`data.rules.deny[_].when == "a"`, "rules: {deny: [{when: a}]}"), "t.yaml", "team: {score: 5, weight: 2, deny: [a]}"),
		"optional data":        withData(`{ object.get(data.limits, "most", 1) > data.limits.cpu; data.empty.a; data.zones[_].a }`, "{limits: {cpu: 2}, empty: {}, zones: []}"),
		"a word as a label":    withData("input.node.metadata.labels.ssd == data.ssd", "ssd: no"),
		"plain keys":           {"d.yaml", "a: {8080: b, '1.10': c, 1.5: d, true: e, no: f, 2026-01-02: g}"},
		"labels as a selector": regoX(`counts.a := {"selector": {"app": "a", "tier": input.pod.metadata.name}, "namespaces": {"a"}, "sum": null}` + "\nscore := 1"),
		"a part of a rule":     regoX("counts.a := _q.first\n_q.first := {\"sum\": \"cpu\"}\nscore := 1"),
		"params":               withParams("params: {a: 1, b: null, c: [], d: {team-a: 1}, e: [1, x], f: true}", "{a: 1.5, b: x, c: [1, y], d: {team-b: 2}, e: [true], f: Off}"),
	} {
		set, err := overBuiltin(t, files)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if warnings := set.Warnings(); len(warnings) > 0 {
			t.Errorf("%s: %q", name, warnings)
		}
	}
}

func TestExtensionsAreReadInAnyCase(t *testing.T) {
	bundle := load(t, source("x.REGO", packageX+denySpot, "y.CEL.Yaml", "y: {score: '1'}", "d.JSON", `{"a": 1}`))
	if policies, keys := bundle.Defines(); strings.Join(append(policies, keys...), " ") != "x y a" {
		t.Errorf("the source defines %v and %v", policies, keys)
	}
}

func TestWordsSuitABooleanParam(t *testing.T) {
	const header = "# METADATA\n# custom: {params: {strict: false, answer: a}}\n"
	const rules = `deny contains "no" if input.params.strict` + "\n" + `deny contains "changed" if input.params.answer != "no"`
	for word, want := range map[string]string{"no": "a", "OFF": "a", "'false'": "a", "yes": "", "On": ""} {
		settings := "settings: {x: {filter: yes, params: {answer: no, strict: " + word + "}}}"
		set := setOf(t, load(t, source("x.rego", header+packageX+rules, "settings.yaml", settings)))
		if d := evaluatorOf(set, patient, ct.Node("a", "")).Decide(t.Context(), ct.Pod("pod", "", "")); d.Node != want {
			t.Errorf("strict: %s: %+v", word, d)
		}
	}
}

func TestAProfilesSettingsAreChecked(t *testing.T) {
	bundle := load(t, source("x.cel.yaml", `x: {params: {most: 1, pools: [a]}, allowed: {pools: [a, b]},
  deny: [{messageExpression: "params.pools[0] + string(params.most + 1)"}]}`))
	linkWith := func(s Settings) (*PolicySet, error) {
		return Link([]*Bundle{bundle}, []Profile{{Name: "one", Settings: map[string]Settings{"x": s}}})
	}
	for want, settings := range map[string]Settings{
		`mode is the string "Enforce"`:     {Mode: "Enforce"},
		`normalize is the string "linear"`: {Normalize: "linear"},
		"weight is -1":                     {Weight: new(int64(-1))},
		"use one of a, b":                  {Params: map[string]any{"pools": []string{"c"}}},
		"params: json: unsupported type":   {Params: map[string]any{"most": func() {}}},
	} {
		_, err := linkWith(settings)
		if _, blamed := errors.AsType[*SourceError](err); !blamed || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	set, err := linkWith(Settings{Params: map[string]any{"most": 2, "pools": []string{"b"}}})
	if err != nil {
		t.Fatal(err)
	}
	if d := evaluatorOf(set, patient, ct.Node("a", "")).Decide(t.Context(), ct.Pod("pod", "", "")); !strings.Contains(d.Message, "1 b3") {
		t.Errorf("the message is %q", d.Message)
	}
}

func TestANumberInQuotesIsThatNumber(t *testing.T) {
	const rule = "# METADATA\n# custom: {params: {most: 5}}\n" + packageX +
		`deny contains "full" if count(input.neighbors) >= input.params.most`
	for most, want := range map[string]string{"1": "", "0.50": "", "1.0": "", "2": "a", "1.5": "a"} {
		set := setOf(t, load(t, source("x.rego", rule, "settings.yaml", "settings: {x: {params: {most: '"+most+"'}}}")))
		e := evaluatorOf(set, patient, ct.Node("a", ""), ct.On("a", ct.Pod("first", "", "")))
		if d := e.Decide(t.Context(), ct.Pod("pod", "", "")); d.Node != want {
			t.Errorf("most: %q: the pod goes to %q", most, d.Node)
		}
	}
}
