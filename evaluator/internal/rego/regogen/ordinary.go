package regogen

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// sort is a kind of term or expression. Its forms may hold others, as <name>. The first leaves of them hold none.
type sort struct {
	leaves int
	forms  []string
}

// In a form, $ followed by a letter is a fresh variable.
var sorts = map[string]sort{
	"int": {12, []string{
		"input.requests.cpu", "input.allocatable.cpu", "input.requested.cpu", "input.allocatable.memory", "input.requested.memory",
		"input.counts.peers.here", "0", "1", "3", "100", "-7", "input.params.limit",
		"<edge>", "(<int> + <int>)", "(<int> - <int>)", "(<int> * <int>)", "(<int> % <int>)", "abs(<int>)",
		"floor(<num>)", "ceil(<num>)", "round(<num>)", "floor(<int> / <int>)", "round((2 * <int>) / 4)", "ceil((<int> / 3) * 3)",
		"count(<nums>)", "count(<texts>)", "object.get(input.requested, <resource>, 0)", "input.allocatable[<resource>]",
		`object.get(input, ["allocatable", <resource>], 5)`, "input.selected_by.preferred_affinity", "count(input.neighbors)",
		"_offered.cpu", "floor(<wide> / <wide>)", "count({$n.labels.team | some $n in input.neighbors; $n.labels.team != <text>})",
		"count({$r | some $r, $v in input.requested; $v > <int>})", "count(<combined>)", "sum(<extended>)", "max(<extended>)",
		"sort(<extended>)[<int> % 4]", "sort([$n.priority - <int> | some $n in input.neighbors; $n.requests.cpu > <int>])[<key>]",
	}},
	"wide": {3, []string{
		"(input.allocatable.memory * 18446744073709551617)", "(input.requests.cpu * input.requested.cpu * 4611686018427387905)",
		"(input.allocatable.cpu * -9223372036854775807)",
		"(<wide> + <wide>)", "(<wide> - <wide>)", "(<wide> * <int>)", "(<int> - <wide>)", "(<wide> * <wide>)", "(<edge> * <int>)",
	}},
	"edge": {8, []string{
		"9223372036854775807", "-9223372036854775808", "4611686018427387904", "2147483648", "-2147483649", "9007199254740993",
		"18446744073709551616", "input.allocatable.gpu",
	}},
	"num": {9, []string{
		"input.requested.cpu", "input.allocatable.cpu", "input.requests.cpu", "0.5", "-1.5", "0.1", "1.0", "input.params.ratio",
		"data.load[input.node.metadata.name]",
		"<int>", "<int>", "<int>", "(<num> + <num>)", "(<num> - <num>)", "(<num> * <num>)", "(<num> / <num>)", "(<int> / <int>)", "abs(<num>)",
		"sum(<nums>)", "max(<nums>)", "min(<nums>)", "max([<num>, <num>])", "min({<num>, <num>})", "<nums>[0]", "1e-9", "2.50",
		"0.1234567890123456789012", "to_number(input.node.metadata.labels.size)", "units.parse(input.node.metadata.labels.size)",
		"_pick(<num>, <num>)", "_step(<num>)", "_either(<num>)", "_held", "_free", "_price", "_busiest", "_by_team[<text>]",
		`{"a": <num>, "spot": <num>}[<text>]`, "object.get(data.prices, <text>, <num>)", "(<mixed> + 1)",
		"data.numbered[<int>]", "data.steps[<int>]", "[{<num>, <num>}][0][<num>]", "count(<joined>)", "count(<looped>)",
		"(<wide> / <wide>)", "(<num> / <wide>)", "(<wide> - <wide>)", "(<wide> * <num>)", "(<wide> - <num>)",
	}},
	"mixed":    {3, []string{"input.params.mixed[0]", "input.params.mixed[1]", "data.mixed[input.node.metadata.name]"}},
	"resource": {4, []string{`"cpu"`, `"memory"`, `"gpu"`, "input.params.resource"}},
	"text": {6, []string{
		`"a"`, `"spot"`, "input.node.metadata.name", "input.node.metadata.labels.pool", "input.pod.metadata.labels.team",
		"input.node.metadata.labels[input.pod.metadata.labels.key]",
		`sprintf("%v", [<num>])`, "json.marshal(<num>)", `concat("", [<text>, <text>])`, "lower(<text>)", `$"{<text>}-{<int>}"`,
		`object.get(input.node.metadata.labels, <text>, "none")`, "_tier(<num>)", "max(<texts>)", `concat(",", <texts>)`, "<glued>",
	}},
	"nums": {3, []string{
		"[$n.requests.cpu | some $n in input.neighbors]", "[$v | some $v in input.requested]", "data.steps",
		"[<num>, <num>]", "{<num>, <num>, 1}", "[$x | some $r in input.params.resources; $x := input.requested[$r] / <num>]",
		"[$x | some $n in input.neighbors; $n.labels.team == <text>; $x := $n.requests.cpu * <num>]",
		"{$n.priority | some $n in input.neighbors; $n.requests.cpu > <num>}", "[$x | some $x in <nums>; $x > <num>]",
		"[$y | some $i, $x in <nums>; $y := $i + $x]", "[$x | <condition>; $x := <num>]", "sort(<nums>)", "array.concat([<num>], data.steps)",
		"[$x | some $n in input.neighbors; some $r in input.params.resources; $x := $n.requests[$r] / 7]",
		"[$x | some $r in input.params.resources; some $n in input.neighbors; $x := $n.requests[$r] / 7]",
		"[$x | some $a in input.neighbors; some $b in input.neighbors; $x := $a.priority - $b.requests.cpu]",
		"[$x | some $n in input.neighbors; $x := sum([$v | some $v in $n.requests; $v > <num>])]",
		"[$x | some $n in input.neighbors; $x := _step($n.requests.cpu / <num>)]", "[$v | some $v in {<text>: <num>, <text>: 1}]",
		"[$x | some $x in {$r: $v / <num> | some $r, $v in input.requested; $v > <int>}]",
		"<extended>", "({<num>, 1} | {<num>, <num>})", "({<num>, 1, 0} - {<num>})", "sort([<num>, <num>, <num>])",
		"[$x | some $r, $v in input.allocatable; $x := object.get(input.requests, $r, 0) / $v]",
	}},
	"texts": {3, []string{
		"{$n.labels.team | some $n in input.neighbors}", "data.listed", "_teams",
		"[<text>, <text>]", "{<text>}", "[$k | some $k, _ in input.node.metadata.labels]", `split(<text>, "-")`,
		"{$t | some $t in <texts>; $t != <text>}", "object.keys({$n.name: <num> | some $n in input.neighbors})", `(_teams - {<text>})`,
		"<combined>", "[$x | some $x in <combined>]", "(_teams & {<text>, <mixed>})", "(_teams | {<text>})", "({<text>, <mixed>} | _teams)", "sort(<texts>)", "array.concat([<text>], sort(<texts>))",
	}},
	// These are made from values of the pod and one of the node, and need not be built for each node.
	"own": {4, []string{"input.pod.metadata.labels.team", `trim(input.pod.metadata.labels.team, "a")`, "input.pod.metadata.labels.key", `"b"`, "<text>"}},
	"theirs": {2, []string{
		"_teams", "{$n.labels.team | some $n in input.neighbors; $n.priority < input.requests.cpu}", "object.keys(input.node.metadata.labels)", "<texts>",
	}},
	"combined": {6, []string{
		"(<theirs> | {<own>})", "({<own>, <own>} | <theirs>)", "(<theirs> & {<own>, <own>})", "({<own>} & <theirs>)",
		"(<theirs> - {<own>})", "({<own>, <own>} - <theirs>)", "(<combined> - {<own>})",
	}},
	"extended": {2, []string{
		"array.concat([$n.requests.cpu | some $n in input.neighbors], [input.requests.cpu])",
		"array.concat([input.requests.cpu / 3, 1], [$n.priority / 7 | some $n in input.neighbors])", "sort(<extended>)",
	}},
	"glued": {4, []string{
		`concat("", [<own>, input.node.metadata.labels.pool])`, `sprintf("%v%s", [input.node.metadata.name, <own>])`,
		`$"{<own>}{input.node.metadata.name}"`, `concat("", [<own>, <text>, <own>])`, `sprintf("%s%d", [<text>, <int>])`,
	}},
	// These search lists that are long enough to get an index.
	"found": {3, []string{
		"[$i | data.listed[$i] == <wanted>]", "[[$i, $w.size] | some $i, $w in data.windows; $w.node == <wanted>]",
		"[$v | some $k, $v in data.sizes; <wanted> == $k]",
		"[$x | some $w in data.windows; $w.node == <wanted>; $x := $w.size * <num>]",
		"[$i | some $i, $w in data.windows; $w.size > <num>; not $w.over; $w.node == <wanted>]",
		"[$i | some $i, $w in data.windows; $w.over == true; $t := <wanted>; $w.node = $t; $w.size == <int>]",
		"[$i | some $i, $w in data.windows; 10 / $w.size > 1; $w.node == <wanted>]",
		"[$i | some $i, $w in data.windows; $w.size != <num>; <condition>; $w.node == <wanted>]",
		"[$x | data.windows[$i].node == <wanted>; $x := data.windows[$i].size]", `[$i | data.windows[$i].node["0"] == <wanted>]`,
		"[$w | $s := {$w | some $w in data.windows}; $s[$w]; $w.node == <wanted>]", "_windows_of(data.windows, <wanted>)",
		"[[$n.name, $i] | some $n in input.neighbors; some $i, $t in data.listed; $t == $n.labels.team]",
		"[$i | $l := array.concat(data.listed, [input.pod.metadata.labels.team]); some $i, $t in $l; $t == <wanted>]",
		"[$i | some $i, $t in data.listed; startswith(<text>, $t); <condition>]",
		"{$t | some $t in data.listed; not contains($t, <text>); $t < <text>}",
		"[$k | $x := <num>; some $k, $v in data.sizes; 10 / ($v - $x) > 4; <condition>]",
		"[[$n.name, $t] | some $n in input.neighbors; some $t in data.listed; endswith($n.labels.team, $t); $n.priority < <int>]",
		"[$t | some $t in data.listed; input.node.metadata.labels[concat(\"\", [$t, \"ool\"])] != <text>]",
		"[$t | some $t in data.listed; some $v in input.node.metadata.labels; startswith($v, $t)]",
	}},
	// A reference may loop, fail or be undefined. Which side of an equality is evaluated first decides the result.
	"reference": {6, []string{
		"input.node.metadata.labels[_]", "input.pod.metadata.labels[_]", "data.steps[_]", "_size", "_ratio", "data.prices[input.pod.metadata.labels.team]",
		"data.listed[_]", "data.windows[_].node", "data.windows[_].size", "input.neighbors[_].labels.team", "input.neighbors[_].priority",
		"input.neighbors[0].labels.app", "input.requested[_]", "_teams[_]", "_by_team[<text>]", "_by_team[_]", "_pair[_]", "_named[_]",
		"data.mixed[input.node.metadata.name]", "data.sizes[<text>]", "data.numbered[<key>]", "data.steps[<key>]", "_either(<num>)", "<nums>",
	}},
	"joined": {2, []string{
		"[$i | data.listed[$i] == <reference>]", "[$k | <reference> == input.node.metadata.labels[$k]]",
		"[[$i, $k] | data.listed[$i] == input.node.metadata.labels[$k]]", "[[$i, $k] | input.pod.metadata.labels[$k] = data.listed[$i]]",
		"[[$i, $j] | input.neighbors[$i].labels.team == input.neighbors[$j].labels.team]", "[$i | <reference> == data.windows[$i].size]",
		"[[$i, $r] | input.requested[$r] == data.steps[$i]]", "[[$i, $r] | data.steps[$i] < input.requested[$r]]",
		"[[$x, $y] | [$x, <reference>] = [<reference>, $y]]", "[$x | $x := <reference>; <reference> == $x]",
		"[$i | some $i, $w in data.windows; $w.size == <reference>; <reference>; $w.node == <reference>]",
		"[$i | some $i, $w in data.windows; <reference> == $w.node; $x := <reference>; $w.size == $x]",
	}},
	// OPA loops over a literal with computed keys as it is written.
	"literal": {4, []string{
		"{<text>, <text>}", "{<text>: 1, <text>: 1}", "_pair", "_named",
		"{<int>, <int>, 1}", "{<text>: <int>, \"a\": 3}", "_set_of(<text>, <text>)", "_same(<literal>)", "[<literal>][0]",
		`{"in": <literal>}.in`, "{[<text>], [<text>]}", "(<literal> | {1})", "[$x | $x := <literal>][0]", "{<reference>, <text>}",
	}},
	"looped": {2, []string{
		"[$x | some $x in <literal>]", "{$x | some $x in <literal>}",
		"[[$k, $v] | some $k, $v in <literal>]", "{$k: $v | some $k, $v in <literal>}", "_items(<literal>)",
		"[$x | $l := <literal>; $x := $l[_]]", "{$y | some $x in <literal>; $y := 6 / count($x)}", "[<literal>]",
	}},
	// OPA passes a key into the body of a multi-value rule, and may take "1" for 1 in data.
	"key":    {5, []string{`"1"`, "1", `"a"`, "input.node.metadata.labels.size", "input.requested.cpu", "<text>", "<num>", "<mixed>"}},
	"wanted": {3, []string{"input.node.metadata.name", "<text>", "<mixed>", "<text>", "<num>", "[<text>]"}},
	"condition": {3, []string{
		"input.node.metadata.labels.pool", "input.counts.peers.has_domain", "_crowded",
		"<num> < <num>", "<num> <= <num>", "<num> == <num>", "<num> != <num>", "<int> > <int>", "<int> >= <int>", "not <num> > <num>",
		"<text> == <text>", "<text> != <text>", "<text> < <text>", "not <text> == <text>", "<text> in <texts>", "not <text> in <texts>",
		"<num> in <nums>", "<mixed> > <num>", "startswith(<text>, <text>)", "_small(<num>)", "not _small(<num>)", "not _crowded",
		"every $x in <nums> { $x >= <num> }", "every $n in input.neighbors { $n.priority > 0; <condition> }",
		"some $n in input.neighbors; $n.requests.cpu > <num>", "some $w in data.windows; $w.node == input.node.metadata.name",
		"[$a, $b] := [<num>, <num>]; $a < $b", "[$a, _] = sort(<nums>); $a > 0", "$b := <num> > <num>; $b == true", "_teams[<text>]",
		"(<num> < <num>) != (<text> == <text>)", "is_object({$n.labels.team: $n.name | some $n in input.neighbors; $n.priority < <int>})",
		"is_number(<mixed>)", "<condition>; <condition>", "time.now_ns() > <num>",
		"<reference> == <reference>", "<reference> = <reference>", "<reference> != <reference>", "not _size == _price", "not _price == _ratio",
		"<literal> == <literal>", "<text> in <literal>", "some $x in <literal>; 6 / count($x) > 1", "every $x in <literal> { 6 / count($x) > 1 }",
		"_indexes[<key>]", "not _indexes[<key>]", "_numbers[<key>] > 1", "_passed[<key>]", "_tiers[<text>]", "_pairs[[<key>, _]]",
		"<wide> < <wide>", "<wide> == <wide>", "<wide> >= <num>", `{"node": <wanted>, "size": <int>} in data.windows`,
		`{"node": <wanted>} in data.windows`, "[<text>, <int>] in [[\"a\", 1], [\"spot\", 3], [\"n1\", 1.0], [1, 0], \"a\"]",
		`$s := {["a", 1], ["spot", 3], ["b", 100]}; $s[[<text>, <int>]]`, "data.windows[<key>][<text>]",
		"regex.match(<text>, <text>)", `some $n in input.neighbors; regex.match(concat("", ["^", <text>]), $n.labels.team)`,
		"some $n in input.neighbors; object.subset($n.labels, {<text>: <wanted>})", "object.subset(<literal>, <literal>)",
		`some $n in input.neighbors; object.subset($n.labels, {"team": <text>})`,
		`some $n in input.neighbors; concat("", [<text>, $n.labels.team]) in {"aa", "spotb"}`,
		"<glued> == <text>", `"aa" != <glued>`, "<glued> in data.listed", "data.sizes[<glued>] > <int>", `{"aa", "spotb", "n1a"}[<glued>]`,
		"<own> in <theirs>", "_teams[<own>]", "<combined> != set()", "<nums> == []", `object.get({"aa": 1, "spotb": 2.0, "n1a": "x"}, <glued>, <edge>) > 1`,
		`glob.match(concat("", [<own>, "*"]), [], <text>)`,
		"count(<combined>) > 1", "<text> in <combined>", "<combined> == <texts>", "some $x in <combined>; $x > <text>", "<int> in <extended>",
		"every $t in data.listed { not startswith(<text>, $t) }", "some $t in data.listed; endswith(<text>, $t); <condition>",
	}},
}

