package evaluator

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// There are enough distinct nodes for the rules to run on columns.
func TestScoresKeepTheirFractionUntilNormalised(t *testing.T) {
	const nodes = 101
	var cluster []runtime.Object
	for i := range nodes {
		cluster = append(cluster, ct.Node(fmt.Sprintf("n%03d", i), fmt.Sprint("n=", i)))
	}
	for _, unit := range []string{"0.0042", "0.000000001", "1.0", "68719476736.5"} {
		for name, text := range map[string]string{
			"p.rego": "package scheduler.p\nscore := (to_number(input.node.metadata.labels.n) * " + unit +
				") * (input.requests.cpu / 1000)",
			"p.cel.yaml": "p:\n  score: double(node.metadata.labels.n) * " + unit + " * (double(requests.cpu) / 1000.0)",
		} {
			for how, best := range map[string]string{
				"max": "n100", "range": "n100", "max_reversed": "n000", "range_reversed": "n000", "spread": "n000",
			} {
				set := setOf(t, load(t, source(name, text, "settings.yaml", "settings: {p: {normalize: "+how+"}}")))
				for _, plain := range []bool{false, true} {
					opts := patient
					opts.Plain = plain
					x := evaluatorOf(set, opts, cluster...).Explain(t.Context(), ct.Pod("pod", "", "cpu=1"))
					for _, node := range x.Nodes {
						half := node.Name == "n050" && (node.Total < 49 || node.Total > 51)
						if half || node.Name == best && node.Total != 100 {
							t.Errorf("%s, in units of %s, by %s (plain: %v): %s gets %d", name, unit, how, plain, node.Name, node.Total)
						}
					}
				}
			}
		}
	}
}

func TestCostsAndRanksKeepTheirFraction(t *testing.T) {
	set := setWith(t, "eviction_cost := to_number(input.victim.labels.cost) / 10\nqueue_rank := 0.25", "")
	e := evaluatorOf(set, patient, fullNode()...)
	pod := ct.WithPriority(1, ct.Pod("pod", "", "cpu=2"))
	p := e.Decide(t.Context(), pod).Preemption
	if p == nil || names(p.Victims) != "a b" || !strings.Contains(fmt.Sprint(p.Causes), "was 0.1") {
		t.Errorf("the preemption is %+v", p)
	}
	if ranking, errs := e.Ranking(t.Context(), pod); ranking.Rank() != 0.25 {
		t.Errorf("the rank is %v, %v", ranking.Rank(), errs)
	}
}

func TestAReplacementInheritsPreempt(t *testing.T) {
	const rule = "package scheduler.resources\ndeny contains \"full\" if count(input.neighbors) > 3"
	const never = "# METADATA\n# custom: {preempt: false}\n" + rule
	for name, c := range map[string]struct {
		layers []string
		evicts bool
	}{
		"of a shipped policy":        {[]string{rule}, true},
		"through a second one":       {[]string{rule, rule}, true},
		"unless it sets its own":     {[]string{never}, false},
		"from the one that it hides": {[]string{never, rule}, false},
	} {
		bundles := []*Bundle{builtin(t)}
		for _, text := range c.layers {
			bundles = append(bundles, load(t, source("p.rego", text)))
		}
		e := evaluatorOf(setOf(t, bundles...), patient, fullNode()...)
		if d := e.Decide(t.Context(), ct.WithPriority(1, ct.Pod("pod", "", ""))); (d.Preemption != nil) != c.evicts {
			t.Errorf("%s: the preemption is %+v", name, d.Preemption)
		}
	}
}

func TestNumbersInJSONDataKeepTheirValueAndSpelling(t *testing.T) {
	const numbers = `[1.50,2.0,1e3,-0,18446744073709551617,0.1234567890123456789012,9007199254740993,1234567.5]`
	const rules = packageX + `deny contains json.marshal(data.numbers)
		deny contains "apart" if data.numbers[4] != 18446744073709551616`
	const inCEL = `c: {order: 1, deny: [{when: "data.numbers[0] != 1.5 || data.numbers[1] % 2 != 0", message: CEL}]}`
	for _, plain := range []bool{false, true} {
		opts := patient
		opts.Plain = plain
		e := evaluatorOf(setOf(t, load(t, source("x.rego", rules))), opts, ct.Node("a", ""))
		for _, text := range []string{numbers, strings.Replace(numbers, "1.50", "1.500", 1)} {
			e.Use(setOf(t, load(t, source("x.rego", rules, "c.cel.yaml", inCEL, "d.json", `{"numbers": `+text+"}"))))
			message := e.Decide(t.Context(), ct.Pod("pod", "", "")).Message
			if !strings.Contains(message, text) || !strings.Contains(message, "apart") {
				t.Errorf("plain: %v: %s", plain, message)
			}
		}
	}
}
