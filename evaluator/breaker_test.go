package evaluator

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// sleeper delays each evaluation by the duration in the pod's label "takes".
// The tests run on synctest's clock, so their times are exact and cost nothing.
type sleeper struct{ policy.Program }

func (s sleeper) Eval(ctx context.Context, call *policy.Call) (any, error) {
	takes, _ := time.ParseDuration(call.Input.Pod.Labels["takes"])
	select {
	case <-time.After(takes):
		return s.Program.Eval(ctx, call)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// working returns a context under which a sleeper counts as at work. Under any other it counts as paused.
func working(t *testing.T) context.Context { return cputime.CountWallTime(t.Context()) }

// Each of these rules reads the pod's label "takes". Those that see nodes favour node b.
const (
	slowDeny  = `deny contains "not b" if { input.pod.metadata.labels.takes; input.node.metadata.name != "b" }`
	slowScore = `score := 100 if { input.pod.metadata.labels.takes; input.node.metadata.name == "b" }`
	slowRank  = `queue_rank := 7 if input.pod.metadata.labels.takes`
	oneGang   = `gang := {"name": "g", "min": 100} if input.pod.metadata.labels.member`
)

func slowSet(t *testing.T, rule, mode string) *PolicySet {
	set := setOf(t, load(t, source(
		"slow.rego", "package scheduler.slow\n"+rule,
		"gangs.rego", "package scheduler.gangs\n"+oneGang,
		"settings.yaml", "settings: {slow: {mode: "+mode+"}}")))
	for _, p := range set.set.Profiles[0].Policies {
		for _, rule := range p.Rules {
			if rule != nil && p.Name == "slow" {
				rule.Program = sleeper{rule.Program}
				rule.OnColumns = nil
			}
		}
	}
	return set
}

type breakerRig struct {
	*Evaluator
	changes []BreakerChange
}

func newBreakerRig(set *PolicySet) *breakerRig {
	rig := &breakerRig{}
	observe := func(c BreakerChange) { rig.changes = append(rig.changes, c) }
	rig.Evaluator = evaluatorOf(set, Options{ObserveBreaker: observe}, threeNodes()...)
	return rig
}

func (rig *breakerRig) expectChanges(t *testing.T, want string) {
	t.Helper()
	var got []string
	for _, c := range rig.changes {
		got = append(got, fmt.Sprintf("%s.%s open=%t", c.Policy, c.Rule, c.Open))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("the breaker's changes are %q, want %q", got, want)
	}
}

func podTaking(name string, takes time.Duration) *corev1.Pod {
	return ct.Pod(name, "takes="+takes.String(), "")
}

// endlessPod returns pods that no rule finishes for, and that all look different to it.
func endlessPod(i int) *corev1.Pod {
	return podTaking(fmt.Sprint("endless-", i), time.Hour+time.Duration(i)*time.Second)
}

func TestSlowRulesHoldUpNobodyElse(t *testing.T) {
	for _, c := range []struct {
		name, rule, mode, kind string
		refuses                bool
	}{
		{"audit", slowDeny, "audit", "deny", false},
		{"score", slowScore, "enforce", "score", false},
		{"rank", slowRank, "enforce", "queue_rank", false},
		{"filter", slowDeny, "enforce", "deny", true},
	} {
		set := slowSet(t, c.rule, c.mode)
		for alike, slowPod := range map[string]func(int) *corev1.Pod{
			"different pods": endlessPod,
			"replicas":       func(i int) *corev1.Pod { return podTaking(fmt.Sprint("replica-", i), time.Hour) },
		} {
			t.Run(c.name+"/"+alike, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					rig := newBreakerRig(set)
					began := time.Now()
					for i := range 40 {
						_, errs := rankOf(working(t), rig.Evaluator, slowPod(i))
						d := rig.Decide(working(t), slowPod(i))
						if (d.Node == "") != c.refuses || d.TimedOut != c.refuses || len(errs)+len(d.Errors) != 1 {
							t.Fatalf("slow pod %d: %+v, %v", i, d, errs)
						}
					}
					if took := time.Since(began); took > 1500*time.Millisecond {
						t.Errorf("40 slow pods took %v", took)
					}
					rig.expectChanges(t, "slow."+c.kind+" open=true")
					if rig.changes[0].Refuses != c.refuses || rig.changes[0].Pod != slowPod(0).Name {
						t.Errorf("the change is %+v", rig.changes[0])
					}

					quick := podTaking("quick", time.Millisecond)
					rank, errs := rankOf(working(t), rig.Evaluator, quick)
					d := rig.Decide(working(t), quick)
					heeded := d.Node == "b" || rank == 7 || len(d.Audits) == 1
					if !heeded || len(errs)+len(d.Errors) > 0 {
						t.Errorf("the quick pod lost the rule: rank %v, %+v, %v", rank, d, errs)
					}
				})
			})
		}
	}
}

