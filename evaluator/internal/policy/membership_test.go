package policy

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestGangResults(t *testing.T) {
	for keys, want := range map[string]string{
		`"within": "zone", "prefer_within": ["rack", "block"], "hold": true`: `within: "zone", prefer_within: ["rack" "block"], hold: true}`,

		`"within": "", "prefer_within": null, "hold": false`: `{name: "g", min: 2}`,

		`"whithin": "zone"`:        `gang has the unknown key "whithin"`,
		`"within": "zone=a"`:       `gang.within is the string "zone=a"; return the key of a node label`,
		`"within": ["zone"]`:       `gang.within is a list`,
		`"prefer_within": "rack"`:  `gang.prefer_within is the string "rack"; return a list`,
		`"prefer_within": ["a b"]`: `gang.prefer_within has the string "a b"`,
		`"hold": "10m"`:            `gang.hold is the string "10m"; return true or false`,
	} {
		var result any
		if err := json.Unmarshal([]byte(`{"name": "g", "min": 2, `+keys+`}`), &result); err != nil {
			t.Fatal(err)
		}
		verdict, err := Gang.Convert(result)
		got := Membership.Show(verdict)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}
