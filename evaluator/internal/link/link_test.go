package link

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// layers loads one source, named after its index, for each list of names and texts.
func layers(t *testing.T, sources ...[]string) (bundles []*Bundle) {
	t.Helper()
	for i, files := range sources {
		source := Source{Name: fmt.Sprint("s", i)}
		for pair := range slices.Chunk(files, 2) {
			source.Files = append(source.Files, File{Name: pair[0], Data: []byte(pair[1])})
		}
		bundle, err := Load(t.Context(), source, nil)
		if err != nil {
			t.Fatal(err)
		}
		bundles = append(bundles, bundle)
	}
	return bundles
}

// firstPolicy links sources, and returns the policy that comes first.
func firstPolicy(t *testing.T, profiles []ProfileSettings, sources ...[]string) *Policy {
	t.Helper()
	set, err := Link(layers(t, sources...), profiles)
	if err != nil {
		t.Fatal(err)
	}
	return set.Profiles[0].Policies[0]
}

func inCEL(body string) []string { return []string{"p.cel.yaml", "p: {" + body + "}"} }

func settingsOfP(body string) []string {
	return []string{"settings.yaml", "settings: {p: {" + body + "}}"}
}

const denyAll = "deny: [{message: closed}]"

func TestSettingsMergeFromThePolicyToTheLastSource(t *testing.T) {
	profile := ProfileSettings{Name: "one", Settings: map[string]policy.Settings{
		"p": {Weight: new(int64(2)), Order: new(int64(2)), Params: map[string]any{"b": 2, "c": 2}},
	}}
	p := firstPolicy(t, []ProfileSettings{profile},
		inCEL("score: '1', normalize: max, params: {a: 1, b: 1, c: 1, d: 1}"),
		settingsOfP("order: 3, params: {c: 3, d: 3}"), settingsOfP("params: {d: '4'}"))
	got := fmt.Sprintf("%s %d %d %#v", p.Normalize, p.Weight, p.Order, p.Params)
	if want := `max 2 3 map[string]interface {}{"a":1, "b":2, "c":3, "d":4}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSettingsTurnRulesOff(t *testing.T) {
	for settings, want := range map[string]string{
		"": "deny score", "mode: audit": "deny score", "weight: 0": "deny", "filter: false": "score",
		"mode: disabled": "", "profiles: [other]": "",
	} {
		p := firstPolicy(t, []ProfileSettings{{Name: "one"}, {Name: "other"}}, inCEL("score: '1', "+denyAll), settingsOfP(settings))
		var running []string
		for _, rule := range p.Rules {
			if rule != nil {
				running = append(running, rule.Kind.String())
			}
		}
		if got := strings.Join(running, " "); got != want {
			t.Errorf("with {%s}, %q run; want %q", settings, got, want)
		}
	}
}

func TestErrorsBlameTheSourceThatBringsThem(t *testing.T) {
	filter, score := inCEL(denyAll), inCEL("score: '1'")
	withParam := inCEL("score: params.most, params: {most: 1}")
	ordering := []string{"p.rego", "package scheduler.p\ndeny contains \"no\" if input.node.metadata.name < 3"}
	for name, c := range map[string]struct {
		sources [][]string
		blamed  string
	}{
		"a score in place of a filter":     {[][]string{filter, score}, "s1"},
		"a score in place of names":        {[][]string{inCEL(`node_names: "['a']"`), score}, "s1"},
		"a score in place of such a score": {[][]string{filter, score, score}, "s2"},
		"a score that drops the filter":    {[][]string{filter, inCEL("score: '1', filter: false"), score}, ""},
		"settings that drop the filter":    {[][]string{filter, score, settingsOfP("filter: false")}, ""},
		"a filter in place of a filter":    {[][]string{filter, inCEL(`node_names: "['a']"`)}, ""},
		"an unknown param":                 {[][]string{withParam, settingsOfP("params: {least: 1}")}, "s1"},
		"a param of another type":          {[][]string{withParam, settingsOfP("params: {most: many}")}, "s1"},
		"the same, but disabled":           {[][]string{withParam, settingsOfP("params: {most: many}, mode: disabled")}, ""},
		"a wrong ordering":                 {[][]string{ordering}, "s0"},
		"the same in audit mode":           {[][]string{ordering, settingsOfP("mode: audit")}, ""},
		"data named like a package":        {[][]string{ordering, {"d.yaml", "scheduler: 1"}}, "s1"},
	} {
		_, err := Link(layers(t, c.sources...), nil)
		blamed := ""
		if blame, ok := errors.AsType[*SourceError](err); ok {
			blamed = blame.Source
		}
		if blamed != c.blamed || (err == nil) != (c.blamed == "") {
			t.Errorf("%s: %q is blamed for %v, want %q", name, blamed, err, c.blamed)
		}
	}
}

func TestALaterSourceReplacesAKeyOfDataWhole(t *testing.T) {
	set, err := Link(layers(t,
		[]string{"a.yaml", "pools: {a: 1}\nzones: {a: 1}", "zones/more.json", `{"b": 2}`},
		[]string{"b.yaml", "pools: {b: 2}"}), nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(set.Data.Root), "map[pools:map[b:2] zones:map[a:1 b:2]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestARulesIDCoversWhatItReadsAndNothingElse(t *testing.T) {
	idWith := func(params, data string) [16]byte {
		rule := inCEL("score: params.read + data.read, params: {read: 1, unread: 1}")
		p := firstPolicy(t, nil, rule, settingsOfP("params: "+params), []string{"d.json", data})
		return p.Rules[policy.Score].ID
	}
	base := idWith("{}", `{"read": 1}`)
	for _, c := range []struct {
		params, data string
		same         bool
	}{
		{"{unread: 2}", `{"read": 1, "unread": 2}`, true},
		{"{read: 2}", `{"read": 1}`, false},
		{"{}", `{"read": 2}`, false},
		{"{}", `{"read": 1.0}`, false},
	} {
		if same := idWith(c.params, c.data) == base; same != c.same {
			t.Errorf("with the params %s and the data %s, the ID is the same: %v", c.params, c.data, same)
		}
	}
}

func TestLoadCompilesOnlyWhatChanged(t *testing.T) {
	files := func(data string) Source {
		return Source{Name: "s", Files: []File{
			{Name: "a.rego", Data: []byte("package scheduler.a\nscore := data.n")},
			{Name: "b.cel.yaml", Data: []byte("b: {score: data.n}")}, {Name: "d.yaml", Data: []byte(data)},
		}}
	}
	first, err := Load(t.Context(), files("n: 1"), nil)
	if err != nil {
		t.Fatal(err)
	}
	second, err := Load(t.Context(), files("n: 2"), first)
	if err != nil || len(first.policies) != 2 || !slices.Equal(first.policies, second.policies) {
		t.Errorf("a change of data compiled the policies again; the error is %v", err)
	}
}
