// Package celgen writes random CEL policies for property tests.
//
// They read the node labels zone, disk, pool and kubernetes.io/hostname, taints,
// requested, allocatable and neighbors; the pod labels app, tier and key (whose
// value names a node label) and requests; and answers to their own counts. They
// compare text with a, b, c, ssd, spot, web and db. All compile, and a few fail on some inputs.
package celgen

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// forms is the grammar. <x> stands for a random form of x, and $ for a fresh
// name. The first forms of each symbol, up to the "", end the recursion.
var forms = map[string][]string{
	"word":     {"'a'", "'b'", "'c'", "'ssd'", "'spot'", "'web'", "'db'", "''"},
	"label":    {"'zone'", "'disk'", "'pool'", "'kubernetes.io/hostname'"},
	"field":    {"zone", "disk", "pool", "app"},
	"podLabel": {"'app'", "'tier'"},
	"resource": {"'cpu'", "'memory'", "'pods'"},
	"compare":  {"<", "<=", "==", "!=", ">"},
	"podText":  {"pod.metadata.labels[?<podLabel>].orValue('')", "pod.metadata.?labels.app.orValue(<word>)"},
	"podBool": {
		"<podText> != <word>", "has(pod.metadata.labels.tier)", "requests[?<resource>].orValue(0) > 0", "",
		"(<podBool> || <podBool>)", "!(<podText> in [<word>, <word>])",
	},
	"question": {
		"{'selector': {'app': <podText>}, 'topology_key': <label>}", "{'selector': {}}",
		"{'selector': {'matchLabels': {'tier': <word>}}, 'topology_key': <key>, 'honor_taints': true}",
		"{'selector': {}, 'sum': 'cpu', 'topology_key': <label>}",
	},
	"key": {
		"<label>", "pod.metadata.labels[?'key'].orValue('zone')", "",
		"(<bool> ? <label> : <label>)", "node.metadata.labels[?'pool'].orValue('disk')",
	},
	"labels": {
		"node.metadata.labels", "node.metadata.labels", "pod.metadata.labels", "",
		"(<bool> ? <labels> : <labels>)", "[<labels>, <labels>][<int> % 2]", "{'m': <labels>}.m", "dyn(node).metadata.labels",
		"node.?metadata.labels.orValue({})", "<neighbors>[?0].labels.orValue(<labels>)", "cel.bind($, node.metadata, $.labels)",
		"<labels>.transformMap($, v, $ != <key>, v)", "optional.of(node).optMap($, $.metadata.labels).value()",
	},
	"amounts": {
		"requested", "allocatable", "requests", "",
		"(<bool> ? <amounts> : <amounts>)", "<neighbors>[?0].requests.or(optional.of(<amounts>)).value()",
	},
	"neighbors": {
		"neighbors", "",
		"<neighbors>.filter($, $.labels[?<podLabel>].orValue('') == <text>)", "(<neighbors> + neighbors)",
		"<neighbors>.sortBy($, -$.priority)", "[?neighbors[?1]]",
	},
	"text": {
		"<word>", "<podText>", "node.metadata.labels[?<key>].orValue('')", "",
		"<labels>[?<key>].orValue(<word>)", "<labels>.?<field>.orValue(<word>)", "(<text> + <text>)", "(<bool> ? <text> : <text>)",
		"<labels>[?<key>].optMap($, $.upperAscii()).orValue('')", "node.spec.taints.map($, $.key).join(',')",
		"<labels>.map($, $)[?0].orValue('')", "cel.bind($, <key>, $ in node.metadata.labels ? node.metadata.labels[$] : '')",
	},
	"int": { // never negative, and far from overflow
		"1", "7", "requested[?<resource>].orValue(0) % 9973", "",
		"(<amounts>[?<resource>].orValue(0) % 9973)", "size(<labels>)", "size(<neighbors>)", "size(node.spec.taints)", "size(<text>)",
		"(<int> + <int>)", "(<bool> ? <int> : <int>)", "math.greatest(<int>, <int>)",
		"<neighbors>.map($, $.requests[?<resource>].orValue(0) % 9973).sum()",
		"requests.transformList($, v, (allocatable[?$].orValue(0) / (v + 1)) % 9973).sum()",
	},
	"bool": {
		"<podBool>", "<key> in node.metadata.labels", "has(node.spec.taints)", "<text> == <word>", "",
		"<int> <compare> <int>", "<text> == <text>", "has(<labels>.<field>)", "<key> in <labels>", "<labels>[?<key>].hasValue()",
		"(<bool> && <bool>)", "(<bool> || <bool>)", "!(<bool>)", "<labels> == <labels>", "<text>.matches('^[as]')",
		"node.spec.taints.exists($, $.effect == 'NoSchedule' && $.value != <text>)", "<labels>.exists($, v, v == <text>)",
		"<neighbors>.exists($, $.labels[?<key>] == pod.metadata.labels[?'app'])",
		"requests.exists($, requests[$] > allocatable[?$].orValue(0) - requested[?$].orValue(0))",
		"(<bool> || node.metadata.labels[<key>] == <word>)",
	},
}

