package recording

import (
	"reflect"
	"slices"
	"testing"
)

func TestOnlyTheKeysOfDataThatRulesReadAreKept(t *testing.T) {
	var withheld []string
	s := scrubber{withhold: func(name string) { withheld = append(withheld, name) }}
	s.add([]string{"data", "closed"})
	got := s.scrub("", map[string]any{"data": map[string]any{"closed": "true", "password": "secret"}})
	if want := map[string]any{"data": map[string]any{"closed": "true"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !slices.Equal(withheld, []string{"data.password"}) || s.reads("data.password") || !s.reads("data") {
		t.Errorf("withheld %q, and the rule is said to read the password: %v", withheld, s.reads("data.password"))
	}
	var all wanted
	if all.add([]string{"data", ""}); !all.reads("data.password") {
		t.Error("a rule that loops over data does not miss the password")
	}
}