// helpers is what the forms call. Each policy fills the holes anew.
const helpers = `
_pick(a, b) := a if { a > <num> } else := b if { b < <num> }

default _step(_) := 0

_step(x) := 1 if { x > 0; x <= 1 }

_step(x) := x * 2 if x > 1

_either(x) := x if x >= 1

_either(x) := 1 if x <= 100

_small(x) if x < input.params.limit

_small(x) if { some step in data.steps; x == step }

_tier(x) := "a" if { x > 1000 } else := "spot" if { x > 1 } else := input.node.metadata.name

_held := sum([n.requests.cpu | some n in input.neighbors; n.labels.team == input.pod.metadata.labels.team])

_offered := object.get(input, "allocatable", {})

_free := input.allocatable.cpu - input.requested.cpu

default _price := 0.25

_price := data.prices[input.node.metadata.labels.pool]

_busiest := max([load | some load in data.load])

_teams contains n.labels.team if some n in input.neighbors

_by_team[n.labels.team] := n.priority if some n in input.neighbors

_windows_of(windows, node) := [w | some w in windows; w.node == node]

_crowded if count([n | some n in input.neighbors; n.priority > 0]) > 1

_size := to_number(input.node.metadata.labels.size)

_ratio := input.requests.cpu / input.requested.cpu

_pair := {<text>, <text>}

_named := {<text>: 1, <text>: 1}

_set_of(a, b) := {b, a}

_same(x) := x

_items(collection) := [x | some x in collection]

_indexes contains i if data.steps[i]

_numbers[k] := v if some k, v in data.numbered

_passed contains i if _indexes[i]

_pairs contains [i, step] if some i, step in data.steps

_tiers contains _tier(n.requests.cpu) if some n in input.neighbors
`

