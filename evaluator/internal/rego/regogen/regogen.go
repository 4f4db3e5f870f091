// Package regogen writes random Rego policies for property tests.
package regogen

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// What the policies look for. Inputs built from these values make rules fire.
var (
	NodeLabels = map[string][]string{
		"zone": {"a", "b", "c"}, "disk": {"ssd", "hdd"}, "pool": {"spot", "a"}, "kubernetes.io/hostname": {"n0", "n1", "n2"},
	}
	// PodLabels has "key", whose value names a node label.
	PodLabels = map[string][]string{"app": {"a", "b", "web"}, "tier": {"db", "web"}, "key": nodeKeys}
	TaintKeys = []string{"a", "b", "gpu"}
	// CountNames are the questions that a counts rule asks.
	CountNames = []string{"peers", "load"}

	nodeKeys = []string{"zone", "disk", "pool", "kubernetes.io/hostname"}
)

// Policy returns a module of the package scheduler.<name>. It compiles, reads
// only paths that exist, and scores from 0 to 100. A few rules fail on some inputs.
func Policy(r *rand.Rand, name string) string {
	g := &generator{Rand: r}
	if g.IntN(4) == 0 {
		g.rule("applies if {\n%s\n}", g.podCondition())
	}
	if g.counts = g.IntN(3) == 0; g.counts {
		g.rule(`counts := {"peers": %s, "load": %s}`, g.question(), g.question())
	}
	denials := g.IntN(3)
	for i := range denials {
		message := g.one(fixed(`"reason %d"`, i), func() string { return fmt.Sprintf(`sprintf("had %%v", [%s])`, g.label()) })
		g.rule("deny contains %s if {\n%s\n}", message, g.conditions(2))
	}
	if denials == 0 || g.IntN(2) == 0 {
		g.score()
	}
	return "package scheduler." + name + "\n\nimport input.node as machine\nimport input.pod.metadata as meta\n\n" + strings.Join(g.rules, "\n\n") + "\n"
}

type generator struct {
	*rand.Rand
	rules  []string
	serial int
	counts bool
	param  string // the variable that holds the node, inside a function
}

func (g *generator) rule(format string, args ...any) {
	g.rules = append(g.rules, fmt.Sprintf(format, args...))
}

func (g *generator) name(prefix string) string {
	g.serial++
	return fmt.Sprint(prefix, g.serial)
}

// define adds rules under a new name, which stands for @ in the text.
func (g *generator) define(text string) string {
	name := g.name("h")
	g.rules = append(g.rules, strings.ReplaceAll(text, "@", name))
	return name
}

func (g *generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g *generator) one(options ...func() string) string { return options[g.IntN(len(options))]() }

func fixed(format string, args ...any) func() string {
	return func() string { return fmt.Sprintf(format, args...) }
}

// expand fills in a template. Each <word> becomes a random term of that sort,
// and $x, $y and $z become new variables.
func (g *generator) expand(templates ...string) string {
	text := strings.NewReplacer("$x", g.name("x"), "$y", g.name("y"), "$z", g.name("z")).Replace(g.pick(templates...))
	for _, sort := range []struct {
		word string
		make func() string
	}{
		{"<node>", g.node}, {"<labels>", g.labels}, {"<label>", g.label}, {"<key>", g.key}, {"<amount>", g.amount},
		{"<value>", func() string { return g.quoted(NodeLabels[g.pick(nodeKeys...)]...) }},
		{"<name>", func() string { return g.quoted(nodeKeys...) }},
		{"<app>", func() string { return g.quoted(PodLabels["app"]...) }},
		{"<taint>", func() string { return g.quoted(TaintKeys...) }},
		{"<resource>", func() string { return g.quoted("cpu", "memory", "pods") }},
		{"<n>", func() string { return fmt.Sprint(g.IntN(4)) }},
		{"<same>", func() string { return g.define("@(v) := v") }},
		{"<get>", func() string {
			return g.define(g.pick("@(m, k) := m[k]", `@(m, k) := object.get(m, k, "")`, "default @(_, _) := \"\"\n\n@(m, k) := m[k]"))
		}},
	} {
		for strings.Contains(text, sort.word) {
			text = strings.Replace(text, sort.word, sort.make(), 1)
		}
	}
	return text
}

func (g *generator) quoted(options ...string) string { return `"` + g.pick(options...) + `"` }

