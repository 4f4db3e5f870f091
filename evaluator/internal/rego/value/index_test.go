package value

import (
	"fmt"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
)

// windows returns a list with a window for each of count nodes, followed by more elements.
func windows(count int, more ...string) Value {
	var elements []string
	for i := range count {
		elements = append(elements, fmt.Sprintf(`{"node": "n%d"}`, i))
	}
	return OfTerm(ast.MustParseTerm("[" + strings.Join(append(elements, more...), ",") + "]"))
}

func TestAnIndexFindsAllElementsThatMayBeEqual(t *testing.T) {
	byNode := ItemSelector.Field("node")
	list := windows(20, `{"node": "n3", "again": true}`, `{"node": 1.0}`, `{"node": null}`, `{}`, `"n3"`)
	index := list.Index(byNode)
	if !index.Is(list.Index(ItemSelector.Field("node"))) {
		t.Error("the index was built again for an equal selector")
	}
	for wanted, want := range map[Value]string{
		OfString("n3"): `{3: {"node": "n3"}, 20: {"again": true, "node": "n3"}}`,
		OfInt(1):       `{21: {"node": 1.0}, 22: {"node": null}}`,
	} {
		if got := index.Candidates(wanted).Term().String(); got != want {
			t.Errorf("the candidates for %v are %s, want %s", wanted.Term(), got, want)
		}
	}
	if got := index.Candidates(OfString("n20")); got.Defined() {
		t.Errorf("a node with no window has the candidates %v", got.Term())
	}
}

func TestSomeCollectionsGetNoIndex(t *testing.T) {
	for name, list := range map[string]Value{
		"few distinct strings":          windows(ShortList, `{"node": "n0"}`),
		"a list where a field is meant": windows(20, `["n0"]`),
		"no collection":                 OfString("n0"),
	} {
		if list.Index(ItemSelector.Field("node")).Defined() {
			t.Errorf("%s: it has an index", name)
		}
	}
}
