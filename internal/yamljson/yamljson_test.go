package yamljson

import "testing"

func TestValuesKeepTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                        "null",
		"a: n\n\nb: [~, True, 0x10, 1.50]": "{\"a\":\"n\",\n\n\"b\":[null,true,16,1.50]}",
		"a: 1\na: 2":                       "{\"a\":1,\n\"a\":2}",
		"- &x {a: 1}\n- *x\n- {<<: *x}":    "[{\"a\":1},\n{\"a\":1},\n{\"a\":1}]",
	} {
		if got, err := new(Converter).Convert([]byte(text)); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}
