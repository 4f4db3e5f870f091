package evaluator

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Pos is a place in a file. It prints as file:line:column. Its fields are:
//
//	File   string
//	Line   int // counts from 1; 0 is unknown
//	Column int // counts from 1; 0 is unknown
type Pos = policy.Pos

// FileError is a mistake at a place. Load and Link join several with errors.Join;
// find one with errors.As and a *FileError. Its fields are:
//
//	Pos     Pos
//	Message string
type FileError = policy.Error

// PolicyInfo describes a policy as one profile has it. Its maps must not be changed. Its fields are:
//
//	Name        string
//	Description string
//	Language    string   // rego or cel
//	Source      string   // the name of the Source that defines it
//	Pos         string   // file:line:column
//	Settings    Settings // as they are in force
//	Rules       []RuleInfo
//	Files       []File            // those that hold its rules, without libraries
//	Libraries   map[string][]File // the files of the packages that its rules use, such as lib.tolerations
//	Allowed     map[string][]any  // the values that params may have, for those that it limits
type PolicyInfo = link.PolicyInfo

// RuleInfo says what a rule can read, also through libraries and functions. Its fields are:
//
//	Name     string     // its kind, such as deny
//	Reads    []string   // paths into the input and into data
//	Liftable *FileError // if not nil, a deny that evicting pods can lift, in a policy without the setting preempt
//	Off      bool       // the policy's settings keep it from running
//	Tasks    []Task     // in which it runs, the most usual first
type RuleInfo = link.RuleInfo

// Task is what is happening to a pod when a rule is asked about it.
type Task = policy.Task

// The tasks.
const (
	Placing    Task = policy.Placing    // a pending pod gets a node
	Preempting Task = policy.Preempting // a pending pod must evict pods of lower priority
	Reclaiming Task = policy.Reclaiming // a pending pod must evict pods of its own priority
	Moving     Task = policy.Moving     // a running pod and its node are asked about moves
)

// Policies lists the named profile's policies, or else the first's, by order. Disabled ones are included.
func (s *PolicySet) Policies(profile string) []PolicyInfo { return s.set.Profile(profile).Describe() }