func (g *generator) node() string {
	if g.param != "" {
		return g.param
	}
	if g.IntN(6) == 0 {
		return g.define("@ := input.node")
	}
	return g.expand("input.node", "input.node", "machine", "<same>(input.node)", "[input.node, 1][0]", `{"n": machine}.n`, `object.get(input, "node", {})`)
}

func (g *generator) labels() string {
	switch g.IntN(8) {
	case 0:
		return g.define("@(n) := n.metadata.labels") + "(" + g.node() + ")"
	case 1:
		return g.define("@(n) := n.metadata.labels if meta.labels.tier\nelse := meta.labels") + "(" + g.node() + ")"
	case 2:
		return g.define("default @ := {\"zone\": \"a\"}\n\n@ := machine.metadata.labels if meta.labels.app")
	}
	return g.expand("<node>.metadata.labels", "input.node.metadata.labels", `object.get(<node>, ["metadata", "labels"], {})`)
}

func (g *generator) key() string {
	if g.IntN(8) == 0 {
		return g.define(g.expand("default @ := <name>\n\n@ := <name> if machine.metadata.labels.disk", "@ := <name>"))
	}
	return g.expand("<name>", "meta.labels.key", "input.pod.metadata.labels.key", `object.get(meta.labels, "key", <name>)`, "lower(<name>)")
}

func (g *generator) label() string {
	return g.expand("<labels>[<key>]", "<labels>[<key>]", `object.get(<labels>, <key>, "")`, "<get>(<labels>, <key>)",
		`object.get(<node>, ["metadata", "labels", <key>], "")`, `object.get(<labels>, <same>([<key>]), "")`,
		`<node>.metadata[lower("labels")][<key>]`)
}

// amount returns a whole number that is not negative.
func (g *generator) amount() string {
	if g.counts && g.IntN(2) == 0 {
		return "input.counts." + g.pick(CountNames...) + "." + g.pick("here", "here", "total", "min", "domains", "nodes", "on_node")
	}
	return g.expand(
		"input.requested[<resource>]", "input.allocatable[<resource>]", "input.requests.cpu", "count(input.neighbors)",
		"<same>(input.requested)[lower(<resource>)]", "count(<labels>)", `count(object.get(<node>.spec, "taints", []))`,
		"count([$x | some $x in input.neighbors; $x.labels.app == meta.labels.app])",
		"count({$x.labels | some $x in input.neighbors})",
		"sum([$x.requests[lower(<resource>)] | some $x in input.neighbors])",
		"count([$x | some $x in [<name>, <name>]; <labels>[$x]])",
		"count({$x: $y | some $x, $y in <labels>; $y != <value>})",
	)
}

func (g *generator) podCondition() string {
	return g.expand("meta.labels.app != <app>", "meta.labels.key", `not input.pod.metadata.labels.tier == "db"`,
		"input.requests.cpu >= 100", "count(meta.labels) > 1", "some $x in meta.labels\n$x == <app>")
}

func (g *generator) condition() string {
	return g.expand(
		"<label> == <value>", "<label> != <value>", "not <label> == <value>", "<label> in {<value>, <value>}", "<label> == meta.labels.app",
		"input.node.metadata.labels[<key>] == <value>", "<labels>[<key>]", "not <labels>[<key>]", "<value> in <labels>",
		"$x := <labels>\n$y := <key>\n$x[$y] == <value>",
		"$x := <key>\ncount([$y | $y := input.node.metadata.labels[$x]; $y != <value>]) > 0",
		"[$x, $y] := [<labels>, <key>]\n$x[$y] != <value>",
		"{\"l\": $x} := <same>({\"l\": <labels>})\n$x[<key>] != <value>",
		"some $x, $y in <labels>\n$y == <value>\n$x != <key>",
		"some $x\n<labels>[$x] == <value>\n$x == <key>",
		"<key> in object.keys(<labels>)", `<labels> != {"zone": "a"}`,
		"every $x in [<key>, <key>] { <labels>[$x] != <value> }",
		"every $x, $y in <labels> { $y != <value>; $x != \"\" }",
		"walk(<node>.spec, [_, $x])\n$x == <taint>",
		"walk(<labels>, [[$x], $y])\n$x == <key>\n$y != <value>",
		"some $x in <node>.spec.taints\n$x.key == <taint>", "<node>.spec.taints[0].effect == \"NoSchedule\"",
		"[$x] := <node>.spec.taints\n$x.key != <taint>", "<node>.spec.taints",
		"every $x in <node>.spec.taints { $x.key != <taint> }",
		"some $x in input.neighbors\n$x.labels[lower(\"app\")] == meta.labels.app",
		"every $x in input.neighbors { $x.labels.tier != \"db\" }",
		"$x := [$y | some $y in input.neighbors; $y.labels.app]\n$x[0].labels.app == <app>",
		"$x := count(input.neighbors) - 1\ninput.neighbors[$x].labels.app != <app>",
		"some $x, $y in input.requests\n$y + <same>(input.requested)[$x] > <same>(input.allocatable)[$x]",
		"$x := lower(<resource>)\n[$y, $z] := [<same>(input.requested), <same>(input.allocatable)]\n$y[$x] * 2 < $z[$x]",
		"<amount> > <n>", "<amount> <= <amount>", "<amount> % 2 == 0",
	)
}