var hole, variable = regexp.MustCompile(`<[a-z]+>`), regexp.MustCompile(`\$[a-z]`)

type expander struct {
	*rand.Rand
	forms int
}

func (e *expander) expand(text string, depth int) string {
	e.forms++
	serial := e.forms
	text = variable.ReplaceAllStringFunc(text, func(name string) string { return fmt.Sprint(name[1:], serial) })
	return hole.ReplaceAllStringFunc(text, func(name string) string {
		s := sorts[strings.Trim(name, "<>")]
		if depth <= 0 {
			return e.expand(s.forms[e.IntN(s.leaves)], 0)
		}
		return e.expand(s.forms[e.IntN(len(s.forms))], depth-1-e.IntN(2))
	})
}

// OrdinaryParams and OrdinaryData are what Ordinary's policies read, as YAML. Data knows the nodes n0 to n5.
const (
	OrdinaryParams = `{limit: 3, ratio: 0.75, resource: memory, resources: [cpu, memory], mixed: [2, two]}`
	OrdinaryData   = `
load: {n0: 0.5, n1: 0.125, n2: 1, n3: 0.7, n4: 0}
mixed: {n0: 1, n1: "1", n2: null, n3: [1], n4: 2.5}
prices: {a: 0.34, spot: 2}
numbered: {"1": 10, "3": 30}
steps: [0, 0.5, 100, 250]
listed: [a, b, c, d, e, f, g, h, i, j, k, l, m, n1, n3, o, p, spot]
windows: [{node: n1, size: 2}, {node: n2, size: 1, over: true}, {node: n1, size: 0.5}, {node: a, size: 3}, {node: b, size: 0}, {node: c},
  {node: d}, {node: e}, {node: f}, {node: g}, {node: h}, {node: i}, {node: j}, {node: k}, {node: l}, {node: m}, {node: n5, size: 100},
  {node: n4}, {node: 1, size: 1}, {node: "1", size: 4}, {node: null, size: 5}, {node: [a], size: 6}, {size: 7}, spot]
sizes: {a: 1, b: 2, c: 3, d: 4, e: 5, f: 6, g: 7, h: 8, i: 9, j: 10, k: 11, l: 12, m: 13, n0: 14, n1: 15, n3: 16, spot: 17}
`
)

