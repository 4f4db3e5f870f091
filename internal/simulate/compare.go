package simulate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// Comparison is what a candidate set of policies would change.
type Comparison struct {
	Revision string    `json:"revision"` // the candidate's
	Summary  Summary   `json:"summary"`  // the candidate's
	Changed  []Change  `json:"changed"`
	Refused  []Refusal `json:"refused"`
	// Evictions are the pods that only one of the sets evicts.
	Evictions []EvictionChange `json:"evictions"`
	// AlreadyRefused counts the running pods that both sets refuse, which are no difference.
	AlreadyRefused int       `json:"alreadyRefused"`
	Outcomes       []Outcome `json:"-"`
	Usage          []Usage   `json:"-"`
	// RunningErrors holds the running pods for which a rule of the candidate failed.
	RunningErrors []Outcome `json:"-"`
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
func (w World) compare(ctx context.Context, candidate *evaluator.PolicySet, result *Result) (*Comparison, error) {
	present := result.Outcomes
	went := make(map[types.UID]string, len(present))
	preferred := make(map[types.UID]string, len(present))
	for _, o := range present {
		went[evaluator.PodID(o.Pod)] = o.Node
		preferred[evaluator.PodID(o.Pod)] = cmp.Or(o.Node, o.EvictedFrom)
	}
	changed := w
	changed.Policies = candidate
	r := changed.newRun(preferred)
	state := r.cluster.State()
	c := &Comparison{Revision: candidate.Revision(), Changed: []Change{}, Refused: []Refusal{}, Usage: slices.Clone(result.Usage)}
	judge := r.newEvaluator(candidate)
	if err := r.checkRunning(ctx, r.newEvaluator(w.Policies), judge, c); err != nil {
		return nil, err
	}

	why := map[types.UID]string{}
	outcomes, err := r.place(ctx, "Placing pods under the candidate", func(_ *evaluator.Cluster, plan loop.Plan) {
		before := went[plan.Pod.UID]
		if plan.Outcome == evaluator.Bind && plan.Decision.Node != before {
			why[plan.Pod.UID] = whyNot(ctx, judge, plan.Pod, before)
		}
	})
	if err != nil {
		return nil, err
	}
	c.Outcomes = outcomes
	c.Summary = result.summarize(outcomes, r.played, result.Summary.NodesUsedBefore, nodesUsed(state))
	c.Summary.Bought = len(r.cluster.Purchases())
	c.Evictions = append(onlyIn("present", present, outcomes), onlyIn("candidate", outcomes, present)...)
	usageAfter(state, c.Usage)
	for _, o := range moved(outcomes, went) {
		id := evaluator.PodID(o.Pod)
		c.Changed = append(c.Changed, Change{o.Pod.Namespace, o.Pod.Name, went[id], o.Node, cmp.Or(o.Message, why[id])})
	}
	return c, nil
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
func moved(outcomes []Outcome, went map[types.UID]string) []Outcome {
	type place struct {
		family types.UID
		node   string
	}
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool { return o.Node == went[evaluator.PodID(o.Pod)] })
	arrivals := map[place]int{}
	for _, o := range outcomes {
		if interchangeable(o.Pod) {
			arrivals[place{family(o.Pod), o.Node}]++
		}
	}
	return slices.DeleteFunc(outcomes, func(o Outcome) bool {
		left := place{family(o.Pod), went[evaluator.PodID(o.Pod)]}
		arrivals[left]--
		return arrivals[left] >= 0
	})
}

// whyNot says why a pod that found a node did not get the one it had under the present set.
func whyNot(ctx context.Context, candidate *evaluator.Evaluator, pod *corev1.Pod, node string) string {
	if node == "" {
		return "now fits"
	}
	if review, _ := candidate.Review(ctx, pod, node); len(review.Denials) > 0 {
		return fmt.Sprintf("%s is denied by %s: %s", node, review.Denials[0].Policy, review.Denials[0].Message)
	}
	return node + " scores lower"
}

// checkRunning takes each bound pod off its node in turn, and asks whether it could go back.
func (r *run) checkRunning(ctx context.Context, present, candidate *evaluator.Evaluator, c *Comparison) error {
	err := r.eachRunning(ctx, r.staying(), func(fresh *corev1.Pod, node string) {
		verdict, _ := candidate.Review(ctx, fresh, node)
		if errs := verdict.Errors; len(errs) > 0 {
			c.RunningErrors = append(c.RunningErrors, Outcome{Pod: fresh, Node: node, Errors: errs})
		}
		if len(verdict.Denials) == 0 {
			return
		}
		if before, _ := present.Review(ctx, fresh, node); len(before.Denials) > 0 {
			c.AlreadyRefused++
		} else {
			c.Refused = append(c.Refused, Refusal{fresh.Namespace, fresh.Name, node, verdict.Denials})
		}
	})
	if err != nil {
		return fmt.Errorf("comparison stopped: %w", err)
	}
	return nil
}