// conditions returns the lines of a body, nested up to depth rules deep.
func (g *generator) conditions(depth int) string {
	if depth == 0 {
		return g.condition()
	}
	inner := func() string { return g.conditions(depth - 1) }
	helper := func(param, head string) string {
		outer := g.param
		g.param = param
		defer func() { g.param = outer }()
		text := head + " if {\n" + inner() + "\n}"
		if g.IntN(3) == 0 {
			text += "\n\n" + head + " if {\n" + inner() + "\n}"
		}
		return g.define(text)
	}
	return g.one(g.condition, g.condition, g.condition,
		func() string { return g.podCondition() + "\n" + inner() },
		func() string { return inner() + "\n" + inner() },
		func() string { return g.pick("", "not ") + helper("", "@") },
		func() string { return g.pick("", "not ") + helper("n", "@(n)") + "(" + g.node() + ")" },
		func() string { return "count(" + helper("", "@ contains 1") + ") > 0" },
		func() string { return helper("", "@") + g.modifier() },
		g.mocked,
		func() string {
			if g.IntN(4) > 0 {
				return g.condition()
			}
			// These fail where they find two different values.
			return g.define(g.pick("@ := n.labels if some n in input.neighbors", "@ := machine.metadata.labels\n\n@ := meta.labels if meta.labels.tier")) + ".app"
		},
	)
}

func (g *generator) modifier() string {
	return g.expand(
		" with input.pod.metadata.labels.key as <name>", " with input.node.metadata.labels.zone as <value>",
		" with input.node.metadata.labels as meta.labels", " with input.requested as input.allocatable",
		" with input.pod.metadata.labels as input.node.metadata.labels", " with lower as <name>", " with count as <n>",
	)
}

// mocked replaces a function or a rule by one that reads something else.
func (g *generator) mocked() string {
	if g.IntN(2) == 0 {
		key := g.define(g.expand("@ := <name>"))
		return g.define(g.expand("@ if machine.metadata.labels["+key+"] != <value>")) + " with " + key + g.expand(" as <name>")
	}
	stock, standIn := g.define("@(n) := n.metadata.labels.zone"), g.define("@(n) := n.metadata.labels[meta.labels.key]")
	return g.define(g.expand("@ if "+stock+"(machine) != <value>")) + " with " + stock + " as " + standIn
}

func (g *generator) score() {
	number := func() string { return g.expand("<amount> % 101", "min([<amount>, 100])", "<n> * 33") }
	switch g.IntN(4) {
	case 0:
		g.rule("score := %s", number())
	case 1:
		g.rule("default score := 7\n\nscore := %s if {\n%s\n}", number(), g.conditions(1))
	case 2:
		g.rule("score := %s if {\n%s\n} else := %s", number(), g.conditions(1), number())
	default:
		g.rule("score := %s if {\n%s\n}", number(), g.conditions(2))
	}
}

func (g *generator) question() string {
	selector := g.expand(`{}`, `{"app": <app>}`, `{"matchLabels": {"app": object.get(meta.labels, "app", "a")}}`)
	return `{"selector": ` + selector + g.expand("", `, "topology_key": <name>`, `, "topology_key": object.get(meta.labels, "key", "zone")`) +
		g.pick("", "", `, "sum": "cpu"`, `, "node_selector": {"disk": "ssd"}`, `, "honor_taints": true`) + "}"
}
