package report

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestYAMLSaysWhatJSONSays(t *testing.T) {
	texts := []any{
		"plain", "", "no", "On", "null", "true", "1e3", "012", "1:30", "a: b", "a #b", "a ", " a\n  b\n", "- x", "<<", "2030-01-02",
		"\x1b[2J\x7f\u0085\u009b", "\u202eevil", "\uffff", "größe", strings.Repeat("long words ", 200),
	}
	keys := map[string]any{}
	for _, text := range texts {
		keys[text.(string)] = text
	}
	delete(keys, "<<")
	value := map[string]any{"texts": texts, "keys": keys, "others": []any{nil, true, 1.5, -3.0, []any{}, map[string]any{}}}
	var out bytes.Buffer
	if err := Data(&out, YAML, value); err != nil {
		t.Fatal(err)
	}
	if strings.ContainsAny(out.String(), "\x1b\x7f\u0085\u009b\u202e") {
		t.Errorf("a control character is bare in %q", &out)
	}
	asJSON, err := yaml.YAMLToJSON(out.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	var got any
	if err := json.Unmarshal(asJSON, &got); err != nil || !reflect.DeepEqual(got, value) {
		t.Errorf("got %v, %v from:\n%s", got, err, &out)
	}
}
