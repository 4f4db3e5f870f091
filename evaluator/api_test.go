package evaluator

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/engine"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// fill sets every exported field of the engine's types to something other than zero.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1)
	case reflect.Uint64:
		v.SetUint(1)
	case reflect.String:
		v.SetString("x")
	case reflect.Func:
		v.Set(reflect.MakeFunc(v.Type(), nil))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !strings.HasPrefix(v.Type().PkgPath(), "k8s.io/") {
				fill(value)
			}
		}
	}
}

func filled[T any]() (x T) {
	fill(reflect.ValueOf(&x).Elem())
	return x
}

func TestConversionsKeepEveryField(t *testing.T) {
	decision, gang, explanation := filled[engine.Decision](), filled[engine.GangDecision](), filled[engine.Explanation]()
	for _, pair := range [][2]any{
		{decision, decisionOf(decision)},
		{gang, gangDecisionOf(gang)},
		{explanation, explanationOf(explanation)},
	} {
		want, err := json.Marshal(pair[0])
		got, _ := json.Marshal(pair[1])
		if err != nil || string(got) != string(want) {
			t.Errorf("%T (%v):\n got %s\nwant %s", pair[1], err, got, want)
		}
	}
	for field, value := range reflect.ValueOf(filled[Options]().forEngine()).Fields() {
		if value.IsZero() {
			t.Errorf("the engine's option %s is not set", field.Name)
		}
	}
}

func TestNothingIsPlacedBeforeUse(t *testing.T) {
	e := New(NewCluster(threeNodes()...), patient)
	pod := ct.Pod("pod", "", "")
	d := e.Decide(t.Context(), pod)
	if d.Node != "" || !d.Failed || !strings.Contains(d.Message, "call Use") || e.Recheck(t.Context(), d.Wait) {
		t.Errorf("Decide gave %+v", d)
	}
	if x := e.Explain(t.Context(), pod); x.Winner != "" || len(e.Denials(t.Context(), pod, "a")) != 1 {
		t.Errorf("Explain gave %+v", x)
	}
	if rank, errs := e.Rank(t.Context(), pod); rank != 0 || errs != nil {
		t.Errorf("Rank gave %d, %v", rank, errs)
	}
	if _, err := e.Input(t.Context(), pod, "a", ""); err != nil {
		t.Error(err)
	}

	e.Use(setOf(t))
	if !e.Recheck(t.Context(), d.Wait) || e.Decide(t.Context(), pod).Node == "" {
		t.Error("the pod is still refused after Use")
	}
	e.Use(nil)
	if d := e.Decide(t.Context(), pod); d.Node != "" {
		t.Errorf("the pod went to %s with no policies in force", d.Node)
	}
}
