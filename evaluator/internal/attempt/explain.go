package attempt

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

func appendRemarks(remarks []result.Remark, r *verdict.Run, messages []string) []result.Remark {
	for _, message := range messages {
		remarks = append(remarks, result.Remark{Policy: r.Name, Message: message})
	}
	return remarks
}

// Explain makes the decision that Decide would for a pod by itself, and asks every policy about every node.
func (d *Decider) Explain(ctx context.Context, pod *corev1.Pod, preferred string) result.Explanation {
	a := d.BeginDiagnosis(ctx, cluster.NewSubject(pod))
	defer a.End()
	state := a.Session.State
	live := state.Live()
	x := result.Explanation{
		Revision: a.Session.Set.Revision, Gang: a.Gang.Result(), Policies: []string{},
		Nodes: make([]result.NodeVerdict, len(live)),
	}
	for i, slot := range live {
		x.Nodes[i] = result.NodeVerdict{Name: state.Name(slot), Denials: []result.Remark{}, Scores: []result.Score{}}
	}
	nodeOf := func(slot int32) *result.NodeVerdict {
		i, _ := slices.BinarySearch(live, slot)
		return &x.Nodes[i]
	}

	// 1) Every filter on every node.
	for _, r := range a.runs {
		x.Policies = append(x.Policies, r.Name)
		x.Prints = appendRemarks(x.Prints, &r.Run, r.Prints)
		a.Filter.explain(r, live, x.Nodes)
	}
	feasible := slices.DeleteFunc(slices.Clone(live), func(slot int32) bool { return len(nodeOf(slot).Denials) > 0 })
	feasible = a.Filter.promises.pass(feasible, func(r refusal) {
		messages := slices.Clone(r.Messages())
		for i := 0; i < len(messages) && r.Note != roomIsHeld; i++ {
			messages[i] += " (once the pods nominated to the node arrive)"
		}
		nodeOf(r.slot).Denials = appendRemarks(nodeOf(r.slot).Denials, r.Run, messages)
	})

	// 2) The decision.
	decision, _ := a.Decide(preferred)
	x.Winner, x.Message, x.Audits = decision.Node, decision.Message, decision.Audits
	x.Preemption, x.Spared = decision.Preemption, decision.Spared
	for _, r := range a.preemptor.Asked() {
		x.Prints = appendRemarks(x.Prints, r, r.Prints)
	}

	// 3) Every score on every feasible node, and on the winner's devices.
	for _, slot := range feasible {
		nodeOf(slot).Feasible = true
	}
	for _, r := range a.runs {
		if len(feasible) > 0 {
			a.scorer.explain(r, feasible, nodeOf)
		}
	}
	if winner, found := state.Slot(x.Winner); found {
		x.Devices = decision.Reservation.AllocatedDevices()
		x.DeviceScores = a.scorer.explainDevices(feasible, winner, nodeOf(winner))
	}
	slices.SortFunc(x.Nodes, func(a, b result.NodeVerdict) int { return strings.Compare(a.Name, b.Name) })
	x.Errors = a.Session.Errors
	return x
}

// explain adds one policy's refusals to nodes, which is parallel to slots. It returns those that its deny gave.
func (f *Filter) explain(r *run, slots []int32, nodes []result.NodeVerdict) (refusals []verdict.Refusal) {
	var results []verdict.Result
	if rule := r.Rules[policy.Deny]; rule != nil && r.Broken == nil {
		results = f.session.Judge(&r.Run, rule, slots, nil)
	}
	for i := range nodes {
		node := &nodes[i]
		var messages []string
		if outside := f.outside(r, slots[i]); outside != "" {
			messages = append(messages, outside)
		}
		note := r.Broken
		if results != nil && results[i].Note != nil {
			note = results[i].Note
			node.Prints = appendRemarks(node.Prints, &r.Run, note.Prints)
			if note.Err != "" {
				f.session.Report(&r.Run, policy.Deny, node.Name, note)
			}
		}
		if note.Refuses() {
			refused := verdict.Refusal{Run: &r.Run, Note: note}
			refusals = append(refusals, refused)
			if f.session.Diagnostic {
				messages = append(messages, refused.WholeMessages()...)
			} else {
				messages = append(messages, refused.Messages()...)
			}
		}
		if r.Enforced() {
			node.Denials = appendRemarks(node.Denials, &r.Run, messages)
		} else {
			node.Audits = appendRemarks(node.Audits, &r.Run, messages)
		}
	}
	return refusals
}

