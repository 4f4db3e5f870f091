package move

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
)

// askingRules returns the rules with which a policy asks for a pod to be moved. Either may be nil.
// A kept policy leads to no eviction.
func askingRules(p *link.Policy) (rules [2]*link.Rule) {
	if p.Kept {
		return rules
	}
	if rules[0] = p.Rules[policy.Move]; p.Move {
		rules[1] = p.Rules[policy.Deny]
	}
	return rules
}

func asksAboutPods(p *link.Policy) bool { return askingRules(p) != [2]*link.Rule{} }

func has(kind policy.Kind) func(*link.Policy) bool {
	return func(p *link.Policy) bool { return p.Rules[kind] != nil && !p.Kept }
}

// runsOf starts the policies that pick accepts and that apply to a session's pod. A run may be broken.
func runsOf(s *verdict.Session, pick func(*link.Policy) bool) (runs []*verdict.Run) {
	for _, p := range s.Profile.Policies {
		if !pick(p) {
			continue
		}
		if r := (&verdict.Run{Policy: p}); s.Applies(r) || r.Broken != nil {
			s.AskCounts(r)
			runs = append(runs, r)
		}
	}
	return runs
}

// serves reports whether a profile places the pod, and so would place its replacement.
func (p *Planner) serves(pod *cluster.Pod) bool {
	name := p.cache.Set.Profile(pod.Object.Spec.SchedulerName).Name
	return p.AllPods || name == "" || name == pod.Object.Spec.SchedulerName
}

// asPending makes a copy of a pod look as it did before it had a node.
func asPending(pod *corev1.Pod) {
	pod.Spec.NodeName = ""
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodPending, QOSClass: pod.Status.QOSClass,
		ResourceClaimStatuses: pod.Status.ResourceClaimStatuses,
	}
}

// hearing asks rules about a running pod on its own node, as if it were the last to arrive.
type hearing struct {
	*verdict.Session
	pod   *cluster.Pod
	trial *cluster.Trial // the node without the pod; nil until a rule needs it
}

func (p *Planner) hear(ctx context.Context, pod *cluster.Pod, pick func(*link.Policy) bool) (hearing, []*verdict.Run) {
	subject := pod.Subject()
	asPending(subject.Object())
	h := hearing{Session: p.cache.Start(ctx, subject), pod: pod}
	runs := runsOf(h.Session, pick)
	p.honorTaints(h.Session, runs...)
	return h, runs
}

// honorTaints tells a session which nodes the runs' questions with honor_taints leave out. Finding them takes a pass
// over all nodes, so pods that look alike to the filters on taints share the result.
func (p *Planner) honorTaints(s *verdict.Session, runs ...*verdict.Run) {
	if !slices.ContainsFunc(runs, (*verdict.Run).HonorsTaints) {
		return
	}
	judges := verdict.TaintJudges(runsOf(s, (*link.Policy).JudgesTaints))
	key := binary.AppendUvarint(nil, p.state.Stamp().Objects)
	for _, r := range judges {
		key = s.PodKey(key, r.Rules[policy.Deny])
	}
	slots, known := p.repelling.Get(key)
	if !known {
		if slots = s.RepellingNodes(judges); !s.TimedOut {
			p.repelling.Put(key, slots)
		}
	}
	s.View.Repelling = slots
}

// input is valid until the next call.
func (h *hearing) input(r *verdict.Run, rule *link.Rule) *facts.Input {
	if !rule.Evictable && !h.Options.Plain {
		return h.NodeInput(r, rule, h.pod.Slot())
	}
	if h.trial == nil {
		h.trial = h.View.Trial(h.pod.Slot(), func(other *cluster.Pod) bool { return other == h.pod },
			volumes.DetachVictims)
	}
	return h.TrialInput(r, rule, h.trial)
}

// judge runs a rule on an input, and reports its error.
func judge(s *verdict.Session, r *verdict.Run, rule *link.Rule, input *facts.Input, slot int32) verdict.Verdict {
	v := s.JudgeInput(r, rule, input)
	if v.Note != nil && v.Note.Err != "" {
		s.Report(r, rule.Kind, s.State.Name(slot), v.Note)
	}
	return v
}

// appendCause adds a rule's reasons, if it gave any. A failure gives none.
func appendCause(causes []Cause, r *verdict.Run, rule *link.Rule, note *verdict.Note) []Cause {
	if !note.Refuses() || note.Err != "" {
		return causes
	}
	return append(causes, Cause{r.Name, rule.Kind.String(), strings.Join(note.Reasons, ", "), !r.Enforced()})
}

// causes returns why policies want a pod off its node.
func (p *Planner) causes(ctx context.Context, pod *cluster.Pod) []Cause {
	for {
		if causes, done := p.stepToCauses(ctx, pod); done {
			return causes
		}
	}
}

// stepToCauses is causes, unless the rules ask a new question about many pods. Then it counts some of those, and is
// to be called again.
func (p *Planner) stepToCauses(ctx context.Context, pod *cluster.Pod) (causes []Cause, done bool) {
	if !p.concerns(pod) {
		return nil, true
	}
	h, runs := p.hear(ctx, pod, func(one *link.Policy) bool { return asksAboutPods(one) && !p.cache.ReadsDefault(one) })
	defer p.end(h.Session, pod.Object)
	if !h.PrepareCounts(runs...) {
		return nil, false
	}
	for _, r := range runs {
		for _, rule := range askingRules(r.Policy) {
			if rule != nil && r.Broken == nil {
				causes = appendCause(causes, r, rule, judge(h.Session, r, rule, h.input(r, rule), pod.Slot()).Note)
			}
		}
	}
	return causes, true
}

