package ledger

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestAnEntryBindsOnlyWhatRanksBelowIt(t *testing.T) {
	older, newer := Age{Created: 1, Name: "z"}, Age{Created: 2, Name: "a"}
	inOrder := []Rank{
		{Priority: 1},
		{Standing: Preempting},
		{Standing: Resuming, Age: newer},
		{Standing: Holding, Age: older},
		{Standing: Holding, Age: newer},
		{},
	}
	for i, entry := range inOrder {
		for j, pod := range inOrder {
			terms := Terms{Rank: entry, Holder: "g"}
			if got := terms.Binds(pod, "other"); got != (i <= j) {
				t.Errorf("an entry of %+v binds a pod of %+v: %t", entry, pod, got)
			}
			if terms.Binds(pod, "g") {
				t.Errorf("an entry of %+v binds its own gang", entry)
			}
		}
	}
}

func TestAPodHasOneEntryAndANodeListsThemByRank(t *testing.T) {
	var changed []string
	l := New[string](func(node string) { changed = append(changed, node) })
	hold := Terms{Node: "a", Rank: Rank{Standing: Holding, Age: Age{Created: 5}}, Hold: true, Awaited: []types.UID{"x"}}
	l.Enter(&Entry[string]{UID: "member", Terms: hold})
	l.Enter(&Entry[string]{UID: "urgent", Terms: Terms{Node: "b", Rank: Rank{Standing: Preempting}}})
	before := l.On("a")
	l.Enter(&Entry[string]{UID: "urgent", Terms: Terms{Node: "a", Rank: Rank{Standing: Preempting}}})

	if on := l.On("a"); len(on) != 2 || on[0].UID != "urgent" || len(l.On("b")) > 0 || before[0].UID != "member" {
		t.Errorf("node a has %v, and had %v", on, before)
	}
	if !slices.Equal(changed, []string{"a", "b", "b", "a"}) {
		t.Errorf("the changed nodes are %v", changed)
	}
	if l.Of("member").Nominated() != "" || l.Of("urgent").Nominated() != "a" || l.Of("none").Nominated() != "" {
		t.Error("only room that is free or being cleared is a nomination")
	}
	if l.HoldsAhead(0, Age{Created: 6}) != 1 || l.HoldsAhead(0, Age{Created: 5}) != 0 || l.HoldsAhead(1, Age{Created: 6}) != 0 {
		t.Error("a hold is ahead only of newer pods of no higher priority")
	}
	l.Remove("member")
	l.Remove("urgent")
	if l.Len()+len(l.byNode)+len(l.Holders()) > 0 {
		t.Errorf("something is left: %+v", l)
	}
}
