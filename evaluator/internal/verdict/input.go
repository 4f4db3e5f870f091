package verdict

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// TrialInput returns what a rule sees of a trial's node. It is valid until the next call.
func (s *Session) TrialInput(r *Run, rule *link.Rule, trial *cluster.Trial) *facts.Input {
	wants, counts := s.wantsOf(rule)
	input := &s.scratch.trial
	*input = s.View.Input
	input.Params = r.Params
	trial.Fill(input, wants)
	if s.DescribesNeighbors && wants.Has("neighbors") {
		s.describeNeighbors(input, trial.Pods())
	}
	input.Counts = s.Answers(r, counts, trial.Answer)
	return input
}

// JudgeInput runs a rule of any kind on an input that the caller has filled in: a node with other
// pods than it has, or a node and an extra thing such as a device. Such an input belongs to no
// equivalence class of nodes, so the verdict is cached under the very values that the rule reads.
func (s *Session) JudgeInput(r *Run, rule *link.Rule, input *facts.Input) Verdict {
	defer s.startMeter(r, rule, 1).stop()
	if s.Sampler.Wants(r.Name, rule.Kind) {
		s.Sampler.Sample(s.ctx, rule, input)
	}
	if input.Node != nil && s.mayLackNeighborFacts(rule) {
		if slot, exists := s.State.Slot(input.Node.Name); exists {
			if failure := s.neighborFailure(rule, slot); failure != nil {
				return Verdict{Note: failure}
			}
		}
	}
	if r.inputTables[rule.Kind] == nil {
		s.scratch.key = s.PodKey(s.scratch.key[:0], rule)
		r.inputTables[rule.Kind] = s.table(rule, s.scratch.key)
	}
	t := r.inputTables[rule.Kind]
	if cached, known := s.trials.Get(s.inputKey(rule, t, input)); known {
		return cached
	}
	verdict, out := s.evaluateInput(r, rule, input)
	keys := out.keys
	if s.cacheable(verdict) {
		s.learn(t, rule, keys) // this may change the key
		s.trials.Put(s.inputKey(rule, t, input), verdict)
	}
	return verdict
}

// inputKey encodes all that a rule reads of an input. It is valid until the next call.
func (s *Session) inputKey(rule *link.Rule, t *table, input *facts.Input) []byte {
	key := append(s.scratch.subKey[:0], rule.ID[:]...)
	key = append(key, t.node.digest[:]...)
	from := len(key)
	for _, reads := range [...]*facts.Reads{rule.Pod, t.node.Reads, rule.Counts, rule.Pair} {
		key = reads.AppendKey(key, input.Value())
	}
	if len(rule.ByNode) > 0 && input.Node != nil {
		key = s.appendFedEntries(key, rule.ByNode, input.Node.Name)
	}
	s.scratch.subKey = facts.Shorten(key, from)
	return s.scratch.subKey
}

// NodeInput returns what a rule sees of a node as it is. It is valid until the next call of this or TrialInput.
func (s *Session) NodeInput(r *Run, rule *link.Rule, slot int32) *facts.Input {
	wants, counts := s.wantsOf(rule)
	s.scratch.trial = s.View.Input
	s.fill(&s.scratch.trial, r, slot, wants, counts)
	return &s.scratch.trial
}

// WholeInput returns all that a rule of the run could see of a node.
func (s *Session) WholeInput(r *Run, slot int32) *facts.Input {
	input := s.View.Input
	s.fill(&input, r, slot, cluster.WantsOf(everything), everything)
	s.describeNeighbors(&input, s.State.PodsOn(slot))
	return &input
}

// freshInput returns a copy of the view's input, for one run of a rule. It is valid until the next call.
func (s *Session) freshInput() *facts.Input {
	s.scratch.evaluated = s.View.Input
	return &s.scratch.evaluated
}

// fill completes input, a copy of the view's, for one node.
func (s *Session) fill(input *facts.Input, r *Run, slot int32, wants cluster.Wants, counts *facts.Reads) {
	input.Params = r.Params
	s.View.Fill(input, slot, wants)
	if s.DescribesNeighbors && wants.Has("neighbors") {
		s.describeNeighbors(input, s.State.PodsOn(slot))
	}
	input.Counts = s.Answers(r, counts, func(c *cluster.Count) facts.Answer { return c.At(slot) })
}