// Ordinary returns a policy in the styles that users write: arithmetic on the pod's and the node's amounts, functions,
// else and default, and loops over neighbors and data. Its numbers overflow, divide by zero and fall on boundaries.
func Ordinary(r *rand.Rand, name string) string {
	e := &expander{Rand: r}
	rules := []string{
		"deny contains <text> if { <condition> }",
		"deny contains json.marshal([<num>, <nums>])", // shows every digit
		`deny contains "no" if { <condition> }`,
		"deny contains json.marshal(<found>)",
		"deny contains json.marshal(<joined>)",
		"deny contains json.marshal(<looped>)",
	}[r.IntN(6)]
	rules += "\n\n" + []string{
		"score := <num>", "score := <int>", "score := <num> if { <condition> } else := <num>",
		"default score := 1\n\nscore := <num> if { <condition> }", "score := <int> if { <condition> }\n\nscore := <int> if { <condition> }",
	}[r.IntN(5)]
	return fmt.Sprintf("# METADATA\n# custom:\n#   normalize: range\n#   params: %s\npackage scheduler.%s\n\n"+
		"counts.peers := {\"selector\": {}, \"topology_key\": \"pool\"}\n\n%s\n%s",
		OrdinaryParams, name, e.expand(rules, 1+r.IntN(4)), e.expand(helpers, 0))
}
