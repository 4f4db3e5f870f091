package engine

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Explanation is the engine's side of evaluator.Explanation, which documents the fields.
type Explanation struct {
	Revision     string                    `json:"revision"`
	Winner       string                    `json:"winner,omitempty"`
	Devices      []cluster.AllocatedDevice `json:"devices,omitempty"`
	DeviceScores []DeviceScore             `json:"deviceScores,omitempty"`
	Message      string                    `json:"message,omitempty"`
	Preemption   *Preemption               `json:"-"`
	Spared       []Spared                  `json:"spared,omitempty"`
	Gang         *Gang                     `json:"gang,omitempty"`
	Policies     []string                  `json:"policies"`
	Nodes        []NodeVerdict             `json:"nodes"`
	Errors       []PolicyError             `json:"errors,omitempty"`
	Prints       []Remark                  `json:"prints,omitempty"`
}

// NodeVerdict is the engine's side of evaluator.NodeVerdict, which documents the fields.
type NodeVerdict struct {
	Name        string   `json:"name"`
	Feasible    bool     `json:"feasible"`
	Denials     []Remark `json:"denials"`
	Scores      []Score  `json:"scores"`
	Total       int64    `json:"total"`
	Audits      []Remark `json:"audits,omitempty"`
	AuditScores []Score  `json:"auditScores,omitempty"`
	Prints      []Remark `json:"prints,omitempty"`
}

// Remark is the engine's side of evaluator.Remark, which documents the fields.
type Remark struct {
	Policy  string `json:"policy"`
	Message string `json:"message"`
}

// Score is the engine's side of evaluator.Score, which documents the fields.
type Score struct {
	Policy     string   `json:"policy"`
	Raw        *float64 `json:"raw"`
	Normalized int64    `json:"normalized"`
	Weighted   int64    `json:"weighted"`
}

func appendRemarks(remarks []Remark, r *run, messages []string) []Remark {
	for _, message := range messages {
		remarks = append(remarks, Remark{r.Name, message})
	}
	return remarks
}

// Explain is like Decide, but asks every policy about every node.
func (e *Engine) Explain(ctx context.Context, pod *corev1.Pod) Explanation {
	a := e.beginDiagnosis(ctx, cluster.NewSubject(pod))
	defer a.end()
	live := e.state.Live()
	x := Explanation{Revision: e.set.Revision, Policies: []string{}, Nodes: make([]NodeVerdict, len(live))}
	for i, slot := range live {
		x.Nodes[i] = NodeVerdict{Name: e.state.Name(slot), Denials: []Remark{}, Scores: []Score{}}
	}
	verdictOf := func(slot int32) *NodeVerdict {
		i, _ := slices.BinarySearch(live, slot)
		return &x.Nodes[i]
	}

	for _, r := range a.runs {
		x.Policies = append(x.Policies, r.Name)
		x.Prints = appendRemarks(x.Prints, r, r.prints)
		a.explainFilter(r, live, x.Nodes)
	}
	feasible := slices.DeleteFunc(slices.Clone(live), func(slot int32) bool { return len(verdictOf(slot).Denials) > 0 })
	feasible = a.holdRoom(feasible, func(r refusal) {
		node := verdictOf(r.slot)
		for _, message := range r.note.messages(r.run) {
			node.Denials = append(node.Denials, Remark{r.run.Name, message + " (once the pods nominated to the node arrive)"})
		}
	})

	if len(feasible) > 0 {
		passed := make([]*NodeVerdict, len(feasible))
		for i, slot := range feasible {
			passed[i] = verdictOf(slot)
			passed[i].Feasible = true
		}
		x.Winner = a.explainChoice(feasible, passed)
	} else {
		var d Decision
		a.filter(live)
		a.explainRefusal(&d, leastHarmfulCandidate)
		x.Message = d.Message
		x.Preemption = d.Preemption
		x.Spared = d.Spared
		for _, r := range a.victimJudges {
			x.Prints = appendRemarks(x.Prints, r, r.prints)
		}
	}

	slices.SortFunc(x.Nodes, func(a, b NodeVerdict) int { return strings.Compare(a.Name, b.Name) })
	x.Errors = a.errors
	if a.ownGang != nil {
		x.Gang = &a.ownGang.Gang
	}
	return x
}

// explainChoice fills in the scores of the feasible nodes, and returns the winner's name.
func (a *attempt) explainChoice(feasible []int32, nodes []*NodeVerdict) string {
	for _, r := range a.runs {
		a.explainScore(r, feasible, nodes)
	}
	totals := make([]int64, len(nodes))
	for i, node := range nodes {
		totals[i] = node.Total
	}
	best := a.pick(totals)
	slot, nominated := a.nominatedSlot()
	if nominated && slices.Contains(feasible, slot) {
		return a.state.Name(slot)
	}
	return nodes[best].Name
}

// Judge runs every filter on one node, and no score. It reports whether there is such a node.
func (e *Engine) Judge(ctx context.Context, pod *corev1.Pod, node string) (NodeVerdict, []PolicyError, bool) {
	slot, exists := e.state.Slot(node)
	if !exists {
		return NodeVerdict{Name: node}, nil, false
	}
	a := e.beginDiagnosis(ctx, cluster.NewSubject(pod))
	defer a.end()
	verdicts := []NodeVerdict{{Name: node}}
	for _, r := range a.runs {
		a.explainFilter(r, []int32{slot}, verdicts)
	}
	verdict := verdicts[0]
	verdict.Feasible = len(verdict.Denials) == 0
	return verdict, a.errors, true
}

// explainFilter adds one policy's refusals to nodes, which is parallel to slots.
func (a *attempt) explainFilter(r *run, slots []int32, nodes []NodeVerdict) {
	var results []result
	rule := r.Rules[policy.Deny]
	if rule != nil && r.broken == nil {
		results = a.judge(r, rule, slots)
	}
	for i := range nodes {
		node := &nodes[i]
		n := r.broken
		var messages []string
		if !r.admits(node.Name) {
			messages = append(messages, r.outsideReason())
		}
		if results != nil && results[i].note != nil {
			n = results[i].note
			node.Prints = appendRemarks(node.Prints, r, n.prints)
			if n.err != "" {
				a.report(r, policy.Deny, node.Name, n.err)
			}
		}
		if n.refuses() {
			messages = append(messages, n.messages(r)...)
		}
		if r.enforced() {
			node.Denials = appendRemarks(node.Denials, r, messages)
		} else {
			node.Audits = appendRemarks(node.Audits, r, messages)
		}
	}
}

// explainScore adds one policy's scores to nodes, which is parallel to feasible.
func (a *attempt) explainScore(r *run, feasible []int32, nodes []*NodeVerdict) {
	results, scale := a.rawScores(r, feasible, forShowing)
	for i, result := range results {
		node := nodes[i]
		score := Score{Policy: r.Name, Normalized: scale.of(result.score), Weighted: r.Weight * scale.of(result.score)}
		if result.score != noScore {
			score.Raw = new(result.score + 0) // adding 0 turns -0 into 0
		}
		if result.note != nil {
			node.Prints = appendRemarks(node.Prints, r, result.note.prints)
		}
		if r.enforced() {
			node.Scores = append(node.Scores, score)
			node.Total += score.Weighted
		} else {
			node.AuditScores = append(node.AuditScores, score)
		}
	}
}
