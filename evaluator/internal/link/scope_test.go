package link_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// scopedPods returns a pod that is in the scope of scopedSet's policy, one outside its share, and one in another namespace.
func scopedPods() (enforced, audited, passedOver *corev1.Pod) {
	enforced, audited, passedOver = ct.Pod("api", "", "cpu=1"), ct.Pod("web", "", "cpu=1"), ct.Pod("api", "", "cpu=1")
	enforced.Namespace, audited.Namespace = "trial", "trial"
	return enforced, audited, passedOver
}

// scopedSet takes the rules of the policy x, and further files as a name and a text each.
func scopedSet(t *testing.T, rules string, files ...string) *evaluator.PolicySet {
	t.Helper()
	files = append(files, "x.rego", "package scheduler.x\n\n"+rules,
		"settings.yaml", "settings: {x: {percent: 50, namespace_selector: {stage: test}}}")
	source := evaluator.Source{Name: "own"}
	for i := 0; i < len(files); i += 2 {
		source.Files = append(source.Files, evaluator.File{Name: files[i], Data: []byte(files[i+1])})
	}
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin(), source)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// inBothModes calls check with the caches and without them.
func inBothModes(set *evaluator.PolicySet, check func(*evaluator.Evaluator), objects ...runtime.Object) {
	trial := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "trial", Labels: map[string]string{"stage": "test"}}}
	for _, plain := range []bool{false, true} {
		cluster := evaluator.NewCluster(append(objects, trial, ct.Node("a", ""))...)
		e := evaluator.New(cluster, evaluator.Options{Plain: plain})
		e.Use(set)
		check(e)
	}
}

func TestScopeOfAFilter(t *testing.T) {
	const closed = "applies if input.requests.cpu > 0\n\ndeny contains \"closed\"\n"
	const fed = "applies if count(data.fed) > 0\n\ndeny contains \"closed\"\n"
	var kept evaluator.Handover
	terms := evaluator.HandoverTerms{Keep: func(evaluator.KeptFilter) bool { return true }}
	kept.Next(scopedSet(t, closed), terms)
	withheld := evaluator.HandoverTerms{Withheld: []evaluator.WithheldData{{Source: "broken", Keys: []string{"fed"}}}}

	for want, set := range map[string]*evaluator.PolicySet{
		"closed":         scopedSet(t, closed),
		"not been read":  scopedSet(t, fed, "x.feed.yaml", "fed: {objects: {apiVersion: v1, kind: Node}}"),
		"that is broken": new(evaluator.Handover).Next(scopedSet(t, fed), withheld).Set,
		"grace period":   kept.Next(scopedSet(t, "score := 1\n"), terms).Set,
	} {
		inBothModes(set, func(e *evaluator.Evaluator) {
			enforced, audited, passedOver := scopedPods()
			if d := e.Decide(t.Context(), enforced); d.Node != "" || !strings.Contains(d.Message, want) {
				t.Errorf("%s: in the scope, got %+v", want, d)
			}
			if d := e.Decide(t.Context(), audited); d.Node == "" || want == "closed" && len(d.Audits) != 1 {
				t.Errorf("%s: outside the share, got %+v", want, d)
			}
			if d := e.Decide(t.Context(), passedOver); d.Node == "" || len(d.Audits)+len(d.Errors) > 0 {
				t.Errorf("%s: in another namespace, got %+v", want, d)
			}
		})
	}
}

func TestScopeOfAGangRule(t *testing.T) {
	inBothModes(scopedSet(t, `gang := {"name": "g", "min": 2}`), func(e *evaluator.Evaluator) {
		enforced, audited, passedOver := scopedPods()
		for pod, waits := range map[*corev1.Pod]bool{enforced: true, audited: false, passedOver: false} {
			if d := e.Decide(t.Context(), pod); (d.Node == "") != waits {
				t.Errorf("%s/%s: got %+v", pod.Namespace, pod.Name, d)
			}
		}
	})
}

func TestScopeOfAnEvictionRuleGoesByThePreemptor(t *testing.T) {
	inBothModes(scopedSet(t, `deny_eviction contains "spared"`), func(e *evaluator.Evaluator) {
		enforced, audited, passedOver := scopedPods()
		for pod, evicts := range map[*corev1.Pod]bool{enforced: false, audited: true, passedOver: true} {
			if d := e.Decide(t.Context(), ct.WithPriority(100, pod)); (d.Preemption != nil) != evicts {
				t.Errorf("%s/%s: got %+v", pod.Namespace, pod.Name, d)
			}
		}
	}, ct.On("a", ct.Pod("victim", "", "cpu=4")))
}
