package evaluator

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Settings tune a policy without changing its rules. A zero field is unset. Its fields are:
//
//	Weight    *int64         // multiplies the normalized score; 0 turns the score off; the default is 1
//	Normalize Normalize      // the default is NormalizeNone
//	Order     *int64         // filters run from the lowest to the highest; the default is 1000
//	Mode      Mode           // the default is ModeEnforce
//	Filter    *bool          // false turns deny and node_names off
//	Preempt   *bool          // true lets the policy's refusals lead to an eviction
//	Stock     *bool          // true tells that autoscalers apply the policy's filter too
//	Transient *bool          // true has no node bought or kept because of its refusals
//	Move      *bool          // true has running pods moved off the nodes that its deny refuses
//	Profiles  []string       // the scheduler names that it serves: all if nil, none if empty
//	Params    map[string]any // replace the policy's own, name by name
//
//	NamespaceSelector *metav1.LabelSelector // limits the policy to the pods of these namespaces
//	Percent           *int64                // the share of workloads that it is enforced for; it audits the rest
type Settings = policy.Settings

// Mode says whether a policy's verdicts count.
type Mode = policy.Mode

// The modes.
const (
	ModeEnforce  Mode = policy.Enforce  // "enforce": they count
	ModeAudit    Mode = policy.Audit    // "audit": they are only reported, in Decision.Audits
	ModeDisabled Mode = policy.Disabled // "disabled": the rules do not run
)

// Normalize says how a policy's raw scores are scaled to 0..100 over the feasible nodes.
type Normalize = policy.Normalize

// The ways to normalize. Low and high are the lowest and the highest raw score.
const (
	NormalizeNone          Normalize = policy.NormalizeNone // "none": raw, which must be from 0 to 100
	NormalizeMax           Normalize = policy.Max           // "max": 100 * raw / high
	NormalizeMaxReversed   Normalize = policy.MaxReversed   // "max_reversed": 100 minus what max gives
	NormalizeSpread        Normalize = policy.Spread        // "spread": 100 * (high + low - raw) / high
	NormalizeRange         Normalize = policy.Range         // "range": 100 * (raw - low) / (high - low)
	NormalizeRangeReversed Normalize = policy.RangeReversed // "range_reversed": 100 minus what range gives
)

// Profile is a scheduler name with its configuration. Its fields are:
//
//	Name          string              // the schedulerName of the pods that it places
//	Settings      map[string]Settings // by policy name; every source's settings override these
//	Preemption    *PreemptionSettings // nil for kube-scheduler's defaults
//	DeviceTimeout time.Duration       // bounds one decision's search for devices; the default is 10 s
//	BindingTimeout time.Duration      // bounds the wait for devices' binding conditions; the default is 10 minutes
//	OthersUnknown bool                // the scheduler may have more profiles, so a policy may name one that is not given
type Profile = link.ProfileSettings

// PreemptionSettings say how widely a Profile searches for victims: until the larger of
// two numbers of nodes would do, one of them within all disruption budgets. Its fields are:
//
//	Disabled            bool // no pod preempts
//	MinCandidatePercent int  // of the nodes where eviction could help
//	MinCandidates       int
type PreemptionSettings = link.Preemption
