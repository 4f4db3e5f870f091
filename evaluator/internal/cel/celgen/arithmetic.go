package celgen

import (
	"fmt"
	"math/rand/v2"
	"regexp"
)

// grammar says what <int>, <double> and the like may become. The first entries of each list end the recursion.
type grammar map[string]struct {
	leaves int
	forms  []string
}

// Some forms are mistakes that only show at run time, and some hand numbers to functions that are not arithmetic.
var arithmetic = grammar{
	"key":    {4, []string{"'cpu'", "'memory'", "'gpu'", "params.resource", "(<bool> ? 'cpu' : 'gpu')"}},
	"amount": {2, []string{"allocatable", "requested", "(<bool> ? allocatable : requested)", "[requested, requests][<int> % 2]"}},
	"int": {10, []string{
		"allocatable.cpu", "requested['cpu']", "requested.memory", "allocatable[?<key>].orValue(0)", "requests.cpu", "0", "7", "-1", "100", "0x7fffffffffffffff",
		"<amount>[<key>]", "<amount>[?<key>].orValue(<int>)", "<amount>.?gpu.optMap(g, g + <int>).orValue(1)",
		"(<int> + <int>)", "(<int> - <int>)", "(<int> * <int>)", "(<int> / <int>)", "(<int> % <int>)", "-(<int>)", "(<int> + <int>)", "(<int> - <int>)",
		"(<bool> ? <int> : <int>)", "int(<double>)", "int(<int>)", "math.abs(<int>)", "math.least(<int>, <int>)", "math.greatest(<int>, <int>, <int>)",
		"<ints>.sum()", "<ints>.min()", "<ints>.max()", "size(<ints>)", "<ints>[<int> % 2]", "<ints>[?<int>].orValue(3)", "cel.bind(b, <int>, b + b)",
		"{'a': <int>}.a", "{<int>: 1}[?0].orValue(2)", "int(string(<int>))", "math.sign(<int>)", "math.bitAnd(<int>, 12)", "int(uint(<int>))",
		"optional.of(dyn(<double>)).orValue(1)", "optional.ofNonZeroValue(<int>).orValue(5)", "dyn(<int> + 0).?x.orValue(4)", "[1, 2].transformMap(i, v, v * <int>)[1]",
		"size(<text>)", "<quantity>.compareTo(<quantity>)", "(<time> - <time>).getSeconds()", "<text>.indexOf(<text>)",
		"int(<quantity>.asApproximateFloat())", "(<quantity>.isInteger() ? 1 : 0)", "(<quantity>.isGreaterThan(<quantity>) ? 1 : 0)",
		"<quantity>.asInteger()", "<span>.getHours()", "<span>.getMinutes()", "<span>.getMilliseconds()", "<time>.getHours()", "int(<time>)",
	}},
	"quantity": {4, []string{
		"quantity(string(requested.memory))", "quantity('2k')", "quantity(string(allocatable.cpu) + 'M')", "quantity('1.5Gi')", "<quantity>.add(<quantity>)", "<quantity>.sub(<int>)",
		"quantity(string(<int>))", "<quantity>.sub(<quantity>)", "quantity(string(requested.cpu) + '.5Ki')",
	}},
	"time": {3, []string{
		"timestamp(requested.cpu)", "timestamp(2000)", "timestamp('2030-01-01T00:00:00.5+02:00')", "(<time> + <span>)", "(<time> - <span>)", "(<span> + <time>)",
	}},
	"span": {3, []string{
		"duration(string(allocatable.cpu) + 's')", "duration(string(requested.memory) + 'ns')", "duration('-90m')",
		"duration(string(<int>) + 's')", "(<time> - <time>)", "(<span> + <span>)", "(<span> - <span>)", "(dyn(<span>) - dyn(<time>))",
	}},
	"text": {2, []string{"string(allocatable.cpu)", "'1'", "'%d of %s'.format([<int>, <text>])", "(<text> + <text>)"}},
	"double": {7, []string{
		"double(allocatable.cpu)", "double(requested.memory)", "0.0", "-0.0", "2.5", "1e308", "params.ratio",
		"double(<int>)", "(<double> + <double>)", "(<double> - <double>)", "(<double> * <double>)", "(<double> / <double>)", "-(<double>)", "double(<double>)",
		"(<bool> ? <double> : <double>)", "math.abs(<double>)", "math.round(<double>)", "math.floor(<double>)", "math.ceil(<double>)", "math.trunc(<double>)",
		"math.sqrt(<double>)", "math.sqrt(<int>)", "math.log(<double>)", "math.least(<double>, <double>)", "math.greatest([<double>, <double>])",
		"[<double>, <double>].sum()", "[<double>, <double>].min()", "<ints>.map(n, double(n) / 3.0).sum()", "(1.0 / math.least(<double>, 0.0) < 0.0 ? 1.0 : 2.0)",
		"double(math.greatest(<int>, <double>))", "double(dyn(<int>) + dyn(<double>))", "double(dyn([<int>, <double>]).sum())",
	}},
	"ints": {1, []string{
		"['cpu', 'memory'].map(k, requested[k])", "[<int>, <int>]", "(<ints> + [<int>])", "<ints>.filter(n, n > <int>)", "<ints>.map(n, n - <int>)",
		"params.resources.map(k, k in <amount>, <amount>[k])", "<ints>.transformList(i, n, n * i)", "<ints>.sort()", "[?<amount>[?<key>], <int>]", "<ints>.distinct()",
		"allocatable.map(k, allocatable[k] + requests.cpu)", "<amount>.transformList(k, v, v - requests[?k].orValue(<int>))",
	}},
	"bool": {3, []string{
		"has(allocatable.gpu)", "requested.cpu > 2", "allocatable.cpu == requested.cpu",
		"(<key> in <amount>)", "(<int> < <int>)", "(<int> <= <int>)", "(<int> != <int>)", "(<double> > <double>)", "(<double> >= <double>)", "(<double> == <double>)",
		"(<int> < <double>)", "(<double> <= <int>)", "(dyn(<int>) == <double>)", "(<bool> && <bool>)", "(<bool> || <bool>)", "!(<bool>)",
		"<ints>.exists(n, 100 / n > <int>)", "<ints>.all(n, n >= 0)", "(<int> in <ints>)", "(<ints> == <ints>)", "(<amount>[?<key>] == optional.of(<int>))",
		"math.isInf(<double>)", "(type(<int>) == int)", "(dyn(<int>) == 'a')",
		"<quantity>.isLessThan(<quantity>)", "(<quantity> == <quantity>)", "(<time> < <time>)", "<text>.startsWith(<text>)",
		"(<span> >= <span>)", "(<time> == <time>)", "(dyn(<time>) != <span>)", "(string(<time>) < <text>)",
		"(<text> < <text>)", "(<amount> == <amount>)", "(size(<amount>) > 2)",
	}},
}

