package link

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// checkProfiles refuses an enforced filter that a slip in its setting profiles may have turned off: the list is empty,
// or it leaves out one of the scheduler's profiles and has a name that is none of them. Other policies get a warning.
func (l *linker) checkProfiles(d definition, settings policy.Settings) error {
	listed := settings.Profiles
	if listed == nil || settings.Mode == policy.Disabled {
		return nil
	}
	layer, pos := l.whoSet(d, func(s policy.Settings) bool { return s.Profiles != nil })
	failsOpen := settings.Mode == policy.Enforce && hasGuard(d.Policy)
	if len(listed) == 0 && failsOpen {
		return l.blame(max(layer, d.layer), pos.Findingf(
			"policy %s serves no profile; leave profiles out to serve all, or set mode: disabled", d.Name))
	}
	unserved, unknown := without(l.profiles, listed), without(listed, l.profiles)
	if len(unserved) == 0 || len(unknown) == 0 {
		return nil
	}
	const format = "policy %s is off for %v, and its profiles name %s, which is none of the scheduler's, %v%s"
	hint := policy.Suggest(unknown[0], unserved)
	if hint == "" && l.mayHaveMore {
		hint = "; if it has others, pass its --config"
	}
	if failsOpen && !l.mayHaveMore {
		return l.blame(max(layer, d.layer), pos.Findingf(format, d.Name, unserved, unknown[0], l.profiles, hint))
	}
	l.warn(layer, pos, format, d.Name, unserved, unknown[0], l.profiles, hint)
	return nil
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}