// explain adds one policy's scores to the feasible nodes.
func (s *scorer) explain(r *run, feasible []int32, nodeOf func(int32) *result.NodeVerdict) {
	p := s.rawScores(r, feasible, forShowing)
	for row, judged := range p.results {
		node := nodeOf(feasible[row])
		score := result.Score{Policy: r.Name, Normalized: p.scale.of(judged.Score), Weighted: p.weighted(row)}
		if judged.Score != verdict.NoScore {
			score.Raw = new(judged.Score + 0) // adding 0 turns -0 into 0
		}
		if judged.Note != nil {
			node.Prints = appendRemarks(node.Prints, &r.Run, judged.Note.Prints)
		}
		if r.Enforced() {
			node.Scores = append(node.Scores, score)
			node.Total += score.Weighted
		} else {
			node.AuditScores = append(node.AuditScores, score)
		}
	}
}

// explainDevices returns the scores of a node's devices, and adds what device_score printed to the node.
func (s *scorer) explainDevices(feasible []int32, slot int32, node *result.NodeVerdict) (scores []result.DeviceScore) {
	for _, r := range s.runs {
		r.Prints = nil
	}
	for i, score := range s.deviceScores(feasible, slot) {
		device := s.session.State.Devices.On(slot, nil)[i]
		scores = append(scores, result.DeviceScore{Driver: device.Driver, Pool: device.Pool, Device: device.Name, Score: score})
	}
	for _, r := range s.runs {
		node.Prints = appendRemarks(node.Prints, &r.Run, r.Prints)
	}
	return scores
}

// Review asks every policy's filters about one node. exists is false if there is no such node.
func (d *Decider) Review(ctx context.Context, pod *corev1.Pod, node string) (review result.Review, exists bool) {
	slot, exists := d.Cache.State.Slot(node)
	if !exists {
		return review, false
	}
	a := d.Begin(ctx, cluster.NewSubject(pod))
	defer a.End()
	nodes := []result.NodeVerdict{{Name: node}}
	for _, r := range a.runs {
		for _, refused := range a.Filter.explain(r, []int32{slot}, nodes) {
			review.SwayedByPods = review.SwayedByPods || swayedByPods(refused.Run)
			review.TimedOut = review.TimedOut || refused.Note.TimedOut
		}
	}
	review.Denials, review.Audits, review.Prints = nodes[0].Denials, nodes[0].Audits, nodes[0].Prints
	review.Gang, review.Errors = a.Gang.Result(), a.Session.Errors
	return review, true
}

// Input returns, as JSON, the document that a policy's score would see for a pod and a node.
// With no policy, params and counts are empty.
func (d *Decider) Input(ctx context.Context, pod *corev1.Pod, node, policyName string) ([]byte, error) {
	slot, exists := d.Cache.State.Slot(node)
	if !exists {
		return nil, fmt.Errorf("there is no node %q", node)
	}
	a := d.BeginDiagnosis(ctx, cluster.NewSubject(pod))
	defer a.End()
	s := a.Session
	r := &verdict.Run{Policy: &link.Policy{}}
	if policyName != "" {
		var names []string
		for _, p := range s.Profile.Policies {
			names = append(names, p.Name)
		}
		at := slices.Index(names, policyName)
		if at < 0 {
			return nil, fmt.Errorf("there is no policy %q%s", policyName, policy.Suggest(policyName, names))
		}
		for _, p := range s.Profile.Policies[at:] { // a policy with a percent is there twice
			if p.Name != policyName {
				break
			}
			if r.Policy = p; s.Applies(r) {
				s.AskCounts(r)
				break
			}
		}
	}
	r.SetFeasible(a.Filter.Pass(s.State.Live()))
	return json.MarshalIndent(s.WholeInput(r, slot).Value().Plain(), "", "  ")
}
