package lint

import (
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/rego"
)

func compile(t *testing.T, rules string) *rego.Bundle {
	t.Helper()
	b, err := rego.Compile([]policy.File{{Name: "x.rego", Text: []byte("package scheduler.x\n" + rules)}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestMisordered(t *testing.T) {
	const helpers = `
_cpu := input.node.status.allocatable.cpu
_less(a, b) if a < b
_amount(x) := x if is_number(x) else := units.parse(x)
_small(x) if { is_number(x); x < 4 }
_small(x) if { is_string(x); to_number(x) < 4 }
default _size := 0
_size := input.node.metadata.labels.size if false
`
	params := map[string]any{"most": int64(2), "text": "2", "unset": nil}
	data := map[string]any{"least": 0.5, "texts": []any{int64(2), "1"}, "mixed": []any{"none", int64(2)}}
	for condition, want := range map[string]string{
		"input.node.status.allocatable.cpu < 16":                          "fault",
		"16 >= input.node.metadata.labels.cores":                          "fault",
		"not input.node.metadata.labels.cores <= 1.5":                     "fault",
		"input.node.metadata.labels[input.pod.metadata.name] > 1":         "fault",
		`object.get(input.node.metadata.labels, "cores", 0) > 1`:          "fault",
		"input.node.metadata.labels.cores < input.requests.cpu":           "fault",
		"input.node.metadata.labels.cores < input.requests.cpu / 1000":    "fault",
		"input.node.metadata.labels.cores < input.allocatable.cpu - 1":    "fault",
		"input.node.metadata.labels.cores < count(input.neighbors)":       "fault",
		"input.node.metadata.labels.cores < input.params.most":            "fault",
		"input.node.metadata.labels.cores < data.least":                   "fault",
		"some n in input.neighbors; rank := n.labels.rank; rank > 3":      "fault",
		"some c in input.pod.spec.containers; c.resources.limits.cpu > 2": "fault",
		"_cpu < 16":                                  "fault",
		"_less(_cpu, 16)":                            "fault",
		`input.allocatable.cpu < "16"`:               "fault",
		"count(input.neighbors) > input.params.text": "fault",
		"count(input.neighbors) > data.texts[_]":     "fault",

		"units.parse(_cpu) < 16":                    "",
		"input.allocatable.cpu < input.params.most": "",
		`input.node.metadata.name < "m"`:            "",
		"_cpu < input.params.text":                  "",
		"_cpu < input.params.unset":                 "",
		"data.mixed[_] < 3":                         "",
		"_amount(_cpu) < 16":                        "",
		"_small(_cpu)":                              "",
		"_size < 3":                                 "",
	} {
		p := compile(t, `deny contains "no" if { `+condition+" }"+helpers).Policies[0]
		if faults := Misordered(p, params, data); strings.Repeat("fault", len(faults)) != want {
			t.Errorf("%s: got %v, want %q", condition, faults, want)
		}
	}
}

func TestWarningsNameTheSourceOfTheSlip(t *testing.T) {
	code := compile(t, `deny contains "no" if {
		input.node.spec.taints[_].key != input.pod.spec.tolerations[_].key
		input.node.metadata.name in data.blokced
	}`)
	rules := &Source{Name: "rules", Policies: code.Policies, Rego: code}
	file := policy.File{Name: "tuning.yaml", Text: []byte("x: {mode: audit}")}
	tuning := &Source{
		Name:      "tuning",
		Overrides: []Override{{"x", policy.Settings{Mode: policy.Audit}, policy.Pos{File: "settings.yaml", Line: 2}}},
		Misfiled:  FindMisfiled(file, nil, map[string]any{"x": map[string]any{"mode": "audit"}}),
	}
	audited := Policy{Policy: code.Policies[0], Source: rules, Mode: policy.Audit}
	audited.Runs[policy.Deny] = true
	profile := Profile{
		Sources: []*Source{rules, tuning}, Policies: []Policy{audited}, Data: map[string]any{"blocked": []any{}},
	}
	var got []string
	for _, warning := range Sorted(profile.Warnings()) {
		if warning.Source != "" {
			got = append(got, warning.Source+": "+warning.String())
		}
	}
	want := []string{
		"tuning: settings.yaml:2:1: no enforced policy checks NoExecute taints",
		"tuning: tuning.yaml:1:1: the file is read as data",
		"rules: x.rego:4:3: no source defines data.blokced; did you mean blocked?",
	}
	if len(got) != len(want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	for i := range want {
		if !strings.HasPrefix(got[i], want[i]) {
			t.Errorf("got %s, want %s", got[i], want[i])
		}
	}
}