func (p *Planner) concerns(pod *cluster.Pod) bool {
	return !needsNoMove(pod) && pod.HasSpec() && p.serves(pod) && !p.state.Assumed(pod.UID)
}

// preparePlacing is a step of the counting that the search for a pod's place will need.
func (p *Planner) preparePlacing(ctx context.Context, pod *cluster.Pod) (done bool) {
	if !p.concerns(pod) {
		return true
	}
	h, runs := p.hear(ctx, pod, func(one *link.Policy) bool { return one.Rules[policy.Counts] != nil })
	defer h.End()
	return h.PrepareCounts(runs...)
}

// prepareVacating is a step of the counting that vacate rules need.
func (p *Planner) prepareVacating(ctx context.Context) (done bool) {
	done = true
	p.eachVacate(ctx, nil, func(s *verdict.Session, r *verdict.Run, _ *link.Rule) { done = done && s.PrepareCounts(r) })
	return done
}

// describe returns a pod as rules see a victim.
func (p *Planner) describe(pod *cluster.Pod) *facts.Neighbor {
	victim := p.state.Neighbor(pod)
	p.decider.Placed.Describe(pod, &victim)
	return &victim
}

// protector returns why a deny_move, or a deny_eviction with the pod as its own victim, keeps a pod in place, or "".
func (p *Planner) protector(ctx context.Context, pod *cluster.Pod) string {
	victim := p.describe(pod)
	h, runs := p.hear(ctx, pod, func(one *link.Policy) bool {
		return one.Rules[policy.DenyMove] != nil || one.Rules[policy.DenyEviction] != nil
	})
	defer p.end(h.Session, pod.Object)
	for _, r := range runs {
		for _, kind := range []policy.Kind{policy.DenyMove, policy.DenyEviction} {
			rule, note := r.Rules[kind], r.Broken
			if rule != nil && note == nil {
				input := h.NodeInput(r, rule, pod.Slot()) // a victim is still on its node
				if kind == policy.DenyMove {
					input = h.input(r, rule)
				}
				input.Victim = victim
				note = judge(h.Session, r, rule, input, pod.Slot()).Note
			}
			if !note.Refuses() {
				continue
			}
			reasons := strings.Join(verdict.Refusal{Run: r, Note: note}.Messages(), ", ")
			if r.Enforced() {
				return "policy " + r.Name + " keeps it: " + reasons
			}
			p.audit(pod.Object, r.Name, "keep the pod from being moved", reasons)
		}
	}
	return ""
}

// covers reports whether a policy is enforced for a pod, and applies to it.
func (p *Planner) covers(ctx context.Context, name string, pod *cluster.Pod) bool {
	h, runs := p.hear(ctx, pod, func(one *link.Policy) bool { return one.Name == name && !one.Kept })
	defer p.end(h.Session, pod.Object)
	return slices.ContainsFunc(runs, func(r *verdict.Run) bool { return r.Enforced() && r.Broken == nil })
}

// scoped reports whether a policy's settings limit it to some namespaces or workloads.
func (p *Planner) scoped(name string) bool {
	for _, one := range verdict.RulesOf(p.cache.Set) {
		if one.Name == name && one.Scoped() {
			return true
		}
	}
	return false
}

// eachVacate visits the vacate rules of every profile, in a session that has no real pod. Errors are reported on
// witness.
func (p *Planner) eachVacate(ctx context.Context, witness *corev1.Pod,
	visit func(*verdict.Session, *verdict.Run, *link.Rule)) {
	for _, profile := range p.cache.Set.Profiles {
		if !slices.ContainsFunc(profile.Policies, has(policy.Vacate)) {
			continue
		}
		nobody := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault}}
		nobody.Spec.SchedulerName = profile.Name
		s := p.cache.Start(ctx, cluster.NewSubject(nobody))
		for _, one := range profile.Policies {
			if r := (&verdict.Run{Policy: one}); has(policy.Vacate)(one) && !p.cache.ReadsDefault(one) {
				if len(one.Rules[policy.Vacate].Counts.Members) > 0 {
					s.AskCounts(r)
					p.honorTaints(s, r)
				}
				if r.Broken == nil {
					visit(s, r, one.Rules[policy.Vacate])
				}
			}
		}
		p.end(s, witness)
	}
}

// vacateCauses returns why policies want a node emptied.
func (p *Planner) vacateCauses(ctx context.Context, slot int32) (causes []Cause) {
	var witness *corev1.Pod
	if pods := p.state.PodsOn(slot); len(pods) > 0 {
		witness = pods[0].Object
	}
	p.eachVacate(ctx, witness, func(s *verdict.Session, r *verdict.Run, rule *link.Rule) {
		if !slices.ContainsFunc(causes, func(c Cause) bool { return c.Policy == r.Name && !c.Audit }) {
			causes = appendCause(causes, r, rule, judge(s, r, rule, s.NodeInput(r, rule, slot), slot).Note)
		}
	})
	return causes
}
