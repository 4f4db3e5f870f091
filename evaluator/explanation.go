package evaluator

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/engine"
)

// Explanation is every policy's verdict on every node.
type Explanation struct {
	// Revision is that of the PolicySet that was asked.
	Revision string `json:"revision"`
	// Winner is the nominated node if that is feasible, or else one with the highest total.
	Winner string `json:"winner,omitempty"`
	// Devices are those that the pod gets there, and DeviceScores rates each of that node's. ExplainDevices sets them.
	Devices      []AllocatedDevice `json:"devices,omitempty"`
	DeviceScores []DeviceScore     `json:"deviceScores,omitempty"`
	// Message says why no node is feasible, and Preemption, if not nil, how to make room.
	Message    string      `json:"message,omitempty"`
	Preemption *Preemption `json:"-"`
	// Spared lists up to 100 reasons for which pods would not be evicted.
	Spared []Spared `json:"spared,omitempty"`
	// Gang is the pod's gang, if it has one.
	Gang *Gang `json:"gang,omitempty"`
	// Policies lists, by order, those that apply to the pod.
	Policies []string `json:"policies"`
	// Nodes is sorted by name.
	Nodes []NodeVerdict `json:"nodes"`
	// Errors has the first error of each rule that failed.
	Errors []PolicyError `json:"errors,omitempty"`
	// Prints holds the output of rules that see only the pod. See Options.Print.
	Prints []Remark `json:"prints,omitempty"`
}

// NodeVerdict is one node's row in an Explanation. Only feasible nodes are scored.
type NodeVerdict struct {
	Name     string `json:"name"`
	Feasible bool   `json:"feasible"`
	// Denials and Scores are what enforced policies say. Total is the sum of the weighted scores.
	Denials []Remark `json:"denials"`
	Scores  []Score  `json:"scores"`
	Total   int64    `json:"total"`
	// Audits and AuditScores are what policies in audit mode say. They do not count.
	Audits      []Remark `json:"audits,omitempty"`
	AuditScores []Score  `json:"auditScores,omitempty"`
	// Prints holds what rules printed about this node. See Options.Print.
	Prints []Remark `json:"prints,omitempty"`
}

// Remark is a line of text from a policy.
type Remark struct {
	Policy  string `json:"policy"`
	Message string `json:"message"`
}

// Score is one policy's score for one node.
type Score struct {
	Policy     string   `json:"policy"`
	Raw        *float64 `json:"raw"`        // what the rule gave; nil if it was undefined or failed
	Normalized int64    `json:"normalized"` // from 0 to 100
	Weighted   int64    `json:"weighted"`   // Normalized times the policy's weight
}

// DeviceScore is the sum of the enforced policies' device_score for one device.
type DeviceScore struct {
	Driver string  `json:"driver"`
	Pool   string  `json:"pool"`
	Device string  `json:"device"`
	Score  float64 `json:"score"`
}

// ExplainDevices completes an explanation of the pod with the devices that it gets on the winning node, their scores,
// and what device_score printed or failed with. A caller may first replace the winner by another feasible node.
func (e *Evaluator) ExplainDevices(ctx context.Context, pod *corev1.Pod, x *Explanation) {
	winner := slices.IndexFunc(x.Nodes, func(node NodeVerdict) bool { return node.Name == x.Winner })
	if winner < 0 {
		return
	}
	more := engine.Explanation{Winner: x.Winner, Nodes: []engine.NodeVerdict{{Name: x.Winner}}}
	e.engine.ExplainDevices(ctx, pod, &more)
	x.Devices = more.Devices
	x.DeviceScores = deviceScoresOf(more.DeviceScores)
	x.Errors = append(x.Errors, errorsOf(more.Errors)...)
	x.Nodes[winner].Prints = append(x.Nodes[winner].Prints, remarksOf(more.Nodes[0].Prints)...)
}

func deviceScoresOf(scores []engine.DeviceScore) []DeviceScore {
	return convertEach(scores, func(s engine.DeviceScore) DeviceScore { return DeviceScore(s) })
}

func explanationOf(x engine.Explanation) Explanation {
	return Explanation{
		Revision:     x.Revision,
		Winner:       x.Winner,
		Devices:      x.Devices,
		DeviceScores: deviceScoresOf(x.DeviceScores),
		Message:      x.Message,
		Preemption:   (*Preemption)(x.Preemption),
		Spared:       sparedOf(x.Spared),
		Gang:         (*Gang)(x.Gang),
		Policies:     x.Policies,
		Nodes:        convertEach(x.Nodes, nodeVerdictOf),
		Errors:       errorsOf(x.Errors),
		Prints:       remarksOf(x.Prints),
	}
}

func nodeVerdictOf(n engine.NodeVerdict) NodeVerdict {
	return NodeVerdict{
		Name:        n.Name,
		Feasible:    n.Feasible,
		Denials:     remarksOf(n.Denials),
		Scores:      scoresOf(n.Scores),
		Total:       n.Total,
		Audits:      remarksOf(n.Audits),
		AuditScores: scoresOf(n.AuditScores),
		Prints:      remarksOf(n.Prints),
	}
}

func remarksOf(remarks []engine.Remark) []Remark {
	return convertEach(remarks, func(r engine.Remark) Remark { return Remark(r) })
}

func scoresOf(scores []engine.Score) []Score {
	return convertEach(scores, func(s engine.Score) Score { return Score(s) })
}
