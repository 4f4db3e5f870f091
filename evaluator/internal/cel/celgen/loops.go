package celgen

import (
	"fmt"
	"math/rand/v2"
)

// In the sorts test, number, real and word, n is a neighbor. Some forms fail on some nodes.
var loops = grammar{
	"pods": {2, []string{
		"neighbors", "neighbors.filter(n, n.priority > 0)",
		"<pods>.filter(n, <test>)", "<pods>.filter(n, <test>)", "variables.mates", "variables.ready", "variables.all",
		"(<bool> ? <pods> : <pods>)", "<pods>.transformList(i, n, i != 1, n)", "(<pods> + <pods>)",
	}},
	"mine": {4, []string{"pod.metadata.labels[?'app'].orValue('')", "'a'", "pod.metadata.name", "variables.app", "pod.metadata.labels.tier"}},
	"word": {3, []string{
		"n.labels[?'app'].orValue('')", "n.name", "n.labels[?pod.metadata.labels[?'key'].orValue('zone')].orValue('a')",
		"n.labels.app", "<mine>", "(<word> + <word>)", "(<test> ? <word> : <word>)", "node.metadata.name", "string(<number>)",
		"string(allocatable.cpu)",
	}},
	"number": {3, []string{
		"n.requests.cpu", "n.priority", "requests.cpu",
		"n.requests.memory", "(<number> + <number>)", "(<number> - <number>)", "(100 / <number>)", "allocatable.cpu", "variables.left",
		"(<test> ? <number> : <number>)", "size(n.labels)", "<int>", "(n.priority * 0x2000000000000000)", "size(<word>)",
		"n.requests.map(k, n.requests[k] - requests[?k].orValue(0)).sum()", "params.mixed[n.priority]",
	}},
	"real": {2, []string{"double(n.requests.cpu) / 3.0", "-0.0 * double(n.priority - requests.cpu)", "double(<number>)", "(<real> + 0.1)"}},
	"test": {4, []string{
		"<word> == <mine>", "<number> > requests.cpu", "<word> != <mine>", "n.labels[?'app'] == pod.metadata.labels[?'app']",
		"<number> < <number>", "<word> == <word>", "(<test> && <test>)", "(<test> || <test>)", "!(<test>)", "<bool>",
		"(<test> && <test> && <test>)", "(pod.metadata.labels.tier == 'a' && <test>)", "n.labels.exists(k, k != <mine> && <test>)",
		"has(n.labels.app)", "<word>.startsWith(<mine>)", "<mine>.contains(<word>)", "<word>.endsWith(<word>)", "<word>.matches(<mine>)",
		"<word> in [<mine>, 'web']", "<word> in pod.metadata.labels", "<mine> in n.labels", "<word> in params.mixed", "<word> in <words>",
		"n.labels.exists(k, n.labels[k] == <mine>)", "n.labels.all(k, v, v != <mine> || k == <word>)", "n.requests[?'pods'] != requests[?'pods']",
		"pod.metadata.labels.all(k, v, n.labels[?k] == optional.of(v))", "params.words.exists(w, <word>.startsWith(w))",
		"neighbors.exists(m, m.name != n.name && m.priority + requests.cpu > <number>)", "n.labels == pod.metadata.labels",
		"cel.bind(c, <number>, <pods>.exists(n, n.priority > c))", "n in <pods>", "dyn(n)[?'gang'].hasValue()",
		"{'a': <mine>, 'b': <word>} in params.records", "[<word>, <word>] in params.records", "<word> in params.records",
		"n.labels in params.records", "[<word>, <mine>] in [['a1', 'a'], ['', 'a'], [<mine>, 'zone']]", "{<word>: 'a'} in params.records",
		"<word>.matches('(?i)^' + <mine>.upperAscii())", "<word>.matches('^' + <mine> + '?1|b')", "(<word> + 'long-name').startsWith(<mine> + 'long-nam')",
		"<word>.matches('^' + <mine>)", "<word>.matches(<mine> + '(')", "matches(<mine>, <word>)",
		"quantity(string(<number>) + 'Ki').sub(quantity(string(<number>))).isLessThan(quantity(string(requests.cpu) + 'k'))",
	}},
	"words": {1, []string{
		"<pods>.map(n, <word>)", "<pods>.map(n, <test>, <word>)", "<words>.distinct()", "<words>.filter(w, w != <mine>)", "params.words",
		"node.metadata.labels.filter(k, k != <mine>)", "node.metadata.labels.transformList(k, v, v + <mine>)", "<words>.sort()",
		"params.words.filter(w, node.metadata.name.endsWith(w))", "params.words.map(w, w + node.metadata.name + <mine>)",
	}},
	"ints": {1, []string{
		"<pods>.map(n, <number>)", "<pods>.map(n, <test>, <number>)", "<ints>.filter(x, x > requests.cpu)", "<ints>.distinct()",
		"<pods>.transformList(i, n, i * <number>)", "<ints>.map(x, x * allocatable.cpu)", "<ints>.transformList(i, x, i + x)",
	}},
	"int": {2, []string{
		"size(<pods>)", "<ints>.sum()",
		"<ints>.sum()", "<ints>.max()", "<ints>.min()", "size(<words>)", "size(<ints>)", "(<int> + <int>)", "(<bool> ? <int> : <int>)",
		"int(1e3 * <pods>.map(n, <real>).sum())", "(1.0 / <pods>.map(n, <real>).max() < 0.0 ? 1 : 2)", "<ints>[?1].orValue(7)",
		"cel.bind(ps, <pods>, size(ps) + ps.map(n, <number>).sum())", "cel.bind(b, <int>, size(<pods>.filter(n, <test> && n.priority < b)) + b)",
		"size(<words>.join())", "<pods>.sortBy(n, <number>)[?0].priority.orValue(7)", "<ints>.indexOf(requests.cpu)",
		"<pods>[?0].priority.orValue(7)", "size(<pods>.transformMap(i, n, <test>, n.name))", "size([1].filter(pod, .pod.metadata.name == 'a'))",
	}},
	"bool": {3, []string{
		"<pods>.exists(n, <test>)", "<pods>.all(n, <test>)", "<pods>.exists_one(n, <test>)",
		"<pods>.exists(n, <test>)", "<mine> in <words>", "node.metadata.name in <words>", "requests.cpu in <ints>", "<int> > <int>",
		"sets.intersects(<words>, [<mine>, 'ssd'])", "sets.intersects(params.words, <words>)", "<words> == <words>",
		"(<bool> && <bool>)", "(<bool> || <bool>)", "params.words.exists(w, w != <mine> && <pods>.exists(n, <word> == w))",
		"params.words.all(i, w, requests.cpu > i || node.metadata.name.startsWith(w))", "<mine> in params.byNode[?node.metadata.name].orValue([])",
		"allocatable.exists(k, <pods>.exists(n, n.requests[?k].orValue(0) + requests.cpu > allocatable[k]))",
	}},
}

// LoopPolicy returns a policy whose score loops over a node's lists and maps. It needs the params words (a list of
// strings), mixed and records (lists of anything) and byNode (a map of lists).
func LoopPolicy(r *rand.Rand) string {
	score := loops.expand(r, "int", 1+r.IntN(3))
	if r.IntN(2) == 0 {
		score = loops.expand(r, "bool", 1+r.IntN(3)) + " ? 1 : 0"
	}
	return fmt.Sprintf(`p:
  params: {words: [], mixed: [], records: [], byNode: {}}
  variables:
  - {name: app, expression: "pod.metadata.labels[?'app'].orValue('')"}
  - {name: left, expression: allocatable.cpu - requests.cpu}
  - {name: all, expression: neighbors}
  - {name: ready, expression: "neighbors.filter(n, n.priority < 2)"}
  - {name: mates, expression: %q}
  score: %q
`, "neighbors.filter(n, "+loops.expand(r, "test", 0)+")", score)
}
