package roster

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// KeptPolicy names a kept policy whose gang rule gives some placed pod a gang, or fails for one. It is "" if none does.
func (x *Index) KeptPolicy() string {
	keepsGangRule := func(profile *link.Profile) bool {
		return slices.ContainsFunc(profile.Policies, func(p *link.Policy) bool { return p.Kept && gives(p, policy.Gang) })
	}
	if set := x.cache.Set; !set.HasKept || !slices.ContainsFunc(set.Profiles, keepsGangRule) {
		return ""
	}
	for _, slot := range x.state.Live() {
		for _, pod := range x.state.PodsOn(slot) {
			switch e := x.Of(pod); {
			case e.Gang != nil && e.Gang.kept != "":
				return e.Gang.kept
			case e.Failure != nil && e.Failure.Run.Kept:
				return e.Failure.Run.Name
			}
		}
	}
	return ""
}
