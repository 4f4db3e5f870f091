package lookup

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestCandidatesIncludeEverySelectorThatMatches(t *testing.T) {
	index, all := Selectors[string]{}, []string{"app=a", "app in (a, b), tier=web", "app", "app!=a", "tier in (web, db)", ""}
	selectors := map[string]labels.Selector{}
	for _, text := range all {
		selector, err := labels.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		selectors[text] = selector
		index.Add(text, Anchors(selector))
	}
	for _, given := range []labels.Set{{}, {"app": "a"}, {"app": "b", "tier": "web"}, {"tier": "db"}} {
		found := slices.Collect(index.Candidates(given))
		for text, selector := range selectors {
			if selector.Matches(given) && !slices.Contains(found, text) || len(given) == 0 && slices.Contains(found, "app=a") {
				t.Errorf("for %v the candidates are %q", given, found)
			}
		}
	}
	for text, selector := range selectors {
		index.Remove(text, Anchors(selector))
	}
	if len(index) > 0 {
		t.Errorf("%v is left", index)
	}
}

func TestAPromiseLastsUntilItsLastMakerWithdraws(t *testing.T) {
	p := Promises[string, int, string]{}
	p.Add("claim", 1, "first")
	p.Add("claim", 2, "second")
	if value, _ := p.Get("claim"); value != "first" || !p.Remove("claim", 1) || p.Remove("claim", 1) {
		t.Errorf("got %v", p)
	}
	if value, _ := p.Get("claim"); value != "second" || !p.Remove("claim", 2) || len(p) > 0 {
		t.Errorf("got %v", p)
	}
}
