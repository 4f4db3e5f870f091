package handover

import (
	"fmt"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// movesBySlip reports whether a policy may ask for other moves in next because it has lost a setting or data.
func movesBySlip(name string, old, next version) bool {
	if now := next.moving(name); now == "" || now == old.moving(name) {
		return false
	}
	keys := []string{"move"}
	for _, source := range old.sources {
		keys = append(keys, filterSettings(source.Settings[name])...)
	}
	lost := func(key string) bool {
		return withdrawn(old, next, func(o link.Outline) bool {
			s := o.Settings[name]
			return key == "move" && s.Move != nil || slices.Contains(filterSettings(s), key)
		})
	}
	return slices.ContainsFunc(keys, lost) || lostData(name, old, next, servesMoves)
}

// moving is equal for versions in which a policy asks for the same moves, and empty if it asks for none.
func (v version) moving(name string) string {
	var text []byte
	for _, profile := range v.Profiles {
		p := find(profile, name)
		if p == nil || p.Mode != policy.Enforce || !slices.ContainsFunc(p.Rules[:], p.MovesBy) {
			continue
		}
		text = fmt.Append(text, profile.Name, p.Move)
		for _, rule := range p.Rules {
			if rule != nil && servesMoves(rule.Kind) {
				text = append(text, rule.ID[:]...)
			}
		}
	}
	return string(text)
}

func servesMoves(kind policy.Kind) bool { return kind.Role() == policy.Moves || servesFilter(kind) }