var sortName = regexp.MustCompile(`<[a-z]+>`)

// Arithmetic returns an expression of the sort int, double or bool over the nodes' amounts. It
// needs the params resource (a string), resources (a list of them) and ratio (a double).
func Arithmetic(r *rand.Rand, sort string, depth int) string {
	return arithmetic.expand(r, sort, depth)
}

func (g grammar) expand(r *rand.Rand, sort string, depth int) string {
	forms := g[sort].forms
	if depth <= 0 {
		forms = forms[:g[sort].leaves]
	}
	return sortName.ReplaceAllStringFunc(forms[r.IntN(len(forms))], func(inner string) string {
		return g.expand(r, inner[1:len(inner)-1], depth-1)
	})
}

// ArithmeticPolicy returns a policy whose deny and score are Arithmetic. They also read
// computed keys, but only once the cluster has changed enough.
func ArithmeticPolicy(r *rand.Rand, name string) string {
	late := func() string {
		return fmt.Sprintf("counts.peers.total > %d && node.metadata.labels[?params.label].orValue('') == 'a'", r.IntN(4))
	}
	return fmt.Sprintf(`%s:
  normalize: range
  params: {resource: memory, resources: [cpu, pods], ratio: 0.75, label: zone}
  counts: {peers: "{'selector': {}}"}
  deny: [{when: %q, message: no room}]
  score: %q
`, name, Arithmetic(r, "bool", r.IntN(3))+[]string{" && ", " || "}[r.IntN(2)]+late(),
		fmt.Sprintf("%s ? 3 : int(%s)", late(), Arithmetic(r, []string{"int", "double"}[r.IntN(2)], 1+r.IntN(3))))
}
