package report

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

var sample = []placement{
	{Namespace: "default", Name: "café", Node: "a"},
	{Namespace: "shop", Name: "x\x1b[2J", Message: "cpu < 2\n\u009b\u202e"},
}

func render(t *testing.T, format Format, placements []placement) string {
	t.Helper()
	var out strings.Builder
	var result simulate.Result
	for _, p := range placements {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}}
		result.Outcomes = append(result.Outcomes, simulate.Outcome{Pod: pod, Node: p.Node, Message: p.Message})
	}
	result.Summary = simulate.Tally(result.Outcomes)
	if err := Simulation(&out, Options{Format: format}, &result); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTableAlignsAndEscapes(t *testing.T) {
	const want = `NAMESPACE   POD        NODE        MESSAGE
default     café       a
shop        x\x1b[2J   <pending>   cpu < 2\n\u009b\u202e

1 placed, 1 pending
`
	if got := render(t, Table, sample); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestJSONKeepsTheTextWithoutRawControls(t *testing.T) {
	text := render(t, JSON, sample)
	var got struct{ Pods []placement }
	if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got.Pods, sample) {
		t.Errorf("parsed %+v, %v; want %+v", got.Pods, err, sample)
	}
	if strings.ContainsAny(text, "\x1b\u009b\u202e") {
		t.Errorf("raw control character in %q", text)
	}
}

func TestJSONWithNoPodsHasAnEmptyList(t *testing.T) {
	const want = `{"summary":{"placed":0,"pending":0,"nodesUsed":0,"nodesUsedBefore":0},"pods":[]}`
	if got := strings.Join(strings.Fields(render(t, JSON, nil)), ""); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