func TestASlowFilterKeepsItsBudgetForOtherPods(t *testing.T) {
	set := slowSet(t, slowDeny, "enforce")
	synctest.Test(t, func(t *testing.T) {
		rig := newBreakerRig(set)
		expectPlaced := func(when, namespace string, takes time.Duration) {
			pod := podTaking("other", takes)
			pod.Namespace = namespace
			if d := rig.Decide(working(t), pod); d.Node != "b" {
				t.Errorf("%s: %+v", when, d)
			}
		}
		for range 40 {
			rig.Decide(working(t), endlessPod(0))
		}
		expectPlaced("beside one slow workload", "default", 100*time.Millisecond)
		for i := range 40 {
			rig.Decide(working(t), endlessPod(i))
		}
		expectPlaced("in another namespace than many slow ones", "elsewhere", 101*time.Millisecond)
		time.Sleep(5 * time.Second)
		expectPlaced("a little later in their namespace", "default", 102*time.Millisecond)
	})
}

func TestAGangUnderASlowScore(t *testing.T) {
	set := slowSet(t, slowScore, "enforce")
	for _, takes := range []time.Duration{5 * time.Millisecond, 100 * time.Millisecond, 450 * time.Millisecond, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			var members []*corev1.Pod
			for i := range 100 {
				pod := podTaking(fmt.Sprint("member-", i), takes+time.Duration(i))
				pod.Labels["member"] = "yes"
				members = append(members, pod)
			}
			began := time.Now()
			d := newBreakerRig(set).DecideGang(working(t), members, nil)
			if took := time.Since(began); d.Outcome != GangStarts || took > 1500*time.Millisecond {
				t.Errorf("at %v an evaluation: complete is %t after %v", takes, d.Outcome == GangStarts, took)
			}
		})
	}
}

func TestAScoreThatStaysJustUnderItsLimit(t *testing.T) {
	set := slowSet(t, slowScore, "enforce")
	synctest.Test(t, func(t *testing.T) {
		rig := newBreakerRig(set)
		began := time.Now()
		for i := range 40 {
			rig.Decide(working(t), podTaking("pod", 100*time.Millisecond+time.Duration(i)))
		}
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("40 slow pods took %v", took)
		}
		rig.expectChanges(t, "slow.score open=true")
	})
}

func TestABreakerCloses(t *testing.T) {
	set, same := slowSet(t, slowScore, "enforce"), slowSet(t, slowScore, "enforce")
	edited := slowSet(t, "\n"+slowScore, "enforce")
	for name, step := range map[string]func(*breakerRig){
		"after a pause": func(*breakerRig) { time.Sleep(30 * time.Second) },
		"on an edit":    func(rig *breakerRig) { rig.Use(edited) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rig := newBreakerRig(set)
				rig.Decide(working(t), endlessPod(0))
				rig.Use(same)
				pod := podTaking("pod", 20*time.Millisecond)
				if d := rig.Decide(working(t), pod); len(d.Errors) != 1 || !strings.Contains(d.Errors[0].Message, "breaker") {
					t.Errorf("while it is open: %+v", d)
				}
				step(rig)
				if d := rig.Decide(working(t), pod); d.Node != "b" || len(d.Errors) > 0 {
					t.Errorf("once it has closed: %+v", d)
				}
				rig.expectChanges(t, "slow.score open=true, slow.score open=false")
			})
		})
	}
}

func TestOnlyDecisionsMeetTheBreaker(t *testing.T) {
	set := slowSet(t, slowScore, "enforce")
	synctest.Test(t, func(t *testing.T) {
		rig := newBreakerRig(set)
		rig.Explain(working(t), endlessPod(0))
		impatient, cancel := context.WithTimeout(working(t), time.Millisecond)
		defer cancel()
		rig.Decide(impatient, endlessPod(0))
		rig.expectChanges(t, "")

		rig.Decide(working(t), endlessPod(0))
		if x := rig.Explain(working(t), podTaking("pod", 100*time.Millisecond)); x.Winner != "b" || len(x.Errors) > 0 {
			t.Errorf("the open breaker cut an explanation short: %+v", x)
		}
	})
}

func TestAPauseIsNoTimeout(t *testing.T) {
	for _, rule := range []string{slowDeny, slowScore} {
		set := slowSet(t, rule, "enforce")
		synctest.Test(t, func(t *testing.T) {
			rig := newBreakerRig(set)
			for i := range 5 {
				if d := rig.Decide(t.Context(), podTaking("pod", time.Minute+time.Duration(i))); d.Node != "b" || len(d.Errors) > 0 {
					t.Errorf("%s: %+v", rule, d)
				}
			}
			rig.expectChanges(t, "")
		})
	}
}

func TestADecisionInsideAnother(t *testing.T) {
	set := setOf(t, load(t, source("p.rego", `package scheduler.p
deny contains "not its node" if input.node.metadata.name != input.pod.metadata.name`)))
	var e *Evaluator
	var inner Decision
	nested := false
	opts := patient
	opts.ObserveStage = func(string, string, bool, time.Duration) {
		if !nested {
			nested = true
			inner = e.Decide(t.Context(), ct.Pod("c", "", ""))
		}
	}
	e = evaluatorOf(set, opts, threeNodes()...)
	if outer := e.Decide(t.Context(), ct.Pod("a", "", "")); outer.Node != "a" || inner.Node != "c" {
		t.Errorf("pod a went to %q, and pod c to %q", outer.Node, inner.Node)
	}
}
