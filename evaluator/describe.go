package evaluator

import (
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

type (
	// FileError is a mistake at a file, line and column. Load and Link join several with errors.Join.
	FileError = policy.Error
	// PolicyInfo describes a policy: its source, its settings and what its rules read.
	PolicyInfo = link.PolicyInfo
)

// Policies lists the named profile's policies, or else the first's, by order. Disabled ones are included.
func (s *PolicySet) Policies(profile string) []PolicyInfo { return s.set.Profile(profile).Describe() }
