package result

import "github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"

// Explanation is every policy's verdict on every node.
type Explanation struct {
	// Revision is that of the PolicySet that was asked.
	Revision string `json:"revision"`
	// Winner is the node that Decide would choose, were the pod in no gang that has yet to start.
	Winner string `json:"winner,omitempty"`
	// Devices are those that the pod gets there, and DeviceScores rates each of that node's.
	Devices      []cluster.AllocatedDevice `json:"devices,omitempty"`
	DeviceScores []DeviceScore             `json:"deviceScores,omitempty"`
	// Message says why no node is feasible, and Preemption, if not nil, how to make room.
	Message    string      `json:"message,omitempty"`
	Preemption *Preemption `json:"-"`
	// Spared lists up to 100 reasons for which pods would not be evicted.
	Spared []Spared `json:"spared,omitempty"`
	// Audits lists what policies in audit mode would have changed.
	Audits []Audit `json:"-"`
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

// Review is what the filters say of one pod on one node.
type Review struct {
	// Denials are the reasons of enforced policies against the node. A filter that fails gives its error as a reason.
	Denials []Remark
	// Audits are those of policies in audit mode.
	Audits []Remark
	// Prints holds what the filters printed. See Options.Print.
	Prints []Remark
	// Gang is the pod's gang, if it has one.
	Gang *Gang
	// SwayedByPods tells that one of the reasons is from a filter that reads something about other pods.
	SwayedByPods bool
	// TimedOut tells that one of the reasons came of a time-out.
	TimedOut bool
	// Errors has the first error of each rule that failed.
	Errors []PolicyError
}
