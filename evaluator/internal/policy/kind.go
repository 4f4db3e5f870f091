package policy

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Kind names one of a policy's rules. To add a kind, add a constant and its entry in kinds,
// and call the rule from the engine. Both languages, check and table cases follow from the entry.
type Kind uint8

// The kinds of rule. Their order is only the one in which they are listed to users.
const (
	Applies Kind = iota
	NodeNames
	Counts
	QueueRank
	Gang
	RunTime
	Deny
	Score
	DeviceScore
	DenyEviction
	AllowEviction
	EvictionCost
	Move
	Vacate
	AllowMove
	DenyMove

	Kinds // how many there are
)

var kinds = [Kinds]declaration{
	Applies:   {"applies", seesPod, Supports, anyTask, Condition, "applies if ..."},
	NodeNames: {"node_names", seesPod, Filters, Placing, Names, "node_names := [...] if ..."},
	Counts:    {"counts", seesPod, Supports, anyTask, Questions, `counts := {"name": {...}}`},
	QueueRank: {"queue_rank", sight{counts: true}, Ranks, Placing, Number, "queue_rank := number"},
	Gang:      {"gang", seesPod, Groups, Placing, Membership, `gang := {"name": ..., "min": ...}`},
	RunTime:   {"run_time", seesPod, Times, Placing, Number, "run_time := seconds if ..."},
	Deny:      {"deny", seesNode, Filters, Placing, Reasons, `deny contains "reason" if ...`},
	Score:     {"score", seesNode, Scores, Placing, Number, "score := number if ..."},

	DeviceScore: {"device_score", sight{node: true, extra: []string{"device"}}, Scores, Placing, Number, "device_score := number if ..."},

	DenyEviction:  {"deny_eviction", seesEviction, Protects, Preempting, Reasons, `deny_eviction contains "reason" if ...`},
	AllowEviction: {"allow_eviction", seesEviction, Offers, Reclaiming, Condition, "allow_eviction if ..."},
	EvictionCost:  {"eviction_cost", seesEviction, Prices, Preempting, Number, "eviction_cost := number if ..."},

	Move:      {"move", seesNode, Moves, Moving, Reasons, `move contains "reason" if ...`},
	Vacate:    {"vacate", sight{node: true, noPod: true}, Moves, Moving, Reasons, `vacate contains "reason" if ...`},
	AllowMove: {"allow_move", seesVictim, Moves, Moving, Condition, "allow_move if ..."},
	DenyMove:  {"deny_move", seesVictim, Protects, Moving, Reasons, `deny_move contains "reason" if ...`},
}

// declaration is all that there is to say of a kind of rule.
type declaration struct {
	name    string
	sees    sight
	role    Role
	task    Task
	form    *Form
	example string // how it is written in Rego, for error messages
}

// sight says what a rule sees besides the facts about the pod.
type sight struct {
	node   bool // the facts about a node, and about the pod on it
	counts bool // without the node, the parts of answers that are the same for every node
	noPod  bool // it is asked about no pod, and sees only podlessFields besides the node
	// extra names fields of the input with facts.ExtraScope, such as one device of the node.
	extra []string
}

var (
	seesPod      = sight{}
	seesNode     = sight{node: true}
	seesVictim   = sight{node: true, extra: []string{"victim"}}
	seesEviction = sight{node: true, extra: []string{"victim", "gang_requests"}}
)

// podlessFields are the fields outside the node's scope that make sense without a pod.
var podlessFields = []string{"params", "now", "cluster_nodes", "kubernetes_version", "counts"}

// Role says what a rule's result is used for.
type Role uint8

// The roles.
const (
	Supports Role = iota // serves the policy's other rules
	Filters              // keeps the pod off nodes; the setting "filter: false" turns it off
	Scores               // chooses among what passed the filters; a weight of 0 turns it off
	Ranks                // orders the queue
	Groups               // puts the pod in a gang
	Times                // says how long the pod runs
	Protects             // keeps a pod from being evicted
	Offers               // lets a pod of equal priority be evicted
	Prices               // chooses among the pods that may be evicted
	Moves                // asks for a running pod to be moved, or lets it be
)

// Task is what is happening to a pod when a rule is asked about it.
type Task string

// The tasks.
const (
	Placing    Task = "placing"    // a pending pod gets a node
	Preempting Task = "preempting" // a pending pod must evict pods of lower priority
	Reclaiming Task = "reclaiming" // a pending pod must evict pods of its own priority
	Moving     Task = "moving"     // a running pod and its node are asked about moves

	anyTask Task = "any" // those of the rules that it supports
)

// Tasks lists the tasks in which to look for a run of the rule, the most usual first.
func (k Kind) Tasks() []Task {
	if kinds[k].task == anyTask {
		return []Task{Placing, Preempting, Moving}
	}
	return []Task{kinds[k].task}
}

func (k Kind) String() string { return kinds[k].name }

// Role says what the rule's result is used for.
func (k Kind) Role() Role { return kinds[k].role }

// Form says what the rule returns.
func (k Kind) Form() *Form { return kinds[k].form }

// Example shows how the rule is written in Rego.
func (k Kind) Example() string { return kinds[k].example }

// SeesNode reports whether the rule is asked about a node, and not about the pod alone.
func (k Kind) SeesNode() bool { return kinds[k].sees.node }

// Sees reports whether a top-level field of the input is filled in for the rule.
func (k Kind) Sees(field *facts.Field) bool {
	if kinds[k].sees.noPod {
		return field.Scope == facts.NodeScope || slices.Contains(podlessFields, field.Name)
	}
	switch field.Scope {
	case facts.PodScope:
		return true
	case facts.ExtraScope:
		return slices.Contains(kinds[k].sees.extra, field.Name)
	}
	return k.SeesNode() || kinds[k].sees.counts && field.Name == "counts"
}

// KindsThatSee names the rules that can read a top-level field of the input.
func KindsThatSee(field *facts.Field) []string {
	var names []string
	for kind := range Kinds {
		if kind.Sees(field) {
			names = append(names, kind.String())
		}
	}
	return names
}

// Convert checks what Program.Eval returned for a rule of this kind.
func (k Kind) Convert(result any) (Verdict, error) {
	if result == nil {
		return Verdict{}, nil
	}
	return kinds[k].form.convert(kinds[k].name, result)
}
