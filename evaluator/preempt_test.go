package evaluator

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func names(pods []*corev1.Pod) string {
	var all []string
	for _, pod := range pods {
		all = append(all, pod.Name)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// fitsWithout asks a cluster that really lacks some pods.
func (w *world) fitsWithout(pod *corev1.Pod, node string, gone []*corev1.Pod) bool {
	objects := slices.DeleteFunc(w.Objects(), func(o runtime.Object) bool {
		p, isPod := o.(*corev1.Pod)
		return isPod && slices.Contains(gone, p)
	})
	opts := Options{Timeout: time.Hour, Plain: true, Now: func() time.Time { return time.Unix(0, 0) }}
	return len(denials(w.t, evaluatorOf(w.set, opts, objects...), pod, node)) == 0
}

func TestVictimsAreEnoughAndAllNeeded(t *testing.T) {
	preemptions := 0
	eachWorld(t, 8, 0, func(w *world) {
		for range 25 {
			for range 4 {
				w.Set(ct.On(w.NodeName(), w.Pod()))
			}
			w.Step()
			pod := w.Pod()
			p := w.fast.Decide(w.t.Context(), pod).Preemption
			if p == nil {
				continue
			}
			preemptions++
			victims := slices.DeleteFunc(ct.All[*corev1.Pod](w.History), func(other *corev1.Pod) bool {
				return !slices.ContainsFunc(p.Victims, func(v *corev1.Pod) bool { return v.UID == other.UID })
			})
			if !w.fitsWithout(pod, p.Node, victims) {
				w.t.Fatalf("%s does not fit %s without %s", pod.Name, p.Node, names(victims))
			}
			for i, victim := range victims {
				if *victim.Spec.Priority >= *pod.Spec.Priority || victim.Spec.NodeName != p.Node {
					w.t.Errorf("%s may not evict %s", pod.Name, victim.Name)
				}
				if w.fitsWithout(pod, p.Node, slices.Delete(slices.Clone(victims), i, i+1)) {
					w.t.Errorf("of the victims of %s, %s could have stayed", pod.Name, victim.Name)
				}
			}
		}
	})
	if preemptions < 15 {
		t.Errorf("only %d preemptions, which proves little", preemptions)
	}
}

func TestPreemptionRerunsCustomRules(t *testing.T) {
	const noisy = `deny contains "noisy" if input.neighbors[_].labels.app == "noisy"`
	for name, c := range map[string]struct{ rules, settings, cpu, victims string }{
		"room alone":             {rules: `score := 1`, cpu: "2", victims: "big"},
		"a rule about the node":  {rules: `deny contains "no" if input.node.metadata.name == "n"`, cpu: "2"},
		"a rule about a peer":    {rules: `deny contains "no" if input.neighbors[_].name == "peer"`, cpu: "2"},
		"a rule that needs them": {rules: `deny contains "lonely" if count(input.neighbors) < 3`, cpu: "2"},
		"node_names":             {rules: `node_names := ["elsewhere"]`, cpu: "2"},
		"a failing rule":         {rules: `deny contains "no" if to_number(input.node.metadata.name)`, cpu: "2"},
		"a failing applies":      {rules: "applies if to_number(input.pod.metadata.name)\ndeny contains \"no\" if false", cpu: "2"},
		"failing on a neighbor":  {rules: `deny contains "no" if to_number(input.neighbors[_].labels.app) < 0`, cpu: "0"},
		"failing, and no room":   {rules: `deny contains "no" if to_number(input.neighbors[_].labels.app) < 0`, cpu: "2"},
		"neighbors":              {rules: noisy, cpu: "0", victims: "small"},
		"neighbors, and no room": {rules: noisy, cpu: "2", victims: "big small"},
		"neighbors, in audit":    {rules: noisy, settings: "mode: audit", cpu: "2", victims: "big"},
		"counts": {
			rules: `counts.x := {"selector": {"matchLabels": {"app": "noisy"}}, "topology_key": "zone"}` + "\n" + `deny contains "noisy" if input.counts.x.here > 0`,
			cpu:   "0", victims: "small",
		},
	} {
		settings := "settings: {p: {preempt: true, " + c.settings + "}}"
		set := setOf(t, builtin(t), load(t, source("p.rego", "package scheduler.p\n"+c.rules, "settings.yaml", settings)))
		e := evaluatorOf(set, patient, ct.Node("n", "zone=a"), ct.On("n", ct.Pod("big", "", "cpu=3")),
			ct.On("n", ct.Pod("small", "app=noisy", "")), ct.On("n", ct.WithPriority(10, ct.Pod("peer", "", ""))))
		d, got := e.Decide(t.Context(), ct.WithPriority(10, ct.Pod("urgent", "", "cpu="+c.cpu))), ""
		if d.Preemption != nil {
			got = names(d.Preemption.Victims)
		}
		if d.Node != "" || got != c.victims {
			t.Errorf("%s: placed on %q with the victims %q, want %q: %s", name, d.Node, got, c.victims, d.Message)
		}
	}
}

func TestAPodWakesToFreeItsClaim(t *testing.T) {
	state := NewCluster(ct.Node("full", ""), ct.On("full", ct.Pod("filler", "", "cpu=4")), ct.DeviceClass(), ct.Slice("new"), ct.DeviceClaim("gpu", "full"))
	e := New(state, patient)
	e.Use(setOf(t, builtin(t)))
	d := e.Decide(t.Context(), ct.WithDevice("gpu", ct.Pod("pod", "", "cpu=1")))
	if state.Set(ct.Node("new", "")); d.Deallocate != nil || !e.Recheck(t.Context(), d.Wait) {
		t.Errorf("the pod sleeps on after %q", d.Message)
	}
}

func TestTwinsWakeWhenTheirStandInIsNominated(t *testing.T) {
	state := NewCluster()
	e := New(state, patient)
	e.Use(setOf(t, builtin(t)))
	pod := ct.WithPriority(10, ct.Pod("pod", "", "cpu=4"))
	wait := e.Decide(t.Context(), pod).Wait
	for _, node := range []string{"a", "b"} {
		state.Set(ct.Node(node, ""))
		state.Set(ct.On(node, ct.Pod("on-"+node, "", "cpu=4")))
	}
	state.Nominate(pod, "a")
	if state.Evict("on-a", ct.Pod("other", "", ""), time.Now()); !e.Recheck(t.Context(), wait) {
		t.Error("its twins sleep on, though they could preempt on b")
	}
}
