package link

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Without returns a copy of a set in which one policy lacks some rules. Its scope goes with its applies.
func (s *Set) Without(name string, rules []string) *Set {
	next := s.Clone()
	for _, profile := range next.Profiles {
		profile.Policies = slices.DeleteFunc(profile.Policies, func(p *Policy) bool {
			return p.Name == name && p.remainder && slices.Contains(rules, policy.Applies.String())
		})
		for i, p := range profile.Policies {
			if p.Name != name {
				continue
			}
			profile.Policies[i] = new(*p)
			if slices.Contains(rules, policy.Applies.String()) {
				profile.Policies[i].Scope = nil
			}
			for kind := range policy.Kinds {
				if slices.Contains(rules, kind.String()) {
					profile.Policies[i].Rules[kind] = nil
				}
			}
		}
	}
	return next
}

// ValuesFor returns a bundle with only what b's data files have at the keys of another's feeds.
// Laid over that one, it takes the place of those feeds.
func (b *Bundle) ValuesFor(fed *Bundle) *Bundle {
	values := &Bundle{name: b.name, content: b.content, data: newData()}
	for key, value := range b.data.root {
		_, wanted := fed.data.feeds[key]
		if _, isFeed := b.data.feeds[key]; wanted && !isFeed {
			values.data.root[key], values.data.origins[key] = value, b.data.origins[key]
		}
	}
	return values
}
