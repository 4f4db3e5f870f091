package simulate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// Comparison is what a candidate set of policies would change.
type Comparison struct {
	Revision string    `json:"revision"` // the candidate's
	Changed  []Change  `json:"changed"`
	Refused  []Refusal `json:"refused"`
	// Evictions are the pods that only one of the sets evicts.
	Evictions []EvictionChange `json:"evictions"`
	// AlreadyRefused counts the running pods that both sets refuse, which are no difference.
	AlreadyRefused int       `json:"alreadyRefused"`
	Outcomes       []Outcome `json:"-"`
	Usage          []Usage   `json:"-"`
}

// Change is a pod that the candidate places differently. An empty node means pending.
type Change struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Present   string `json:"present"`
	Candidate string `json:"candidate"`
	Message   string `json:"message"`
}

// Refusal is a running pod that only the candidate would keep off its node.
type Refusal struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	Node      string             `json:"node"`
	Denials   []evaluator.Remark `json:"denials"`
}

// EvictionChange is an eviction that happens under one set only.
type EvictionChange struct {
	Eviction
	// Under is "present" or "candidate".
	Under string `json:"under"`
}

// Differs reports whether the candidate changes anything.
func (c *Comparison) Differs() bool { return len(c.Changed)+len(c.Refused)+len(c.Evictions) > 0 }

// compare runs the simulation again under the candidate. Each tie goes the way
// that it went under the present set, so chance alone changes nothing.
func (w World) compare(ctx context.Context, candidate *evaluator.PolicySet, present []Outcome) (*Comparison, error) {
	state := w.cluster()
	c := &Comparison{Revision: candidate.Revision(), Changed: []Change{}, Refused: []Refusal{}, Usage: usageBefore(state)}
	decider := w.evaluator(state, candidate)
	if err := w.checkRunning(ctx, state, decider, c); err != nil {
		return nil, err
	}
	went, preferred := make(map[*corev1.Pod]string, len(present)), make(map[types.UID]string, len(present))
	for _, o := range present {
		went[o.Pod], preferred[evaluator.PodID(o.Pod)] = o.Node, cmp.Or(o.Node, o.EvictedFrom)
	}
	why := map[*corev1.Pod]string{}
	var err error
	c.Outcomes, err = w.run(ctx, "Placing pods under the candidate", state, decider, preferred, func(pod *corev1.Pod, node string) {
		if node != went[pod] {
			why[pod] = whyNot(ctx, decider, pod, went[pod])
		}
	})
	c.Evictions = append(onlyIn("present", present, c.Outcomes), onlyIn("candidate", c.Outcomes, present)...)
	usageAfter(state, c.Usage)
	for _, o := range moved(c.Outcomes, went) {
		c.Changed = append(c.Changed, Change{o.Pod.Namespace, o.Pod.Name, went[o.Pod], o.Node, cmp.Or(o.Message, why[o.Pod])})
	}
	return c, err
}

// onlyIn returns the evictions in own of pods that other does not evict. It is not nil.
func onlyIn(set string, own, other []Outcome) []EvictionChange {
	both, changes := map[types.UID]bool{}, []EvictionChange{}
	for _, e := range Evictions(other) {
		both[e.UID] = true
	}
	for _, e := range Evictions(own) {
		if !both[e.UID] {
			changes = append(changes, EvictionChange{e, set})
		}
	}
	return changes
}

// moved returns the pods that are not where they went before, less the replicas whose
// place a sibling took. Otherwise one displaced replica would shift all that follow it.
func moved(outcomes []Outcome, went map[*corev1.Pod]string) []Outcome {
	type place struct {
		family types.UID
		node   string
	}
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool { return o.Node == went[o.Pod] })
	arrivals := map[place]int{}
	for _, o := range outcomes {
		if interchangeable(o.Pod) {
			arrivals[place{family(o.Pod), o.Node}]++
		}
	}
	return slices.DeleteFunc(outcomes, func(o Outcome) bool {
		left := place{family(o.Pod), went[o.Pod]}
		arrivals[left]--
		return arrivals[left] >= 0
	})
}

// whyNot says why a pod that found a node did not get the one it had under the present set.
func whyNot(ctx context.Context, candidate *evaluator.Evaluator, pod *corev1.Pod, node string) string {
	if node == "" {
		return "now fits"
	}
	if denials := candidate.Denials(ctx, pod, node); len(denials) > 0 {
		return fmt.Sprintf("%s is denied by %s: %s", node, denials[0].Policy, denials[0].Message)
	}
	return node + " scores lower"
}

// checkRunning takes each bound pod off its node in turn, and asks whether it could go back.
func (w World) checkRunning(ctx context.Context, state *evaluator.Cluster, candidate *evaluator.Evaluator, c *Comparison) error {
	present := w.evaluator(state, w.Policies)
	running := slices.DeleteFunc(podsOf(w.Objects), func(pod *corev1.Pod) bool {
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey] // no scheduler places these
		return pod.Spec.NodeName == "" || evaluator.Finished(pod) || pod.DeletionTimestamp != nil || static
	})
	for i, pod := range running {
		w.progress("Checking running pods", i+1, len(running))
		state.Delete(pod)
		fresh, node := unplaced(pod), pod.Spec.NodeName
		switch denials := candidate.Denials(ctx, fresh, node); {
		case len(denials) == 0:
		case len(present.Denials(ctx, fresh, node)) > 0:
			c.AlreadyRefused++
		default:
			c.Refused = append(c.Refused, Refusal{pod.Namespace, pod.Name, node, denials})
		}
		state.Set(pod)
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("comparison stopped: %w", err)
		}
	}
	return nil
}