const maxDepth = 3

var placeholder = regexp.MustCompile(`<[a-zA-Z]+>`)

type generator struct {
	r     *rand.Rand
	names int
	extra map[string][]string // forms that use the variables and counts declared so far
}

// Policy returns a whole *.cel.yaml file that holds one policy. Its scores are 0 to 100, or null.
func Policy(r *rand.Rand, name string) string {
	g := &generator{r: r, extra: map[string][]string{}}
	var b strings.Builder
	fmt.Fprintf(&b, "%s:\n", name)
	if r.IntN(3) == 0 {
		fmt.Fprintf(&b, "  applies: %q\n", g.expand("<podBool>", 1))
	}
	if r.IntN(3) == 0 {
		fmt.Fprintf(&b, "  counts:\n    peers: %q\n", g.expand("<question>", 0))
		for _, member := range []string{"here", "on_node", "total", "min", "domains"} {
			g.extra["int"] = append(g.extra["int"], "(counts.peers."+member+" % 9973)")
		}
		g.extra["bool"] = []string{"counts.peers.has_domain", "counts.peers.here > counts.peers.min"}
	}
	b.WriteString("  variables:\n")
	for i := range r.IntN(4) {
		symbol := g.pick([]string{"labels", "amounts", "neighbors", "text", "int", "bool"})
		fmt.Fprintf(&b, "  - {name: v%d, expression: %q}\n", i, g.expand("<"+symbol+">", maxDepth-1))
		g.extra[symbol] = append(g.extra[symbol], fmt.Sprintf("variables.v%d", i))
	}
	denials := r.IntN(3)
	b.WriteString("  deny:\n")
	for i := range denials {
		message := fmt.Sprintf("message: %s refused %d", name, i)
		if r.IntN(3) == 0 {
			message = fmt.Sprintf("messageExpression: %q", g.expand("'refused ' + <text>", 1))
		}
		fmt.Fprintf(&b, "  - when: %q\n    %s\n", g.expand("<bool>", maxDepth), message)
	}
	if denials == 0 || r.IntN(2) == 0 {
		score := g.pick([]string{"(<int>) % 101", "<bool> ? (<int>) % 101 : null"})
		fmt.Fprintf(&b, "  score: %q\n", g.expand(score, maxDepth))
	}
	return b.String()
}

func (g *generator) pick(choices []string) string { return choices[g.r.IntN(len(choices))] }

func (g *generator) expand(form string, depth int) string {
	g.names++
	form = strings.ReplaceAll(form, "$", fmt.Sprint("x", g.names))
	return placeholder.ReplaceAllStringFunc(form, func(match string) string {
		symbol := strings.Trim(match, "<>")
		if extra := g.extra[symbol]; len(extra) > 0 && g.r.IntN(3) == 0 {
			return g.pick(extra)
		}
		var choices []string
		for _, choice := range forms[symbol] {
			if choice != "" {
				choices = append(choices, choice)
			} else if depth <= 0 {
				break
			}
		}
		expanded := g.expand(g.pick(choices), depth-1)
		if symbol == "bool" || symbol == "int" {
			return "(" + expanded + ")"
		}
		return expanded
	})
}
