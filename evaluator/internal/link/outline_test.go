package link

import (
	"fmt"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// linkSettings links the source a, which has a filter and a score, and the source b, which has settings.
func linkSettings(t *testing.T, own, other string, profile ProfileSettings) *Set {
	t.Helper()
	var bundles []*Bundle
	for _, source := range []Source{
		{Name: "a", Files: []File{
			{Name: "p.cel.yaml", Data: []byte("x: {deny: [{when: 'true', message: closed}]}\nrank: {score: '1'}\n")},
			{Name: "settings.yaml", Data: []byte("settings: {" + own + "}")},
		}},
		{Name: "b", Files: []File{{Name: "settings.yaml", Data: []byte("settings: {" + other + "}")}}},
	} {
		bundle, err := Load(t.Context(), source, nil)
		if err != nil {
			t.Fatal(err)
		}
		bundles = append(bundles, bundle)
	}
	set, err := Link(bundles, []ProfileSettings{profile})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestSwitchedOff(t *testing.T) {
	for _, test := range []struct{ own, other, want string }{
		{"", "x: {mode: audit}", "mode: audit"},
		{"", "x: {mode: disabled}", "mode: disabled"},
		{"", "x: {filter: false}", "filter: false"},
		{"", "x: {profiles: [theirs]}", "profiles: [theirs]"},
		{"", "x: {profiles: [ours]}", ""},
		{"", "rank: {mode: disabled}", ""},
		{"x: {mode: audit}", "x: {weight: 2}", ""},
		{"x: {mode: audit}", "x: {mode: enforce}", ""},
	} {
		want := "[]"
		if test.want != "" {
			want = "[b switches off the filter of policy x, with " + test.want + "]"
		}
		set := linkSettings(t, test.own, test.other, ProfileSettings{Name: "ours", OthersUnknown: true})
		if got := fmt.Sprint(set.SwitchedOff("a")); got != want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestRevisionCoversEverySetting(t *testing.T) {
	seen := map[string]ProfileSettings{}
	for _, profile := range []ProfileSettings{
		{Name: "ours"},
		{Name: "theirs", OthersUnknown: true},
		{Name: "ours", Preemption: &Preemption{Disabled: true}},
		{Name: "ours", Preemption: &Preemption{MinCandidates: 5}},
		{Name: "ours", DeviceTimeout: time.Second},
		{Name: "ours", BindingTimeout: time.Second},
		{Name: "ours", Settings: map[string]policy.Settings{"x": {Preempt: new(true)}}},
	} {
		revision := linkSettings(t, "", "x: {profiles: [ours]}", profile).Revision
		if other, taken := seen[revision]; taken {
			t.Errorf("%+v and %+v have the same revision", profile, other)
		}
		seen[revision] = profile
	}
}

func TestANarrowedFilterIsToldToItsOwner(t *testing.T) {
	for _, test := range []struct{ own, other, want string }{
		{"", "x: {percent: 0}", "[b enforces policy x for only some pods, with percent: 0]"},
		{"", "x: {namespace_selector: {matchLabels: {a: b}}}", "[b enforces policy x for only some pods, with namespace_selector]"},
		{"", "x: {percent: 100}", "[]"},
		{"", "rank: {percent: 5}", "[]"},
		{"x: {percent: 5}", "x: {weight: 2}", "[]"},
	} {
		if got := fmt.Sprint(linkSettings(t, test.own, test.other, ProfileSettings{Name: "ours"}).SwitchedOff("a")); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
